"""A book for one node type, in the shape that GLT's samplers use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from daskpart.book import RangePartitionBook
from daskpart.book.arrays import as_kind, as_numpy, like
from daskpart.book.range_book import RangeScope
from daskpart.errors import InputError
from daskpart.limits import check_integer

FragmentMap = Mapping[int, int] | Sequence[int]


class FragmentBook:
    """`book[ids]` is the partition that serves each node: the number of its fragment, or `fid2pid` of that.

    `fid2pid` is for when rank r does not serve part r. Each partition serves one fragment.
    """

    def __init__(self, book: RangePartitionBook, ntype: str | None = None, fid2pid: FragmentMap | None = None) -> None:
        self._book, self._ntype, self.device = book, ntype, book.device
        count = len(self._scope.offsets) - 1
        self._pids = np.arange(count) if fid2pid is None else _checked_map(fid2pid, count)

    @property
    def _scope(self) -> RangeScope:
        scope = self._book._node_scope(self._ntype)
        assert isinstance(scope, RangeScope)
        return scope

    def __getitem__(self, ids: Any) -> Any:
        return like(np.asarray(self._pids[self._scope.to_owner(as_numpy(ids))]), ids)

    def fragment_of(self, ids: Any) -> Any:
        return self._scope.to_owner(ids)

    def rows_at_owner(self, ids: Any) -> Any:
        """Each node's row in the fragment that owns it."""
        array = as_numpy(ids)
        starts = self._scope.offsets[self._scope.to_owner(array)]
        return like(np.asarray(array.astype(np.int64, copy=False) - starts), ids)

    def nodes_of(self, partition: int) -> Any:
        fragments = np.flatnonzero(self._pids == check_integer("The partition", partition, 0))
        if not len(fragments):
            raise InputError(f"Partition {partition} serves no fragment. The partitions are {self._pids.tolist()}.")
        return as_kind(self._scope.owned(fragments[0]), self._book._arrays)


def id_select(ids: Any, mask: Any, book: FragmentBook) -> Any:
    """The masked nodes as rows of the fragments that own them, which is where they will be sampled."""
    array, chosen = as_numpy(ids), as_numpy(mask)
    if chosen.shape != array.shape or (chosen.size and chosen.dtype != bool):
        raise InputError(f"The mask must be boolean of shape {array.shape}, not {chosen.dtype} of {chosen.shape}.")
    return like(book.rows_at_owner(array[chosen.astype(bool, copy=False)]), ids)


def id_filter(book: FragmentBook, partition: int) -> Any:
    """The nodes that a partition serves."""
    return book.nodes_of(partition)


def _checked_map(fid2pid: FragmentMap, count: int) -> np.ndarray:
    entries = dict(fid2pid if isinstance(fid2pid, Mapping) else enumerate(as_numpy(fid2pid).tolist()))
    if entries.keys() != set(range(count)) or len(set(entries.values())) != count:
        raise InputError(f"fid2pid must give each of the fragments 0 to {count - 1} its own partition, not {entries}.")
    return np.array([check_integer(f"The partition of fragment {fid}", entries[fid], 0) for fid in range(count)])
