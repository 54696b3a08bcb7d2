"""Drops the edges that name no node. Only the edge types that have some are written again, with all they carry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskpart.graph.types import endpoint_types
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.blocks import Block, Piece, cut_blocks, read_piece
from daskpart.sources.chunks import ArrayChunk, ArrayEdges, Chunk, RowNumbers, batch_length
from daskpart.sources.edges import EDGE_BYTES, edge_blocks
from daskpart.sources.features import Column, Feature
from daskpart.sources.graph import DenseGraph, KeptEdges
from daskpart.sources.spill import spilled_table, spilling
from daskpart.sources.table_files import ArrowRows
from daskpart.storage import files
from daskpart.storage.arrow import to_arrow
from daskpart.storage.npy import ArrayFile, JoinedFiles

_COLUMN_ROW_BYTES = 32


def _mark_block(sizes: list[tuple[int, ...]], batch_rows: int, item: tuple[Block, ArrayFile]) -> dict[int, int]:
    """Writes whether each edge stays, and returns how many of each type do not."""
    (block, target), dropped = item, dict[int, int]()
    with files.publish(target.path) as file:
        for piece in block.pieces:
            num_sources, num_destinations = sizes[piece.type_id]
            for _, (src, dst) in read_piece(piece, batch_rows):
                stays = (src >= 0) & (src < num_sources) & (dst >= 0) & (dst < num_destinations)
                file.write(files.as_bytes(stays))
                if count := len(stays) - int(np.count_nonzero(stays)):
                    dropped[piece.type_id] = dropped.get(piece.type_id, 0) + count
    return dropped


class _Item(NamedTuple):
    rows: Feature | Column
    piece: Piece
    path: str
    is_edges: bool


@dataclass(frozen=True)
class _Filter:
    stays: JoinedFiles
    plan: Plan

    def __call__(self, item: _Item) -> Chunk:
        rows, piece, path, is_edges = item
        origin, count = piece.chunk.origin, 0
        if isinstance(rows, Column):
            with spilling(path) as spill:
                kept = (batch.filter(to_arrow(stays)) for stays, batch in self._marked(piece, _COLUMN_ROW_BYTES))
                segments = [spill.write([batch]) for batch in kept if len(batch)]
            return ArrowRows.of(
                spilled_table(origin, pa.schema([("", rows.arrow_type)]), segments), "", rows.arrow_type
            )
        with files.publish(path) as file:
            for stays, batch in self._marked(piece, rows.row_bytes):
                values = np.column_stack([ids.astype(rows.dtype) for ids in batch]) if is_edges else batch
                file.write(files.as_bytes(values[stays].astype(rows.dtype, copy=False)))
                count += int(np.count_nonzero(stays))
        return (ArrayEdges if is_edges else ArrayChunk)(
            origin, count, ArrayFile(path, rows.dtype, (count, *rows.row_shape))
        )

    def _marked(self, piece: Piece, row_bytes: int) -> Iterator[tuple[np.ndarray, Any]]:
        for flat_id, batch in read_piece(piece, self.plan.batch_rows(row_bytes)):
            yield self.stays.read(flat_id, flat_id + batch_length(batch)), batch


def _filter_all(keep: _Filter, items: Sequence[_Item]) -> list[Chunk]:
    return [keep(item) for item in items]


def _rewritten(job: Job, plan: Plan, graph: DenseGraph, stays: JoinedFiles, arrays: dict[Any, Any]) -> dict[Any, Any]:
    """`arrays` is keyed by (type ID, role, name). The result has the same keys."""
    folder, offsets, keys = job.folder("kept"), graph.offsets("edge"), []
    tasks: list[list[_Item]] = []
    for key, rows in arrays.items():
        row_bytes = _COLUMN_ROW_BYTES if isinstance(rows, Column) else max(1, rows.row_bytes)
        block_rows = max(1, plan.block_bytes(rows.num_rows * row_bytes) // row_bytes)
        for block in cut_blocks({key[0]: rows.chunks}, offsets, block_rows):
            stem = files.join(folder, str(len(tasks)))
            tasks.append(
                [
                    _Item(replace(rows, chunks=()), p, f"{stem}-{n}", key[1] == "edges")
                    for n, p in enumerate(block.pieces)
                ]
            )
            keys.append(key)
    chunks: dict[Any, list[Chunk]] = {key: [] for key in arrays}
    for key, own in zip(
        keys, job.map("drop edges", partial(_filter_all, _Filter(stays, plan)), tasks, plan), strict=True
    ):
        chunks[key] += own
    return {key: replace(rows, chunks=tuple(chunks[key])) for key, rows in arrays.items()}


def _arrays_of(graph: DenseGraph, t: int) -> Iterator[tuple[tuple[int, str, str], Feature | Column]]:
    dtype = graph.id_dtype("edge")
    yield (t, "edges", ""), Feature(graph.id_dtype("node"), (2,), graph.edges[t])
    yield (t, "input IDs", ""), Feature(dtype, (), (RowNumbers("input IDs", graph.num_edges[t], dtype),))
    yield from (((t, "feature", name), rows) for name, rows in graph.features["edge"][t].items())
    yield from (((t, "column", name), rows) for name, rows in graph.columns["edge"].get(t, {}).items())


def drop_dangling(job: Job, graph: DenseGraph) -> DenseGraph:
    plan, folder = job.plan(graph.reading_needs), job.folder("dangling")
    blocks = edge_blocks(graph, plan)
    marks = [ArrayFile(files.join(folder, str(block.number)), np.dtype(bool), (block.num_rows,)) for block in blocks]
    sizes = [tuple(graph.num_nodes[t] for t in ends) for ends in endpoint_types(graph.ntypes, graph.etypes)]
    task, dropped = partial(_mark_block, sizes, plan.batch_rows(EDGE_BYTES)), dict[int, int]()
    for counts in job.map("find dangling edges", task, list(zip(blocks, marks, strict=True)), plan):
        dropped |= {t: dropped.get(t, 0) + count for t, count in counts.items()}
    if not dropped:
        job.progress.say("No edge is dangling.")
        return graph
    copies = 2 if graph.options.add_reverse else 1
    job.progress.warn(
        f"Dropped {sum(dropped.values()) // copies:,} of {graph.total('edge') // copies:,} edges, "
        "since an endpoint of theirs is not a node."
    )
    arrays = {key: rows for t in sorted(dropped) for key, rows in _arrays_of(graph, t)}
    new = _rewritten(job, plan, graph, JoinedFiles(marks), arrays)
    job.free(folder)

    def carried(t: int, role: str, old: Any) -> dict[str, Any]:
        return {name: new.get((t, role, name), rows) for name, rows in old.items()}

    return replace(
        graph,
        edges=tuple(new[t, "edges", ""].chunks if t in dropped else own for t, own in enumerate(graph.edges)),
        features={
            **graph.features,
            "edge": tuple(carried(t, "feature", own) for t, own in enumerate(graph.features["edge"])),
        },
        columns={**graph.columns, "edge": {t: carried(t, "column", own) for t, own in graph.columns["edge"].items()}},
        kept_edges={t: KeptEdges(count, new[t, "input IDs", ""].chunks) for t, count in dropped.items()},
    )
