"""A graph that is only counts, to ask the planner about before the data exists."""

from collections.abc import Mapping

import numpy as np

from daskpart.graph.types import EdgeType
from daskpart.sources.chunks import Chunk
from daskpart.sources.features import Feature
from daskpart.sources.graph import DenseGraph
from daskpart.sources.options import SourceOptions


def imagined_graph(
    nodes: Mapping[str, int],
    edges: Mapping[EdgeType, int],
    features: Mapping[str, Mapping[str, np.ndarray]] | None = None,
) -> DenseGraph:
    """`features` has one example row of each, by node type and name. Only a dry run can take the result."""

    def chunks(count: int) -> tuple[Chunk, ...]:
        return (Chunk("an imagined file", count),)

    on_nodes = tuple(
        {name: Feature(row.dtype, row.shape, chunks(count)) for name, row in (features or {}).get(ntype, {}).items()}
        for ntype, count in nodes.items()
    )
    return DenseGraph(
        "imagined",
        tuple(nodes),
        tuple(edges),
        SourceOptions(),
        tuple(nodes.values()),
        tuple(map(chunks, edges.values())),
        {"node": on_nodes, "edge": ({},) * len(edges)},
    )
