"""Reading a graph's edges as checked, flat node IDs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.display import counted
from daskpart.graph.types import endpoint_types, type_label
from daskpart.runtime.plan import Plan
from daskpart.sources.blocks import Block, Piece, coalesce, cut_blocks, read_piece
from daskpart.sources.chunks import Chunk
from daskpart.sources.graph import DenseGraph

EDGE_BYTES = 16  # As read: two int64.
_CHECK_ROWS = 1 << 16


def edge_blocks(graph: DenseGraph, plan: Plan) -> list[Block]:
    block_rows = plan.block_bytes(graph.total("edge") * EDGE_BYTES) // EDGE_BYTES
    return cut_blocks(dict(enumerate(graph.edges)), graph.offsets("edge"), max(1, block_rows))


@dataclass(frozen=True)
class EdgeChecker:
    """Refuses edges that name no node."""

    ntypes: tuple[str, ...]
    num_nodes: tuple[int, ...]
    ends: list[tuple[int, int]]

    @classmethod
    def of(cls, graph: DenseGraph) -> EdgeChecker:
        return cls(graph.ntypes, graph.num_nodes, endpoint_types(graph.ntypes, graph.etypes))

    def require_nodes(self, batch: tuple[np.ndarray, ...], etype: int, chunks: Sequence[Chunk]) -> None:
        """`batch` has rows, and comes from one of `chunks`."""
        for ids, ntype in zip(batch, self.ends[etype], strict=True):
            if int(ids.min()) < 0 or int(ids.max()) >= self.num_nodes[ntype]:
                problems = filter(None, (self._problem(chunk, self.ends[etype]) for chunk in chunks))
                raise InputError(next(problems, f"{chunks[0].origin} changed while it was being read. Run again."))

    def _problem(self, chunk: Chunk, ends: tuple[int, int]) -> str | None:
        """Reads the whole file, so that the message is the same whichever block fails first."""
        count, row, first = 0, 0, ""
        for batch in chunk.read(0, chunk.num_rows, _CHECK_ROWS):
            outside = [(ids < 0) | (ids >= self.num_nodes[ntype]) for ids, ntype in zip(batch, ends, strict=True)]
            rows = np.flatnonzero(outside[0] | outside[1])
            if len(rows) and not count:
                end = 0 if outside[0][rows[0]] else 1
                first = (
                    f"{chunk.origin}, row {row + rows[0]}: the {('source', 'destination')[end]} is "
                    f"{batch[end][rows[0]]}, but the {type_label(self.ntypes[ends[end]])} has "
                    f"{self.num_nodes[ends[end]]:,} nodes, numbered from 0."
                )
            count, row = count + len(rows), row + len(batch[0])
        return f"{first} {dangling_remedy(count, count)}" if count else None


@dataclass(frozen=True)
class EdgeReader:
    """The little of a graph that a task needs to read any block of its edges."""

    checker: EdgeChecker
    node_offsets: np.ndarray
    dtype: np.dtype
    batch_rows: int

    @classmethod
    def of(cls, graph: DenseGraph, plan: Plan) -> EdgeReader:
        return cls(EdgeChecker.of(graph), graph.offsets("node"), graph.id_dtype("node"), plan.batch_rows(EDGE_BYTES))

    def read(self, block: Block) -> Iterator[tuple[np.ndarray, ...]]:
        """(sources, destinations) in input order, at most `batch_rows` at a time."""
        return coalesce((batch for piece in block.pieces for batch in self._read_piece(piece)), self.batch_rows)

    def _read_piece(self, piece: Piece) -> Iterator[tuple[np.ndarray, ...]]:
        for _, batch in read_piece(piece, self.batch_rows):
            self.checker.require_nodes(batch, piece.type_id, [piece.chunk])
            yield tuple(map(self._flat_ids, batch, self.checker.ends[piece.type_id], strict=False))

    def _flat_ids(self, ids: np.ndarray, ntype: int) -> np.ndarray:
        flat = ids.astype(self.dtype)
        if first := int(self.node_offsets[ntype]):
            flat += first
        return flat


def dangling_remedy(in_file: int, in_all: int) -> str:
    elsewhere = f", and {in_all - in_file:,} in other files" if in_all > in_file else ""
    return (
        f"This file has {counted(in_file, 'such edge')}{elsewhere}. Check that the nodes and the edges "
        "come from the same export, or pass --drop-dangling."
    )
