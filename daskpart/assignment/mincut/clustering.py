"""Size-constrained label propagation: which nodes become one on the next level."""

from functools import partial
from itertools import pairwise

import numpy as np

from daskpart.assignment.mincut.level import Level, Rows, SmallLevel, State
from daskpart.assignment.mincut.numbering import SUB_ROUNDS, number_nodes
from daskpart.jit import mix, permute, plain_kernel, signed, unsigned
from daskpart.prefetching import prefetch, prefetch_each

# For each pass: a node with more neighbours than this is rated on an even sample of them.
_SMALL_PASSES = (256, 256, 256)
SHARDED_PASSES = (16, 64, 256)
_SETTLED_SHARE = 0.02
_AHEAD = 2  # Nodes.


@plain_kernel
def _has_room(cluster: int, node: int, size: np.ndarray, load: np.ndarray, limit: np.ndarray) -> bool:
    return (load[cluster, 0] + size[node, 0] <= limit[0]) & (load[cluster, 1] + size[node, 1] <= limit[1])


@plain_kernel
def _join(node: int, target: int, label: np.ndarray, size: np.ndarray, load: np.ndarray, limit: np.ndarray) -> bool:
    """Sizes and loads are pairs: input nodes, and bulk. A cluster that has emptied takes nobody."""
    if load[target, 0] == 0 or not _has_room(target, node, size, load, limit):
        return False
    for i in range(2):
        load[label[node], i] -= size[node, i]
        load[target, i] += size[node, i]
    label[node] = target
    return True


@plain_kernel
def _sample(row: int, indptr: np.ndarray, most: int) -> tuple[int, int, int]:
    """The first entry, count and step of an even sample of a row."""
    degree = indptr[row + 1] - indptr[row]
    return indptr[row], min(degree, most), degree // most if degree > most else 1


@plain_kernel
def _rate_clusters(
    nodes: np.ndarray, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int,
    label: np.ndarray, size: np.ndarray, load: np.ndarray, limit: np.ndarray, group: np.ndarray,
    stream: int, at_once: bool, most: int, table: np.ndarray, seen: np.ndarray, choices: np.ndarray,
) -> None:  # fmt: skip
    """choices[i] is the best cluster with room for nodes[i], and the best of all. `at_once` also moves the node."""
    for i in range(len(nodes)):
        node = nodes[i]
        start, count, step = _sample(nodes[min(i + _AHEAD, len(nodes) - 1)] - first, indptr, most)
        prefetch_each(label, entries, start * stride, count, step * stride)
        start, count, step = _sample(node - first, indptr, most)
        for j in range(count):  # A loop of its own, so that the cache misses overlap.
            seen[0, j] = label[unsigned(entries[unsigned((start + j * step) * stride)])]
        mask, distinct = 63, 0
        while mask < 8 * count:
            mask = 2 * mask + 1
        for j in range(count):
            cluster = seen[0, j]
            slot = unsigned((cluster * 0x9E3779B1 >> 12) & mask)
            while (table[slot, 1] != 0) & (table[slot, 0] != cluster):
                slot = unsigned((signed(slot) + 1) & mask)
            seen[1, distinct] = slot
            distinct += table[slot, 1] == 0
            table[slot, 0] = cluster
            table[slot, 1] += entries[unsigned((start + j * step) * 2 + 1)] if stride == 2 else 1
        own, salt, top, top_score = label[node], mix(stream, node) | 1, -1, -1
        for j in range(distinct):
            slot = unsigned(seen[1, j])
            cluster, score = table[slot, 0], (table[slot, 1] << 16) | ((table[slot, 0] + 1) * salt >> 40 & 0xFFFF)
            if len(group) and group[cluster] != group[node]:
                score = -1
            table[slot, 1], seen[0, j], seen[1, j] = 0, score, cluster
            top, top_score = cluster if score > top_score else top, max(score, top_score)
        best, favourite = top if top >= 0 else own, top
        # Each look at a load is a cache miss, and the favourite mostly has room.
        if best != own and not _has_room(signed(best), node, size, load, limit):
            best, best_score = own, -1
            for j in range(distinct):
                if seen[0, j] > best_score and (seen[1, j] == own or _has_room(seen[1, j], node, size, load, limit)):
                    best, best_score = seen[1, j], seen[0, j]
        choices[i, 0], choices[i, 1] = best, favourite
        if at_once and best != own:
            _join(node, best, label, size, load, limit)


@plain_kernel
def _commit(
    nodes: np.ndarray,
    choices: np.ndarray,
    label: np.ndarray,
    size: np.ndarray,
    load: np.ndarray,
    limit: np.ndarray,
    favourite: np.ndarray,
) -> None:
    for i in range(len(nodes)):
        node, later = nodes[i], min(i + 16, len(nodes) - 1)
        prefetch(load, 2 * signed(choices[later, 0]))
        prefetch(load, 2 * signed(label[nodes[later]]))
        favourite[node] = choices[i, 1]
        if choices[i, 0] != label[node]:
            _join(node, signed(choices[i, 0]), label, size, load, limit)


@plain_kernel
def _join_leftovers(
    favourite: np.ndarray, group: np.ndarray, spare: int,
    label: np.ndarray, size: np.ndarray, load: np.ndarray, limit: np.ndarray, waiting: np.ndarray,
) -> None:  # fmt: skip
    """Nodes left alone join others with the same favourite, such as a hub's leaves, until `spare` have."""
    for node in range(len(label)):
        if load[label[node], 0] == size[node, 0] and (spare > 0 or favourite[node] < 0):
            key = favourite[node] if favourite[node] >= 0 else len(label) + (group[node] if len(group) else 0)
            if waiting[key] >= 0 and _join(node, signed(waiting[key]), label, size, load, limit):
                spare -= 1
            elif waiting[key] < 0 or load[label[node], 1] <= load[waiting[key], 1]:
                waiting[key] = label[node]


def _propose(
    limit: np.ndarray, stream: int, at_once: bool, most: int, rows: Rows, nodes: np.ndarray, state: State
) -> tuple[np.ndarray, np.ndarray]:
    nodes = nodes[: 0 if rows.piece > 1 else None]
    if at_once:
        permute(nodes, stream)  # Then low degrees first, so that a hub chooses among clusters that have formed.
        nodes = nodes[np.argsort(np.frexp(np.diff(rows.indptr)[nodes])[1].astype(np.uint8), kind="stable")]
    table, seen = np.zeros((64 + 16 * most, 2), np.int64), np.empty((2, most + 1), np.int64)
    choices = np.empty((len(nodes), 2), np.int32)
    clusters = state["label"], state["size"], state["load"], limit, state["group"]
    _rate_clusters(nodes, *rows[:4], *clusters, stream, at_once, most, table, seen, choices)
    return nodes.astype(np.int32), choices


def cluster(
    level: Level, size: np.ndarray, limit: np.ndarray, group: np.ndarray, stream: int
) -> tuple[np.ndarray, int]:
    """Each node's number on the next level, and how many nodes that has.

    No cluster's summed `size` passes `limit`. If `group` is not empty, no cluster spans two groups.
    """
    num_nodes, at_once = level.num_nodes, isinstance(level, SmallLevel)
    label, load, favourite = np.arange(num_nodes, dtype=np.int32), size.copy(), np.full(num_nodes, -1, np.int32)
    sub_rounds = 1 if at_once else SUB_ROUNDS
    with level.sharing(label=label, size=size, load=load, group=group) as state:
        state.declare_constant("size", "group")
        for number, most in enumerate(_SMALL_PASSES if at_once else SHARDED_PASSES):
            before = label.copy()
            for start, stop in pairwise(num_nodes * i // sub_rounds for i in range(sub_rounds + 1)):
                propose = partial(_propose, limit, mix(stream, number), at_once, most)
                for nodes, choices in level.visit(propose, state, range(start, stop)):
                    _commit(nodes, choices, label, size, load, limit, favourite)
            if np.count_nonzero(label != before) < _SETTLED_SHARE * num_nodes:
                break
    waiting = np.full(num_nodes + 1 + int(group.max(initial=0)), -1, np.int32)
    spare = int(np.count_nonzero(load[:, 0]) - num_nodes // 2)
    _join_leftovers(favourite, group, spare, label, size, load, limit, waiting)
    number_of, num_clusters = number_nodes(load[:, 0] > 0, mix(stream, -1))
    return number_of[label], num_clusters
