"""Whether a text table's first row is its header, and what its columns are where it has none."""

import re
from collections.abc import Sequence

from daskpart.errors import InputError
from daskpart.sources.text.layout import IsHeader, Sample, is_number

_ODD_MARK = re.compile(r"^\d|^[.()-]|[^\w .()-]")  # Rare in the name of a column.
_NO_NAME = re.compile(r"\W*|[-+]?inf(inity)?", re.IGNORECASE)
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "\\N", "<NA>", "#NA", "Null", "NAN")


def _stem(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_numeric(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    return bool(present) and all(map(is_number, present))


def _looks_like_id(word: str, below: set[str]) -> bool:
    """`/m/01` does among others with slashes; `user/name` above `ann` does not."""
    marks = _ODD_MARK.findall(word)
    return any(mark.isdigit() or not below or any(mark in cell for cell in below) for mark in marks)


def has_header(sample: Sample, num_keys: int, is_header: IsHeader) -> bool:
    """Raises where the evidence points both ways, or neither."""
    first, body = sample.rows[0].cells, [row.cells for row in sample.rows[1:] if row.cells != sample.rows[0].cells]
    used = [i for i in range(len(first)) if first[i] or any(row[i] for row in body)]
    keys = used[: 3 if num_keys == 2 else num_keys]
    below = {row[i] for row in body for i in keys}
    stems = set(map(_stem, below))
    words = [first[i] for i in keys if first[i] not in MISSING and not is_number(first[i])]
    recurs = any(word in below or (_stem(word) != word and _stem(word) in stems) for word in words)
    named = [i for i in used if not (first[i] in MISSING or is_number(first[i]) or _NO_NAME.fullmatch(first[i]))]
    names_numbers = any(_is_numeric([row[i] for row in body]) for i in named)
    has_number_key = any(is_number(first[i]) for i in used[:num_keys])
    if is_header(first):
        if names_numbers or not recurs:
            return True
    elif names_numbers:
        if not has_number_key and not recurs:
            return True
    elif first[:3] in (["0", "1"], ["0", "1", "2"], ["", "0", "1"]) and _looks_like_positions(first, body):
        pass
    elif recurs or any(map(is_number, first)) or any(_looks_like_id(word, below) for word in words):
        return False
    line = sample.rows[0].line
    raise InputError(
        f"{sample.path}, line {line.number}: {line.text.strip()[:80]!r} may be a header or a row. "
        "Say which, with --header or --no-header."
    )


def _looks_like_positions(first: list[str], body: list[list[str]]) -> bool:
    """pandas numbers the columns that have no names. Above anything but whole numbers, that is no row."""
    columns = list(zip(*body, strict=True))[:3]
    return not first[0] or any(not any(cell.lstrip("-").isdigit() for cell in column) for column in columns)
