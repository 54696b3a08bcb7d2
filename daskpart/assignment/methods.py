"""Runs the method that the options ask for."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskpart.assignment.constraints import validate_train_masks
from daskpart.assignment.given import given_assignment
from daskpart.assignment.mincut.needs import KERNEL_BYTES, mincut_needs
from daskpart.assignment.options import DEFAULT_METHOD, AssignOptions
from daskpart.assignment.relabel import relabel
from daskpart.assignment.result import Assignment
from daskpart.assignment.simple import random_owners, range_owners
from daskpart.assignment.trainer_ids import refuse_own_trainer_ids
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.graph import DenseGraph, Graph


def assignment_needs(graph: Graph, options: AssignOptions, later: Needs) -> list[Needs]:
    """Of each phase of the assignment, and of the phase that follows it."""
    if not options.cuts:
        return [Needs(state_bytes=(2 if options.trainers_per_part == 1 else 16) * graph.known_nodes), later]
    phases = [*mincut_needs(graph, options), later]
    return [replace(needs, state_bytes=needs.state_bytes + KERNEL_BYTES) for needs in phases]


def assign_nodes(job: Job, source: Graph, graph: DenseGraph, options: AssignOptions) -> Assignment:
    """`graph` is the prepared `source`."""
    if options.trainers_per_part > 1:
        refuse_own_trainer_ids(graph)
    given = None
    if options.assignment is not None:
        given = given_assignment(job, source, graph, options.assignment, options.parts)
        options.check_trainers(given.num_parts)
    if not options.cuts:
        return _without_edges(graph, options) if given is None else given
    if options.balance is None and (options.trainers_per_part > 1 or options.parts != 1):
        validate_train_masks(graph)
    from daskpart.assignment.mincut.assigning import assign_by_mincut  # Late: other methods need none of it.

    return job.once("assignment", partial(assign_by_mincut, job, graph, options, given))


def _without_edges(graph: DenseGraph, options: AssignOptions) -> Assignment:
    assert options.parts is not None
    method, parts, seed = options.method or DEFAULT_METHOD, options.parts, options.seed
    trainers = options.trainers_per_part

    def owners(offsets: np.ndarray, count: int) -> np.ndarray:
        return random_owners(offsets, count, seed) if method == "random" else range_owners(offsets, count)

    owner = owners(graph.offsets("node"), parts)
    assignment = Assignment(graph.ntypes, graph.num_nodes, parts, owner, {"method": method, "seed": seed})
    if trainers == 1:
        return assignment
    # Each (part, type) is dealt out among the part's trainers by the same method.
    ranges, global_id = relabel(owner, graph.offsets("node"), parts, graph.id_dtype("node"))
    trainer = owner.astype(np.uint16) * trainers + owners(ranges.offsets, trainers)[global_id]
    return replace(assignment, trainer=trainer, options={**assignment.options, "trainers_per_part": trainers})
