"""States how a source is read. The text depends only on the graph's description, so a resumed job has it too."""

import posixpath
from collections.abc import Iterator, Sequence

from daskpart.graph.display import printable
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_text
from daskpart.sources.adjusting import Adjusted
from daskpart.sources.graph import Graph
from daskpart.sources.options import NONE, SEPARATORS
from daskpart.sources.tables.graph import TableGraph
from daskpart.sources.tables.table import Table
from daskpart.sources.text.table import TextFile

_MAX_LISTED = 8
_MAX_TITLE_LENGTH = 60
_SEPARATOR_NAMES = {mark: name for name, mark in SEPARATORS.items()}


def _join_limited(items: Sequence[str], limit: int = _MAX_LISTED) -> str:
    return ", ".join(items[:limit]) + f" and {len(items) - limit:,} more" * (len(items) > limit)


def _describe_text(table: Table) -> Iterator[str]:
    if not (text_files := table.files_of(TextFile)):
        return
    first = text_files[0]
    header = "a header" if first.header else "a header in a comment" if first.has_column_names else "no header"
    separators = dict.fromkeys(file.rows.dialect.separator for file in text_files if file.rows is not None)
    yield f"text with {header}" + "".join(
        f", separator {_SEPARATOR_NAMES.get(mark, repr(mark))}" for mark in separators
    )
    titles = [
        f"{posixpath.basename(file.origin)} line {line.number} ({line.text.strip()[:_MAX_TITLE_LENGTH]!r})"
        for file in text_files
        for line in file.titles
    ]
    if titles:
        yield f"skipped as titles: {_join_limited(titles)}"


def _describe_columns(table: Table, roles: Sequence[str], *details: str) -> str:
    keys = table.keys
    key_text = (
        ", ".join(f"{role} {name!r}" for role, name in zip(roles, keys.ids, strict=False)) or "IDs are row numbers"
    )
    key_text += " (by position)" * (keys.are_guessed and bool(keys.ids))
    key_text += "" if keys.relation is None else f", relation {keys.relation!r}"
    attributes = [f"attributes {_join_limited([repr(name) for name in table.carried])}"] if table.carried else []
    return "; ".join([key_text, *details, *attributes, *_describe_text(table)])


def _label_edge_type(etype: EdgeType, table: Table) -> str:
    if etype == DEFAULT_ETYPE:
        return ""
    return type_text(etype if table.keys.relation is None else (etype[0], "*", etype[2]))


def _describe_tables(graph: TableGraph) -> Iterator[str]:
    """Tables that are read alike share a line."""
    labels: dict[tuple[str, str], list[str]] = {}
    for etype, table in graph.edge_tables:
        id_spaces = ["one ID space"] if len(graph.ntypes) == 1 else []
        text = _describe_columns(table, ("source", "destination"), *id_spaces)
        labels.setdefault(("edges", text), []).append(_label_edge_type(etype, table))
    for ntype in graph.ntypes:
        node_table = graph.node_tables.get(ntype)
        text = "the distinct endpoints" if node_table is None else _describe_columns(node_table, ("ID",))
        labels.setdefault(("nodes", text), []).append("" if ntype == DEFAULT_NTYPE else ntype)
    for (kind, text), names in labels.items():
        yield f"{kind} {_join_limited(names, 4)}".strip() + f": {text}"
    if graph.unread_names:
        yield f"not read: {_join_limited([repr(name) for name in graph.unread_names])}"


def _describe_options(graph: Graph) -> Iterator[str]:
    options = graph.options
    effects = {
        f"the first {options.skip_lines} lines of each text file skipped": options.skip_lines,
        f"the last {options.skip_footer} lines of each text file skipped": options.skip_footer,
        "quoting off": options.quote == NONE,
        "reverse edges added": options.add_reverse,
        "dangling edges dropped": options.drop_dangling,
    }
    if applied := [effect for effect, is_applied in effects.items() if is_applied]:
        yield ", ".join(applied)


def describe_input(graph: Graph) -> tuple[str, ...]:
    """Return lines that state the types, column roles and text dialects with which `graph` is read."""
    inner = graph.inner if isinstance(graph, Adjusted) else graph
    if isinstance(inner, TableGraph):
        lines = list(_describe_tables(inner))
    else:
        form = "a graph description" if graph.metadata_folder is None else "a DGL chunked dataset"
        node_types, edge_types = (
            _join_limited(list(map(type_text, types)), 4) for types in (graph.ntypes, graph.etypes)
        )
        lines = [f"{form}: node types {node_types}; edge types {edge_types}"]
    return tuple(map(printable, [*lines, *_describe_options(graph)]))
