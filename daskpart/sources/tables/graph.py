"""A graph of tables, and the way from there to input IDs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from daskpart.errors import InputError, flag
from daskpart.graph.types import DEFAULT_NTYPE, EdgeType, endpoint_types, type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.chunks import Chunk
from daskpart.sources.column_roles import TwoSpaceEvidence
from daskpart.sources.edges import dangling_remedy
from daskpart.sources.features import Column
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.key_names import are_same_type
from daskpart.sources.options import TEXT_OPTIONS, SourceOptions
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.raw_ids.encoding import KeyedRows, encode
from daskpart.sources.raw_ids.inference import infer_nodes
from daskpart.sources.raw_ids.keys import CountedKeys, KeyColumn, KeyRows, NodeKeyRows, key_type
from daskpart.sources.raw_ids.nodes import NodeKeys, survey_nodes
from daskpart.sources.table_files import integer_ids
from daskpart.sources.tables.carried import Carried, sort_columns
from daskpart.sources.tables.dask_frames import DaskFrame
from daskpart.sources.tables.ingest import ingest
from daskpart.sources.tables.relations import split_columns, split_relations
from daskpart.sources.tables.role_checks import (
    compute_overlap,
    detect_ratings,
    has_numeric_endpoints,
    validate_endpoints,
)
from daskpart.sources.tables.table import Table, numbered_rows
from daskpart.sources.text.graph_formats import validate_preamble
from daskpart.sources.text.table import TextFile
from daskpart.storage.arrow import ARROW_WORK_BYTES
from daskpart.storage.manifest import Kind

# Stands in for nodes that only reading can count, so that the least budget named up front allows for them.
_UNCOUNTED_NODES = 1 << 20


class EdgeTable(NamedTuple):
    etype: EdgeType  # Its relation means nothing if the table has a relation column.
    table: Table


@dataclass(frozen=True, repr=False)
class TableGraph(Graph):
    """Until it is prepared, `etypes` leaves out the types that a relation column will give."""

    node_tables: Mapping[str, Table]
    edge_tables: tuple[EdgeTable, ...]
    unread_names: tuple[str, ...] = ()  # Files or attributes of the source that are not part of the graph.

    @property
    def tables(self) -> list[Table]:
        return [*self.node_tables.values(), *(table for _, table in self.edge_tables)]

    @property
    def known_nodes(self) -> int:
        counted = sum(table.num_rows for table in self.node_tables.values())
        unread = (TextFile, DaskFrame)
        if any(table.files_of(unread) for table in self.node_tables.values()):
            return counted + _UNCOUNTED_NODES
        if len(self.node_tables) == len(self.ntypes):
            return counted
        ends = sum(_UNCOUNTED_NODES if table.files_of(unread) else 2 * table.num_rows for _, table in self.edge_tables)
        numbered = _numbered_nodes(self.edge_tables, self.node_tables)
        return counted + min(ends, _UNCOUNTED_NODES + numbered * (numbered <= ends))

    @property
    def reading_needs(self) -> Needs:
        return needs_of(self.tables)

    def prepare(self, job: Job) -> DenseGraph:
        plan = job.plan(self.reading_needs)
        ready = list(map(detect_ratings, ingest(job, plan, self.tables)))
        nodes = dict(zip(self.node_tables, ready, strict=False))
        for table in ready:
            validate_endpoints(plan, table)
        edges = _by_edge_type(
            job, [e._replace(table=t) for e, t in zip(self.edge_tables, ready[len(nodes) :], strict=True)]
        )
        etypes, edge_tables = tuple(etype for etype, _ in edges), [table for _, table in edges]
        node_keys, chunks = self._encode(job, plan, nodes, edges)
        if edge_tables and not any(keys.flat_ids for keys in node_keys):
            raise InputError(f"{edge_tables[0].name} has no rows, so the graph is empty. Check the export.")
        self._validate_id_spaces(job, ready[len(nodes) :], edges, node_keys, chunks)
        carried = sort_columns(job, plan, [*nodes.values(), *edge_tables], self.options.fill_null)
        return self.dense(etypes, node_keys, chunks, carried)

    def dense(
        self,
        etypes: tuple[EdgeType, ...],
        node_keys: Sequence[NodeKeys],
        chunks: tuple[tuple[Chunk, ...], ...],
        carried: Sequence[Carried],
    ) -> DenseGraph:
        """`carried` has an entry for each node table, then for each edge type."""
        by_ntype = dict(zip(self.node_tables, carried, strict=False))
        by_kind: dict[Kind, Sequence[Carried]] = {
            "node": [by_ntype.get(ntype, Carried({}, {})) for ntype in self.ntypes],
            "edge": carried[len(self.node_tables) :],
        }
        return DenseGraph(
            self.name,
            self.ntypes,
            etypes,
            self.options,
            num_nodes=tuple(len(keys.flat_ids) for keys in node_keys),
            edges=chunks,
            features={kind: tuple(own.features for own in each) for kind, each in by_kind.items()},
            columns={
                kind: {t: own.columns for t, own in enumerate(each) if own.columns} for kind, each in by_kind.items()
            },
            raw_ids={t: keys.column for t, keys in enumerate(node_keys) if not keys.are_row_numbers},
            work_bytes=ARROW_WORK_BYTES,
        )

    def _validate_id_spaces(
        self,
        job: Job,
        tables: Sequence[Table],
        edges: Sequence[EdgeTable],
        node_keys: Sequence[NodeKeys],
        chunks: Sequence[Sequence[Chunk]],
    ) -> None:
        """Raise `InputError` if an untyped table uses one ID for what may be two kinds of node.

        `tables` are the ingested edge tables, and `edges` the same after their split by relation.
        """
        for (etype, _), table in zip(self.edge_tables, tables, strict=True):
            if (roles := table.roles) is None or roles.two_space_evidence == TwoSpaceEvidence.NONE:
                continue
            # Equal words at both ends, and a table of all nodes, each outweigh all but strong evidence.
            is_strong = roles.two_space_evidence == TwoSpaceEvidence.STRONG
            if is_strong or (etype[0] not in self.node_tables and has_numeric_endpoints(table)):
                keys = node_keys[self.ntypes.index(etype[0])]
                # A relation column splits the table into several that share its `roles`.
                groups = (group for edge, group in zip(edges, chunks, strict=True) if edge.table.roles is roles)
                table_chunks = [chunk for group in groups for chunk in group]
                roles.validate_overlap(compute_overlap(job, self.reading_needs, table_chunks, len(keys.flat_ids)))

    def _encode(
        self, job: Job, plan: Plan, nodes: Mapping[str, Table], edges: Sequence[EdgeTable]
    ) -> tuple[list[NodeKeys], tuple[tuple[Chunk, ...], ...]]:
        """Edges whose raw IDs are row numbers already are read where they are."""
        ends = endpoint_types(self.ntypes, tuple(etype for etype, _ in edges))
        key_types = _key_types([nodes.get(ntype) for ntype in self.ntypes], edges, ends)
        groups = [self._keyed(table, own, key_types) for (_, table), own in zip(edges, ends, strict=True)]
        inferred = infer_nodes(
            job, plan, {t: key_types[t] for t, n in enumerate(self.ntypes) if n not in nodes}, groups
        )
        for t, column in inferred.items():
            job.progress.say(
                f"The {type_label(self.ntypes[t])} has no table: its {column.num_rows:,} nodes are inferred."
            )
        columns = [inferred.get(t) or _node_column(nodes[ntype], key_types[t]) for t, ntype in enumerate(self.ntypes)]
        node_keys = survey_nodes(job, plan, self.ntypes, columns)
        chunks = {
            number: tuple(integer_ids(file, table.keys.ids) for file in table.files)
            for number, (_, table) in enumerate(edges)
            if all(node_keys[t].are_row_numbers for t in ends[number]) and self._is_plain(table)
        }
        others = [number for number in range(len(edges)) if number not in chunks]
        encoded = encode(job, self.reading_needs, node_keys, [groups[number] for number in others])
        if (unknown := encoded.unknown) is not None and not self.options.drop_dangling:
            raise InputError(
                f"{unknown.place}: the {('source', 'destination')[unknown.column]} {unknown.key} is not a node of the "
                f"{unknown.ntype}. {dangling_remedy(unknown.rows_in_file, unknown.rows)}"
            )
        chunks |= {number: encoded.edges(group) for group, number in enumerate(others)}  # type: ignore[misc]
        return node_keys, tuple(chunks[number] for number in range(len(edges)))

    def _keyed(self, table: Table, ends: tuple[int, int], key_types: Sequence[Any]) -> KeyedRows:
        types, allows_nulls = tuple(key_types[t] for t in ends), self.options.drop_dangling
        chunks = (KeyRows(f.origin, f.num_rows, f, table.keys.ids, types, allows_nulls) for f in table.files)
        return KeyedRows(tuple(chunks), ends)

    def _is_plain(self, table: Table) -> bool:
        """With --drop-dangling a null is no error, and only the join can mark it."""
        types = (file.type_of(name) for file in table.files for name in table.keys.ids if file.num_rows)
        return not self.options.drop_dangling and all(map(pa.types.is_integer, types))


def _numbered_nodes(edge_tables: Sequence[EdgeTable], node_tables: Mapping[str, Table]) -> int:
    """Where Parquet's statistics show IDs that count from 0 or 1, the greatest tells about how many there are."""
    ranges: dict[str, list[tuple[int, int]]] = {}
    for etype, table in edge_tables:
        for ntype, name in zip(etype[::2], table.keys.ids, strict=True):
            known = [file.extremes[name] for file in table.files_of(ParquetChunk) if name in file.extremes]
            ranges.setdefault(ntype, []).extend([] if ntype in node_tables else known)
    return sum(max(high for _, high in own) for own in ranges.values() if own and min(own)[0] in (0, 1))


def needs_of(tables: Sequence[Table]) -> Needs:
    """A task reads a table's IDs or one other column; all of them only to split it by relation."""
    sizes = [
        file.reader_bytes(names)
        for table in tables
        for names in ([split_columns(table)] if table.keys.relation else [table.keys.ids, *zip(table.carried)])
        for file in table.files
    ]
    return Needs(reader_bytes=ARROW_WORK_BYTES + max(sizes, default=0))


def _by_edge_type(job: Job, edge_tables: Sequence[EdgeTable]) -> list[EdgeTable]:
    result = []
    for (src, relation, dst), table in edge_tables:
        if table.keys.relation is None:
            result.append(EdgeTable((src, relation, dst), table))
        else:
            split = split_relations(job, table)
            job.progress.say(f"{table.name}: column {table.keys.relation!r} gives {len(split):,} edge types.")
            result += [EdgeTable((src, relation, dst), own) for relation, own in split.items()]
    return result


def _key_types(nodes: Sequence[Table | None], edges: Sequence[EdgeTable], ends: Sequence[tuple[int, int]]) -> list[Any]:
    in_edges: list[list[KeyColumn]] = [[] for _ in nodes]
    for (_, table), ntypes in zip(edges, ends, strict=True):
        for ntype, name in zip(ntypes, table.keys.ids, strict=True):
            in_edges[ntype] += [(file, name) for file in table.files]
    return [
        key_type([(file, name) for file in table.files for name in table.keys.ids] if table else [], columns)
        for table, columns in zip(nodes, in_edges, strict=True)
    ]


def _node_column(table: Table, arrow_type: Any) -> Column:
    if not table.keys.ids:
        return Column(arrow_type, (CountedKeys(table.name, table.num_rows, arrow_type),))
    chunks = (NodeKeyRows(file.origin, file.num_rows, file, table.keys.ids, (arrow_type,)) for file in table.files)
    return Column(arrow_type, tuple(chunks))


def _validate_type_names(node_tables: Mapping[str, Table], endpoint_names: set[str]) -> None:
    """Raise `InputError` if a node table is detached from the edges only because its type is spelled differently."""
    for ntype in sorted(set(node_tables) - endpoint_names):
        for endpoint in sorted(endpoint_names - set(node_tables)):
            if DEFAULT_NTYPE in (ntype, endpoint) or are_same_type(ntype, endpoint):
                report_ambiguity(
                    InputError(
                        f"{node_tables[ntype].name}: no edge type has the {type_label(ntype)}, and the "
                        f"{type_label(endpoint)} has no table. Use one type name for both."
                    )
                )


def table_graph(
    name: str,
    node_tables: Mapping[str, Table],
    edge_tables: Sequence[EdgeTable],
    options: SourceOptions,
    sort_types: bool = False,
    unread_names: Sequence[str] = (),
) -> TableGraph:
    """Node types come in the order of their tables, then of the edges. Refuses options that would do nothing."""
    named = dict.fromkeys([*node_tables, *(ntype for etype, _ in edge_tables for ntype in etype[::2])])
    ntypes = tuple(sorted(named) if sort_types else named)
    _validate_type_names(node_tables, {ntype for etype, _ in edge_tables for ntype in etype[::2]})
    if options.id_column is not None and not node_tables:
        raise InputError("--id-column does not apply: there is no node table.")
    if options.num_nodes is not None:
        if len(bare := [ntype for ntype in ntypes if ntype not in node_tables]) != 1:
            raise InputError(
                f"--num-nodes needs exactly one node type without a table, but there are {len(bare)}. "
                "Omit it, or give each type a 'count' in a TOML file."
            )
        node_tables = {**node_tables, bare[0]: numbered_rows("--num-nodes", options.num_nodes)}
    for (src_type, _, dst_type), table in edge_tables:
        for file in table.files_of(TextFile):
            validate_preamble(file.origin, file.preamble, src_type != dst_type, options.add_reverse)
    etypes = tuple(etype for etype, table in edge_tables if table.keys.relation is None)
    graph = TableGraph(name, ntypes, etypes, options, node_tables, tuple(edge_tables), tuple(unread_names))
    if (given := options.given(TEXT_OPTIONS)) and not any(table.files_of(TextFile) for table in graph.tables):
        raise InputError(f"{flag(next(iter(given)))} does not apply: no table is a text file with rows.")
    columns = {column for table in graph.tables for column in table.carried}
    if unused := sorted(set(options.fill_null) - columns):
        raise InputError(f"--fill-null names {unused}, but besides IDs the tables have the columns {sorted(columns)}.")
    return graph
