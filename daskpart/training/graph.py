"""A whole graph, reached through its parts."""

import os
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from daskpart.book.arrays import as_kind, as_numpy
from daskpart.book.lookup import check_ids
from daskpart.errors import InputError
from daskpart.graph.masks import EVALUATION_MASKS, TRAIN_MASK, normalize_name
from daskpart.graph.types import EdgeType, type_label
from daskpart.loader import Partition, load_partitions
from daskpart.storage import files
from daskpart.storage.manifest import Kind, Manifest, read_manifest
from daskpart.training.exchange import Exchange
from daskpart.training.held import NO_MASKS, HeldParts, Wanted
from daskpart.training.hidden_edges import MaskNames
from daskpart.training.hidden_indexing import DistributedIndexer, LocalIndexer
from daskpart.training.placement import Placement
from daskpart.training.reach import Reach, Traffic
from daskpart.training.shares import endpoints, own_rows

Source = files.PathArg | Partition | Sequence[Partition]


class PartitionedGraph:
    """Features, seeds and, through `NeighborSampler`, neighbours of any node. IDs are global, or per-type with a type.

    By default this process maps every part. With `distributed`, every rank of `torch.distributed` opens the graph
    and later closes it; each maps only its own parts, unless `all_parts` is set, and asks its peers for the rest.
    `source` is an output folder, or the opened parts that this process needs. `timeout` is in seconds.
    """

    def __init__(
        self, source: Source, distributed: bool = False, all_parts: bool = False, timeout: float = 300
    ) -> None:
        if not timeout > 0:
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self._exchange = Exchange(timeout) if distributed else None
        try:
            self._open(source, all_parts or not distributed)
        except BaseException:
            if self._exchange is not None:
                self._exchange.abort()
            raise

    def _open(self, source: Source, all_parts: bool) -> None:
        exchange = self._exchange
        self.rank: int = 0 if exchange is None else exchange.rank
        self.num_ranks: int = 1 if exchange is None else exchange.num_ranks
        given = None if isinstance(source, str | os.PathLike) else [source] if isinstance(source, Partition) else source
        self.manifest: Manifest = given[0].manifest if given else read_manifest(files.resolve(source))  # type: ignore[arg-type]
        self._placement = placement = Placement(self.manifest.num_parts, self.rank, self.num_ranks)
        needed = range(self.manifest.num_parts) if all_parts else placement.own_parts
        parts = load_partitions(source, needed, "numpy") if given is None else _chosen(given, needed)  # type: ignore[arg-type]
        self.manifest, self.book = parts[0].manifest, parts[0].book
        remote = {peer: placement.parts_of(peer) for peer in placement.team if peer != self.rank and not all_parts}
        self._reach = Reach(HeldParts(parts), exchange if remote else None, remote)
        self._indexer = LocalIndexer(self._reach.held)
        if exchange is not None:
            if remote:
                self._indexer = indexer = DistributedIndexer(self._reach.held, exchange, list(remote))
                exchange.answer = indexer.handle_request
            if len(set(exchange.gather(_fingerprint(self.manifest) ^ all_parts))) > 1:
                raise InputError(
                    "The ranks opened different outputs, or differ in all_parts. Give all of them the same."
                )

    def __repr__(self) -> str:
        held = self._reach.held.numbers
        return (
            f"PartitionedGraph({self.num_nodes():,} nodes, {self.num_edges():,} edges, "
            f"parts {held[0]} to {held[-1]} of {self.manifest.num_parts} mapped)"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is not None and self._exchange is not None:
            self._exchange.abort()
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._reach.remote:
            raise InputError("A DataLoader worker cannot reach other ranks. Use num_workers=0, or all_parts=True.")
        return vars(self) | {"_exchange": None}

    def close(self) -> None:
        """Keep serving until every rank has closed the graph."""
        if self._exchange is not None:
            self._exchange.close()

    @property
    def traffic(self) -> Traffic:
        return self._reach.traffic

    @property
    def is_homogeneous(self) -> bool:
        return len(self.manifest.ntypes) == 1 and len(self.manifest.etypes) <= 1

    def num_nodes(self, ntype: str | None = None) -> int:
        return self._size("node", ntype)

    def num_edges(self, etype: EdgeType | str | None = None) -> int:
        return self._size("edge", etype)

    def node_features(self, name: str, ids: Any, ntype: str | None = None) -> Any:
        """The feature's row for each ID, as a new tensor."""
        return self.features("node", [name], ids, ntype)[name]

    def edge_features(self, name: str, ids: Any, etype: EdgeType | str | None = None) -> Any:
        return self.features("edge", [name], ids, etype)[name]

    def features(self, kind: Kind, names: Sequence[str], ids: Any, type_name: Any = None) -> dict[str, Any]:
        """Several features of nodes or of edges, in one request to each peer."""
        shape, flat = np.shape(ids), self.checked_ids(kind, ids, type_name)
        if type_name is None and len(self.manifest.types(kind)) > 1:
            arrays = [self._across_types(kind, name, flat) for name in names]
        else:
            arrays = self._reach.fetch(self._wanted(kind, self.type_id(kind, type_name), names), flat) if names else []
        return {
            n: as_kind(rows.reshape((*shape, *rows.shape[1:])), "torch") for n, rows in zip(names, arrays, strict=True)
        }

    def feature_names(self, kind: Kind, type_name: Any = None) -> list[str]:
        type_id = self.type_id(kind, type_name)
        return [stored.name for stored in self.manifest.features[kind] if type_id in stored.types]

    def seeds(self, mask: str | None = None, ntype: str | None = None) -> Any:
        """This rank's share of a type's nodes, or of those in `mask`. Its parts own them."""
        type_id = self.type_id("node", ntype)
        offsets = self.manifest.ranges["node"].per_type_offsets[type_id]
        shares = [offsets[p.part_id] + own_rows(p, "node", type_id, mask, self._placement) for p in self._own_parts()]
        return as_kind(np.concatenate(shares), "torch")

    def links(
        self, mask: str | None = None, etype: EdgeType | str | None = None, hidden_masks: MaskNames | None = None
    ) -> tuple[Any, Any]:
        """Like `seeds`, for edges: their (2, edges) per-type endpoints, and their per-type IDs.

        Edges that `hidden_masks` hides are left out. It defaults to the sampler's default if `mask` is None or the
        training mask, and to `()` for any other mask.
        """
        if hidden_masks is None:
            is_training = mask is None or normalize_name(mask) == normalize_name(TRAIN_MASK)
            hidden_masks = EVALUATION_MASKS if is_training else ()
        return self._links(self._own_parts(), self._placement, mask, etype, self._indexer.ensure_index(hidden_masks))

    def is_hidden(
        self, ids: Any, etype: EdgeType | str | None = None, hidden_masks: MaskNames = EVALUATION_MASKS
    ) -> Any:
        """Return a boolean for each edge ID: whether a sampler with `hidden_masks` never samples that edge."""
        edge_ids = self.checked_ids("edge", ids, etype)
        edge_ids = edge_ids if etype is None else self.book.map_to_homo_eid(edge_ids, etype)
        is_hidden = self._reach.is_hidden(edge_ids, self._indexer.ensure_index(hidden_masks))
        return as_kind(is_hidden.reshape(np.shape(ids)), "torch")

    def edge_index(self, etype: EdgeType | str | None = None) -> Any:
        """The endpoints of all edges of a type, in memory and in the order of their IDs. None is hidden."""
        if self._reach.remote:
            raise InputError("This rank holds only its own parts' edges. Take those from graph.links().")
        return self._links(self._reach.held.parts, Placement(self.manifest.num_parts), None, etype, NO_MASKS)[0]

    def most(self, count: int) -> int:
        """The largest of the ranks' counts. Every rank must call this."""
        return count if self._exchange is None else max(self._exchange.gather(count))

    def type_id(self, kind: Kind, name: Any) -> int:
        names = self.manifest.types(kind)
        if name is None and len(names) != 1:
            raise InputError(f"Name one of the graph's {kind} types: {list(names)}.")
        if name is None:
            return 0
        if kind == "node":
            return self.book._nodes.type_id(name)
        return self.book._edges.type_id(self.book.to_canonical_etype(name))

    def checked_ids(self, kind: Kind, ids: Any, type_name: Any = None) -> np.ndarray:
        """As a vector of int64."""
        flat = as_numpy(ids).reshape(-1)
        if flat.dtype == bool:
            raise InputError("Expected IDs, but got a mask. Pass its nonzero() positions, or use graph.seeds(mask).")
        if len(flat):
            label = f"the graph's {kind}s" if type_name is None else f"the {kind} type {type_name!r}"
            check_ids(flat, range(self._size(kind, type_name)), label)
        return np.require(flat, np.int64, ["C", "W"])

    def checked_links(self, links: Any, etype: EdgeType | str | None = None) -> np.ndarray:
        """As (2, links) int64."""
        src_type, _, dst_type = self.manifest.etypes[self.type_id("edge", etype)]
        if len(links) != 2 or np.ndim(links[0]) != 1 or np.shape(links[0]) != np.shape(links[1]):
            raise InputError("Links must have the shape (2, links): a row of sources and a row of destinations.")
        return np.stack((self.checked_ids("node", links[0], src_type), self.checked_ids("node", links[1], dst_type)))

    def _size(self, kind: Kind, name: Any) -> int:
        ranges = self.manifest.ranges[kind]
        return ranges.total if name is None else int(ranges.per_type_offsets[self.type_id(kind, name), -1])

    def _own_parts(self) -> list[Partition]:
        return [part for part in self._reach.held.parts if part.part_id in self._placement.own_parts]

    def _links(
        self, parts: Sequence[Partition], placement: Placement, mask: str | None, etype: Any, mask_key: int
    ) -> tuple[Any, Any]:
        type_id, edges = self.type_id("edge", etype), self.manifest.ranges["edge"]
        ends, ids = [], []
        for part in parts:
            rows = own_rows(part, "edge", type_id, mask, placement)
            first_id = edges.offsets[part.part_id * edges.num_types + type_id]
            if mask_key != NO_MASKS:
                rows = rows[~self._reach.held.is_hidden(rows + first_id, mask_key)]
            ends.append(endpoints(part, rows + first_id))
            ids.append(rows + edges.per_type_offsets[type_id, part.part_id])
        pairs = np.concatenate(ends, axis=1)
        pairs = pairs if len(self.manifest.ntypes) == 1 else self.book.map_to_per_ntype(pairs)[1]
        return as_kind(pairs, "torch"), as_kind(np.concatenate(ids), "torch")

    def _wanted(self, kind: Kind, type_id: int, names: Sequence[str]) -> Wanted:
        known = {own.name: index for index, own in enumerate(self.manifest.features[kind]) if type_id in own.types}
        for name in names:
            if name not in known:
                label = type_label(self.manifest.types(kind)[type_id])
                raise InputError(f"The {label} has no feature {name!r}. It has {list(known)}.")
        return Wanted(kind, type_id, tuple(known[name] for name in names))

    def _across_types(self, kind: Kind, name: str, global_ids: np.ndarray) -> np.ndarray:
        types, ids = (self.book.map_to_per_ntype if kind == "node" else self.book.map_to_per_etype)(global_ids)
        holders = [stored.types[0] for stored in self.manifest.features[kind] if stored.name == name]
        wanted = [self._wanted(kind, t, [name]) for t in np.unique(types).tolist() or holders[:1] or [0]]
        if len({own.features for own in wanted}) > 1:
            raise InputError(f"The feature {name!r} differs in dtype or shape between these types. Name one type.")
        (stored,) = self._reach.held.stored(wanted[0])
        rows = np.empty((len(ids), *stored.row_shape), stored.dtype)
        for own in wanted:
            rows[types == own.type_id] = self._reach.fetch(own, ids[types == own.type_id])[0]
        return rows


def _chosen(given: Sequence[Partition], needed: range) -> list[Partition]:
    by_number = {part.part_id: part for part in given}
    if missing := [number for number in needed if number not in by_number]:
        raise InputError(f"This process needs parts {needed[0]} to {needed[-1]}, but was not given part {missing[0]}.")
    if len({_fingerprint(manifest) for manifest in {id(p.manifest): p.manifest for p in given}.values()}) > 1:
        raise InputError("The parts come from different outputs. Open them from one.")
    return [by_number[number] for number in needed]


def _fingerprint(manifest: Manifest) -> int:
    described = repr((manifest.ntypes, manifest.etypes, manifest.features, sorted(manifest.files.items())))
    return int.from_bytes(blake2b(described.encode(errors="surrogatepass"), digest_size=7).digest())
