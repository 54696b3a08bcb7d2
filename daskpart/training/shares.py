"""The nodes and edges that a trainer takes from a part."""

from typing import Any

import numpy as np

from daskpart.book.arrays import as_numpy
from daskpart.errors import InputError
from daskpart.graph.ids import index_dtype
from daskpart.graph.masks import decode_mask, find_mask_name
from daskpart.graph.types import type_label
from daskpart.loader import Partition
from daskpart.storage.manifest import TRAINER_ID, Kind
from daskpart.training.placement import Placement

SCAN_EDGES = 1 << 20


def own_rows(part: Partition, kind: Kind, type_id: int, mask: str | None, placement: Placement) -> np.ndarray:
    """Among the part's rows of the type: those in the mask that fall to this rank, ascending."""
    name = part.manifest.types(kind)[type_id]
    features = (part.node_feats if kind == "node" else part.edge_feats)[name]
    count = part.manifest.ranges[kind].counts[part.part_id, type_id]
    rows = np.arange(count) if mask is None else np.flatnonzero(_read_mask(features, mask, name))
    trainers = placement.trainers
    if trainers > 1 and trainers == part.manifest.trainers_per_part:
        return rows[as_numpy(features[TRAINER_ID])[rows] == placement.rank]
    return np.array_split(rows, trainers)[placement.rank % trainers]


def _read_mask(features: dict[str, Any], mask: str, type_name: Any) -> np.ndarray:
    if (name := find_mask_name(features, mask)) is None:
        raise InputError(f"The {type_label(type_name)} has no feature {mask!r}. It has {list(features)}.")
    return decode_mask(as_numpy(features[name]), f"The feature {name!r} of the {type_label(type_name)}")


def endpoints(part: Partition, edge_ids: np.ndarray) -> np.ndarray:
    """(2, edges) global IDs of the ends of owned edges, whose global IDs ascend. The CSC is scanned in slices."""
    ends, graph = np.full((2, len(edge_ids)), -1), part.graph
    if not len(edge_ids):
        return ends
    indptr, indices, node_ids = map(as_numpy, (graph.indptr, graph.indices, graph.node_ids))
    owned = as_numpy(graph.edge_ids)[: len(part.manifest.ranges["edge"].part_range(part.part_id))]
    place_of = np.full(edge_ids[-1] - edge_ids[0] + 1, -1, index_dtype(len(edge_ids)))
    place_of[edge_ids - edge_ids[0]] = np.arange(len(edge_ids))
    for start in range(0, len(owned), SCAN_EDGES):
        ids = owned[start : start + SCAN_EDGES]
        near = np.flatnonzero((ids >= edge_ids[0]) & (ids <= edge_ids[-1]))
        places = place_of[ids[near] - edge_ids[0]]
        places, found = places[places >= 0], (start + near[places >= 0]).astype(indptr.dtype)
        ends[0, places] = node_ids[indices[found]]
        ends[1, places] = node_ids[np.searchsorted(indptr, found, side="right") - 1]
    return ends
