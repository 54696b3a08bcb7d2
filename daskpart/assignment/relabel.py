"""Global node IDs. They keep input order inside each (part, type), so a counting pass finds them."""

from itertools import pairwise

import numpy as np

from daskpart.graph.ids import Ranges
from daskpart.jit import kernel
from daskpart.shuffle.grouping import key_counts


@kernel
def _number_nodes(owner: np.ndarray, next_id: np.ndarray, global_id: np.ndarray) -> None:
    for node in range(len(owner)):
        global_id[node] = next_id[owner[node]]
        next_id[owner[node]] += 1


def relabel(owner: np.ndarray, type_offsets: np.ndarray, num_parts: int, dtype: np.dtype) -> tuple[Ranges, np.ndarray]:
    """The parts' ranges, and the global ID of each flat ID."""
    counts = [key_counts(owner[start:stop], num_parts) for start, stop in pairwise(type_offsets)]
    ranges = Ranges(np.array(counts, np.int64).reshape(-1, num_parts).T)
    global_id = np.empty(len(owner), dtype)
    _number_nodes(owner, ranges.part_offsets[:-1].copy(), global_id)
    return ranges, global_id
