"""What a graph can say of itself without reading its rows, for its `repr`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from daskpart.graph.display import counted, feature_list, html_table
from daskpart.sources.adjusting import Adjusted
from daskpart.sources.dgl_chunked import ChunkedGraph
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.tables.dask_frames import DaskFrame
from daskpart.sources.tables.graph import TableGraph
from daskpart.sources.tables.table import Table
from daskpart.sources.text.table import TextFile
from daskpart.storage.manifest import KINDS, Kind


class _Type(NamedTuple):
    name: Any
    rows: int | None  # None if only reading can count them.
    features: Mapping[str, Any]


def _of_table(name: Any, table: Table | None) -> _Type:
    if table is None:
        return _Type(name, None, {})
    return _Type(name, None if table.files_of((TextFile, DaskFrame)) else table.num_rows, dict.fromkeys(table.carried))


def _types(graph: Graph, kind: Kind) -> list[_Type]:
    if isinstance(graph, DenseGraph | ChunkedGraph):
        counts = graph.num_nodes if kind == "node" else graph.num_edges
        columns = graph.columns[kind]
        return [
            _Type(name, counts[t] if counts else None, {**graph.features[kind][t], **dict.fromkeys(columns.get(t, ()))})
            for t, name in enumerate(graph.types(kind))
        ]
    if isinstance(graph, TableGraph) and kind == "node":
        return [_of_table(ntype, graph.node_tables.get(ntype)) for ntype in graph.ntypes]
    if isinstance(graph, TableGraph):
        return [
            _of_table((src, relation if table.keys.relation is None else "*", dst), table)
            for (src, relation, dst), table in graph.edge_tables
        ]
    assert isinstance(graph, Adjusted)
    return _types(graph.inner, kind)


def _pending(graph: Graph) -> list[str]:
    """The options that the counts and features do not reflect yet."""
    names = ("add_reverse", "drop_dangling", "node_features", "edge_features")
    return [name for name in names if getattr(graph.options, name) and not isinstance(graph, DenseGraph)]


def outline_text(graph: Graph) -> str:
    def size(kind: Kind) -> str:
        types = _types(graph, kind)
        is_known = all(own.rows is not None for own in types)
        rows = counted(sum(own.rows or 0 for own in types), kind) if is_known else f"uncounted {kind}s"
        return rows + f" of {len(types):,} types" * (len(types) > 1)

    before = f", before {' and '.join(pending)}" if (pending := _pending(graph)) else ""
    return f"Graph({graph.name!r}, {size('node')}, {size('edge')}{before})"


def outline_html(graph: Graph) -> str:
    rows = (
        (f"{kind}s", own.name, "uncounted" if own.rows is None else int(own.rows), feature_list(own.features))
        for kind in KINDS
        for own in _types(graph, kind)
    )
    return html_table(outline_text(graph), ("", "type", "rows", "features"), rows)
