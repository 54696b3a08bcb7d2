"""Native parts on storage, read in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskpart.graph.ids import Ranges, index_dtype
from daskpart.runtime.plan import Plan
from daskpart.shuffle.grouping import task_groups
from daskpart.storage import files
from daskpart.storage.manifest import Kind, part_file
from daskpart.storage.npy import ArrayFile

# Slices of this many edges stay in the processor's cache from one NumPy call to the next.
_SLICE_ROWS = 1 << 17
# What a part costs in files alone, as if in bytes of data.
_PART_OVERHEAD_BYTES = 256 << 10


def slice_rows(plan: Plan, working_bytes: int = 16) -> int:
    return min(_SLICE_ROWS, plan.batch_rows(working_bytes))


def part_groups(part_bytes: np.ndarray, plan: Plan) -> list[range]:
    return task_groups(part_bytes + _PART_OVERHEAD_BYTES, plan)


def part_array(folder: str, part: int, name: str) -> ArrayFile:
    return ArrayFile.from_npy(files.join(folder, part_file(part, name)))


def column_slices(indptr: ArrayFile, columns: range, batch_rows: int) -> Iterator[tuple[int, np.ndarray]]:
    """Batches of the edges of `columns`: the first one's position in the CSC, and the column of each."""
    for column in columns[::batch_rows]:
        pointers = indptr.read(column, min(columns.stop, column + batch_rows) + 1)
        for start in range(pointers[0], pointers[-1], batch_rows):
            stop = min(int(pointers[-1]), start + batch_rows)
            first, last = np.searchsorted(pointers, [start, stop - 1], side="right") - 1
            degrees = np.diff(pointers[first : last + 2].clip(start, stop))
            yield start, np.repeat(np.arange(column + first, column + last + 1), degrees)


class EdgeSlice(NamedTuple):
    start: int  # Position in the CSC.
    sources: np.ndarray  # Local IDs.
    destinations: np.ndarray
    edge_ids: np.ndarray


@dataclass(frozen=True)
class StoredGraphs:
    """The graph arrays of every part."""

    folder: str
    ranges: dict[Kind, Ranges]
    halo_nodes: list[int]

    def array(self, part: int, name: str) -> ArrayFile:
        return part_array(self.folder, part, f"{name}.npy")

    def owned(self, kind: Kind, part: int) -> range:
        return self.ranges[kind].part_range(part)

    def edges(self, part: int, batch_rows: int, columns: range | None = None) -> Iterator[EdgeSlice]:
        """Of `columns` (default: the owned ones), in CSC order."""
        indptr, indices, edge_ids = (self.array(part, name) for name in ("indptr", "indices", "edge_ids"))
        columns = range(len(self.owned("node", part))) if columns is None else columns
        for start, destinations in column_slices(indptr, columns, batch_rows):
            stop = start + len(destinations)
            yield EdgeSlice(start, indices.read(start, stop), destinations, edge_ids.read(start, stop))

    @property
    def most_local_nodes(self) -> int:
        return int((self.ranges["node"].counts.sum(axis=1) + self.halo_nodes).max())

    @property
    def node_ids_bytes(self) -> int:
        """What a task needs to hold the global ID of each of one part's local nodes."""
        return self.most_local_nodes * index_dtype(self.ranges["node"].total).itemsize

    def groups(self, plan: Plan) -> list[range]:
        return part_groups(16 * np.diff(self.ranges["node"].part_offsets + self.ranges["edge"].part_offsets), plan)
