"""Stamps tell whether a file has changed, without reading it."""

import zlib
from collections.abc import Sequence
from contextlib import suppress

from daskpart.errors import InputError
from daskpart.storage import files
from daskpart.storage.stores import FileInfo

# Shared among a job's input files, each of which gets at least the minimum.
_TOTAL_SAMPLE_BYTES, _MIN_SAMPLE_BYTES = 4 << 20, 4 << 10


class NoStampError(Exception):
    """The store does not say when a file changes."""


def _stamp(path: str, info: FileInfo) -> str:
    if not info.version:
        raise NoStampError(path)
    return f"{info.size} {info.version} {info.status}"


def _file_info(path: str) -> FileInfo | None:
    try:
        info = files.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    is_folder = (info.size == 0 or not files.is_remote(path)) and files.is_dir(path)
    return None if is_folder else info


def stamp_of(path: str) -> str | None:
    """None for a path that is not a file."""
    return None if (info := _file_info(path)) is None else _stamp(path, info)


def stamps_under(folder: str) -> dict[str, str]:
    """Of every file below `folder`, by path."""
    return {files.join(folder, name): _stamp(name, info) for name, info in files.listing(folder).items()}


class InputChangedError(InputError):
    """An input file changed during the job, so the job's intermediate results may mix two versions of it."""


class WatchedInputs:
    """A job reads a file in several stages, so one that is replaced meanwhile would give a mix of both versions."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._sample_bytes = max(_MIN_SAMPLE_BYTES, _TOTAL_SAMPLE_BYTES // max(1, len(paths)))
        path_infos = zip(paths, files.each(_file_info, paths), strict=True)
        self._initial_infos = {path: info for path, info in path_infos if info is not None}
        self._checksums = {path: self._read_checksum(path, info) for path, info in self._initial_infos.items()}

    def check(self) -> None:
        for path, info in zip(self._initial_infos, files.each(_file_info, self._initial_infos), strict=True):
            if info is None or not self._is_unchanged(path, self._initial_infos[path], info):
                raise InputChangedError(f"{path} changed while it was being read. Run again once it is complete.")

    def _read_checksum(self, path: str, info: FileInfo) -> int | None:
        """Return the CRC of a local file's first and last bytes, which cover a file of up to `_sample_bytes`."""
        if info.size and not files.is_remote(path):
            with suppress(OSError), files.open_read(path) as file:
                checksum = zlib.crc32(file.read(half_bytes := -(-self._sample_bytes // 2)))
                file.seek(max(file.tell(), info.size - half_bytes))
                return zlib.crc32(file.read(half_bytes), checksum)
        return None

    def _is_unchanged(self, path: str, before: FileInfo, after: FileInfo) -> bool:
        if before == after:
            return True
        if (before.size, before.version) != (after.size, after.version):
            return False
        # Only the ctime or inode differs: after chmod, chown or link, but also after `cp -p` over the file.
        if self._read_checksum(path, after) != self._checksums[path]:
            return False
        is_attribute_change = before.inode == after.inode and before.attributes != after.attributes
        # FUSE mounts of object stores report the mtime as the ctime, and their inode numbers are not stable.
        lacks_ctime = before.status == after.status == before.version
        return after.size <= self._sample_bytes or is_attribute_change or lacks_ctime
