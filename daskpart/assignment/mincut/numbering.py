"""How a level numbers its nodes: by a hashed sub-round, then in their earlier order.

Any stretch of numbers is then a random sample of the graph, so a sub-round reads only its own shards and spreads
over all workers, while whatever locality the input had survives within each sub-round.
"""

import numpy as np

from daskpart.graph.ids import offsets_of
from daskpart.jit import mix, plain_kernel

SUB_ROUNDS = 16


@plain_kernel
def _count(used: np.ndarray, stream: int, cursor: np.ndarray, number: np.ndarray) -> None:
    for node in range(len(used)):
        if used[node]:
            sub_round = mix(stream, node) % SUB_ROUNDS
            number[node] = cursor[sub_round]
            cursor[sub_round] += 1


def number_nodes(used: np.ndarray, stream: int) -> tuple[np.ndarray, int]:
    """A new number for each node that is flagged in `used`, and how many there are."""
    counts, number = np.zeros(SUB_ROUNDS, np.int64), np.empty(len(used), np.int32)
    _count(used, stream, counts, number)
    _count(used, stream, offsets_of(counts), number)
    return number, int(counts.sum())
