"""Sends each part the edges that it stores without owning them.

Out-edges take one shuffle. Each further hop takes two: parts ask the owners of the nodes that they have newly
reached, and the owners answer with those nodes' columns. In the results, bucket p holds part p's
(source, destination, edge) global IDs, and the edges of one destination come in edge-ID order.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.parts.halo import Halo, new_halo
from daskpart.parts.stored import StoredGraphs, slice_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.exchange import write_buckets
from daskpart.shuffle.grouping import consecutive_groups
from daskpart.shuffle.sorting import SortedRows, Sorter
from daskpart.storage import files
from daskpart.storage.runs import RunReceipt, RunSet

SOURCE, DESTINATION, EDGE = range(3)
# All the arrays that a task derives from one edge.
_WORKING_BYTES = 64

Batches = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class HaloExchange:
    """Reads only the owned columns of `graphs`, so whatever halo they have makes no difference."""

    graphs: StoredGraphs
    plan: Plan
    scratch: str

    @property
    def dtype(self) -> np.dtype:
        return index_dtype(max(ranges.total for ranges in self.graphs.ranges.values()))

    @property
    def batch_rows(self) -> int:
        return slice_rows(self.plan, _WORKING_BYTES)

    def out_edges(self, job: Job) -> RunSet:
        return self._shuffle(job, "send out-edges", self._cut_edges)

    def further_hops(self, job: Job, hops: int) -> list[RunSet]:
        """The columns of the nodes that each hop but the last reaches."""
        rounds: list[RunSet] = []
        while len(rounds) + 1 < hops and (not rounds or rounds[-1].counts.any()):
            hop = len(rounds) + 2
            requests = self._shuffle(job, f"request hop {hop}", partial(self._requests, rounds))
            rounds.append(self._shuffle(job, f"send hop {hop}", partial(self._answers, requests)))
            requests.remove()
        return rounds

    def received(self, runs: RunSet, part: int, width: int = 3) -> Iterator[np.ndarray]:
        return runs.read(range(part, part + 1), np.empty((self.batch_rows, width), self.dtype))

    def owned_sources(self, part: int, node_ids: np.ndarray) -> Iterator[np.ndarray]:
        """The global source of each owned edge, in CSC order."""
        indices = self.graphs.array(part, "indices")
        return map(node_ids.take, indices.batches(self.batch_rows, 0, len(self.graphs.owned("edge", part))))

    def new_set(self, part: int, num_mentions: int) -> Halo:
        return new_halo(self.graphs.owned("node", part), self.graphs.ranges["node"].total, num_mentions)

    def expanded(self, rounds: list[RunSet], part: int) -> Halo:
        """The foreign nodes whose whole column the part has received."""
        nodes = self.new_set(part, sum(int(runs.counts[part]) for runs in rounds))
        for runs in rounds:
            for rows in self.received(runs, part):
                nodes.add(rows[:, DESTINATION])
        return nodes

    def _shuffle(self, job: Job, stage: str, send: Callable[[int], Batches]) -> RunSet:
        num_parts = self.graphs.ranges["node"].num_parts
        task = partial(_send, send, files.join(self.scratch, stage.replace(" ", "-")), num_parts)
        return RunSet.of(job.map(stage, task, self.graphs.groups(self.plan), self.plan), num_parts)

    def _owners(self, global_ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.graphs.ranges["node"].part_offsets[1:], global_ids, side="right")

    def _rows(self, *columns: np.ndarray) -> np.ndarray:
        return np.stack(columns, axis=1, dtype=self.dtype, casting="unsafe")

    def _cut_edges(self, part: int) -> Batches:
        owned, node_ids = self.graphs.owned("node", part), self.graphs.array(part, "node_ids").read()
        for _, sources, destinations, edge_ids in self.graphs.edges(part, self.batch_rows):
            cut = np.flatnonzero(sources >= len(owned))
            sources = node_ids.take(sources.take(cut))
            yield self._owners(sources), self._rows(sources, destinations.take(cut) + owned.start, edge_ids.take(cut))

    def _requests(self, rounds: list[RunSet], part: int) -> Batches:
        """Rows are (node, the part that asks). A node without in-edges may be asked for again, to no effect."""
        if rounds:
            num_mentions = int(rounds[-1].counts[part])
            sources: Iterator[np.ndarray] = (rows[:, SOURCE] for rows in self.received(rounds[-1], part))
        else:
            num_mentions = len(self.graphs.owned("edge", part))
            sources = self.owned_sources(part, self.graphs.array(part, "node_ids").read())
        reached, expanded = self.new_set(part, num_mentions), self.expanded(rounds, part)
        for global_ids in sources:
            reached.add(global_ids)
        reached.close()
        for global_ids in reached.global_ids(self.batch_rows):
            fresh = global_ids[~expanded.contains(global_ids)]
            yield self._owners(fresh), self._rows(fresh, np.full(len(fresh), part))

    def _answers(self, requests: RunSet, part: int) -> Batches:
        owned, node_ids = self.graphs.owned("node", part), self.graphs.array(part, "node_ids").read()

        def read() -> Batches:
            return ((rows[:, 0] - owned.start, rows) for rows in self.received(requests, part, 2))

        pieces = Sorter(self.dtype, 2, self.plan, self.scratch).sort(read, int(requests.counts[part]), len(owned))
        for rows in sorted_slices(pieces, self.batch_rows):
            yield from self._join(part, node_ids, rows[:, 0] - owned.start, rows[:, 1])

    def _join(self, part: int, node_ids: np.ndarray, columns: np.ndarray, askers: np.ndarray) -> Batches:
        """Every edge of `columns[i]`, which ascend, goes to the part `askers[i]`."""
        first_node, span = self.graphs.owned("node", part).start, range(int(columns[0]), int(columns[-1]) + 1)
        for _, sources, destinations, edge_ids in self.graphs.edges(part, self.batch_rows, span):
            bounds = np.searchsorted(columns, np.arange(destinations[0], destinations[-1] + 2))
            firsts, copies = (values.take(destinations - destinations[0]) for values in (bounds, np.diff(bounds)))
            rows = self._rows(node_ids.take(sources), destinations + first_node, edge_ids)
            for group in consecutive_groups(copies, self.batch_rows):
                edges = slice(group.start, group.stop)
                offsets = offsets_of(copies[edges])
                requests = np.repeat(firsts[edges] - offsets[:-1], copies[edges]) + np.arange(offsets[-1])
                yield askers.take(requests), np.repeat(rows[edges], copies[edges], axis=0)


def sorted_slices(pieces: Iterator[SortedRows], batch_rows: int) -> Iterator[np.ndarray]:
    return (rows[start : start + batch_rows] for _, rows in pieces for start in range(0, len(rows), batch_rows))


def _send(send: Callable[[int], Batches], prefix: str, num_parts: int, parts: range) -> RunReceipt:
    batches = (batch for part in parts for batch in send(part) if len(batch[0]))
    return write_buckets(f"{prefix}-{parts.start}", num_parts, batches)
