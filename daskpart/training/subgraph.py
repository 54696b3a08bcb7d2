"""Grows a subgraph from its seeds, one hop at a time, in global IDs."""

import numpy as np
import torch

from daskpart.errors import DamagedOutputError, InputError
from daskpart.graph.ids import INT32_MAX
from daskpart.jit import random_stream
from daskpart.training.batch import Batch
from daskpart.training.held import Neighbours
from daskpart.training.kernels import number_nodes, write_edges
from daskpart.training.reach import Reach

# A slot for each node of the graph beats hashing, and is used if it takes at most this many times the room.
_DENSE_RATIO = 4


def grow(reach: Reach, seeds: np.ndarray, fanouts: np.ndarray, seed: int, mask_key: int) -> Batch:
    """`fanouts` is (hops, edge types). A node gets its neighbours once, in the hop after the one that found it."""
    nodes, node_counts, hops = seeds.copy(), [len(seeds)], []
    for hop, own_fanouts in enumerate(fanouts):
        first = len(nodes) - node_counts[-1]
        positions, pieces = reach.sample(nodes[first:], own_fanouts, random_stream(seed, "hop", hop), mask_key)
        nodes = _with_sources(nodes, pieces, reach.held.manifest.ranges["node"].total)
        node_counts.append(len(nodes) - sum(node_counts))
        hops.append((positions + first, pieces))
    edge_counts = [sum(len(piece.edges) for piece in pieces) for _, pieces in hops]
    edge_index, edge_ids, at = np.empty((2, sum(edge_counts)), np.int64), np.empty(sum(edge_counts), np.int64), 0
    for targets, pieces in hops:
        for counts, edges in pieces:
            write_edges(targets[: len(counts)], counts, edges, at, edge_index, edge_ids)
            targets, at = targets[len(counts) :], at + len(edges)
    return Batch(
        torch.from_numpy(nodes), torch.from_numpy(edge_index), torch.from_numpy(edge_ids), node_counts, edge_counts
    )


def _with_sources(known: np.ndarray, pieces: list[Neighbours], num_nodes: int) -> np.ndarray:
    """`known`, then the sources that are new. The pieces' sources become positions in the result."""
    most = len(known) + min(num_nodes, sum(len(piece.edges) for piece in pieces))
    if most >= INT32_MAX:
        raise InputError(f"A batch can hold {INT32_MAX:,} nodes. Use fewer seeds or smaller fan-outs.")
    hashed_slots = 2 << most.bit_length()
    is_dense = num_nodes <= _DENSE_RATIO * hashed_slots
    table, nodes = np.zeros(num_nodes if is_dense else hashed_slots, np.int32), np.empty(most + 1, np.int64)
    nodes[: len(known)] = known
    count, entered = len(known), 0
    try:
        for piece in pieces:
            count = entered = number_nodes(piece.edges, table, is_dense, num_nodes, nodes, count, entered)
    except IndexError:
        raise DamagedOutputError("A part names a node that the graph does not have. Run daskpart verify.") from None
    return nodes[:count].copy()
