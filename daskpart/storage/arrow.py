"""Arrow arrays to and from NumPy, and their sizes. Arrow's own conversions would import pandas."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

# What one batch of variable-width rows aims at. It suits the least budget, and the processor's cache.
BATCH_BYTES = 2 << 20

# What a task that works on Arrow data takes besides: freed memory that Arrow's allocator keeps, and more kernels.
ARROW_WORK_BYTES = 48 << 20

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def is_list(arrow_type: Any) -> bool:
    return isinstance(arrow_type, _LISTS) and not pa.types.is_map(arrow_type)


def is_bytes(arrow_type: Any) -> bool:
    return arrow_type in (pa.string(), pa.binary())


def plain_type(arrow_type: Any) -> Any:
    """One spelling of each logical type, whichever tool wrote it."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return plain_type(arrow_type.storage_type)
    if pa.types.is_dictionary(arrow_type):
        return plain_type(arrow_type.value_type)
    if is_list(arrow_type):
        return pa.list_(plain_type(arrow_type.value_type))
    if pa.types.is_map(arrow_type):
        return pa.map_(plain_type(arrow_type.key_type), plain_type(arrow_type.item_type))
    if pa.types.is_struct(arrow_type):
        return pa.struct([(field.name, plain_type(field.type)) for field in arrow_type])
    return _PLAIN.get(arrow_type, arrow_type)


def decoded(array: Any) -> Any:
    """Without an extension type or a dictionary around it."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary.cast(plain_type(array.type)).take(array.indices)
    return array


def cast(array: Any, arrow_type: Any) -> Any:
    array = decoded(array)
    return array if array.type == arrow_type else array.cast(arrow_type)


def to_numpy(array: Any, dtype: Any = None) -> np.ndarray:
    """A view of the values, with anything at all where there are nulls."""
    dtype = np.dtype(str(array.type) if dtype is None else dtype)
    if len(array) == 0:
        return np.empty(0, dtype)
    data, stop = array.buffers()[1], array.offset + len(array)
    if dtype == np.bool_:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")[array.offset :].view(dtype)
    if pa.types.is_date32(array.type):
        return np.frombuffer(data, np.int32, stop)[array.offset :].astype(dtype)
    return np.frombuffer(data, dtype, stop)[array.offset :]


def null_mask(array: Any) -> np.ndarray:
    return to_numpy(array.is_null())


def to_arrow(rows: np.ndarray) -> Any:
    """Rows of numbers or times. Each further axis becomes a fixed-size list."""
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))
    if rows.ndim > 1:
        items = to_arrow(rows.reshape(math.prod(rows.shape[:2]), *rows.shape[2:]))
        return pa.Array.from_buffers(pa.list_(items.type, rows.shape[1]), len(rows), [None], children=[items])
    arrow_type, valid = pa.from_numpy_dtype(rows.dtype), None
    if rows.dtype.kind in "Mm":
        valid = pa.py_buffer(np.packbits(~np.isnat(rows), bitorder="little"))
        data = rows.view(np.int64).astype(f"i{arrow_type.byte_width}", copy=False)
    else:
        data = np.packbits(rows, bitorder="little") if rows.dtype == np.bool_ else rows
    return pa.Array.from_buffers(arrow_type, len(rows), [valid, pa.py_buffer(data)])


def text_array(values: Iterable[str]) -> Any:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def value_offsets(array: Any) -> np.ndarray:
    """Where each row of a plain string, binary, list or map array starts, and where the last one ends."""
    if len(array) == 0:
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def row_sizes(array: Any) -> np.ndarray:
    """About how many bytes each row takes. It depends on the row's value alone."""
    arrow_type = array.type
    if is_bytes(arrow_type):
        sizes = np.diff(value_offsets(array)).astype(np.int64)
    elif pa.types.is_fixed_size_list(arrow_type):
        items = array.values.slice(array.offset * arrow_type.list_size, len(array) * arrow_type.list_size)
        sizes = _summed(items, np.arange(len(array) + 1) * arrow_type.list_size)
    elif pa.types.is_list(arrow_type) or pa.types.is_map(arrow_type):
        offsets = value_offsets(array)
        sizes = _summed(array.values.slice(offsets[0], offsets[-1] - offsets[0]), offsets - offsets[0])
    elif pa.types.is_struct(arrow_type):
        sizes = sum(map(row_sizes, array.flatten()), np.zeros(len(array), np.int64))
    else:
        return np.full(len(array), _fixed_size(arrow_type), np.int64)
    return 4 + (np.where(null_mask(array), 0, sizes) if array.null_count else sizes)


def _fixed_size(arrow_type: Any) -> int:
    return 1 if arrow_type in (pa.null(), pa.bool_()) else arrow_type.byte_width


def _summed(items: Any, offsets: np.ndarray) -> np.ndarray:
    if pa.types.is_primitive(items.type):
        return np.diff(offsets).astype(np.int64) * _fixed_size(items.type)
    return np.diff(np.concatenate([[0], np.cumsum(row_sizes(items))])[offsets])


def concatenated(batches: list[Any]) -> Any:
    """Of arrays, or of record batches."""
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], pa.Array):
        return pa.concat_arrays(batches)
    columns = [pa.concat_arrays(arrays) for arrays in zip(*(batch.columns for batch in batches), strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=batches[0].schema)


def joined_up_to(batches: Iterable[Any], num_bytes: int) -> Iterator[Any]:
    """Small arrays or record batches, joined until they have `num_bytes`."""
    waiting, filled = [], 0
    for batch in batches:
        waiting.append(batch)
        filled += batch.nbytes
        if filled >= num_bytes:
            whole, waiting, filled = concatenated(waiting), [], 0
            yield whole
    if waiting:
        yield concatenated(waiting)
