"""What a process keeps from one task to the next, filed under the scratch path that it came from."""

import posixpath
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from daskpart.runtime.tasks import release_freed_memory
from daskpart.storage.npy import ArrayFile

_held: dict[str, Any] = {}
_holding = threading.RLock()


def held[Value](path: str, load: Callable[[], Value]) -> Value:
    with _holding:
        if path not in _held:
            _held[path] = load()
        return _held[path]


def held_if_room[Value](path: str, num_bytes: int, room: int, load: Callable[[], Value]) -> Value:
    """Like `held`, until `room` bytes are held from that folder. For data that is swept over and over, keeping what
    came first beats evicting.
    """
    tally = posixpath.dirname(path) + "/"
    with _holding:
        if path in _held:
            return _held[path]
        if has_room := _held.get(tally, 0) + num_bytes <= room:
            _held[tally] = _held.get(tally, 0) + num_bytes
    value = load()
    if has_room:
        with _holding:
            _held[path] = value
    return value


def forget(path_prefix: str) -> None:
    """Free what this process holds from under a path."""
    with _holding:
        for path in [path for path in _held if path.startswith(path_prefix)]:
            del _held[path]
    release_freed_memory()


class Shared:
    """A per-node array that every task reads. It pickles as its scratch file, which a worker reads once."""

    def __init__(self, array: np.ndarray | None, file: ArrayFile | None) -> None:
        self._array, self.file = array, file

    def __reduce__(self) -> tuple[Any, ...]:
        assert self.file is not None, "shared for threads only"
        return Shared, (None, self.file)

    def get(self) -> np.ndarray:
        if self._array is not None:
            return self._array
        assert self.file is not None
        return held(self.file.path, self.file.read)
