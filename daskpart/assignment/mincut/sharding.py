"""From shuffled (node, entry) records to the shards of a level."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskpart.assignment.mincut import level as levels
from daskpart.assignment.mincut.level import Shard, StoredLevel
from daskpart.graph.ids import offsets_of
from daskpart.jit import plain_kernel, signed, unsigned
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.exchange import write_buckets
from daskpart.shuffle.grouping import consecutive_groups, task_groups
from daskpart.shuffle.sorting import SortedRows, Sorter
from daskpart.storage import files
from daskpart.storage.runs import RunReceipt, RunSet

_BUCKET_ENTRIES = 1 << 20
_MAX_BUCKETS = 2048
# Sorting this much at a time keeps the scatter in the processor's cache.
SORT_ENTRIES = 1 << 21
_READ_ROWS = 1 << 16
_MAX_WEIGHT = 2**31 - 1


@plain_kernel
def _merge_repeats(counts: np.ndarray, entries: np.ndarray, table: np.ndarray) -> int:
    read = written = 0
    for node in range(len(counts)):
        start, mask = written, 15
        while mask < 2 * counts[node]:
            mask = 2 * mask + 1
        for slot in range(mask + 1):
            table[slot] = -1
        for e in range(read, read + counts[node]):
            neighbour, weight = entries[2 * e], entries[2 * e + 1]
            slot = (neighbour * 0x9E3779B1 >> 12) & mask
            while table[slot] >= 0 and entries[2 * signed(table[slot])] != neighbour:
                slot = (slot + 1) & mask
            if table[slot] < 0:
                table[slot], entries[2 * written], entries[2 * written + 1] = written, neighbour, weight
                written += 1
            else:
                at = 2 * signed(table[slot]) + 1
                entries[at] = min(_MAX_WEIGHT, signed(entries[at]) + weight)
        read += counts[node]
        counts[node] = written - start
    return written


def merge_repeats(counts: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Sum the weights of each row's repeated neighbours, in place. `entries` is (entries, 2); `counts` is updated."""
    table = np.empty(max(16, 4 * int(counts.max(initial=0))), np.int32)
    return entries[: _merge_repeats(counts, entries.reshape(-1), table)]


@plain_kernel
def _strip_directions(first: int, counts: np.ndarray, entries: np.ndarray, in_degree: np.ndarray) -> int:
    read = written = 0
    for node in range(len(counts)):
        start, incoming = written, 0
        for e in range(read, read + counts[node]):
            sign = entries[unsigned(e)] >> 31
            neighbour = entries[unsigned(e)] ^ sign
            incoming -= sign
            entries[unsigned(written)] = neighbour
            written += neighbour != first + node
        read += counts[node]
        counts[node] = written - start
        in_degree[node] = min(_MAX_WEIGHT, in_degree[node] + incoming)
    return written


def _shard_rows(first: int, pieces: Iterable[SortedRows]) -> Iterator[tuple[int, np.ndarray, np.ndarray, int]]:
    """(first node, counts, entries, piece) for each shard. How the sort cut its output makes no difference to a row."""
    pieces, limit = iter(pieces), levels.SHARD_ENTRIES
    for counts, rows in pieces:
        offsets = offsets_of(counts)
        for nodes in consecutive_groups(counts + 2, limit):
            start, stop = offsets[nodes.start], offsets[nodes.stop]
            # Only a sort of one node comes in several pieces.
            batches = [rows[start:stop]] if stop <= len(rows) else _next_rows(pieces, rows, stop)
            windows = _windows(batches, limit) if stop - start > limit or stop > len(rows) else batches
            for number, entries in enumerate(windows, 1):
                is_split = stop - start > limit
                sizes = np.array([len(entries)]) if is_split else counts[nodes.start : nodes.stop].copy()
                yield first + nodes.start, sizes, entries, number if is_split else 0
        first += len(counts)


def _next_rows(pieces: Iterator[SortedRows], rows: np.ndarray, count: int) -> Iterator[np.ndarray]:
    yield rows
    while (count := count - len(rows)) > 0:
        rows = next(pieces).rows
        yield rows


def _windows(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    filled = 0
    for batch in batches:
        while len(batch):
            waiting.append(batch[: size - filled].copy())
            batch, filled = batch[size - filled :], filled + len(waiting[-1])
            if filled == size:
                yield np.concatenate(waiting)
                waiting, filled = [], 0
    if waiting:
        yield np.concatenate(waiting)


def bucket_shift(plan: Plan, num_nodes: int, num_records: int) -> int:
    """A node's bucket is its number without this many low bits."""
    buckets = min(_MAX_BUCKETS, max(plan.slots, num_records // _BUCKET_ENTRIES))
    return min((num_nodes // buckets).bit_length(), max(18, (num_nodes // _MAX_BUCKETS).bit_length()))


def bucket_groups(plan: Plan, counts: np.ndarray, shift: int, stride: int) -> list[range]:
    """The buckets that each task sorts."""
    return task_groups((counts + (1 << shift)) * 4 * (1 + stride), plan)


class _Built(NamedTuple):
    shards: list[Shard]
    degree: np.ndarray
    in_degree: np.ndarray
    total_weight: int


@dataclass(frozen=True)
class Sharder:
    """Records are int32 rows: a node, then its entry.

    With a stride of 1 they come from the input: an in-edge's neighbour is stored as its complement, and loops are
    counted and dropped. With a stride of 2 they come from a contraction, and repeats are merged.
    """

    num_nodes: int
    stride: int
    shift: int
    plan: Plan
    records_folder: str

    @classmethod
    def of(cls, job: Job, plan: Plan, num_nodes: int, num_records: int, stride: int) -> Sharder:
        return cls(num_nodes, stride, bucket_shift(plan, num_nodes, num_records), plan, job.folder("records"))

    @property
    def _num_buckets(self) -> int:
        return ((self.num_nodes - 1) >> self.shift) + 1

    def write(self, number: int, batches: Iterable[np.ndarray]) -> RunReceipt:
        """One task's records."""
        keyed = ((records[:, 0] >> self.shift, records) for records in batches)
        return write_buckets(files.join(self.records_folder, str(number)), self._num_buckets, keyed)

    def shuffle(self, job: Job, stage: str, task: Callable[[Any], RunReceipt], items: list[Any]) -> Shuffled:
        """Run `task`, which calls `write`, on the items."""
        return Shuffled(self, RunSet.of(job.map(stage, task, items, self.plan), self._num_buckets))

    def build(self, job: Job, runs: RunSet) -> tuple[StoredLevel, np.ndarray]:
        """Returns the level, and in-degrees if the stride is 1."""
        groups = bucket_groups(self.plan, runs.counts, self.shift, self.stride)
        folder = job.folder("level")
        built = job.map("sort adjacency", partial(self._build_shards, runs, folder), groups, self.plan)
        job.free(self.records_folder)
        shards, degree = [shard for b in built for shard in b.shards], np.concatenate([b.degree for b in built])
        level = StoredLevel(folder, shards, degree, sum(b.total_weight for b in built))
        return level, np.concatenate([b.in_degree for b in built])

    def _nodes(self, buckets: range) -> range:
        return range(buckets.start << self.shift, min(self.num_nodes, buckets.stop << self.shift))

    def _sorted(self, runs: RunSet, buckets: range) -> Iterator[SortedRows]:
        sorter = Sorter(np.dtype(np.int32), self.stride, self.plan, self.records_folder)
        buffer = np.empty((_READ_ROWS, 1 + self.stride), np.int32)

        def read(chosen: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return ((rows[:, 0] - self._nodes(chosen).start, rows[:, 1:]) for rows in runs.read(chosen, buffer))

        for group in consecutive_groups(runs.counts[buckets.start : buckets.stop] + (1 << self.shift), SORT_ENTRIES):
            chosen = buckets[group.start : group.stop]
            num_rows = int(runs.counts[chosen.start : chosen.stop].sum())
            yield from sorter.sort(partial(read, chosen), num_rows, len(self._nodes(chosen)))

    def _build_shards(self, runs: RunSet, folder: str, buckets: range) -> _Built:
        nodes, path = self._nodes(buckets), files.join(folder, str(buckets.start))
        degree, in_degree = np.zeros(len(nodes), np.int64), np.zeros(len(nodes) * (self.stride == 1), np.int32)
        shards, total_weight, offset = [], 0, 0
        with files.publish(path) as file:
            for first, counts, entries, piece in _shard_rows(nodes.start, self._sorted(runs, buckets)):
                here = slice(first - nodes.start, first - nodes.start + len(counts))
                if self.stride == 1:
                    entries = entries[: _strip_directions(first, counts, entries.reshape(-1), in_degree[here])]
                    total_weight += len(entries)
                else:
                    entries = merge_repeats(counts, entries)
                    total_weight += int(entries[:, 1].sum(dtype=np.int64))
                degree[here] += counts
                shards.append(Shard(path, offset, first, len(counts), len(entries), self.stride, piece))
                padding = np.zeros(entries.size % 2, np.int32)
                offset += sum(file.write(files.as_bytes(array)) for array in (offsets_of(counts), entries, padding))
        return _Built(shards, degree.clip(max=_MAX_WEIGHT).astype(np.int32), in_degree, total_weight)


class Shuffled(NamedTuple):
    sharder: Sharder
    runs: RunSet

    def sort(self, job: Job, plan: Plan) -> tuple[StoredLevel, np.ndarray]:
        """The records may be from a run with another budget."""
        return replace(self.sharder, plan=plan).build(job, self.runs)
