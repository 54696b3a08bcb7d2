"""Detects rows that have the width of the table but are not data: footers, further headers and placeholders."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskpart.errors import InputError
from daskpart.sources import key_names
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.table_files import TableFile
from daskpart.sources.text.header import MISSING
from daskpart.storage.arrow import text_array, to_numpy

_BATCH_ROWS = 1 << 14
# With more rows of words than this, a file's IDs are a mix of integers and words.
_MAX_WORD_ROWS = 3
# From this many rows on, a capitalized word in only the last rows is unlikely to be an ID.
_MIN_CONCLUSIVE_ROWS = 16
_SUMMARY = re.compile(r"\W*((grand |sub)?totals?|sum|count|rows|\d+ (rows?|records?)\b.*)\W*( [\d.,]+)?", re.IGNORECASE)
_DATA_TYPE = re.compile(r"(u|big)?int(eger|\d*)|long", re.IGNORECASE)
_HEADER_NAMES = (*key_names.SOURCE, *key_names.DESTINATION, *key_names.NODE_ID)


class _WordRow(NamedTuple):
    number: int  # From 0.
    cells: list[str]  # Of the ID columns.
    words: list[str]  # The cells that are neither integers nor null.


def _find_word_rows(file: TableFile, id_columns: Sequence[str]) -> list[_WordRow] | None:
    """Return the rows in which an ID is not an integer, or None as soon as there are more than _MAX_WORD_ROWS."""
    rows: list[_WordRow] = []
    start = 0
    for batch in file.read(id_columns, 0, file.num_rows, _BATCH_ROWS):
        columns = [column.cast(pa.string()) for column in batch]
        words: dict[int, list[str]] = {}
        for column in columns:
            is_word = pc.and_not(
                pc.match_substring_regex(column, r"[^-+\d]|^\D+$"), pc.is_in(column, text_array(MISSING))
            )
            for index in to_numpy(pc.indices_nonzero(is_word))[: _MAX_WORD_ROWS + 1].tolist():
                words.setdefault(index, []).append(column[index].as_py())
        rows += [_WordRow(start + i, [column[i].as_py() or "" for column in columns], words[i]) for i in sorted(words)]
        if len(rows) > _MAX_WORD_ROWS:
            return None
        start += len(columns[0])
    return rows if len(rows) < file.num_rows else None


def _report_footer(path: str, cells: Sequence[str], line_count: int) -> None:
    report_ambiguity(
        InputError(
            f"{path} ends with {list(cells)}, which may be a footer or a row. "
            f"Pass --skip-footer {line_count} to skip it, or --skip-footer 0 if it is a row."
        )
    )


def validate_no_summary_footer(path: str, last_ids: Sequence[str]) -> None:
    """Raise InputError if the IDs of a file's last row read like `Total,5` or `(5 rows)`."""
    text = " ".join(last_ids).strip()
    if _SUMMARY.fullmatch(text) and re.search(r"\d", text):
        _report_footer(path, last_ids, 1)


def validate_word_rows(files: Sequence[TableFile], id_columns: Sequence[str], may_have_footer: bool) -> None:
    """Raise InputError if the IDs are integers except in a few rows, and one of those does not look like data."""
    word_rows = []
    for file in files:
        if (rows := _find_word_rows(file, id_columns) if file.num_rows else []) is None:
            return
        word_rows.append(rows)
    for file, rows in zip(files, word_rows, strict=True):
        for index, row in enumerate(rows):
            line_count, label = file.num_rows - row.number, row.cells[0]
            if line_count == len(rows) - index and label in row.words:
                is_label = re.fullmatch(r"[A-Z(][\w ]*:.*|[^\d]+", label) and not re.fullmatch(r"[a-z_]+", label)
                if may_have_footer and (_SUMMARY.fullmatch(label) or (is_label and row.number >= _MIN_CONCLUSIVE_ROWS)):
                    _report_footer(file.origin, row.cells, line_count)
            elif all(_DATA_TYPE.fullmatch(cell) or key_names.find([cell], _HEADER_NAMES) for cell in row.cells):
                cause = f"{row.cells} looks like a header among integer IDs. Remove that line."
                report_ambiguity(InputError(f"{file.origin}, row {row.number}: {cause}"))
            elif not any(character.isalnum() for word in row.words for character in word):
                cause = f"{row.words[0]!r} is not an ID like the integers around it. If it means null, delete that row."
                report_ambiguity(InputError(f"{file.origin}, row {row.number}: {cause}"))
