"""Blocks: the input of one task. Large chunks are cut where they can be entered, and small ones are joined."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.runtime.plan import Plan
from daskpart.sources.chunks import Chunk, batch_length

_MAX_GROWTH = 4


class Piece(NamedTuple):
    chunk: Chunk
    start: int
    stop: int
    type_id: int
    first_flat_id: int

    @property
    def num_rows(self) -> int:
        return self.stop - self.start


class Block(NamedTuple):
    number: int
    pieces: tuple[Piece, ...]

    @property
    def num_rows(self) -> int:
        return sum(piece.num_rows for piece in self.pieces)


def cut_blocks(chunks: Mapping[int, Sequence[Chunk]], type_offsets: np.ndarray, block_rows: int) -> list[Block]:
    """`chunks` is keyed by type ID, ascending. Blocks follow flat IDs and have about `block_rows` rows."""
    groups: list[list[Piece]] = []
    filled = 0
    for piece in _pieces(chunks, type_offsets, block_rows):
        if not groups or filled + piece.num_rows > block_rows:
            groups.append([])
            filled = 0
        groups[-1].append(piece)
        filled += piece.num_rows
    return [Block(number, tuple(pieces)) for number, pieces in enumerate(groups)]


def even_blocks(
    plan: Plan, chunks: Mapping[int, Sequence[Chunk]], row_bytes: int, are_few: bool = False
) -> list[Block]:
    """Blocks of the size that `plan` likes. Flat IDs run through all the chunks, in order.

    With `are_few`, they are larger, down to one for each thread.
    """
    counts = [sum(chunk.num_rows for chunk in chunks.get(key, ())) for key in range(max(chunks, default=-1) + 1)]
    block_rows = max(1, plan.block_bytes(sum(counts) * row_bytes) // row_bytes)
    if are_few:
        block_rows = max(block_rows, min(_MAX_GROWTH * block_rows, -(-sum(counts) // plan.slots)))
    return cut_blocks(chunks, offsets_of(counts), block_rows)


def _pieces(chunks: Mapping[int, Sequence[Chunk]], type_offsets: np.ndarray, block_rows: int) -> Iterator[Piece]:
    for type_id, type_chunks in chunks.items():
        first_flat_id = int(type_offsets[type_id])
        for chunk in type_chunks:
            entries = chunk.entry_points
            start = 0
            for stop in (*(range(0, chunk.num_rows, block_rows) if entries is None else entries), chunk.num_rows):
                if stop - start >= block_rows or start < stop == chunk.num_rows:
                    yield Piece(chunk, start, stop, type_id, first_flat_id + start)
                    start = stop
            first_flat_id += chunk.num_rows


def read_piece(piece: Piece, batch_rows: int) -> Iterator[tuple[int, Any]]:
    """Each batch that has rows, after the flat ID of its first row."""
    flat_id = piece.first_flat_id
    for batch in piece.chunk.read(piece.start, piece.stop, batch_rows):
        if batch_length(batch):
            yield flat_id, batch
            flat_id += batch_length(batch)
    if flat_id != piece.first_flat_id + piece.num_rows:
        raise InputError(f"{piece.chunk.origin} changed while it was being read. Run again once it is complete.")


def coalesce(batches: Iterable[tuple[np.ndarray, ...]], batch_rows: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Join small batches of parallel arrays, up to `batch_rows`, so that tiny files cost no more than one."""
    waiting: list[tuple[np.ndarray, ...]] = []
    filled = 0
    for batch in batches:
        if waiting and filled + len(batch[0]) > batch_rows:
            yield _joined(waiting)
            waiting, filled = [], 0
        waiting.append(batch)
        filled += len(batch[0])
        if 2 * filled > batch_rows:
            yield _joined(waiting)
            waiting, filled = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return batches[0] if len(batches) == 1 else tuple(map(np.concatenate, zip(*batches, strict=True)))
