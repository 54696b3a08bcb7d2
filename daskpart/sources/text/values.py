"""From strings to typed columns. A type is chosen only once every row has been seen, and never changes a value."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.jit import kernel, plain_kernel
from daskpart.sources.raw_ids.index import key_bytes
from daskpart.sources.text.header import MISSING
from daskpart.sources.text.layout import is_number
from daskpart.storage.arrow import null_mask, text_array, to_arrow, to_numpy

_PLUS, _MINUS, _POINT, _ZERO, _EXPONENT = b"+-.0e"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNITS = ("s", "ms", "us", "ns")
_TIMES = {str(t): t for t in (pa.date32(), *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in _UNITS))}
SPOILER = "spoilt by "
ROUNDED = "whole floats"
STRING_ID = "string ID"
_WHOLE_FLOAT = r"^-?(\d+\.0+|\d(\.\d+)?[eE]\+\d+)$"
INEXACT = "integer that float64 would round"
GROUPING_POINT = "point that may separate thousands"
DECIMAL_POINT, DECIMAL_COMMA = "decimal point", "decimal comma"
_MAX_EXACT_DIGITS = 15  # float64 holds every integer of this length.
_PROBE_ROWS = 16
WHOLE = {"natural", "negative", "unsigned"}


@kernel
def _parse_plain(offsets: np.ndarray, data: np.ndarray, out: np.ndarray) -> bool:
    """False unless each string is empty, or exactly how its int64 would be printed."""
    for row in range(len(out)):
        start, stop = np.int64(offsets[row]), np.int64(offsets[row + 1])
        negative = stop - start > 1 and data[start] == _MINUS
        start += negative
        if stop - start > 19 or (stop > start and data[start] == _ZERO and (negative or stop - start > 1)):
            return False
        value = np.uint64(0)
        for at in range(start, stop):
            digit = np.uint64(np.int64(data[np.uint64(at)]) - _ZERO)
            if digit > np.uint64(9):
                return False
            value = value * np.uint64(10) + digit
        if value > np.uint64(2**63 - 1) + np.uint64(negative):
            return False
        out[row] = -np.int64(value) if negative else np.int64(value)
    return True


@plain_kernel
def _count_points(offsets: np.ndarray, data: np.ndarray) -> int:
    """Of decimal points; -1 unless each string is empty, or as `12`, `-0.5` or `1.5e-07`."""
    points = 0
    for row in range(len(offsets) - 1):
        at, stop = np.int64(offsets[row]), np.int64(offsets[row + 1])
        if at == stop:
            continue
        start = at + (data[at] == _MINUS)
        at = _after_digits(data, start, stop)
        if not 0 < at - start < 20 or (data[start] == _ZERO and at - start > 1):
            return -1
        if at + 1 < stop and data[at] == _POINT:
            start, at, points = at + 1, _after_digits(data, at + 1, stop), points + 1
            if at == start:
                return -1
        if 2 < stop - at <= 4 and data[at] == _EXPONENT and data[at + 1] == _MINUS:
            at = _after_digits(data, at + 2, stop)
        if at != stop:
            return -1
    return points


@plain_kernel
def _after_digits(data: np.ndarray, at: Any, stop: Any) -> Any:
    while at < stop and np.uint8(data[np.uint64(at)] - _ZERO) < 10:
        at += 1
    return at


@plain_kernel
def _inspect_numbers(offsets: np.ndarray, data: np.ndarray) -> tuple[bool, bool, bool]:
    """Whether some number is written like `1.200`; has any other point or an exponent; has a long integer part."""
    has_grouping = has_decimal = has_long_integer = False
    for row in range(len(offsets) - 1):
        start, stop = np.int64(offsets[row]), np.int64(offsets[row + 1])
        if start == stop or (has_decimal and stop - start <= _MAX_EXACT_DIGITS):
            continue
        start += data[start] in (_MINUS, _PLUS)
        end = _after_digits(data, start, stop)
        has_long_integer |= end - start > _MAX_EXACT_DIGITS
        if end < stop and not has_decimal and (end > start or data[end] == _POINT):
            is_grouped = 0 < end - start <= 3 and data[start] != _ZERO and data[end] == _POINT
            is_grouped = is_grouped and stop - end == 4 and _after_digits(data, end + 1, stop) == stop
            has_grouping, has_decimal = has_grouping or is_grouped, not is_grouped
    return has_grouping, has_decimal, has_long_integer


def _classify_integers(magnitudes: np.ndarray) -> set[str]:
    """Return {INEXACT} if one of the uint64 `magnitudes` has more than 53 significant bits."""
    large = magnitudes[magnitudes > 2**53]
    return {INEXACT} if (large // (large & -large) > 2**53).any() else set()


def _classify_long_integers(strings: Any) -> set[str]:
    pattern = rf"^[-+]?(\d{{{_MAX_EXACT_DIGITS + 1},19}})([.,]0*)?$"
    digits = pc.replace_substring_regex(strings.filter(pc.match_substring_regex(strings, pattern)), pattern, r"\1")
    return _classify_integers(to_numpy(digits.cast(pa.uint64())))


def _classify_floats(strings: Any) -> set[str]:
    has_grouping, has_decimal, has_long_integer = _inspect_numbers(*key_bytes(strings))
    point_kinds = {DECIMAL_POINT} if has_decimal else {GROUPING_POINT} if has_grouping else set()
    return {"float"} | point_kinds | (_classify_long_integers(strings) if has_long_integer else set())


def _are_plain_decimals(strings: Any) -> bool:
    """The usual case, which needs none of the searches for missing values and postcodes."""
    return _count_points(*key_bytes(strings)) > 0


def plain_integers(strings: Any) -> Any | None:
    """As int64 if that loses nothing: `007` and `+7` are not 7."""
    if strings.type == pa.int64():
        return strings
    values = np.empty(len(strings), np.int64)
    if not _parse_plain(*key_bytes(strings), values):
        return None
    valid = pa.py_buffer(np.packbits(~null_mask(strings), bitorder="little")) if strings.null_count else None
    return pa.Array.from_buffers(pa.int64(), len(values), [valid, pa.py_buffer(values)])


def _casts(strings: Any, arrow_type: Any) -> Any | None:
    try:
        strings[:4].cast(arrow_type)  # Arrow is slow to fail on many values.
        return strings.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def _count_matches(strings: Any, pattern: str) -> int:
    return pc.match_substring_regex(strings, pattern).true_count


def _missing_as_null(strings: Any) -> Any:
    missing = pc.is_in(strings, text_array(MISSING))
    return pc.if_else(missing, pa.nulls(len(strings), pa.string()), strings) if missing.true_count else strings


def _may_be_numeric_ids(strings: Any) -> bool:
    """Checks the first rows only, which spares a column of string IDs the search for null spellings."""
    cells = strings[:_PROBE_ROWS].to_pylist()
    return all(cell is None or cell in MISSING or is_number(cell) for cell in cells)


def kinds_in(strings: Any, is_key: bool) -> tuple[set[str], Any]:
    """What a batch's cells are, and the batch as it should be kept until the column's type is known."""
    if (integers := plain_integers(strings)) is not None:
        if integers.null_count == len(integers):
            return set(), integers
        values = to_numpy(integers)
        kinds = {"negative" if (min_value := values.min()) < 0 else "natural"}
        if not is_key and (min_value < -(2**53) or values.max() > 2**53):
            kinds |= _classify_integers(np.abs(values).view(np.uint64))
        return kinds, integers
    if not is_key and _are_plain_decimals(strings):
        return _classify_floats(strings), strings
    present = (strings if is_key and not _may_be_numeric_ids(strings) else _missing_as_null(strings)).drop_null()
    if len(present) == 0:
        return {"missing"}, strings
    if len(present) < len(strings) and plain_integers(present) is not None:
        return kinds_in(present, is_key)[0], strings
    if (unsigned := _casts(present, pa.uint64())) is not None and unsigned.cast(pa.string()).equals(present):
        return {"unsigned"} | (set() if is_key else _classify_integers(to_numpy(unsigned))), strings
    if is_key:
        return {"text"} | _classify_text_ids(present) | _spoilers(present, is_key), strings
    kinds = _other_kinds(present)
    return kinds | _spoilers(present, is_key) if kinds == {"text"} else kinds, strings


def _classify_text_ids(strings: Any) -> set[str]:
    """Distinguish integers that were written as floats, as `7.0` by pandas or `1e+05` by R, from string IDs."""
    if _casts(strings[:_PROBE_ROWS], pa.float64()) is None:
        return {STRING_ID}
    float_count = _count_matches(strings, _WHOLE_FLOAT)
    integer_count = _count_matches(strings, r"^-?\d+$") if float_count else 0
    if float_count + integer_count < len(strings):
        return {STRING_ID}
    return {ROUNDED, "natural"} if integer_count else {ROUNDED}


def _spoilers(strings: Any, is_key: bool) -> set[str]:
    """Where a column starts out like numbers, a cell that makes it text."""
    start = strings[:_PROBE_ROWS]
    if 2 * _count_matches(start, r"^[-+]?\d[\d.,]*([eE][-+]?\d+)?$") < len(start):
        return set()
    others = strings.filter(pc.invert(pc.match_substring_regex(strings, r"^-?\d+$" if is_key else r"^-?[\d.]+$")))
    odd = others.filter(pc.invert(pc.match_substring_regex(others, r"^-?\d+,\d+$")))
    others = odd if len(odd) else others  # A decimal comma alone spoils nothing.
    return {SPOILER + others[0].as_py()[:40]} if len(others) else set()


def _other_kinds(strings: Any) -> set[str]:
    if _casts(strings, pa.float64()) is not None:
        # Postcodes and long serial numbers are text.
        return {"text"} if _count_matches(strings, r"^[-+]?(0\d|\d{20,}$)") else _classify_floats(strings)
    first = strings[0].as_py()
    if first.lower() in ("true", "false") and _count_matches(strings, r"(?i)^(true|false)$") == len(strings):
        return {"bool"}
    if _ISO_DATE.match(first):
        return {next((name for name, kind in _TIMES.items() if _casts(strings, kind) is not None), "text")}
    comma_number = r"^-?((0|[1-9]\d*),\d+|0|[1-9]\d{0,18})$"
    if first.lstrip("-")[:1].isdigit() and _count_matches(strings, comma_number) == len(strings):
        # 1,234 alone may as well be a thousand.
        is_decimal = _count_matches(strings, r"^-?0,|,(\d\d?|\d{4,})$")
        return {"comma", *([DECIMAL_COMMA] if is_decimal else [])} | _classify_long_integers(strings)
    return {"text"}


def get_text_reason(kinds: set[str], is_point_ambiguous: bool) -> str | None:
    """Why a column whose cells are all numbers is kept as text, if it is."""
    if "text" in kinds or not kinds & {"float", "comma"}:
        return None
    if INEXACT in kinds:
        return "it has decimals and integers above 2^53, which float64 would round"
    if "comma" in kinds and ("float" in kinds or DECIMAL_COMMA not in kinds):
        return "its commas may separate either thousands or decimals"
    if is_point_ambiguous and GROUPING_POINT in kinds and DECIMAL_POINT not in kinds:
        return "its points, as in 1.200, may separate either thousands or decimals"
    return None


def type_for(kinds: set[str], is_point_ambiguous: bool = False) -> Any:
    """`is_point_ambiguous` says that the table may follow a locale in which 1.200 is 1200."""
    if get_text_reason(kinds, is_point_ambiguous) is not None:
        return pa.string()
    known = kinds - {"missing", INEXACT, GROUPING_POINT, DECIMAL_POINT, DECIMAL_COMMA}
    if not known:
        return pa.string() if kinds else pa.null()
    if known <= WHOLE:
        return pa.int64() if "unsigned" not in known else pa.string() if "negative" in known else pa.uint64()
    if known <= {*WHOLE, "float", "comma"}:
        return pa.float64()
    if known <= set(_TIMES) and len({"UTC" in kind for kind in known}) == 1:
        return _TIMES[max(known, key=list(_TIMES).index)]
    return pa.bool_() if known == {"bool"} else pa.string()


def converted(kept: Any, arrow_type: Any) -> Any:
    if kept.type == arrow_type:
        return kept
    if kept.null_count == len(kept):
        return pa.nulls(len(kept), arrow_type)
    if kept.type != pa.string():
        return kept.cast(arrow_type, safe=False)
    if arrow_type == pa.float64() and _are_plain_decimals(kept):
        return kept.cast(arrow_type)
    strings = _missing_as_null(kept)
    if arrow_type == pa.float64() and (floats := _casts(strings, arrow_type)) is not None:
        return floats
    return (pc.replace_substring(strings, ",", ".") if arrow_type == pa.float64() else strings).cast(arrow_type)


def whole_numbers(strings: Any) -> Any | None:
    """As int64, also where they are written as `007`, `7.0` or `7e+00`."""
    if (integers := plain_integers(strings)) is not None:
        return integers
    if (floats := _casts(strings, pa.float64())) is None or floats.null_count:
        return None
    values = to_numpy(floats, np.float64)
    return to_arrow(values.astype(np.int64)) if ((values == np.floor(values)) & (abs(values) < 2**53)).all() else None
