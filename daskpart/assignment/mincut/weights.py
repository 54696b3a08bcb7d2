"""The balance constraints, as a vector of weights on each node."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from daskpart.assignment.constraints import BALANCE_HINT, Constraint
from daskpart.graph.masks import decode_mask
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.grouping import count_keys
from daskpart.sources.blocks import Block, cut_blocks
from daskpart.sources.edges import EdgeReader, edge_blocks
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.npy import ArrayFile


def _read_flags(constraint: Constraint, batch_rows: int, block: Block) -> list[tuple[int, int, np.ndarray]]:
    """(first flat ID, count, packed bits) for each batch."""
    flags = []
    for piece in block.pieces:
        first = piece.first_flat_id
        for batch in piece.chunk.read(piece.start, piece.stop, batch_rows):
            description = f"Cannot balance {constraint.mask!r} in {piece.chunk.origin}: it"
            is_selected = decode_mask(constraint.select_values(batch), description, BALANCE_HINT)
            flags.append((first, len(batch), np.packbits(is_selected)))
            first += len(batch)
    return flags


def _mask_batches(job: Job, plan: Plan, graph: DenseGraph, constraint: Constraint) -> Iterator[tuple[int, np.ndarray]]:
    """(first flat ID, flags), ascending. Blocks go in waves, so that the driver never holds an edge mask whole."""
    assert constraint.mask is not None
    features = {t: graph.features[constraint.kind][t][constraint.mask] for t in constraint.types}
    chunks = {t: feature.chunks for t, feature in features.items()}
    task = partial(_read_flags, constraint, plan.batch_rows(max(8, *(f.row_bytes for f in features.values()))))
    blocks = cut_blocks(chunks, graph.offsets(constraint.kind), plan.batch_rows(1))
    for start in range(0, len(blocks), plan.slots):
        wave = job.map("read mask", task, blocks[start : start + plan.slots], plan, False)
        for first, count, bits in (batch for batches in wave for batch in batches):
            yield first, np.unpackbits(bits, count=count).view(bool)


def _masked_destinations(reader: EdgeReader, mask: ArrayFile, folder: str, block: Block) -> ArrayFile:
    path, first, count = files.join(folder, str(block.number)), block.pieces[0].first_flat_id, 0
    with files.publish(path) as file:
        for _, dst in reader.read(block):
            chosen = dst[mask.read(first, first + len(dst))]
            file.write(files.as_bytes(chosen))
            first, count = first + len(dst), count + len(chosen)
    return ArrayFile(path, reader.dtype, (count,))


def _masked_in_degrees(job: Job, plan: Plan, graph: DenseGraph, constraint: Constraint) -> np.ndarray:
    """A mask's files need not line up with those of the edges, so it is first laid out by flat ID."""
    folder = job.folder("mask")
    mask = ArrayFile(files.join(folder, "flags"), np.dtype(bool), (graph.total("edge"),))
    with files.publish(mask.path) as file:
        end = [(len(mask), np.empty(0, bool))]
        for first, flags in (
            batch for batches in (_mask_batches(job, plan, graph, constraint), end) for batch in batches
        ):
            while file.tell() < first:
                file.write(bytes(min(plan.batch_bytes, first - file.tell())))
            file.write(files.as_bytes(flags))
    task = partial(_masked_destinations, EdgeReader.of(graph, plan), mask, folder)
    counts = np.zeros(graph.total("node"), np.int64)
    for destinations in job.map("weigh edge mask", task, edge_blocks(graph, plan), plan):
        for batch in destinations.batches(plan.batch_rows(8)):
            count_keys(batch, counts)
    job.free(folder)
    return counts.clip(max=2**31 - 1)


def node_weights(
    job: Job, plan: Plan, graph: DenseGraph, constraints: list[Constraint], position: np.ndarray, in_degree: np.ndarray
) -> np.ndarray:
    """(nodes, constraints), in the finest level's order. An edge weighs on its destination."""
    weights, offsets = np.zeros((len(position), len(constraints)), np.int32), graph.offsets("node")
    for column, constraint in zip(weights.T, constraints, strict=True):
        if constraint.kind == "edge" and constraint.mask is None:
            column[:] = in_degree
        elif constraint.kind == "edge":
            column[position] = _masked_in_degrees(job, plan, graph, constraint)
        elif constraint.mask is None:
            column[position[offsets[constraint.types[0]] : offsets[constraint.types[0] + 1]]] = 1
        else:
            for first, flags in _mask_batches(job, plan, graph, constraint):
                column[position[first : first + len(flags)]] = flags
    return weights
