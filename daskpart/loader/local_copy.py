"""Files of a remote output, fetched to a local cache so that they can be mapped.

A copy is `<cache>/<digest of the URL>/<digest of the manifest>/`: an output folder that lacks some files. A file
gets its name only once it has passed its checksum and reached the disk.
"""

import fcntl
import os
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import blake2b

import numpy as np

from daskpart.errors import DamagedOutputError, DaskpartError
from daskpart.loader.mapping import check_record
from daskpart.storage import files
from daskpart.storage.checksum import FileRecord
from daskpart.storage.manifest import MANIFEST, Manifest
from daskpart.storage.stores import Range

CACHE_VARIABLE = "DASKPART_CACHE_DIR"
_FETCH_BYTES = 32 << 20
_IN_USE = ".in-use"


def _cache_folder() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "daskpart")
    return os.path.abspath(os.path.expanduser(os.environ.get(CACHE_VARIABLE) or default))


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=12).hexdigest()


@contextmanager
def _locked(path: str, flags: int = fcntl.LOCK_EX) -> Iterator[None]:
    with open(path, "a") as lock:
        fcntl.flock(lock, flags)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # A process forked meanwhile would otherwise keep it.


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DaskpartError(
            f"Cannot fetch to the cache {_cache_folder()}: {error}. "
            f"Set {CACHE_VARIABLE} to a local disk that has free space and supports flock."
        ) from error


class LocalCopy:
    """While one is alive in any process, its folder stays."""

    def __init__(self, url: str, folder: str, manifest_content: bytes) -> None:
        self.url, self.folder = url, folder
        os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
        in_use = os.open(folder + _IN_USE, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, in_use)
        fcntl.flock(in_use, fcntl.LOCK_SH)
        if not _has_size(path := files.join(folder, MANIFEST), len(manifest_content)):
            with files.publish(path) as file:
                file.write(manifest_content)
                file.flush()
                os.fsync(file.fileno())

    def fetch(self, manifest: Manifest, names: Iterable[str]) -> None:
        """Those of the manifest's files that are not here yet."""
        missing = []
        for name in names:
            if name not in manifest.files or files.leaves_folder(name):
                raise DamagedOutputError(f"The manifest in {self.url} does not list {name} inside its folder.")
            if not _has_size(files.join(self.folder, name), manifest.files[name].size):
                missing.append(files.join(self.url, name))
        with _explaining_failures():
            if missing:
                self._remove_unused_versions()
            files.each(partial(self._fetch_file, manifest), missing)

    def _fetch_file(self, manifest: Manifest, url: str) -> None:
        """One process fetches it, and others wait. It writes over what a killed one had fetched."""
        name = url.removeprefix(self.url + "/")
        path, listed = files.join(self.folder, name), manifest.files[name]
        hidden = files.join(os.path.dirname(path), "." + os.path.basename(path))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with _locked(hidden + ".lock"):
            if _has_size(path, listed.size):
                return
            try:
                check_record(url, _download(url, listed.size, hidden), listed)
                os.replace(hidden, path)
            finally:
                files.remove(hidden)

    def _remove_unused_versions(self) -> None:
        parent = os.path.dirname(self.folder)
        for other in [entry.path for entry in os.scandir(parent) if entry.is_dir() and entry.path != self.folder]:
            with suppress(BlockingIOError), _locked(other + _IN_USE, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(other, ignore_errors=True)


def _has_size(path: str, size: int) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == size


def _download(url: str, size: int, path: str) -> FileRecord:
    record, buffer = FileRecord(), np.empty(min(size, _FETCH_BYTES), np.uint8).data
    with open(path, "wb") as file:
        while piece := buffer[: size - record.size]:
            try:
                files.read_ranges([Range(url, record.size, piece)])
            except FileNotFoundError, EOFError:
                raise DamagedOutputError(f"{url} is missing, or shorter than its manifest says.") from None
            file.write(piece)
            record = record.extended(piece)
        file.flush()
        os.fsync(file.fileno())
    return record


# So that a process holds one descriptor for a copy, however many parts it opens.
_open_copies: weakref.WeakValueDictionary[str, LocalCopy] = weakref.WeakValueDictionary()


def local_copy(url: str, manifest_content: bytes) -> LocalCopy:
    folder = files.join(_cache_folder(), _digest(url.encode()), _digest(manifest_content))
    copy = _open_copies.get(folder)
    if copy is None or not os.path.exists(files.join(folder, MANIFEST)):  # The user may have emptied the cache.
        with _explaining_failures():
            copy = _open_copies[folder] = LocalCopy(url, folder, manifest_content)
    return copy
