"""Splits sampled lines into cells, by the rules that `cleaning` applies to the whole file."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from daskpart.sources.text.lines import Line

MAX_COLUMNS = 1 << 15
_SAMPLE_ROWS = 1000
_MAX_CELL_LENGTH = 1024
_BLANKS = re.compile(r"[ \t]+")


class Row(NamedTuple):
    line: Line
    cells: list[str]  # At most MAX_COLUMNS + 1, each truncated to _MAX_CELL_LENGTH.

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@cache
def _compile_cell_pattern(separator: str) -> re.Pattern[str]:
    """The groups are the quoted text, the unquoted text and the separator that follows, if any."""
    separators = r" \t" if separator == " " else re.escape(separator)
    padding = " " if separator == "\t" else r" \t"
    following = r"[ \t]++(?=[^\r\n])" if separator == " " else separators
    return re.compile(rf'[{padding}]*+(?:"((?:[^"]++|"")*+)"?)?([^{separators}\r\n]*+)({following})?')


def _split_quoted(text: str, start: int, separator: str) -> tuple[list[str], int]:
    """Return the cells of the row at index `start` of `text`, and the index at which they end."""
    cells = []
    for match in islice(_compile_cell_pattern(separator).finditer(text, start), MAX_COLUMNS + 1):
        cells.append((match[1] or "").replace('""', '"') + match[2])
        if match[3] is None:
            break
    return cells, match.end()


def _iterate_rows(lines: Sequence[Line], separator: str, has_quoting: bool) -> Iterator[Row]:
    texts = [line.text if line.text.endswith(("\n", "\r")) else line.text + "\n" for line in lines]
    joined = "".join(texts) if has_quoting and any('"' in text for text in texts) else ""
    start = row_end = width = 0
    for line, text in zip(lines, texts, strict=True):
        if start >= row_end:
            if has_quoting and '"' in text:
                cells, row_end = _split_quoted(joined, start, separator)
            elif separator == " ":
                cells = _BLANKS.split(text.strip(" \t\r\n"), maxsplit=MAX_COLUMNS)
            else:
                cells = text.split(separator, MAX_COLUMNS)
            if text is not line.text or row_end == len(joined) > 0:  # The sample lacks the end of this row.
                cells += [""] * (width - len(cells))
            width = len(cells)
            yield Row(line, [cell.strip()[:_MAX_CELL_LENGTH] for cell in cells])
        start += len(text)


def split_rows(lines: Sequence[Line], separator: str, has_quoting: bool) -> list[Row]:
    """Return the first rows that are not empty. A `separator` of " " stands for any run of spaces and tabs."""
    return list(islice((row for row in _iterate_rows(lines, separator, has_quoting) if any(row.cells)), _SAMPLE_ROWS))
