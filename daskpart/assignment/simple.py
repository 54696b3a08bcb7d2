"""Assignments that never look at the edges. Both spread every node type evenly."""

from itertools import pairwise

import numpy as np

from daskpart.graph.ids import owner_dtype
from daskpart.jit import permute, random_stream


def range_owners(type_offsets: np.ndarray, num_parts: int) -> np.ndarray:
    """Consecutive input IDs. The odd nodes of each type go round the parts, so that totals are even too."""
    owner = np.empty(type_offsets[-1], owner_dtype(num_parts))
    parts = np.arange(num_parts)
    for start, stop in pairwise(type_offsets.tolist()):
        share, odd = divmod(stop - start, num_parts)
        owner[start:stop] = np.repeat(parts.astype(owner.dtype), share + ((parts - start) % num_parts < odd))
    return owner


def random_owners(type_offsets: np.ndarray, num_parts: int, seed: int) -> np.ndarray:
    owner = range_owners(type_offsets, num_parts)
    for type_id, (start, stop) in enumerate(pairwise(type_offsets.tolist())):
        permute(owner[start:stop], random_stream(seed, "owners", type_id))
    return owner
