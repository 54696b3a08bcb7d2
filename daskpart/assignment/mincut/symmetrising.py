"""The finest level: the input with types merged, every edge listed at both ends, and loops dropped."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from daskpart.assignment.mincut.level import ShardedLevel
from daskpart.assignment.mincut.sharding import Sharder, Shuffled
from daskpart.jit import plain_kernel, unsigned
from daskpart.prefetching import ENTRIES_AHEAD, prefetch
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.runtime.shared import Shared
from daskpart.sources.blocks import Block
from daskpart.sources.edges import EdgeReader, edge_blocks
from daskpart.sources.graph import DenseGraph
from daskpart.storage.runs import RunReceipt


@plain_kernel
def _both_ends(src: np.ndarray, dst: np.ndarray, position: np.ndarray, records: np.ndarray) -> None:
    for e in range(len(src)):
        later = min(e + ENTRIES_AHEAD, len(src) - 1)
        prefetch(position, src[later]), prefetch(position, dst[later])
        source, destination = position[unsigned(src[e])], position[unsigned(dst[e])]
        records[4 * e], records[4 * e + 1] = source, destination
        records[4 * e + 2], records[4 * e + 3] = destination, ~source


def _write_block(reader: EdgeReader, position: Shared, sharder: Sharder, block: Block) -> RunReceipt:
    def batches() -> Iterator[np.ndarray]:
        records = np.empty((2 * reader.batch_rows, 2), np.int32)
        for src, dst in reader.read(block):
            _both_ends(src, dst, position.get(), records.reshape(-1))
            yield records[: 2 * len(src)]

    return sharder.write(block.number, batches())


def _shuffle(job: Job, plan: Plan, graph: DenseGraph, position: np.ndarray) -> Shuffled:
    sharder, folder = Sharder.of(job, plan, len(position), 2 * graph.total("edge"), stride=1), job.folder("positions")
    task = partial(_write_block, EdgeReader.of(graph, plan), job.share(position, folder), sharder)
    shuffled = sharder.shuffle(job, "symmetrise edges", task, edge_blocks(graph, plan))
    job.free(folder)
    return shuffled


def symmetrise(job: Job, plan: Plan, graph: DenseGraph, position: np.ndarray) -> tuple[ShardedLevel, np.ndarray]:
    """The level and each node's in-degree. `position` gives each flat ID its number in the level."""
    shuffle = partial(_shuffle, job, plan, graph, position)
    stored, in_degree = job.once("finest level", lambda: job.once("symmetrised edges", shuffle).sort(job, plan))
    return ShardedLevel(job, plan, stored), in_degree
