"""The short way through the most common text: lines of nothing but whole numbers, as in an edge list."""

import numpy as np

from daskpart.jit import plain_kernel

_LF, _CR, _ZERO = 10, 13, 48
_MAX_DIGITS = 18  # Any such number fits int64.
_ONE, _TEN = np.uint64(1), np.uint64(10)


@plain_kernel
def parse_number_lines(text: np.ndarray, separator: int, out: np.ndarray) -> tuple[int, int]:
    """Fill `out`, (columns, rows), up to the first line that is anything but plain numbers with one separator between.

    `text` ends with a line break. Returns the bytes and the lines used.
    """
    width, used = len(out), np.uint64(0)
    for row in range(out.shape[1]):
        at = used
        if at == len(text):
            return np.int64(used), row  # type: ignore[return-value]
        for column in range(width):
            start, value = at, np.uint64(0)
            while np.uint8(text[at] - _ZERO) < 10:
                value, at = value * _TEN + np.uint64(text[at] - _ZERO), at + _ONE
            digits = np.int64(at - start)
            is_plain = 0 < digits <= _MAX_DIGITS and (digits == 1 or text[start] != _ZERO)
            if column == width - 1 and text[at] == _CR:
                at += _ONE
            if not is_plain or text[at] != (_LF if column == width - 1 else separator):
                return np.int64(used), row  # type: ignore[return-value]
            out[column, row], at = value, at + _ONE
        used = at
    return np.int64(used), out.shape[1]  # type: ignore[return-value]
