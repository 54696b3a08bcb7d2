"""Dispatch from start to end."""

from dataclasses import replace
from functools import partial
from typing import Any

from daskpart.assignment.result import Assignment
from daskpart.graph.ids import index_dtype
from daskpart.parts.columns import move_columns, stored_columns, stored_raw_id_files
from daskpart.parts.file_records import add_file_records
from daskpart.parts.halo import halo_bytes
from daskpart.parts.mask_tally import mask_statistics
from daskpart.parts.options import OutputOptions
from daskpart.parts.routing import Routes, route
from daskpart.parts.rows import move_rows, stored_features
from daskpart.parts.topology import build_topology
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.storage.checksum import FileRecords
from daskpart.storage.manifest import KINDS, Manifest


def dispatch_needs(graph: Graph) -> Needs:
    """An owner and a global ID for each node. A task holds either a reader or a halo."""
    num_nodes = graph.known_nodes
    state_bytes = num_nodes * (2 + index_dtype(num_nodes).itemsize)
    return graph.reading_needs | Needs(state_bytes, halo_bytes(num_nodes))


def build_parts(job: Job, graph: DenseGraph, assignment: Assignment, options: OutputOptions, folder: str) -> Manifest:
    """Write the native parts into `folder`. The manifest is returned, not written."""
    graph = assignment.annotate(job, graph)
    plan = job.plan(add_file_records(dispatch_needs(graph), graph, assignment.num_parts, options))
    owners_folder = job.folder("owners")
    owner = job.share(assignment.owner, owners_folder)

    def build_graphs() -> tuple[Routes, FileRecords, dict[str, Any]]:
        routes = job.once("edge shuffle", partial(route, job, plan, graph, owner, assignment.num_parts))
        built = build_topology(job, plan, routes.ranges, routes.edges, options, folder)
        job.free(routes.edges_folder)
        return routes, *built

    routes, records, statistics = job.once("graphs", build_graphs, folder)
    routing = routes.with_owners(owner)
    records |= job.once("features", partial(move_rows, job, plan, graph, routing, folder), folder)
    records |= move_columns(job, plan, graph, routing, folder)
    job.free(owners_folder)
    job.free(routes.owners_folder)
    manifest = Manifest(
        graph_name=graph.name,
        ntypes=graph.ntypes,
        etypes=graph.etypes,
        ranges=routing.ranges,
        features={kind: stored_features(graph, kind) for kind in KINDS},
        options={"source": graph.options.to_json(), "assignment": assignment.options, "output": options.to_json()},
        statistics={**assignment.statistics, **statistics, "stage_seconds": job.progress.seconds},
        files=dict(sorted(records.items())),
        raw_ids=stored_raw_id_files(graph),
        columns={kind: stored_columns(graph, kind) for kind in KINDS},
        dropped_edges=graph.dropped_edges,
    )
    return replace(manifest, statistics=manifest.statistics | mask_statistics(job, plan, graph, manifest, folder))
