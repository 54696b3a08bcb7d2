"""A tensor that is never whole in memory."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from daskpart.storage import files


class Tensor(NamedTuple):
    """Both frameworks put sizes before data. `batches` is lazy, is read once, and casts exactly to `dtype`."""

    dtype: np.dtype
    shape: tuple[int, ...]
    batches: Iterable[Any]

    @classmethod
    def of(cls, values: Any) -> Tensor:
        array = np.array(values, np.int64)
        return cls(array.dtype, array.shape, [array])

    @classmethod
    def vector(cls, dtype: Any, length: int, batches: Iterable[Any]) -> Tensor:
        return cls(np.dtype(dtype), (length,), batches)

    @property
    def num_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def write_data(self, file: Any) -> None:
        written = 0
        for batch in self.batches:
            data = files.as_bytes(batch.astype(self.dtype, copy=False))
            file.write(data)
            written += len(data)
        assert written == self.num_bytes, (written, self.dtype, self.shape)
