"""One run at a time in an output directory. A killed run's lock needs no manual removal."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from daskpart.errors import InputError
from daskpart.storage import files
from daskpart.storage.fence import Fence, fenced
from daskpart.storage.ownership import add_owner_suffix, manage_directory, remove_abandoned_directories, write_heartbeat

_LOCK = ".daskpart-lock"
_MARKER_TIMEOUT_SECONDS = 600.0
_FLOCK_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


def lock_file(file: IO | int, operation: int) -> bool:
    """Call `flock`. Return False if the file system has no locks, like Lustre without its `flock` mount option."""
    try:
        fcntl.flock(file, operation)
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED:
            raise
        return False
    return True


@contextmanager
def _hold_file_lock(directory: str) -> Iterator[bool]:
    """Yield False if the file system has no locks. Raise BlockingIOError if another run holds the lock."""
    files.remove_symlinks(path := files.join(directory, _LOCK))
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "w") as lock:
        is_locked = lock_file(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The run that held the lock may have removed its file since we opened it.
        if os.fstat(lock.fileno()).st_ino != os.stat(path).st_ino:
            raise BlockingIOError
        try:
            yield is_locked
        finally:
            files.remove(path)


@contextmanager
def _hold_marker_lock(directory: str) -> Iterator[None]:
    """Each run writes a marker before it lists the others, so at most one of two concurrent runs proceeds."""
    prefix = f"{_LOCK}-"
    remove_abandoned_directories(directory, prefix, _MARKER_TIMEOUT_SECONDS)
    with manage_directory(add_owner_suffix(files.join(directory, _LOCK))) as marker:
        try:
            write_heartbeat(marker)
        except (OSError, NotImplementedError) as error:
            raise InputError(f"Cannot write to {directory}: {error!r}. Choose another output directory.") from error
        for name in files.list_names(directory, prefix):
            if (other_marker := files.join(directory, name)) != marker:
                raise InputError(
                    f"Another daskpart run is writing {directory}. Wait for it to end. If it was killed on another "
                    f"host, delete {other_marker}, which also expires after {_MARKER_TIMEOUT_SECONDS:.0f} seconds."
                )
        yield


@contextmanager
def lock_scratch(directory: str) -> Iterator[None]:
    """Outputs at equal paths on two hosts or containers get the same scratch name, which a shared disk exposes."""
    with ExitStack() as stack:
        try:
            if not files.is_remote(directory):
                stack.enter_context(_hold_file_lock(directory))
        except BlockingIOError, FileNotFoundError:
            raise InputError(f"Another daskpart run is using {directory}. Set another --scratch.") from None
        yield


@contextmanager
def locked(directory: str) -> Iterator[Fence | None]:
    """A lock on S3 can be lost, and so comes with a fence."""
    path, fence = files.join(directory, _LOCK), None
    with ExitStack() as stack:
        try:
            if files.is_s3(directory):
                from daskpart.storage.s3.lease import leased

                fence = Fence(path, stack.enter_context(leased(path)), (directory,))
            elif files.is_remote(directory) or not stack.enter_context(_hold_file_lock(directory)):
                stack.enter_context(_hold_marker_lock(directory))
        except BlockingIOError, FileNotFoundError:
            raise InputError(f"Another daskpart run is writing {directory}. Wait for it to end.") from None
        with fenced(fence):
            yield fence
