"""The output holds exactly the source graph.

The owners are read back from the original-ID maps. The source's rows are then routed by those owners and
compared, bit for bit, with what is stored.
"""

from functools import partial
from typing import Any

import numpy as np

from daskpart.assignment.trainer_ids import with_trainer_ids
from daskpart.errors import DamagedOutputError
from daskpart.graph.ids import index_dtype
from daskpart.graph.types import type_label
from daskpart.parts.build import dispatch_needs
from daskpart.parts.columns import stored_columns, stored_raw_id_files
from daskpart.parts.routing import route
from daskpart.parts.rows import BlockMove, plan_moves, stored_features
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, Kind
from daskpart.storage.npy import ArrayFile
from daskpart.storage.runs import RunSet
from daskpart.verification.columns import compare_columns
from daskpart.verification.csc import WORKING_BYTES, owned_edges_by_id
from daskpart.verification.original_ids import stored_owners
from daskpart.verification.stored import StoredOutput
from daskpart.verification.structure import structure_needs
from daskpart.verification.trainers import stored_trainers


def check_against_source(job: Job, output: StoredOutput, graph: DenseGraph) -> None:
    manifest = output.manifest
    plan = job.plan(dispatch_needs(graph) | structure_needs(manifest))
    for kind in KINDS:
        _check_types(output, graph, kind)
    if manifest.trainers_per_part > 1:
        graph = with_trainer_ids(job, graph, stored_trainers(output, plan))
    for kind in KINDS:
        _check_features(output, graph, kind)
    _check_columns(output, graph)
    owner = job.share(stored_owners(output, plan), job.folder("owners"))
    routes = route(job, plan, graph, owner, manifest.num_parts)
    routing = routes.with_owners(owner)
    for part, etype in np.argwhere(routing.ranges["edge"].counts != manifest.ranges["edge"].counts)[:1]:
        found, expected = (ranges["edge"].counts[part, etype] for ranges in (manifest.ranges, routing.ranges))
        raise _differs(output, f"number of edges of {type_label(graph.etypes[etype])} in part {part}", found, expected)
    task = partial(_compare_edges, output, plan, routes.edges, job.folder("sort"))
    job.map("compare edges", task, output.part_groups(plan), plan)
    job.free(routes.edges_folder)
    blocks = [block for _, blocks in plan_moves(job, plan, graph, routing) for block in blocks]
    job.map("compare features", partial(_compare_rows, output), blocks, plan)
    compare_columns(job, plan, output, graph, routing)


def _differs(output: StoredOutput, what: str, found: Any, expected: Any) -> DamagedOutputError:
    return DamagedOutputError(f"The {what} is {found} in {output.folder}, but {expected} in the source.")


def _check_types(output: StoredOutput, graph: DenseGraph, kind: Kind) -> None:
    manifest = output.manifest
    if manifest.types(kind) != graph.types(kind):
        raise _differs(output, f"list of {kind} types", manifest.types(kind), graph.types(kind))
    counts = manifest.ranges[kind].counts.sum(axis=0)
    for name, found, expected in zip(graph.types(kind), counts, graph.counts(kind), strict=True):
        if found != expected:
            raise _differs(output, f"size of the {type_label(name)}", found, expected)


def _check_features(output: StoredOutput, graph: DenseGraph, kind: Kind) -> None:
    manifest = output.manifest
    if manifest.features[kind] != stored_features(graph, kind):
        stored_list, source_list = (
            [f"{stored.name}: {stored.dtype}{list(stored.row_shape)} on types {list(stored.types)}" for stored in side]
            for side in (manifest.features[kind], stored_features(graph, kind))
        )
        raise _differs(output, f"list of {kind} features", stored_list, source_list)


def _check_columns(output: StoredOutput, graph: DenseGraph) -> None:
    manifest = output.manifest
    lists = {f"{kind} columns": (manifest.columns[kind], stored_columns(graph, kind)) for kind in KINDS}
    for what, sides in {"raw IDs": (manifest.raw_ids, stored_raw_id_files(graph)), **lists}.items():
        if sides[0] != sides[1]:
            found, expected = ([f"{c.name}: {c.arrow_type} on types {list(c.types)}" for c in side] for side in sides)
            raise _differs(output, f"list of {what}", found, expected)
    if manifest.dropped_edges != graph.dropped_edges:
        raise _differs(output, "number of dropped edges", list(manifest.dropped_edges), list(graph.dropped_edges))


def _compare_edges(output: StoredOutput, plan: Plan, routed: RunSet, scratch: str, parts: range) -> None:
    buffer = np.empty((plan.batch_rows(WORKING_BYTES), 2), index_dtype(output.manifest.ranges["node"].total))
    for part in parts:
        stored, found = owned_edges_by_id(output, part, plan, scratch), buffer[:0]
        edge_id = output.manifest.ranges["edge"].part_range(part).start
        for expected in routed.read(range(part, part + 1), buffer):
            while len(expected):
                found = found if len(found) else next(stored)
                count = min(len(found), len(expected))
                if not np.array_equal(found[:count], expected[:count]):
                    row = int(np.argmax((found[:count] != expected[:count]).any(axis=1)))
                    what = f"pair of nodes that edge {edge_id + row} of part {part} joins"
                    raise _differs(output, what, found[row].tolist(), expected[row].tolist())
                found, expected, edge_id = found[count:], expected[count:], edge_id + count


def _compare_rows(output: StoredOutput, item: BlockMove) -> None:
    move, block, first_rows = item
    next_rows, arrays = first_rows.tolist(), dict[int, ArrayFile]()
    for rows, counts in move.grouped(block):
        position = 0
        for part in np.flatnonzero(counts).tolist():
            if part not in arrays:
                arrays[part] = output.array(part, move.stored.file)
            start, count = next_rows[part], int(counts[part])
            # As bytes, so that NaN equals NaN and -0.0 is not 0.0.
            found = arrays[part].read(start, start + count).reshape(count, -1).view(np.uint8)
            expected = rows[position : position + count].reshape(count, -1).view(np.uint8)
            if not np.array_equal(found, expected):
                problem = f"{move.stored.name!r} differs from the source"
                output.require((found == expected).all(axis=1), part, move.stored.file, problem, start)
            next_rows[part], position = start + count, position + count
