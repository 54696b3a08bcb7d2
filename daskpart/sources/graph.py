"""What every source becomes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.graph.types import EdgeType, endpoint_types, type_label
from daskpart.limits import check_type_counts
from daskpart.runtime.plan import Needs
from daskpart.sources.chunks import Chunk
from daskpart.sources.features import Column, Feature
from daskpart.sources.options import InMemory, SourceOptions
from daskpart.storage.manifest import KINDS, Kind

if TYPE_CHECKING:
    from daskpart.runtime.job import Job

FeaturesByType = tuple[Mapping[str, Feature], ...]


class KeptEdges(NamedTuple):
    """Of an edge type that lost its dangling edges."""

    num_dropped: int
    input_ids: tuple[Chunk, ...]


@dataclass(frozen=True, repr=False)
class Graph(ABC):
    """A description of a graph. It holds no bulk data, and may not know its counts yet."""

    name: str
    ntypes: tuple[str, ...]
    etypes: tuple[EdgeType, ...]
    options: SourceOptions
    metadata_folder: str | None = field(default=None, kw_only=True)  # Of a DGL chunked dataset.

    def __post_init__(self) -> None:
        check_type_counts(len(self.ntypes), len(self.etypes))
        for names in (self.ntypes, self.etypes):
            if len(set(names)) < len(names):
                repeated = next(name for name in names if names.count(name) > 1)
                raise InputError(f"The {type_label(repeated)} is listed twice.")
        endpoint_types(self.ntypes, self.etypes)

    def __repr__(self) -> str:
        from daskpart.sources.outline import outline_text  # Late: it knows every subclass.

        return outline_text(self)

    def _repr_html_(self) -> str:
        from daskpart.sources.outline import outline_html

        return outline_html(self)

    def types(self, kind: Kind) -> tuple[Any, ...]:
        return self.ntypes if kind == "node" else self.etypes

    @cached_property
    def bulk_paths(self) -> list[str]:
        """The files that tasks read. A record that reads any names them in `own_paths`."""
        return sorted({path for record in self.records() for path in getattr(record, "own_paths", ())})

    def records(self) -> Iterator[Any]:
        """Every dataclass in the description, itself included. A field whose metadata has `is_data` is skipped."""
        waiting: list[Any] = [self]
        while waiting:
            value = waiting.pop()
            if is_dataclass(value) and not isinstance(value, InMemory):
                yield value
                waiting += (getattr(value, item.name) for item in fields(value) if "is_data" not in item.metadata)
            elif isinstance(value, tuple | list | Mapping):
                waiting += value.values() if isinstance(value, Mapping) else value

    @property
    @abstractmethod
    def known_nodes(self) -> int:
        """The number of nodes, as far as footers tell: it lets a budget be refused before any work."""

    @property
    @abstractmethod
    def reading_needs(self) -> Needs:
        """What a task needs to read any one of the graph's arrays."""

    @abstractmethod
    def prepare(self, job: Job) -> DenseGraph:
        """Run whatever stages it takes to have counts and input IDs. The result lasts as long as `job`."""


@dataclass(frozen=True, repr=False)
class DenseGraph(Graph):
    """A graph whose endpoints are input IDs and whose counts are known. Tuples are indexed by type ID."""

    num_nodes: tuple[int, ...]
    edges: tuple[tuple[Chunk, ...], ...]
    features: Mapping[Kind, FeaturesByType]
    # These are keyed by type ID, and leave out the types that have none.
    columns: Mapping[Kind, Mapping[int, Mapping[str, Column]]] = field(default_factory=lambda: {k: {} for k in KINDS})
    raw_ids: Mapping[int, Column] = field(default_factory=dict)
    kept_edges: Mapping[int, KeptEdges] = field(default_factory=dict)
    work_bytes: int = 0  # What its source adds to every task's needs.

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in KINDS:
            for type_id, (name, count) in enumerate(zip(self.types(kind), self.counts(kind), strict=True)):
                for feature_name, feature in self._carried(kind, type_id):
                    if feature.num_rows != count:
                        raise InputError(
                            f"The feature {feature_name!r} has {feature.num_rows:,} rows "
                            f"({describe_chunks(feature.chunks)}), but the {type_label(name)} has {count:,} "
                            f"{kind}s. Check that every file is listed, and that all come from one export."
                        )

    def _carried(self, kind: Kind, type_id: int) -> Iterator[tuple[str, Feature | Column]]:
        yield from self.features[kind][type_id].items()
        yield from self.columns[kind].get(type_id, {}).items()
        if kind == "node" and type_id in self.raw_ids:
            yield "raw IDs", self.raw_ids[type_id]

    @cached_property
    def num_edges(self) -> tuple[int, ...]:
        return tuple(sum(chunk.num_rows for chunk in chunks) for chunks in self.edges)

    def counts(self, kind: Kind) -> tuple[int, ...]:
        return self.num_nodes if kind == "node" else self.num_edges

    @property
    def dropped_edges(self) -> tuple[int, ...]:
        """For each edge type; empty if nothing was dropped."""
        kept = self.kept_edges
        return tuple(kept[t].num_dropped if t in kept else 0 for t in range(len(self.etypes))) if kept else ()

    def total(self, kind: Kind) -> int:
        return sum(self.counts(kind))

    def offsets(self, kind: Kind) -> np.ndarray:
        """Where each type starts among flat IDs."""
        return offsets_of(self.counts(kind))

    def id_dtype(self, kind: Kind) -> np.dtype:
        return index_dtype(self.total(kind))

    @property
    def known_nodes(self) -> int:
        return self.total("node")

    @property
    def reading_needs(self) -> Needs:
        carried = [rows for k in KINDS for t in range(len(self.types(k))) for _, rows in self._carried(k, t)]
        chunks = (chunk for chunks in (*self.edges, *(rows.chunks for rows in carried)) for chunk in chunks)
        return needs_to_read(chunks, all_features(self.features), self.work_bytes)

    def prepare(self, job: Job) -> DenseGraph:
        return self


def all_features(features: Mapping[Kind, FeaturesByType]) -> Iterator[Feature]:
    return (feature for by_type in features.values() for by_name in by_type for feature in by_name.values())


def needs_to_read(edge_chunks: Iterable[Chunk], features: Iterable[Feature], work_bytes: int) -> Needs:
    features = list(features)
    chunks = [*edge_chunks, *(chunk for feature in features for chunk in feature.chunks)]
    return Needs(
        reader_bytes=work_bytes + max((chunk.reader_bytes for chunk in chunks), default=0),
        row_bytes=max((feature.row_bytes for feature in features), default=0),
    )


def describe_chunks(chunks: tuple[Chunk, ...]) -> str:
    if not chunks:
        return "in no files"
    return f"in {chunks[0].origin}" + (f" and {len(chunks) - 1} more" if len(chunks) > 1 else "")
