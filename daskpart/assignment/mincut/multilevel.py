"""The multilevel method: coarsen until a level is small, cut that, and refine on the way back."""

from functools import partial
from itertools import chain

import numpy as np

from daskpart.assignment.mincut import level as levels
from daskpart.assignment.mincut.contraction import contract_sharded
from daskpart.assignment.mincut.hierarchy import Cut, Hierarchy, Nodes
from daskpart.assignment.mincut.level import ShardedLevel, StoredLevel
from daskpart.assignment.mincut.needs import get_coarse_sweep_needs, get_excess_bytes, held_bytes, small_level_bytes
from daskpart.assignment.mincut.ratings import rated
from daskpart.assignment.mincut.refinement import refine
from daskpart.assignment.mincut.small_levels import SmallCutter
from daskpart.jit import mix
from daskpart.runtime.plan import MIN_TASK_BYTES, PROCESS_BYTES, Needs

TRIES = 2
_FAST_GROWTH, _SLOW_GROWTH = 1024, 6
_PATIENCE = 4


def cut_level(hierarchy: Hierarchy, level: ShardedLevel, nodes: Nodes, stream: int, coarse_nodes: int = 0) -> Cut:
    """`coarse_nodes` counts the nodes of the large levels from this one up, except the finest."""
    if level.is_small or level.num_nodes == 1:
        return _cut_small(hierarchy, level, nodes, stream, coarse_nodes)
    projected = partial(_cut_coarser, hierarchy, level, nodes, stream, coarse_nodes)
    below = level.job.once(f"cut below {level.num_nodes} nodes", projected)
    balance, part = hierarchy.balance_on(level), below.part
    with level.stage(f"refine {level.num_nodes:,} nodes"), rated(level, nodes.weights, balance, part) as ratings:
        refine(ratings, _PATIENCE, mix(stream, 3))
        return Cut.of(level, balance, part, ratings.cut, ratings.load, below)


def _cut_coarser(hierarchy: Hierarchy, level: ShardedLevel, nodes: Nodes, stream: int, coarse_nodes: int) -> Cut:
    """The cut of the next level, with a part for each node of this one."""
    job = level.job

    def cluster() -> tuple[np.ndarray, int]:
        # Small clusters give better cuts, but every sharded level is costly: shrink fast while far from small.
        growth = _FAST_GROWTH if level.num_entries > 4 * levels.SMALL_ENTRIES else _SLOW_GROWTH
        with level.stage(f"cluster {level.num_nodes:,} nodes"):
            return hierarchy.cluster(level, nodes, growth, mix(stream, 0))

    def contract() -> StoredLevel:
        shuffle = partial(contract_sharded, level, coarse, count, mix(stream, 1))
        return job.once("contracted edges", shuffle).sort(job, level.plan)[0]

    coarse, count = job.once("clusters", cluster)
    coarser = ShardedLevel(job, level.plan, job.once("coarser level", contract))
    is_stuck = count > 0.95 * level.num_nodes and coarser.num_entries > 0.95 * level.num_entries
    if not is_stuck and not coarser.is_small:
        coarse_nodes += count
        needs = get_coarse_sweep_needs(hierarchy.num_input_nodes, coarse_nodes, count, nodes.weights.shape[1])
        if needs.state_bytes > level.plan.needs.state_bytes:
            coarser.plan = job.plan(needs, _describe_stall(coarser))
    cut_coarser = _cut_small if is_stuck else cut_level
    below = cut_coarser(hierarchy, coarser, nodes.merged(coarse, count), mix(stream, 2), coarse_nodes)
    job.free(coarser.folder)
    return below._replace(part=below.part[coarse])


def _describe_stall(level: ShardedLevel) -> str:
    return (
        f"Min-cut's coarsening has stalled at {level.num_nodes:,} nodes and {level.num_entries // 2:,} edges, which "
        "takes more memory than planned; --method random needs less."
    )


def tries_at_once(process_bytes: int, input_nodes: int, num_nodes: int, num_entries: int, constraints: int) -> int:
    room = process_bytes - PROCESS_BYTES - held_bytes(input_nodes, constraints)
    return TRIES if TRIES * small_level_bytes(num_nodes, num_entries, constraints) <= room else 1


def _cut_small(hierarchy: Hierarchy, level: ShardedLevel, nodes: Nodes, stream: int, coarse_nodes: int) -> Cut:
    """The best of a fixed number of tries, side by side if they fit."""
    job, constraints = level.job, nodes.weights.shape[1]
    streams = [mix(stream, number) for number in range(TRIES)]
    sizes = hierarchy.num_input_nodes, level.num_nodes, level.num_entries, constraints
    excess_bytes = get_excess_bytes(hierarchy.num_input_nodes, coarse_nodes, constraints)
    if excess_bytes or not level.is_small:  # Admission allowed for neither.
        state_bytes = held_bytes(hierarchy.num_input_nodes, constraints) + excess_bytes + small_level_bytes(*sizes[1:])
        job.plan(Needs(max(0, state_bytes - MIN_TASK_BYTES)), _describe_stall(level))
    fit_together = tries_at_once(job.budget.process_bytes - excess_bytes, *sizes) == TRIES
    task = SmallCutter(hierarchy, level.shards, nodes)
    waves = [streams] if fit_together else [[stream] for stream in streams]
    return min(
        chain.from_iterable(job.map("cut small levels", task, wave, level.plan) for wave in waves), key=Cut.score
    )
