"""Converts UUIDs, given as 16 bytes or as text, to their canonical text: lower case, with hyphens."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.storage.arrow import null_mask

UUID_BYTES = 16
_UUID_TEXT = r"^(?:urn:uuid:)?\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_CANONICAL_TEXT = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_CANONICAL_LENGTH = 36
_DIGIT_INDEXES = np.delete(np.arange(_CANONICAL_LENGTH), [8, 13, 18, 23])


def format_uuids(values: Any) -> Any:
    """`values` is a fixed-size binary array of width 16."""
    data = np.frombuffer(values.buffers()[1] or b"", np.uint8, len(values) * UUID_BYTES, values.offset * UUID_BYTES)
    text = np.full((len(values), _CANONICAL_LENGTH), ord("-"), np.uint8)
    text[:, _DIGIT_INDEXES] = np.frombuffer(data.data.hex().encode(), np.uint8).reshape(-1, 2 * UUID_BYTES)
    validity = pa.py_buffer(np.packbits(~null_mask(values), bitorder="little"))
    fixed_width = pa.Array.from_buffers(pa.binary(_CANONICAL_LENGTH), len(values), [validity, pa.py_buffer(text)])
    return fixed_width.cast(pa.binary()).cast(pa.string())


def normalize_uuids(strings: Any) -> tuple[Any, Any]:
    """Return the strings in canonical form, and those of them that are not UUIDs."""
    if not len(_select_noncanonical(strings)):
        return strings, strings[:0]
    normalized = pc.replace_substring_regex(pc.ascii_lower(strings), _UUID_TEXT, r"\1-\2-\3-\4-\5")
    return normalized, _select_noncanonical(normalized)


def _select_noncanonical(strings: Any) -> Any:
    return strings.filter(pc.invert(pc.match_substring_regex(strings, _CANONICAL_TEXT)))
