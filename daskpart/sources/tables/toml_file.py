"""A TOML file that names a graph's types, tables and columns."""

import reprlib
from difflib import get_close_matches
from typing import Any

from daskpart.errors import InputError, flag
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, type_label
from daskpart.limits import check_integer, check_type_counts
from daskpart.sources.column_roles import TableContext
from daskpart.sources.metadata_files import read_metadata_toml, resolve_listed_path
from daskpart.sources.options import COLUMN_OPTIONS, TEXT_OPTIONS, TYPE_OPTIONS, SourceOptions, TableOptions
from daskpart.sources.tables.graph import EdgeTable, TableGraph, table_graph
from daskpart.sources.tables.table import Table, numbered_rows, open_edge_table, open_node_table
from daskpart.sources.text.table import TextFile

_NODE_KEYS = ("type", "path", "count", "columns", "id_column", *TEXT_OPTIONS)
_EDGE_KEYS = ("src_type", "relation", "dst_type", "path", "columns", *COLUMN_OPTIONS[1:], *TEXT_OPTIONS)


class _Entry:
    def __init__(self, path: str, where: str, content: Any, keys: tuple[str, ...]) -> None:
        self._toml_path, self.where, self._content = path, f"{path}, {where}", content
        if not isinstance(content, dict):
            raise InputError(f"{self.where} must be a table of keys.")
        for key in content:
            if key not in keys:
                choices = ", ".join(get_close_matches(key, keys) or keys)
                raise InputError(f"{self.where}: there is no key {key!r}. Did you mean one of {choices}?")

    def __contains__(self, key: str) -> bool:
        return key in self._content

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self._content.get(key, default)
        if not isinstance(value, kind):
            actual = "missing" if value is None else reprlib.repr(value)
            raise InputError(f"{self.where}: {key!r} must be a {kind.__name__}, but is {actual}.")
        return value

    def strings(self, key: str) -> list[str]:
        value = self._content.get(key)
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values) or not (values or key == "columns"):
            raise InputError(f"{self.where}: {key!r} must be a string or a list of strings.")
        return values

    @property
    def paths(self) -> list[str]:
        return [resolve_listed_path(self._toml_path, path) for path in self.strings("path")]

    @property
    def kept_columns(self) -> list[str] | None:
        return self.strings("columns") if "columns" in self else None

    def options(self, defaults: TableOptions) -> TableOptions:
        own = {key: value for key, value in self._content.items() if key in (*COLUMN_OPTIONS, *TEXT_OPTIONS)}
        for key, value in own.items():
            if not isinstance(value, str | int):
                raise InputError(
                    f"{self.where}: {key!r} must be a string, an integer or a boolean, not {reprlib.repr(value)}."
                )
        return TableOptions(**defaults.given(TEXT_OPTIONS) | own)

    def checked(self, table: Table) -> Table:
        if (given := [key for key in TEXT_OPTIONS if key in self]) and table.num_rows and not table.files_of(TextFile):
            raise InputError(f"{self.where}: {given[0]!r} does not apply, since the table is not text.")
        return table


def _entries(path: str, top: _Entry, content: dict[str, Any], section: str, keys: tuple[str, ...]) -> list[_Entry]:
    """`[edges]` is as good as one `[[edges]]`."""
    listed = [content[section]] if isinstance(content.get(section), dict) else top.get(section, list, [])
    return [_Entry(path, f"[[{section}]] number {number}", own, keys) for number, own in enumerate(listed, 1)]


def _node_table(entry: _Entry, ntype: str, options: SourceOptions) -> Table:
    if "count" not in entry:
        context = TableContext(is_toml_entry=True)
        return entry.checked(
            open_node_table(entry.paths, entry.where, ntype, entry.options(options), entry.kept_columns, context)
        )
    if any(key in entry for key in _NODE_KEYS if key not in ("type", "count")):
        raise InputError(f"{entry.where}: 'count' stands for a table, so it takes no other key but 'type'.")
    return numbered_rows(entry.where, check_integer(f"{entry.where}: 'count'", entry.get("count", int), 0))


def _edge_table(entry: _Entry, options: SourceOptions) -> EdgeTable:
    keys = ("src_type", "relation", "dst_type")
    src, relation, dst = (entry.get(key, str, default) for key, default in zip(keys, DEFAULT_ETYPE, strict=True))
    if "relation" in entry and "relation_column" in entry:
        raise InputError(f"{entry.where}: give either 'relation' or 'relation_column'.")
    types = (src, dst) if "src_type" in entry or "dst_type" in entry else None
    context = TableContext(types, may_split="relation" not in entry, is_toml_entry=True)
    table = open_edge_table(entry.paths, entry.where, entry.options(options), context, entry.kept_columns)
    return EdgeTable((src, relation, dst), entry.checked(table))


def read_toml(path: str, options: SourceOptions) -> TableGraph:
    if given := options.given((*COLUMN_OPTIONS, *TYPE_OPTIONS, "node_table")):
        raise InputError(f"{flag(next(iter(given)))} does not apply to {path}. Name tables and columns in that file.")
    content = read_metadata_toml(path)
    top = _Entry(path, "top level", content, ("name", "nodes", "edges"))
    nodes, edges = _entries(path, top, content, "nodes", _NODE_KEYS), _entries(path, top, content, "edges", _EDGE_KEYS)
    if not edges:
        raise InputError(f"{path} needs at least one [[edges]] table.")
    check_type_counts(len(nodes), len(edges))
    node_tables: dict[str, Table] = {}
    for entry in nodes:
        if (ntype := entry.get("type", str, DEFAULT_NTYPE)) in node_tables:
            raise InputError(f"{entry.where}: the {type_label(ntype)} is listed twice. Give one entry a list of paths.")
        node_tables[ntype] = _node_table(entry, ntype, options)
    return table_graph(top.get("name", str, "graph"), node_tables, [_edge_table(e, options) for e in edges], options)
