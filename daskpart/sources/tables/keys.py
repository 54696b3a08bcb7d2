"""The key columns of a table, as `column_roles` selects them."""

from typing import NamedTuple


class Keys(NamedTuple):
    ids: tuple[str, ...]  # (id,) or (source, destination). Empty where a node's ID is its row number.
    relation: str | None = None
    are_guessed: bool = False  # Whether position selected any of `ids`.
