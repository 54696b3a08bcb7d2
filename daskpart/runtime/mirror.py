"""Per-node state that the driver changes between rounds and tasks read.

Threads read the driver's arrays. On a cluster each worker keeps a copy and applies only a round's changes, which
travel through scratch, so a worker that joins late or has lost its copy catches up from there.
"""

import os
import threading
from typing import Any, NamedTuple

import numpy as np

from daskpart.graph.ids import index_dtype
from daskpart.runtime.shared import held
from daskpart.storage import files
from daskpart.storage.npy import ArrayFile, publish_together

_catching_up = threading.Lock()


class _Change(NamedTuple):
    number: int
    name: str
    positions: ArrayFile | None  # None where the whole array was written.
    values: ArrayFile


def save_arrays(arrays: list[np.ndarray], folder: str) -> list[ArrayFile]:
    """Workers outlive jobs and cache by path, so no path may come twice."""
    return publish_together(files.join(folder, os.urandom(8).hex()), arrays)


class Mirror:
    """`folder` is the scratch folder on a cluster, and None on threads."""

    def __init__(self, arrays: dict[str, np.ndarray], folder: str | None = None) -> None:
        self._arrays, self._folder = arrays, folder
        self._published: dict[str, np.ndarray] = {}
        self._changes: list[_Change] = []
        self._count = 0
        self._constant: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        assert self._folder is not None, "mirrored for threads only"
        return _Replica, (self._folder, tuple(self._changes))

    def get(self) -> dict[str, np.ndarray]:
        return self._arrays

    def declare_constant(self, *names: str) -> None:
        """These are sent once, and never compared."""
        self._constant.update(names)

    def publish(self) -> None:
        """Call between rounds, after changing the arrays in place."""
        if self._folder is None:
            return
        changes = [change for name in self._arrays if (change := self._difference(name)) is not None]
        if not changes:
            return
        saved = iter(save_arrays([array for _, *own in changes for array in own if array is not None], self._folder))
        for name, positions, _ in changes:
            if positions is None:
                self._changes = [change for change in self._changes if change.name != name]
            self._changes.append(_Change(self._count, name, None if positions is None else next(saved), next(saved)))
            self._count += 1

    def _difference(self, name: str) -> tuple[str, np.ndarray | None, np.ndarray] | None:
        array, old = self._arrays[name], self._published.get(name)
        if old is array:
            return None
        positions = None if old is None else np.flatnonzero(old != array)
        if old is None or positions is None or positions.nbytes > array.nbytes:
            self._published[name] = array if name in self._constant else array.copy()
            return name, None, array
        values = old.reshape(-1)[positions] = array.reshape(-1)[positions]
        return (name, positions.astype(index_dtype(array.size)), values) if len(positions) else None


class _Replica:
    def __init__(self, folder: str, changes: tuple[_Change, ...]) -> None:
        self._folder, self._changes = folder, changes

    def get(self) -> dict[str, np.ndarray]:
        """A task of an earlier round that runs again sees newer state, but nobody waits for its result."""
        with _catching_up:
            copy: dict[str, Any] = held(files.join(self._folder, "mirror"), lambda: {"arrays": {}, "applied": -1})
            for number, name, positions, values in self._changes:
                if number > copy["applied"]:
                    if positions is None:
                        copy["arrays"].pop(name, None)
                        copy["arrays"][name] = values.read()
                    else:
                        copy["arrays"][name].reshape(-1)[positions.read()] = values.read()
                    copy["applied"] = number
            return copy["arrays"]
