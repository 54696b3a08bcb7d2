"""What a kind of book must supply, for its nodes and again for its edges."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from daskpart.book.lookup import Lookup
from daskpart.errors import InputError
from daskpart.graph.ids import Ranges
from daskpart.graph.types import type_label


class Scope(ABC):
    """The IDs `0..size-1` of one type, or of all types together, as one part sees them."""

    to_owner: Lookup
    to_local: Lookup  # For the IDs of that part.
    to_global: Lookup  # To the IDs of all types together.

    def __init__(self, size: int, label: str) -> None:
        self.size, self.label = size, label

    @abstractmethod
    def owned(self, part: int) -> np.ndarray:
        """Ascending."""

    @abstractmethod
    def num_owned(self, part: int) -> int: ...


class IdSpace(ABC):
    """A graph's nodes or its edges. `ranges` counts what each part owns of each type."""

    def __init__(self, kind: str, names: Sequence[Any], ranges: Ranges) -> None:
        self.kind, self.names, self.ranges = kind, tuple(names), ranges

    @cached_property
    def type_ids(self) -> dict[Any, int]:
        return {name: index for index, name in enumerate(self.names)}

    def type_id(self, name: Any) -> int:
        if name not in self.type_ids:
            raise InputError(f"Unknown {self.kind} type {name!r}. The book has {list(self.names)}.")
        return self.type_ids[name]

    def label(self, type_id: int | None) -> str:
        return f"the graph's {self.kind}s" if type_id is None else type_label(self.names[type_id])

    @abstractmethod
    def scope(self, type_id: int | None, part: int) -> Scope:
        """A type ID of None stands for all types."""

    @property
    @abstractmethod
    def to_per_type(self) -> Lookup:
        """From the IDs of all types together: to (type IDs, IDs within the type)."""

    @abstractmethod
    def arrays(self) -> list[np.ndarray]:
        """What `from_arrays` needs to make this space again."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, kind: str, names: Sequence[Any], arrays: list[np.ndarray]) -> IdSpace: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.kind, self.names, self.arrays())
