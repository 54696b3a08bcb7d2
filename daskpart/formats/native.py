"""Native parts as the writers see them: streams of arrays, in the orders that other formats want."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.formats.fields import Field, Fields
from daskpart.formats.spill import Spill
from daskpart.formats.tensor import Tensor
from daskpart.graph.ids import index_dtype
from daskpart.parts.graph_arrays import counting
from daskpart.parts.halo_edges import sorted_slices
from daskpart.parts.options import OutputOptions
from daskpart.parts.stored import StoredGraphs, column_slices, part_array, part_groups, slice_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.runtime.shared import Shared
from daskpart.shuffle.sorting import SortedRows, Sorter
from daskpart.storage.checksum import FileRecords, RecordingFile, merged, publish_recorded
from daskpart.storage.manifest import KINDS, ORIG_IDS, Kind, Manifest, part_file
from daskpart.storage.npy import ArrayFile
from daskpart.storage.runs import RunSet

# Batches of this size are still in the processor's cache when they are checksummed and written.
_COPY_BYTES = 1 << 20


@dataclass(frozen=True)
class Export:
    """All that a writer's task needs."""

    native_folder: str
    manifest: Manifest
    graphs: StoredGraphs  # With the halo that the options ask for.
    fields: Fields
    options: OutputOptions
    plan: Plan
    scratch: str
    folder: str
    # By field key: what each value becomes, for features whose values are input IDs of nodes.
    new_ids: Mapping[str, Shared] = field(default_factory=dict)
    out_edges: RunSet | None = None  # For GLT: the cut edges, bucketed by the owner of their source.

    def map_parts(self, job: Job, stage: str, *writers: Callable[[PartReader], None]) -> FileRecords:
        """Each writer runs on every part. They start in the order given."""
        sizes = sum(16 * self.manifest.ranges[kind].counts.sum(axis=1) for kind in KINDS)
        for kind in KINDS:
            for own in self.fields[kind]:
                sizes = sizes + own.row_bytes * self.manifest.ranges[kind].counts[:, own.type_id]
        items = [(writer, parts) for writer in writers for parts in part_groups(np.asarray(sizes), self.plan)]
        return merged(job.map(stage, partial(_write_parts, self), items, self.plan))

    def parts(self) -> Iterator[PartReader]:
        """For reading only."""
        return (PartReader(self, number, {}) for number in range(self.manifest.num_parts))

    def copy_rows(self, row_bytes: int) -> int:
        return max(1, min(_COPY_BYTES, self.plan.batch_bytes) // max(1, row_bytes))


def _write_parts(export: Export, item: tuple[Callable[[PartReader], None], range]) -> FileRecords:
    records: FileRecords = {}
    for part in item[1]:
        item[0](PartReader(export, part, records))
    return records


class PartReader:
    """A *local edge ID* counts owned edges in edge-ID order, then halo edges in CSC order."""

    def __init__(self, export: Export, number: int, records: FileRecords) -> None:
        self.export, self.number, self.records = export, number, records
        self.owned_edges = export.graphs.owned("edge", number)
        self.num_nodes = len(export.graphs.owned("node", number)) + export.graphs.halo_nodes[number]
        self.step = slice_rows(export.plan, 32)
        self._opened: dict[str, ArrayFile] = {}

    def publish(self, name: str) -> AbstractContextManager[RecordingFile]:
        return publish_recorded(self.export.folder, part_file(self.number, name), self.records)

    @property
    def num_edges(self) -> int:
        return len(self.graph_file("indices"))

    def graph_file(self, name: str) -> ArrayFile:
        if name not in self._opened:
            self._opened[name] = self.export.graphs.array(self.number, name)
        return self._opened[name]

    def graph_array(self, name: str, dtype: Any = None) -> Tensor:
        file = self.graph_file(name)
        return Tensor.vector(dtype or file.dtype, len(file), file.batches(self.step))

    def input_ids(self, kind: Kind, type_id: int) -> ArrayFile:
        ranges = self.export.manifest.ranges[kind]
        first = self.number * ranges.num_types
        start, stop = (ranges.offsets[first + type_id : first + type_id + 2] - ranges.offsets[first]).tolist()
        return self._native_file(ORIG_IDS[kind]).rows(start, stop)

    def feature_file(self, own: Field) -> ArrayFile:
        counts = self.export.manifest.ranges[own.kind].counts[self.number]
        start = int(counts[list(own.stored.types[: own.stored.types.index(own.type_id)])].sum())
        return self._native_file(own.stored.file).rows(start, start + int(counts[own.type_id]))

    def _native_file(self, name: str) -> ArrayFile:
        if name not in self._opened:
            self._opened[name] = part_array(self.export.native_folder, self.number, name)
        return self._opened[name]

    def feature(self, own: Field) -> Tensor:
        file = self.feature_file(own)
        batches = (checked_rows(own, rows) for rows in file.batches(self.export.copy_rows(own.row_bytes)))
        if own.key in self.export.new_ids:
            new_ids = self.export.new_ids[own.key]
            return Tensor(np.dtype(np.int64), file.shape, (_translated(own, rows, new_ids) for rows in batches))
        return Tensor(own.dtype, file.shape, batches)

    def destinations(self) -> Iterator[np.ndarray]:
        """Local IDs, in CSC order."""
        return (columns for _, columns in column_slices(self.graph_file("indptr"), range(self.num_nodes), self.step))

    def local_edge_ids(self) -> Iterator[np.ndarray]:
        """In CSC order."""
        owned = self.graph_file("edge_ids").batches(self.step, 0, len(self.owned_edges))
        return chain((ids - self.owned_edges.start for ids in owned), self.halo_positions())

    def halo_positions(self) -> Iterator[np.ndarray]:
        return counting(range(len(self.owned_edges), self.num_edges), index_dtype(self.num_edges), self.step)

    def csc_positions(self) -> Iterator[np.ndarray]:
        """By local edge ID."""
        dtype, edge_ids = index_dtype(self.num_edges), self.graph_file("edge_ids")

        def read() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for positions in counting(range(len(self.owned_edges)), dtype, self.step):
                yield edge_ids.read(positions[0], positions[-1] + 1), positions.reshape(-1, 1)

        return chain(self._by_edge_id(read, dtype, 1), self.halo_positions())

    @contextmanager
    def edge_list(self, with_halo: bool) -> Iterator[ArrayFile]:
        """The (source, destination) local IDs of the edges, by local edge ID."""
        dtype, graphs = index_dtype(max(self.num_nodes, self.num_edges)), self.export.graphs

        def read(columns: range | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for _, sources, destinations, edge_ids in graphs.edges(self.number, self.step, columns):
                yield edge_ids, np.stack((sources, destinations), axis=1, dtype=dtype, casting="unsafe")

        halo = range(len(graphs.owned("node", self.number)), self.num_nodes) if with_halo else range(0)
        with self.spill(dtype, 2) as spill:
            spill.write(chain(self._by_edge_id(read, dtype, 2), (pairs for _, pairs in read(halo))))
            yield spill.finish()

    def _by_edge_id(
        self, read: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]], dtype: np.dtype, width: int
    ) -> Iterator[np.ndarray]:
        """`read` gives one row for each owned edge, keyed by its global ID."""
        for rows in self.sorter(dtype, width).order(read, self.owned_edges):
            yield from (rows[start : start + self.step] for start in range(0, len(rows), self.step))

    def sorter(self, dtype: np.dtype, width: int) -> Sorter:
        return Sorter(dtype, width, self.export.plan, self.export.scratch)

    def spill(self, dtype: Any, width: int) -> Spill:
        return Spill(self.export.scratch, dtype, width)


def compressed(
    pieces: Iterator[SortedRows], write_pointers: Callable[[np.ndarray], Any], batch_rows: int
) -> Iterator[np.ndarray]:
    """The sorted rows. On the way, `write_pointers` gets where each key's rows start, and where the last end."""
    counted = 0
    write_pointers(np.zeros(1, np.int64))
    for piece in pieces:
        write_pointers(np.cumsum(piece.counts) + counted)
        counted += int(piece.counts.sum())
        yield from sorted_slices(iter([piece]), batch_rows)


def checked_rows(own: Field, rows: np.ndarray) -> np.ndarray:
    if rows.dtype == np.uint64 and (rows.view(np.int64) < 0).any():
        raise InputError(
            f"The {own.label} holds {rows.max()}, which is past int64, the widest integer of this format. "
            f"Store it as int64, or pass --drop-feature {own.key}."
        )
    return rows


def _translated(own: Field, rows: np.ndarray, new_ids: Shared) -> np.ndarray:
    """Negative values are padding, and stay."""
    ids, table = rows.astype(np.int64), new_ids.get()
    if (ids >= len(table)).any():
        raise InputError(
            f"The {own.label} holds the hard negative {ids.max()}, but the type {own.type_name[2]!r} has "
            f"{len(table):,} nodes. Check that the features and the graph come from one run of GSProcessing."
        )
    ids[ids >= 0] = table[ids[ids >= 0]]
    return ids
