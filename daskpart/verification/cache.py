"""Each part's cache names other parts' nodes, no more than its ratio allows, and holds their owners' rows."""

from functools import partial

import numpy as np

from daskpart.parts.cached_rows import owner_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.storage import files
from daskpart.storage.cache_files import CACHE_COUNTS, CACHE_IDS, CacheShape, cache_file, cache_spans
from daskpart.storage.manifest import StoredFeature
from daskpart.storage.npy import ArrayFile
from daskpart.verification.stored import StoredOutput


def check_cache(job: Job, plan: Plan, output: StoredOutput) -> None:
    shape = CacheShape.recorded(output.manifest.options["output"])
    if shape.ratio:
        job.map("check caches", partial(_check_parts, output, shape, plan), output.part_groups(plan), plan)


def _check_parts(output: StoredOutput, shape: CacheShape, plan: Plan, parts: range) -> None:
    for part in parts:
        counts, ids = _checked_counts(output, shape, part), output.array(part, CACHE_IDS)
        for type_id, span in cache_spans(counts).items():
            _check_ids(output, part, type_id, ids, span, plan)
        for stored in output.manifest.features["node"]:
            _check_rows(output, part, stored, counts, plan)


def _checked_counts(output: StoredOutput, shape: CacheShape, part: int) -> np.ndarray:
    nodes, file, ids = output.manifest.ranges["node"], output.array(part, CACHE_COUNTS), output.array(part, CACHE_IDS)
    is_shaped = file.dtype == np.int64 and file.shape == (nodes.num_types,)
    output.require(is_shaped, part, CACHE_COUNTS, "it must have an int64 for each node type")
    counts, listed = file.read(), output.manifest.statistics.get("cached_nodes", [])[part : part + 1]
    output.require(counts >= 0, part, CACHE_COUNTS, "the count is negative")
    output.require([counts.sum()] == listed, part, CACHE_COUNTS, "the total is not the manifest's")
    output.require(ids.dtype.kind == "i" and ids.shape == (counts.sum(),), part, CACHE_IDS, "it is not as counted")
    is_within = len(ids) <= shape.capacity(len(nodes.part_range(part)))
    output.require(is_within, part, CACHE_IDS, "it holds more nodes than the cache ratio allows")
    return counts


def _check_ids(output: StoredOutput, part: int, type_id: int, file: ArrayFile, span: slice, plan: Plan) -> None:
    offsets, row, last = output.manifest.ranges["node"].per_type_offsets[type_id], span.start, -1
    for ids in file.batches(plan.batch_rows(32), span.start, span.stop):
        is_foreign = (ids >= 0) & (ids < offsets[-1]) & ((ids < offsets[part]) | (ids >= offsets[part + 1]))
        output.require(is_foreign, part, CACHE_IDS, "this is not another part's node", row)
        output.require(np.diff(ids, prepend=last) > 0, part, CACHE_IDS, "the IDs do not ascend", row)
        row, last = row + len(ids), int(ids[-1])


def _check_rows(output: StoredOutput, part: int, stored: StoredFeature, counts: np.ndarray, plan: Plan) -> None:
    name, nodes, spans, row = cache_file(stored), output.manifest.ranges["node"], cache_spans(counts), 0
    file, id_file = output.array(part, name), output.array(part, CACHE_IDS)
    is_shaped = (file.dtype, file.shape) == (stored.dtype, (counts[list(stored.types)].sum(), *stored.row_shape))
    output.require(is_shaped, part, name, f"it does not have a row of {stored.name!r} for each cached node")
    for type_id in stored.types:
        for ids in id_file.batches(plan.batch_rows(32), spans[type_id].start, spans[type_id].stop):
            for expected in owner_rows(output.folder, nodes, stored, type_id, ids, plan):
                found = file.read(row, row + len(expected))
                ours, theirs = (np.asarray(files.as_bytes(rows)).reshape(len(rows), -1) for rows in (found, expected))
                output.require((ours == theirs).all(axis=1), part, name, "it differs from the owner's row", row)
                row += len(expected)
