"""Deals the keyword options of a public call out to the layers that own them."""

from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from daskpart.errors import InputError


def split_options(options: dict[str, Any], *kinds: type) -> list[Any]:
    """One instance of each dataclass in `kinds`. An option that none of them has is an error."""
    names = [{field.name for field in fields(kind)} for kind in kinds]
    known = sorted(set().union(*names))
    for name in options:
        if name not in known:
            choices = get_close_matches(name, known) or known
            raise InputError(f"This call has no option {name!r}. Did you mean one of {', '.join(choices)}?")
    return [
        kind(**{name: value for name, value in options.items() if name in own and value is not None})
        for kind, own in zip(kinds, names, strict=True)
    ]
