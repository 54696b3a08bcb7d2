"""Finds the bytes of a copy-on-write map that this process may have written."""

import mmap
import os
from collections.abc import Iterator

import numpy as np

_PAGEMAP = "/proc/self/pagemap"
# Flags of its entries. A write replaces a file's page with an anonymous one, which may be swapped.
_PRESENT, _SWAPPED, _FILE_BACKED = (np.uint64(1 << bit) for bit in (63, 62, 61))
_ENTRY_BYTES = 8
_BATCH_PAGES = 1 << 17
_COMPARED_BYTES = 1 << 18


def has_pagemap() -> bool:
    """Only Linux has the file, and some of its sandboxes hide it."""
    return os.access(_PAGEMAP, os.R_OK)


def find_dirty_ranges(content: np.ndarray) -> Iterator[slice]:
    """Yield the ranges of the byte array `content` that lie in pages which are no longer those of the mapped file."""
    if not len(content):
        return
    first_page, lead = divmod(content.ctypes.data, mmap.PAGESIZE)
    page_count = -(-(lead + len(content)) // mmap.PAGESIZE)
    with open(_PAGEMAP, "rb", buffering=0) as pagemap:
        pagemap.seek(first_page * _ENTRY_BYTES)
        for page in range(0, page_count, _BATCH_PAGES):
            entries = np.frombuffer(pagemap.read(min(_BATCH_PAGES, page_count - page) * _ENTRY_BYTES), np.uint64)
            is_dirty = ((entries & (_PRESENT | _SWAPPED)) != 0) & ((entries & _FILE_BACKED) == 0)
            if is_dirty.any():
                bounds = (page + np.flatnonzero(np.diff(is_dirty, prepend=False, append=False))) * mmap.PAGESIZE - lead
                yield from (slice(*pair) for pair in bounds.clip(0, len(content)).reshape(-1, 2).tolist())


def find_differing_ranges(content: np.ndarray, original: np.ndarray) -> Iterator[slice]:
    """Yield ranges that cover every difference between two byte arrays. Unlike `find_dirty_ranges`, it reads both."""
    ranges = (slice(start, start + _COMPARED_BYTES) for start in range(0, len(content), _COMPARED_BYTES))
    return (span for span in ranges if not np.array_equal(content[span], original[span]))
