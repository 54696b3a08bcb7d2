"""One file of a table, whatever its format, and the chunks that read its columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.sources.arrow_tensors import TensorColumn
from daskpart.sources.chunks import Chunk
from daskpart.storage.arrow import BATCH_BYTES, cast, text_array


@dataclass(frozen=True)
class TableFile:
    origin: str
    num_rows: int
    schema: Any

    @property
    def entry_points(self) -> Sequence[int] | None:
        return None

    def reader_bytes(self, names: Sequence[str]) -> int:
        return 0

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        """An Arrow array for each name. A caller that cannot tell how wide the rows are gives `batch_bytes` too."""
        raise NotImplementedError

    def type_of(self, name: str) -> Any:
        return self.schema.field(name).type


@dataclass(frozen=True)
class TableChunk(Chunk):
    table: TableFile
    names: tuple[str, ...]

    @property
    def reader_bytes(self) -> int:
        return self.table.reader_bytes(self.names)

    @property
    def entry_points(self) -> Sequence[int] | None:
        return self.table.entry_points


@dataclass(frozen=True)
class TensorColumns(TableChunk):
    """Yields a tuple of NumPy arrays, one for each column."""

    columns: tuple[TensorColumn, ...]

    @classmethod
    def of(cls, table: TableFile, columns: Sequence[TensorColumn]) -> Self:
        return cls(table.origin, table.num_rows, table, tuple(column.name for column in columns), tuple(columns))

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        for arrays in self.table.read(self.names, start, stop, batch_rows):
            yield tuple(c.convert(array, self.origin, start) for c, array in zip(self.columns, arrays, strict=True))
            start += len(arrays[0])


@dataclass(frozen=True)
class TensorRows(TensorColumns):
    """Yields one array. Several columns stand side by side."""

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        if len(self.columns) == 1 and (shape := self.columns[0].row_shape):
            # Arrow takes several times a batch's size to decode lists, and is no quicker on long batches.
            row_bytes = math.prod(shape) * self.columns[0].dtype.itemsize
            batch_rows = max(1, min(batch_rows, BATCH_BYTES // max(1, row_bytes)))
        for arrays in super().read(start, stop, batch_rows):
            if len(arrays) == 1:
                yield arrays[0]
            else:
                yield np.concatenate([array.reshape(len(array), -1).T for array in arrays]).T


def integer_ids(table: TableFile, names: Sequence[str]) -> TensorColumns:
    """The columns as they are, for IDs that are row numbers already."""
    return TensorColumns.of(table, [TensorColumn.of_ids(name, table.type_of(name)) for name in names])


@dataclass(frozen=True)
class ArrowRows(TableChunk):
    """Yields one column as Arrow arrays of a few megabytes."""

    arrow_type: Any  # None for the column's own.
    fill: str | None

    @classmethod
    def of(cls, table: TableFile, name: str, arrow_type: Any, fill: str | None = None) -> Self:
        return cls(table.origin, table.num_rows, table, (name,), arrow_type, fill)

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        for (array,) in self.table.read(self.names, start, stop, batch_rows, BATCH_BYTES):
            if self.arrow_type is not None:
                array = checked_cast(array, self.arrow_type, self.origin, self.names[0])
            yield array if self.fill is None else array.fill_null(text_array([self.fill]).cast(array.type)[0])


def checked_cast(array: Any, arrow_type: Any, origin: str, name: str) -> Any:
    try:
        return cast(array, arrow_type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(
            f"{origin}: column {name!r} is {array.type}, which cannot be read as {arrow_type} ({error}). "
            "Give it one type in all files."
        ) from error
