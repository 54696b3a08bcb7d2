"""What pandas and Dask leave of a frame's index."""

import re
from typing import Any

import pyarrow as pa

from daskpart.storage.arrow import plain_type

UNNAMED_INDEX = "__index_level_0__"
# An index without a name is a leftover of filtering, not data.
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")


def is_unnamed_index(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def data_names(schema: Any) -> list[str]:
    return [name for name in schema.names if not is_unnamed_index(name)]


def _indexes(schema: Any) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def named_indexes(schema: Any) -> list[str]:
    names = [entry if isinstance(entry, str) else entry.get("name") for entry in _indexes(schema)]
    return [name for name in names if name in schema.names and not is_unnamed_index(name)]


def label_indexes(schema: Any) -> list[str]:
    """Without a name, but of strings, which filtering does not leave."""
    stored = [entry for entry in _indexes(schema) if entry in schema.names and is_unnamed_index(entry)]
    return [name for name in stored if plain_type(schema.field(name).type) == pa.string()]


def range_indexes(schema: Any) -> dict[str, range]:
    """pandas stores evenly spaced labels as three numbers, and writes no column for them."""
    found = {}
    for entry in _indexes(schema):
        if isinstance(entry, dict) and (entry.get("name") is not None or (entry["start"], entry["step"]) != (0, 1)):
            name = UNNAMED_INDEX if entry.get("name") is None else str(entry["name"])
            found[name] = range(entry["start"], entry["stop"], entry["step"])
    return {name: labels for name, labels in found.items() if name not in schema.names}
