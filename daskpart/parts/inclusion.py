"""How likely each node is to be in a batch of one part's seeds.

This is the vertex-inclusion analysis of SALIENT++ (Kaler et al., MLSys 2023). A node that is being expanded draws
each in-edge of a type with chance min(1, fan-out / degree in that type), and draws count as independent. As in
our sampler, a node is expanded only in the hop after the one that first reaches it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskpart.graph.ids import index_dtype
from daskpart.jit import kernel
from daskpart.parts.stored import StoredGraphs, column_slices, slice_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.storage import files
from daskpart.storage.npy import ArrayFile

# Three chances for each node, in float32.
BYTES_PER_NODE = 12


@kernel
def _draw(
    runs: np.ndarray, skipped: int, sources: np.ndarray, fanout: int, expanded: np.ndarray, drawn: np.ndarray
) -> tuple[int, int]:
    """Add the draws along `sources`, which start `skipped` edges into the first of `runs`. Returns where they end.

    Only plain arithmetic in a fixed order, so that every machine and budget gives the same bits.
    """
    run = at = 0
    while at < len(sources):
        degree = runs[run, 1]
        count = min(degree - skipped, len(sources) - at)
        chance = np.float32(expanded[runs[run, 0]] * (1.0 if fanout < 0 or fanout >= degree else fanout / degree))
        if chance > 0:
            for i in range(at, at + count):
                source = np.uint64(sources[np.uint64(i)])
                drawn[source] += chance * (np.float32(1) - drawn[source])
        at, skipped = at + count, skipped + count
        if skipped == degree:
            run, skipped = run + 1, 0
    return run, skipped


@dataclass(frozen=True)
class InEdges:
    """The owned edges of consecutive parts, in global IDs. A run is one node's in-edges of one type."""

    nodes: range
    runs: ArrayFile  # (destination, degree)
    sources: ArrayFile

    def draw(self, fanout: int, expanded: np.ndarray, drawn: np.ndarray, step: int) -> None:
        first = 0
        for runs in self.runs.batches(step):
            stop, skipped = first + int(runs[:, 1].sum()), 0
            if expanded[runs[0, 0] : runs[-1, 0] + 1].any():
                for sources in self.sources.batches(step, first, stop):
                    finished, skipped = _draw(runs, skipped, sources, fanout, expanded, drawn)
                    runs = runs[finished:]
            first = stop


def gather_in_edges(job: Job, plan: Plan, graphs: StoredGraphs, scratch: str) -> list[InEdges]:
    """Every part reads all of these in every hop, so they are few files and need no translating."""
    task = partial(_write_in_edges, graphs, slice_rows(plan, 32), scratch)
    return job.map("gather in-edges", task, graphs.groups(plan), plan)


def _write_in_edges(graphs: StoredGraphs, step: int, scratch: str, parts: range) -> InEdges:
    nodes, edges = (graphs.ranges["node"].part_offsets, graphs.ranges["edge"].part_offsets)
    node_dtype, run_dtype = index_dtype(nodes[-1]), index_dtype(max(nodes[-1], edges[-1]))
    runs_path, sources_path = (
        files.join(scratch, f"{name}-{parts.start}-{parts.stop}") for name in ("runs", "sources")
    )
    num_runs, num_edges = 0, int(edges[parts.stop] - edges[parts.start])
    with files.publish(runs_path) as runs_file, files.publish(sources_path) as sources_file:
        for part in parts:
            node_ids = graphs.array(part, "node_ids").read().astype(node_dtype, copy=False)
            for sources in graphs.array(part, "indices").batches(step, 0, len(graphs.owned("edge", part))):
                sources_file.write(files.as_bytes(node_ids.take(sources)))
            for runs in _runs(graphs, part, step):
                runs_file.write(files.as_bytes(runs.astype(run_dtype)))
                num_runs += len(runs)
    return InEdges(
        range(nodes[parts.start], nodes[parts.stop]),
        ArrayFile(runs_path, run_dtype, (num_runs, 2)),
        ArrayFile(sources_path, node_dtype, (num_edges,)),
    )


def _runs(graphs: StoredGraphs, part: int, step: int) -> Iterator[np.ndarray]:
    """A run is held back until the next begins, since it may go on in the next slice."""
    owned, types, num_types = (
        graphs.owned("node", part),
        graphs.array(part, "type_per_edge"),
        graphs.ranges["edge"].num_types,
    )
    last_key, last_start = -1, 0
    for start, columns in column_slices(graphs.array(part, "indptr"), range(len(owned)), step):
        keys = columns * num_types + types.read(start, start + len(columns))
        changes = np.flatnonzero(np.diff(keys, prepend=last_key))
        keys, starts = np.append(last_key, keys[changes]), np.append(last_start, start + changes)
        yield np.column_stack((owned.start + keys[:-1] // num_types, np.diff(starts)))[int(last_key < 0) :]
        last_key, last_start = int(keys[-1]), int(starts[-1])
    if last_key >= 0:
        yield np.array([[owned.start + last_key // num_types, len(graphs.owned("edge", part)) - last_start]])


def inclusion(in_edges: list[InEdges], fanouts: tuple[int, ...], chances: np.ndarray, step: int) -> None:
    """`chances` is (3, nodes). Row 0 comes with the chances to be a seed, and leaves with those to be sampled."""
    included, expanded, drawn = chances
    expanded[:] = included
    for fanout in fanouts:
        drawn[:] = 0
        for own in in_edges:
            if expanded[own.nodes.start : own.nodes.stop].any():
                own.draw(fanout, expanded, drawn, step)
        np.subtract(1, included, out=expanded)
        expanded *= drawn
        included += expanded
