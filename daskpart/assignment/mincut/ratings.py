"""A partition of a level, with each node's best move kept up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from daskpart.assignment.mincut.balance import Balance, sum_weights
from daskpart.assignment.mincut.level import Level, Rows, State
from daskpart.jit import mix, plain_kernel, signed, unsigned
from daskpart.prefetching import ENTRIES_AHEAD, prefetch, prefetch_rows
from daskpart.runtime.mirror import Mirror

NO_TARGET = -1  # No neighbour is in another part, or the row is in pieces and its best part unknown.
_RERATING = 8  # A node with at most this many links is rated again whenever a neighbour moves.


@plain_kernel
def _rate_parts(
    nodes: np.ndarray, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int,
    part: np.ndarray, fanout: int, link: np.ndarray, seen: np.ndarray, targets: np.ndarray, links: np.ndarray,
) -> None:  # fmt: skip
    """For each node, the other part that it is most linked to, and its links to its own part and to that one."""
    for i in range(len(nodes)):
        prefetch_rows(part, nodes, i, first, indptr, entries, stride)
        node, distinct, stop = nodes[i], 0, indptr[nodes[i] - first + 1]
        for e in range(indptr[node - first], stop):
            prefetch(part, entries[unsigned(min(e + ENTRIES_AHEAD, stop - 1) * stride)])
            other = unsigned(part[unsigned(entries[unsigned(e * stride)])])
            seen[unsigned(distinct)] = other
            distinct += link[other] == 0
            link[other] += entries[unsigned(2 * e + 1)] if stride == 2 else 1
        own = signed(part[node])
        links[i, 0], low, best = link[own], own - own % fanout, 0
        link[own] = 0
        for j in range(distinct):
            candidate = seen[j]
            tie = (candidate + 1) * (2 * node + 1) * 0x9E3779B1 >> 20 & 0xFF
            allowed = (link[candidate] > 0) & (candidate >= low) & (candidate < low + fanout)
            best = max(best, (link[candidate] << 24 | tie << 16 | candidate) * allowed)
            link[candidate] = 0
        targets[i], links[i, 1] = best & 0xFFFF if best else NO_TARGET, best >> 24


def _rate(fanout: int, num_parts: int, rows: Rows, nodes: np.ndarray, state: State) -> tuple[np.ndarray, ...]:
    link, seen = np.zeros(num_parts, np.int64), np.empty(num_parts + 1, np.int64)
    targets, links = np.empty(len(nodes), np.int16), np.empty((len(nodes), 2), np.float32)
    _rate_parts(nodes, *rows[:4], state["part"], fanout, link, seen, targets, links)
    if rows.piece:
        targets[:] = NO_TARGET
    if rows.piece > 1:
        nodes = ~nodes
    return nodes.astype(np.int32), targets, links


@plain_kernel
def _store(
    nodes: np.ndarray, targets: np.ndarray, links: np.ndarray, target: np.ndarray, gain: np.ndarray, inside: np.ndarray
) -> float:
    """Returns the change in the sum of `inside`. A negative node is the complement of one whose row goes on."""
    change = 0.0
    for i in range(len(nodes)):
        node = max(nodes[i], ~nodes[i])
        before = np.float64(inside[node])
        inside[node] = links[i, 0] + (before if nodes[i] < 0 else 0.0)
        target[node], gain[node] = targets[i], links[i, 1] - links[i, 0]
        change += inside[node] - before
    return change


@plain_kernel
def _list_edges(
    nodes: np.ndarray, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int, out: np.ndarray
) -> None:
    count = 0
    for i in range(len(nodes)):
        for e in range(indptr[nodes[i] - first], indptr[nodes[i] - first + 1]):
            out[count, 0], out[count, 1] = nodes[i], entries[e * stride]
            out[count, 2] = entries[2 * e + 1] if stride == 2 else 1
            count += 1


def _edges(rows: Rows, nodes: np.ndarray, state: State) -> np.ndarray:
    """(node, neighbour, weight) for each entry of these nodes."""
    edges = np.empty(((rows.indptr[nodes + (1 - rows.first)] - rows.indptr[nodes - rows.first]).sum(), 3), np.int32)
    _list_edges(nodes, *rows[:4], edges)
    return edges


@plain_kernel
def _follow_moves(
    edges: np.ndarray, part: np.ndarray, target: np.ndarray, gain: np.ndarray, inside: np.ndarray,
    active: np.ndarray, stream: int,
) -> float:  # fmt: skip
    """Adjusts the neighbours of moved nodes, whose `target` says where they came from. Returns as `_store` does.

    Their gains stay exact, but another target may have become better. So they are flagged to be rated again, with a
    chance that grows with the edge's share of their links. Moved nodes mostly hang on hubs, which are costly to rate.
    """
    change = 0.0
    for i in range(len(edges)):
        later = edges[min(i + 12, len(edges) - 1), 1]
        prefetch(part, later), prefetch(target, later), prefetch(gain, later), prefetch(inside, later)
        moved, node, weight = edges[i, 0], edges[i, 1], edges[i, 2]
        if not active[node]:
            before = np.float64(inside[node])
            won = weight * (signed(part[moved] == part[node]) - signed(target[moved] == part[node]))
            inside[node] += won
            gain[node] += weight * (signed(part[moved] == target[node]) - signed(target[moved] == target[node])) - won
            change += inside[node] - before
            links = 2 * inside[node] + gain[node]
            active[node] = links * (mix(stream + moved, signed(node)) & 1023) <= 1024 * _RERATING * weight
    return change


@plain_kernel
def _move(nodes: np.ndarray, destination: np.ndarray, weights: np.ndarray, part: np.ndarray, load: np.ndarray) -> None:
    for i in range(len(nodes)):
        node = nodes[i]
        for c in range(weights.shape[1]):
            load[part[node], c] -= weights[node, c]
            load[destination[i], c] += weights[node, c]
        part[node] = destination[i]


class Ratings:
    """`gain[v]` is what the cut would lose if v alone moved to `target[v]`; `inside[v]` is v's link to its own part."""

    def __init__(self, level: Level, weights: np.ndarray, balance: Balance, state: Mirror) -> None:
        self.level, self.weights, self.balance, self.state = level, weights, balance, state
        self.part, self.active, self.gain = (state.get()[name] for name in ("part", "active", "gain"))
        self.target, self.inside = np.empty(level.num_nodes, np.int16), np.zeros(level.num_nodes, np.float32)
        self.load = sum_weights(weights, self.part, balance.num_parts)
        self._total_inside, self._stream = 0.0, 0
        self.active[:] = True
        self._rate_active()

    @property
    def cut(self) -> float:
        return (self.level.total_weight - self._total_inside) / 2

    def move(self, nodes: np.ndarray, destinations: np.ndarray) -> None:
        """Move distinct nodes, and rate again those that this can affect."""
        if len(nodes) == 0:
            return
        self.target[nodes] = self.part[nodes]
        _move(nodes.astype(np.int32, copy=False), destinations, self.weights, self.part, self.load)
        self._stream = mix(self._stream, 0)
        if self.level.degree[nodes].sum(dtype=np.int64) > self.level.num_nodes:
            self.active[:] = True
        else:
            self.active[nodes] = True
            rated = self.part, self.target, self.gain, self.inside, self.active
            for edges in self.level.visit(_edges, self.state):
                self._total_inside += _follow_moves(edges, *rated, self._stream >> 1)
        self._rate_active()

    def restore(self, part: np.ndarray) -> None:
        nodes = np.flatnonzero(self.part != part)
        self.move(nodes, part[nodes])

    def _rate_active(self) -> None:
        for nodes, targets, links in self.level.visit(
            partial(_rate, self.balance.fanout, self.balance.num_parts), self.state
        ):
            self._total_inside += _store(nodes, targets, links, self.target, self.gain, self.inside)
        self.active[:] = False
        self.level.make_room()


@contextmanager
def rated(level: Level, weights: np.ndarray, balance: Balance, part: np.ndarray) -> Iterator[Ratings]:
    """`part` is int16, and changes in place."""
    active, gain = np.empty(level.num_nodes, bool), np.zeros(level.num_nodes, np.float32)
    with level.sharing(part=part, active=active, gain=gain, planned=part.copy()) as state:
        yield Ratings(level, weights, balance, state)
