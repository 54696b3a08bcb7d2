"""The stages of an assignment. How far min-cut's levels shrink, and for how many rounds, depends on the edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskpart.assignment.constraints import list_constraints
from daskpart.assignment.mincut import level as levels
from daskpart.assignment.mincut.clustering import SHARDED_PASSES
from daskpart.assignment.mincut.contraction import most_coarse_entries
from daskpart.assignment.mincut.multilevel import TRIES, tries_at_once
from daskpart.assignment.mincut.needs import (
    KERNEL_BYTES,
    get_sweep_needs,
    held_bytes,
    reading_needs,
    small_level_bytes,
    working_bytes,
)
from daskpart.assignment.mincut.numbering import SUB_ROUNDS
from daskpart.assignment.mincut.sharding import SORT_ENTRIES, bucket_groups, bucket_shift
from daskpart.assignment.options import AssignOptions
from daskpart.graph.ids import owner_dtype
from daskpart.projection.ledger import Ledger, Memory, Traffic
from daskpart.projection.tasks import Sort, run_reads, streaming_bytes
from daskpart.runtime.plan import MIN_TASK_BYTES, Needs, Plan
from daskpart.sources.edges import EDGE_BYTES, edge_blocks
from daskpart.sources.graph import DenseGraph

# Assumed, since only the edges could tell: nodes in a cluster, and the share of entries that sampling lets through.
_CLUSTER_NODES = 10
_SURVIVING_SHARE = 0.4
# Jet goes on while it gains. A step is three rounds: confirm moves, list their neighbours, rate those.
_REFINING_STEPS = 18
# How often a node changes its cluster, over all passes.
_MOVES = 1.5


class _Sweeps(NamedTuple):
    """A method that sweeps a level in rounds. Sizes are bytes a node."""

    name: str
    rounds: int
    per_sweep: int  # Rounds that it takes to visit every node.
    state: int  # What tasks read.
    changes: float  # To that state, in all rounds. On a cluster they stay in scratch until the last.
    result: int
    results: int  # How often each node returns one.


# Labels, sizes and loads. A move changes five values, each logged with its position. A node returns two choices.
_CLUSTERING = _Sweeps("cluster", len(SHARDED_PASSES) * SUB_ROUNDS, SUB_ROUNDS, 20, 40 * _MOVES, 12, len(SHARDED_PASSES))
# Parts, planned parts, gains and flags. Each round has new flags. A node returns a target and two links.
_REFINING = _Sweeps("refine", 3 * _REFINING_STEPS, 1, 9, 3 * _REFINING_STEPS, 14, _REFINING_STEPS)


class _Level(NamedTuple):
    nodes: int
    entries: int
    stride: int

    @property
    def num_bytes(self) -> int:
        return levels.Shard("", 0, 0, self.nodes, self.entries, self.stride, 0).num_bytes

    @property
    def shard_bytes(self) -> int:
        return min(self.num_bytes, self.num_bytes * levels.SHARD_ENTRIES // (self.entries + 2 * self.nodes))

    def coarser(self) -> _Level:
        nodes = max(1, self.nodes // _CLUSTER_NODES)
        return _Level(nodes, min(self.entries, nodes**2, most_coarse_entries(self.nodes, self.entries, nodes)), 2)


def project_assignment(ledger: Ledger, graph: DenseGraph, options: AssignOptions, num_parts: int) -> None:
    num_nodes, trainers = graph.total("node"), int(options.trainers_per_part)
    if not options.cuts or num_nodes == 0 or num_parts * trainers == 1:
        owners = Memory(driver=num_nodes * (owner_dtype(num_parts).itemsize if trainers == 1 else 12))
        name = "read owners" if options.assignment is not None else "deal out owners"
        ledger.stage(name, ledger.plan(Needs()), 0, owners, Traffic())
        return
    ledger.reserve(KERNEL_BYTES)
    ledger.library_bytes += KERNEL_BYTES // 2  # The rest is for compiling them.
    constraints = len(list_constraints(graph, options.balance_names))
    finest = _symmetrise(ledger, graph, constraints)
    cutter = _Cutter(ledger, ledger.plan(get_sweep_needs(num_nodes, constraints)), num_nodes, constraints)
    for fanout in (num_parts if options.assignment is None else 1, trainers):
        if fanout > 1:
            cutter.cut(finest, 0)
    ledger.free("level 0")
    ledger.retained_bytes = min(ledger.retained_bytes, MIN_TASK_BYTES)  # Later tasks reuse the rest.


def _symmetrise(ledger: Ledger, graph: DenseGraph, constraints: int) -> _Level:
    num_nodes, num_edges = graph.total("node"), graph.total("edge")
    needs = reading_needs(graph, constraints)
    plan, level = ledger.plan(needs), _Level(num_nodes, 2 * num_edges, 1)
    blocks, positions = edge_blocks(graph, plan), 4 * num_nodes
    ledger.share("positions", positions)
    ledger.hold("records", 8 * level.entries)
    memory = Memory(streaming_bytes(plan, blocks, EDGE_BYTES), positions)
    ledger.stage("symmetrise edges", plan, len(blocks), memory, Traffic(EDGE_BYTES * num_edges, 8 * level.entries))
    reads = run_reads(len(blocks), num_edges, plan.batch_rows(EDGE_BYTES))
    _sort_adjacency(ledger, plan, level, 0, level.entries, reads, 4 * positions)
    ledger.free("positions")
    ledger.hold("level 0", 8 * num_nodes)  # Its degrees, for a rerun.
    ledger.stage("weigh nodes", plan, 0, Memory(driver=held_bytes(num_nodes, constraints)), Traffic())
    return level


def _sort_adjacency(
    ledger: Ledger, plan: Plan, level: _Level, depth: int, num_records: int, reads: int, held: int
) -> None:
    """`reads` is what one pass over the records takes."""
    shift = bucket_shift(plan, level.nodes, num_records)
    num_buckets = ((level.nodes - 1) >> shift) + 1
    bucket_records = num_records // num_buckets
    tasks = len(bucket_groups(plan, np.full(num_buckets, bucket_records), shift, level.stride))
    at_once = max(1, min(num_buckets // tasks, SORT_ENTRIES // (bucket_records + (1 << shift))))
    sort = Sort.of(plan, at_once * bucket_records, 4, level.stride, min(level.nodes, at_once << shift))
    sorts = -(-num_buckets // at_once)
    ledger.hold(f"level {depth}", level.num_bytes)
    traffic = Traffic(
        sorts * sort.read_bytes(at_once * bucket_records * 4 * (1 + level.stride)),
        level.num_bytes + sorts * sort.spill,
        shuffle_reads=sorts * sort.passes * reads,
        returned=8 * level.nodes,
    )
    memory = Memory(sort.memory + 24 * level.nodes // tasks, driver=held)
    ledger.stage("sort adjacency", plan, tasks, memory, traffic, spill=sort.spill, is_estimate=depth > 0)
    ledger.free("records")


@dataclass(frozen=True)
class _Cutter:
    ledger: Ledger
    plan: Plan
    num_nodes: int
    constraints: int

    def cut(self, level: _Level, depth: int) -> None:
        if levels.is_small(level.nodes, level.entries):
            self._cut_small(level)
            return
        self._sweep(_CLUSTERING, level, depth)
        self.ledger.hold(f"steps {depth}", 4 * level.nodes)  # The clusters, for a rerun.
        self.ledger.retained_bytes = self.plan.threads * MIN_TASK_BYTES // 2  # Each thread has a heap of its own.
        self._contract(level, depth + 1)
        self.cut(level.coarser(), depth + 1)
        self.ledger.free(f"level {depth + 1}", f"steps {depth}")
        self._sweep(_REFINING, level, depth)

    def _held(self, level: _Level) -> int:
        """By the driver, for the finest level and for this one."""
        return held_bytes(self.num_nodes, self.constraints) + (
            working_bytes(level.nodes, self.constraints) - held_bytes(level.nodes, self.constraints)
        )

    def _sweep(self, method: _Sweeps, level: _Level, depth: int) -> None:
        ledger, plan, is_cluster = self.ledger, self.plan, self.ledger.budget.is_cluster
        kept = min(level.num_bytes, levels.room_for_shards(plan))
        tasks = levels.num_portions(plan, level.entries // method.per_sweep)
        read = kept * plan.processes + (level.num_bytes - kept) * method.rounds // method.per_sweep
        shared, results = method.state * level.nodes, method.result * level.nodes
        logged = is_cluster * (shared + method.changes * level.nodes)
        # On threads the driver's share has room for the results. On a cluster it also keeps what it last published.
        task = level.shard_bytes + is_cluster * results // (method.per_sweep * tasks)
        memory = Memory(task, shared, self._held(level) - shared * (not is_cluster), kept)
        files = method.rounds * is_cluster
        traffic = Traffic(read + logged * plan.processes, logged, files, returned=method.results * results)
        ledger.hold("state", logged)
        ledger.stage(f"{method.name} level {depth}", plan, tasks, memory, traffic, method.rounds, is_estimate=True)
        ledger.free("state")

    def _contract(self, level: _Level, depth: int) -> None:
        ledger, coarser, held = self.ledger, level.coarser(), held_bytes(self.num_nodes, self.constraints)
        num_records = max(coarser.entries, int(_SURVIVING_SHARE * level.entries))
        tasks, records = levels.num_portions(self.plan, level.entries), 12 * num_records
        ledger.hold("records", records)
        memory = Memory(
            level.shard_bytes + 24 * min(level.entries, levels.SHARD_ENTRIES), 4 * level.nodes, held - 4 * level.nodes
        )
        ledger.stage("contract", self.plan, tasks, memory, Traffic(level.num_bytes, records), is_estimate=True)
        reads = run_reads(tasks, level.entries, levels.SHARD_ENTRIES)
        _sort_adjacency(ledger, self.plan, coarser, depth, num_records, reads, held)

    def _cut_small(self, level: _Level) -> None:
        sizes = level.nodes, level.entries, self.constraints
        tries = tries_at_once(self.ledger.budget.process_bytes, self.num_nodes, *sizes)
        # Its needs are those of a level whose edges barely shrink. Most take less.
        memory = Memory(small_level_bytes(*sizes) // 2, driver=held_bytes(self.num_nodes, self.constraints))
        traffic = Traffic(TRIES * level.num_bytes)
        self.ledger.stage("cut small levels", self.plan, tries, memory, traffic, TRIES // tries, is_estimate=True)
