"""The original-ID maps name every input row at most once, and keep input order."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from daskpart.errors import DamagedOutputError
from daskpart.graph.ids import index_dtype, offsets_of, owner_dtype
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.exchange import write_buckets
from daskpart.storage import files
from daskpart.storage.manifest import KINDS, ORIG_IDS, Kind
from daskpart.storage.runs import RunReceipt, RunSet
from daskpart.verification.stored import StoredOutput


def input_offsets(output: StoredOutput, kind: Kind) -> np.ndarray:
    """Where each type starts among flat input IDs."""
    return offsets_of(output.manifest.input_counts(kind))


def flat_input_ids(output: StoredOutput, kind: Kind, part: int, batch_rows: int) -> Iterator[np.ndarray]:
    """Of the rows that a part owns, checked to be in their type's range and ascending."""
    offsets, local_offsets = input_offsets(output, kind), output.manifest.ranges[kind].local_offsets(part)
    start, last = 0, -1
    for ids in output.array(part, ORIG_IDS[kind]).batches(batch_rows):
        type_rows = np.diff(local_offsets.clip(start, start + len(ids)))
        flat = ids + np.repeat(offsets[:-1], type_rows)
        in_range = (ids >= 0) & (flat < np.repeat(offsets[1:], type_rows))
        output.require(in_range, part, ORIG_IDS[kind], "the input has no such row", start)
        output.require(np.diff(flat, prepend=last) > 0, part, ORIG_IDS[kind], "the IDs do not ascend", start)
        yield flat
        start, last = start + len(ids), flat[-1]


def stored_owners(output: StoredOutput, plan: Plan) -> np.ndarray:
    """By flat input ID. A node that no map names falls to part 0."""
    manifest = output.manifest
    owner = np.zeros(manifest.ranges["node"].total, owner_dtype(manifest.num_parts))
    for part in range(manifest.num_parts):
        for flat_ids in flat_input_ids(output, "node", part, plan.batch_rows(32)):
            owner[flat_ids] = part
    return owner


def _bucket_ids(output: StoredOutput, kind: Kind, plan: Plan, span: int, folder: str, parts: range) -> RunReceipt:
    total = int(input_offsets(output, kind)[-1])
    dtype = index_dtype(total)
    ids = (flat.astype(dtype) for part in parts for flat in flat_input_ids(output, kind, part, plan.batch_rows(32)))
    return write_buckets(files.join(folder, str(parts.start)), total // span + 1, ((i // span, i) for i in ids))


def _check_distinct(output: StoredOutput, kind: Kind, plan: Plan, span: int, runs: RunSet, bucket: int) -> None:
    offsets, seen = input_offsets(output, kind), np.zeros(span, bool)
    buffer = np.empty(plan.batch_rows(32), index_dtype(int(offsets[-1])))
    for ids in runs.read(range(bucket, bucket + 1), buffer):
        seen[ids - bucket * span] = True
    if np.count_nonzero(seen) != runs.counts[bucket]:
        first, last = np.searchsorted(offsets[:-1], [bucket * span, (bucket + 1) * span - 1], side="right") - 1
        suspects = f"the {type_label(output.manifest.types(kind)[first])}" if first == last else "the input"
        raise DamagedOutputError(f"{output.folder}: two parts' {ORIG_IDS[kind]} name the same {kind} of {suspects}.")


def check_original_ids(job: Job, plan: Plan, output: StoredOutput) -> None:
    for kind in KINDS:
        folder, total = job.folder("ids"), int(input_offsets(output, kind)[-1])
        span = max(1, min(plan.sort_bytes, plan.block_bytes(total), total))
        task = partial(_bucket_ids, output, kind, plan, span, folder)
        runs = RunSet.of(job.map(f"collect {kind} IDs", task, output.part_groups(plan), plan), total // span + 1)
        check = partial(_check_distinct, output, kind, plan, span, runs)
        job.map(f"check {kind} IDs", check, np.flatnonzero(runs.counts).tolist(), plan)
        job.free(folder)
