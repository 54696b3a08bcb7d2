"""Rewrites the parts' graphs with another halo: further hops, out-edges, or neither."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from daskpart.parts.graph_arrays import Columns, GraphWriter, PartGraph, summed
from daskpart.parts.halo import Halo, halo_bytes
from daskpart.parts.halo_edges import DESTINATION, EDGE, SOURCE, HaloExchange
from daskpart.parts.options import HaloShape
from daskpart.parts.stored import StoredGraphs
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.shuffle.sorting import Sorter
from daskpart.storage.checksum import FileRecords
from daskpart.storage.runs import RunSet

# What dispatch still holds for each node meanwhile: its owner and its trainer.
_STATE_BYTES = 4


def halo_needs(graphs: StoredGraphs) -> Needs:
    num_nodes = graphs.ranges["node"].total
    return Needs(_STATE_BYTES * num_nodes, graphs.node_ids_bytes + 2 * halo_bytes(num_nodes))


def with_halo(job: Job, graphs: StoredGraphs, shape: HaloShape, folder: str) -> tuple[FileRecords, dict[str, Any]]:
    """Write every part's graph arrays into `folder`. Returns the files, and statistics for the manifest."""
    plan, scratch = job.plan(halo_needs(graphs)), job.folder("halo")
    exchange = HaloExchange(graphs, plan, scratch)
    out_edges = exchange.out_edges(job) if shape.out_edges else RunSet.of([], graphs.ranges["node"].num_parts)
    task = _Reshaper(exchange, exchange.further_hops(job, shape.hops), out_edges, folder)
    result = summed(job.map("build halos", task, graphs.groups(plan), plan))
    job.free(scratch)
    return result


@dataclass(frozen=True)
class _Reshaper:
    exchange: HaloExchange
    rounds: list[RunSet]
    out_edges: RunSet
    folder: str

    def __call__(self, parts: range) -> list[PartGraph]:
        sorter = Sorter(self.exchange.dtype, 2, self.exchange.plan, self.exchange.scratch)
        return [self._build(part, sorter) for part in parts]

    def _build(self, part: int, sorter: Sorter) -> PartGraph:
        exchange, graphs = self.exchange, self.exchange.graphs
        node_ids, expanded = graphs.array(part, "node_ids").read(), exchange.expanded(self.rounds, part)
        received = sum(int(runs.counts[part]) for runs in [*self.rounds, self.out_edges])
        halo, num_edges = exchange.new_set(part, len(graphs.owned("edge", part)) + 2 * received), 0
        for sources in exchange.owned_sources(part, node_ids):
            halo.add(sources)
        for rows in self._halo_edges(part, expanded):
            halo.add(rows[:, SOURCE])
            halo.add(rows[:, DESTINATION])
            num_edges += len(rows)
        num_halo, num_owned = halo.close(), len(graphs.owned("node", part))

        def by_column() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for rows in self._halo_edges(part, expanded):
                yield halo.to_local(rows[:, DESTINATION], rows.dtype) - num_owned, rows.take([SOURCE, EDGE], axis=1)

        pieces = sorter.sort(by_column, num_edges, num_halo)
        columns = chain(self._owned_columns(part, node_ids), (Columns(n, self._slices(rows)) for n, rows in pieces))
        writer = GraphWriter(graphs.ranges["node"], graphs.ranges["edge"], self.folder, exchange.batch_rows)
        return writer.write(part, halo, num_halo, num_edges, columns)

    def _halo_edges(self, part: int, expanded: Halo) -> Iterator[np.ndarray]:
        for runs in self.rounds:
            yield from self.exchange.received(runs, part)
        for rows in self.exchange.received(self.out_edges, part):
            # A whole column already has the out-edges that end in it.
            yield rows[~expanded.contains(rows[:, DESTINATION])] if self.rounds else rows

    def _owned_columns(self, part: int, node_ids: np.ndarray) -> Iterator[Columns]:
        graphs, step = self.exchange.graphs, self.exchange.batch_rows
        indptr, num_owned = graphs.array(part, "indptr"), len(graphs.owned("node", part))
        for column in range(0, num_owned, step):
            yield Columns(np.diff(indptr.read(column, min(num_owned, column + step) + 1)), ())
        edge_ids = graphs.array(part, "edge_ids").batches(step, 0, len(graphs.owned("edge", part)))
        yield Columns(np.empty(0, np.int64), zip(self.exchange.owned_sources(part, node_ids), edge_ids, strict=True))

    def _slices(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(rows), self.exchange.batch_rows):
            sources, edge_ids = np.ascontiguousarray(rows[start : start + self.exchange.batch_rows].T)
            yield sources, edge_ids
