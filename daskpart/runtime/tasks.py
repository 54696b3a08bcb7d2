"""Runs one task, and hands what tasks have freed back to the system."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from daskpart.storage.pending import uploading_behind


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, where it would count against the next stage's budget."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def run_task(task: Callable[[Any], Any], item: Any) -> Any:
    try:
        with uploading_behind():
            return task(item)
    finally:
        if "pyarrow" in sys.modules:  # Arrow's allocator otherwise keeps what a reader has freed.
            sys.modules["pyarrow"].default_memory_pool().release_unused()
