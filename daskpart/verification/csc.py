"""Reads a stored CSC's owned edges in the order of their IDs."""

from collections.abc import Iterator

import numpy as np

from daskpart.graph.ids import index_dtype
from daskpart.runtime.plan import Plan
from daskpart.shuffle.sorting import Sorter, UnevenKeysError
from daskpart.verification.stored import StoredOutput

# All the arrays that a check derives from one edge.
WORKING_BYTES = 64
REPEATED_ID = "an edge ID is repeated, and another missing"


def owned_edges_by_id(output: StoredOutput, part: int, plan: Plan, scratch: str) -> Iterator[np.ndarray]:
    """The (source, destination) global IDs of the part's edges in edge-ID order. Each ID must come once."""
    graphs, step = output.graphs, output.edge_step(plan)
    edge_range, node_ids = graphs.owned("edge", part), output.array(part, "node_ids.npy").read()
    dtype = index_dtype(max(output.manifest.ranges["node"].total, len(edge_range)))

    def read() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for edges in graphs.edges(part, step):
            ends = node_ids.take(edges.sources), edges.destinations + graphs.owned("node", part).start
            yield edges.edge_ids, np.stack(ends, axis=1, dtype=dtype, casting="unsafe")

    try:
        yield from Sorter(dtype, 2, plan, scratch).order(read, edge_range)
    except UnevenKeysError:
        raise output.damaged(part, "edge_ids.npy", REPEATED_ID) from None
