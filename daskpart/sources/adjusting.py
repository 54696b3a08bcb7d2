"""What the options do to a graph of any form: add features, add reverse edges, drop dangling ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from daskpart.errors import InputError
from daskpart.graph.types import REVERSE_PREFIX, type_label, type_text
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.alignment import RowAligner
from daskpart.sources.chunks import DerivedChunk
from daskpart.sources.dangling import drop_dangling
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.options import unwrapped
from daskpart.sources.tables.carried import sort_columns
from daskpart.sources.tables.ingest import ingest
from daskpart.storage.manifest import KINDS, Kind


@dataclass(frozen=True, repr=False)
class Adjusted(Graph):
    inner: Graph

    @property
    def known_nodes(self) -> int:
        return self.inner.known_nodes

    @property
    def reading_needs(self) -> Needs:
        return self.inner.reading_needs

    def prepare(self, job: Job) -> DenseGraph:
        graph = self.inner.prepare(job)
        for kind in KINDS:
            graph = _with_features(job, self.inner, graph, kind, getattr(self.options, f"{kind}_features"))
        if self.options.add_reverse:
            graph = with_reverse_edges(graph)
        return drop_dangling(job, graph) if self.options.drop_dangling else graph


def adjusted(graph: Graph) -> Graph:
    options = graph.options
    if options.add_reverse or options.drop_dangling or options.node_features or options.edge_features:
        return Adjusted(graph.name, graph.ntypes, graph.etypes, options, graph, metadata_folder=graph.metadata_folder)
    return graph


def by_type_id(graph: DenseGraph, kind: Kind, given: Mapping[str, Any]) -> Mapping[int, Mapping[str, Any]]:
    names = list(map(type_text, graph.types(kind)))
    if not all(isinstance(arrays, Mapping) for arrays in given.values()):
        if len(names) != 1:
            raise InputError(f"The graph has {len(names)} {kind} types, so {kind}_features must be a dict by type.")
        return {0: given}
    if unknown := sorted(set(given) - set(names)):
        raise InputError(f"{kind}_features has {unknown[0]!r}, but the {kind} types are {names}.")
    return {names.index(name): arrays for name, arrays in given.items()}


def _with_features(job: Job, source: Graph, graph: DenseGraph, kind: Kind, given: Mapping[str, Any]) -> DenseGraph:
    features, columns = list(graph.features[kind]), dict(graph.columns[kind])
    for t, arrays in by_type_id(graph, kind, given).items():
        label = f"{kind}_features of the {type_label(graph.types(kind)[t])}"
        if taken := sorted(set(arrays) & {*features[t], *columns.get(t, {})}):
            raise InputError(f"{label}: the graph has {taken[0]!r} already. Choose another name.")
        aligner = RowAligner(job, source, graph, kind, t)
        tables = [aligner.create_table(label, name, unwrapped(array)) for name, array in arrays.items()]
        plan = job.plan(Needs())
        for carried in sort_columns(job, plan, ingest(job, plan, tables), {}):
            features[t], columns[t] = {**features[t], **carried.features}, {**columns.get(t, {}), **carried.columns}
    return replace(graph, features={**graph.features, kind: tuple(features)}, columns={**graph.columns, kind: columns})


@dataclass(frozen=True)
class _Reversed(DerivedChunk):
    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        return ((dst, src) for src, dst in self.edges.read(start, stop, batch_rows))


def _twice(carried: Mapping[str, Any]) -> dict[str, Any]:
    return {name: replace(rows, chunks=2 * rows.chunks) for name, rows in carried.items()}


def with_reverse_edges(graph: DenseGraph) -> DenseGraph:
    """They follow the edges of a graph's only type if they fit it, and else form a type for each type."""
    edges = tuple(tuple(_Reversed(f"{c.origin} (reversed)", c.num_rows, c) for c in own) for own in graph.edges)
    features, columns = graph.features["edge"], graph.columns["edge"]
    if len(graph.etypes) == 1 and graph.etypes[0][0] == graph.etypes[0][2]:
        etypes, all_edges = graph.etypes, ((*graph.edges[0], *edges[0]),)
        features, columns = (_twice(features[0]),), {t: _twice(own) for t, own in columns.items()}
    else:
        added = tuple((dst, REVERSE_PREFIX + relation, src) for src, relation, dst in graph.etypes)
        if taken := sorted(set(added) & set(graph.etypes)):
            raise InputError(f"The graph has the {type_label(taken[0])} already. Rename it, or drop --add-reverse.")
        etypes, all_edges = graph.etypes + added, graph.edges + edges  # type: ignore[assignment]
        features, columns = 2 * features, {**columns, **{len(added) + t: own for t, own in columns.items()}}
    return replace(
        graph,
        etypes=etypes,
        edges=all_edges,
        features={**graph.features, "edge": features},
        columns={**graph.columns, "edge": columns},
    )
