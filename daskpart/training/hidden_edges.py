"""Computes which edges of a part are hidden from a model.

An edge is *held out* if it is in one of `hidden_masks`. A held-out edge u -> v hides every edge u -> v of its own type,
and every edge v -> u of any type, since any of those may be its inverse relation. An edge of type `(b, rev_r, a)`
counts as the edge of `(a, r, b)` that it mirrors, if the graph has both types.

A *record* is a row (source, destination, type code) with global node IDs. A *type code* is twice the ID of the
unmirrored type, plus 1 if the edge runs against the direction of that type.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskpart.book.arrays import as_numpy
from daskpart.errors import DamagedOutputError, InputError
from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.graph.masks import EVALUATION_MASKS, decode_mask, normalize_name
from daskpart.graph.types import REVERSE_PREFIX, EdgeType, type_label
from daskpart.loader import Partition
from daskpart.storage.manifest import Manifest
from daskpart.training.kernels import group_by_part
from daskpart.training.shares import SCAN_EDGES, endpoints

type MaskNames = str | Sequence[str]

_DISABLE_HINT = "Store it as a mask, or pass hidden_masks without it; hidden_masks=() hides nothing."


class HiddenEdges(NamedTuple):
    """The hidden edges among those that one part owns."""

    indptr: np.ndarray  # Column v has `positions[indptr[v]:indptr[v + 1]]`.
    positions: np.ndarray  # In the part's CSC, ascending.
    edge_ids: np.ndarray  # Global IDs, ascending.


class RecordsBySource:
    """The records in `pieces`, grouped by the part that owns their source, and thus their reverses."""

    def __init__(self, manifest: Manifest, pieces: Sequence[np.ndarray]) -> None:
        offsets = manifest.ranges["node"].part_offsets
        counts = np.zeros(manifest.num_parts, np.int64)
        for piece in pieces:
            counts += np.diff(group_by_part(piece[:, 0].astype(np.int64), offsets)[2])
        self._starts = offsets_of(counts)
        self._records = np.empty((self._starts[-1], 3), get_record_dtype(manifest))
        cursors = self._starts[:-1].copy()
        for piece in pieces:
            _, order, starts = group_by_part(piece[:, 0].astype(np.int64), offsets)
            self._records[np.repeat(cursors - starts[:-1], np.diff(starts)) + np.arange(len(piece))] = piece[order]
            cursors += np.diff(starts)

    def get_records(self, part_ids: range) -> np.ndarray:
        """Return the records whose source is in `part_ids`."""
        return self._records[self._starts[part_ids.start] : self._starts[part_ids.stop]]


def get_record_dtype(manifest: Manifest) -> np.dtype:
    return index_dtype(manifest.ranges["node"].total)


def resolve_mask_names(parts: Sequence[Partition], hidden_masks: MaskNames) -> tuple[str, ...]:
    """Return the normalized names in `hidden_masks` that an edge type has, sorted.

    A name that matches no edge feature is an InputError, unless it is one of the defaults.
    """
    requested = [hidden_masks] if isinstance(hidden_masks, str) else hidden_masks
    if not isinstance(requested, list | tuple | set | frozenset) or not all(isinstance(n, str) for n in requested):
        raise InputError(f"hidden_masks must be a list of feature names, or () to hide nothing, not {hidden_masks!r}.")
    names = {normalize_name(name): name for name in requested}
    for column in parts[0].manifest.columns["edge"]:
        if normalize_name(column.name) in names:
            raise InputError(f"The edge column {column.name!r} is {column.arrow_type}, not a mask. {_DISABLE_HINT}")
    feature_names = {name for part in parts for features in part.edge_feats.values() for name in features}
    available = set(map(normalize_name, feature_names))
    if unknown := sorted(names.keys() - available - set(map(normalize_name, EVALUATION_MASKS))):
        raise InputError(f"hidden_masks has {names[unknown[0]]!r}, but the edge features are {sorted(feature_names)}.")
    return tuple(sorted(names.keys() & available))


def scan_held_out(part: Partition, mask_names: Sequence[str]) -> np.ndarray:
    """Return a record for each edge that `part` owns and that is in one of the normalized `mask_names`."""
    manifest = part.manifest
    edge_range = manifest.ranges["edge"].part_range(part.part_id)
    is_held_out = np.zeros(len(edge_range), bool)
    for etype, span in manifest.rows_by_type("edge", part.part_id).items():
        for name in part.edge_feats[etype]:
            if normalize_name(name) in mask_names:
                description = f"The feature {name!r} of the {type_label(etype)}"
                is_held_out[span] |= decode_mask(as_numpy(part.edge_feats[etype][name]), description, _DISABLE_HINT)
    edge_ids = np.flatnonzero(is_held_out) + edge_range.start
    records = np.empty((len(edge_ids), 3), get_record_dtype(manifest))
    records[:, 2] = _compute_type_codes(manifest.etypes)[manifest.ranges["edge"].types_of(edge_ids)]
    try:
        records[:, :2] = endpoints(part, edge_ids).T
    except IndexError:
        raise _create_damage_error(part) from None
    if not ((records[:, :2] >= 0) & (records[:, :2] < manifest.ranges["node"].total)).all():
        raise _create_damage_error(part)
    return records


def find_hidden_edges(part: Partition, incoming: np.ndarray, outgoing: np.ndarray) -> HiddenEdges | None:
    """Return the hidden edges of `part`, or None if it has none.

    `incoming` has the records of the held-out edges that end in `part`, and `outgoing` of those that start in it.
    """
    reverses = outgoing[:, [1, 0, 2]]
    reverses[:, 2] ^= 1
    try:
        positions = _match_records(part, np.concatenate((incoming, reverses)))
    except IndexError, ValueError:
        raise _create_damage_error(part) from None
    if not len(positions):
        return None
    owned_count = len(part.manifest.ranges["node"].part_range(part.part_id))
    indptr = np.searchsorted(positions, as_numpy(part.graph.indptr)[: owned_count + 1]).astype(positions.dtype)
    return HiddenEdges(indptr, positions, np.sort(as_numpy(part.graph.edge_ids)[positions]))


def _match_records(part: Partition, records: np.ndarray) -> np.ndarray:
    """Return the CSC positions of the edges with the ends of a record, and its type code or the other direction."""
    graph, manifest = part.graph, part.manifest
    indptr, indices, types = map(as_numpy, (graph.indptr, graph.indices, graph.type_per_edge))
    type_codes, code_count = _compute_type_codes(manifest.etypes), 2 * len(manifest.etypes)
    sources = _to_local_ids(part, records[:, 0])
    records, sources = records[sources >= 0], sources[sources >= 0]
    pair_keys, pair_indices = np.unique(
        _encode_pairs(part, sources, _to_local_ids(part, records[:, 1])), return_inverse=True
    )
    typed_keys = np.sort(pair_indices * code_count + records[:, 2])
    has_direction = np.zeros((len(pair_keys), 2), bool)
    has_direction[pair_indices, records[:, 2] & 1] = True
    edge_count = len(manifest.ranges["edge"].part_range(part.part_id)) if len(records) else 0
    positions = [np.empty(0, indptr.dtype)]
    for start in range(0, edge_count, SCAN_EDGES):
        stop = min(start + SCAN_EDGES, edge_count)
        first, last = indptr.searchsorted(np.array([start, stop - 1], indptr.dtype), side="right") - 1
        columns = np.repeat(np.arange(first, last + 1), np.diff(indptr[first : last + 2].clip(start, stop)))
        pairs = search_sorted(pair_keys, _encode_pairs(part, indices[start:stop], columns))
        candidates = np.flatnonzero(pairs >= 0)
        pairs, codes = pairs[candidates], type_codes[types[start:stop][candidates]]
        is_hidden = has_direction[pairs, ~codes & 1] | (search_sorted(typed_keys, pairs * code_count + codes) >= 0)
        positions.append((start + candidates[is_hidden]).astype(indptr.dtype))
    return np.concatenate(positions)


def search_sorted(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in `ascending`, or -1."""
    if not len(ascending):
        return np.full(len(values), -1)
    indices = ascending.searchsorted(values.astype(ascending.dtype, copy=False))
    return np.where(ascending.take(indices, mode="clip") == values, indices, -1)


def _encode_pairs(part: Partition, sources: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    """Return one key for each pair of local IDs. Keys ascend with the destination, as the CSC does."""
    return destinations.astype(np.uint64) * np.uint64(len(part.graph.node_ids)) + sources.astype(np.uint64)


def _to_local_ids(part: Partition, global_ids: np.ndarray) -> np.ndarray:
    """Return the local ID of each node, or -1 if it is neither owned nor in the halo."""
    owned = part.manifest.ranges["node"].part_range(part.part_id)
    local_ids = global_ids.astype(np.int64) - owned.start
    is_foreign = (local_ids < 0) | (local_ids >= len(owned))
    halo_indices = search_sorted(as_numpy(part.graph.node_ids)[len(owned) :], global_ids[is_foreign])
    local_ids[is_foreign] = np.where(halo_indices < 0, -1, len(owned) + halo_indices)
    return local_ids


def _compute_type_codes(etypes: Sequence[EdgeType]) -> np.ndarray:
    codes = {etype: 2 * type_id for type_id, etype in enumerate(etypes)}
    for source, relation, destination in sorted(etypes, key=lambda etype: len(etype[1])):  # `r`, `rev_r`, `rev_rev_r`.
        mirrored = (destination, relation.removeprefix(REVERSE_PREFIX), source)
        if relation.startswith(REVERSE_PREFIX) and mirrored in codes:
            codes[source, relation, destination] = codes[mirrored] ^ 1
    return np.array(list(codes.values()), np.int64)


def _create_damage_error(part: Partition) -> DamagedOutputError:
    return DamagedOutputError(f"The graph of part {part.part_id} is damaged. Run daskpart verify.")
