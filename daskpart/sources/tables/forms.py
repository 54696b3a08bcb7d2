"""Graphs from one edge table, from a folder of tables, and from a dict of them."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from daskpart.errors import InputError, flag
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_label
from daskpart.limits import check_integer, check_type_counts
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.column_roles import TableContext, find_type_columns
from daskpart.sources.key_names import are_same_type, parse_name
from daskpart.sources.layouts import find_unread_tables, validate_one_table
from daskpart.sources.options import TYPE_OPTIONS, SourceOptions, is_path, unwrapped
from daskpart.sources.tables.graph import EdgeTable, TableGraph, table_graph
from daskpart.sources.tables.listing import table_name, tables_in
from daskpart.sources.tables.memory import MemoryTable
from daskpart.sources.tables.table import Table, numbered_rows, open_edge_table, open_node_table
from daskpart.sources.text.table import TextFile
from daskpart.storage import files

_NODE_TABLE_NAMES = ("nodes", "vertices", "node", "vertex")


def _node_table(data: Any, ntype: str, options: SourceOptions, context: TableContext) -> Table:
    name = f"the table of the {type_label(ntype)}"
    if isinstance(data, Integral):
        return numbered_rows(name, check_integer(f"The size of the {type_label(ntype)}", data, 0))
    return open_node_table(data, name, ntype, options, context=context)


def _each_table(open_table: Callable[[Any], Any], tables: Mapping[Any, Any]) -> list[Any]:
    """`open_table` of every key. Tables on an object store are opened several at once."""
    keys = {data: key for key, data in tables.items() if isinstance(data, str) and files.is_remote(data)}
    if len(keys) < len(tables):
        return list(map(open_table, tables))
    return files.each(lambda url: open_table(keys[url]), keys)


def _select_node_type(data: Any, ntypes: Sequence[str], options: SourceOptions) -> str:
    """Return the entry of `ntypes` that a lone node table belongs to: the one that its file or ID column names."""
    if len(ntypes) == 1:
        return ntypes[0]
    matches = [ntype for ntype in ntypes if is_path(data) and are_same_type(table_name(files.resolve(data)), ntype)]
    for ntype in [] if matches else ntypes:
        matches += [ntype] * len(find_type_columns(_node_table(data, ntype, options, TableContext()).keys.ids, ntype))
    if len(matches) != 1:
        raise InputError(
            f"The node table must belong to one of the node types {list(ntypes)}. Name its file or its ID column after "
            "that type, or use a directory with nodes/<type>, or a TOML file."
        )
    return matches[0]


def _graph(
    name: str,
    nodes: Mapping[str, Any],
    edges: Mapping[EdgeType, Any],
    options: SourceOptions,
    sort_types: bool = False,
    unread_names: Sequence[str] = (),
) -> TableGraph:
    """`nodes` has the key `DEFAULT_NTYPE` for a table whose type is not stated."""
    check_type_counts(len(nodes), len(edges))
    is_untyped = list(edges) == [DEFAULT_ETYPE]
    if not is_untyped and (options_set := options.given(("relation_column", *TYPE_OPTIONS))):
        raise InputError(f"{flag(next(iter(options_set)))} does not apply: these edge tables have types already.")
    if options.endpoint_types is not None:
        edges = {(options.endpoint_types[0], DEFAULT_ETYPE[1], options.endpoint_types[1]): edges[DEFAULT_ETYPE]}
    ntypes = list(dict.fromkeys(ntype for etype in edges for ntype in etype[::2]))
    if options.node_table is not None:
        if nodes:
            raise InputError("--node-table is for a graph that has no node table of its own.")
        nodes = {DEFAULT_NTYPE: unwrapped(options.node_table)}
    if list(nodes) == [DEFAULT_NTYPE] and ntypes and DEFAULT_NTYPE not in ntypes:
        nodes = {_select_node_type(nodes[DEFAULT_NTYPE], ntypes, options): nodes[DEFAULT_NTYPE]}

    def edge_table(etype: EdgeType) -> EdgeTable:
        types = options.endpoint_types if is_untyped else (etype[0], etype[2])
        context = TableContext(types, may_split=is_untyped, shares_options=len(edges) > 1)
        return EdgeTable(
            etype, open_edge_table(edges[etype], f"the table of the {type_label(etype)}", options, context)
        )

    def node_table(ntype: str) -> Table:
        return _node_table(nodes[ntype], ntype, options, TableContext(shares_options=len(nodes) > 1))

    edge_tables = _each_table(edge_table, edges)
    node_tables = dict(zip(nodes, _each_table(node_table, nodes), strict=True))
    return table_graph(name, node_tables, edge_tables, options, sort_types, unread_names)


def read_edge_table(data: Any, options: SourceOptions) -> TableGraph:
    name = table_name(files.resolve(data)) if is_path(data) else ""
    graph = _graph(name if name.isidentifier() else "graph", {}, {DEFAULT_ETYPE: data}, options)
    if is_path(data):
        table = graph.edge_tables[0].table
        # Later text files may inherit the first one's header, and NumPy files have none.
        is_named = all(file.header for file in table.files_of(TextFile)) and not table.files_of(MemoryTable)
        has_column_names = is_named and not parse_name(table.keys.ids[0]).is_placeholder
        validate_one_table(table.name, [file.origin for file in table.files], has_column_names)
    return graph


def read_dict(source: Mapping[Any, Any], options: SourceOptions) -> TableGraph:
    """`{"edges": table, "nodes": table}` or, with types, `{"edges": {etype: table}, "nodes": {ntype: table}}`."""
    if unknown := set(source) - {"edges", "nodes"}:
        raise InputError(f"A graph's dict has the keys 'edges' and 'nodes', not {unknown.pop()!r}.")
    edges, nodes = source["edges"], source.get("nodes")
    if not isinstance(edges, Mapping) or (edges and all(isinstance(key, str) for key in edges)):
        is_by_type = isinstance(nodes, Mapping) and set(nodes) <= set(options.endpoint_types or ())
        nodes = {} if nodes is None else nodes if is_by_type else {DEFAULT_NTYPE: nodes}
        return _graph("graph", nodes, {DEFAULT_ETYPE: edges}, options)
    for etype in edges:
        if not (isinstance(etype, tuple) and len(etype) == 3 and all(isinstance(name, str) for name in etype)):
            raise InputError(f"An edge type is (source type, relation, destination type), not {etype!r}.")
    if nodes is not None and not (isinstance(nodes, Mapping) and all(isinstance(key, str) for key in nodes)):
        raise InputError("The edges have types, so 'nodes' must be a dict from node type to table.")
    return _graph("graph", nodes or {}, edges, options)


def _one(paths: list[str]) -> str:
    if len(paths) > 1:
        raise InputError(f"Both {paths[0]} and {paths[1]} hold the same table. Move one away.")
    return paths[0]


def find_table(folder: str, name: str) -> str | None:
    found = [path for own, paths in tables_in(folder).items() if own.lower() == name for path in paths]
    return _one(found) if found else None


def _edge_type(name: str, path: str, ntypes: set[str]) -> EdgeType:
    """Names may hold double underscores themselves, as long as the node tables leave one way to split."""
    cuts = [at for at in range(1, len(name) - 2) if name[at : at + 2] == "__"]
    splits = [(name[:i], name[i + 2 : j], name[j + 2 :]) for i in cuts for j in cuts if i + 2 < j]
    if len(splits) > 1:
        splits = [split for split in splits if {split[0], split[2]} <= {*ntypes, DEFAULT_NTYPE}]
        splits = [split for split in splits if not split[1].endswith("_")] or splits
    if len(splits) != 1:
        raise InputError(
            f"{path}: its name must read as source__relation__destination in exactly one way. "
            "Rename it, or name the types in a TOML file."
        )
    return splits[0]


def _match_node_tables(directory: str, ntypes: set[str]) -> dict[str, str]:
    """Return the path of each table in `directory` by node type. `users` is the table of `user` if no other is."""
    paths = {name: _one(entries) for name, entries in tables_in(directory).items()}
    for ntype in sorted(ntypes - set(paths)):
        if len(matches := [name for name in set(paths) - ntypes if are_same_type(name, ntype)]) == 1:
            paths = {ntype if name == matches[0] else name: path for name, path in paths.items()}
    if (unused := sorted(set(paths) - ntypes)) and (missing := sorted(ntypes - set(paths))):
        report_ambiguity(
            InputError(
                f"{directory}: no edge type has the node types {unused}, and {missing} have no table. Rename each "
                "table after its node type or, if the names are right, list the tables in a TOML file."
            )
        )
    return paths


def read_folder(folder: str, edges: str, options: SourceOptions) -> TableGraph:
    table_names = _NODE_TABLE_NAMES if options.node_table is None else _NODE_TABLE_NAMES[:1]
    nodes = next(filter(None, (find_table(folder, name) for name in table_names)), None)
    read_paths = [path for path in (edges, nodes, options.node_table, *options.own_paths) if isinstance(path, str)]
    unread_names = find_unread_tables(folder, read_paths, nodes is not None or options.node_table is not None)
    entries, node_names = tables_in(edges), set() if nodes is None else set(tables_in(nodes))
    if is_typed := any(name.count("__") >= 2 and "=" not in name for name in entries):
        edge_paths = {_edge_type(name, paths[0], node_names): _one(paths) for name, paths in entries.items()}
        ntypes = {ntype for etype in edge_paths for ntype in etype[::2]}
    else:
        edge_paths, ntypes = {DEFAULT_ETYPE: edges}, set(options.endpoint_types or ())
    has_table_per_type = is_typed or any(are_same_type(name, ntype) for name in node_names for ntype in ntypes)
    if nodes is not None and files.is_dir(nodes) and has_table_per_type:
        node_paths = _match_node_tables(nodes, ntypes)
    else:
        node_paths = {} if nodes is None else {DEFAULT_NTYPE: nodes}
    return _graph(
        posixpath.basename(folder), node_paths, dict(sorted(edge_paths.items())), options, is_typed, unread_names
    )
