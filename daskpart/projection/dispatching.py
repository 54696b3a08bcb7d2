"""The stages that write native parts. Each function returns the bytes that it adds to them."""

import numpy as np

from daskpart.assignment.constraints import list_constraints
from daskpart.graph.ids import index_dtype, owner_dtype
from daskpart.parts.build import dispatch_needs
from daskpart.parts.cache import cache_needs
from daskpart.parts.halo import halo_bytes
from daskpart.parts.options import PLAIN_HALO, HaloShape
from daskpart.parts.reshaping import halo_needs
from daskpart.parts.rows import array_blocks, stored_features, window_bytes
from daskpart.parts.stored import part_groups, slice_rows
from daskpart.projection.ledger import Ledger, Memory, Traffic
from daskpart.projection.parts import GRAPH_FILES, Parts
from daskpart.projection.sampling import column_row_bytes
from daskpart.projection.tasks import Sort, run_reads, streaming_bytes
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.blocks import even_blocks
from daskpart.sources.edges import EDGE_BYTES, edge_blocks
from daskpart.sources.graph import DenseGraph
from daskpart.sources.raw_ids.keys import KEY_BYTES
from daskpart.storage.cache_files import CacheShape
from daskpart.storage.manifest import KINDS, Kind


def owners_bytes(parts: Parts, kind: Kind = "node") -> int:
    return parts.total(kind) * owner_dtype(parts.count).itemsize


def project_parts(
    ledger: Ledger, graph: DenseGraph, parts: Parts, halo: HaloShape, in_scratch: bool, is_remote: bool
) -> int:
    """With `in_scratch` the parts stay there, for a foreign format to be written from."""
    plan = ledger.plan(dispatch_needs(graph) | Needs(driver_bytes=ledger.record_bytes))
    reads = _route(ledger, plan, graph, parts)
    ledger.hold("native", parts.graph_bytes * in_scratch)
    ledger.hold("plain", parts.graph_bytes * (halo != PLAIN_HALO))
    _build_graphs(ledger, plan, parts, reads)
    if halo != PLAIN_HALO:
        project_halo(ledger, parts.with_halo(halo))
    ledger.free("plain", "routed edges")
    rows = _move_rows(ledger, plan, graph, parts, in_scratch, ledger.budget.is_cluster or is_remote)
    columns = _move_columns(ledger, plan, graph, parts, in_scratch)
    ledger.free("owners")
    if masks := [own for own in list_constraints(graph, None) if own.mask]:
        tasks = len(part_groups(np.diff(parts.ranges["node"].part_offsets), plan))
        read = sum(graph.num_nodes[own.types[0]] for own in masks)
        ledger.stage("count masks", plan, tasks, Memory(plan.batch_bytes // 2, owners_bytes(parts)), Traffic(read))
    return parts.with_halo(halo).graph_bytes + rows + columns


def _route(ledger: Ledger, plan: Plan, graph: DenseGraph, parts: Parts) -> int:
    """Returns the reads that one pass over a part's edges takes."""
    blocks, num_edges, id_bytes = edge_blocks(graph, plan), parts.total("edge"), parts.id_bytes("node")
    global_ids, pairs = parts.total("node") * id_bytes, 2 * id_bytes * num_edges
    ledger.share("global IDs", global_ids)
    ledger.share("owners", owners_bytes(parts))
    ledger.hold("owners", owners_bytes(parts, "edge"))
    ledger.hold("routed edges", pairs)
    memory = Memory(streaming_bytes(plan, blocks, EDGE_BYTES), owners_bytes(parts) + global_ids)
    traffic = Traffic(EDGE_BYTES * num_edges, pairs + owners_bytes(parts, "edge"), 2 * len(blocks))
    ledger.stage("shuffle edges", plan, len(blocks), memory, traffic)
    ledger.free("global IDs")
    return run_reads(len(blocks), num_edges, plan.batch_rows(EDGE_BYTES))


def _build_graphs(ledger: Ledger, plan: Plan, parts: Parts, reads: int) -> None:
    word_bytes = index_dtype(max(parts.total("node"), parts.owned("edge"))).itemsize
    sort = Sort.of(plan, parts.owned("edge"), word_bytes, 2, parts.owned("node"))
    pairs = 2 * parts.id_bytes("node") * parts.owned("edge")
    traffic = Traffic(
        parts.count * 2 * (pairs + sort.spill),  # One pass finds the halo and counts, and one sorts or splits.
        parts.graph_bytes + parts.count * sort.spill,
        parts.count * (GRAPH_FILES + bool(sort.spill)),
        parts.count * 2 * reads,
    )
    memory = Memory(sort.memory + halo_bytes(parts.total("node")), owners_bytes(parts))
    ledger.stage("build graphs", plan, len(parts.graphs.groups(plan)), memory, traffic, spill=sort.spill)


def project_halo(ledger: Ledger, parts: Parts, folder: str | None = None) -> None:
    """From the plain halo to that of `parts`. They go to a scratch `folder`, or else to the output."""
    plain = parts.with_halo(PLAIN_HALO)
    needs = halo_needs(plain.graphs)
    plan, word_bytes = ledger.plan(needs), max(map(parts.id_bytes, KINDS))
    tasks, sent, reads = len(plain.graphs.groups(plan)), 0, 0
    streaming = Memory(needs.reader_bytes + 2 * plan.batch_bytes, owners_bytes(parts))
    shuffles = [("send out-edges", parts.cut_edges)] * parts.halo.out_edges
    for hop, num_edges in enumerate(parts.hop_edges(), 2):
        requests = num_edges * parts.total("node") // max(1, parts.total("edge"))
        shuffles += [(f"request hop {hop}", requests), (f"send hop {hop}", num_edges)]
    for name, num_rows in shuffles:
        written = parts.count * num_rows * 3 * word_bytes
        ledger.hold("halo", written)
        ledger.stage(name, plan, tasks, streaming, Traffic(plain.graph_bytes, written), is_estimate=True)
        sent, reads = sent + written, reads + run_reads(tasks, parts.count * num_rows, slice_rows(plan))
    sort = Sort.of(plan, parts.halo_edges, word_bytes, 2, parts.halo_nodes)
    traffic = Traffic(
        plain.graph_bytes + sent + parts.count * sort.read_bytes(sent / parts.count),
        parts.graph_bytes + parts.count * sort.spill,
        parts.count * (GRAPH_FILES + bool(sort.spill)),
        parts.count * (1 + sort.passes) * reads,
    )
    if folder is not None:
        ledger.hold(folder, parts.graph_bytes)
    memory = Memory(needs.reader_bytes + sort.memory, owners_bytes(parts))
    ledger.stage("build halos", plan, tasks, memory, traffic, spill=sort.spill, is_estimate=True)
    ledger.free("halo")


def _move_rows(ledger: Ledger, plan: Plan, graph: DenseGraph, parts: Parts, in_scratch: bool, spills: bool) -> int:
    tasks = arrays = total = owners = reads = 0
    task_bytes = 0.0
    for kind, stored, row_bytes, blocks in array_blocks(graph, plan):
        num_rows = sum(block.num_rows for block in blocks)
        total += num_rows * stored.row_bytes
        owners += owners_bytes(parts, kind) * (kind == "edge")
        reads += run_reads(len(blocks), num_rows, plan.batch_rows(row_bytes))
        tasks, arrays = tasks + len(blocks), arrays + 1
        # Original IDs are counted out, not decoded, and so are copied half as often.
        is_read = stored in stored_features(graph, kind)
        window = min(window_bytes(plan, parts.count), row_bytes * max((block.num_rows for block in blocks), default=0))
        streaming = streaming_bytes(plan, blocks, row_bytes) / (1 if is_read else 2)
        task_bytes = max(task_bytes, streaming + max(0, window - plan.batch_bytes))
    shared, files = owners_bytes(parts), arrays * parts.count
    ledger.stage("count rows", plan, tasks, Memory(plan.batch_bytes // 2, shared), Traffic(owners))
    ledger.hold("rows" if spills else "native", total * (spills or in_scratch))
    traffic = Traffic(total + owners, total, tasks if spills else files)
    ledger.stage("move features", plan, tasks, Memory(task_bytes, shared), traffic)
    ledger.hold("native", total * (spills and in_scratch))
    groups = part_groups(np.full(parts.count, total // parts.count), plan)
    traffic = Traffic(total, total, files, parts.count * reads) if spills else Traffic()
    ledger.stage("seal features", plan, len(groups), Memory(plan.batch_bytes * spills, shared), traffic)
    ledger.free("rows")
    return total


def _move_columns(ledger: Ledger, plan: Plan, graph: DenseGraph, parts: Parts, in_scratch: bool) -> int:
    """Their size in the output is taken to be that in memory, although Parquet may compress them."""
    carried = [column for kind in KINDS for by_name in graph.columns[kind].values() for column in by_name.values()]
    columns = [*graph.raw_ids.values(), *carried]
    total = int(sum(column.num_rows * column_row_bytes(column) for column in columns))
    if total:
        blocks = even_blocks(plan, {number: column.chunks for number, column in enumerate(columns)}, KEY_BYTES)
        memory = Memory(streaming_bytes(plan, blocks, KEY_BYTES) / 2, owners_bytes(parts))
        ledger.hold("columns", total)
        ledger.stage("shuffle columns", plan, len(blocks), memory, Traffic(total, total), is_estimate=True)
        ledger.hold("native", total * in_scratch)
        tasks = len(part_groups(np.full(parts.count, total // parts.count), plan))
        traffic = Traffic(
            total, total, parts.count * len(columns), parts.count * run_reads(len(blocks), total, plan.batch_bytes // 2)
        )
        ledger.stage("write columns", plan, tasks, memory, traffic, is_estimate=True)
        ledger.free("columns")
    return total


def project_cache(ledger: Ledger, graph: DenseGraph, parts: Parts, shape: CacheShape) -> int:
    features = [feature for by_name in graph.features["node"] for feature in by_name.values()]
    num_nodes, num_edges = parts.total("node"), parts.total("edge")
    needs = cache_needs(num_nodes, shape, max(feature.row_bytes for feature in features))
    plan, shared = ledger.plan(needs), owners_bytes(parts)
    in_edges = num_edges * parts.id_bytes("node") + min(num_nodes, num_edges) * 2 * max(map(parts.id_bytes, KINDS))
    ledger.hold("cache", in_edges)
    tasks, memory = len(parts.graphs.groups(plan)), Memory(parts.graphs.node_ids_bytes + plan.batch_bytes, shared)
    ledger.stage("gather in-edges", plan, tasks, memory, Traffic(parts.graph_bytes, in_edges, 2 * tasks))
    row_bytes = sum(feature.num_rows * feature.row_bytes for feature in features) / max(1, num_nodes)
    cached = min(shape.capacity(parts.owned("node")), num_nodes - parts.owned("node"))
    total = int(parts.count * cached * (parts.id_bytes("node") + row_bytes))
    tasks = len(part_groups(np.full(parts.count, 4 * (num_nodes + num_edges)), plan))
    files = parts.count * (2 + len(stored_features(graph, "node")))
    traffic = Traffic(parts.count * len(shape.fanouts) * in_edges + total, total, files)
    memory = Memory(needs.reader_bytes + 2 * plan.batch_bytes, shared)
    ledger.stage("cache features", plan, tasks, memory, traffic, is_estimate=True)
    ledger.free("cache")
    return total
