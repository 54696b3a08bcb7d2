"""The per-part arrays that the user brings."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.sources.options import is_path
from daskpart.sources.tables.memory import FileColumn, MemoryTable, combine_columns
from daskpart.storage import files

DEFAULT_NAME = "value"
_PART = re.compile(r"(?:part[_-]?)?(\d+)(\.npy)?")

ByPart = dict[int, dict[str, Any]]


def _in_folder(folder: str, name: str) -> ByPart:
    found: ByPart = {}
    for entry in sorted(files.list_names(folder)):
        if match := _PART.fullmatch(entry):
            path, part = files.join(folder, entry), int(match[1])
            if part in found:
                raise InputError(f"{folder} has two entries for part {part}. Remove one.")
            inside = {n[:-4]: files.join(path, n) for n in sorted(files.list_names(path)) if n.endswith(".npy")}
            found[part] = {name: path} if match[2] else inside
    if not any(found.values()):
        raise InputError(
            f"{folder} has no files part0.npy or part0/<name>.npy. Save each part's array with numpy.save, or give "
            "a path with {part} in it."
        )
    return found


def _by_part(values: Any, num_parts: int, name: str) -> ByPart:
    if is_path(values):
        path = files.resolve(values)
        if "{part}" not in path:
            return _in_folder(path, name)
        paths = {part: path.replace("{part}", str(part)) for part in range(num_parts)}
        return {part: {name: own} for part, own in paths.items() if files.exists(own)}
    if isinstance(values, Mapping) and not all(isinstance(key, Integral) for key in values):
        merged: ByPart = {}
        for own_name, own in values.items():
            for part, arrays in _by_part(own, num_parts, own_name).items():
                merged.setdefault(part, {}).update(arrays)
        return merged
    if not isinstance(values, Mapping | Sequence):
        raise InputError(
            f"The values must be a path, or a list or dict with an array for each part, not {type(values).__name__}."
        )
    entries = values.items() if isinstance(values, Mapping) else enumerate(values)
    return {int(part): _named(own, name) for part, own in entries if own is not None}


def _named(values: Any, name: str) -> dict[str, Any]:
    """One part's array, or its columns from a dict, a DataFrame or an Arrow table."""
    if isinstance(values, Mapping):
        return dict(values)
    names = getattr(values, "column_names", getattr(values, "columns", None))
    return {name: values} if names is None else {str(own): values[own] for own in names}


def list_value_files(table: MemoryTable) -> list[str]:
    """Return the files that tasks read for `table`. The driver copies a table that is not portable to scratch."""
    columns = table.columns.values() if table.is_portable else ()
    return [(column.file if isinstance(column, FileColumn) else column).path for column in columns]


def part_tables(values: Any, counts: np.ndarray, what: str) -> dict[int, MemoryTable]:
    """For each part that has rows. `counts` gives the rows of `what`, in the plural, that each part owns."""
    by_part = _by_part(values, len(counts), DEFAULT_NAME)
    if extra := sorted(set(by_part) - set(range(len(counts)))):
        raise InputError(f"There are values for part {extra[0]}, but the output has {len(counts)} parts.")
    tables: dict[int, MemoryTable] = {}
    for part, count in enumerate(counts.tolist()):
        table = combine_columns(f"The values of part {part}", dict(sorted(by_part.get(part, {}).items())))
        if table.num_rows != count:
            found = f"have {table.num_rows:,} rows" if table.columns else "are missing"
            raise InputError(
                f"The values of part {part} {found}, but it owns {count:,} {what}. Give one row for each, in the order "
                "of the part's original IDs, and none for its halo."
            )
        first = next(iter(tables.values()), table)
        if count and table.schema != first.schema:
            sides = (", ".join(f"{f.name}: {f.type}" for f in side.schema) for side in (first, table))
            raise InputError(f"{first.origin} are {next(sides)}, but those of part {part} are {next(sides)}.")
        tables |= {part: table} if count else {}
    return tables
