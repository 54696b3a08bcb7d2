"""The loops of sampling and fetching. Indices are cast to unsigned, which spares numba's test for negative ones."""

from typing import Any

import numpy as np

from daskpart.jit import kernel, mix

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_OWNER_CELLS = 1024


@kernel
def _run_end(types: np.ndarray, start: int, stop: int) -> int:
    """Where the edges of the type at `start` end, in a column that ends at `stop`."""
    low, high = start + 1, stop
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if types[middle] == types[start] else (low, middle)
    return low


@kernel
def _choose(stream: int, start: int, degree: int, count: int, out: np.ndarray, at: int) -> None:
    """Write `count` of the `degree` positions from `start` to `out[at:]`. Every subset is equally likely."""
    if count == degree:
        for i in range(count):
            out[np.uint64(at + i)] = start + i
    elif count * count < 32 * degree:  # Floyd's algorithm, whose cost does not depend on the degree.
        for i in range(count):
            last = degree - count + i
            pick, is_taken = start + np.int64(np.uint64(mix(stream, i)) % np.uint64(last + 1)), False
            for j in range(i):
                is_taken |= out[np.uint64(at + j)] == pick
            out[np.uint64(at + i)] = start + last if is_taken else pick
    else:
        for i in range(degree):
            if mix(stream, i) % (degree - i) < count:
                out[at] = start + i
                at, count = at + 1, count - 1


@kernel
def _count_hidden(positions: np.ndarray, start: int, stop: int, limit: int, step: int) -> int:
    """Count the k in `range(stop - start)` with `positions[start + k] - step * k <= limit`. `step` is 0 or 1."""
    low, high = 0, stop - start
    while low < high:
        middle = (low + high) >> 1
        is_counted = positions[np.uint64(start + middle)] - step * middle <= limit
        low, high = (middle + 1, high) if is_counted else (low, middle)
    return low


@kernel
def sample_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    types: np.ndarray,
    node_ids: np.ndarray,
    edge_ids: np.ndarray,
    hidden_indptr: Any,
    hidden_positions: Any,
    first_node: int,
    nodes: np.ndarray,
    fanouts: np.ndarray,
    stream: int,
    counts: np.ndarray,
) -> np.ndarray:
    """Sample the in-edges of `nodes`, global IDs that one part owns: up to `fanouts[t]` of each edge type t.

    Fills `counts` for each node, and returns (edges, 2) global IDs of (source, edge) in its dtype. A node's sample
    depends on `stream` and its ID alone. Raises `IndexError` rather than follow a damaged pointer.

    The sample is that of the CSC without the edges at `hidden_positions`, whose columns start at `hidden_indptr`.
    If both are None, numba compiles a version without the branches that read them.
    """
    edges, picks, at = np.empty((0, 2), counts.dtype), np.empty(0, np.int64), 0
    for is_filling in (False, True):
        if is_filling:
            edges, picks, at = np.empty((at, 2), counts.dtype), np.empty(at, np.int64), 0
        for i in range(len(nodes)):
            column, before = np.uint64(nodes[i] - first_node), at
            start, stop = int(indptr[column]), int(indptr[column + np.uint64(1)])
            if start < 0 or stop > len(indices):
                raise IndexError
            hidden_start = hidden_stop = hidden_count = 0
            if hidden_indptr is not None:
                hidden_start, hidden_stop = int(hidden_indptr[column]), int(hidden_indptr[column + np.uint64(1)])
            while start < stop:
                etype, end = 0, stop
                if len(fanouts) > 1:
                    etype, end = int(types[start]), _run_end(types, start, stop)
                    if not 0 <= etype < len(fanouts):
                        raise IndexError
                degree = end - start
                if hidden_positions is not None:
                    hidden_start += hidden_count
                    hidden_count = _count_hidden(hidden_positions, hidden_start, hidden_stop, end - 1, 0)
                    degree = max(0, degree - hidden_count)
                count = min(fanouts[etype], degree)
                if is_filling:
                    _choose(mix(stream, nodes[i] * len(fanouts) + etype), start, degree, count, picks, at)
                    if hidden_positions is not None:
                        for j in range(at, at + count):  # From a rank among the visible edges to a CSC position.
                            picks[j] += _count_hidden(
                                hidden_positions, hidden_start, hidden_start + hidden_count, picks[j], 1
                            )
                at, start = at + count, end
            counts[i] = at - before
    for i in range(at):  # Apart, so that the cache misses overlap.
        edges[i, 0], edges[i, 1] = indices[np.uint64(picks[i])], edge_ids[np.uint64(picks[i])]
    for i in range(at):
        if np.uint64(edges[i, 0]) >= np.uint64(len(node_ids)):
            raise IndexError
        edges[i, 0] = node_ids[np.uint64(edges[i, 0])]
    return edges


@kernel
def number_nodes(
    edges: np.ndarray,
    table: np.ndarray,
    is_dense: bool,
    num_nodes: int,
    nodes: np.ndarray,
    num_known: int,
    num_entered: int,
) -> int:
    """Replace the sources in `edges[:, 0]` by their positions in `nodes`, appending new ones. Returns the new count.

    `table` holds positions plus one, and lacks those from `num_entered` on. If it is dense it has a slot for each
    node of the graph. Otherwise its length is a power of two, at least twice that of `nodes`.
    """
    mask, backlog = np.uint64(len(table) - 1), num_known - num_entered
    for i in range(-backlog, len(edges)):
        node = nodes[num_known + i] if i < 0 else np.int64(edges[np.uint64(i), 0])
        slot = np.uint64(node)
        if slot >= np.uint64(num_nodes):
            raise IndexError
        if not is_dense:
            slot = (slot * _GOLDEN >> np.uint64(32)) & mask
            while table[slot] != 0 and nodes[np.uint64(table[slot] - 1)] != node:
                slot = (slot + np.uint64(1)) & mask
        entry = table[slot]
        if i < 0:
            table[slot] = entry if entry else num_known + i + 1
        else:  # Without a branch, which would be mispredicted: `nodes` has a spare place.
            nodes[np.uint64(num_known)] = node
            num_known += entry == 0
            entry = entry if entry else num_known
            table[slot], edges[np.uint64(i), 0] = entry, entry - 1
    return num_known


@kernel
def write_edges(
    targets: np.ndarray, counts: np.ndarray, edges: np.ndarray, at: int, edge_index: np.ndarray, edge_ids: np.ndarray
) -> None:
    """Copy numbered `edges`, of which `counts[i]` end in `targets[i]`, into a batch from position `at`."""
    for i in range(len(edges)):
        edge_index[0, np.uint64(at + i)], edge_ids[np.uint64(at + i)] = edges[i, 0], edges[i, 1]
    for i in range(len(targets)):
        for j in range(counts[i]):
            edge_index[1, np.uint64(at + j)] = targets[i]
        at += counts[i]


@kernel
def _rank(ascending: np.ndarray, first: int, size: int, value: int) -> int:
    """The last of `size` positions from `first` whose entry is at most `value`, or else `first`."""
    while size > 1:
        half = size >> 1
        first += half * (ascending[np.uint64(first + half)] <= value)
        size -= half
    return first


@kernel
def group_by_part(ids: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A stable sort by owner, part p owning from `offsets[p]`: the IDs, their old positions, and each part's start."""
    owners, starts = np.empty(len(ids), np.uint16), np.zeros(len(offsets) + 1, np.int64)
    shift = 0
    while offsets[-1] >> shift > min(len(ids), _OWNER_CELLS):
        shift += 1
    first_owners = np.empty((offsets[-1] >> shift) + 1, np.uint16)  # Of each cell of IDs: most have only one.
    for cell in range(len(first_owners)):
        first_owners[cell] = _rank(offsets, 0, len(offsets) - 1, cell << shift)
    for i in range(len(ids)):
        owner = np.uint64(first_owners[np.uint64(ids[i] >> shift)])
        while ids[i] >= offsets[owner + np.uint64(1)]:
            owner += np.uint64(1)
        owners[i] = owner
        starts[owner + np.uint64(2)] += 1
    for part in range(2, len(starts)):
        starts[part] += starts[part - 1]
    grouped, positions = np.empty(len(ids), np.int64), np.empty(len(ids), np.int64)
    for i in range(len(ids)):
        at = np.uint64(starts[owners[i] + 1])
        grouped[at], positions[at] = ids[i], i
        starts[owners[i] + 1] += 1
    return grouped, positions, starts[:-1]


@kernel
def find_sorted(ascending: np.ndarray, directory: np.ndarray, shift: int, ids: np.ndarray) -> np.ndarray:
    """The position of each ID, or -1. Entries from `b << shift` on start at `directory[b]`."""
    found = np.empty(len(ids), np.int64)
    for i in range(len(ids)):
        first, stop = directory[np.uint64(ids[i] >> shift)], directory[np.uint64((ids[i] >> shift) + 1)]
        at = min(_rank(ascending, first, stop - first, ids[i]), len(ascending) - 1)
        found[i] = at if ascending[np.uint64(at)] == ids[i] else -1
    return found


@kernel
def copy_rows(rows: np.ndarray, ids: np.ndarray, first_id: int, out: np.ndarray, positions: np.ndarray) -> None:
    """`out[positions] = rows[ids - first_id]`."""
    for i in range(len(ids)):
        source, target = np.uint64(ids[i] - first_id), np.uint64(positions[i])
        for j in range(rows.shape[1]):
            out[target, j] = rows[source, j]
