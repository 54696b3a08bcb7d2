"""From a graph to an assignment: the parts, then the trainers inside them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskpart.assignment.constraints import Constraint, list_constraints
from daskpart.assignment.mincut.balance import Balance, sum_weights
from daskpart.assignment.mincut.coverage import cover, gaps
from daskpart.assignment.mincut.hierarchy import Hierarchy, Nodes
from daskpart.assignment.mincut.level import ShardedLevel
from daskpart.assignment.mincut.multilevel import cut_level
from daskpart.assignment.mincut.needs import KERNEL_BYTES, get_sweep_needs, reading_needs
from daskpart.assignment.mincut.numbering import number_nodes
from daskpart.assignment.mincut.ratings import rated
from daskpart.assignment.mincut.symmetrising import symmetrise
from daskpart.assignment.mincut.weights import node_weights
from daskpart.assignment.options import AssignOptions
from daskpart.assignment.result import Assignment
from daskpart.graph.ids import owner_dtype
from daskpart.jit import random_stream
from daskpart.runtime.job import Job
from daskpart.sources.graph import DenseGraph


@dataclass(frozen=True)
class _Problem:
    level: ShardedLevel
    weights: np.ndarray
    constraints: list[Constraint]
    tolerance: float
    seed: int
    position: np.ndarray  # Each flat ID's number in the level.
    type_offsets: np.ndarray

    def balance(self, group: np.ndarray, num_groups: int, fanout: int) -> Balance:
        totals = sum_weights(self.weights, group, num_groups) if len(group) else self.weights.sum(0, np.int64)[None]
        return Balance.of(totals, fanout, self.tolerance, np.array([c.kind == "node" for c in self.constraints]))

    def cut(self, group: np.ndarray, balance: Balance, name: str) -> np.ndarray:
        if balance.fanout == 1:
            return np.zeros(len(self.weights), np.int16)
        hierarchy, nodes = Hierarchy(balance, len(self.weights)), Nodes.finest(self.weights, group)
        work = partial(cut_level, hierarchy, self.level, nodes, random_stream(self.seed, name))
        cut = self.level.job.once(f"cut into {name}", work)
        for number, level in reversed(list(enumerate(reversed(cut.levels)))):
            self.level.job.progress.say(
                f"{name}, level {number}: {level.nodes:,} nodes, {level.edges:,} edges, "
                f"cut {level.cut:,.0f}, imbalance {level.imbalance:.3f}"
            )
        if any(len(gaps(cut.part[nodes], balance)) for nodes in self._kinds_of_node()):
            with rated(self.level, self.weights, balance, cut.part) as ratings:
                cover(ratings, list(self._kinds_of_node()))
        return cut.part

    def _kinds_of_node(self) -> Iterator[np.ndarray]:
        """What every part should have one of: each balanced mask, each type, and failing those, any node."""
        masks = (
            column for column, c in zip(self.weights.T, self.constraints, strict=True) if c.kind == "node" and c.mask
        )
        yield from map(np.flatnonzero, masks)
        yield from np.split(self.position, self.type_offsets[1:-1])
        if len(self.type_offsets) > 2:
            yield self.position

    def review(self, part: np.ndarray, balance: Balance, unit: str) -> list[dict[str, Any]]:
        """How each constraint came out. Warns of each that is outside the tolerance, with the reason."""
        load, entries = sum_weights(self.weights, part, balance.num_parts), []
        ratios, limit = load / balance.share.clip(min=1e-9), 1 + self.tolerance + 1e-12
        for c, constraint in enumerate(self.constraints):
            worst = int(ratios[:, c].argmax())
            entry = {"name": constraint.label, "imbalance": round(max(1.0, float(ratios[worst, c])), 4), "why": None}
            if ratios[worst, c] > limit:
                heaviest = int(self.weights[part == worst, c].max())
                entry["why"] = _reason(
                    int(load[worst, c]),
                    int(balance.cap[worst, c]),
                    heaviest,
                    float(balance.share[worst, c]),
                    balance.fanout,
                    unit,
                )
                self.level.job.progress.warn(
                    f"{constraint.label}: {np.count_nonzero(ratios[:, c] > limit):,} of {len(load):,} {unit}s "
                    f"are past --imbalance {self.tolerance}. The fullest has {entry['imbalance']:.3f} times the "
                    f"average, because {entry['why']}."
                )
            entries.append(entry)
        return entries


def _reason(load: int, cap: int, heaviest: int, share: float, fanout: int, unit: str) -> str:
    if load <= cap:
        return f"{round(share * fanout):,} cannot be split more evenly among {fanout:,} {unit}s"
    if heaviest > cap:
        return f"a single node has {heaviest:,}, more than a {unit}'s share of {share:,.0f}"
    return f"no node could leave it without overloading another {unit} (its heaviest has {heaviest:,} of {load:,})"


def assign_by_mincut(job: Job, graph: DenseGraph, options: AssignOptions, given: Assignment | None) -> Assignment:
    """With `given`, only the trainers are cut."""
    num_parts, trainers = int(options.parts or 0) if given is None else given.num_parts, int(options.trainers_per_part)
    recorded = {
        "method": "mincut" if given is None else given.options.get("method"),
        "seed": int(options.seed),
        "balance": options.balance_names,
        "imbalance": float(options.tolerance),
        "trainers_per_part": trainers,
    }
    constraints, num_nodes = list_constraints(graph, options.balance_names), graph.total("node")
    if num_nodes == 0 or num_parts * trainers == 1:
        owner, trainer = np.zeros(num_nodes, owner_dtype(num_parts)), np.zeros(0, np.uint16) if trainers > 1 else None
        return Assignment(graph.ntypes, graph.num_nodes, num_parts, owner, recorded, trainer=trainer)
    job.reserve(KERNEL_BYTES)
    plan = job.plan(reading_needs(graph, len(constraints)))
    position, _ = number_nodes(np.ones(num_nodes, bool), random_stream(options.seed, "positions"))
    level, in_degree = symmetrise(job, plan, graph, position)
    weights = node_weights(job, plan, graph, constraints, position, in_degree)
    del in_degree
    level.plan = job.plan(get_sweep_needs(num_nodes, len(constraints)))
    if not weights.any():
        job.progress.warn("Nothing that --balance lists has any rows, so the number of nodes is balanced instead.")
        constraints, weights = [Constraint("node", (), None, "nodes")], np.ones((num_nodes, 1), np.int32)
    problem = _Problem(level, weights, constraints, options.tolerance, options.seed, position, graph.offsets("node"))
    statistics, trainer = {}, None
    if given is None:
        no_groups = np.empty(0, np.int16)
        balance = problem.balance(no_groups, 1, num_parts)
        part = problem.cut(no_groups, balance, "parts")
        statistics["balance"] = problem.review(part, balance, "part")
    else:
        part = np.empty(num_nodes, np.int16)
        part[position] = given.owner
    if trainers > 1:
        balance = problem.balance(part, num_parts, trainers)
        pieces = problem.cut(part, balance, "trainers")
        statistics["trainer_balance"] = problem.review(pieces, balance, "trainer")
        trainer = pieces[position].view(np.uint16)
    job.free(level.folder)
    owner = part[position].astype(owner_dtype(num_parts))
    return Assignment(graph.ntypes, graph.num_nodes, num_parts, owner, recorded, statistics, trainer)
