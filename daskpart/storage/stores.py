"""The places where files can be: any file system of fsspec's, and the local disk. `files` chooses among them."""

import errno
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple


class FileInfo(NamedTuple):
    size: int
    version: str  # Changes when the file is written again: an ETag, or a time.
    status: str = ""  # Changes even if a tool puts the old time back, but also with the owner, mode or links.
    inode: int = 0
    attributes: tuple[int, ...] = ()  # The mode, owner, group and link count.


class Range(NamedTuple):
    """Bytes of a file from `offset` on, and where they should go."""

    path: str
    offset: int
    target: memoryview

    @property
    def stop(self) -> int:
        return self.offset + len(self.target)


def fill(file: BinaryIO, offset: int, target: memoryview) -> None:
    file.seek(offset)
    if target and file.readinto(target) != len(target):  # type: ignore[attr-defined]
        raise EOFError(f"{getattr(file, 'name', file)} ends before byte {offset + len(target):,}.")


def _info(details: dict[str, Any]) -> FileInfo:
    stamps = (details.get(name) for name in ("etag", "ETag", "mtime", "updated", "last_modified", "created"))
    return FileInfo(details["size"], str(next(filter(None, stamps), "")))


class Store:
    def __init__(self, fs: Any) -> None:
        self.fs = fs

    def stat(self, path: str) -> FileInfo:
        return _info(self.fs.info(path))

    def exists(self, path: str) -> bool:
        return self.fs.exists(path)

    def is_dir(self, path: str) -> bool:
        return self.fs.isdir(path)

    def list_names(self, directory: str, prefix: str) -> list[str]:
        entries = self.fs.ls(directory, detail=False) if self.is_dir(directory) else []
        return [name for entry in entries if (name := posixpath.basename(entry.rstrip("/"))).startswith(prefix)]

    def listing(self, folder: str) -> dict[str, FileInfo]:
        if not self.is_dir(folder):
            return {}
        root = self.fs.info(folder)["name"]
        return {posixpath.relpath(path, root): _info(own) for path, own in self.fs.find(folder, detail=True).items()}

    def make_dirs(self, folder: str) -> None:
        self.fs.makedirs(folder, exist_ok=True)

    def move_all(self, source: str, target: str, sizes: Mapping[str, int]) -> None:
        for folder in {posixpath.dirname(name) for name in sizes}:
            self.make_dirs(posixpath.join(target, folder))
        for name in sizes:
            self.move(posixpath.join(source, name), posixpath.join(target, name))

    def move(self, source: str, target: str) -> None:
        self.fs.mv(source, target)

    def remove_all(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self.fs.rm_file(path)

    def remove_tree(self, folder: str) -> None:
        if self.exists(folder):
            self.fs.rm(folder, recursive=True)

    def abort_uploads(self, folder: str, names: Iterable[str] | None = None) -> None:
        """Only S3 keeps unfinished files where a listing does not show them."""

    def open_read(self, path: str) -> BinaryIO:
        return self.fs.open(path, "rb", cache_type="none")

    def read_ranges(self, ranges: Sequence[Range]) -> None:
        for path, own in groupby(ranges, lambda wanted: wanted.path):
            with self.open_read(path) as file:
                for _, offset, target in own:
                    fill(file, offset, target)

    @contextmanager
    def publish(self, path: str) -> Iterator[BinaryIO]:
        """Write under a temporary name, then rename: only some of fsspec's file systems can defer a commit."""
        name = posixpath.basename(path)
        if not self.is_dir(directory := path.removesuffix(name)):
            self.make_dirs(directory)
        temporary_path = posixpath.join(directory, f".{name[:64]}.{os.urandom(6).hex()}")
        try:
            with self.open_write(temporary_path) as file:
                yield file
            self.move(temporary_path, path)
        except BaseException:
            with suppress(Exception):  # The original error is the one to report.
                self.remove_all([temporary_path])
            raise

    def open_write(self, path: str) -> BinaryIO:
        return self.fs.open(path, "wb")


def _names_under(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        prefix = f"{parent[len(folder) :]}/".lstrip("/")
        yield from (prefix + name for name in names)


class LocalStore(Store):
    def __init__(self) -> None:
        pass

    @property
    def fs(self) -> Any:
        import fsspec  # Late: only a glob needs it.

        return fsspec.filesystem("file")

    def stat(self, path: str) -> FileInfo:
        status = os.stat(path)
        attributes = status.st_mode, status.st_uid, status.st_gid, status.st_nlink
        return FileInfo(status.st_size, str(status.st_mtime_ns), str(status.st_ctime_ns), status.st_ino, attributes)

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def list_names(self, directory: str, prefix: str) -> list[str]:
        return [name for name in os.listdir(directory) if name.startswith(prefix)] if self.is_dir(directory) else []

    def listing(self, folder: str) -> dict[str, FileInfo]:
        found = {}
        for name in _names_under(folder):
            with suppress(FileNotFoundError):  # A task's attempt, since renamed.
                found[name] = self.stat(f"{folder}/{name}")
        return found

    def make_dirs(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)

    def move_all(self, source: str, target: str, sizes: Mapping[str, int]) -> None:
        """A folder that moves with all that it holds, to where there is none, takes one call."""
        by_folder: dict[str, dict[str, int]] = {}
        for name, size in sizes.items():
            by_folder.setdefault(name.partition("/")[0], {})[name] = size
        for top, own in by_folder.items():
            old, new = os.path.join(source, top), os.path.join(target, top)
            if not os.path.lexists(new) and own.keys() == {f"{top}/{name}" for name in _names_under(old)}:
                self.make_dirs(target)
                self.move(old, new)
            else:
                super().move_all(source, target, own)

    def move(self, source: str, target: str) -> None:
        try:
            os.rename(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(source, target)  # `target` is under a mount point.

    def remove_all(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.remove(path)

    def remove_tree(self, folder: str) -> None:
        if self.is_dir(folder) and not os.path.islink(folder):
            shutil.rmtree(folder)
        elif os.path.lexists(folder):
            self.remove_all([folder])

    def open_read(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read_ranges(self, ranges: Sequence[Range]) -> None:
        for path, own in groupby(ranges, lambda wanted: wanted.path):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                for _, offset, target in own:
                    done = 0
                    while done < len(target):
                        if not (count := os.preadv(descriptor, [target[done:]], offset + done)):
                            raise EOFError(f"{path} ends before byte {offset + len(target):,}.")
                        done += count
            finally:
                os.close(descriptor)

    def open_write(self, path: str) -> BinaryIO:
        return open(path, "wb")
