"""ID spaces.

A *flat* ID is an input ID plus the counts of all earlier types. Most stages see only flat IDs, so their cost
does not depend on the number of types.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

INT32_MAX = 2**31 - 1


def index_dtype(largest: int) -> np.dtype:
    """The narrower of int32 and int64 that holds `largest`."""
    return np.dtype(np.int32 if largest <= INT32_MAX else np.int64)


def owner_dtype(num_parts: int) -> np.dtype:
    return np.dtype(np.uint8 if num_parts <= 256 else np.uint16)


def type_dtype(num_types: int) -> np.dtype:
    """Signed, because torch takes an index of uint8 for a mask."""
    return np.dtype(np.int8 if num_types <= 128 else np.int16)


def offsets_of(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Running totals from 0: one entry more than `counts`."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


@dataclass(eq=False)
class Ranges:
    """The global IDs of nodes or of edges: ordered by part, then type. `counts` is (parts, types)."""

    counts: np.ndarray

    def __post_init__(self) -> None:
        self.counts = np.asarray(self.counts, np.int64)
        self.num_parts, self.num_types = self.counts.shape
        self.offsets = offsets_of(self.counts.ravel())
        self.part_offsets = offsets_of(self.counts.sum(axis=1))
        self.total = int(self.offsets[-1])

    @cached_property
    def per_type_offsets(self) -> np.ndarray:
        """(types, parts + 1): where each part starts among a type's per-type IDs."""
        offsets = np.zeros((self.num_types, self.num_parts + 1), np.int64)
        np.cumsum(self.counts.T, axis=1, out=offsets[:, 1:])
        return offsets

    def part_range(self, part: int) -> range:
        return range(int(self.part_offsets[part]), int(self.part_offsets[part + 1]))

    def local_offsets(self, part: int) -> np.ndarray:
        """Where each type starts among the rows that `part` owns."""
        return offsets_of(self.counts[part])

    def types_of(self, global_ids: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.offsets, global_ids, side="right") - 1) % self.num_types
