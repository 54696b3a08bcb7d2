"""Moves features and original IDs to the parts that own their rows.

Rows keep their input order, so what one block sends to one part is one range of that part's array, at an
offset that counts alone decide.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.parts.routing import Owners, Routing
from daskpart.parts.stored import part_groups
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.runtime.stopping import stop_if_asked
from daskpart.shuffle.grouping import count_keys, scatter_rows
from daskpart.sources.blocks import Block, cut_blocks, read_piece
from daskpart.sources.chunks import RowNumbers
from daskpart.sources.features import Feature
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.checksum import FileRecords, merged
from daskpart.storage.manifest import KINDS, ORIG_IDS, Kind, StoredFeature, part_file
from daskpart.storage.scattered import Grouped, InPlaceArrays, SpilledArrays, scattered_arrays

_OWNER_BATCH_ROWS = 1 << 20
_WRITE_BYTES = 64 << 10
_MAX_WINDOW_BYTES = 64 << 20
_READER_BATCHES = 11


def stored_features(graph: DenseGraph, kind: Kind) -> tuple[StoredFeature, ...]:
    types: dict[tuple[str, np.dtype, tuple[int, ...]], list[int]] = {}
    for type_id, features in enumerate(graph.features[kind]):
        for name in sorted(features):
            types.setdefault((name, features[name].dtype, features[name].row_shape), []).append(type_id)
    return tuple(
        StoredFeature(*key, tuple(type_ids), f"{kind}_feat_{number}.npy")
        for number, (key, type_ids) in enumerate(types.items())
    )


@dataclass(frozen=True)
class Move:
    """One array that every part gets a share of."""

    kind: Kind
    stored: StoredFeature
    owners: Owners
    part_rows: np.ndarray
    batch_rows: int
    window_rows: int

    def grouped(self, block: Block) -> Iterator[Grouped]:
        """The rows of one window after another, each valid until the next. Owners alone tell where a row goes."""
        buffer = np.empty((min(self.window_rows, block.num_rows), *self.stored.row_shape), self.stored.dtype)
        batches, owners, rows = self._with_owners(block), np.empty(0, int), buffer[:0]
        for counts in self.window_counts(block):
            cursor, left = offsets_of(counts), int(counts.sum())
            while left:
                stop_if_asked()
                owners, rows = (owners, rows) if len(owners) else next(batches)
                scatter_rows(owners[:left], rows[:left], cursor, buffer)
                owners, rows, left = owners[left:], rows[left:], max(0, left - len(owners))
            yield buffer[: cursor[-1]], counts
        next(batches, None)  # The reader checks at its end that the file has not changed.

    def window_counts(self, block: Block) -> Iterator[np.ndarray]:
        """How many of each window's rows go to each part."""
        counts, room = np.zeros(len(self.part_rows), np.int64), self.window_rows
        for start, stop in _flat_spans(block):
            while start < stop:
                step = min(room, stop - start, _OWNER_BATCH_ROWS)
                count_keys(self.owners.read(start, start + step), counts)
                start, room = start + step, room - step
                if not room:
                    yield counts
                    counts, room = np.zeros_like(counts), self.window_rows
        if counts.any():
            yield counts

    def _with_owners(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for piece in block.pieces:
            for flat_id, batch in read_piece(piece, self.batch_rows):
                rows = np.ascontiguousarray(batch, self.stored.dtype).reshape(len(batch), *self.stored.row_shape)
                yield self.owners.read(flat_id, flat_id + len(rows)), rows


class BlockMove(NamedTuple):
    move: Move
    block: Block
    first_rows: np.ndarray  # Where the block's rows start in each part's array.


def _arrays(graph: DenseGraph, kind: Kind) -> Iterator[tuple[StoredFeature, dict[int, Feature]]]:
    for stored in stored_features(graph, kind):
        yield stored, {type_id: graph.features[kind][type_id][stored.name] for type_id in stored.types}
    kept = graph.kept_edges if kind == "edge" else {}
    dtype = index_dtype(graph.total(kind) + sum(edges.num_dropped for edges in kept.values()))
    ids = {t: Feature(dtype, (), (RowNumbers("input IDs", n, dtype),)) for t, n in enumerate(graph.counts(kind))}
    ids |= {t: Feature(dtype, (), edges.input_ids) for t, edges in kept.items()}
    yield StoredFeature("original IDs", dtype, (), tuple(ids), ORIG_IDS[kind]), ids


def _flat_spans(block: Block) -> list[list[int]]:
    """Where each run of consecutive flat IDs starts and stops."""
    spans: list[list[int]] = []
    for piece in block.pieces:
        if not spans or spans[-1][1] != piece.first_flat_id:
            spans.append([piece.first_flat_id] * 2)
        spans[-1][1] += piece.num_rows
    return spans


def _count_owners(item: tuple[Move, Block]) -> np.ndarray:
    move, block = item
    return sum(move.window_counts(block), np.zeros(len(move.part_rows), np.int64))


def window_bytes(plan: Plan, num_parts: int) -> int:
    """What is grouped before it is written. Many parts take more than a batch, or each would get tiny writes."""
    spare = plan.task_bytes - _READER_BATCHES * plan.batch_bytes
    return max(plan.batch_bytes, min(spare, plan.sort_bytes, num_parts * _WRITE_BYTES, _MAX_WINDOW_BYTES))


def array_blocks(graph: DenseGraph, plan: Plan) -> Iterator[tuple[Kind, StoredFeature, int, list[Block]]]:
    """Each array that the parts get, with the bytes of a row and its owner, and the blocks that move it."""
    arrays = [(kind, *array) for kind in KINDS for array in _arrays(graph, kind)]
    block_bytes = plan.block_bytes(sum(f.num_rows * f.row_bytes for *_, by_type in arrays for f in by_type.values()))
    for kind, stored, by_type in arrays:
        row_bytes = max((feature.row_bytes for feature in by_type.values()), default=0) + 2
        chunks = {type_id: feature.chunks for type_id, feature in by_type.items()}
        yield kind, stored, row_bytes, cut_blocks(chunks, graph.offsets(kind), max(1, block_bytes // row_bytes))


def plan_moves(job: Job, plan: Plan, graph: DenseGraph, routing: Routing) -> list[tuple[Move, list[BlockMove]]]:
    planned = []
    for kind, stored, row_bytes, blocks in array_blocks(graph, plan):
        part_rows = routing.ranges[kind].counts[:, list(stored.types)].sum(axis=1)
        sizes = plan.batch_rows(row_bytes), max(1, window_bytes(plan, len(part_rows)) // row_bytes)
        planned.append((Move(kind, stored, routing.owners[kind], part_rows, *sizes), blocks))
    items = [(move, block) for move, blocks in planned for block in blocks]
    counts = iter(job.map("count rows", _count_owners, items, plan))
    return [(move, list(_placed(move, blocks, counts))) for move, blocks in planned]


def _placed(move: Move, blocks: list[Block], counts: Iterator[np.ndarray]) -> Iterator[BlockMove]:
    first_rows = np.zeros_like(move.part_rows)
    for block in blocks:
        yield BlockMove(move, block, first_rows)
        first_rows = first_rows + next(counts)


def _move_block(item: tuple[InPlaceArrays | SpilledArrays, BlockMove]) -> Any:
    target, (move, block, first_rows) = item
    return target.write_block(block.number, first_rows, move.grouped(block))


def _seal(targets: list[tuple[Any, Any]], buffer_bytes: int, parts: range) -> FileRecords:
    records: FileRecords = {}
    for target, written in targets:  # One set of runs at a time, which lets a reader read ahead.
        for part in parts:
            target.seal(part, written, buffer_bytes, records)
    return records


def _scatter(job: Job, plan: Plan, graph: DenseGraph, routing: Routing, folder: str) -> tuple[str, list[Any]]:
    """Returns the folder of what was spilled, and each array with what sealing it takes."""
    moves, spill_folder = plan_moves(job, plan, graph, routing), job.folder("rows")
    spill = None if job.writes_in_place(folder) else spill_folder
    targets = [
        scattered_arrays(folder, move.stored.file, move.stored.dtype, move.stored.row_shape, move.part_rows, spill)
        for move, _ in moves
    ]
    for part in range(routing.ranges["node"].num_parts if spill is None else 0):
        files.make_dirs(files.join(folder, part_file(part, "")))
    items = [(target, block) for target, (_, blocks) in zip(targets, moves, strict=True) for block in blocks]
    receipts = iter(job.map("move features", _move_block, items, plan))
    return spill_folder, [
        (target, target.gather(list(islice(receipts, len(blocks)))))
        for target, (_, blocks) in zip(targets, moves, strict=True)
    ]


def move_rows(job: Job, plan: Plan, graph: DenseGraph, routing: Routing, folder: str) -> FileRecords:
    scatter = partial(_scatter, job, plan, graph, routing, folder)
    # Sealing changes files that were written in place, so those are no step of their own.
    spill_folder, written = scatter() if job.writes_in_place(folder) else job.once("feature shuffle", scatter)
    groups = part_groups(np.sum([target.part_rows * target.row_bytes for target, _ in written], axis=0), plan)
    sealed = job.map("seal features", partial(_seal, written, plan.batch_bytes), groups, plan)
    job.free(spill_folder)
    return merged(sealed)
