"""Each owned edge of a part has an ID of its own, in order, and ends of the types that its ID implies."""

from typing import NamedTuple

import numpy as np

from daskpart.graph.types import endpoint_types
from daskpart.jit import plain_kernel
from daskpart.parts.cut_tally import PartCut
from daskpart.runtime.plan import Plan
from daskpart.verification.csc import REPEATED_ID, owned_edges_by_id
from daskpart.verification.cut_counter import CutCounter
from daskpart.verification.stored import StoredOutput

_FAULTS = (
    ("indices.npy", "there is no such local node"),
    ("edge_ids.npy", "not this part's ID"),
    ("edge_ids.npy", "the column is not in edge-ID order"),
    ("edge_ids.npy", REPEATED_ID),
    ("type_per_edge.npy", "the edge's ID is of another type"),
    ("indices.npy", "the edge's ends are not of its type's node types"),
)
_NO_NODE, _FOREIGN_ID, _OUT_OF_ORDER, _REPEATED, _WRONG_TYPE, _WRONG_ENDS = range(len(_FAULTS))


class CheckedEdges(NamedTuple):
    cut: PartCut
    is_mentioned: np.ndarray  # For each local node.


@plain_kernel
def _first_fault(
    edges: np.ndarray,
    type_offsets: np.ndarray,
    ends: np.ndarray,
    node_types: np.ndarray,
    is_mentioned: np.ndarray,
    seen: np.ndarray,
) -> tuple[int, int]:
    """The row and its fault, or -1 twice. `edges` has sources, columns, IDs and types, after the edge before them.

    `seen` has a bit for each of the part's edge IDs, or is empty.
    """
    for row in range(edges.shape[1] - 1):
        source, column, edge, etype = edges[0, row + 1], edges[1, row + 1], edges[2, row + 1], edges[3, row + 1]
        if not 0 <= source < len(node_types):
            return row, _NO_NODE
        if not type_offsets[0] <= edge < type_offsets[-1]:
            return row, _FOREIGN_ID
        if (edge <= edges[2, row]) & (column == edges[1, row]):
            return row, _OUT_OF_ORDER
        if len(seen):
            word, bit = np.uint64(edge - type_offsets[0] >> 3), np.uint8(1 << (edge - type_offsets[0] & 7))
            if seen[word] & bit:
                return row, _REPEATED
            seen[word] |= bit
        if not (0 <= etype < len(ends) and type_offsets[etype] <= edge < type_offsets[etype + 1]):
            return row, _WRONG_TYPE
        if node_types[np.uint64(source)] != ends[etype, 0] or node_types[np.uint64(column)] != ends[etype, 1]:
            return row, _WRONG_ENDS
        is_mentioned[np.uint64(source)] = True
    return -1, -1


def check_owned_edges(
    output: StoredOutput, part: int, node_types: np.ndarray, plan: Plan, scratch: str
) -> CheckedEdges:
    """The part's pointers must be known to be sound."""
    manifest, step = output.manifest, output.edge_step(plan)
    edge_range, cut_counter = manifest.ranges["edge"].part_range(part), CutCounter(output, part)
    ends = np.array(endpoint_types(manifest.ntypes, manifest.etypes), np.int16).reshape(-1, 2)
    type_offsets = edge_range.start + manifest.ranges["edge"].local_offsets(part)
    type_file, inner_file = output.array(part, "type_per_edge.npy"), output.array(part, "inner_edge.npy")
    bits_fit = len(edge_range) // 8 < plan.sort_bytes
    seen = np.zeros(len(edge_range) // 8 + 1 if bits_fit else 0, np.uint8)
    is_mentioned, last = np.zeros(len(node_types), bool), np.full(4, -1)
    for start, sources, columns, ids in output.graphs.edges(part, step):
        stop, edges = start + len(ids), np.empty((4, 1 + len(ids)), np.int64)
        edges[:, 0] = last
        np.stack((sources, columns, ids, type_file.read(start, stop)), out=edges[:, 1:])
        row, fault = _first_fault(edges, type_offsets, ends, node_types, is_mentioned, seen)
        if row >= 0:
            raise output.damaged(part, _FAULTS[fault][0], f"row {start + row}: {_FAULTS[fault][1]}")
        output.require(inner_file.read(start, stop), part, "inner_edge.npy", "the flag is wrong", start)
        cut_counter.add_edges(edges[0, 1:], edges[1, 1:])
        last = edges[:, -1].copy()
    if not bits_fit:
        for _ in owned_edges_by_id(output, part, plan, scratch):
            pass
    return CheckedEdges(cut_counter.get_result(), is_mentioned)
