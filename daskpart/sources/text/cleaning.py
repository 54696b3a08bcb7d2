"""Prepares text for Arrow's CSV reader, which knows no comments, padding or runs of spaces."""

import numpy as np

from daskpart.jit import kernel

FINE, WRONG_WIDTH, MAYBE_COMMENT, BAD_QUOTE, STRAY_QUOTE = range(5)
_TAB, _LF, _CR, _SPACE, _QUOTE, _MINUS, _NINE = b'\t\n\r "-9'
_BOM = (0xEF, 0xBB, 0xBF)


@kernel
def _line_end(text: np.ndarray, at: int) -> int:
    while at < len(text) and text[at] != _LF and text[at] != _CR:
        at += 1
    return at


@kernel
def _may_be_row(
    text: np.ndarray, at: int, separator: int, width: int, is_mark: np.ndarray, is_doubtful: np.ndarray
) -> bool:
    """Whether the marked line at `at` starts like an ID and has as many fields as a row."""
    end = _line_end(text, at)
    while at + 1 < end and is_mark[text[at + 1]]:
        at += 1
    if end == len(text) or not is_doubtful[text[at + 1]]:
        return False
    fields = 1
    for i in range(at + 1, end):
        if separator == _SPACE:
            fields += text[i - 1] in (_SPACE, _TAB) and text[i] not in (_SPACE, _TAB)
        else:
            fields += text[i] == separator
    return fields == width


@kernel
def _are_rows_without_quoting(text: np.ndarray, separator: int, width: int, has_numeric_ids: bool) -> bool:
    """Whether `text`, which ends with a line break, has several lines, four fifths of which are rows if unquoted."""
    row_count, line_count, start = 0, 0, 0
    while start < len(text):
        end = _line_end(text, start)
        field_count = 1
        for i in range(start, end):
            if separator == _SPACE:
                field_count += text[i] in (_SPACE, _TAB) and text[i + 1] > _SPACE
            else:  # In prose, a space follows a comma.
                field_count += text[i] == separator and (separator == _TAB or text[i + 1] != _SPACE)
        if end > start:
            has_width = width <= field_count <= width + (text[end - 1] == separator)
            row_count += has_width and (not has_numeric_ids or line_count == 0 or _MINUS <= text[start] <= _NINE)
            line_count += 1
        start = end + 1
    return row_count > 1 and 5 * row_count >= 4 * line_count


@kernel
def clean_lines(
    text: np.ndarray,
    separator: int,
    width: int,
    is_mark: np.ndarray,
    is_doubtful: np.ndarray,
    has_quoting: bool,
    checks_stray_quotes: bool,
    has_numeric_ids: bool,
    out: np.ndarray,
) -> tuple[int, int, int, int]:
    """Copy whole rows to `out`, trimmed, and leave out comments and empty rows.

    Returns the bytes used, the bytes written, the lines used, and what is wrong with the next line.
    """
    tab = _SPACE if separator == _TAB else _TAB  # A blank, unless it is the separator.
    other_separator = _TAB if separator == _SPACE else separator
    size, used, written, lines = len(text), 0, 0, 0
    while used < size:
        at, to, fields, last_filled, breaks, row_end = used, written, 0, 0, 1, written
        if text[at] == _BOM[0] and at + 2 < size and text[at + 1] == _BOM[1] and text[at + 2] == _BOM[2]:
            at += 3  # Each of several concatenated files may start with one.
        while True:
            while at < size and (text[at] == _SPACE or text[at] == tab):
                at += 1
            if at < size and fields == 0 and is_mark[text[at]]:
                if _may_be_row(text, at, separator, width, is_mark, is_doubtful):
                    return used, written, lines, MAYBE_COMMENT
                at = _line_end(text, at)
                break
            if at < size and separator == _SPACE and (text[at] == _LF or text[at] == _CR):
                break
            field_start = to
            if at < size and text[at] == _QUOTE and has_quoting:
                quotes = 0
                while at < size and (quotes % 2 == 1 or text[at] == _QUOTE):
                    quotes += text[at] == _QUOTE
                    breaks += text[at] == _LF
                    out[to] = text[at]
                    at, to = at + 1, to + 1
                while at < size and separator != _SPACE and (text[at] == _SPACE or text[at] == tab):
                    at += 1
                if at < size and text[at] not in (separator, other_separator, _LF, _CR):
                    return used, written, lines, BAD_QUOTE
                if to == field_start + 2:
                    to = field_start
            else:
                while at < size:
                    byte = text[np.uint64(at)]
                    if byte == separator or byte == other_separator or byte == _LF or byte == _CR:  # noqa: SIM109
                        break
                    out[np.uint64(to)] = byte
                    at, to = at + 1, to + 1
                while to > field_start and (out[to - 1] == _SPACE or out[to - 1] == tab):
                    to -= 1
            fields += 1
            if to > field_start:
                last_filled = fields
            if fields == width:
                row_end = to
            if at == size or text[at] == _LF or text[at] == _CR:
                break
            out[to] = separator
            at, to = at + 1, to + 1
        # The line is whole only once its break is, and a CR may yet be followed by an LF.
        if at == size or (text[at] == _CR and at + 1 == size):
            break
        if breaks > 1 and checks_stray_quotes:  # noqa: SIM102
            if _are_rows_without_quoting(text[used : at + 1], separator, width, has_numeric_ids):
                return used, written, lines, STRAY_QUOTE
        if last_filled:
            if fields < width or last_filled > width:
                return used, written, lines, WRONG_WIDTH
            out[row_end] = _LF
            written = row_end + 1
        used = at + 1 + (text[at] == _CR and text[at + 1] == _LF)
        lines += breaks
    return used, written, lines, FINE
