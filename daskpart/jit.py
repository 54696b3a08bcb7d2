"""The one place that sets numba's options, and the hash that all randomness comes from."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any, cast

import numba
import numpy as np

# Casts inside kernels. An unsigned index spares numba's test for a negative one.
signed: Any = np.int64
unsigned: Any = np.uint64


def plain_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that allocates and returns no array, and so need not count references, which is slow in inner loops."""
    return kernel(function, _nrt=False)


def kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile on first call, without the GIL: Dask supplies the threads.

    numba's cache misses edits to a callee in another file, so a kernel calls only kernels of its own file
    and the two below.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable for the cache, as in a read-only container.
        return cast(F, numba.njit(**options)(function))


@plain_kernel
def mix(stream: int, index: int) -> int:
    """63 random bits for item `index` of a stream (the SplitMix64 generator, entered anywhere)."""
    x = np.uint64(stream) + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return signed((x ^ (x >> np.uint64(31))) >> np.uint64(1))


@plain_kernel
def permute(values: np.ndarray, stream: int) -> None:
    """Shuffle in place. Unlike NumPy's generators, the order is fixed across library versions."""
    for i in range(len(values) - 1, 0, -1):
        j = mix(stream, i) % (i + 1)
        values[i], values[j] = values[j], values[i]


def random_stream(seed: int, *labels: object) -> int:
    """An independent stream for `mix`, named by the user's seed and by what it is for."""
    name = "/".join(map(str, (seed, *labels)))
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little") >> 1
