"""Arrow columns as NumPy arrays, with dtype and shape kept."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.storage.arrow import decoded, is_list, null_mask, plain_type, to_numpy

_DTYPES = {
    pa.float16(): "float16",
    pa.float32(): "float32",
    pa.float64(): "float64",
    pa.date32(): "datetime64[D]",
    pa.date64(): "datetime64[ms]",
}
_SPARK_SPARSE = 0


def is_spark_vector(arrow_type: Any) -> bool:
    return pa.types.is_struct(arrow_type) and [f.name for f in arrow_type] == ["type", "size", "indices", "values"]


def tensor_dtype(arrow_type: Any) -> np.dtype | None:
    """The dtype of a column's values, however deep in lists; None if they are not numbers or times."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return tensor_dtype(arrow_type.storage_type)
    if is_spark_vector(arrow_type):
        return tensor_dtype(arrow_type.field("values").type)
    if is_list(arrow_type) or pa.types.is_dictionary(arrow_type):
        return tensor_dtype(arrow_type.value_type)
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        return np.dtype(str(arrow_type))
    if pa.types.is_timestamp(arrow_type) or pa.types.is_duration(arrow_type):
        return np.dtype(f"{'M' if pa.types.is_timestamp(arrow_type) else 'm'}8[{arrow_type.unit}]")
    return np.dtype(_DTYPES[arrow_type]) if arrow_type in _DTYPES else None


def declared_shape(arrow_type: Any) -> tuple[int | None, ...]:
    """A row's shape, with None for each list whose length only the data tells."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return declared_shape(arrow_type.storage_type)
    if is_spark_vector(arrow_type):
        return (None,)
    if not is_list(arrow_type):
        return ()
    return (getattr(arrow_type, "list_size", None), *declared_shape(arrow_type.value_type))


def stated_shape(arrow_type: Any, stored_shape: tuple[int, ...], where: str) -> tuple[int, ...]:
    """Arrow's tensor type stores each row flat, and its shape apart."""
    if not isinstance(arrow_type, pa.FixedShapeTensorType):
        return stored_shape
    if arrow_type.permutation and arrow_type.permutation != sorted(arrow_type.permutation):
        raise InputError(f"{where} has permuted axes. Save it in row-major order.")
    return tuple(arrow_type.shape)


def _lengths(lists: Any) -> np.ndarray:
    if isinstance(lists, pa.ListArray | pa.LargeListArray):
        return np.diff(to_numpy(lists.offsets))
    return to_numpy(lists.value_lengths())


def _spark_lengths(vectors: Any) -> np.ndarray:
    is_sparse = to_numpy(vectors.field("type")) == _SPARK_SPARSE
    return np.where(is_sparse, to_numpy(vectors.field("size").cast(pa.int64())), _lengths(vectors.field("values")))


def observed_lengths(array: Any) -> list[set[int]]:
    """For each level of lists, the least and the greatest length. Nulls have no say."""
    array = decoded(array)
    if not declared_shape(array.type):
        return []
    if array.null_count:
        array = array.drop_null()
    is_spark = is_spark_vector(array.type)
    lengths = np.empty(0) if len(array) == 0 else _spark_lengths(array) if is_spark else _lengths(array)
    extremes = {int(lengths.min()), int(lengths.max())} if len(lengths) else set()
    return [extremes] if is_spark else [extremes, *observed_lengths(array.flatten())]


@dataclass(frozen=True)
class TensorColumn:
    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    fill: Any = None  # What a null becomes. Without it a null is an error.
    is_id: bool = False

    @classmethod
    def of_ids(cls, name: str, arrow_type: Any) -> TensorColumn:
        dtype = tensor_dtype(arrow_type)
        return cls(name, np.dtype(np.int64) if dtype is None else dtype, (), is_id=True)

    def convert(self, array: Any, origin: str, first_row: int) -> np.ndarray:
        try:
            return self._convert(array, self.row_shape).reshape(len(array), *self.row_shape)
        except _BadRow as bad:
            raise InputError(f"{origin}, row {first_row + bad.row}: column {self.name!r} {bad.problem}") from None

    def _convert(self, array: Any, shape: tuple[int, ...]) -> np.ndarray:
        array = decoded(array)
        if array.null_count:
            return self._with_nulls(array, shape)
        if not shape or len(array) == 0:
            return to_numpy(array, self.dtype).reshape(len(array), *shape)
        if is_spark_vector(array.type):
            return self._densified(array, shape[0])
        if not isinstance(array, pa.FixedSizeListArray):
            _check_lengths(_lengths(array), shape[0])
        try:
            items = self._convert(array.flatten(), shape[1:])
        except _BadRow as bad:
            raise _BadRow(bad.row // shape[0], bad.problem) from None
        return items.reshape(len(array), *shape)

    def _densified(self, vectors: Any, size: int) -> np.ndarray:
        _check_lengths(_spark_lengths(vectors), size)
        is_sparse = to_numpy(vectors.field("type")) == _SPARK_SPARSE
        values, indices = vectors.field("values"), vectors.field("indices")
        counts = _lengths(values)
        if (wrong := _lengths(indices) != np.where(is_sparse, counts, 0)).any():
            raise _BadRow(int(np.argmax(wrong)), "is a vector whose indices do not match its values. Write it again.")
        items, in_sparse = self._convert(values.flatten(), ()), np.repeat(is_sparse, counts)
        rows = np.repeat(np.flatnonzero(is_sparse), counts[is_sparse])
        columns = to_numpy(indices.flatten().cast(pa.int64()))
        if (wrong := (columns < 0) | (columns >= size)).any():
            raise _BadRow(int(rows[np.argmax(wrong)]), f"has an index outside its {size} values. Write it again.")
        result = np.zeros((len(vectors), size), self.dtype)
        result[~is_sparse] = items[~in_sparse].reshape(np.count_nonzero(~is_sparse), size)
        result[rows, columns] = items[in_sparse]
        return result

    def _with_nulls(self, array: Any, shape: tuple[int, ...]) -> np.ndarray:
        nulls = null_mask(array)
        if self.fill is None:
            remedy = "Remove that row." if self.is_id else f"Give a value for it with --fill-null {self.name}=VALUE."
            raise _BadRow(int(np.argmax(nulls)), f"is null, which {self.dtype} cannot hold. {remedy}")
        result = np.full((len(array), *shape), self.fill, self.dtype)
        try:
            result[~nulls] = self._convert(array.drop_null(), shape)
        except _BadRow as bad:
            raise _BadRow(int(np.flatnonzero(~nulls)[bad.row]), bad.problem) from None
        return result


class _BadRow(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def _check_lengths(lengths: np.ndarray, expected: int) -> None:
    if (lengths != expected).any():
        row = int(np.argmax(lengths != expected))
        raise _BadRow(row, f"has {lengths[row]} values, but earlier rows have {expected}. Pad the lists.")


def list_leaf_types(arrow_type: Any) -> list[Any]:
    """Return the types of the scalars in `arrow_type`, which may be nested."""
    arrow_type = plain_type(arrow_type)
    children = [arrow_type.field(index).type for index in range(arrow_type.num_fields)]
    return [leaf for child in children for leaf in list_leaf_types(child)] if children else [arrow_type]


def has_time_zone(arrow_type: Any) -> bool:
    return any(pa.types.is_timestamp(leaf) and leaf.tz is not None for leaf in list_leaf_types(arrow_type))


def null_fill(name: str, dtype: np.dtype, given: Any) -> Any:
    """What a null in this column becomes: the user's value, else NaN or NaT, else nothing."""
    if given is None:
        return {"f": math.nan, "M": "NaT", "m": "NaT"}.get(dtype.kind)
    text = str(given).strip()
    try:
        if dtype.kind == "b":
            return {"0": False, "false": False, "1": True, "true": True}[text.lower()]
        if dtype.kind in "Mm":
            return np.array(int(text) if text.lstrip("-").isdigit() else text, dtype)[()]
        return dtype.type(float(text) if dtype.kind == "f" else int(text))
    except KeyError, ValueError, OverflowError:
        raise InputError(f"--fill-null {name}={given}: the column is {dtype}, which cannot hold that.") from None
