"""The join when the nodes' IDs do not fit in memory.

Nodes and endpoints meet in buckets by a hash of their key. The input IDs found there go through a second
shuffle, by position, back into the order of the edges. Keys travel as bytes, and a bucket has one node type.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.graph.ids import offsets_of
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.exchange import write_buckets
from daskpart.shuffle.tables import TableRuns, write_table_buckets
from daskpart.sources.blocks import Block, even_blocks, read_piece
from daskpart.sources.raw_ids.index import KeyIndex, hash_keys, index_bytes, key_bytes
from daskpart.sources.raw_ids.keys import KEY_BYTES
from daskpart.sources.raw_ids.nodes import NodeKeys
from daskpart.storage import files
from daskpart.storage.arrow import joined_up_to, null_mask, to_arrow, to_numpy
from daskpart.storage.npy import ArrayFile
from daskpart.storage.runs import RunReceipt, RunSet

_SCHEMA = pa.schema([("key", pa.binary()), ("position", pa.int64())])
_BUCKET_SEED = 0x5EED  # Not the index's, or a bucket's keys would crowd into a few slots.
_ALL = range(2**62)


@dataclass(frozen=True)
class _Buckets:
    offsets: np.ndarray  # Where each node type's buckets start.
    plan: Plan
    folder: str

    @property
    def count(self) -> int:
        return int(self.offsets[-1])

    def write(self, name: str, ends: Sequence[tuple[int, ...]], block: Block) -> RunReceipt:
        """`ends` gives, for each group of rows, the node type of each of its columns."""
        path = files.join(self.folder, f"{name}-{block.number}")
        return write_table_buckets(path, self.count, self._keyed(ends, block), self.plan.batch_bytes // 2)

    def _keyed(self, ends: Sequence[tuple[int, ...]], block: Block) -> Iterator[tuple[np.ndarray, list[Any]]]:
        for piece in block.pieces:
            ntypes = ends[piece.type_id]
            for flat_id, batch in read_piece(piece, self.plan.batch_rows(2 * KEY_BYTES)):
                for column, keys in enumerate(batch if isinstance(batch, tuple) else (batch,)):
                    positions = np.arange(flat_id, flat_id + len(keys)) * len(ntypes) + column
                    if keys.null_count:
                        positions, keys = positions[~null_mask(keys)], keys.drop_null()
                    offsets, data = key_bytes(keys)
                    first, stop = self.offsets[ntypes[column] : ntypes[column] + 2].tolist()
                    codes = (hash_keys(offsets, data, _BUCKET_SEED) >> np.uint64(32)).view(np.int64)
                    as_bytes = pa.Array.from_buffers(
                        pa.binary(), len(keys), [None, *map(pa.py_buffer, (offsets, data))]
                    )
                    yield first + (codes * (stop - first) >> 32), [as_bytes, to_arrow(positions)]


@dataclass(frozen=True)
class _Joiner:
    nodes: TableRuns
    probes: TableRuns
    plan: Plan
    span: int  # Positions in each bucket of the second shuffle.
    num_spans: int
    folder: str

    def __call__(self, item: tuple[int, int]) -> RunReceipt | tuple[int, int]:
        """Returns the flat IDs of two nodes instead, if they have one key."""
        bucket, first_flat_id = item
        own = range(bucket, bucket + 1)
        num_keys = sum(len(batch) for batch in self.nodes.read(own))
        index = KeyIndex.with_room(num_keys, int(self.nodes.bucket_bytes[bucket]) // 8)
        flat_ids, count = np.empty(num_keys, np.int64), 0
        for batch in self.nodes.read(own):
            flat_ids[count : count + len(batch)] = to_numpy(batch["position"])
            earlier = index.add(batch["key"], _ALL, count)
            if (repeats := np.flatnonzero(earlier >= 0)).size:
                return int(flat_ids[earlier[repeats[0]]]), int(flat_ids[count + repeats[0]])
            count += len(batch)
        flat_ids -= first_flat_id
        return write_buckets(files.join(self.folder, str(bucket)), self.num_spans, self._found(own, index, flat_ids))

    def _found(self, own: range, index: KeyIndex, input_ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in joined_up_to(self.probes.read(own), self.plan.batch_bytes // 2):
            rows, positions = index.find(batch["key"], _ALL), to_numpy(batch["position"])
            if (rows < 0).any():
                rows, positions = rows[rows >= 0], positions[rows >= 0]
            yield positions // self.span, np.column_stack((positions, input_ids[rows]))


def _place(found: RunSet, plan: Plan, span: int, item: tuple[int, ArrayFile]) -> None:
    number, target = item
    ids = np.full(target.shape, -1, target.dtype).reshape(-1)
    for pairs in found.read(range(number, number + 1), np.empty((plan.batch_rows(16), 2), np.int64)):
        ids[pairs[:, 0] - number * span] = pairs[:, 1]
    with files.publish(target.path) as file:
        file.write(files.as_bytes(ids))


def _bucket_counts(node_keys: Sequence[NodeKeys], plan: Plan) -> list[int]:
    """A bucket's index takes half of what a task may sort, which leaves room for chance and for rounding."""
    sizes = [index_bytes(len(n.flat_ids), n.survey.num_words) + 16 * len(n.flat_ids) for n in node_keys]
    return [1 + size // min(plan.sort_bytes // 2, plan.block_bytes(sum(sizes))) for size in sizes]


def bucketed_join(
    job: Job,
    plan: Plan,
    node_keys: Sequence[NodeKeys],
    ends: Sequence[tuple[int, ...]],
    blocks: Sequence[Block],
    dtype: np.dtype,
) -> list[ArrayFile]:
    """The input IDs of the blocks' rows, in order; -1 where there is no such node."""
    keys_folder, found_folder, folder = job.folder("keys"), job.folder("found"), job.folder("input-ids")
    counts, width, num_rows = _bucket_counts(node_keys, plan), len(ends[0]), sum(block.num_rows for block in blocks)
    buckets = _Buckets(offsets_of(counts), plan, keys_folder)
    node_blocks = even_blocks(plan, {t: nodes.column.chunks for t, nodes in enumerate(node_keys)}, KEY_BYTES)
    own_types = [(t,) for t in range(len(node_keys))]
    nodes = job.map("shuffle node IDs", partial(buckets.write, "nodes", own_types), node_blocks, plan)
    probes = job.map("shuffle endpoints", partial(buckets.write, "ends", ends), blocks, plan)
    row_bytes = width * dtype.itemsize
    span_rows = max(1, min(plan.sort_bytes, plan.block_bytes(num_rows * row_bytes)) // row_bytes)
    targets = [
        ArrayFile(files.join(folder, str(start)), dtype, (min(span_rows, num_rows - start), width))
        for start in range(0, num_rows, span_rows)
    ]
    runs = (TableRuns.of(receipts, buckets.count, _SCHEMA) for receipts in (nodes, probes))
    joiner = _Joiner(next(runs), next(runs), plan, span_rows * width, len(targets), found_folder)
    starts = np.repeat([nodes.flat_ids.start for nodes in node_keys], counts).tolist()
    results = job.map("join IDs", joiner, list(enumerate(starts)), plan)
    if repeats := [result for result in results if not isinstance(result, RunReceipt)]:
        first, second = min(repeats, key=lambda pair: pair[1])
        owner = next(nodes for nodes in node_keys if first in nodes.flat_ids)
        raise owner.repeated(first - owner.flat_ids.start, second - owner.flat_ids.start)
    job.free(keys_folder)
    found = RunSet.of([result for result in results if isinstance(result, RunReceipt)], len(targets))
    job.map("order IDs", partial(_place, found, plan, span_rows * width), list(enumerate(targets)), plan)
    job.free(found_folder)
    return targets
