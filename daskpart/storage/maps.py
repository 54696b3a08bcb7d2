"""Copy-on-write memory maps, which hold no file descriptors."""

import errno
import mmap
import sys
from pathlib import Path

import numpy as np

# Private, so that writes never reach the file. Unreserved, or Linux refuses a private map larger than RAM.
_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_NORESERVE

MAP_LIMIT_HINT = "Raise that limit, as in `sysctl -w vm.max_map_count=1048576`, or open fewer parts in each process."


class _Map(mmap.mmap):
    """The base of every array on the map, so it is unmapped after the last of them."""

    keep: object


def map_private(descriptor: int, offset: int, size: int, keep: object = None) -> np.ndarray:
    """`size` bytes of a file, writable by this process alone. The descriptor may be closed afterwards.

    `keep` is kept alive as long as the map.
    """
    if size == 0:
        return np.empty(0, np.uint8)
    lead = offset % mmap.PAGESIZE
    try:
        memory = _Map(descriptor, lead + size, _FLAGS, offset=offset - lead, trackfd=False)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise OSError(
            errno.ENOMEM,
            f"Cannot map {size:,} bytes: the process has reached either its address space limit (`ulimit -v`) or "
            f"vm.max_map_count. {MAP_LIMIT_HINT}",
        ) from None
    memory.keep = keep
    return np.frombuffer(memory, np.uint8, offset=lead)


def count_available_maps() -> int:
    """Return how many more maps this process may create."""
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text()) - Path("/proc/self/maps").read_bytes().count(b"\n")
    except FileNotFoundError, PermissionError:  # Only Linux has the limit, and some of its sandboxes hide it.
        return sys.maxsize
