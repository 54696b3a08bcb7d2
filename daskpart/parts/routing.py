"""Sends every edge to the part that owns its destination."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from daskpart.assignment.relabel import relabel
from daskpart.graph.ids import Ranges
from daskpart.jit import kernel
from daskpart.prefetching import ENTRIES_AHEAD, prefetch
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.runtime.shared import Shared
from daskpart.shuffle.exchange import write_buckets
from daskpart.shuffle.grouping import key_counts
from daskpart.sources.blocks import Block
from daskpart.sources.edges import EdgeReader, edge_blocks
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.manifest import Kind
from daskpart.storage.npy import ArrayFile, JoinedFiles
from daskpart.storage.runs import RunReceipt, RunSet


class Owners(Protocol):
    def read(self, start: int, stop: int) -> np.ndarray:
        """The owners of these flat IDs, of which there is at least one."""


@dataclass(frozen=True)
class NodeOwners:
    owner: Shared

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.owner.get()[start:stop]


@dataclass(frozen=True)
class Routing:
    ranges: dict[Kind, Ranges]
    owners: dict[Kind, Owners]


class Routes(NamedTuple):
    ranges: dict[Kind, Ranges]
    # Bucket p holds part p's (source, destination) global IDs. They are in input order, which is edge-ID order.
    edges: RunSet
    edges_folder: str
    edge_owners: tuple[ArrayFile, ...]
    owners_folder: str

    def with_owners(self, owner: Shared) -> Routing:
        return Routing(self.ranges, {"node": NodeOwners(owner), "edge": JoinedFiles(self.edge_owners)})


class _BlockReceipt(NamedTuple):
    runs: RunReceipt
    owners: ArrayFile
    type_counts: dict[int, np.ndarray]


@kernel
def _translate(
    src: np.ndarray, dst: np.ndarray, global_id: np.ndarray, owner: np.ndarray, pairs: np.ndarray, parts: np.ndarray
) -> None:
    for e in range(len(src)):
        later = min(e + ENTRIES_AHEAD, len(src) - 1)
        prefetch(global_id, src[later]), prefetch(global_id, dst[later]), prefetch(owner, dst[later])
        pairs[e, 0] = global_id[np.uint64(src[e])]
        pairs[e, 1] = global_id[np.uint64(dst[e])]
        parts[e] = owner[np.uint64(dst[e])]


def _route_block(
    reader: EdgeReader, owner: Shared, global_id: Shared, num_parts: int, folders: tuple[str, str], block: Block
) -> _BlockReceipt:
    edges_path, owners_path = (files.join(folder, str(block.number)) for folder in folders)
    owners = ArrayFile(owners_path, owner.get().dtype, (block.num_rows,))

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        pairs, parts = np.empty((reader.batch_rows, 2), reader.dtype), np.empty(reader.batch_rows, owners.dtype)
        with files.publish(owners.path) as owner_file:
            for src, dst in reader.read(block):
                _translate(src, dst, global_id.get(), owner.get(), pairs, parts)
                owner_file.write(files.as_bytes(parts[: len(src)]))
                yield parts[: len(src)], pairs[: len(src)]

    runs = write_buckets(edges_path, num_parts, batches())
    if len({piece.type_id for piece in block.pieces}) == 1:
        return _BlockReceipt(runs, owners, {block.pieces[0].type_id: runs.counts})
    type_counts: dict[int, np.ndarray] = {}
    for piece in block.pieces:
        start = piece.first_flat_id - block.pieces[0].first_flat_id
        for batch in owners.batches(reader.batch_rows, start, start + piece.num_rows):
            type_counts[piece.type_id] = type_counts.get(piece.type_id, 0) + key_counts(batch, num_parts)
    return _BlockReceipt(runs, owners, type_counts)


def route(job: Job, plan: Plan, graph: DenseGraph, owner: Shared, num_parts: int) -> Routes:
    folders, ids_folder = (job.folder("edges"), job.folder("edge-owners")), job.folder("global-ids")
    node_ranges, global_id = relabel(owner.get(), graph.offsets("node"), num_parts, graph.id_dtype("node"))
    reader = EdgeReader.of(graph, plan)
    task = partial(_route_block, reader, owner, job.share(global_id, ids_folder), num_parts, folders)
    receipts = job.map("shuffle edges", task, edge_blocks(graph, plan), plan)
    job.free(ids_folder)
    edge_counts = np.zeros((num_parts, len(graph.etypes)), np.int64)
    for receipt in receipts:
        for type_id, counts in receipt.type_counts.items():
            edge_counts[:, type_id] += counts
    return Routes(
        {"node": node_ranges, "edge": Ranges(edge_counts)},
        RunSet.of([receipt.runs for receipt in receipts], num_parts),
        folders[0],
        tuple(receipt.owners for receipt in receipts),
        folders[1],
    )
