"""A job's stages in the order of a real run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from daskpart.assignment.folder import stated_parts
from daskpart.assignment.options import AssignOptions
from daskpart.assignment.result import Assignment
from daskpart.assignment.trainer_ids import refuse_own_trainer_ids, with_trainer_chunks
from daskpart.errors import InputError
from daskpart.formats.convert import check_ahead, draft_manifest
from daskpart.limits import MAX_PARTS, check_integer, check_type_counts
from daskpart.parts.file_records import estimate_record_bytes
from daskpart.parts.options import PLAIN_HALO, OutputOptions
from daskpart.projection.admission import admit_to_ingest, job_needs
from daskpart.projection.assigning import project_assignment
from daskpart.projection.dispatching import project_cache, project_parts
from daskpart.projection.exporting import project_export
from daskpart.projection.ingesting import project_ingest
from daskpart.projection.ledger import Ledger
from daskpart.projection.parts import Parts
from daskpart.projection.result import Projection
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Budget, make_plan, whole_mib
from daskpart.runtime.runners import open_runner
from daskpart.sources.chunks import Chunk
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.options import is_path
from daskpart.storage import files
from daskpart.storage.files import PathArg
from daskpart.storage.manifest import KINDS, NATIVE, TRAINER_ID

# What min-cut, or whoever chose the given owners, is taken to cut of the edges that random owners would.
_CUT_SHARE = 0.25


def dry_run(
    graph: Graph, assigning: AssignOptions, writing: OutputOptions | None, running: RunOptions, out: PathArg | None
) -> Projection:
    """`project`, with the budget that a real run would have."""
    with open_runner(running) as runner:
        budget = runner.budget
    written = [files.resolve(path) for path in (running.scratch, out) if path is not None]
    budget = replace(budget, is_remote=any(map(files.is_remote, [*written, *graph.bulk_paths])))
    is_native = writing is None or writing.format == NATIVE
    parts_are_remote = bool(written) and files.is_remote(written[-1 if is_native else 0])
    return project(graph, budget, assigning, writing, parts_are_remote)


def project(
    graph: Graph, budget: Budget, assigning: AssignOptions, writing: OutputOptions | None, is_remote: bool = False
) -> Projection:
    """Without `writing`, the assignment alone. `is_remote` says that the parts are written to an object store."""
    admit_to_ingest(budget, graph, assigning, writing)
    ledger, num_parts = Ledger(budget), assigning.parts or _given_parts(assigning.assignment)
    assigning.check_trainers(num_parts)
    dense = project_ingest(ledger, graph)
    check_type_counts(len(dense.ntypes), len(dense.etypes), num_parts)
    needs = job_needs(budget, dense, assigning, writing)
    if ledger.are_counts_exact:
        make_plan(budget, needs)
    ledger.plan(needs)
    project_assignment(ledger, dense, assigning, num_parts)
    if writing is None:
        output_bytes = dense.total("node") * sum(len(str(part)) + 1 for part in range(num_parts)) // num_parts
    else:
        output_bytes = _project_output(ledger, dense, assigning, num_parts, writing, is_remote)
    if any(stage.is_estimate for stage in ledger.stages):
        ledger.note("~ marks estimates: these stages depend on more than the footers tell.")
    if ledger.least_bytes > budget.process_bytes:
        ledger.note(
            f"warning: by these estimates a run would be refused midway, for want of {whole_mib(ledger.least_bytes)}."
        )
    if budget.driver_bytes is not None and ledger.min_driver_bytes > budget.driver_bytes:
        ledger.note(f"warning: by these estimates the driver needs --memory {whole_mib(ledger.min_driver_bytes)}.")
    counts = dense.total("node"), dense.total("edge"), num_parts, ledger.are_counts_exact
    stages, notes = tuple(ledger.stages), tuple(ledger.notes)
    return Projection(*counts, budget, ledger.least_bytes, stages, output_bytes, notes, ledger.min_driver_bytes)


def _project_output(
    ledger: Ledger, graph: DenseGraph, assigning: AssignOptions, num_parts: int, writing: OutputOptions, is_remote: bool
) -> int:
    check_ahead(graph, num_parts, writing)
    ledger.record_bytes = estimate_record_bytes(graph, num_parts, writing)
    if assigning.trainers_per_part > 1 or getattr(assigning.assignment, "trainer", None) is not None:
        graph = _with_trainer_ids(graph)
    draft, is_native = draft_manifest(graph, num_parts), writing.format == NATIVE
    is_blind = assigning.method in ("random", "range")
    parts = Parts(draft.ranges, (1 - 1 / num_parts) * (1 if is_blind else _CUT_SHARE))
    native = project_parts(ledger, graph, parts, writing.halo() if is_native else PLAIN_HALO, not is_native, is_remote)
    if not is_native:
        draft = replace(
            draft, options={"assignment": {"trainers_per_part": 1 + (TRAINER_ID in graph.features["node"][0])}}
        )
        return project_export(ledger, graph, draft, parts, writing)
    return native + (project_cache(ledger, graph, parts, writing.cache()) if writing.cache_ratio else 0)


def _with_trainer_ids(graph: DenseGraph) -> DenseGraph:
    refuse_own_trainer_ids(graph)
    return with_trainer_chunks(graph, {k: [(Chunk(TRAINER_ID, n),) for n in graph.counts(k)] for k in KINDS})


def _given_parts(given: Any) -> int:
    """Where that can be told without reading files of owners."""
    if isinstance(given, Assignment):
        return given.num_parts
    if is_path(given) and (stated := stated_parts(files.resolve(given))) is not None:
        return stated
    arrays = [np.asarray(owners) for owners in (given.values() if isinstance(given, Mapping) else [given])]
    if not arrays or any(owners.ndim != 1 or owners.dtype.kind not in "iu" for owners in arrays):
        raise InputError("A dry run does not read this assignment. Say how many parts it has, with --parts.")
    return check_integer("The number of parts", max(int(owners.max(initial=0)) for owners in arrays) + 1, 1, MAX_PARTS)
