"""The nodes of a type that has no table: its distinct endpoints, ascending. A sample sort, without repeats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.jit import kernel
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.shuffle.tables import TableRuns, write_table_buckets
from daskpart.sources.blocks import Block, even_blocks, read_piece
from daskpart.sources.features import Column
from daskpart.sources.raw_ids.distinct import DistinctKeys
from daskpart.sources.raw_ids.encoding import KeyedRows
from daskpart.sources.raw_ids.index import key_bytes
from daskpart.sources.raw_ids.keys import KEY_BYTES, get_storage_type
from daskpart.sources.spill import Segment, SpillWriter, spilled_table, spilling
from daskpart.sources.table_files import ArrowRows
from daskpart.storage import files
from daskpart.storage.arrow import BATCH_BYTES, is_bytes, joined_up_to, row_sizes, to_arrow, to_numpy
from daskpart.storage.runs import RunReceipt

_SAMPLES_PER_BUCKET = 32
# A sample of long keys is thinned to fit in the driver, at most to this fraction: buckets would be too uneven below it.
_MIN_SAMPLE_FRACTION = 1 / 8
# What holding a key among the distinct ones costs: this much, and a multiple of its size.
_ENTRY_BYTES, _COPIES = 96, 6


@dataclass
class _Candidates:
    """Keys that one block saw. Other blocks may have seen them too."""

    segments: list[Segment] = field(default_factory=list)
    # Of two columns: a sampled key, and how many equal shares of a bucket it stands for.
    sample_segments: list[Segment] = field(default_factory=list)
    sample_bytes: int = 0


@dataclass(frozen=True)
class _Collector:
    key_types: Mapping[int, Any]
    ends: Sequence[tuple[int, ...]]
    plan: Plan
    bucket_bytes: int
    folder: str

    def __call__(self, block: Block) -> dict[int, _Candidates]:
        found: dict[int, _Candidates] = {}
        held: dict[int, DistinctKeys] = {}
        with spilling(files.join(self.folder, f"seen-{block.number}")) as spill:
            for ntype, keys in self._endpoints(block):
                if ntype not in held:
                    held[ntype] = DistinctKeys(keys.type, block.num_rows, self.plan.sort_bytes)
                held[ntype].add(keys)
                if sum(distinct.num_bytes for distinct in held.values()) > self.plan.sort_bytes:
                    self._flush(held, spill, found)
            self._flush(held, spill, found)
        return found

    def _endpoints(self, block: Block) -> Iterator[tuple[int, Any]]:
        for piece in block.pieces:
            for _, batch in read_piece(piece, self.plan.batch_rows(4 * KEY_BYTES)):
                yield from (
                    entry for entry in zip(self.ends[piece.type_id], batch, strict=True) if entry[0] in self.key_types
                )

    def _flush(self, held: dict[int, DistinctKeys], spill: SpillWriter, found: dict[int, _Candidates]) -> None:
        while held:
            ntype, distinct = held.popitem()
            own = found.setdefault(ntype, _Candidates())
            for sample in joined_up_to(self._spill_and_sample(distinct, spill, own.segments), BATCH_BYTES):
                own.sample_segments.append(spill.write(sample.columns))
                own.sample_bytes += sample.nbytes

    def _spill_and_sample(self, distinct: DistinctKeys, spill: SpillWriter, segments: list[Segment]) -> Iterator[Any]:
        """Append the keys to `segments`, and yield a sample, which decides only how the work is shared out."""
        for keys in joined_up_to(distinct.batches(), BATCH_BYTES):
            segments.append(spill.write([keys]))
            chances = (_ENTRY_BYTES + _COPIES * row_sizes(keys)) * (_SAMPLES_PER_BUCKET / self.bucket_bytes)
            yield _select_weighted(keys, np.random.default_rng([segments[-1].offset, keys.nbytes]).poisson(chances))


def _select_weighted(keys: Any, weights: np.ndarray) -> Any:
    indexes = np.flatnonzero(weights)
    return pa.RecordBatch.from_arrays([keys.take(to_arrow(indexes)), to_arrow(weights[indexes])], ["id", "weight"])


@kernel
def _count_not_above(
    offsets: np.ndarray, data: np.ndarray, bound_offsets: np.ndarray, bounds: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        low, high = 0, len(bound_offsets) - 1
        while low < high:
            middle = (low + high) // 2
            at, other = offsets[row], bound_offsets[middle]
            while at < offsets[row + 1] and other < bound_offsets[middle + 1] and data[at] == bounds[other]:
                at, other = at + 1, other + 1
            if other == bound_offsets[middle + 1] or (at < offsets[row + 1] and data[at] > bounds[other]):
                low = middle + 1
            else:
                high = middle
        out[row] = low


def _buckets_of(keys: Any, bounds: Any) -> np.ndarray:
    buckets = np.zeros(len(keys), np.int64)
    if not is_bytes(keys.type):
        return np.searchsorted(to_numpy(bounds), to_numpy(keys), side="right")
    if len(bounds):
        _count_not_above(*key_bytes(keys), *key_bytes(bounds), buckets)
    return buckets


def _column(origin: str, arrow_type: Any, segments: Sequence[Segment]) -> ArrowRows:
    return ArrowRows.of(spilled_table(origin, pa.schema([("id", arrow_type)]), segments), "id", arrow_type)


def _spread(plan: Plan, item: tuple[ArrowRows, Any, str]) -> RunReceipt:
    chunk, bounds, path = item
    batches = (
        (_buckets_of(keys, bounds), [keys]) for keys in chunk.read(0, chunk.num_rows, plan.batch_rows(KEY_BYTES))
    )
    return write_table_buckets(path, len(bounds) + 1, batches, plan.batch_bytes // 2)


def _sort_bucket(plan: Plan, item: tuple[TableRuns, int, str]) -> list[Segment]:
    runs, bucket, path = item
    distinct = DistinctKeys(runs.schema[0].type, int(runs.bucket_bytes[bucket]) // 8, plan.sort_bytes)
    for batch in runs.read(range(bucket, bucket + 1)):
        distinct.add(batch.column(0))
    keys = distinct.ascending()
    step = max(1, len(keys) * BATCH_BYTES // max(1, keys.nbytes))
    with spilling(path) as spill:
        return [spill.write([keys.slice(start, step)]) for start in range(0, len(keys), step)]


def _choose_sample_fraction(job: Job, plan: Plan, sample_bytes: int) -> float:
    """Return the fraction of `sample_bytes` that the driver loads. Concatenating it takes twice its size."""
    fraction = min(1.0, max(_MIN_SAMPLE_FRACTION, plan.sort_bytes / max(1, 2 * sample_bytes)))
    # No task runs meanwhile, so one task's minimum is free.
    needs = Needs(driver_bytes=max(0, int(2 * fraction * sample_bytes) - plan.needs.task_bytes))
    job.plan(plan.needs | needs, "The node IDs are too long to sort without a node table.")
    return fraction


def _choose_bounds(arrow_type: Any, candidates: Sequence[_Candidates], fraction: float) -> Any:
    segments = [segment for block in candidates for segment in block.sample_segments]
    table = spilled_table("the sample", pa.schema([("id", arrow_type), ("weight", pa.int64())]), segments)
    rng, batches = np.random.default_rng(0), table.read(table.schema.names, 0, table.num_rows, BATCH_BYTES)
    thinned = (_select_weighted(keys, rng.binomial(to_numpy(weights), fraction)) for keys, weights in batches)
    samples, weight_column = pa.concat_batches(
        [_select_weighted(pa.nulls(0, arrow_type), np.empty(0, np.int64)), *thinned]
    ).columns
    weights, order = to_numpy(weight_column), to_numpy(pc.array_sort_indices(samples))
    quantiles = np.arange(fraction * _SAMPLES_PER_BUCKET, weights.sum(), fraction * _SAMPLES_PER_BUCKET)
    indexes = np.unique(np.searchsorted(np.cumsum(weights[order]), quantiles, side="right"))
    return samples.take(to_arrow(order[indexes])).unique()


def infer_nodes(job: Job, plan: Plan, key_types: Mapping[int, Any], groups: Sequence[KeyedRows]) -> dict[int, Column]:
    """For each node type in `key_types`."""
    key_types = {t: get_storage_type(arrow_type) for t, arrow_type in key_types.items()}
    scratch, folder = job.folder("endpoints"), job.folder("nodes")
    chunks = {n: group.chunks for n, group in enumerate(groups) if not key_types.keys().isdisjoint(group.ntypes)}
    collect = _Collector(key_types, [group.ntypes for group in groups], plan, plan.sort_bytes // 2, scratch)
    # Every block passes on nearly all the common keys, so the fewer blocks the better.
    seen = job.map("collect endpoints", collect, even_blocks(plan, chunks, KEY_BYTES, are_few=True), plan)
    candidates = {t: [found[t] for found in seen if t in found] for t in key_types}
    fraction = _choose_sample_fraction(job, plan, sum(own.sample_bytes for found in seen for own in found.values()))
    bounds = {t: _choose_bounds(key_types[t], own, fraction) for t, own in candidates.items()}
    spreads = [
        (_column("endpoints", key_types[t], own.segments), bounds[t], files.join(scratch, f"ranges-{t}-{n}"))
        for t in key_types
        for n, own in enumerate(candidates[t])
    ]
    receipts, sorts = iter(job.map("shuffle endpoints", partial(_spread, plan), spreads, plan)), {}
    for t, arrow_type in key_types.items():
        runs = TableRuns.of(
            [next(receipts) for _ in candidates[t]], len(bounds[t]) + 1, pa.schema([("id", arrow_type)])
        )
        sorts[t] = [(runs, b, files.join(folder, f"{t}-{b}")) for b in np.flatnonzero(runs.bucket_bytes).tolist()]
    items = [item for own in sorts.values() for item in own]
    results = iter(job.map("sort endpoints", partial(_sort_bucket, plan), items, plan))
    job.free(scratch)
    return {
        t: Column(kind, tuple(_column("the endpoints", kind, next(results)) for _ in sorts[t]))
        for t, kind in key_types.items()
    }
