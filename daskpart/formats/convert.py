"""The one way into a foreign format: check what it can hold, give the parts its halo, write its files."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskpart.assignment.result import Assignment
from daskpart.formats import distdgl, glt, glt_edges, glt_paths, graphstorm
from daskpart.formats.fields import Fields, exported_fields, is_trainer_id, unservable_trainer_ids
from daskpart.formats.glt_features import matrices
from daskpart.formats.native import Export, PartReader
from daskpart.graph.ids import Ranges, index_dtype
from daskpart.graph.types import EdgeType, type_text
from daskpart.parts.build import build_parts
from daskpart.parts.cache import seed_masks, write_cache
from daskpart.parts.columns import stored_columns
from daskpart.parts.options import HaloShape, OutputOptions
from daskpart.parts.reshaping import with_halo
from daskpart.parts.rows import stored_features
from daskpart.parts.stored import StoredGraphs
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.shuffle.grouping import key_counts
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.cache_files import CacheShape
from daskpart.storage.checksum import FileRecords, copy_recorded
from daskpart.storage.layout import DGL_CONFIG
from daskpart.storage.manifest import KINDS, NATIVE, ORIG_IDS, TRAINER_ID, Manifest, part_file


class Target(NamedTuple):
    config: str  # The file that the framework opens first. It moves into place last.
    check_names: Callable[[tuple[str, ...], tuple[EdgeType, ...]], None]
    # Refuses what the format cannot hold, and returns the options with its own choices filled in.
    settle: Callable[[Manifest, Fields, OutputOptions], OutputOptions]
    write: Callable[[Job, Export], FileRecords]


_DISTDGL = Target(DGL_CONFIG, distdgl.check_names, distdgl.settle, distdgl.write)
TARGETS = {
    "dgl": _DISTDGL,
    "graphbolt": _DISTDGL,
    "glt": Target(glt.META, glt_paths.check_names, glt.settle, glt.write),
}


def check_target(native: Manifest, options: OutputOptions) -> tuple[Fields, OutputOptions]:
    target = TARGETS[options.format]
    target.check_names(native.ntypes, native.etypes)
    fields = exported_fields(native, options)
    return fields, target.settle(native, fields, options)


def check_ahead(graph: DenseGraph, parts: int | Assignment, options: OutputOptions) -> None:
    """Refuse before dispatch whatever is already certain: rows not yet placed are taken to spread evenly."""
    if options.cache_ratio:
        seed_masks(stored_features(graph, "node"), options.cache())
    if graph.metadata_folder is not None and options.has_graphstorm_files:
        graphstorm.validate_processing_config(graph.metadata_folder)
    if options.format == NATIVE:
        return
    draft = draft_manifest(graph, parts)
    check_target(draft, _adapt_to_draft(draft, options))


def _adapt_to_draft(draft: Manifest, options: OutputOptions) -> OutputOptions:
    """Return `options` without mentions of `trainer_id`, which the assignment may yet add to `draft`."""
    if any(stored.name == TRAINER_ID for kind in KINDS for stored in draft.features[kind]):
        return options
    return replace(options, drop_feature=[name for name in options.drop_feature if name.split("/")[-1] != TRAINER_ID])


def draft_manifest(graph: DenseGraph, parts: int | Assignment) -> Manifest:
    """The native manifest, as far as it is known before dispatch."""
    num_parts = parts.num_parts if isinstance(parts, Assignment) else int(parts)
    turns = np.arange(num_parts)[:, None]
    counts = {kind: np.diff((graph.offsets(kind) + turns) // num_parts) for kind in KINDS}
    if isinstance(parts, Assignment):
        counts["node"] = np.column_stack([key_counts(owners, num_parts) for owners in parts.values()])
    return Manifest(
        graph.name,
        graph.ntypes,
        graph.etypes,
        {kind: Ranges(counts[kind]) for kind in KINDS},
        {kind: stored_features(graph, kind) for kind in KINDS},
        options={"assignment": {}},
        statistics={},
        columns={kind: stored_columns(graph, kind) for kind in KINDS},
    )


def recover_options(manifest: Manifest, graph: DenseGraph) -> OutputOptions:
    """Return the options with which `graph` gives the foreign output that `manifest` describes."""
    options = OutputOptions(**manifest.options["output"], format=manifest.layout)
    if manifest.layout != "glt":
        return replace(options, graph_name=manifest.graph_name)
    # The files say which features are in a matrix, whatever the defaults of the version that wrote them.
    draft = draft_manifest(graph, manifest.num_parts)
    fields = exported_fields(draft, _adapt_to_draft(draft, options))
    keys = [f.key for kind in KINDS for f in fields[kind] if glt.get_data_path(manifest, f) not in manifest.files]
    feature_matrix = [*options.feature_matrix, *keys]
    return replace(options, halo_out_edges=bool(options.halo_out_edges), feature_matrix=feature_matrix)


def write_parts(
    job: Job, graph: DenseGraph, assignment: Assignment, options: OutputOptions, source_folder: str | None, folder: str
) -> Manifest:
    """`build_parts` in any format. `source_folder` is where a chunked source keeps its metadata."""
    is_native = options.format == NATIVE
    native_folder = folder if is_native else job.folder("native")
    extras: FileRecords = {}
    if source_folder is not None and options.has_graphstorm_files:
        keep = partial(graphstorm.keep_source_files, job, source_folder, bool(graph.raw_ids), native_folder)
        extras = job.once("GraphStorm files", keep, native_folder)
    native = build_parts(job, graph, assignment, options if is_native else OutputOptions(), native_folder)
    native = replace(native, files=native.files | extras)
    if is_native and options.cache_ratio:
        records, statistics = write_cache(job, folder, native, options.cache(), folder)
        return replace(native, files=native.files | records, statistics=native.statistics | statistics)
    if is_native:
        return native
    manifest = convert(job, native_folder, native, options, folder)
    job.free(native_folder)
    return manifest


def convert(job: Job, native_folder: str, native: Manifest, options: OutputOptions, folder: str) -> Manifest:
    """Write the foreign files into `folder`. Their manifest is returned, not written."""
    fields, options = check_target(native, options)
    if left_out := unservable_trainer_ids(native, options):
        names = ", ".join(type_text(own.type_name) for own in left_out[:3])
        more = f" and {len(left_out) - 3:,} more" * (len(left_out) > 3)
        job.progress.warn(
            f"{names}{more}: no {TRAINER_ID}, since DGL cannot serve a feature of a type that some part lacks."
        )
    scratch = job.folder("export")
    graphs, options, statistics = _with_its_halo(job, native_folder, native, options, scratch)
    options, statistics = _with_its_cache(job, native_folder, native, fields, options, statistics, scratch)
    plan = job.plan(export_needs(native, fields, options, graphs))
    export = Export(native_folder, replace(native, files={}), graphs, fields, options, plan, scratch, folder)
    if options.format == "glt":
        out_edges = glt_edges.send_out_edges(job, export)
        export, statistics["halo_edges"] = replace(export, out_edges=out_edges), out_edges.counts.tolist()
    manifest = _own_arrays(native, options, statistics)
    records = export.map_parts(job, "keep ID maps", partial(_copy_own_arrays, manifest))
    if options.has_graphstorm_files:
        export, written = graphstorm.write(job, export, native.files)
        records |= written
    records |= TARGETS[options.format].write(job, export)
    job.free(scratch)
    config = TARGETS[options.format].config
    return replace(manifest, files=dict(sorted(records.items(), key=lambda item: (item[0] == config, item[0]))))


def _with_its_halo(
    job: Job, native_folder: str, native: Manifest, options: OutputOptions, scratch: str
) -> tuple[StoredGraphs, OutputOptions, dict[str, Any]]:
    """The graphs to write from, the options with the halo spelt out, and the statistics of those graphs."""
    statistics = {**native.statistics, "stage_seconds": job.progress.seconds}
    graphs = StoredGraphs(native_folder, native.ranges, statistics["halo_nodes"])
    if options.format == "glt":  # It reads the owned columns alone, and shuffles its own out-edges.
        halo_nodes = statistics.pop("one_hop_halo_nodes", graphs.halo_nodes)
        return graphs, options, statistics | {"halo_nodes": halo_nodes}
    stored = HaloShape.recorded(native.options["output"])
    if (halo := options.halo(stored)) != stored:
        statistics |= job.once("halos", lambda: with_halo(job, graphs, halo, scratch)[1], scratch)
        graphs = StoredGraphs(scratch, native.ranges, statistics["halo_nodes"])
    return graphs, replace(options, halo_hops=halo.hops, halo_out_edges=halo.out_edges), statistics


def _with_its_cache(
    job: Job,
    native_folder: str,
    native: Manifest,
    fields: Fields,
    options: OutputOptions,
    statistics: dict[str, Any],
    scratch: str,
) -> tuple[OutputOptions, dict[str, Any]]:
    """Chooses the cached nodes afresh, into `scratch`: a type without a matrix must not take their places."""
    stored = CacheShape.recorded(native.options["output"])
    statistics = {name: value for name, value in statistics.items() if name != "cached_nodes"}
    if (shape := options.cache(stored)).ratio:
        types = glt.cached_types(fields, options)
        statistics |= write_cache(job, native_folder, native, shape, scratch, types)[1]
    elif stored.ratio and options.cache_ratio is None:
        job.progress.warn(f"the {options.format} format has no feature cache, so the export leaves it out.")
    return replace(options, **shape.to_json()), statistics


def export_needs(native: Manifest, fields: Fields, options: OutputOptions, graphs: StoredGraphs) -> Needs:
    """Beside dispatch's owners, one ID for each node: to translate endpoints for GLT, or hard negatives."""
    row_bytes = max((field.row_bytes for kind in KINDS for field in fields[kind]), default=0)
    node_ids = 2 * graphs.node_ids_bytes if options.format == "glt" else 0
    state_bytes = native.ranges["node"].total * (2 + index_dtype(native.ranges["node"].total).itemsize)
    return Needs(state_bytes, node_ids, row_bytes * max(1, _count_joined_features(fields, options)))


def _count_joined_features(fields: Fields, options: OutputOptions) -> int:
    return max(map(len, matrices(fields, options.feature_matrix)), default=0) if options.feature_matrix else 0


def _own_arrays(native: Manifest, options: OutputOptions, statistics: dict[str, Any]) -> Manifest:
    """A foreign output's manifest. Of the native arrays it keeps the nodes' IDs, for `restore` and `verify`."""
    trainers = tuple(stored for stored in native.features["node"] if is_trainer_id(native, stored))
    return replace(
        native,
        layout=options.format,
        graph_name=options.graph_name or native.graph_name,
        features={"node": trainers, "edge": ()},
        columns=dict.fromkeys(KINDS, ()),
        options={**native.options, "output": options.to_json()},
        statistics=statistics,
        files={},
    )


def _copy_own_arrays(manifest: Manifest, part: PartReader) -> None:
    names = [stored.file for stored in manifest.raw_ids] + [stored.file for stored in manifest.features["node"]]
    for name in [ORIG_IDS["node"], *names]:
        file = part_file(part.number, name)
        copy_recorded(files.join(part.export.native_folder, file), part.export.folder, file, part.records)
