"""Keeps a process that opens very many arrays within vm.max_map_count."""

import mmap
import shutil
import tempfile
import weakref

import numpy as np

from daskpart.errors import DaskpartError
from daskpart.loader.mapping import array_file
from daskpart.storage.maps import MAP_LIMIT_HINT, count_available_maps, map_private

_RESERVED_MAPS = 2048  # For the libraries, threads and allocations that the process adds later.


class PackedArrays:
    """The array files that cannot have a map each. They are copied into one temporary file, which is mapped once.

    `sizes` has the size in bytes of every file that is about to be opened, by name. Normally none is packed.
    """

    def __init__(self, sizes: dict[str, int]) -> None:
        self._offsets: dict[str, int] = {}
        excess_count = min(len(sizes), len(sizes) + _RESERVED_MAPS - count_available_maps())
        if excess_count <= 0:
            return
        packed_bytes = 0
        for name in sorted(sizes, key=sizes.__getitem__):
            # A file of one page is as cheap to copy as to map, so all of those are packed, to leave maps free.
            if len(self._offsets) >= excess_count and sizes[name] > mmap.PAGESIZE:
                break
            self._offsets[name] = packed_bytes
            packed_bytes += sizes[name] + -sizes[name] % mmap.PAGESIZE  # Writing to one array copies no other's page.
        directory = tempfile.gettempdir()
        if packed_bytes > shutil.disk_usage(directory).free // 2:
            raise DaskpartError(
                f"Mapping {len(sizes):,} arrays would exceed vm.max_map_count, and packing {len(self._offsets):,} of "
                f"them into one file would take {packed_bytes:,} bytes, over half of the free space in {directory} "
                f"($TMPDIR). {MAP_LIMIT_HINT}"
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(packed_bytes)
        self._memory = map_private(self._file.fileno(), 0, packed_bytes)

    def pop_array(self, name: str, path: str) -> np.ndarray | None:
        """Copy the file `name` from `path` and return its array. Return None if it is not packed, or was popped."""
        if (offset := self._offsets.pop(name, None)) is None:
            return None
        stored = array_file(path)
        with open(path, "rb") as source:
            self._file.seek(offset)
            shutil.copyfileobj(source, self._file)
            self._file.flush()
        return np.ndarray(stored.shape, stored.dtype, self._memory, offset + stored.offset)
