"""Raw IDs as Arrow arrays, of one of four types: int64, uint64, string or binary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.errors import InputError
from daskpart.sources.chunks import Chunk
from daskpart.sources.features import Column
from daskpart.sources.graph import DenseGraph
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.raw_ids.uuids import UUID_BYTES, format_uuids, normalize_uuids
from daskpart.sources.table_files import TableChunk, TableFile, checked_cast
from daskpart.sources.tables.added_columns import AddedColumns
from daskpart.storage.arrow import BATCH_BYTES, decoded, null_mask, plain_type, to_arrow

KEY_BYTES = 32  # A guess, for sharing out work. Readers cut their batches by the real size.
UUID_KEYS = pa.uuid()
_INT64_DIGITS = 18
_SCAN_ROWS = 1 << 16
_NON_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\udc80-\udcff]")  # Control characters, and bytes that are not UTF-8.

KeyColumn = tuple[TableFile, str]


def can_be_key(arrow_type: Any) -> bool:
    kind = plain_type(arrow_type)
    is_whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)
    return is_whole or pa.types.is_fixed_size_binary(kind) or kind in (pa.string(), pa.binary(), pa.null())


def key_type(node_columns: Sequence[KeyColumn], edge_columns: Sequence[KeyColumn]) -> Any:
    """Integers if all of a node type's columns are, whatever their widths. Else 7 is read as "7".

    `UUID_KEYS` if binary UUIDs meet text. `get_storage_type` gives the type of the converted keys.
    """
    columns = [(file, name) for file, name in (*node_columns, *edge_columns) if file.num_rows]
    validate_key_columns(columns)
    types = {plain_type(file.type_of(name)) for file, name in columns} - {pa.null()}
    if any(map(_is_binary, types)):
        return UUID_KEYS if not all(map(_is_binary, types)) and _has_binary_uuids(columns) else pa.binary()
    if pa.string() in types:
        return pa.string()
    bounds = [bound for file, name in columns for bound in _find_decimal_bounds(file, name)]
    if bounds and not -(2**63) <= min(bounds) <= max(bounds) < 2**63:
        return pa.uint64() if min(bounds) >= 0 and max(bounds) < 2**64 else pa.string()
    node_types = {plain_type(file.type_of(name)) for file, name in node_columns if file.num_rows}
    return pa.uint64() if pa.uint64() in (node_types or types) else pa.int64()


def select_lookup_type(node_type: Any, columns: Sequence[KeyColumn]) -> Any:
    """Return the type, for `convert_keys`, with which `columns` are looked up among raw IDs of `node_type`."""
    return UUID_KEYS if node_type == pa.string() and _has_binary_uuids(columns) else node_type


def get_storage_type(arrow_type: Any) -> Any:
    """Return the type of the keys that `convert_keys` gives for a result of `key_type`."""
    return pa.string() if arrow_type == UUID_KEYS else arrow_type


def validate_key_columns(columns: Sequence[KeyColumn], hint: str = "") -> None:
    hint = hint or "Export it as one of those, or name the right column with --id-column, --src-column or --dst-column."
    for file, name in columns:
        if file.num_rows and not can_be_key(file.type_of(name)):
            reason = ": a float cannot hold every integer" if pa.types.is_floating(file.type_of(name)) else ""
            raise InputError(
                f"{file.origin}: column {name!r} is {file.type_of(name)}, but IDs are integers or strings"
                f"{reason}. {hint}"
            )


def _is_binary(arrow_type: Any) -> bool:
    return arrow_type == pa.binary() or pa.types.is_fixed_size_binary(arrow_type)


def _read_non_null(file: TableFile, name: str) -> Iterator[Any]:
    for (array,) in file.read([name], 0, file.num_rows, _SCAN_ROWS, BATCH_BYTES):
        if len(values := decoded(array).drop_null()):
            yield values


def _is_text(value: bytes) -> bool:
    return _NON_TEXT.search(value.decode(errors="surrogateescape")) is None


def _has_binary_uuids(columns: Sequence[KeyColumn]) -> bool:
    return any(_is_binary(plain_type(file.type_of(name))) and _holds_uuids(file, name) for file, name in columns)


def _holds_uuids(file: TableFile, name: str) -> bool:
    """Tell binary UUIDs from text that was written without a string type. Other bytes cannot be joined to text."""
    if file.type_of(name) == pa.uuid():
        return True
    sample = [value for values in islice(_read_non_null(file, name), 1) for value in values.to_pylist()]
    if all(map(_is_text, sample)):
        return False
    if any(len(value) != UUID_BYTES for value in sample):
        raise InputError(
            f"{file.origin}: column {name!r} holds bytes that are neither text nor UUIDs, but other ID columns of its "
            "node type hold text or integers, so no ID would match. Export them all with one type, such as hex strings."
        )
    return True


def _find_decimal_bounds(file: TableFile, name: str) -> Sequence[int]:
    """Return values that include the extremes of a decimal column, if it is wide enough to exceed int64."""
    arrow_type = plain_type(file.type_of(name))
    if not pa.types.is_decimal(arrow_type) or arrow_type.precision <= _INT64_DIGITS:
        return ()
    stored = file.inner if isinstance(file, AddedColumns) else file
    if isinstance(stored, ParquetChunk) and name in stored.extremes:  # If they are wrong, the checked cast fails.
        return stored.extremes[name]
    return [int(bound) for values in _read_non_null(file, name) for bound in pc.min_max(values).as_py().values()]


def convert_keys(array: Any, arrow_type: Any, origin: str, name: str) -> Any:
    """Convert values of the column `name` for `arrow_type`, a result of `key_type`."""
    is_binary = _is_binary(plain_type(array.type))
    if arrow_type == UUID_KEYS:
        if is_binary:
            return format_uuids(checked_cast(array, pa.binary(UUID_BYTES), origin, name))
        keys, invalid = normalize_uuids(checked_cast(array, pa.string(), origin, name))
        if len(invalid):
            raise InputError(
                f"{origin}: the ID {shown(invalid[0])} in column {name!r} is not a UUID, but another ID column of its "
                "node type holds UUIDs as 16 bytes. Export all of them as strings."
            )
        return keys
    if arrow_type == pa.binary() and not is_binary:
        array = checked_cast(array, pa.string(), origin, name)
    return checked_cast(array, arrow_type, origin, name)


@dataclass(frozen=True)
class KeyRows(TableChunk):
    """Yields a tuple of Arrow arrays, one for each column."""

    key_types: tuple[Any, ...]
    allows_nulls: bool = False

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        for arrays in self.table.read(self.names, start, stop, batch_rows, BATCH_BYTES):
            yield tuple(self._keys(*entry, start) for entry in zip(arrays, self.names, self.key_types, strict=True))
            start += len(arrays[0])

    def _keys(self, array: Any, name: str, arrow_type: Any, first_row: int) -> Any:
        keys = convert_keys(array, arrow_type, self.origin, name)
        if keys.null_count and not self.allows_nulls:
            row = first_row + int(np.argmax(null_mask(keys)))
            remedy = "Remove that row" + (", or pass --drop-dangling." if len(self.names) == 2 else ".")
            raise InputError(f"{self.origin}, row {row}: the ID in column {name!r} is missing. {remedy}")
        return keys


@dataclass(frozen=True)
class NodeKeyRows(KeyRows):
    """Yields the one column by itself."""

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        return (keys for (keys,) in super().read(start, stop, batch_rows))


@dataclass(frozen=True)
class CountedKeys(Chunk):
    """The IDs from 0 on."""

    arrow_type: Any

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        for first in range(start, stop, batch_rows):
            yield to_arrow(np.arange(first, min(stop, first + batch_rows))).cast(get_storage_type(self.arrow_type))


def raw_id_column(graph: DenseGraph, ntype: int) -> Column:
    counted = Column(pa.int64(), (CountedKeys("the input IDs", graph.num_nodes[ntype], pa.int64()),))
    return graph.raw_ids.get(ntype, counted)


def shown(key: Any) -> str:
    """An Arrow scalar, for a message."""
    text = repr(key.as_py())
    return text if len(text) <= 100 else f"{text[:100]}..."
