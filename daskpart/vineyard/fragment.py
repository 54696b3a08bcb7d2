"""A part seen as a fragment of a property graph: one type at a time, with neighbours under their own IDs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from daskpart.book.arrays import as_kind, as_numpy
from daskpart.book.base import EtypeArg
from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.graph.types import type_label
from daskpart.loader.partition import Partition
from daskpart.vineyard.fragment_book import FragmentBook, FragmentMap


class Adjacency(NamedTuple):
    """Row r, the fragment's r-th node, has `neighbours[indptr[r]:indptr[r + 1]]`, in edge-ID order. All are int64."""

    indptr: Any
    neighbours: Any
    edge_ids: Any  # None unless asked for.


class Fragment:
    """Works on any `Partition`. As in the book, IDs are global without a type, and per-type with one."""

    def __init__(self, part: Partition) -> None:
        self.part, self.fid = part, part.part_id

    def vertex_offset(self, ntype: str | None = None) -> int:
        """The ID of the first owned node."""
        type_id, ranges = self.part.book._ntype_id(ntype), self.part.manifest.ranges["node"]
        return int((ranges.part_offsets if type_id is None else ranges.per_type_offsets[type_id])[self.fid])

    def num_vertices(self, ntype: str | None = None) -> int:
        return self.part.book._node_scope(ntype).num_owned(self.fid)

    def global_to_local(self, ids: Any, ntype: str | None = None) -> Any:
        """The rows of owned nodes."""
        return self.part.book.nid2localnid(ids, self.fid, ntype)

    def book(self, ntype: str | None = None, fid2pid: FragmentMap | None = None) -> FragmentBook:
        return FragmentBook(self.part.book, ntype, fid2pid)

    def csc(self, etype: EtypeArg = None, edge_ids: bool = False) -> Adjacency:
        """The sources of each owned node's in-edges."""
        type_id, graph = self.part.book._etype_id(etype), self.part.graph
        rows = self._local_rows(type_id, end=2)
        indptr = as_numpy(graph.indptr)[rows.start : rows.stop + 1].astype(np.int64)
        edges: Any = slice(indptr[0], indptr[-1])
        if type_id is not None and len(self.part.manifest.etypes) > 1:
            edges = indptr[0] + np.flatnonzero(as_numpy(graph.type_per_edge)[edges] == type_id)
            indptr = edges.searchsorted(indptr)
        return self._adjacency(indptr - indptr[0], as_numpy(graph.indices)[edges], edges, type_id, edge_ids)

    def csr(self, etype: EtypeArg = None, edge_ids: bool = False) -> Adjacency:
        """The destinations of each owned node's out-edges. The part must hold those that other parts own."""
        type_id, graph, manifest = self.part.book._etype_id(etype), self.part.graph, self.part.manifest
        if manifest.num_parts > 1 and not manifest.options["output"]["halo_out_edges"]:
            raise InputError(f"Part {self.fid} holds only in-edges. Use csc, or partition with --halo-out-edges.")
        rows, sources = self._local_rows(type_id, end=0), as_numpy(graph.indices)
        wanted = (sources >= rows.start) & (sources < rows.stop)
        if type_id is not None:
            wanted &= as_numpy(graph.type_per_edge) == type_id
        edges = np.flatnonzero(wanted)
        indptr = offsets_of(np.bincount(sources[edges] - rows.start, minlength=len(rows)))
        destinations = as_numpy(graph.indptr).searchsorted(edges, "right") - 1
        order = np.lexsort((as_numpy(graph.edge_ids)[edges], sources[edges]))
        return self._adjacency(indptr, destinations[order], edges[order], type_id, edge_ids)

    def node_features(self, columns: Sequence[str] = (), ntype: str | None = None, dtype: Any = None) -> Any:
        """The named features (default: all) side by side, as `[owned nodes, width]`. One feature is not copied."""
        return self._side_by_side(self.part.node_feats, self.part.book._ntype_id(ntype), "node", columns, dtype)

    def edge_features(self, columns: Sequence[str] = (), etype: EtypeArg = None, dtype: Any = None) -> Any:
        """The same for the owned edges, in edge-ID order."""
        return self._side_by_side(self.part.edge_feats, self.part.book._etype_id(etype), "edge", columns, dtype)

    def _local_rows(self, etype_id: int | None, end: int) -> range:
        """The local IDs of the owned nodes that can be at one end of an edge type."""
        manifest = self.part.manifest
        offsets = manifest.ranges["node"].local_offsets(self.fid)
        if etype_id is None:
            return range(offsets[-1])
        ntype_id = manifest.ntypes.index(manifest.etypes[etype_id][end])
        return range(*offsets[ntype_id : ntype_id + 2])

    def _adjacency(
        self, indptr: np.ndarray, local_ids: np.ndarray, edges: Any, etype_id: int | None, with_edge_ids: bool
    ) -> Adjacency:
        part = self.part
        node_ids = as_numpy(part.graph.node_ids).astype(np.int64)
        edge_ids = as_numpy(part.graph.edge_ids)[edges].astype(np.int64) if with_edge_ids else None
        neighbours = node_ids[local_ids]
        if etype_id is not None and not part.book.is_homogeneous:
            neighbours = part.book.map_to_per_ntype(neighbours)[1]
            edge_ids = None if edge_ids is None else part.book.map_to_per_etype(edge_ids)[1]
        return Adjacency(*(None if a is None else as_kind(a, part._arrays) for a in (indptr, neighbours, edge_ids)))

    def _side_by_side(
        self, features: dict[Any, dict[str, Any]], type_id: int | None, kind: str, columns: Sequence[str], dtype: Any
    ) -> Any:
        if type_id is None and len(features) != 1:
            raise InputError(f"Name one of the {kind} types {list(features)}.")
        type_name = list(features)[type_id or 0]
        chosen = _chosen(features[type_name], columns, type_label(type_name))
        if dtype is None and len({array.dtype for array in chosen.values()}) > 1:
            found = ", ".join(f"{name!r} is {array.dtype}" for name, array in chosen.items())
            raise InputError(f"The features differ in dtype ({found}). Choose others, or give a dtype to convert to.")
        try:
            dtype = (
                None
                if dtype is None
                else np.dtype(dtype if isinstance(dtype, type) else str(dtype).removeprefix("torch."))
            )
        except TypeError:
            raise InputError(f"NumPy has no dtype {dtype}. Convert the result instead.") from None
        blocks = [array.reshape(len(array), math.prod(array.shape[1:])) for array in chosen.values()]
        if len(blocks) == 1:
            return as_kind(np.asarray(blocks[0], dtype), self.part._arrays)
        return as_kind(np.concatenate(blocks, axis=1, dtype=dtype, casting="unsafe"), self.part._arrays)


def _chosen(features: dict[str, Any], columns: Sequence[str], label: str) -> dict[str, np.ndarray]:
    names = [columns] if isinstance(columns, str) else list(columns) or list(features)
    if not names:
        raise InputError(f"The {label} has no features.")
    for name in names:
        if name not in features:
            raise InputError(f"The {label} has no feature {name!r}. It has {list(features)}.")
        if names.count(name) > 1:
            raise InputError(f"The feature {name!r} is named twice.")
    return {name: as_numpy(features[name]) for name in names}
