"""Lets a kernel ask for a cache line ahead of its use. Per-node arrays soon outgrow the processor's caches."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskpart.jit import plain_kernel, unsigned

ENTRIES_AHEAD = 48


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, i)` is a hint about item i of a contiguous array, counted flat. Any `i` is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        item = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        # For reading, into every cache, as data.
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array, index), generate


prefetch: Any = intrinsic(_prefetch)


@plain_kernel
def prefetch_each(array: np.ndarray, indexes: np.ndarray, start: int, count: int, step: int) -> None:
    for j in range(count):
        prefetch(array, indexes[unsigned(start + j * step)])


@plain_kernel
def prefetch_rows(
    array: np.ndarray, nodes: np.ndarray, i: int, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int
) -> None:
    """While at `nodes[i]`: the start of a later row, and what `array` has for a nearer one's first neighbours."""
    prefetch(entries, indptr[nodes[min(i + 6, len(nodes) - 1)] - first] * stride)
    row = nodes[min(i + 2, len(nodes) - 1)] - first
    prefetch_each(array, entries, indptr[row] * stride, min(ENTRIES_AHEAD, indptr[row + 1] - indptr[row]), stride)
