"""Columns that a file does not store: the values in its Hive path, and a pandas range index."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.sources.table_files import TableFile
from daskpart.sources.tables.listing import Listed
from daskpart.sources.text.values import plain_integers
from daskpart.storage.arrow import text_array, to_arrow


@dataclass(frozen=True)
class AddedColumns(TableFile):
    inner: TableFile
    added: Mapping[str, Any]  # An Arrow array of one value, or a range.

    @property
    def entry_points(self) -> Sequence[int] | None:
        return self.inner.entry_points

    def reader_bytes(self, names: Sequence[str]) -> int:
        return self.inner.reader_bytes([name for name in names if name not in self.added])

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        stored = [name for name in names if name not in self.added]
        batches = self.inner.read(stored, start, stop, batch_rows, batch_bytes)
        while start < stop:
            own = dict(zip(stored, next(batches), strict=True)) if stored else {}
            count = len(own[stored[0]]) if stored else min(batch_rows, stop - start)
            yield [own[name] if name in own else _rows(self.added[name], start, count) for name in names]
            start += count


def _rows(values: Any, start: int, count: int) -> Any:
    if isinstance(values, range):
        return to_arrow(values.start + values.step * np.arange(start, start + count))
    return pa.repeat(values[0], count)


def with_columns(file: TableFile, added: Mapping[str, Any]) -> TableFile:
    """A column that the file has too is read from the file."""
    added = {name: values for name, values in added.items() if name not in file.schema.names}
    schema = file.schema
    for name, values in added.items():
        schema = schema.append(pa.field(name, pa.int64() if isinstance(values, range) else values.type))
    return AddedColumns(file.origin, file.num_rows, schema, file, added) if added else file


def partition_values(listed: Sequence[Listed]) -> dict[str, dict[str, Any]]:
    """For each path. A column is of integers, or of booleans, if all its values are."""
    result: dict[str, dict[str, Any]] = {entry.path: {} for entry in listed}
    for name in dict.fromkeys(name for entry in listed for name in entry.partition):
        texts = {entry.path: entry.partition[name] for entry in listed if name in entry.partition}
        strings = text_array(text or "" for text in texts.values())
        integers = None if "" in texts.values() else plain_integers(strings)
        values = strings if integers is None else integers
        if {text.lower() for text in texts.values() if text is not None} in ({"true"}, {"false"}, {"true", "false"}):
            values = to_arrow(np.array([(text or "").lower() == "true" for text in texts.values()]))
        for row, (path, text) in enumerate(texts.items()):
            result[path][name] = pa.nulls(1, values.type) if text is None else values.take(to_arrow(np.array([row])))
    return result
