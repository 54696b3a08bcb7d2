"""Builds each part's CSC from its routed edges, with one counting sort."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskpart.graph.ids import Ranges, index_dtype
from daskpart.parts.cut_tally import CutTally, PartCut, cut_statistics
from daskpart.parts.graph_arrays import Columns, GraphWriter, PartGraph, summed
from daskpart.parts.halo import new_halo
from daskpart.parts.options import PLAIN_HALO, OutputOptions
from daskpart.parts.reshaping import with_halo
from daskpart.parts.stored import StoredGraphs, part_groups, slice_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.grouping import consecutive_groups, count_keys
from daskpart.shuffle.sorting import Sorter
from daskpart.storage.checksum import FileRecords
from daskpart.storage.manifest import Kind
from daskpart.storage.runs import RunSet


def build_topology(
    job: Job, plan: Plan, ranges: dict[Kind, Ranges], edges: RunSet, options: OutputOptions, folder: str
) -> tuple[FileRecords, dict[str, Any]]:
    """Returns the files written, and statistics for the manifest."""
    plain_folder = folder if options.halo() == PLAIN_HALO else job.folder("plain")
    groups = part_groups(16 * edges.counts + 16 * ranges["node"].counts.sum(axis=1), plan)

    def build() -> tuple[FileRecords, dict[str, Any], dict[str, Any]]:
        builder = _Builder(ranges["node"], ranges["edge"], edges, plan, plain_folder, job.folder("sort"))
        built = [part for group in job.map("build graphs", builder, groups, plan) for part in group]
        return *summed([[graph for graph, _ in built]]), cut_statistics([cut for _, cut in built])

    records, statistics, cuts = build() if plain_folder == folder else job.once("one-hop graphs", build, plain_folder)
    if plain_folder != folder:
        plain = StoredGraphs(plain_folder, ranges, statistics["halo_nodes"])
        records, statistics = with_halo(job, plain, options.halo(), folder)
        statistics["one_hop_halo_nodes"] = plain.halo_nodes
        job.free(plain_folder)
    return records, statistics | cuts


@dataclass(frozen=True)
class _Builder:
    nodes: Ranges
    edges: Ranges
    runs: RunSet
    plan: Plan
    folder: str
    scratch: str

    def __call__(self, parts: range) -> list[tuple[PartGraph, PartCut]]:
        sorter = Sorter(self._sort_dtype, 2, self.plan, self.scratch)
        return [self._build(part, pairs, sorter) for part, pairs in zip(parts, self._small(parts), strict=True)]

    def _small(self, parts: range) -> Iterator[list[np.ndarray]]:
        """For each part, all its edges as one batch, or nothing if it must be streamed."""
        dtype, limit = index_dtype(self.nodes.total), self.plan.batch_bytes // 2
        sizes = self.runs.counts[parts.start : parts.stop] * 2 * dtype.itemsize + 4 * self.runs.index_bytes
        for group in consecutive_groups(sizes, limit):
            if len(group) == 1:
                yield []
            else:
                own = self.runs.read_each(parts[group.start : group.stop], 2 * dtype.itemsize)
                yield from ([data.view(dtype).reshape(-1, 2)] for data in own)

    @property
    def _sort_dtype(self) -> np.dtype:
        return index_dtype(max(self.nodes.total, int(self.runs.counts.max())))

    def _build(self, part: int, kept: list[np.ndarray], sorter: Sorter) -> tuple[PartGraph, PartCut]:
        owned, edge_range = self.nodes.part_range(part), self.edges.part_range(part)
        halo, cut = new_halo(owned, self.nodes.total, len(edge_range)), CutTally(self.nodes, part)
        # One pass serves the halo, the tally and the sort's counts.
        in_memory = sorter.fits(len(edge_range), len(owned))
        degrees = np.zeros(len(owned) if in_memory else 0, np.int64)
        for pairs in kept or self._pairs(part):
            halo.add(pairs[:, 0])
            cut.add(pairs)
            if in_memory:
                count_keys(pairs[:, 1] - owned.start, degrees)
        if in_memory:
            pieces = iter([sorter.sort_counted(self._by_destination(part, kept), degrees)])
        else:
            pieces = sorter.sort(partial(self._by_destination, part, []), len(edge_range), len(owned))
        columns = (Columns(counts, self._slices(rows, edge_range.start)) for counts, rows in pieces)
        writer = GraphWriter(self.nodes, self.edges, self.folder, slice_rows(self.plan))
        return writer.write(part, halo, halo.close(), 0, columns), cut.result()

    def _pairs(self, part: int) -> Iterator[np.ndarray]:
        num_rows = max(1, min(slice_rows(self.plan), int(self.runs.counts[part])))
        buffer = np.empty((num_rows, 2), index_dtype(self.nodes.total))
        return self.runs.read(range(part, part + 1), buffer)

    def _by_destination(self, part: int, kept: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys are local destinations; rows are (global source, rank among the part's edges)."""
        first_node, rank = self.nodes.part_range(part).start, 0
        for pairs in kept or self._pairs(part):
            rows = pairs.astype(self._sort_dtype, copy=False)
            keys = rows[:, 1] - first_node
            rows[:, 1] = np.arange(rank, rank + len(rows), dtype=rows.dtype)
            rank += len(rows)
            yield keys, rows

    def _slices(self, rows: np.ndarray, first_edge: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        step, dtype = slice_rows(self.plan), index_dtype(self.edges.total)
        for start in range(0, len(rows), step):
            sources, ranks = np.ascontiguousarray(rows[start : start + step].T)
            yield sources, np.add(ranks, first_edge, dtype=dtype, casting="unsafe")
