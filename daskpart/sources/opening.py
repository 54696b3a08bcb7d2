"""Tells the forms of SOURCE apart."""

from collections.abc import Mapping
from typing import Any

from daskpart.errors import InputError, flag
from daskpart.sources.adjusting import adjusted
from daskpart.sources.dgl_chunked import METADATA_NAMES, read_chunked
from daskpart.sources.graph import Graph
from daskpart.sources.layouts import validate_layout
from daskpart.sources.options import COLUMN_OPTIONS, TEXT_OPTIONS, TYPE_OPTIONS, SourceOptions, is_path
from daskpart.sources.tables.forms import find_table, read_dict, read_edge_table, read_folder
from daskpart.sources.tables.listing import tables_in
from daskpart.sources.tables.memory import is_from
from daskpart.sources.tables.pyg_data import read_pyg
from daskpart.sources.tables.toml_file import read_toml
from daskpart.storage import files
from daskpart.storage.manifest import MANIFEST


def open_source(source: Any, options: SourceOptions) -> Graph:
    if isinstance(source, Graph):
        if options not in (SourceOptions(), source.options):
            raise InputError("This graph is already described: give the reading options to read_graph instead.")
        return source
    return adjusted(_open_path(files.resolve(source), options) if is_path(source) else _open_object(source, options))


def _refuse_table_options(what: str, options: SourceOptions) -> None:
    if given := options.given((*COLUMN_OPTIONS, *TEXT_OPTIONS, *TYPE_OPTIONS, "node_table", "num_nodes")):
        raise InputError(f"{flag(next(iter(given)))} does not apply to {what}, which has its own layout and counts.")


def _open_object(source: Any, options: SourceOptions) -> Graph:
    if is_from(source, "torch_geometric") and hasattr(type(source), "num_edges"):
        _refuse_table_options(f"a {type(source).__name__}", options)
        return read_pyg(source, options)
    if isinstance(source, Mapping) and "edges" in source:
        return read_dict(source, options)
    return read_edge_table(source, options)


def _open_path(path: str, options: SourceOptions) -> Graph:
    is_folder = files.is_dir(path)
    if not is_folder:
        validate_layout(path, is_directory=False)
    for metadata in [files.join(path, name) for name in METADATA_NAMES] if is_folder else [path]:
        if metadata.lower().endswith(".json") and files.exists(metadata):
            _refuse_table_options(metadata, options)
            return read_chunked(metadata, options)
    if not is_folder:
        is_toml = path.lower().endswith(".toml") and files.exists(path)
        return read_toml(path, options) if is_toml else read_edge_table(path, options)
    validate_layout(path, is_directory=True)
    if (edges := find_table(path, "edges")) is not None:
        return read_folder(path, edges, options)
    if files.exists(files.join(path, MANIFEST)) and "part0" in tables_in(path):
        raise InputError(f"{path} is partitioned already. Give the graph that it was made from.")
    if find_table(path, "nodes") is not None:
        raise InputError(f"{path} has a table called 'nodes', but none called 'edges'.")
    return read_edge_table(path, options)
