"""Reads PyG's `Data` and `HeteroData` through their public methods, without importing PyG."""

from collections.abc import Mapping
from typing import Any

from daskpart.errors import InputError
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_label
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.options import SourceOptions
from daskpart.sources.tables.graph import EdgeTable, TableGraph, table_graph
from daskpart.sources.tables.keys import Keys
from daskpart.sources.tables.memory import array_table
from daskpart.sources.tables.table import Table, numbered_rows

_ENDS = ("edge_index[0]", "edge_index[1]")


def _edge_table(etype: EdgeType, ends: Any, attributes: Mapping[str, Any]) -> EdgeTable:
    name = f"the {type_label(etype)}"
    file = array_table(name, {_ENDS[0]: ends[0], _ENDS[1]: ends[1], **attributes})
    return EdgeTable(etype, Table(name, (file,), Keys(_ENDS), tuple(attributes)))


def read_pyg(data: Any, options: SourceOptions) -> TableGraph:
    is_typed = hasattr(type(data), "node_items")
    node_stores = dict(data.node_items()) if is_typed else {DEFAULT_NTYPE: data}
    edge_stores = dict(data.edge_items()) if is_typed else {DEFAULT_ETYPE: data}
    nodes, edges = {}, []
    taken = {id(store): {"num_nodes", "edge_index"} for store in (*node_stores.values(), *edge_stores.values())}
    for ntype, store in node_stores.items():
        if store.num_nodes is None:
            raise InputError(f"PyG cannot tell the size of the {type_label(ntype)}. Set its num_nodes.")
        attributes = {key: store[key] for key in store.node_attrs()}
        nodes[ntype] = numbered_rows(f"the {type_label(ntype)}", store.num_nodes, attributes)
        taken[id(store)] |= set(attributes)
    for etype, store in edge_stores.items():
        if "edge_index" not in store:
            raise InputError(f"The {type_label(etype)} has no edge_index. Convert a sparse adjacency to one.")
        if len(store["edge_index"]) != 2:
            shape = tuple(store["edge_index"].shape)
            raise InputError(f"The edge_index of the {type_label(etype)} is {shape}, not (2, edges). Transpose it.")
        attributes = {key: store[key] for key in store.edge_attrs() if key != "edge_index"}
        edges.append(_edge_table(etype, store["edge_index"], attributes))
        taken[id(store)] |= set(attributes)
    stores = data.stores if is_typed else [data]
    unread = [(key, store[key]) for store in stores for key in sorted(set(store.keys()) - taken.get(id(store), set()))]
    for key, value in unread:
        # Scalars, strings and arrays of one row describe the graph as a whole.
        if len(shape := tuple(getattr(value, "shape", ()))) > 0 and shape[0] > 1:
            report_ambiguity(
                InputError(
                    f"The PyG attribute {key!r} has the shape {shape}, which is not one row for each node or edge, so "
                    "no part can hold it. Convert it to such an attribute (indices to a mask), or delete it."
                )
            )
    return table_graph("graph", nodes, edges, options, unread_names=sorted({key for key, _ in unread}))
