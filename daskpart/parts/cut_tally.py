"""Counts where each part's cut edges come from, for the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from daskpart.graph.ids import Ranges
from daskpart.jit import plain_kernel

# Every trainer parses the manifest, and no picture shows more. Beyond this, neighbouring parts are counted together.
_MAX_GROUPS = 128
# Few enough for the table to stay in the processor's cache.
_CELL_BITS = 12


class PartCut(NamedTuple):
    by_source: list[int]  # The part's cut edges, by the group of their source.
    self_loops: int


def _parts_per_group(num_parts: int) -> int:
    return -(-num_parts // _MAX_GROUPS)


@plain_kernel
def _tally(
    pairs: np.ndarray, first: int, stop: int, shift: int, cells: np.ndarray, ends: np.ndarray, counts: np.ndarray
) -> int:
    loops = 0
    for e in range(len(pairs)):
        source = pairs[e, 0]
        loops += source == pairs[e, 1]
        group = cells[np.uint64(source >> shift)]
        while source >= ends[np.uint64(group)]:
            group += 1
        counts[np.uint64(group)] += (source < first) | (source >= stop)
    return loops


class CutTally:
    """Of one part. A table has the group at the start of each run of global IDs, which spares a search an edge."""

    def __init__(self, nodes: Ranges, part: int) -> None:
        step = _parts_per_group(nodes.num_parts)
        self._owned, self._shift = nodes.part_range(part), max(0, nodes.total.bit_length() - _CELL_BITS)
        self._ends = np.append(nodes.part_offsets[step:-1:step], nodes.total)
        self._cells = np.searchsorted(self._ends, np.arange(0, nodes.total, 1 << self._shift), "right")
        self._counts, self._loops = np.zeros(len(self._ends), np.int64), 0

    def add(self, pairs: np.ndarray) -> None:
        """`pairs` is (edges, 2): the global source and destination of edges that the part owns."""
        owned = self._owned
        self._loops += _tally(pairs, owned.start, owned.stop, self._shift, self._cells, self._ends, self._counts)

    def result(self) -> PartCut:
        return PartCut(self._counts.tolist(), self._loops)


def cut_statistics(cuts: Sequence[PartCut]) -> dict[str, Any]:
    """For the manifest, from every part's tally."""
    by_source, step = np.array([cut.by_source for cut in cuts], np.int64), _parts_per_group(len(cuts))
    return {
        "self_loops": sum(cut.self_loops for cut in cuts),
        "part_cut_edges": by_source.sum(axis=1).tolist(),
        "parts_per_group": step,
        "cut_between": np.add.reduceat(by_source, np.arange(0, len(cuts), step)).T.tolist(),
    }
