"""Keeps the operating system from reading ahead in parts that do not fit in memory."""

import ctypes
import mmap

import numpy as np

from daskpart.storage.manifest import Manifest
from daskpart.storage.memory_limit import get_memory_limit

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def exceeds_memory(manifest: Manifest, num_held: int) -> bool:
    """Parts that fit are better read ahead: they are soon wholly in the page cache."""
    held_bytes = sum(record.size for record in manifest.files.values()) * num_held // manifest.num_parts
    return held_bytes > get_memory_limit()


def advise_random(array: np.ndarray) -> None:
    """A fault then reads one page, not dozens that would be evicted unused. It is only advice, so it may fail."""
    lead = array.ctypes.data % mmap.PAGESIZE
    _madvise(array.ctypes.data - lead, lead + array.nbytes, mmap.MADV_RANDOM)
