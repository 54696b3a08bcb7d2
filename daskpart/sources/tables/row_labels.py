"""Decides what the index of a pandas column says about the order of its rows."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskpart.errors import InputError


def get_index(values: Any) -> Any:
    """Return the index of a Series or DataFrame, and None for other values."""
    pandas = sys.modules.get("pandas")
    return values.index if pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame) else None


def is_default_index(index: Any) -> bool:
    """Return whether `index` is an unnamed 0, 1, 2, ..., or empty."""
    import pandas as pd

    return not len(index) or (is_unnamed_integer_index(index) and index.equals(pd.RangeIndex(len(index))))


def get_row_labels(values: Any) -> Any:
    """Return the pandas index of `values`, or None if it has none or the default one."""
    index = get_index(values)
    return None if index is None or is_default_index(index) else index


def is_unnamed_integer_index(index: Any) -> bool:
    """Such an index may be a mere leftover of filtering or sorting."""
    return index.name is None and index.dtype.kind in "iu"


def is_reordering(labels: Any, other: Any) -> bool:
    return len(labels) == len(other) and not labels.equals(other) and bool(labels.isin(other).all())


def find_shared_labels(origin: str, columns: Mapping[str, Any]) -> Any:
    """Return the row labels that every one of `columns` has, or None.

    Columns are combined by position. Raise InputError if the labels of one contradict that.
    """
    labeled = {name: labels for name, values in columns.items() if (labels := get_row_labels(values)) is not None}
    if not labeled:
        return None
    first = next(iter(labeled.values()))
    if len(labeled) == len(columns) and all(map(first.equals, labeled.values())):
        return first
    import pandas as pd

    vectors = {
        name: pd.Index(np.asarray(values), tupleize_cols=False)
        for name, values in columns.items()
        if _is_key_vector(values)
    }
    indexes = [index for index in map(get_index, columns.values()) if index is not None]
    for name, labels in labeled.items():
        levels = map(labels.get_level_values, range(labels.nlevels))
        if any(level.equals(vector) for level in levels for vector in vectors.values()):
            continue
        others = [vector for key, vector in vectors.items() if key not in labeled or not labels.equals(labeled[key])]
        may_hold_ids = not is_unnamed_integer_index(labels) and labels.dtype.kind not in "Mm"
        if may_hold_ids or any(is_reordering(labels, other) for other in (*others, *indexes)):
            raise InputError(
                f"{origin}: {name!r} has a pandas index that does not match the other columns, so its rows may be in "
                "another order. Align it with .reindex(...), or pass its .to_numpy() to combine the rows by position."
            )
    return first if all(map(first.equals, labeled.values())) and is_unnamed_integer_index(first) else None


def _is_key_vector(values: Any) -> bool:
    """Return whether `values` is one-dimensional, in memory, and possibly of integers or strings."""
    if isinstance(values, list | tuple | range):
        return len(values) > 0 and np.ndim(values[0]) == 0
    is_vector = hasattr(values, "__array__") and len(getattr(values, "shape", (0,))) == 1
    return is_vector and getattr(getattr(values, "dtype", None), "kind", "O") not in "bf"
