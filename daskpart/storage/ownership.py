"""Directories that live no longer than the process that created them, even if that process is killed.

The directory's name identifies its owner. On the owner's host the process table shows whether it still runs; other
hosts rely on a heartbeat file. Neither needs file locks, which object stores lack and some network file systems
confine to one host.
"""

import os
import posixpath
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b

import psutil

from daskpart.errors import DaskpartError, InputError
from daskpart.storage import files

HIDDEN_PREFIX = ".daskpart-"
_HEARTBEAT_FILE = "heartbeat.json"
_HEARTBEAT_INTERVAL_SECONDS = 60.0
# Long enough for a job that a batch system has suspended.
_HEARTBEAT_TIMEOUT_SECONDS = 24 * 3600.0
_OWNED_NAME = re.compile(
    re.escape(HIDDEN_PREFIX)
    + r"(?:scratch-[0-9a-f]{12}|frame|file|lock)"
    + r"-(?P<host>[0-9a-f]{12})-(?P<pid>\d{1,9})-(?P<start>\d+)-(?P<created>\d+)-[0-9a-f]{8}"
)


def _get_host_id() -> str:
    """Return an ID that processes share only if each can look up the other's PID."""
    pid_namespace = os.path.basename(os.path.realpath("/proc/self/ns/pid"))
    identity = f"{socket.gethostname()} {psutil.boot_time()} {pid_namespace} {os.getuid()}"
    return blake2b(identity.encode(), digest_size=6).hexdigest()


def _get_start_time(pid: int) -> int | None:
    """Return the start time of process `pid` in centiseconds, or None if it has exited."""
    with suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round(100 * process.create_time())
    return None


def add_owner_suffix(path: str) -> str:
    """Return a unique directory path that names this process as its owner. `path` must fit `_OWNED_NAME`."""
    pid = os.getpid()
    return f"{path}-{_get_host_id()}-{pid}-{_get_start_time(pid)}-{int(time.time())}-{os.urandom(4).hex()}"


def has_owner(directory: str) -> bool:
    return _OWNED_NAME.fullmatch(posixpath.basename(directory)) is not None


def write_heartbeat(directory: str) -> None:
    files.write_json(files.join(directory, _HEARTBEAT_FILE), time.time())


def _is_abandoned(directory: str, timeout_seconds: float) -> bool:
    if (owner := _OWNED_NAME.fullmatch(posixpath.basename(directory))) is None or files.is_symlink(directory):
        return False
    if owner["host"] == _get_host_id():
        return _get_start_time(int(owner["pid"])) != int(owner["start"])
    last_heartbeat = float(owner["created"])
    with suppress(FileNotFoundError, InputError):  # There is none yet, or a power failure truncated it.
        last_heartbeat = files.read_json(files.join(directory, _HEARTBEAT_FILE))
    return time.time() - last_heartbeat > timeout_seconds


def remove_abandoned_directories(
    parent_directory: str, prefix: str = HIDDEN_PREFIX, timeout_seconds: float = _HEARTBEAT_TIMEOUT_SECONDS
) -> None:
    """Remove the directories in `parent_directory` whose name starts with `prefix` and whose owner has exited.

    Errors are ignored: a directory may belong to another user, or another run may be removing it.
    """
    with suppress(OSError, DaskpartError):
        for name in files.list_names(parent_directory, prefix):
            with suppress(OSError, DaskpartError, TypeError, psutil.Error):
                if _is_abandoned(directory := files.join(parent_directory, name), timeout_seconds):
                    files.remove_tree(directory)


@contextmanager
def manage_directory(directory: str) -> Iterator[str]:
    """Write heartbeats into `directory`, a result of `add_owner_suffix`, and remove it on exit."""

    def write_heartbeats() -> None:
        while not released.wait(_HEARTBEAT_INTERVAL_SECONDS):
            with write_lock, suppress(OSError, DaskpartError):
                if not released.is_set():
                    write_heartbeat(directory)

    # The lock is reentrant because the garbage collector may exit this context on the heartbeat thread.
    released, write_lock, owner_pid = threading.Event(), threading.RLock(), os.getpid()
    threading.Thread(target=write_heartbeats, daemon=True).start()
    try:
        yield directory
    finally:
        if os.getpid() == owner_pid:  # A forked child must not remove its parent's directory.
            with write_lock:  # A concurrent heartbeat would make the removal fail.
                released.set()
            files.remove_tree(directory)


@contextmanager
def stage_file(path: str) -> Iterator[str]:
    """Yield a temporary path to write, and move that file to `path` on success. A later run removes it after a kill."""
    parent_directory = path.rpartition("/")[0] + "/"
    remove_abandoned_directories(parent_directory)
    with manage_directory(add_owner_suffix(f"{parent_directory}{HIDDEN_PREFIX}file")) as directory:
        yield (staged_path := files.join(directory, "content"))
        files.flush_to_disk(staged_path)
        files.move(staged_path, path)
        files.flush_to_disk(parent_directory)
