"""Cuts a small level inside one task, with as much search as a fixed amount of work allows."""

from dataclasses import dataclass

import numpy as np

from daskpart.assignment.mincut.annealing import anneal
from daskpart.assignment.mincut.balance import Balance
from daskpart.assignment.mincut.contraction import contract_small, load_small
from daskpart.assignment.mincut.hierarchy import Cut, Hierarchy, Nodes
from daskpart.assignment.mincut.initial import initial_parts
from daskpart.assignment.mincut.level import Shard, SmallLevel
from daskpart.assignment.mincut.ratings import rated
from daskpart.assignment.mincut.refinement import refine
from daskpart.assignment.mincut.reverting import revert_losses
from daskpart.jit import mix

METIS_ENTRIES = 400_000
_GROWTH = 10
_UNSAMPLED_ENTRIES = 1_000_000
# Work is counted in entries read, never in seconds, so that the result is the same on any machine.
_SWEEPS = 40
_CYCLE_WORK = 3_000_000
_CYCLE_OVERHEAD = 100_000
_MAX_CYCLES = 12
_PATIENCE = 2


def _size(level: SmallLevel) -> int:
    return level.num_entries + 8 * level.num_nodes


@dataclass(frozen=True)
class SmallCutter:
    hierarchy: Hierarchy
    shards: list[Shard]
    nodes: Nodes

    def __call__(self, stream: int) -> Cut:
        return self._search(load_small(self.shards, len(self.nodes.weights)), self.nodes, _CYCLE_WORK, stream)

    def _search(self, level: SmallLevel, nodes: Nodes, work: int, stream: int) -> Cut:
        """The first level that can afford two V-cycles gets all the work. A cycle coarsens anew inside the parts."""
        cycles = min(_MAX_CYCLES, work // (2 * _size(level) + _CYCLE_OVERHEAD), level.num_nodes // 16)
        if cycles < 2:
            return self._descend(level, nodes, work, False, stream)
        best = self._descend(level, nodes, 0, False, stream)
        for cycle in range(cycles):
            again = self._descend(level, nodes._replace(group=best.part), 0, True, mix(stream, 10 + cycle))
            best = min(again, best, key=Cut.score)
        return best

    def _descend(self, level: SmallLevel, nodes: Nodes, work: int, is_cycle: bool, stream: int) -> Cut:
        """In a cycle, the groups are the cut to improve."""
        # A level that can afford no cycles, and whose cut is nearly the final one, is annealed more slowly instead.
        sweeps = _SWEEPS * (2 if work and 8 * level.num_nodes >= self.hierarchy.num_input_nodes else 1)
        if level.num_nodes > self.hierarchy.coarsest_nodes:
            coarse, count = self.hierarchy.cluster(level, nodes, _GROWTH, mix(stream, 0))
            if count < 0.95 * level.num_nodes:
                most_entries = max(_UNSAMPLED_ENTRIES, level.num_entries // 2)
                coarser = (
                    contract_small(level, coarse, count, mix(stream, 1), most_entries),
                    nodes.merged(coarse, count),
                )
                below = (
                    self._descend(*coarser, 0, True, mix(stream, 2))
                    if is_cycle
                    else self._search(*coarser, work, mix(stream, 2))
                )
                del coarser
                return self._improve(level, nodes, below.part[coarse], below, sweeps, mix(stream, 3))
        start = nodes.group.copy() if is_cycle else self._first_cut(level, nodes, stream)
        return self._improve(level, nodes, start, None, sweeps, stream)

    def _first_cut(self, level: SmallLevel, nodes: Nodes, stream: int) -> np.ndarray:
        if level.num_entries > METIS_ENTRIES:
            level = contract_small(
                level, np.arange(level.num_nodes, dtype=np.int32), level.num_nodes, stream, METIS_ENTRIES
            )
        return initial_parts(level, nodes.size[:, 1], nodes.group, self.hierarchy.balance.fanout, stream)

    def _improve(
        self, level: SmallLevel, nodes: Nodes, start: np.ndarray, below: Cut | None, sweeps: int, stream: int
    ) -> Cut:
        balance, part = self.hierarchy.balance_on(level), start.copy()
        start_cut = anneal(level, nodes.weights, balance, part, sweeps * (_size(level) + 10_000), stream)
        cut, load = _polish(level, nodes, balance, part, stream)
        over = load - balance.cap
        cut -= revert_losses(level, nodes.weights, start, part, over)
        annealed = Cut.of(level, balance, part, cut, over + balance.cap, below)
        if cut <= start_cut and annealed.excess == 0:
            return annealed
        plain = Cut.of(level, balance, start, *_polish(level, nodes, balance, start, stream), below)
        return min(annealed, plain, key=Cut.score)


def _polish(
    level: SmallLevel, nodes: Nodes, balance: Balance, part: np.ndarray, stream: int
) -> tuple[float, np.ndarray]:
    with rated(level, nodes.weights, balance, part) as ratings:
        refine(ratings, _PATIENCE, stream)
        return ratings.cut, ratings.load
