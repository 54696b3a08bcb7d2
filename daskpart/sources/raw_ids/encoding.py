"""Replaces the raw IDs in rows by input IDs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.blocks import Block, even_blocks, read_piece
from daskpart.sources.chunks import ArrayEdges, Chunk, rows_between
from daskpart.sources.raw_ids.bucketed import bucketed_join
from daskpart.sources.raw_ids.keys import KEY_BYTES, shown
from daskpart.sources.raw_ids.lookup import Lookup, build_lookup, lookup_bytes
from daskpart.sources.raw_ids.nodes import NodeKeys
from daskpart.storage import files
from daskpart.storage.npy import ArrayFile, JoinedFiles

# Keys, hashes and results of this many rows stay in the processor's cache.
_SLICE_ROWS = 1 << 15


class KeyedRows(NamedTuple):
    chunks: tuple[Chunk, ...]  # They yield a tuple of Arrow arrays.
    ntypes: tuple[int, ...]  # Of each array.


class Unknown(NamedTuple):
    """The first key that is no node's."""

    place: str
    column: int
    key: str
    ntype: str
    rows_in_file: int  # That have such a key.
    rows: int


class Encoded(NamedTuple):
    arrays: list[list[tuple[str, ArrayFile]]]  # For each group of rows: input IDs or -1, and the user's file.
    unknown: Unknown | None

    def edges(self, group: int) -> tuple[Chunk, ...]:
        return tuple(ArrayEdges(origin, len(array), array) for origin, array in self.arrays[group])


def _encode_block(lookup: Lookup, ends: Sequence[tuple[int, ...]], plan: Plan, item: tuple[Block, ArrayFile]) -> bool:
    """Returns whether every key was found."""
    (block, target), all_found = item, True
    buffer = np.empty((_SLICE_ROWS, target.shape[1]), target.dtype)
    with files.publish(target.path) as file:
        for piece in block.pieces:
            for _, batch in read_piece(piece, plan.batch_rows(KEY_BYTES)):
                for start in range(0, len(batch[0]), _SLICE_ROWS):
                    ids = buffer[: min(_SLICE_ROWS, len(batch[0]) - start)]
                    for column, ntype in enumerate(ends[piece.type_id]):
                        ids[:, column] = lookup.input_ids(ntype, batch[column].slice(start, _SLICE_ROWS))
                    all_found &= bool(ids.min() >= 0)
                    file.write(files.as_bytes(ids))
    return all_found


def _plan_with_lookup(job: Job, needs: Needs, node_keys: Sequence[NodeKeys]) -> Plan | None:
    try:
        return job.plan(needs | Needs(state_bytes=needs.state_bytes + lookup_bytes(node_keys)))
    except InputError:
        return None


def encode(job: Job, needs: Needs, node_keys: Sequence[NodeKeys], groups: Sequence[KeyedRows]) -> Encoded:
    """Also checks that no node's ID is repeated. All groups have as many columns."""
    lookup_plan = _plan_with_lookup(job, needs, node_keys)
    plan, ends = lookup_plan or job.plan(needs), [group.ntypes for group in groups] or [(0,)]
    dtype = index_dtype(max((len(nodes.flat_ids) for nodes in node_keys), default=0))
    blocks = even_blocks(plan, {number: group.chunks for number, group in enumerate(groups)}, KEY_BYTES)
    if lookup_plan is None:
        job.progress.say("The node IDs do not fit in memory, so they are joined through scratch.")
        targets, all_found = bucketed_join(job, plan, node_keys, ends, blocks, dtype), False
    else:
        lookup_folder, folder = job.folder("lookup"), job.folder("input-ids")
        targets = [ArrayFile(files.join(folder, str(b.number)), dtype, (b.num_rows, len(ends[0]))) for b in blocks]
        task = partial(_encode_block, build_lookup(job, plan, node_keys, lookup_folder), ends, plan)
        pa.default_memory_pool().release_unused()
        all_found = all(job.map("encode IDs", task, list(zip(blocks, targets, strict=True)), plan))
        job.free(lookup_folder)
    chunks = [(group, chunk) for group in groups for chunk in group.chunks]
    joined, offsets = JoinedFiles(targets), offsets_of([chunk.num_rows for _, chunk in chunks]).tolist()
    pieces = [joined.pieces(*offsets[i : i + 2]) if chunk.num_rows else [] for i, (_, chunk) in enumerate(chunks)]
    own = iter(pieces)
    arrays = [[(chunk.origin, piece) for chunk in group.chunks for piece in next(own)] for group in groups]
    return Encoded(arrays, None if all_found else _first_unknown(job, plan, node_keys, chunks, pieces))


def _count_unknown(plan: Plan, arrays: list[ArrayFile]) -> tuple[int, int, int]:
    """How many rows have a -1, and the row and column of the first."""
    count, first, row = 0, (0, 0), 0
    for ids in (batch for array in arrays for batch in array.batches(plan.batch_rows(KEY_BYTES))):
        if ids.min() < 0:
            rows = np.flatnonzero((ids < 0).any(axis=1))
            first = first if count else (row + int(rows[0]), int(np.argmax(ids[rows[0]] < 0)))
            count += len(rows)
        row += len(ids)
    return count, *first


def _first_unknown(
    job: Job,
    plan: Plan,
    node_keys: Sequence[NodeKeys],
    chunks: list[tuple[KeyedRows, Chunk]],
    pieces: list[list[ArrayFile]],
) -> Unknown | None:
    found = job.map("find unknown IDs", partial(_count_unknown, plan), pieces, plan, shown=False)
    for (group, chunk), (count, row, column) in zip(chunks, found, strict=True):
        if count:
            key = next(rows_between([chunk], row, row + 1, plan.batch_rows(KEY_BYTES)))[column][0]
            ntype, total = type_label(node_keys[group.ntypes[column]].ntype), sum(entry[0] for entry in found)
            return Unknown(f"{chunk.origin}, row {row}", column, shown(key), ntype, count, total)
    return None
