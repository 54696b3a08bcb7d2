"""The feature `trainer_id`, as DGL stores it: on every node, and on every edge from its destination."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.types import endpoint_types
from daskpart.runtime.job import Job
from daskpart.runtime.shared import Shared
from daskpart.sources.chunks import Chunk, DerivedChunk
from daskpart.sources.features import Feature
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, TRAINER_ID, Kind


@dataclass(frozen=True)
class _NodeTrainers(Chunk):
    trainer: Shared
    first_node: int

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        trainers = self.trainer.get()[self.first_node :]
        return (trainers[first : min(stop, first + batch_rows)] for first in range(start, stop, batch_rows))


@dataclass(frozen=True)
class _EdgeTrainers(DerivedChunk):
    trainer: Shared
    first_node: int

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        trainers = self.trainer.get()[self.first_node :]
        return (trainers[dst] for _, dst in self.edges.read(start, stop, batch_rows))


def refuse_own_trainer_ids(graph: DenseGraph) -> None:
    if any(TRAINER_ID in features for kind in KINDS for features in graph.features[kind]):
        raise InputError(f"The graph already has a feature {TRAINER_ID!r}. Rename it, or drop --trainers-per-part.")


def with_trainer_ids(job: Job, graph: DenseGraph, trainer: np.ndarray) -> DenseGraph:
    refuse_own_trainer_ids(graph)
    shared, offsets = job.share(trainer, job.folder("trainers")), graph.offsets("node").tolist()
    chunks: dict[Kind, list[tuple[Chunk, ...]]] = {
        "node": [(_NodeTrainers(TRAINER_ID, count, shared, offsets[t]),) for t, count in enumerate(graph.num_nodes)],
        "edge": [
            tuple(_EdgeTrainers(chunk.origin, chunk.num_rows, chunk, shared, offsets[dst_type]) for chunk in edges)
            for edges, (_, dst_type) in zip(graph.edges, endpoint_types(graph.ntypes, graph.etypes), strict=True)
        ],
    }
    return with_trainer_chunks(graph, chunks)


def with_trainer_chunks(graph: DenseGraph, chunks: Mapping[Kind, Sequence[tuple[Chunk, ...]]]) -> DenseGraph:
    """`chunks` has the feature's rows for each type."""
    features = {
        kind: tuple(
            {**own, TRAINER_ID: Feature(np.dtype(np.int64), (), added)}
            for own, added in zip(graph.features[kind], chunks[kind], strict=True)
        )
        for kind in KINDS
    }
    return replace(graph, features=features)
