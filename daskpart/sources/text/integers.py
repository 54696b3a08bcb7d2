"""Text files that hold only row numbers: DGL's edge chunks and assignments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.sources.options import TableOptions
from daskpart.sources.text.layout import is_number, sample_text
from daskpart.sources.text.reader import TextRows
from daskpart.sources.text.values import whole_numbers
from daskpart.storage.arrow import to_numpy

_BLOCK_BYTES = 512 << 10


def _has_no_number(cells: list[str]) -> bool:
    return all(cells) and not any(map(is_number, cells))


def read_integers(path: str, names: tuple[str, ...]) -> Iterator[np.ndarray]:
    """A file with one integer for each of `names` on a line, as (rows, len(names)) batches."""
    if (sample := sample_text(path, TableOptions(comment="#%"), lambda cells: False)) is None:
        return
    rows = sample.rows
    while rows and _has_no_number(rows[0].cells) and len(sample.rows) - len(rows) < 3:  # A title, then a header.
        rows = rows[1:]
    remedy = f"Each line must hold only the {' and the '.join(names)}, as integers."
    if sample.dialect.width != len(names):
        raise InputError(f"{path}, line {sample.rows[0].line.number}: it has {sample.dialect.width} fields. {remedy}")
    row = 0
    for columns in TextRows(path, sample.dialect, rows[0].line).read(_BLOCK_BYTES, _BLOCK_BYTES * 2) if rows else ():
        numbers = [whole_numbers(strings) for strings in columns]
        for name, strings, found in zip(names, columns, numbers, strict=True):
            if found is None or found.null_count:
                bad = _first_bad_row(strings)
                raise InputError(f"{path}, row {row + bad}: the {name} is {strings[bad].as_py() or ''!r}. {remedy}")
        yield np.column_stack([to_numpy(found) for found in numbers])
        row += len(columns[0])


def _first_bad_row(strings: Any) -> int:
    good, bad = 0, len(strings)
    while bad - good > 1:
        middle = (good + bad) // 2
        found = whole_numbers(strings[good:middle])
        good, bad = (good, middle) if found is None or found.null_count else (middle, bad)
    return good
