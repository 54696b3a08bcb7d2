"""The book of a reshuffled graph, in which each part owns one range of each type."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from daskpart.book.arrays import ArrayKind, as_numpy
from daskpart.book.base import PartitionBook
from daskpart.book.intervals import Intervals
from daskpart.book.lookup import Lookup, lookup, shift
from daskpart.book.spaces import IdSpace, Scope
from daskpart.errors import InputError
from daskpart.graph.ids import Ranges
from daskpart.graph.types import EdgeType, type_label
from daskpart.limits import check_integer


class RangeScope(Scope):
    """Part p owns `offsets[p]` to `offsets[p + 1]`, which start at `global_starts[p]` among the global IDs."""

    def __init__(self, offsets: np.ndarray, global_starts: np.ndarray, part: int, label: str) -> None:
        super().__init__(int(offsets[-1]), label)
        self.offsets = offsets
        find, shifts = Intervals(offsets).find, global_starts - offsets[:-1]
        owned = range(*offsets[part : part + 2])
        self.to_owner = lookup(find, range(self.size), label)
        self.to_global = lookup(lambda ids: ids + shifts[find(ids)], range(self.size), label)
        self.to_local = shift(-owned.start, owned, f"part {part}'s share of {label}")

    def owned(self, part: int) -> np.ndarray:
        return np.arange(self.offsets[part], self.offsets[part + 1])

    def num_owned(self, part: int) -> int:
        return int(self.offsets[part + 1] - self.offsets[part])


class RangeSpace(IdSpace):
    def scope(self, type_id: int | None, part: int) -> RangeScope:
        ranges, label = self.ranges, self.label(type_id)
        if type_id is None:
            return RangeScope(ranges.part_offsets, ranges.part_offsets[:-1], part, label)
        return RangeScope(
            ranges.per_type_offsets[type_id], ranges.offsets[type_id : -1 : ranges.num_types], part, label
        )

    @cached_property
    def to_per_type(self) -> Lookup:
        ranges, find = self.ranges, Intervals(self.ranges.offsets).find
        types = np.tile(np.arange(ranges.num_types), ranges.num_parts)
        shifts = ranges.per_type_offsets[:, :-1].T.ravel() - ranges.offsets[:-1]

        def split(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slots = find(ids)
            return types[slots], ids + shifts[slots]

        return lookup(split, range(ranges.total), self.label(None), paired=True)

    def arrays(self) -> list[np.ndarray]:
        return [self.ranges.counts]

    @classmethod
    def from_arrays(cls, kind: str, names: Sequence[Any], arrays: list[np.ndarray]) -> RangeSpace:
        return cls(kind, names, Ranges(arrays[0]))


def _space_of_map(kind: str, id_map: Mapping[Any, Any], type_ids: Mapping[Any, int], parts: int) -> RangeSpace:
    if sorted(type_ids.values()) != list(range(len(type_ids))):
        raise InputError(f"The {kind} type IDs must count from 0 without gaps, not {dict(type_ids)}.")
    for name in id_map.keys() - type_ids.keys():
        raise InputError(f"The {kind} map has {name!r}, which is not among the {kind} types.")
    names = sorted(type_ids, key=type_ids.__getitem__)
    bounds = np.zeros((parts, len(names), 2), np.int64)
    for index, name in enumerate(names):
        pairs = as_numpy(id_map.get(name, []))
        if pairs.shape != (parts, 2) or pairs.dtype.kind not in "iu":
            raise InputError(f"The {kind} map needs {parts} [start, end] pairs of integers for {type_label(name)}.")
        bounds[:, index] = pairs
    ranges = Ranges(bounds[..., 1] - bounds[..., 0])
    if (ranges.counts < 0).any() or (bounds[..., 0].ravel() != ranges.offsets[:-1]).any():
        raise InputError(f"The {kind} map's ranges must run from 0 without gaps, by part and then type.")
    return RangeSpace(kind, names, ranges)


class RangePartitionBook(PartitionBook):
    """Locates global IDs, and per-type IDs when a type is named. Its size does not depend on the graph's.

    The arguments are DGL's: each map gives, for each type, a `(parts, 2)` array of ranges of global IDs.
    """

    _space_class = RangeSpace

    def __init__(
        self,
        part_id: int,
        num_parts: int,
        node_map: Mapping[str, Any],
        edge_map: Mapping[EdgeType, Any],
        ntypes: Mapping[str, int],
        etypes: Mapping[EdgeType, int],
        arrays: ArrayKind = "torch",
    ) -> None:
        parts = check_integer("num_parts", num_parts, 1)
        nodes, edges = _space_of_map("node", node_map, ntypes, parts), _space_of_map("edge", edge_map, etypes, parts)
        self._set_up(part_id, nodes, edges, arrays)
