"""Tables and arrays that the caller holds, read a slice at a time."""

import math
import mmap
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.sources.options import is_path
from daskpart.sources.table_files import TableFile
from daskpart.sources.tables.row_labels import find_shared_labels, get_row_labels
from daskpart.storage import files
from daskpart.storage.arrow import to_arrow
from daskpart.storage.npy import ArrayFile

_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def is_from(value: Any, package: str) -> bool:
    """Whether it is one of that library's objects, without importing the library."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


@dataclass(frozen=True)
class FileColumn:
    """One column of a two-dimensional .npy file."""

    file: ArrayFile
    index: int

    def __len__(self) -> int:
        return len(self.file)


@dataclass(frozen=True)
class MemoryTable(TableFile):
    columns: Mapping[str, Any]  # Arrow arrays, .npy files, or anything that slices to NumPy arrays.
    row_labels: Any = None  # The pandas index that the rows came with, unless it is the default one.
    row_order: np.ndarray | None = None  # For each row, its index in `columns`. Only for columns in memory.

    @property
    def is_portable(self) -> bool:
        """Whether a worker on another host can read it."""
        return all(isinstance(column, ArrayFile | FileColumn) for column in self.columns.values())

    def row_bytes(self, names: Sequence[str]) -> int:
        return sum(_row_bytes(self.columns[name]) for name in names)

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        columns = [self.columns[name] for name in names]
        if batch_bytes:
            batch_rows = max(1, min(batch_rows, batch_bytes // max(1, self.row_bytes(names))))
        for first in range(start, stop, batch_rows):
            last = min(stop, first + batch_rows)
            if self.row_order is None:
                yield [_rows(column, first, last) for column in columns]
            else:
                yield [_rows(_take_rows(column, self.row_order[first:last]), 0, last - first) for column in columns]

    def reorder(self, row_order: np.ndarray) -> MemoryTable:
        """Return the same table with row `row_order[i]` as row i."""
        # Arrow would concatenate a column's chunks for each batch.
        columns = {
            name: pa.chunked_array([_rows(column, 0, len(column))]) if isinstance(column, pa.ChunkedArray) else column
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, row_labels=None, row_order=row_order)


def _take_rows(column: Any, indexes: np.ndarray) -> Any:
    return column.take(to_arrow(indexes)) if isinstance(column, pa.ChunkedArray) else column[indexes]


def _row_bytes(column: Any) -> int:
    if isinstance(column, pa.ChunkedArray):
        return 1 + column.nbytes // max(1, len(column))
    array = column.file if isinstance(column, FileColumn) else column
    return math.prod(array.shape[1:]) * array.dtype.itemsize


def _rows(column: Any, start: int, stop: int) -> Any:
    if isinstance(column, pa.ChunkedArray):
        rows = column[start:stop]
        return rows.chunk(0) if rows.num_chunks == 1 else rows.combine_chunks()
    if isinstance(column, FileColumn):
        return _from_file(column.file.read(start, stop)[:, column.index])
    if isinstance(column, ArrayFile):
        return _from_file(column.read(start, stop))
    if (mapping := _file_mapping(column)) is None:
        return to_arrow(np.asarray(column[start:stop]))
    rows = np.array(column[start:stop], order="C")
    mapping.madvise(mmap.MADV_DONTNEED)  # Mapped pages count as resident memory.
    return to_arrow(rows)


def _from_file(rows: np.ndarray) -> Any:
    if rows.dtype.kind not in "US":
        return to_arrow(rows)
    return pa.array(rows.tolist(), pa.string() if rows.dtype.kind == "U" else pa.binary())


def _file_mapping(array: Any) -> mmap.mmap | None:
    """A copy-on-write map is left alone: letting its pages go would undo the caller's changes."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return None if array.mode == "c" else array.base
        array = array.base
    return None


def as_array(values: Any, what: str) -> Any:
    """A torch tensor or a .npy path in a form that can be sliced; anything else as it is."""
    if is_path(values):
        path = files.resolve(values)
        if not files.exists(path):
            raise InputError(f"{what}: {path} does not exist.")
        return ArrayFile.from_npy(path)
    if (torch := sys.modules.get("torch")) is not None and isinstance(values, torch.Tensor):
        try:
            return values.detach().cpu().as_subclass(torch.Tensor).numpy(force=True)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{what} has no NumPy form ({error}). Make it a dense tensor of a NumPy dtype, with .to_dense(), "
                ".dequantize() or .float()."
            ) from error
    return values


def _convert_frame_to_matrix(frame: Any, what: str) -> np.ndarray:
    """pandas promotes 64-bit integers to float64 beside floats, or beside integers of the other signedness."""
    matrix = frame.to_numpy()
    for name, column in frame.items() if matrix.dtype.kind == "f" else ():
        if column.dtype.kind in "iu" and ((column > 2**53) | (column < -(2**53))).any():
            raise InputError(
                f"{what}: column {name!r} has integers beyond 2^53, which a {matrix.dtype} matrix would round. "
                "Pass that column as a feature of its own."
            )
    return matrix


def _column(values: Any, what: str) -> tuple[Any, Any]:
    """And its Arrow type."""
    values = as_array(values, what)
    if is_from(values, "pandas") and values.ndim == 2:
        values = _convert_frame_to_matrix(values, what)
    if is_from(values, "scipy"):
        raise InputError(f"{what} is a sparse matrix. Pass its .toarray().")
    if is_from(values, "dask") and hasattr(values, "divisions"):
        raise InputError(f"{what} is a Dask Series or DataFrame. Make it a column of a table, or pass its .compute().")
    if getattr(values, "ndim", None) == 0:
        raise InputError(f"{what} is a scalar, but a column has one value for each row.")
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked values. Fill them, or pass an Arrow array with nulls.")
    try:
        if isinstance(values, FileColumn):
            return values, pa.from_numpy_dtype(values.file.dtype.newbyteorder("="))
        dtype, is_series = getattr(values, "dtype", None), is_from(values, "pandas")
        if isinstance(values, ArrayFile) and len(values.shape) == 1:
            return values, _from_file(np.empty(0, values.dtype)).type
        if isinstance(values, ArrayFile) or (isinstance(dtype, np.dtype) and dtype.kind in "biufMm" and not is_series):
            return values, to_arrow(np.empty((0, *values.shape[1:]), values.dtype)).type
        if not isinstance(values, pa.ChunkedArray):
            values = pa.chunked_array([pa.array(values)] if is_series or not is_from(values, "polars") else values)
        return values, values.type
    except _CONVERSION_ERRORS as error:
        raise InputError(f"{what} cannot be read as a column: {error}. Give all its values one type.") from error


def array_table(origin: str, arrays: Mapping[str, Any], num_rows: int | None = None) -> MemoryTable:
    """Columns that share a pandas index are read as the DataFrame of them is: the index may hold the IDs."""
    table = combine_columns(origin, arrays, num_rows)
    labels = table.row_labels
    if labels is None or num_rows is not None:
        return table
    index = frame_table(origin, labels.to_series().to_frame().iloc[:, :0], keep_index=True)
    fields = [field for field in index.schema if field.name not in table.columns]
    schema = pa.schema([*table.schema, *fields], index.schema.metadata)
    return replace(table, schema=schema, columns={**index.columns, **table.columns})


def combine_columns(origin: str, arrays: Mapping[str, Any], num_rows: int | None = None) -> MemoryTable:
    """Combine `arrays` by position. A pandas index does not become a column."""
    columns, fields = {}, []
    for name, values in arrays.items():
        columns[str(name)], arrow_type = _column(values, f"{origin}: {name!r}")
        fields.append((str(name), arrow_type))
        found = len(columns[str(name)])
        if num_rows not in (None, found):
            raise InputError(f"{origin}: {name!r} has {found:,} rows, where {num_rows:,} belong.")
        num_rows = found
    return MemoryTable(origin, num_rows or 0, pa.schema(fields), columns, find_shared_labels(origin, arrays))


def frame_table(origin: str, frame: Any, keep_index: bool = False) -> MemoryTable:
    """From pandas, or from anything that hands out Arrow tables, such as Polars and DuckDB."""
    try:
        if is_from(frame, "pandas"):
            preserved = keep_index or any(name is not None for name in frame.index.names) or None
            table = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=preserved, nthreads=1)
        else:
            table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except _CONVERSION_ERRORS as error:
        raise InputError(f"{origin} cannot be read as a table: {error}. Give each column one type.") from error
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return MemoryTable(origin, table.num_rows, table.schema, columns, get_row_labels(frame))


def _listed_pairs(origin: str, pairs: Sequence[Any]) -> MemoryTable:
    """The shapes of an array, spelled as lists."""
    lengths = {len(own) if hasattr(own, "__len__") and not isinstance(own, str | bytes) else None for own in pairs}
    if lengths <= {2}:
        return array_table(origin, {"src": [pair[0] for pair in pairs], "dst": [pair[1] for pair in pairs]})
    if len(pairs) == 2 and None not in lengths and not any(isinstance(own, tuple) for own in pairs):
        return pair_table(origin, tuple(pairs))
    raise InputError(
        f"{origin} must be (sources, destinations) or a list of pairs. For relations or weights, give a DataFrame or "
        "a dict of columns."
    )


def pair_table(origin: str, pairs: Any) -> MemoryTable:
    """From (sources, destinations), or from one array of shape (edges, 2) or (2, edges)."""
    pairs = as_array(pairs, origin)
    if isinstance(pairs, tuple) and len(pairs) == 2:
        return combine_columns(origin, {"src": pairs[0], "dst": pairs[1]})
    if not hasattr(pairs, "shape"):
        return _listed_pairs(origin, pairs)
    if is_from(pairs, "scipy"):
        raise InputError(f"{origin} is a sparse matrix. Pass its entries as (sources, destinations): matrix.nonzero().")
    if len(pairs.shape) != 2 or 2 not in pairs.shape:
        raise InputError(f"{origin} has the shape {pairs.shape}, but edges are (edges, 2) or (2, edges).")
    if isinstance(pairs, ArrayFile):
        if pairs.shape[1] != 2:
            pairs = ArrayFile(pairs.path, pairs.dtype, pairs.shape[::-1], pairs.offset, not pairs.column_major)
        return array_table(origin, {"src": FileColumn(pairs, 0), "dst": FileColumn(pairs, 1)})
    if pairs.shape == (2, 2) and pairs[0, 1] != pairs[1, 0]:
        raise InputError(f"{origin} is 2 by 2, so its edges may be rows or columns. Pass (sources, destinations).")
    return pair_table(origin, tuple(pairs.T if pairs.shape[1] == 2 else pairs))
