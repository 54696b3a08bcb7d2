"""One type's rows from all parts, put back in input order."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from daskpart.formats.native import Export, PartReader
from daskpart.formats.tensor import Tensor
from daskpart.storage.manifest import Kind

# A part's rows of the type, from one position to another.
ReadRows = Callable[[PartReader, int, int], np.ndarray | int]


def in_input_order(
    export: Export, kind: Kind, type_id: int, dtype: np.dtype, row_shape: tuple[int, ...], read: ReadRows
) -> Tensor:
    """Rows of dropped edges are zero."""
    total = int(export.manifest.input_counts(kind)[type_id])
    row_bytes = max(1, math.prod(row_shape) * dtype.itemsize)

    def windows() -> Iterator[np.ndarray]:
        """Input IDs ascend in every part, so a window of them is one range of each part's rows."""
        parts, size = list(export.parts()), max(1, export.plan.sort_bytes // 2 // row_bytes)
        cursors, buffer = [0] * len(parts), np.empty((min(size, total), *row_shape), dtype)
        step = min(export.copy_rows(max(8, row_bytes)), 2 * size // len(parts) + 1)
        for first in range(0, total, size):
            window = buffer[: total - first]
            window[:] = 0
            for part in parts:
                for ids in part.input_ids(kind, type_id).batches(step, cursors[part.number]):
                    start, count = cursors[part.number], int(np.searchsorted(ids, first + len(window)))
                    window[ids[:count] - first] = read(part, start, start + count)
                    cursors[part.number] += count
                    if count < len(ids):
                        break
            yield from (window[start : start + step] for start in range(0, len(window), step))

    return Tensor(dtype, (total, *row_shape), windows())
