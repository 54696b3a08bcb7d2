"""A node or edge table: its files, and the part that each column plays."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from daskpart.errors import InputError
from daskpart.sources.column_roles import (
    EdgeRoles,
    Sample,
    TableContext,
    is_edge_header,
    is_node_header,
    select_edge_roles,
    select_node_keys,
)
from daskpart.sources.int96 import open_parquet_files
from daskpart.sources.options import TableOptions, is_path
from daskpart.sources.pandas_index import data_names, label_indexes, range_indexes
from daskpart.sources.table_files import TableFile
from daskpart.sources.tables.added_columns import AddedColumns, partition_values, with_columns
from daskpart.sources.tables.dask_frames import describe_frame, is_dask_frame
from daskpart.sources.tables.keys import Keys
from daskpart.sources.tables.listing import list_table
from daskpart.sources.tables.memory import array_table, as_array, frame_table, is_from, pair_table
from daskpart.sources.text.header import MISSING
from daskpart.sources.text.streams import first_bytes
from daskpart.sources.text.table import TextFile, describe_text
from daskpart.storage import files

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")

OpenText = Callable[[Sequence[str]], Sequence[TextFile]]


@dataclass(frozen=True)
class Table:
    name: str  # What messages call it.
    files: tuple[TableFile, ...]
    keys: Keys
    carried: tuple[str, ...]  # The columns that travel with the rows.
    roles: EdgeRoles | None = None  # Of an edge table whose endpoint columns were selected by name or position.

    @property
    def num_rows(self) -> int:
        return sum(file.num_rows for file in self.files)

    def files_of(self, kind: type | tuple[type, ...]) -> list[Any]:
        return [stored_file(file) for file in self.files if isinstance(stored_file(file), kind)]


def stored_file(file: TableFile) -> TableFile:
    return file.inner if isinstance(file, AddedColumns) else file


def numbered_rows(name: str, count: int, arrays: Mapping[str, Any] | None = None) -> Table:
    """Nodes whose IDs are 0 to `count` - 1."""
    file = array_table(name, arrays or {}, count)
    return Table(name, (file,), Keys(()), tuple(file.schema.names))


def open_node_table(
    data: Any,
    name: str,
    ntype: str,
    options: TableOptions,
    keep: Sequence[str] | None = None,
    context: TableContext | None = None,
) -> Table:
    open_text = partial(describe_text, options=options, num_keys=1, is_header=partial(is_node_header, options, ntype))
    name, found = _open(data, name, open_text, _node_array)
    found = found or [array_table(name, {"id": pa.nulls(0)})]
    keys = select_node_keys(name, _first(found).schema, ntype, options, context or TableContext())
    return _table(name, found, keys, keep)


def open_edge_table(
    data: Any, name: str, options: TableOptions, context: TableContext, keep: Sequence[str] | None = None
) -> Table:
    open_text = partial(describe_text, options=options, num_keys=2, is_header=partial(is_edge_header, options))
    name, found = _open(data, name, open_text, pair_table)
    found = found or [array_table(name, dict.fromkeys(("src", "dst"), pa.nulls(0)))]
    first = _first(found)
    if isinstance(text_file := stored_file(first), TextFile) and text_file.preamble is not None:
        # Matrix Market and KONECT define the endpoint columns.
        columns: dict[str, Any] = {"src_column": 0, "dst_column": 1}
        options = replace(options, **columns | options.given(tuple(columns)))
    added = first.added if isinstance(first, AddedColumns) else {}
    partition_columns = [column for column, values in added.items() if not isinstance(values, range)]
    caption = text_file.caption if isinstance(text_file, TextFile) else ()
    roles = select_edge_roles(name, first.schema, options, context, partition_columns, _get_text_sample(first), caption)
    return replace(_table(name, found, roles.keys, keep), roles=roles)


def _get_text_sample(file: TableFile) -> Sample | None:
    if not isinstance(text_file := stored_file(file), TextFile):
        return None
    sample: dict[str, list[Any]] = {name: [] for name in file.schema.names}
    for index, name in enumerate(text_file.schema.names):
        cells = [row[index] for row in text_file.sample_rows if row[index] not in MISSING]
        sample[name] = list(map(int, cells)) if all(map(_PLAIN_INTEGER.fullmatch, cells)) else cells
    return sample


def _first(found: Sequence[TableFile]) -> TableFile:
    """Empty files have no say: writers give them any columns."""
    first = next((file for file in found if file.num_rows), found[0])
    if len(set(first.schema.names)) < len(first.schema.names):
        raise InputError(f"{first.origin} has two columns of one name, among {first.schema.names}. Rename one.")
    return first


def _node_array(origin: str, values: Any) -> TableFile:
    array = as_array(values, origin)
    return array_table(origin, {"id" if len(getattr(array, "shape", ())) < 2 else "feat": array})


def _open(
    data: Any, name: str, open_text: OpenText, open_array: Callable[[str, Any], TableFile]
) -> tuple[str, list[TableFile]]:
    if is_path(data) or (isinstance(data, list) and data and all(map(is_path, data))):
        paths = [files.resolve(path) for path in (data if isinstance(data, list) else [data])]
        return paths[0], _open_paths(paths, open_text, open_array)
    if is_from(data, "dask") and type(data).__name__.startswith("Delayed"):
        raise InputError(f"{name} is a Delayed inside a dict. Make the whole source one: dask.delayed(dict)(...).")
    if is_dask_frame(data):
        return name, [describe_frame(name, data)]
    if isinstance(data, Mapping):
        return name, [array_table(name, data)]
    if hasattr(data, "__arrow_c_stream__") and (hasattr(data, "columns") or hasattr(data, "schema")):
        return name, [_with_range_index(frame_table(name, data))]
    if isinstance(data, tuple | list) or hasattr(data, "shape") or is_from(data, "pyarrow"):
        return name, [open_array(name, data)]
    raise InputError(f"{name} must be a path, a DataFrame, an Arrow table or arrays, not {type(data).__name__}.")


def _with_range_index(file: TableFile, added: Mapping[str, Any] | None = None) -> TableFile:
    ranges = {name: labels for name, labels in range_indexes(file.schema).items() if len(labels) == file.num_rows}
    return with_columns(file, {**ranges, **(added or {})})


def _format(path: str) -> str:
    start = first_bytes(path)
    if start.startswith(b"\x93NUMPY"):
        return "NumPy"
    return "Parquet" if start.startswith(b"PAR1") or path.lower().endswith(".parquet") else "text" if start else "empty"


def _open_paths(paths: list[str], open_text: OpenText, open_array: Callable[[str, Any], TableFile]) -> list[TableFile]:
    listed = list_table(paths)
    by_format: dict[str, list[str]] = {}
    for entry, name in zip(listed, files.each(_format, (entry.path for entry in listed)), strict=True):
        by_format.setdefault(name, []).append(entry.path)
    by_format.pop("empty", None)
    if len(by_format) > 1:
        examples = " and ".join(f"{name} ({found[0]})" for name, found in by_format.items())
        raise InputError(f"{paths[0]} mixes {examples}. Move the stray files away, or choose with a glob.")
    found: list[TableFile] = [
        *open_parquet_files(by_format.get("Parquet", [])),
        *files.each(lambda path: open_array(path, path), by_format.get("NumPy", [])),
        *open_text(by_format.get("text", [])),
    ]
    values = partition_values(listed)
    return [_with_range_index(file, values[file.origin]) for file in found]


def _table(name: str, found: list[TableFile], keys: Keys, keep: Sequence[str] | None) -> Table:
    first = _first(found)
    names = data_names(first.schema)
    if unknown := [column for column in keep or () if column not in names]:
        raise InputError(f"{first.origin} has no column {unknown[0]!r}. Its columns are {names}.")
    others = [column for column in (*names, *label_indexes(first.schema)) if column not in (*keys.ids, keys.relation)]
    carried = others if keep is None else keep
    needed = {*keys.ids, keys.relation, *carried} - {None}
    found = [file for file in found if file.num_rows or file is first or isinstance(stored_file(file), TextFile)]
    for file in found:
        if not needed <= set(file.schema.names) or (keep is None and set(data_names(file.schema)) != set(names)):
            raise InputError(
                f"{file.origin} has the columns {file.schema.names}, but {first.origin} has {first.schema.names}. "
                "Write all the table's files alike."
            )
    return Table(name, tuple(found), keys, tuple(carried))
