"""Recounts a part's cut edges from local IDs, which avoids a random access to the global IDs for each edge."""

import numpy as np

from daskpart.jit import plain_kernel
from daskpart.parts.cut_tally import PartCut
from daskpart.verification.stored import StoredOutput

_TABLE_BITS = 12  # The lookup table must fit in the processor's cache.


@plain_kernel
def _count_by_range(sources: np.ndarray, shift: int, table: np.ndarray, stops: np.ndarray, counts: np.ndarray) -> None:
    for source in sources:
        index = table[np.uint64(source >> shift)]
        while source >= stops[np.uint64(index)]:
            index += 1
        counts[np.uint64(index)] += 1


class CutCounter:
    """The local IDs are consecutive ranges: the owned nodes, then the halo nodes of each group of parts."""

    def __init__(self, output: StoredOutput, part: int) -> None:
        """The part's halo IDs must be known to ascend."""
        nodes, node_ids = output.manifest.ranges["node"], output.array(part, "node_ids.npy").read()
        # An older manifest has no cut matrix. `check_cut_statistics` rejects a wrong group size.
        group_size = max(1, output.manifest.statistics.get("parts_per_group") or nodes.num_parts)
        owned_count, group_starts = len(nodes.part_range(part)), nodes.part_offsets[:-1:group_size]
        halo_offsets = np.searchsorted(node_ids[owned_count:], group_starts.astype(node_ids.dtype))
        self._stops = np.append(owned_count + halo_offsets, len(node_ids))
        self._shift = max(0, len(node_ids).bit_length() - _TABLE_BITS)
        self._table = np.searchsorted(self._stops, np.arange(0, len(node_ids), 1 << self._shift), "right")
        self._counts, self._self_loop_count = np.zeros(len(self._stops), np.int64), 0

    def add_edges(self, sources: np.ndarray, destinations: np.ndarray) -> None:
        """`sources` must be known to be valid local IDs."""
        _count_by_range(sources, self._shift, self._table, self._stops, self._counts)
        self._self_loop_count += int(np.count_nonzero(sources == destinations))

    def get_result(self) -> PartCut:
        return PartCut(self._counts[1:].tolist(), self._self_loop_count)
