"""The main job and its steps. Options are those of the command line, with underscores.

Each call takes `Delayed` arguments, and with `compute=False` returns a `Delayed`. With `dry_run=True` it writes
nothing, and returns a `Projection` of what the job would take.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from daskpart.assignment.folder import META, write_folder
from daskpart.assignment.given import given_paths
from daskpart.assignment.methods import assign_nodes
from daskpart.assignment.node_order import record_node_order
from daskpart.assignment.options import AssignOptions
from daskpart.assignment.result import Assignment
from daskpart.errors import InputError
from daskpart.formats.convert import TARGETS, check_ahead, write_parts
from daskpart.formats.graphstorm import source_files
from daskpart.limits import check_type_counts
from daskpart.options import split_options
from daskpart.parts.options import OutputOptions
from daskpart.projection.admission import admit_job, job_needs
from daskpart.projection.result import Projection
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.fingerprint import fingerprint
from daskpart.runtime.job import Job, start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.read_limits import limit_opening_memory
from daskpart.sources.description import describe_input
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.opening import open_source
from daskpart.sources.options import SourceOptions
from daskpart.sources.tables.table import Table
from daskpart.storage.files import PathArg, resolve
from daskpart.storage.manifest import MANIFEST, read_manifest
from daskpart.storage.output import staged_output
from daskpart.summary import Summary


@deferrable
def read_graph(source: Any, **options: Any) -> Graph:
    """Describe the graph at `source`, from its metadata and file footers."""
    return open_source(source, *split_options(options, SourceOptions))


@deferrable
def assign(
    graph: Any,
    parts: int | None = None,
    out: PathArg | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Assignment | Projection:
    """Choose an owner for every node. With `out`, also write DGL's assignment folder there."""
    reading, assigning, running = split_options({**options, "parts": parts}, SourceOptions, AssignOptions, RunOptions)
    if out is not None and assigning.trainers_per_part > 1:
        raise InputError(
            "An assignment folder has no place for trainers. Give --trainers-per-part to partition, with --assignment."
        )
    graph = open_within_budget(graph, reading, running)
    if out is not None:
        _refuse_inside_table(graph, out)
    if dry_run:
        return _dry_run(graph, assigning, None, running, out)
    with (
        nullcontext() if out is None else staged_output(out, META, overwrite, _job_name(graph, assigning)) as output,
        start_job(running, output, graph.bulk_paths) as job,
    ):
        dense = _prepared(job, graph, assigning, None)
        assignment = record_node_order(assign_nodes(job, graph, dense, assigning), dense)
        if output is not None and not output.is_finished:
            write_folder(assignment, output)
    return replace(assignment, input_description=describe_input(graph))


@deferrable
def dispatch(graph: Any, owners: Any, out: PathArg, **options: Any) -> Summary | Projection:
    """Write the parts for `owners`: an `Assignment`, or the path of an assignment folder."""
    return partition(graph, out, assignment=owners, **options)


@deferrable
def partition(
    source: Any, out: PathArg, parts: int | None = None, dry_run: bool = False, **options: Any
) -> Summary | Projection:
    """Read, assign and dispatch. Runs on the current Dask client if there is one, else on threads."""
    reading, assigning, writing, running = split_options(
        {**options, "parts": parts}, SourceOptions, AssignOptions, OutputOptions, RunOptions
    )
    graph = open_within_budget(source, reading, running)
    _refuse_inside_table(graph, out)
    target = TARGETS.get(writing.format)
    if target is not None:
        target.check_names(graph.ntypes, graph.etypes)
    if dry_run:
        return _dry_run(graph, assigning, writing, running, out)
    with (
        staged_output(out, MANIFEST, writing.overwrite, _job_name(graph, assigning, writing)) as output,
        start_job(running, output, graph.bulk_paths) as job,
    ):
        if output.is_finished:
            return Summary.of(output.path, read_manifest(output.path))
        if target is not None:
            output.claim(target.config)
        dense = _prepared(job, graph, assigning, writing)
        check_ahead(dense, assigning.parts or 1, writing)
        assignment = assign_nodes(job, graph, dense, assigning)
        check_type_counts(len(dense.ntypes), len(dense.etypes), assignment.num_parts)
        check_ahead(dense, assignment, writing)
        write = partial(write_parts, job, dense, assignment, writing, graph.metadata_folder, output.staging)
        manifest = replace(job.once("parts", write, into=output.staging), input_description=describe_input(graph))
        with job.progress.stage("flush to disk", 1):
            output.commit(manifest.to_json(), manifest.files)
    return Summary.of(output.path, manifest)


def open_within_budget(source: Any, reading: SourceOptions, running: RunOptions) -> Graph:
    with limit_opening_memory(running.memory_bytes):
        return open_source(source, reading)


def _refuse_inside_table(graph: Graph, out: PathArg) -> None:
    """The output's files would count as the table's from then on, unless its name hides it."""
    path = resolve(out)
    for folder in (record.name for record in graph.records() if isinstance(record, Table)):
        if path.startswith(folder + "/") and not path[len(folder) + 1 :].startswith((".", "_")):
            raise InputError(f"{path} is inside the table {folder}. Choose a folder outside it.")


def _job_name(graph: Graph, assigning: AssignOptions, writing: OutputOptions | None = None) -> str | None:
    inputs = graph.bulk_paths + given_paths(assigning.assignment) + source_files(graph.metadata_folder)
    return fingerprint(graph, (assigning, writing and replace(writing, overwrite=False)), inputs)


def _dry_run(
    graph: Graph, assigning: AssignOptions, writing: OutputOptions | None, running: RunOptions, out: PathArg | None
) -> Projection:
    from daskpart.projection.whole_job import dry_run  # Late: a real run needs none of it.

    return replace(dry_run(graph, assigning, writing, running, out), input_description=describe_input(graph))


def _prepared(job: Job, graph: Graph, assigning: AssignOptions, writing: OutputOptions | None) -> DenseGraph:
    """Refuses what cannot fit."""
    admit_job(job, graph, assigning, writing)
    dense = graph if isinstance(graph, DenseGraph) else job.once("ingest", partial(graph.prepare, job))
    job.plan(job_needs(job.budget, dense, assigning, writing))
    return dense
