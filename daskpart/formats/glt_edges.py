"""The edges that a GLT part stores: those that it owns, and the cut edges that leave its nodes.

GLT asks a node's owner for its neighbors, in either direction, and its files do not record the direction.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskpart.formats.fields import Field
from daskpart.formats.glt_features import weights
from daskpart.formats.native import Export, PartReader
from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.parts.halo_edges import sorted_slices
from daskpart.runtime.job import Job
from daskpart.shuffle.exchange import write_buckets
from daskpart.storage import files
from daskpart.storage.npy import ArrayFile
from daskpart.storage.runs import RunReceipt, RunSet

# The columns of an edge row. The last exists if any edge type has weights, and holds the bits of a float32.
SOURCE, DESTINATION, EDGE, WEIGHT = range(4)


class EdgeRows(NamedTuple):
    """Edges of one type. Each call of `read` starts a pass over batches of their rows."""

    edge_count: int
    read: Callable[[], Iterator[np.ndarray]]


def get_row_width(export: Export) -> int:
    return 3 + bool(weights(export.fields))


def _get_shuffle_dtype(export: Export) -> np.dtype:
    manifest = export.manifest
    return index_dtype(max(manifest.ranges["node"].total, int(manifest.input_counts("edge").sum())))


@contextmanager
def open_owned_edges(part: PartReader, node_ids: np.ndarray) -> Iterator[list[EdgeRows]]:
    """Yield the owned edges of each type, in input order. `node_ids` has the ID to use for each local node."""
    weight_fields, width = weights(part.export.fields), get_row_width(part.export)

    def read_rows(type_id: int, pairs: ArrayFile, weight: Field | None) -> Iterator[np.ndarray]:
        for start in range(0, len(pairs), part.step):
            stop = min(len(pairs), start + part.step)
            rows = np.zeros((stop - start, width), np.int64)
            rows[:, :EDGE] = node_ids.take(pairs.read(start, stop))
            rows[:, EDGE] = part.input_ids("edge", type_id).read(start, stop)
            if weight is not None:
                rows[:, WEIGHT] = part.feature_file(weight).read(start, stop).astype(np.float32).view(np.int32).ravel()
            yield rows

    offsets = part.export.manifest.ranges["edge"].local_offsets(part.number).tolist()
    with part.edge_list(with_halo=False) as edges:
        yield [
            EdgeRows(stop - start, partial(read_rows, type_id, edges.rows(start, stop), weight_fields.get(type_id)))
            for type_id, (start, stop) in enumerate(pairwise(offsets))
        ]


def send_out_edges(job: Job, export: Export) -> RunSet:
    """Shuffle each cut edge to the owner of its source, as a row with global node IDs followed by its type ID."""
    groups = export.graphs.groups(export.plan) if export.options.halo_out_edges else []
    receipts = job.map("send out-edges", partial(_send_cut_edges, export), groups, export.plan)
    return RunSet.of(receipts, export.manifest.num_parts)


def _send_cut_edges(export: Export, part_ids: range) -> RunReceipt:
    batches = (batch for part_id in part_ids for batch in _read_cut_edges(PartReader(export, part_id, {})))
    return write_buckets(files.join(export.scratch, f"out-edges-{part_ids.start}"), export.manifest.num_parts, batches)


def _read_cut_edges(part: PartReader) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    nodes, dtype = part.export.manifest.ranges["node"], _get_shuffle_dtype(part.export)
    owned = nodes.part_range(part.number)
    with open_owned_edges(part, part.graph_file("node_ids").read()) as edges_by_type:
        for type_id, edges in enumerate(edges_by_type):
            for rows in edges.read():
                indices = np.flatnonzero((rows[:, SOURCE] < owned.start) | (rows[:, SOURCE] >= owned.stop))
                if len(indices):
                    cut_rows = np.full((len(indices), rows.shape[1] + 1), type_id, dtype)
                    cut_rows[:, :-1] = rows.take(indices, axis=0)
                    yield np.searchsorted(nodes.part_offsets[1:], cut_rows[:, SOURCE], side="right"), cut_rows


@contextmanager
def open_out_edges(part: PartReader, input_ids: np.ndarray) -> Iterator[list[EdgeRows]]:
    """Yield the edges of each type that `send_out_edges` sent to `part`. `input_ids` is indexed by global node ID."""
    export, runs = part.export, part.export.out_edges
    assert runs is not None
    dtype, width, type_count = _get_shuffle_dtype(export), get_row_width(export), len(export.manifest.etypes)

    def read_keyed_rows() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in runs.read(range(part.number, part.number + 1), np.empty((part.step, width + 1), dtype)):
            yield rows[:, -1].copy(), rows[:, :-1]

    def read_rows(stored: ArrayFile) -> Iterator[np.ndarray]:
        for batch in stored.batches(part.step):
            rows = batch.astype(np.int64)
            rows[:, :EDGE] = input_ids.take(batch[:, :EDGE])
            yield rows

    counts: list[int] = []

    def sort_by_type() -> Iterator[np.ndarray]:
        for piece in part.sorter(dtype, width).sort(read_keyed_rows, int(runs.counts[part.number]), type_count):
            counts.extend(piece.counts.tolist())
            yield from sorted_slices(iter([piece]), part.step)

    with part.spill(dtype, width) as spill:
        spill.write(sort_by_type())
        edges = spill.finish()
        yield [
            EdgeRows(stop - start, partial(read_rows, edges.rows(start, stop)))
            for start, stop in pairwise(offsets_of(counts).tolist())
        ]
