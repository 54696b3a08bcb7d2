"""The type of each edge ID, without a binary search for every edge."""

import numpy as np

from daskpart.graph.ids import Ranges, type_dtype

# Few enough for the table to stay in the processor's cache.
_CELL_BITS = 16
_MIXED = -1


class EdgeTypes:
    """A table has the type of each run of IDs in `span`. Only the few runs that hold a boundary are searched."""

    def __init__(self, edges: Ranges, span: range) -> None:
        self._edges, self._first, self._dtype = edges, span.start, type_dtype(edges.num_types)
        self._shift = max(0, len(span).bit_length() - _CELL_BITS)
        if edges.num_types > 1:
            starts = np.arange(span.start, span.stop, 1 << self._shift)
            first, last = (
                np.searchsorted(edges.offsets, ids, "right") for ids in (starts, starts + (1 << self._shift) - 1)
            )
            self._table = np.where(first == last, (first - 1) % edges.num_types, _MIXED).astype(self._dtype)

    def of(self, edge_ids: np.ndarray) -> np.ndarray:
        if self._edges.num_types == 1:
            return np.zeros(len(edge_ids), self._dtype)
        types = self._table.take((edge_ids - self._first) >> self._shift)
        mixed = np.flatnonzero(types == _MIXED)
        types[mixed] = self._edges.types_of(edge_ids[mixed])
        return types
