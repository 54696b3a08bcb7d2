"""Paths and whole files. A path is an absolute local path or an fsspec URL."""

import errno
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, BinaryIO

import numpy as np

from daskpart.errors import InputError
from daskpart.storage.pending import finish_uploads
from daskpart.storage.stores import FileInfo, LocalStore, Range, Store, fill
from daskpart.storage.urls import is_remote, refuse_credentials

PathArg = str | os.PathLike[str]

# What a job takes besides if any of its paths is remote. In each process: the client and its connections.
REMOTE_PROCESS_BYTES = 48 << 20
# In each task: two pieces for each of up to three uploads, and what is read ahead.
REMOTE_TASK_BYTES = 40 << 20

_PATHS_AT_ONCE = 16
_LOCAL = LocalStore()
_FSYNC_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)

join = posixpath.join

# Where relative paths start, if not in the working directory: a deferred call runs in a worker's.
working_folder = ContextVar("working_folder", default="")


def resolve(path: PathArg) -> str:
    """The form of a user's path that means the same in every process."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path or a URL, not {type(path).__name__}.")
    text = os.fspath(path).removeprefix("file://")
    if is_remote(text):
        refuse_credentials(text)
        return text.rstrip("/")
    return os.path.abspath(os.path.join(working_folder.get(), os.path.expanduser(text)))


def leaves_folder(name: str) -> bool:
    """Whether a name that an index lists would reach outside the index's folder."""
    return name.startswith("/") or ".." in name.split("/")


def is_s3(path: str) -> bool:
    return path.startswith(("s3://", "s3a://"))


def _store(path: str) -> Store:
    if not is_remote(path):
        return _LOCAL
    refuse_credentials(path)
    if is_s3(path):
        try:
            from daskpart.storage.s3.store import S3Store
        except ModuleNotFoundError as error:
            raise InputError(f"{path} needs s3fs: pip install 'daskpart[s3]'.") from error
        return S3Store()
    if "::" in path:
        raise InputError(f"Cannot open {path}: chained URLs are not supported. Give one URL, without '::'.")
    from fsspec.core import url_to_fs

    try:
        # A cached listing would not see what other workers write.
        return Store(url_to_fs(path, use_listings_cache=False)[0])
    except (ValueError, ImportError, OSError) as error:
        raise InputError(f"Cannot open {path}: {error}") from error


def expand_glob(pattern: str) -> list[str]:
    """Return the paths that match `pattern`. They keep its scheme and host, which fsspec's results lack."""
    if (wildcard := re.search(r"[*?[]", pattern)) is None:
        return [pattern] if exists(pattern) else []
    root = pattern[: wildcard.start()].rpartition("/")[0] + "/"
    file_system = _store(root).fs
    stripped_root = file_system._strip_protocol(root)
    matches = file_system.glob(join(stripped_root, pattern.removeprefix(root)))
    return [root + match.removeprefix(stripped_root).lstrip("/") for match in matches]


def each[Result](function: Callable[[str], Result], paths: Iterable[str]) -> list[Result]:
    """`function` of every path. Remote ones are taken several at once, since the time goes into waiting."""
    paths = list(paths)
    if len(paths) < 2 or not any(map(is_remote, paths)):
        return list(map(function, paths))
    finish_uploads()
    context = copy_context()
    with ThreadPoolExecutor(_PATHS_AT_ONCE) as pool:
        return list(pool.map(lambda path: context.copy().run(function, path), paths))


def exists(path: str) -> bool:
    return _store(path).exists(path)


def is_dir(path: str) -> bool:
    return _store(path).is_dir(path)


def stat(path: str) -> FileInfo:
    return _store(path).stat(path)


def size(path: str) -> int:
    return stat(path).size


def list_names(directory: str, prefix: str = "") -> list[str]:
    """Return the entries of `directory` that start with `prefix`; none if it does not exist."""
    return _store(directory).list_names(directory, prefix)


def listing(folder: str) -> dict[str, FileInfo]:
    """Every file under a folder, at any depth, by its path from there."""
    return _store(folder).listing(folder)


def make_dirs(folder: str) -> None:
    _store(folder).make_dirs(folder)


def move(source: str, target: str) -> None:
    """Move a file within one store. It replaces `target`, and does not follow it if that is a symlink."""
    _store(source).move(source, target)


def move_all(source: str, target: str, sizes: Mapping[str, int]) -> None:
    """Move the files of these names and sizes from one folder to another on the same store, in any order."""
    _store(source).move_all(source, target, sizes)


def remove(path: str) -> None:
    remove_all([path])


def remove_all(paths: Sequence[str]) -> None:
    """Files on one store, in any order. They need not exist."""
    if paths:
        _store(paths[0]).remove_all(paths)


def remove_tree(folder: str) -> None:
    _store(folder).remove_tree(folder)


def is_symlink(path: str) -> bool:
    return not is_remote(path) and os.path.islink(path)


def remove_symlinks(path: str) -> None:
    """Remove `path` if it is a symlink, and otherwise every symlink under it. Their targets are not touched."""
    if is_symlink(path):
        remove(path)
    elif not is_remote(path):
        for parent, directory_names, file_names in os.walk(path):
            remove_all([entry for name in directory_names + file_names if is_symlink(entry := join(parent, name))])


def remove_if_empty(folder: str) -> None:
    if not is_remote(folder):  # Object stores have no empty folders.
        with suppress(OSError):
            os.rmdir(folder)


def abort_uploads(folder: str, names: Iterable[str] | None = None) -> None:
    """Drop the pieces that a killed process had uploaded of these files (default: any) under a folder."""
    _store(folder).abort_uploads(folder, names)


def open_read(path: str) -> BinaryIO:
    """A remote file that is missing may raise only when it is read."""
    return _store(path).open_read(path)


def as_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def read_into(file: BinaryIO, offset: int, array: np.ndarray) -> None:
    """Fill a contiguous array from byte `offset` on."""
    fill(file, offset, as_bytes(array))


def read_ranges(ranges: Sequence[Range]) -> None:
    """Fill ranges of files on one store. On S3 near ones share a request, and requests run at once."""
    if ranges:
        _store(ranges[0].path).read_ranges(ranges)


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


def read_json(path: str) -> Any:
    return parse_json(read_bytes(path), path)


def parse_json(content: bytes, path: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def write_json(path: str, content: Any) -> None:
    with publish(path) as file:
        file.write(json.dumps(content).encode() + b"\n")


def publish(path: str) -> AbstractContextManager[BinaryIO]:
    """A file that appears whole or not at all, even if two attempts write it at once."""
    return _store(path).publish(path)


# Less is left to merge in the page cache: the disk is slow at many small writes.
EARLY_FLUSH_BYTES = 256 << 10


def start_flush(descriptor: int, offset: int = 0, length: int = 0) -> None:
    """Have the disk work while we compute, so that `flush_to_disk` later finds little to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def start_flush_if_small(path: str) -> None:
    """For what was not flushed early. The disk takes many such files faster at once than one by one."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if os.fstat(descriptor).st_size < 4 * EARLY_FLUSH_BYTES:
            start_flush(descriptor)
    finally:
        os.close(descriptor)


def flush_to_disk(path: str) -> None:
    """Make a file's bytes, or a folder's entries, survive a power cut, where the file system supports `fsync`."""
    if not is_remote(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _FSYNC_UNSUPPORTED:
                raise OSError(error.errno, error.strerror, path) from error
        finally:
            os.close(descriptor)
