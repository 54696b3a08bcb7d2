"""The stages that a source takes to become a `DenseGraph`, and a stand-in for that graph, which is never read."""

from dataclasses import replace

import numpy as np

from daskpart.projection.ledger import Ledger, Memory, Traffic
from daskpart.projection.sampling import estimated_lines
from daskpart.projection.tables import carried_by, project_tables
from daskpart.projection.tasks import streaming_bytes
from daskpart.runtime.plan import Needs
from daskpart.sources.adjusting import Adjusted, by_type_id, with_reverse_edges
from daskpart.sources.chunks import Chunk
from daskpart.sources.dgl_chunked import ChunkedGraph
from daskpart.sources.edges import EDGE_BYTES, edge_blocks
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.options import unwrapped
from daskpart.sources.tables.graph import TableGraph
from daskpart.sources.tables.keys import Keys
from daskpart.sources.tables.memory import array_table
from daskpart.sources.tables.table import Table
from daskpart.storage import files
from daskpart.storage.manifest import KINDS, Kind


def project_ingest(ledger: Ledger, graph: Graph) -> DenseGraph:
    if isinstance(graph, Adjusted):
        return _adjusted(ledger, graph)
    if isinstance(graph, ChunkedGraph):
        return _chunked_text(ledger, graph)
    if isinstance(graph, TableGraph):
        return project_tables(ledger, graph)
    assert isinstance(graph, DenseGraph)
    return graph


def _chunked_text(ledger: Ledger, graph: ChunkedGraph) -> DenseGraph:
    chunks: dict[str, Chunk] = {}
    for type_id, listed in enumerate(graph.edges):
        paths = [chunk for chunk in listed if isinstance(chunk, str)]
        count = estimated_lines(paths) if graph.num_edges is None else graph.num_edges[type_id]
        bounds = np.linspace(0, count, len(paths) + 1).round().astype(np.int64)
        chunks |= {path: Chunk(path, int(rows)) for path, rows in zip(paths, np.diff(bounds), strict=True)}
    if graph.num_edges is None:
        ledger.guessed("The metadata does not count the edges: they are estimated from samples of the text.")
    plan, written = ledger.plan(Needs()), EDGE_BYTES * sum(chunk.num_rows for chunk in chunks.values())
    ledger.hold("text", written)
    traffic = Traffic(sum(map(files.size, chunks)), written)
    ledger.stage("read text", plan, len(chunks), Memory(2 * plan.batch_bytes), traffic)
    return replace(graph, num_edges=None).with_text(chunks)


def _adjusted(ledger: Ledger, graph: Adjusted) -> DenseGraph:
    dense = project_ingest(ledger, graph.inner)
    for kind in KINDS:
        if given := getattr(graph.options, f"{kind}_features"):
            dense = _with_features(dense, kind, given)
    if graph.options.add_reverse:
        dense = with_reverse_edges(dense)
    if graph.options.drop_dangling:
        plan, num_edges = ledger.plan(dense.reading_needs), dense.total("edge")
        blocks = edge_blocks(dense, plan)
        ledger.hold("dangling", num_edges)
        memory = Memory(streaming_bytes(plan, blocks, EDGE_BYTES) / 2)
        ledger.stage("find dangling edges", plan, len(blocks), memory, Traffic(EDGE_BYTES * num_edges, num_edges))
        ledger.note("No edge is taken to dangle. An edge type that has one is copied to scratch, with its features.")
    return dense


def _with_features(graph: DenseGraph, kind: Kind, given: dict) -> DenseGraph:
    """Their lengths are not checked, since the graph's counts may be estimates."""
    features = list(graph.features[kind])
    for t, arrays in by_type_id(graph, kind, given).items():
        for name, array in arrays.items():
            file = replace(array_table(name, {name: unwrapped(array)}), num_rows=graph.counts(kind)[t])
            features[t] = {**features[t], **carried_by(Table(name, (file,), Keys(()), (name,)), {}).features}
    return replace(graph, features={**graph.features, kind: tuple(features)})
