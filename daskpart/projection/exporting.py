"""The stages that write a foreign format from native parts in scratch."""

from typing import NamedTuple

import numpy as np

from daskpart.formats.convert import check_target, export_needs
from daskpart.formats.fields import Fields
from daskpart.formats.glt_features import matrices
from daskpart.graph.ids import index_dtype
from daskpart.parts.options import PLAIN_HALO, OutputOptions
from daskpart.parts.stored import part_groups
from daskpart.projection.dispatching import owners_bytes, project_cache, project_halo
from daskpart.projection.ledger import Ledger, Memory, Traffic
from daskpart.projection.parts import Parts
from daskpart.projection.tasks import Sort
from daskpart.runtime.plan import Plan
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, Manifest

_LONG = 8  # These formats store most IDs as int64.


class _Writer(NamedTuple):
    """What one part's graph takes."""

    num_bytes: int
    memory: int
    spill: int


def project_export(ledger: Ledger, graph: DenseGraph, draft: Manifest, parts: Parts, options: OutputOptions) -> int:
    """Returns the bytes of the output."""
    fields, options = check_target(draft, options)
    is_glt = options.format == "glt"
    parts = parts.with_halo(PLAIN_HALO if is_glt else options.halo())
    if parts.halo != PLAIN_HALO:
        project_halo(ledger, parts, "export")
    cache = project_cache(ledger, graph, parts, options.cache()) if options.cache().ratio else 0
    needs = export_needs(draft, fields, options, parts.graphs)
    plan = ledger.plan(needs)
    if is_glt and options.halo_out_edges:
        _project_glt_out_edges(ledger, plan, parts, needs.reader_bytes // 2)
    features = sum(own.row_bytes * graph.counts(kind)[own.type_id] for kind in KINDS for own in fields[kind])
    num_rows, id_maps = sum(map(parts.total, KINDS)), parts.total("node") * parts.id_bytes("node")
    tasks = len(part_groups(np.full(parts.count, (16 * num_rows + features) // parts.count), plan))
    copying = Memory(plan.batch_bytes, owners_bytes(parts))
    ledger.stage("keep ID maps", plan, tasks, copying, Traffic(id_maps, id_maps, parts.count))
    writer = {"dgl": _dgl, "graphbolt": _graphbolt, "glt": _glt}[options.format](plan, graph, parts, options)
    chosen = matrices(fields, options.feature_matrix) if is_glt else []
    ids = sum(graph.counts(own.kind)[own.type_id] for own, *_ in chosen) if is_glt else num_rows
    written = parts.count * writer.num_bytes + features + _LONG * ids
    files = parts.count * (3 * len(graph.etypes) + 2 * len(chosen) if is_glt else 5)
    spilled = parts.count * writer.spill
    ledger.share("export", id_maps * is_glt)
    ledger.stage(
        f"write {options.format}",
        plan,
        tasks * (2 if is_glt else 3),
        Memory(writer.memory + needs.reader_bytes // 2, owners_bytes(parts) + id_maps * is_glt),
        Traffic(parts.graph_bytes + features + spilled, written + spilled, files),
        spill=writer.spill,
        is_estimate=options.halo() != PLAIN_HALO,
    )
    if cache:
        ledger.stage("write glt caches", plan, tasks, copying, Traffic(cache, cache, 2 * parts.count), is_estimate=True)
    books = _books(ledger, plan, graph, parts, fields, sum(map(len, chosen))) if is_glt else 0
    return id_maps + written + cache + books


def _by_edge_id(plan: Plan, parts: Parts, width: int) -> Sort:
    """Rows that fit are put straight in their places, without counting keys."""
    count, word_bytes = parts.owned("edge"), index_dtype(max(parts.local_nodes, parts.local_edges)).itemsize
    return Sort.of(plan, count, word_bytes, width, count * (count * word_bytes * width > plan.sort_bytes))


def _pairs_bytes(parts: Parts) -> int:
    return 2 * parts.local_edges * index_dtype(max(parts.local_nodes, parts.local_edges)).itemsize


def _is_typed(graph: DenseGraph) -> bool:
    return len(graph.ntypes) + len(graph.etypes) > 2


def _dgl(plan: Plan, graph: DenseGraph, parts: Parts, options: OutputOptions) -> _Writer:
    formats, nodes, edges = options.graph_formats, parts.local_nodes, parts.local_edges
    data = (nodes + edges) * (_LONG + 1 + 4 * _is_typed(graph))
    size = data + sum(_LONG * (2 * edges + nodes * (name != "coo")) for name in formats)
    if formats == ("csc",):
        return _Writer(size, plan.batch_bytes, 0)
    pairs, sort = _pairs_bytes(parts), _by_edge_id(plan, parts, 2)
    if "csr" not in formats:
        return _Writer(size, sort.memory, pairs + sort.spill)
    sort = Sort.of(plan, edges, index_dtype(max(nodes, edges)).itemsize, 2, nodes)
    return _Writer(size, sort.memory, 2 * pairs + _LONG * nodes + sort.spill)


def _graphbolt(plan: Plan, graph: DenseGraph, parts: Parts, options: OutputOptions) -> _Writer:
    pointer, local = index_dtype(parts.local_edges).itemsize, index_dtype(parts.local_nodes).itemsize
    has_coo = "coo" in options.graph_formats
    per_edge = local + parts.type_bytes * _is_typed(graph) + (pointer + local) * has_coo
    per_edge += _LONG * bool(options.store_eids) + bool(options.store_inner_edge)
    size = parts.local_nodes * (pointer + _LONG + bool(options.store_inner_node)) + parts.local_edges * per_edge
    sort = _by_edge_id(plan, parts, 1) if has_coo else Sort(plan.batch_bytes, 0, 1)
    return _Writer(size, sort.memory, sort.spill)


def _estimate_out_edge_bytes(parts: Parts) -> int:
    """Return one part's share of GLT's shuffle: a source, destination, edge ID and type ID for each cut edge."""
    return 4 * parts.cut_edges * max(map(parts.id_bytes, KINDS))


def _project_glt_out_edges(ledger: Ledger, plan: Plan, parts: Parts, node_ids_bytes: int) -> None:
    sort, sent = _by_edge_id(plan, parts, 2), parts.count * _estimate_out_edge_bytes(parts)
    spill = _pairs_bytes(parts) + sort.spill
    ledger.hold("export", sent)
    memory = Memory(sort.memory + node_ids_bytes, owners_bytes(parts))
    traffic = Traffic(parts.graph_bytes + parts.count * spill, sent + parts.count * spill)
    ledger.stage("send out-edges", plan, len(parts.graphs.groups(plan)), memory, traffic, spill=spill, is_estimate=True)


def _glt(plan: Plan, graph: DenseGraph, parts: Parts, options: OutputOptions) -> _Writer:
    has_out_edges, sort = bool(options.halo_out_edges), _by_edge_id(plan, parts, 2)
    edges = parts.owned("edge") + parts.cut_edges * has_out_edges
    columns = [graph.num_nodes[graph.ntypes.index(dst)] for *_, dst in graph.etypes]
    is_csc = options.graph_formats == ("csc",)
    if is_csc:
        largest_type_edges = edges * max(graph.num_edges, default=0) // max(1, parts.total("edge"))
        sort = Sort.of(plan, largest_type_edges, _LONG, 3, max(columns, default=0))
    size = _LONG * (2 * edges + (sum(columns) if is_csc else edges))
    spill = _pairs_bytes(parts) + sort.spill + _estimate_out_edge_bytes(parts) * has_out_edges
    return _Writer(size, sort.memory, spill)


def _books(ledger: Ledger, plan: Plan, graph: DenseGraph, parts: Parts, fields: Fields, in_matrices: int) -> int:
    """An owner for every ID. Features outside the matrices are written here too, but their bytes are counted."""
    nodes, edges = _LONG * parts.total("node"), parts.total("edge") * (1 if parts.count <= 256 else 4)
    tasks = sum(len(graph.types(kind)) + len(fields[kind]) for kind in KINDS) - in_matrices
    memory = Memory(min(plan.sort_bytes // 2, (nodes + edges) // 2), owners_bytes(parts))
    read = sum(parts.total(kind) * parts.id_bytes(kind) for kind in KINDS)
    ledger.stage("write books", plan, tasks, memory, Traffic(read, nodes + edges))
    return nodes + edges
