"""Counts from the parts' files what the first manifests did not record, with the tallies that dispatch uses."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from daskpart.parts.cut_tally import CutTally, PartCut, cut_statistics
from daskpart.parts.mask_tally import MaskTally
from daskpart.parts.stored import StoredGraphs
from daskpart.storage.manifest import KINDS, NATIVE, Kind, Manifest, StoredFeature

_BATCH_ROWS = 1 << 18


def recounted(folder: str, manifest: Manifest) -> dict[str, Any]:
    """A foreign format's files are not read, so it gets only what the offsets tell."""
    if manifest.layout != NATIVE:
        manifest = replace(manifest, features=dict.fromkeys(KINDS, ()))
    features = {kind: _by_type(manifest, kind) for kind in KINDS}
    columns: dict[Kind, dict[int, Any]] = {kind: {} for kind in KINDS}
    graph: Any = SimpleNamespace(ntypes=manifest.ntypes, types=manifest.types, features=features, columns=columns)
    masks, parts = MaskTally.of(graph, manifest, folder), range(manifest.num_parts)
    statistics = masks.statistics(masks(parts))
    if manifest.layout != NATIVE:
        return statistics
    graphs = StoredGraphs(folder, manifest.ranges, manifest.statistics["halo_nodes"])
    return statistics | cut_statistics([_cut(graphs, part) for part in parts])


def _by_type(manifest: Manifest, kind: Kind) -> list[dict[str, StoredFeature]]:
    features: list[dict[str, StoredFeature]] = [{} for _ in manifest.types(kind)]
    for stored in manifest.features[kind]:
        for type_id in stored.types:
            features[type_id][stored.name] = stored
    return features


def _cut(graphs: StoredGraphs, part: int) -> PartCut:
    tally, node_ids = CutTally(graphs.ranges["node"], part), graphs.array(part, "node_ids").read()
    for edges in graphs.edges(part, _BATCH_ROWS):
        pairs = np.column_stack([node_ids[edges.sources], node_ids[edges.destinations]])
        if pairs.min() < 0 or pairs.max() >= graphs.ranges["node"].total:  # The tally indexes by them unchecked.
            raise ValueError(f"part {part} has node IDs out of range")
        tally.add(pairs)
    return tally.result()
