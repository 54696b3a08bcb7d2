"""What the levels of one cut have in common: how far to coarsen, and how to judge a cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskpart.assignment.mincut.balance import Balance, sum_weights
from daskpart.assignment.mincut.clustering import cluster
from daskpart.assignment.mincut.level import Level
from daskpart.jit import plain_kernel

_TOTAL_BULK = 2**30
_COARSEST_NODES_PER_PART = 60
# A cluster may be this many times as bulky as the average node of the coarsest level.
_BULK_SPREAD = 4.8


@plain_kernel
def _measure(weights: np.ndarray, bulk_per_unit: np.ndarray, size: np.ndarray) -> None:
    """What rounding drops is carried to the next node: among billions, each one's share is less than 1."""
    carried = 0.0
    for node in range(len(weights)):
        for c in range(len(bulk_per_unit)):
            carried += weights[node, c] * bulk_per_unit[c]
        size[node, 0], size[node, 1] = 1, int(carried)
        carried -= size[node, 1]


class Nodes(NamedTuple):
    """What is known of a level's nodes."""

    weights: np.ndarray  # (nodes, constraints)
    size: np.ndarray  # (nodes, 2): input nodes, and bulk: the node's shares of all constraints, added up.
    group: np.ndarray  # Empty, or int16: nodes of different groups are never merged.

    @classmethod
    def finest(cls, weights: np.ndarray, group: np.ndarray) -> Nodes:
        size = np.empty((len(weights), 2), np.int32)
        _measure(weights, _TOTAL_BULK / weights.shape[1] / weights.sum(axis=0, dtype=np.int64).clip(min=1), size)
        return cls(weights, size, group)

    def merged(self, coarse: np.ndarray, count: int) -> Nodes:
        group = np.empty(count if len(self.group) else 0, np.int16)
        group[coarse[: len(self.group)]] = self.group
        weights, size = (sum_weights(x, coarse, count, np.int32) for x in self[:2])
        return Nodes(weights, size, group)


class LevelReport(NamedTuple):
    nodes: int
    edges: int
    cut: float
    imbalance: float


class Cut(NamedTuple):
    part: np.ndarray
    excess: float
    levels: list[LevelReport]  # From the coarsest to that of `part`.

    @classmethod
    def of(
        cls, level: Level, balance: Balance, part: np.ndarray, cut: float, load: np.ndarray, below: Cut | None
    ) -> Cut:
        report = LevelReport(level.num_nodes, level.num_entries // 2, cut, balance.imbalance(load))
        return cls(part, balance.excess(load, counts_first=True), [*(below.levels if below else ()), report])

    def score(self) -> tuple[bool, float, float]:
        """Less is better. Where the caps cannot be met, a sliver of balance is not worth a worse cut."""
        return self.excess > 0, round(self.excess, 2), self.levels[-1].cut


@dataclass(frozen=True)
class Hierarchy:
    balance: Balance
    num_input_nodes: int

    @property
    def coarsest_nodes(self) -> int:
        """Fewer for each part where there are many parts, so that METIS's memory stays small."""
        parts = self.balance.num_parts
        wanted = min(_COARSEST_NODES_PER_PART * parts, max(40_000, 10 * parts), self.num_input_nodes // 2)
        return max(4 * parts, wanted)

    def cluster(self, level: Level, nodes: Nodes, growth: float, stream: int) -> tuple[np.ndarray, int]:
        """A cluster holds at most `growth` average nodes of this level, and fewer near the coarsest."""
        growth = min(growth, max(2.5, 2 * level.num_nodes / self.coarsest_nodes))
        limit = (
            growth * self.num_input_nodes / level.num_nodes,
            _TOTAL_BULK * min(1, _BULK_SPREAD / self.coarsest_nodes),
        )
        return cluster(level, nodes.size, np.array(limit, np.int64), nodes.group, stream)

    def balance_on(self, level: Level) -> Balance:
        """A coarse level's parts may be one average node too full: its nodes are too heavy to fit exactly."""
        if level.num_nodes == self.num_input_nodes:
            return self.balance
        return self.balance.with_slack(self.balance.share * self.balance.num_parts / level.num_nodes)
