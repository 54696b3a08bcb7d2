"""The random graph: communities and skewed degrees. Any range of its rows can be drawn alone.

Community sizes follow a Pareto law of exponent 1, from 500 nodes to a fiftieth of the graph. Expected degrees
follow a power law of exponent 2.5, capped at 2,000 times the least. IDs are shuffled, and rows are in no order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.graph.ids import index_dtype, offsets_of, owner_dtype
from daskpart.jit import kernel, mix, permute, random_stream
from daskpart.runtime.shared import Shared
from daskpart.storage.arrow import to_arrow

_MIN_COMMUNITY = 500
_MAX_WEIGHT = 2000.0
_TRAIN_SHARE = 0.1
_UNIT = 2.0**-63


@kernel
def _draw_weights(stream: int, weights: np.ndarray) -> None:
    for node in range(len(weights)):
        weight = min(_MAX_WEIGHT, ((mix(stream, 2 * node) + 1.0) * _UNIT) ** (-1 / 1.5))
        weights[node] = int(weight + mix(stream, 2 * node + 1) * _UNIT)


@kernel
def _draw_edges(
    stream: int, first: int, tickets: np.ndarray, bounds: np.ndarray, mixing: float, src: np.ndarray, dst: np.ndarray
) -> None:
    """A node has as many tickets as its weight; community c holds tickets bounds[c] to bounds[c + 1]."""
    # The community at the start of each run of tickets spares a search.
    shift = 0
    while len(tickets) >> shift > 4 * len(bounds):
        shift += 1
    guide, low = np.empty((len(tickets) - 1 >> shift) + 1, np.int64), 0
    for run in range(len(guide)):
        while bounds[low + 1] <= run << shift:
            low += 1
        guide[run] = low
    for i in range(len(src)):
        draw = 3 * (first + i)
        ticket = mix(stream, draw) % len(tickets)
        low = guide[ticket >> shift]
        while bounds[low + 1] <= ticket:
            low += 1
        start, size = bounds[low], bounds[low + 1] - bounds[low]
        if mix(stream, draw + 1) * _UNIT < mixing and size < len(tickets):
            other = start + size + mix(stream, draw + 2) % (len(tickets) - size)
            other -= len(tickets) * (other >= len(tickets))
        else:
            other = start + mix(stream, draw + 2) % size
        src[i], dst[i] = other, ticket
    for i in range(len(src)):  # Apart, so that the cache misses overlap.
        src[i], dst[i] = tickets[src[i]], tickets[dst[i]]


@kernel
def _draw_uniform(stream: int, first: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (mix(stream, first + i) >> 39) * 2.0**-24


def _community_sizes(num_nodes: int, seed: int) -> np.ndarray:
    draws = np.empty(num_nodes // _MIN_COMMUNITY + 1, np.float32)
    _draw_uniform(random_stream(seed, "communities"), 0, draws)
    sizes = np.minimum(_MIN_COMMUNITY / (1.0 - draws), max(_MIN_COMMUNITY, num_nodes // 50)).astype(np.int64)
    return np.diff(np.unique(offsets_of(sizes).clip(max=num_nodes)))


@dataclass(frozen=True)
class Model:
    seed: int
    mixing: float
    feature_dim: int
    tickets: Shared
    bounds: np.ndarray
    labels: Shared

    def _uniform(self, name: str, first: int, count: int) -> np.ndarray:
        values = np.empty(count, np.float32)
        _draw_uniform(random_stream(self.seed, name), first, values)
        return values

    def edges(self, start: int, stop: int) -> dict[str, Any]:
        src, dst = np.empty((2, stop - start), np.int64)
        _draw_edges(random_stream(self.seed, "edges"), start, self.tickets.get(), self.bounds, self.mixing, src, dst)
        return {"src": to_arrow(src), "dst": to_arrow(dst)}

    def feat(self, start: int, stop: int) -> dict[str, Any]:
        values = self._uniform("feat", start * self.feature_dim, (stop - start) * self.feature_dim)
        # A plain list, the only kind that DGL reads.
        offsets = np.arange(stop - start + 1, dtype=np.int32) * self.feature_dim
        return {"feat": pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(values))}

    def label(self, start: int, stop: int) -> dict[str, Any]:
        return {"label": to_arrow(self.labels.get()[start:stop].astype(np.int64))}

    def train_mask(self, start: int, stop: int) -> dict[str, Any]:
        return {"train_mask": to_arrow(self._uniform("train_mask", start, stop - start) < _TRAIN_SHARE)}


def population(num_nodes: int, seed: int, uniform: bool, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tickets, each community's share of them, and each node's label."""
    sizes = np.array([num_nodes]) if uniform else _community_sizes(num_nodes, seed)
    ids, weights = np.arange(num_nodes, dtype=index_dtype(num_nodes)), np.ones(num_nodes, np.int64)
    permute(ids, random_stream(seed, "ids"))
    if not uniform:
        _draw_weights(random_stream(seed, "weights"), weights)
    labels = np.empty(num_nodes if classes else 0, owner_dtype(classes))
    if classes:
        labels[ids] = np.repeat((np.arange(len(sizes)) % classes).astype(labels.dtype), sizes)
    return np.repeat(ids, weights), offsets_of(np.add.reduceat(weights, offsets_of(sizes)[:-1])), labels
