"""Which of several adjoining ranges holds an ID."""

from functools import cached_property

import numpy as np

_SEARCH_BELOW = 512  # IDs. For so few, one NumPy call beats the table's five.
_CELLS_PER_RANGE = 256
_MAX_CELL_BITS = 18


class Intervals:
    """Range i is `offsets[i]` to `offsets[i + 1]`. Offsets start at 0, and ranges may be empty.

    A binary search mispredicts a branch at every step. So the IDs are cut into equal cells, a table gives the
    range of each cell that lies inside one, and only the few IDs in the other cells are searched for.
    """

    def __init__(self, offsets: np.ndarray) -> None:
        self._ends = offsets[1:]
        cell_bits = min(_MAX_CELL_BITS, (len(offsets) * _CELLS_PER_RANGE).bit_length())
        self._shift = max(0, int(offsets[-1]).bit_length() - cell_bits)

    def find(self, ids: np.ndarray) -> np.ndarray:
        """`ids` is a vector of int64, each inside some range."""
        if len(ids) < _SEARCH_BELOW:
            return self._ends.searchsorted(ids, "right")
        found = self._table.take(ids >> self._shift)
        unsure = np.flatnonzero(found < 0)
        found[unsure] = self._ends.searchsorted(ids[unsure], "right")
        return found

    @cached_property
    def _table(self) -> np.ndarray:
        last_id = int(self._ends[-1]) - 1
        starts = np.arange((last_id >> self._shift) + 1) << self._shift
        lasts = np.minimum(starts + ((1 << self._shift) - 1), last_id)
        first, last = self._ends.searchsorted(starts, "right"), self._ends.searchsorted(lasts, "right")
        return np.where(first == last, first, -1)
