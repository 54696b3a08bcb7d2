"""The stages that ingest tables: text and DataFrames into scratch, then raw IDs into input IDs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.projection.ledger import Ledger, Memory, Traffic
from daskpart.projection.node_keys import guess_keys, listed_keys
from daskpart.projection.sampling import (
    PARTITION_ROWS,
    column_row_bytes,
    first_values,
    sampled_frame,
    sampled_text,
    value_bytes,
)
from daskpart.projection.tasks import streaming_bytes
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.arrow_tensors import declared_shape, observed_lengths
from daskpart.sources.blocks import Block, even_blocks
from daskpart.sources.chunks import Chunk
from daskpart.sources.graph import DenseGraph
from daskpart.sources.raw_ids.keys import KEY_BYTES
from daskpart.sources.raw_ids.lookup import lookup_bytes
from daskpart.sources.raw_ids.nodes import NodeKeys
from daskpart.sources.table_files import TableChunk
from daskpart.sources.tables.added_columns import AddedColumns, with_columns
from daskpart.sources.tables.carried import Carried, Lengths, is_numeric, sort_table
from daskpart.sources.tables.dask_frames import DaskFrame
from daskpart.sources.tables.graph import EdgeTable, TableGraph
from daskpart.sources.tables.memory import MemoryTable
from daskpart.sources.tables.table import Table
from daskpart.sources.text.table import TextFile
from daskpart.storage import files
from daskpart.storage.arrow import ARROW_WORK_BYTES


def project_tables(ledger: Ledger, graph: TableGraph) -> DenseGraph:
    plan, tables = ledger.plan(graph.reading_needs), [_sampled(ledger, table) for table in graph.tables]
    ledger.library_bytes += ARROW_WORK_BYTES // 2  # Arrow's compute functions, which stay loaded.
    _spill(ledger, plan, graph.tables, tables)
    nodes = dict(zip(graph.node_tables, tables, strict=False))
    edges = [e._replace(table=table) for e, table in zip(graph.edge_tables, tables[len(nodes) :], strict=True)]
    _split_relations(ledger, plan, [table for _, table in edges if table.keys.relation])
    keys = [listed_keys(n, nodes[n]) if n in nodes else guess_keys(ledger, n, edges) for n in graph.ntypes]
    offsets = offsets_of([len(own.flat_ids) for own in keys]).tolist()
    keys = [replace(own, flat_ids=range(*offsets[t : t + 2])) for t, own in enumerate(keys)]
    _find_nodes(ledger, plan, keys, nodes, edges)
    chunks = _encode(ledger, graph, keys, edges)
    _measure_lists(ledger, plan, tables)
    carried = [carried_by(table, graph.options.fill_null) for table in tables]
    return graph.dense(tuple(etype for etype, _ in edges), keys, chunks, carried)


def _sampled(ledger: Ledger, table: Table) -> Table:
    if text_files := table.files_of(TextFile):
        ledger.guessed("Text has no counts: its rows are estimated from samples, and its types from its first lines.")
        first = table.files[0]
        added = first.added if isinstance(first, AddedColumns) else {}
        return replace(table, files=(with_columns(sampled_text(text_files, table.keys.ids), added),))
    for frame in table.files_of(DaskFrame):
        if frame.computed.partitions is None:
            ledger.guessed(
                f"A Dask DataFrame has no counts until it is computed: each partition is taken to have "
                f"{PARTITION_ROWS:,} rows. What it takes to compute them is left out."
            )
        return replace(table, files=tuple(sampled_frame(frame)))
    return table


def _table_bytes(table: Table) -> float:
    names = {*table.keys.ids, *table.carried, table.keys.relation or ""} & set(table.files[0].schema.names)
    return table.num_rows * sum(value_bytes(first_values(table, name)) for name in names)


def _key_blocks(plan: Plan, tables: Sequence[Table], are_few: bool = False) -> list[Block]:
    return even_blocks(plan, dict(enumerate(map(_key_chunks, tables))), KEY_BYTES, are_few)


def _key_chunks(table: Table) -> tuple[Chunk, ...]:
    return tuple(TableChunk(file.origin, file.num_rows, file, table.keys.ids) for file in table.files)


def _spill(ledger: Ledger, plan: Plan, described: Sequence[Table], sampled: Sequence[Table]) -> None:
    def spilled_bytes(kind: type) -> float:
        return sum(_table_bytes(table) for own, table in zip(described, sampled, strict=True) if own.files_of(kind))

    if frames := [frame for table in described for frame in table.files_of(DaskFrame)]:
        written, tasks = spilled_bytes(DaskFrame), sum(frame.frame.npartitions for frame in frames)
        ledger.hold("frames", written)
        ledger.stage("compute DataFrames", plan, tasks, Memory(2 * written / tasks), Traffic(0, written))
    if paths := [file.origin for table in described for file in table.files_of(TextFile)]:
        sizes, written = list(map(files.size, paths)), spilled_bytes(TextFile)
        tasks = sum(-(-size // plan.block_bytes(sum(sizes))) for size in sizes)
        ledger.hold("text", written)
        ledger.stage("read text", plan, tasks, Memory(4 * min(plan.batch_bytes, written)), Traffic(sum(sizes), written))
    if any(not file.is_portable and file.columns for table in described for file in table.files_of(MemoryTable)):
        ledger.share("memory", spilled_bytes(MemoryTable))
        ledger.note("The tables that the caller holds come on top of these figures for memory.")


def _split_relations(ledger: Ledger, plan: Plan, tables: Sequence[Table]) -> None:
    if tables:
        ledger.note("Only reading tells the relations, so a table that has a column of them counts as one edge type.")
        blocks, total = _key_blocks(plan, tables), sum(map(_table_bytes, tables))
        ledger.hold("relations", total)
        memory = Memory(streaming_bytes(plan, blocks, KEY_BYTES))
        ledger.stage("split relations", plan, len(blocks), memory, Traffic(total, total), is_estimate=True)


def _keys_bytes(keys: Sequence[NodeKeys]) -> float:
    return sum(len(own.flat_ids) * column_row_bytes(own.column) for own in keys)


def _endpoints_bytes(edges: Sequence[EdgeTable]) -> float:
    return sum(t.num_rows * value_bytes(first_values(t, name)) for _, t in edges for name in t.keys.ids)


def _find_nodes(
    ledger: Ledger, plan: Plan, keys: Sequence[NodeKeys], nodes: Mapping[str, Table], edges: Sequence[EdgeTable]
) -> None:
    if inferred := [own for own in keys if own.ntype not in nodes]:
        edges = [own for own in edges if not set(own.etype[::2]) <= set(nodes)]
        blocks = _key_blocks(plan, [table for _, table in edges], are_few=True)
        distinct, read = _keys_bytes(inferred), _endpoints_bytes(edges)
        seen = min(read, len(blocks) * distinct)  # Each block may see every node.
        # A mark for each integer of a short range, or else an index with room to double.
        held = sum(own.span if own.are_compact else 2 * lookup_bytes([own]) for own in inferred)
        memory = Memory(min(plan.sort_bytes, held, 6 * read / max(1, len(blocks))) + 2 * plan.batch_bytes)
        ledger.hold("endpoints", seen)
        ledger.stage("collect endpoints", plan, len(blocks), memory, Traffic(read, seen))
        ledger.hold("endpoints", seen)
        ledger.stage("shuffle endpoints", plan, len(blocks), Memory(3 * plan.batch_bytes), Traffic(seen, seen))
        ledger.hold("nodes", distinct)
        tasks = 1 + int(16 * seen) // (plan.sort_bytes // 2)
        ledger.stage("sort endpoints", plan, tasks, Memory(min(held, plan.sort_bytes // 2)), Traffic(seen, distinct))
        ledger.free("endpoints")
    unknown = [own for own in keys if own.ntype not in nodes or nodes[own.ntype].keys.ids]
    if blocks := even_blocks(plan, {t: own.column.chunks for t, own in enumerate(unknown)}, KEY_BYTES):
        memory = Memory(streaming_bytes(plan, blocks, KEY_BYTES) / 2)
        ledger.stage("read node IDs", plan, len(blocks), memory, Traffic(_keys_bytes(unknown)))


def _encode(
    ledger: Ledger, graph: TableGraph, keys: Sequence[NodeKeys], edges: Sequence[EdgeTable]
) -> tuple[tuple[Chunk, ...], ...]:
    """Each edge type's chunks. Those whose raw IDs are row numbers are read where they are."""
    numbered = set() if graph.options.drop_dangling else {own.ntype for own in keys if own.are_row_numbers}
    encoded = [own for own in edges if not set(own.etype[::2]) <= numbered]
    lookup, needs = lookup_bytes(keys), graph.reading_needs
    fits = ledger.fits(needs | Needs(state_bytes=lookup))
    plan = ledger.plan(needs | Needs(state_bytes=lookup * fits))
    if blocks := _key_blocks(plan, [table for _, table in encoded]):
        ends, read = 2 * sum(table.num_rows for _, table in encoded), _endpoints_bytes(encoded)
        written = ends * index_dtype(max(len(own.flat_ids) for own in keys)).itemsize
        streaming = streaming_bytes(plan, blocks, KEY_BYTES) / 2
        if fits:
            ledger.share("lookup", lookup)
            ledger.hold("input IDs", written)
            ledger.stage(
                "encode IDs", plan, len(blocks), Memory(streaming, lookup), Traffic(read, written), is_estimate=True
            )
            ledger.free("lookup")
        else:
            _join(ledger, plan, len(blocks), keys, ends, read, written)
    return tuple(
        (Chunk(table.name, table.num_rows),) if not set(etype[::2]) <= numbered else _key_chunks(table)
        for etype, table in edges
    )


def _join(ledger: Ledger, plan: Plan, tasks: int, keys: Sequence[NodeKeys], ends: int, read: float, ids: int) -> None:
    """Through scratch. A key travels with an offset and its position, and comes back as a position and an ID."""
    listed, found = _keys_bytes(keys), 16 * ends
    keyed = read + listed + 12 * (ends + keys[-1].flat_ids.stop)
    ledger.hold("keys", keyed)
    traffic = Traffic(read + listed, keyed)
    ledger.stage("shuffle endpoints", plan, tasks, Memory(4 * plan.batch_bytes), traffic, is_estimate=True)
    ledger.hold("found", found)
    memory, buckets = Memory(plan.sort_bytes // 2 + 4 * plan.batch_bytes), 1 + 2 * lookup_bytes(keys) // plan.sort_bytes
    ledger.stage("join IDs", plan, buckets, memory, Traffic(keyed, found), is_estimate=True)
    ledger.free("keys")
    ledger.hold("input IDs", ids)
    span = min(plan.sort_bytes, plan.block_bytes(ids))
    ledger.stage("order IDs", plan, -(-ids // span), Memory(span), Traffic(found, ids), is_estimate=True)
    ledger.free("found")


def _has_lists(table: Table, name: str) -> bool:
    return None in declared_shape(table.files[0].type_of(name))


def _measure_lists(ledger: Ledger, plan: Plan, tables: Sequence[Table]) -> None:
    lists = [
        (table, name)
        for table in tables
        for name in table.carried
        if is_numeric(table, name) and _has_lists(table, name)
    ]
    if blocks := _key_blocks(plan, [table for table, _ in lists]):
        read = sum(table.num_rows * value_bytes(first_values(table, name)) for table, name in lists)
        ledger.stage("measure lists", plan, len(blocks), Memory(2 * plan.batch_bytes), Traffic(read), is_estimate=True)


def _first_lengths(table: Table, name: str) -> Lengths:
    if _has_lists(table, name):
        return observed_lengths(first_values(table, name))
    return [{size or 0} for size in declared_shape(table.files[0].type_of(name))]


def carried_by(table: Table, fills: Mapping[str, Any]) -> Carried:
    """Lists are taken to be as long as the first ones."""
    lengths = {name: _first_lengths(table, name) for name in table.carried if is_numeric(table, name)}
    return sort_table(table, lengths, fills)
