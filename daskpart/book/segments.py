"""Named pieces of shared memory that end with their publisher.

A segment is a file in memory, which its publisher keeps locked. The kernel drops that lock however the process
ends, so what a killed job left behind is never taken for a live book, and the next publisher clears it away.
"""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from multiprocessing import resource_tracker, util
from pathlib import Path
from typing import IO

from daskpart.errors import DaskpartError, InputError

_FOLDER = Path("/dev/shm" if sys.platform == "linux" else tempfile.gettempdir())

Writer = Callable[[IO[bytes]], None]


class Segment:
    """Keeps a published file until it is released or collected, or its process exits."""

    def __init__(self, file: IO[bytes], path: Path | None = None) -> None:
        self.file = file
        # Unlike weakref.finalize, this runs when a multiprocessing child exits, and never in a fork of the owner.
        self.release = util.Finalize(self, _remove, (file, path), exitpriority=0)


def publish(name: str, write: Writer) -> Segment:
    path = _path(name)
    with _folder_lock(fcntl.LOCK_EX):
        _remove_abandoned()
        try:
            file = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b")  # noqa: SIM115
        except FileExistsError:
            raise InputError(f"A book is already shared as {name!r}. Choose another name, or release it.") from None
        fcntl.flock(file, fcntl.LOCK_EX)
        resource_tracker.register(f"/{path.name}", "shared_memory")  # Removes the file if this process is killed.
        return _filled(Segment(file, path), write)


def publish_unnamed(write: Writer) -> Segment:
    """For processes that are handed the descriptor."""
    return _filled(Segment(tempfile.TemporaryFile(dir=_FOLDER)), write)


@contextmanager
def opened(name: str) -> Iterator[IO[bytes] | None]:
    """The file that a living process has published under `name`, if any."""
    with _folder_lock(fcntl.LOCK_SH):
        try:
            file = _path(name).open("rb")
        except FileNotFoundError:
            yield None
            return
        with file:
            yield file if os.fstat(file.fileno()).st_uid == os.geteuid() and _is_held(file) else None


def _filled(segment: Segment, write: Writer) -> Segment:
    try:
        write(segment.file)
        segment.file.flush()
    except OSError as error:
        segment.release()
        raise DaskpartError(f"Cannot put the book in {_FOLDER}: {error}. Make room there.") from error
    return segment


def _prefix() -> str:
    return f"daskpart-book-{os.geteuid()}-"


def _path(name: str) -> Path:
    if not isinstance(name, str):
        raise InputError(f"The name of a shared book is a string, not {name!r}.")
    return _FOLDER / (_prefix() + blake2b(name.encode(errors="surrogatepass"), digest_size=16).hexdigest())


@contextmanager
def _folder_lock(mode: int) -> Iterator[None]:
    """Keeps readers from a half-written file, and two publishers from one name."""
    descriptor = os.open(_FOLDER, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if another thread has forked meanwhile.
        os.close(descriptor)


def _is_held(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _remove_abandoned() -> None:
    for path in _FOLDER.glob(f"{_prefix()}*"):
        with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            if not _is_held(file):
                path.unlink()


def _remove(file: IO[bytes], path: Path | None) -> None:
    if path is not None:
        path.unlink(missing_ok=True)
        resource_tracker.unregister(f"/{path.name}", "shared_memory")
    with suppress(OSError):  # After a failed write, closing tries it again.
        file.close()
