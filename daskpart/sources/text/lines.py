"""Samples the first lines of a text file in bounded memory, however many blank lines or comments precede its rows."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from daskpart.errors import InputError
from daskpart.sources.text.streams import open_text

MAX_TITLE_LINES = 8
_BLOCK_BYTES = 64 << 10
_SAMPLE_BYTES = 64 << 10
_SAMPLE_LINES = 2000
_MAX_SAMPLE_BYTES = 1 << 20  # Exceeded only to reach a third line.
_MAX_LINE_BYTES = 2 << 20
_MAX_COMMENTS = 1000
_MAX_COMMENT_BYTES = 1 << 20


class Line(NamedTuple):
    number: int  # From 1.
    offset: int  # In bytes.
    text: str  # With its line break, unless the line is truncated.


class LineSample(NamedTuple):
    lines: list[Line]  # Neither blank nor comments.
    comments: list[Line]
    is_complete: bool  # Whether `lines` extends to the end of the file.

    def remove_footer(self, line_count: int) -> LineSample:
        footer = set(sorted(self.lines + self.comments)[-line_count:] if line_count and self.is_complete else ())
        lines, comments = ([line for line in group if line not in footer] for group in (self.lines, self.comments))
        return LineSample(lines, comments, self.is_complete)


def _read_blocks(path: str) -> Iterator[bytes]:
    """Yield blocks that end with a complete line break, or contain none. The last block ends with one."""
    with open_text(path) as file:
        block = file.read(_BLOCK_BYTES)
        if b"\0" in block[:16] or block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(f"{path} is neither Parquet, .npy nor UTF-8 text. If it is UTF-16, save it as UTF-8.")
        while following := file.read(_BLOCK_BYTES):
            end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1 or len(block) - 1
            yield block[:end]
            block = block[end:] + following
        yield block + b"\n"


def _count_line_breaks(block: bytes) -> int:
    return block.count(b"\n") + block.count(b"\r") - block.count(b"\r\n")


def _read_lines(path: str, skip_count: int, comment_marks: str) -> Iterator[Line]:
    """Yield the lines after the first `skip_count` that are not blank, truncated to _MAX_LINE_BYTES.

    Past the first _MAX_COMMENT_BYTES, a block that has only comments yields just its last one.
    """
    row_start = re.compile(rb"[\r\n][ \t]*+[^\s%s]" % re.escape(comment_marks.encode()))
    number, offset, prefix, line_bytes = 1, 0, bytearray(), 0
    for block in _read_blocks(path):
        if not line_bytes and block.endswith((b"\n", b"\r")):
            start = 0
            if block.isspace() or number + _count_line_breaks(block) <= skip_count:
                start = len(block)
            elif offset > _MAX_COMMENT_BYTES and not row_start.search(b"\n" + block):
                start = max(map(block.rstrip().rfind, (b"\n", b"\r"))) + 1
            number, offset, block = number + _count_line_breaks(block[:start]), offset + start, block[start:]
        for fragment in block.splitlines(keepends=True):
            if not line_bytes and fragment.startswith(codecs.BOM_UTF8):
                offset, fragment = offset + len(codecs.BOM_UTF8), fragment.removeprefix(codecs.BOM_UTF8)
            if not prefix.isspace() or not fragment.isspace():
                prefix += fragment[: _MAX_LINE_BYTES - len(prefix)]
            line_bytes += len(fragment)
            if fragment.endswith((b"\n", b"\r")):
                if number > skip_count and not (text := prefix.decode(errors="replace")).isspace():
                    yield Line(number, offset, text)
                number, offset, prefix, line_bytes = number + 1, offset + line_bytes, bytearray(), 0


def sample_lines(path: str, skip_count: int, comment_marks: str, separator: str | None) -> LineSample:
    """Keep the first comments of the file and, after those, the last one above each line: it may be the header."""
    empty_row = re.compile(rf'(?:""|[ \t])*+([,;|{re.escape(separator or ",")}])(?:\1|""|\s)*+')
    lines: list[Line] = []
    comments: list[Line] = []
    data_count = data_bytes = ignored_count = ignored_bytes = 0
    for line in _read_lines(path, skip_count, comment_marks):
        is_comment = line.text.lstrip()[0] in comment_marks
        if is_comment or empty_row.fullmatch(line.text):
            ignored_count, ignored_bytes = ignored_count + 1, ignored_bytes + len(line.text)
            if ignored_count <= _MAX_COMMENTS and ignored_bytes <= _MAX_COMMENT_BYTES:
                (comments if is_comment else lines).append(line)
            elif is_comment and data_count <= MAX_TITLE_LINES:
                if len(comments) > 1 and (not lines or comments[-1].number > lines[-1].number):
                    comments.pop()
                comments.append(line)
            continue
        lines.append(line)
        data_count, data_bytes = data_count + 1, data_bytes + len(line.text)
        max_bytes = _SAMPLE_BYTES if data_count > MAX_TITLE_LINES + 2 else _MAX_SAMPLE_BYTES
        if data_count == _SAMPLE_LINES or (data_bytes >= max_bytes and data_count > 2):
            return LineSample(lines, comments, is_complete=False)
    return LineSample(lines, comments, is_complete=True)
