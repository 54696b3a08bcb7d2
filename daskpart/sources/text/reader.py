"""The one text reader: a file's rows as batches of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from daskpart.errors import InputError
from daskpart.sources.options import NONE
from daskpart.sources.text import cleaning
from daskpart.sources.text.layout import Dialect, ambiguous_comment, create_stray_quote_error
from daskpart.sources.text.lines import Line
from daskpart.sources.text.number_lines import parse_number_lines
from daskpart.sources.text.streams import open_text
from daskpart.storage.arrow import to_arrow

_NUMBER_BYTES = 20
MAX_FOOTER_BYTES = 64 << 10
_QUOTE_HINT = f"If quotes are ordinary characters in this file, pass --quote {NONE}."


@dataclass(frozen=True)
class TextRows:
    """The lines of a file from `first` on, up to byte `stop` or the end."""

    path: str
    dialect: Dialect
    first: Line
    stop: int | None = None

    def read(self, block_bytes: int, max_row_bytes: int) -> Iterator[list[Any]]:
        """An Arrow array for each column: strings, where an empty cell is null, or int64 if that loses nothing."""
        dialect, line, rest = self.dialect, self.first.number, b""
        is_mark, is_doubtful = (
            np.isin(range(256), list(own)) for own in (dialect.comment_marks.encode(), dialect.doubtful)
        )
        quote_settings = dialect.has_quoting, dialect.checks_stray_quotes, dialect.has_numeric_ids
        settings = ord(dialect.separator), dialect.width, is_mark, is_doubtful, *quote_settings
        may_be_numbers = not any(map(str.isdigit, dialect.comment_marks + dialect.separator))
        for block in self._blocks(block_bytes):
            text = rest + block
            if may_be_numbers and (found := self._numbers(text)) is not None:
                used, numbers = found
                yield list(map(to_arrow, numbers))
                line, rest = line + numbers.shape[1], text[used:]
                continue
            out = np.empty(len(text) + 1, np.uint8)
            used, written, lines, problem = cleaning.clean_lines(np.frombuffer(text, np.uint8), *settings, out)
            if problem != cleaning.FINE:
                raise self._refusal(problem, line + lines, text[used:])
            if written:
                yield self._parsed(out[:written], text, line)
            line, rest = line + lines, text[used:]
            if len(rest) > max_row_bytes:
                raise InputError(
                    f"{self.path}, line {line}: this row is longer than {max_row_bytes >> 20} MiB. "
                    f"If that is intended, raise --memory. {self._get_quote_hint(rest)}".rstrip()
                )
        if rest:
            raise InputError(f"{self.path}, line {line}: a quote opens here and never closes. {_QUOTE_HINT}")

    def _get_quote_hint(self, text: bytes) -> str:
        has_quote = text.find(b'"', 0, text.find(b"\n")) >= 0
        return _QUOTE_HINT if self.dialect.has_quoting and has_quote else ""

    def _blocks(self, block_bytes: int) -> Iterator[bytes]:
        left = 2**63 if self.stop is None else self.stop - self.first.offset
        has_footer, tail = self.stop is None and bool(self.dialect.footer_line_count), b""
        with open_text(self.path, self.first.offset) as file:
            while block := file.read(min(left, block_bytes)):
                left -= len(block)
                if has_footer:
                    tail += block
                    block, tail = tail[:-MAX_FOOTER_BYTES], tail[-MAX_FOOTER_BYTES:]
                yield block
        yield (self._remove_footer(tail) if has_footer else b"") + b"\n"

    def _remove_footer(self, tail: bytes) -> bytes:
        """`tail` has the last MAX_FOOTER_BYTES of the file, or all its rows."""
        lines = tail.splitlines(keepends=True)
        indexes = [index for index, line in enumerate(lines) if not line.isspace()]
        line_count = self.dialect.footer_line_count or 0
        if len(indexes) <= line_count and len(tail) == MAX_FOOTER_BYTES:
            raise InputError(f"{self.path}: --skip-footer {line_count} exceeds the limit of {MAX_FOOTER_BYTES} bytes.")
        return b"".join(lines[: min(indexes[-line_count:], default=0)])

    def _numbers(self, text: bytes) -> tuple[int, np.ndarray] | None:
        """The bytes of the whole lines, and their (columns, rows), if they are plain numbers and no more is left."""
        size, width = text.rfind(b"\n") + 1, self.dialect.width
        if not text[:1].isdigit() or not size or len(text) - size > _NUMBER_BYTES * width:
            return None
        lines = np.frombuffer(text, np.uint8, size)
        if not parse_number_lines(lines, ord(self.dialect.separator), np.empty((width, 1), np.int64))[1]:
            return None
        num_rows = min(size // (2 * width), int(np.count_nonzero(lines == ord("\n"))))
        numbers = np.empty((width, num_rows), np.int64)
        used, _ = parse_number_lines(lines, ord(self.dialect.separator), numbers)
        return (used, numbers) if used == size else None

    def _parsed(self, cleaned: np.ndarray, text: bytes, first_line: int) -> list[Any]:
        names = list(map(str, range(self.dialect.width)))
        try:
            table = csv.read_csv(
                pa.py_buffer(cleaned),
                csv.ReadOptions(column_names=names, block_size=len(cleaned) + 1, use_threads=False),
                csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    quote_char='"' if self.dialect.has_quoting else False,
                    newlines_in_values=True,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid as error:
            try:
                text.decode()
            except UnicodeDecodeError as undecodable:
                line = first_line + text.count(b"\n", 0, undecodable.start)
                raise InputError(f"{self.path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error
            raise InputError(f"{self.path}, after line {first_line}: {error}") from error
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def _refusal(self, problem: int, line: int, text: bytes) -> InputError:
        if problem == cleaning.MAYBE_COMMENT:
            return ambiguous_comment(self.path, line)
        if problem == cleaning.STRAY_QUOTE:
            return create_stray_quote_error(self.path, line)
        shown = text[:80].splitlines()[0].decode(errors="replace")
        if problem == cleaning.BAD_QUOTE:
            cause = 'has text after a closing quote. Quote the whole field, and write each quote in it twice ("")'
        else:
            cause = (
                f"does not have the {self.dialect.width} fields of the other lines, when split at "
                f"{self.dialect.separator!r}. Correct it, choose another --separator or, if it is a footer, "
                "pass --skip-footer N"
            )
        return InputError(f"{self.path}, line {line}: {shown!r} {cause}. {self._get_quote_hint(text)}".rstrip())
