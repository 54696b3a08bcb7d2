"""Parquet chunks as DGL reads them: edge columns by position, and all of a file's columns as one feature."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.runtime.read_limits import validate_opening_memory
from daskpart.sources.arrow_tensors import (
    TensorColumn,
    declared_shape,
    null_fill,
    observed_lengths,
    stated_shape,
    tensor_dtype,
)
from daskpart.sources.chunks import Chunk
from daskpart.sources.features import TensorChunk, exact_common_dtype
from daskpart.sources.pandas_index import data_names
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.table_files import TensorRows, integer_ids


def column_names(file: ParquetChunk) -> list[str]:
    names = data_names(file.schema)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{file.origin} has the columns {names}, but it needs some, each with a name of its own.")
    return names


def parquet_edges(path: str) -> Chunk:
    file = ParquetChunk.open(path)
    names = column_names(file)
    if len(names) != 2:
        raise InputError(
            f"{path} has the columns {names}, but an edge file has two: source, then destination. "
            "List other columns under 'edge_data', in files of their own."
        )
    for name in names:
        dtype = tensor_dtype(file.type_of(name))
        if file.num_rows and (dtype is None or dtype.kind not in "iu" or declared_shape(file.type_of(name))):
            raise InputError(f"{path}: column {name!r} is {file.type_of(name)}, but node IDs here are integers.")
    return integer_ids(file, names)


def parquet_tensor(file: ParquetChunk, fills: Mapping[str, Any]) -> TensorChunk:
    """One column with its own shape, or several side by side as (rows, values)."""
    columns = [_tensor_column(file, name, fills.get(name)) for name in column_names(file)]
    dtype = exact_common_dtype([column.dtype for column in columns])
    if dtype is None:
        raise InputError(
            f"{file.origin}: no dtype holds all its columns exactly. "
            "Cast the columns to one type, or make them separate features."
        )
    if len(columns) > 1:
        row_shape: tuple[int, ...] = (sum(math.prod(column.row_shape) for column in columns),)
    else:
        name = columns[0].name
        row_shape = stated_shape(file.type_of(name), columns[0].row_shape, f"{file.origin}: column {name!r}")
    return TensorChunk(TensorRows.of(file, columns), dtype, _reshaped(file, row_shape or (1,)))


def _tensor_column(file: ParquetChunk, name: str, fill: Any) -> TensorColumn:
    dtype = tensor_dtype(file.type_of(name))
    if dtype is None and file.num_rows:
        raise InputError(f"{file.origin}: column {name!r} is {file.type_of(name)}, not numbers. Encode it as numbers.")
    dtype = np.dtype(np.float32) if dtype is None else dtype
    return TensorColumn(name, dtype, _first_row_shape(file, name), null_fill(name, dtype, fill))


def _first_row_shape(file: ParquetChunk, name: str) -> tuple[int, ...]:
    declared = declared_shape(file.type_of(name))
    if None in declared:
        validate_opening_memory(file.origin, f"the pages of column {name!r}", file.reader_bytes([name]))
        for (array,) in file.read([name], 0, file.num_rows, 16):
            if rows := array.drop_null() if array.null_count else array:
                return tuple(max(lengths, default=0) for lengths in observed_lengths(rows[:1]))
    return tuple(size or 0 for size in declared)


def _reshaped(file: ParquetChunk, natural: tuple[int, ...]) -> tuple[int, ...]:
    """DGL keeps a file's array shape in the schema's metadata, as the text of a tuple."""
    text = (file.schema.metadata or {}).get(b"shape")
    if text is None:
        return natural
    try:
        shape = ast.literal_eval(text[:256].decode())
    except ValueError, SyntaxError, TypeError, RecursionError:
        shape = None
    if not isinstance(shape, tuple) or not shape or not all(type(size) is int and size >= 0 for size in shape):
        raise InputError(f"{file.origin}: its 'shape' metadata, {text[:80]!r}, is not a tuple of integers.")
    if shape[0] != file.num_rows or (file.num_rows and math.prod(shape[1:]) != math.prod(natural)):
        raise InputError(
            f"{file.origin}: its 'shape' metadata says {shape}, but it has {file.num_rows:,} rows of "
            f"{math.prod(natural)} values. The shape must be that of this one file."
        )
    return shape[1:]
