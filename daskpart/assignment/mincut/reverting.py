"""Keeps the good of a change and undoes the bad.

Annealing alters many boundaries at once, some for the worse. Changed regions that do not touch each other add to
the cut independently, so each can be judged alone.
"""

import numpy as np

from daskpart.assignment.mincut.level import SmallLevel
from daskpart.jit import plain_kernel, signed


@plain_kernel
def _shift(region: np.ndarray, source: np.ndarray, target: np.ndarray, weights: np.ndarray, over: np.ndarray) -> int:
    """Account for moving `region`. Returns the most that any one constraint's excess grows."""
    worst = 0
    for c in range(weights.shape[1]):
        change = 0
        for node in region:
            change -= min(weights[node, c], max(0, over[source[node], c]))
            over[source[node], c] -= weights[node, c]
            over[target[node], c] += weights[node, c]
            change += min(weights[node, c], max(0, over[target[node], c]))
        worst = max(worst, change)
    return worst


@plain_kernel
def _revert(
    indptr: np.ndarray, entries: np.ndarray, weights: np.ndarray, old: np.ndarray, part: np.ndarray,
    over: np.ndarray, unseen: np.ndarray, queue: np.ndarray,
) -> int:  # fmt: skip
    saved = 0
    for seed in range(len(part)):
        if not unseen[seed]:
            continue
        queue[0], unseen[seed], head, tail, twice_loss = seed, False, 0, 1, 0
        while head < tail:
            node, head = queue[head], head + 1
            for e in range(indptr[node], indptr[node + 1]):
                other = entries[2 * e]
                change = signed(part[other] != part[node]) - signed(old[other] != old[node])
                twice_loss += change * entries[2 * e + 1] * (1 + (part[other] == old[other]))
                if unseen[other]:
                    queue[tail], unseen[other], tail = other, False, tail + 1
        if twice_loss <= 0:
            continue
        if _shift(queue[:tail], part, old, weights, over) > 0:
            _shift(queue[:tail], old, part, weights, over)
            continue
        saved += twice_loss // 2
        for i in range(tail):
            part[queue[i]] = old[queue[i]]
    return saved


def revert_losses(level: SmallLevel, weights: np.ndarray, old: np.ndarray, part: np.ndarray, over: np.ndarray) -> int:
    """Put back each region where `old` cut less, if the caps allow. `over` is load minus cap. Returns the cut saved."""
    total, queue = 0, np.empty(level.num_nodes, np.int32)
    # One region's return can make room for another's.
    while saved := _revert(level.rows.indptr, level.rows.entries, weights, old, part, over, old != part, queue):
        total += saved
    return total
