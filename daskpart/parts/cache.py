"""Gives each part the features of the other parts' nodes that its batches are most likely to hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.ids import Ranges, index_dtype
from daskpart.graph.masks import TRAIN_MASK, decode_mask, find_mask_name, validate_mask_type
from daskpart.parts.cached_rows import owner_rows, rows_of_type
from daskpart.parts.inclusion import BYTES_PER_NODE, InEdges, gather_in_edges, inclusion
from daskpart.parts.stored import StoredGraphs, part_groups, slice_rows
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.storage.cache_files import CACHE_COUNTS, CACHE_IDS, CacheShape, cache_file, cache_spans
from daskpart.storage.checksum import FileRecords, merged
from daskpart.storage.manifest import Manifest, StoredFeature, part_file
from daskpart.storage.npy import publish_array

# What dispatch still holds for each node meanwhile: its owner and its trainer.
_STATE_BYTES = 4
_SEED_MASK_HINT = "Name a mask with --cache-mask."


def cache_needs(num_nodes: int, shape: CacheShape, row_bytes: int = 0) -> Needs:
    return Needs(_STATE_BYTES * num_nodes, BYTES_PER_NODE * num_nodes, row_bytes) if shape.ratio else Needs()


def seed_masks(features: tuple[StoredFeature, ...], shape: CacheShape) -> list[StoredFeature]:
    """The masks of the training seeds; none if every node is one. Raises if a cache cannot be made as asked."""
    if not features:
        raise InputError("The nodes have no features to cache. Leave out --cache-ratio.")
    type_ids = sorted({type_id for stored in features for type_id in stored.types})
    names = {
        find_mask_name([stored.name for stored in features if type_id in stored.types], shape.mask or TRAIN_MASK)
        for type_id in type_ids
    }
    masks = [stored for stored in features if stored.name in names]
    if shape.mask is not None and not masks:
        feature_names = sorted({stored.name for stored in features})
        raise InputError(f"--cache-mask names {shape.mask!r}, but the node features are {feature_names}.")
    for stored in masks:
        validate_mask_type(stored.dtype, stored.row_shape, _describe_seed_mask(stored), _SEED_MASK_HINT)
    return masks


def _describe_seed_mask(stored: StoredFeature) -> str:
    return f"The cache is ranked for the seeds in {stored.name!r}, which"


def write_cache(
    job: Job, native_folder: str, native: Manifest, shape: CacheShape, folder: str, types: list[int] | None = None
) -> tuple[FileRecords, dict[str, Any]]:
    """Write every part's cache files into `folder`. Returns the files, and statistics for the manifest.

    With `types`, only those node types are cached, and the rows are left for the caller to write.
    """
    features = native.features["node"] if types is None else ()
    types = sorted({type_id for stored in features for type_id in stored.types} if types is None else types)
    masks, scratch, nodes = seed_masks(native.features["node"], shape), job.folder("cache"), native.ranges["node"]
    seeds = repr(masks[0].name) if masks else f"all nodes, as there is no {TRAIN_MASK!r}"
    job.progress.say(f"cache: seeds {seeds}; batches of {shape.batch_size:,}; fan-outs {list(shape.fanouts)}")
    row_bytes = max(stored.row_bytes for stored in native.features["node"])
    plan = job.plan(cache_needs(nodes.total, shape, row_bytes))
    graphs = StoredGraphs(native_folder, native.ranges, native.statistics["halo_nodes"])
    in_edges = gather_in_edges(job, plan, graphs, scratch)
    task = _CacheWriter(native_folder, nodes, shape, masks, types, features, in_edges, plan, folder)
    work = np.full(nodes.num_parts, 4 * (nodes.total + native.ranges["edge"].total))
    written = [own for group in job.map("cache features", task, part_groups(work, plan), plan) for own in group]
    job.free(scratch)
    records = merged(own for own, _ in written)
    statistics = {"cached_nodes": [count for _, count in written]}
    if not any(statistics["cached_nodes"]):
        job.progress.warn("the cache is empty: no part's seeds reach another part, or --cache-ratio allows no node.")
    return records, statistics


@dataclass(frozen=True)
class _CacheWriter:
    native_folder: str
    nodes: Ranges
    shape: CacheShape
    masks: list[StoredFeature]
    types: list[int]
    features: tuple[StoredFeature, ...]
    in_edges: list[InEdges]
    plan: Plan
    folder: str

    def __call__(self, parts: range) -> list[tuple[FileRecords, int]]:
        chances = np.empty((3, self.nodes.total), np.float32)
        return [self._write(part, *self._chosen(part, chances)) for part in parts]

    def _chosen(self, part: int, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cache's IDs and counts. The IDs take the memory of the chances that are no longer needed."""
        nodes, included, step = self.nodes, chances[0], slice_rows(self.plan)
        owned = nodes.part_range(part)
        self._mark_seeds(part, included)
        inclusion(self.in_edges, self.shape.fanouts, chances, step)
        included[owned.start : owned.stop] = 0
        for type_id in set(range(nodes.num_types)) - set(self.types):
            for _, own in self._pieces(type_id, included, step):
                own[:] = 0
        least, ties = _threshold(included, self.shape.capacity(len(owned)), chances[1], step)
        ids, counts, at = chances[1:].reshape(-1).view(index_dtype(nodes.total)), np.zeros(nodes.num_types, np.int64), 0
        for type_id in self.types:
            for first_id, own in self._pieces(type_id, included, step):
                is_chosen, tied = own > least, np.flatnonzero(own == least)[:ties]
                is_chosen[tied], ties = True, ties - len(tied)
                found = first_id + np.flatnonzero(is_chosen)
                ids[at : at + len(found)] = found
                at, counts[type_id] = at + len(found), counts[type_id] + len(found)
        return ids[:at], counts

    def _mark_seeds(self, part: int, chances: np.ndarray) -> None:
        nodes = self.nodes
        own = chances[nodes.part_offsets[part] : nodes.part_offsets[part + 1]]
        chances[:], own[:] = 0, not self.masks
        for stored in self.masks:
            for type_id in stored.types:
                at, mask = (
                    nodes.local_offsets(part)[type_id],
                    rows_of_type(self.native_folder, nodes, part, stored, type_id),
                )
                for flags in mask.batches(slice_rows(self.plan)):
                    own[at : at + len(flags)] = decode_mask(flags, _describe_seed_mask(stored), _SEED_MASK_HINT)
                    at += len(flags)
        own *= min(1.0, self.shape.batch_size / max(1, int(np.count_nonzero(own))))

    def _pieces(self, type_id: int, values: np.ndarray, step: int) -> Iterator[tuple[int, np.ndarray]]:
        """Views of one type's `values`, each with its first per-type ID."""
        nodes = self.nodes
        for part in np.flatnonzero(nodes.counts[:, type_id]).tolist():
            own = values[nodes.offsets[part * nodes.num_types + type_id] :][: nodes.counts[part, type_id]]
            for start in range(0, len(own), step):
                yield nodes.per_type_offsets[type_id, part] + start, own[start : start + step]

    def _write(self, part: int, ids: np.ndarray, counts: np.ndarray) -> tuple[FileRecords, int]:
        records: FileRecords = {}
        for name, array in ((CACHE_IDS, ids), (CACHE_COUNTS, counts)):
            with publish_array(self.folder, part_file(part, name), array.dtype, array.shape, records) as file:
                file.write(array)
        nodes, spans = self.nodes, cache_spans(counts)
        for stored in self.features:
            name, shape = part_file(part, cache_file(stored)), (counts[list(stored.types)].sum(), *stored.row_shape)
            with publish_array(self.folder, name, stored.dtype, shape, records) as file:
                for type_id in stored.types:
                    file.writelines(
                        owner_rows(self.native_folder, nodes, stored, type_id, ids[spans[type_id]], self.plan)
                    )
        return records, len(ids)


def _threshold(chances: np.ndarray, capacity: int, spare: np.ndarray, step: int) -> tuple[float, int]:
    """The cache takes the nodes above a chance, and the first so many that have exactly it. None has chance 0."""
    count = 0
    for start in range(0, len(chances), step):
        own = chances[start : start + step]
        own = own[own > 0]
        spare[count : count + len(own)] = own
        count += len(own)
    if capacity >= count or not capacity:
        return (0.0 if capacity else math.inf), 0
    spare[:count].partition(count - capacity)
    least, best = float(spare[count - capacity]), spare[count - capacity : count]
    return least, sum(int(np.count_nonzero(best[start : start + step] == least)) for start in range(0, capacity, step))
