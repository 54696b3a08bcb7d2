"""The next level: clusters become nodes, and the edges between them add up.

Where a graph has little structure the edges barely shrink, so they are sampled. An edge lighter than a threshold
survives in proportion to its weight and then weighs the threshold, which keeps every cut right on average.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from daskpart.assignment.mincut import level as levels
from daskpart.assignment.mincut.level import Level, Portion, Rows, Shard, ShardedLevel, SmallLevel, State
from daskpart.assignment.mincut.sharding import Sharder, Shuffled, merge_repeats
from daskpart.graph.ids import offsets_of
from daskpart.jit import plain_kernel, signed, unsigned
from daskpart.runtime.mirror import Mirror
from daskpart.shuffle.grouping import consecutive_groups, count_keys, scatter_rows
from daskpart.storage.runs import RunReceipt

_PROBE_ENTRIES = 1 << 18
_SLICE_ENTRIES = 1 << 18


@plain_kernel
def _coarse_records(
    nodes: np.ndarray, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int,
    coarse: np.ndarray, threshold: int, stream: int, records: np.ndarray,
) -> int:  # fmt: skip
    count, salt = 0, stream | 1
    for i in range(len(nodes)):
        node, start = nodes[i], count
        for e in range(indptr[node - first], indptr[node - first + 1]):
            neighbour = signed(entries[unsigned(e * stride)])
            weight = signed(entries[unsigned(2 * e + 1)]) if stride == 2 else 1
            # The same draw at both ends, so that the level stays symmetric.
            draw = (min(node, neighbour) * 0x2545F4914F6CDD1D ^ max(node, neighbour)) * salt
            draw = (draw ^ draw >> 32) * 0x2545F4914F6CDD1D >> 40 & 0xFFFFFF
            records[unsigned(count), 1], records[unsigned(count), 2] = neighbour, max(weight, threshold)
            count += draw * threshold >> 24 < weight
        own, sampled, count = coarse[node], count, start
        for e in range(start, sampled):
            other, at = coarse[unsigned(records[unsigned(e), 1])], unsigned(count)
            records[at, 0], records[at, 1], records[at, 2] = own, other, records[unsigned(e), 2]
            count += other != own
    return count


def _records(threshold: int, stream: int, rows: Rows, nodes: np.ndarray, state: State) -> np.ndarray:
    """(coarse node, coarse neighbour, weight) for the entries of `nodes` that leave their cluster."""
    most = int(rows.indptr[nodes[-1] + 1 - rows.first] - rows.indptr[nodes[0] - rows.first]) if len(nodes) else 0
    records = np.empty((most + 1, 3), np.int32)
    return records[: _coarse_records(nodes, *rows[:4], state["coarse"], threshold, stream, records)]


def _pairs(rows: Rows, nodes: np.ndarray, state: State) -> np.ndarray:
    records = _records(1, 0, rows, nodes, state)
    return records[:, 0].astype(np.int64) << 32 | records[:, 1]


def _estimate_entries(level: Level, coarse: np.ndarray, num_coarse: int) -> int:
    """How many entries the next level would have unsampled, judging by some of its nodes, which are in random order."""
    volume = np.bincount(coarse, level.degree, num_coarse)
    light = volume <= _PROBE_ENTRIES
    step = 1 + int(volume[light].sum()) // _PROBE_ENTRIES
    probed = np.zeros(num_coarse, bool)
    probed[::step] = light[::step]
    probed &= np.cumsum(volume * probed) <= 2 * _PROBE_ENTRIES
    with level.sharing(coarse=coarse, active=probed[coarse]) as state:
        pairs = np.sort(np.concatenate([np.empty(0, np.int64), *level.visit(_pairs, state)]))
    survival = (1 + np.count_nonzero(np.diff(pairs))) / max(1.0, volume[probed].sum())
    return int(survival * volume[light].sum() + np.minimum(volume[~light], num_coarse).sum())


def _threshold(level: Level, coarse: np.ndarray, num_coarse: int, most_entries: int) -> int:
    if level.num_entries <= most_entries:
        return 1
    excess = _estimate_entries(level, coarse, num_coarse) / most_entries
    return 1 if excess <= 1 else min(2**30, math.ceil(excess * level.total_weight / level.num_entries))


def contract_small(
    level: SmallLevel, coarse: np.ndarray, num_coarse: int, stream: int, most_entries: int
) -> SmallLevel:
    threshold = _threshold(level, coarse, num_coarse, most_entries)

    def slices() -> Iterator[np.ndarray]:
        for span in consecutive_groups(level.degree + 1, _SLICE_ENTRIES):
            yield from level.visit(partial(_records, threshold, stream), Mirror({"coarse": coarse}), span)

    counts = np.zeros(num_coarse, np.int64)
    for records in slices():  # Twice, since holding the records would take more memory than the level.
        count_keys(np.ascontiguousarray(records[:, 0]), counts)
    cursor = offsets_of(counts)
    entries = np.empty((cursor[-1], 2), np.int32)
    for records in slices():
        scatter_rows(np.ascontiguousarray(records[:, 0]), records[:, 1:], cursor, entries)
    entries.resize(merge_repeats(counts, entries).shape, refcheck=False)
    return SmallLevel.of(counts, entries)


def _write_portion(sharder: Sharder, threshold: int, stream: int, state: Mirror, portion: Portion) -> RunReceipt:
    return sharder.write(portion.span.start, portion.visit(partial(_records, threshold, stream), state))


def most_coarse_entries(num_nodes: int, num_entries: int, num_coarse: int) -> int:
    """Unless that makes it small, the next level has at most 0.6 of the edges and 1.5 times the mean degree."""
    mean_degree = num_entries / num_nodes
    return int(max(0.9 * levels.SMALL_ENTRIES, min(0.6 * num_entries, 1.5 * mean_degree * num_coarse)))


def contract_sharded(level: ShardedLevel, coarse: np.ndarray, num_coarse: int, stream: int) -> Shuffled:
    most_entries = most_coarse_entries(level.num_nodes, level.num_entries, num_coarse)
    threshold = _threshold(level, coarse, num_coarse, most_entries)
    sharder = Sharder.of(level.job, level.plan, num_coarse, level.num_entries // threshold, stride=2)
    with level.sharing(coarse=coarse) as state:
        state.publish()
        task = partial(_write_portion, sharder, threshold, stream, state)
        return sharder.shuffle(level.job, "contract", task, level.portions(keep=False))


def load_small(shards: list[Shard], num_nodes: int) -> SmallLevel:
    counts = np.zeros(num_nodes, np.int64)
    entries, filled = np.ones((sum(shard.num_entries for shard in shards), 2), np.int32), 0
    for shard in shards:
        rows = shard.rows()
        counts[shard.first : shard.first + shard.num_nodes] += np.diff(rows.indptr)
        entries[filled : filled + shard.num_entries, : shard.stride] = rows.entries.reshape(-1, shard.stride)
        filled += shard.num_entries
    entries.resize(merge_repeats(counts, entries).shape, refcheck=False)
    return SmallLevel.of(counts, entries)
