"""A first cut of the coarsest level, by METIS. It balances one number, so the rebalancer brings in the rest."""

import threading

import numpy as np
import pymetis

from daskpart.assignment.mincut.level import SmallLevel
from daskpart.graph.ids import offsets_of

# METIS draws from one random generator for the whole process.
_METIS = threading.Lock()


def initial_parts(level: SmallLevel, bulk: np.ndarray, group: np.ndarray, fanout: int, stream: int) -> np.ndarray:
    """Cut each group into `fanout` parts of about equal `bulk`. An empty `group` means one group."""
    group = group if len(group) else np.zeros(level.num_nodes, np.int16)
    members, bounds = np.argsort(group, kind="stable"), offsets_of(np.bincount(group))
    local = np.empty(level.num_nodes, np.int64)
    local[members] = np.arange(level.num_nodes) - bounds[group[members]]
    sources, (targets, weights) = (
        np.repeat(np.arange(level.num_nodes), level.degree),
        level.rows.entries.reshape(-1, 2).T,
    )
    inner = np.flatnonzero(group[sources] == group[targets])
    inner = inner[np.argsort(group[sources[inner]], kind="stable")]
    indptr = offsets_of(np.bincount(sources[inner], minlength=level.num_nodes)[members])
    part = np.empty(level.num_nodes, np.int16)
    for number in range(len(bounds) - 1):
        nodes, pointers = members[bounds[number] : bounds[number + 1]], indptr[bounds[number] : bounds[number + 1] + 1]
        entries = inner[pointers[0] : pointers[-1]]
        graph = pointers - pointers[0], local[targets[entries]], weights[entries]
        part[nodes] = number * fanout + _cut(*graph, bulk[nodes], fanout, stream)
    return part


def _cut(
    indptr: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, bulk: np.ndarray, parts: int, stream: int
) -> np.ndarray:
    if len(bulk) < 2 * parts or len(neighbours) == 0:
        return np.arange(len(bulk)) % parts
    # METIS may be built with 32-bit sums, and prints complaints when a node outweighs a part.
    weights = (weights // (1 + weights.sum(dtype=np.int64) // 2**29)).clip(min=1)
    bulk = (bulk * (2**28 / max(1, int(bulk.sum(dtype=np.int64))))).astype(np.int64).clip(min=1)
    for _ in range(8):
        bulk = bulk.clip(max=max(1, bulk.sum() // (2 * parts)))
    dtype = pymetis.zero_copy_dtype()
    with _METIS:
        result = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(indptr.astype(dtype), neighbours.astype(dtype)),
            vweights=bulk.astype(dtype),
            eweights=weights.astype(dtype),
            recursive=False,
            options=pymetis.Options(seed=stream % 2**31, ufactor=10),
        )
    return np.asarray(result.vertex_part)
