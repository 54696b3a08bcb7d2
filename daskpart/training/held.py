"""The parts that this process has mapped: samples and rows from them, for itself and for its peers."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from daskpart.book.arrays import as_numpy
from daskpart.errors import DamagedOutputError, InputError
from daskpart.graph.ids import index_dtype
from daskpart.loader import Partition
from daskpart.storage.manifest import KINDS, Kind, StoredFeature
from daskpart.training.hidden_edges import HiddenEdges, search_sorted
from daskpart.training.kernels import copy_rows, find_sorted, sample_columns
from daskpart.training.paging import advise_random, exceeds_memory

_SAMPLE, _ROWS, _IS_HIDDEN, HELD_OUT_REQUEST, INDEX_STATUS_REQUEST = range(5)  # The first word of a request.
NO_MASKS = 0  # The `mask_key` that hides nothing.
_CSC = ("indptr", "indices", "type_per_edge", "node_ids", "edge_ids")


class Wanted(NamedTuple):
    """Features of one type, by their places in the manifest."""

    kind: Kind
    type_id: int
    features: tuple[int, ...]


class Neighbours(NamedTuple):
    counts: np.ndarray  # For each node that was asked about.
    edges: np.ndarray  # (source, edge) global IDs, one node's after the other.


def as_words(rows: Any, stored: StoredFeature) -> np.ndarray:
    """A matrix of the same memory, in one of two dtypes, so that the kernel is compiled at most twice."""
    width = stored.row_bytes
    word = np.dtype(np.uint8 if width % 4 else np.uint32)
    return as_numpy(rows).reshape(-1).view(word).reshape(len(rows), width // word.itemsize)


def sample_request(nodes: np.ndarray, fanouts: np.ndarray, stream: int, mask_key: int) -> np.ndarray:
    return np.concatenate(([_SAMPLE, stream, mask_key], fanouts, nodes))


def encode_is_hidden_request(edge_ids: np.ndarray, mask_key: int) -> np.ndarray:
    return np.concatenate(([_IS_HIDDEN, mask_key], edge_ids))


def rows_request(wanted: Wanted, ids: np.ndarray) -> np.ndarray:
    return np.concatenate(
        ([_ROWS, KINDS.index(wanted.kind), wanted.type_id, len(wanted.features)], wanted.features, ids)
    )


class HeldParts:
    """Consecutive parts. IDs come grouped by part, and only those of these parts."""

    def __init__(self, parts: Sequence[Partition]) -> None:
        self.parts, self.manifest = parts, parts[0].manifest
        self.numbers = range(parts[0].part_id, parts[-1].part_id + 1)
        self._id_dtype = index_dtype(max(self.manifest.ranges[kind].total for kind in KINDS))
        self._exceeds_memory = exceeds_memory(self.manifest, len(parts))
        # By `mask_key`, then by part ID. A part without hidden edges has no entry.
        self.hidden_edges: dict[int, dict[int, HiddenEdges]] = {NO_MASKS: {}}
        # Made on first use and kept: for a small batch, preparing these takes longer than the kernels do.
        self._csc, self._matrices, self._directory = (
            cache(self._open_csc),
            cache(self._open_matrices),
            cache(self._index),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldParts, (self.parts,), {"hidden_edges": self.hidden_edges}

    def stored(self, wanted: Wanted) -> list[StoredFeature]:
        return [self.manifest.features[wanted.kind][index] for index in wanted.features]

    def sample(self, nodes: np.ndarray, fanouts: np.ndarray, stream: int, mask_key: int) -> list[Neighbours]:
        found = []
        for part, first, span in self._by_part(nodes, self.manifest.ranges["node"].part_offsets):
            counts = np.empty(span.stop - span.start, self._id_dtype)
            hidden = self.hidden_edges[mask_key].get(part.part_id)
            hidden_csc: tuple[Any, Any] = (None, None) if hidden is None else (hidden.indptr, hidden.positions)
            try:
                edges = sample_columns(*self._csc(part), *hidden_csc, first, nodes[span], fanouts, stream, counts)
            except IndexError:
                raise DamagedOutputError(f"The graph of part {part.part_id} is damaged. Run daskpart verify.") from None
            found.append(Neighbours(counts, edges))
        return found

    def is_hidden(self, edge_ids: np.ndarray, mask_key: int) -> np.ndarray:
        """Return a boolean for each of the global `edge_ids`."""
        is_hidden = np.zeros(len(edge_ids), bool)
        for part, _, span in self._by_part(edge_ids, self.manifest.ranges["edge"].part_offsets):
            if (hidden := self.hidden_edges[mask_key].get(part.part_id)) is not None:
                is_hidden[span] = search_sorted(hidden.edge_ids, edge_ids[span]) >= 0
        return is_hidden

    def copy(self, wanted: Wanted, ids: np.ndarray, outs: list[np.ndarray], positions: np.ndarray) -> None:
        """Each feature's rows for the per-type `ids`, to `positions` of its matrix in `outs`."""
        for part, first, span in self._by_part(ids, self.manifest.ranges[wanted.kind].per_type_offsets[wanted.type_id]):
            for rows, out in zip(self._matrices(part, wanted), outs, strict=True):
                copy_rows(rows, ids[span], first, out, positions[span])

    def copy_cached(
        self, wanted: Wanted, ids: np.ndarray, outs: list[np.ndarray], positions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `copy`, for other parts' IDs. Returns the IDs that no cache holds, and their positions."""
        ntype = self.manifest.types(wanted.kind)[wanted.type_id]
        for part in self.parts if wanted.kind == "node" else ():
            if len(cached := as_numpy(part.cached_nids.get(ntype, ()))):
                rows = find_sorted(cached, *self._directory(part, wanted.type_id), ids)
                hits, misses = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
                for stored, out in zip(self.stored(wanted), outs, strict=True):
                    copy_rows(
                        as_words(part.cached_feats[ntype][stored.name], stored), rows[hits], 0, out, positions[hits]
                    )
                ids, positions = ids[misses], positions[misses]
        return ids, positions

    def answer(self, request: np.ndarray) -> np.ndarray:
        if request[0] == _SAMPLE:
            fanouts, nodes = np.split(request[3:], [len(self.manifest.etypes)])
            found = self.sample(nodes, fanouts, int(request[1]), int(request[2]))
            return np.concatenate([own.counts for own in found] + [own.edges.reshape(-1) for own in found])
        if request[0] == _IS_HIDDEN:
            return self.is_hidden(request[2:], int(request[1]))
        features, ids = np.split(request[4:], [request[3]])
        wanted = Wanted(KINDS[request[1]], int(request[2]), tuple(features.tolist()))
        reply = np.empty(len(ids) * sum(stored.row_bytes for stored in self.stored(wanted)), np.uint8)
        self.copy(wanted, ids, self.rows_in(reply, wanted, len(ids)), np.arange(len(ids)))
        return reply

    def neighbours_in(self, reply: np.ndarray, num_nodes: int) -> Neighbours:
        values = reply.view(self._id_dtype)
        return Neighbours(values[:num_nodes], values[num_nodes:].reshape(-1, 2))

    def rows_in(self, reply: np.ndarray, wanted: Wanted, num_rows: int) -> list[np.ndarray]:
        """A matrix for each feature. Those of whole words come first in the reply, and so are aligned."""
        stored, blocks, at = self.stored(wanted), {}, 0
        for index in sorted(range(len(stored)), key=lambda index: stored[index].row_bytes % 4):
            width = stored[index].row_bytes
            blocks[index] = as_words(reply[at : at + num_rows * width].reshape(num_rows, width), stored[index])
            at += num_rows * width
        return [blocks[index] for index in range(len(stored))]

    def _by_part(self, ids: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[Partition, int, slice]]:
        """Bisection finds the parts' bounds although the IDs are in no order inside a part."""
        firsts = offsets[self.numbers.start : self.numbers.stop + 1]
        bounds = ids.searchsorted(firsts).tolist()
        for part, first, start, stop in zip(self.parts, firsts.tolist(), bounds, bounds[1:], strict=False):
            if stop > start:
                yield part, first, slice(start, stop)

    def _scattered(self, values: Any) -> np.ndarray:
        """An array that will be read in no order."""
        array = as_numpy(values)
        if self._exceeds_memory:
            advise_random(array)
        return array

    def _open_csc(self, part: Partition) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        indptr, indices, types, node_ids, edge_ids = (self._scattered(getattr(part.graph, name)) for name in _CSC)
        num_owned = len(self.manifest.ranges["node"].part_range(part.part_id))
        if len(indptr) <= num_owned or not len(indices) == len(types) == len(edge_ids):
            raise IndexError
        return indptr, indices, types, node_ids, edge_ids

    def _open_matrices(self, part: Partition, wanted: Wanted) -> list[np.ndarray]:
        """The kernel checks no bounds, so a feature that the user has replaced must be like the stored one."""
        name = self.manifest.types(wanted.kind)[wanted.type_id]
        features = (part.node_feats if wanted.kind == "node" else part.edge_feats)[name]
        count, matrices = self.manifest.ranges[wanted.kind].counts[part.part_id, wanted.type_id], []
        for stored in self.stored(wanted):
            rows = self._scattered(features.get(stored.name, ()))
            is_ticks = stored.dtype.kind in "Mm" and rows.dtype == np.int64
            if rows.shape != (count, *stored.row_shape) or not (rows.dtype == stored.dtype or is_ticks):
                raise InputError(f"Part {part.part_id}'s {stored.name!r} no longer has its stored shape and dtype.")
            matrices.append(as_words(rows, stored))
        return matrices

    def _index(self, part: Partition, type_id: int) -> tuple[np.ndarray, int]:
        """The directory for `find_sorted`: about one entry for each cached node."""
        cached = as_numpy(part.cached_nids[self.manifest.ntypes[type_id]])
        size = int(self.manifest.ranges["node"].per_type_offsets[type_id, -1])
        shift = max(1, size // len(cached)).bit_length() - 1
        return np.searchsorted(cached, np.arange((size >> shift) + 2) << shift), shift
