"""Lists what the parts could be balanced by, and counts each part's rows of the masks among that, for the report."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from daskpart.assignment.constraints import Constraint, list_constraints
from daskpart.errors import InputError
from daskpart.graph.ids import Ranges
from daskpart.graph.masks import decode_mask
from daskpart.parts.cached_rows import rows_of_type
from daskpart.parts.stored import part_groups
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, Kind, Manifest, StoredFeature

_BATCH_ROWS = 1 << 18


@dataclass(frozen=True)
class MaskTally:
    folder: str
    ranges: dict[Kind, Ranges]
    features: dict[Kind, tuple[StoredFeature, ...]]
    constraints: list[Constraint]

    @classmethod
    def of(cls, graph: DenseGraph, manifest: Manifest, folder: str) -> MaskTally:
        """Min-cut's default constraints, whatever the method, and any others that --balance named."""
        constraints = list_constraints(graph, None)
        for name in manifest.options["assignment"].get("balance") or ():
            with suppress(InputError):  # The assignment may come from a copy of the graph with other features.
                constraints += list_constraints(graph, [name])
        return cls(folder, manifest.ranges, manifest.features, list(dict.fromkeys(constraints)))

    @property
    def masks(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.mask is not None]

    def __call__(self, parts: range) -> list[list[int | None]]:
        """For each of these parts, its rows in each mask; None where the feature's values are not a mask's."""
        masks = self.masks
        stored_features = {(k, f.name, type_id): f for k in KINDS for f in self.features[k] for type_id in f.types}
        return [[self._count_rows(part, mask, stored_features) for mask in masks] for part in parts]

    def _count_rows(self, part: int, mask: Constraint, stored_features: Mapping[Any, StoredFeature]) -> int | None:
        row_count = 0
        for type_id in mask.types:
            stored = stored_features[mask.kind, mask.mask, type_id]
            rows = rows_of_type(self.folder, self.ranges[mask.kind], part, stored, type_id)
            for batch in rows.batches(max(1, _BATCH_ROWS // math.prod(stored.row_shape))):
                try:
                    row_count += int(np.count_nonzero(decode_mask(mask.select_values(batch), mask.label)))
                except InputError:  # Min-cut has not read this feature, or it would have refused it.
                    return None
        return row_count

    def statistics(self, rows: list[list[int | None]]) -> dict[str, Any]:
        """For the manifest, from every part's rows. What is no mask needs no counts: the offsets give them."""
        counts = {mask: [part_counts[column] for part_counts in rows] for column, mask in enumerate(self.masks)}
        constraints = [constraint for constraint in self.constraints if None not in counts.get(constraint, ())]
        return {"constraints": [{**c._asdict(), "counts": counts.get(c)} for c in constraints]}


def mask_statistics(job: Job, plan: Plan, graph: DenseGraph, manifest: Manifest, folder: str) -> dict[str, Any]:
    """`folder` holds the native parts."""
    tally = MaskTally.of(graph, manifest, folder)
    groups = part_groups(np.diff(manifest.ranges["node"].part_offsets), plan) if tally.masks else []
    return tally.statistics(list(chain.from_iterable(job.map("count masks", tally, groups, plan))))
