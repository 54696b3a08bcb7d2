"""Rows parked in scratch, for a format that stores their columns one after the other."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from daskpart.storage import files
from daskpart.storage.npy import ArrayFile


class Spill(ExitStack):
    """Write, `finish`, then read. The file goes when the context ends."""

    def __init__(self, folder: str, dtype: Any, width: int) -> None:
        super().__init__()
        self._path, self._dtype, self._width = files.join(folder, f"rows-{os.urandom(8).hex()}"), np.dtype(dtype), width
        self.callback(files.remove, self._path)
        self._writing = self.enter_context(ExitStack())
        self._file = self._writing.enter_context(files.publish(self._path))
        self._num_rows = 0

    def write(self, batches: Iterable[np.ndarray]) -> None:
        for rows in batches:
            self._file.write(files.as_bytes(rows))
            self._num_rows += len(rows)

    def finish(self) -> ArrayFile:
        self._writing.close()
        return ArrayFile(self._path, self._dtype, (self._num_rows, self._width))
