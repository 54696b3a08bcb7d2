"""Reads scattered rows of a node feature from the parts that own them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from daskpart.graph.ids import Ranges
from daskpart.parts.stored import part_array
from daskpart.runtime.plan import Plan
from daskpart.storage import files
from daskpart.storage.manifest import StoredFeature
from daskpart.storage.npy import ArrayFile

# Reading this much more from a disk costs about as much as another call. An object store is read in whole batches.
_GAP_BYTES = 32 << 10


def rows_of_type(folder: str, nodes: Ranges, part: int, stored: StoredFeature, type_id: int) -> ArrayFile:
    first = int(nodes.counts[part, list(stored.types[: stored.types.index(type_id)])].sum())
    file = part_array(folder, part, stored.file)
    return file.rows(first, first + int(nodes.counts[part, type_id]))


def owner_rows(
    folder: str, nodes: Ranges, stored: StoredFeature, type_id: int, ids: np.ndarray, plan: Plan
) -> Iterator[Any]:
    """The rows of ascending per-type `ids`, in batches."""
    offsets = nodes.per_type_offsets[type_id]
    bounds = np.searchsorted(ids, offsets.astype(ids.dtype))
    for part in np.flatnonzero(np.diff(bounds)).tolist():
        file = rows_of_type(folder, nodes, part, stored, type_id)
        yield from _scattered_rows(file, ids[bounds[part] : bounds[part + 1]], int(offsets[part]), plan)


def _scattered_rows(array: ArrayFile, ids: np.ndarray, first_id: int, plan: Plan) -> Iterator[np.ndarray]:
    row_bytes = array.dtype.itemsize * math.prod(array.shape[1:])
    step = plan.batch_rows(max(16, row_bytes))
    gap = step if files.is_remote(array.path) else max(1, _GAP_BYTES // max(1, row_bytes))
    buffer = np.empty((min(step, len(array)), *array.shape[1:]), array.dtype)
    with files.open_read(array.path) as file:
        for start in range(0, len(ids), step):
            rows = ids[start : start + step] - first_id
            for near in np.split(rows, np.flatnonzero((np.diff(rows) > gap) | (np.diff(rows // step) > 0)) + 1):
                window = buffer[: near[-1] - near[0] + 1]
                files.read_into(file, array.offset + int(near[0]) * row_bytes, window)
                yield window.take(near - near[0], axis=0)
