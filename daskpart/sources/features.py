"""What rows carry: tensor features, whose chunks agree on a dtype and a shape, and columns of anything else."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.sources.chunks import ArrayChunk, Chunk, DerivedChunk
from daskpart.storage.npy import ArrayFile


@dataclass(frozen=True)
class Feature:
    dtype: np.dtype
    row_shape: tuple[int, ...]
    chunks: tuple[Chunk, ...]  # Their batches have this many values a row, of a dtype that casts exactly.

    @property
    def num_rows(self) -> int:
        return sum(chunk.num_rows for chunk in self.chunks)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Column:
    arrow_type: Any
    chunks: tuple[Chunk, ...]  # Their batches are Arrow arrays of that type, of a few megabytes at most.

    @property
    def num_rows(self) -> int:
        return sum(chunk.num_rows for chunk in self.chunks)


class TensorChunk(NamedTuple):
    chunk: Chunk
    dtype: np.dtype
    row_shape: tuple[int, ...]
    has_time_zone: bool = False


def npy_tensor(path: str) -> TensorChunk:
    file = ArrayFile.from_npy(path)
    if file.dtype.kind not in "biufcMm" or file.dtype.char in "gG":
        raise InputError(f"{path} holds {file.dtype}, which is not a tensor dtype. Save it as numbers.")
    return TensorChunk(ArrayChunk(path, len(file), file), file.dtype.newbyteorder("="), file.shape[1:])


def exact_common_dtype(dtypes: Sequence[np.dtype]) -> np.dtype | None:
    """A dtype that holds every value of all these, if there is one."""
    if len({dtype.kind for dtype in dtypes}) > 1 and any(dtype.kind in "Mm" for dtype in dtypes):
        return None
    common = np.result_type(*set(dtypes))
    has_wide_integers = any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes)
    return None if has_wide_integers and common.kind not in "iu" else common


@dataclass(frozen=True)
class _RescaledTimes(DerivedChunk):
    """Converts a chunk's times to the finer unit that the feature has in another file."""

    description: str
    dtype: np.dtype

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        for times in self.edges.read(start, stop, batch_rows):
            max_ticks = np.array(np.iinfo(np.int64).max, self.dtype).astype(times.dtype).astype(np.int64)
            if (overflows := ~np.isnat(times) & (np.abs(times.astype(np.int64)) > max_ticks)).any():
                raise InputError(
                    f"{self.origin}: the {self.description} has the time {times[overflows][0]}, which does not fit "
                    f"{self.dtype}, its type in another file. Write all its files as {times.dtype}."
                )
            yield times.astype(self.dtype)


def join_chunks(what: str, tensors: Sequence[TensorChunk]) -> Feature:
    """Empty chunks have no say: writers give them any type."""
    voters = [tensor for tensor in tensors if tensor.chunk.num_rows] or tensors[:1]
    first = voters[0]
    for other in voters[1:]:
        kinds = {first.dtype.kind, other.dtype.kind}
        same_kind = len(kinds) == 1 or (kinds == {"i", "u"} and exact_common_dtype([first.dtype, other.dtype]))
        if other.row_shape != first.row_shape or not same_kind:
            raise InputError(
                f"The {what} is {first.dtype} with rows of shape {first.row_shape} in {first.chunk.origin}, but "
                f"{other.dtype} with rows of shape {other.row_shape} in {other.chunk.origin}. "
                "Write all its files alike."
            )
    if len(origins := {tensor.has_time_zone: tensor.chunk.origin for tensor in voters}) > 1:
        raise InputError(
            f"The {what} has a time zone in {origins[True]} but none in {origins[False]}, so its times cannot be "
            "compared. Write all its files with a time zone, or all without."
        )
    dtype = exact_common_dtype([tensor.dtype for tensor in voters])
    if dtype is None:
        raise InputError(f"The files of the {what} mix signed and 64-bit unsigned integers. Write them alike.")
    chunks = (
        _RescaledTimes(chunk.origin, chunk.num_rows, chunk, what, dtype)
        if dtype.kind in "Mm" and chunk_dtype != dtype
        else chunk
        for chunk, chunk_dtype, *_ in voters
    )
    return Feature(dtype, first.row_shape, tuple(chunks))
