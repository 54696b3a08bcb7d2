"""The interface of both books: the methods of DGL's, and GLT's `book[ids]`."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from daskpart.book.arrays import ArrayKind, as_kind, check_kind
from daskpart.book.spaces import IdSpace, Scope
from daskpart.errors import InputError
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType
from daskpart.limits import check_integer

if TYPE_CHECKING:
    from daskpart.book.segments import Segment

EtypeArg = str | EdgeType | None


class PartitionBook:
    """Locates the nodes and edges of a partitioned graph, on behalf of one part.

    Without a type, IDs run over all types; with one, they count within it. Look-ups take a list, an array or a
    tensor, answer in kind, and raise for an ID out of range.
    """

    _space_class: ClassVar[type[IdSpace]]

    def _set_up(self, part_id: int, nodes: IdSpace, edges: IdSpace, arrays: ArrayKind) -> None:
        check_kind(arrays)
        self._nodes, self._edges, self._arrays = nodes, edges, arrays
        self._part_id = self._checked_part(part_id)
        # Keyed as callers spell the type, and filled on first use: there may be thousands of types.
        self._node_scopes: dict[str | None, Scope] = {}
        self._edge_scopes: dict[EtypeArg, Scope] = {}
        self._segments: dict[str, Segment] = {}

    @classmethod
    def _of(cls, part_id: int, nodes: IdSpace, edges: IdSpace, arrays: ArrayKind) -> Self:
        book = cls.__new__(cls)
        book._set_up(part_id, nodes, edges, arrays)
        return book

    def for_part(self, part_id: int) -> Self:
        """The same book on behalf of another part. Nothing is copied."""
        return self._of(part_id, self._nodes, self._edges, self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._part_id, self._nodes, self._edges, self._arrays)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(part {self.partid} of {self.num_partitions()}, "
            f"{self._nodes.ranges.total:,} nodes, {self._edges.ranges.total:,} edges)"
        )

    def shared_memory(self, graph_name: str) -> None:
        """Let `get_shared_mem_partition_book(graph_name)` find this book, for as long as this object lives."""
        from daskpart.book.sharing import share

        share(self, graph_name)

    def release_shared_memory(self) -> None:
        """Withdraw the names that this object published. Books already opened from them keep working."""
        for segment in self._segments.values():
            segment.release()
        self._segments.clear()

    @property
    def partid(self) -> int:
        return self._part_id

    def num_partitions(self) -> int:
        return self._nodes.ranges.num_parts

    def metadata(self) -> list[dict[str, int]]:
        nodes, edges = self._nodes.ranges, self._edges.ranges
        return [
            {"machine_id": p, "num_nodes": len(nodes.part_range(p)), "num_edges": len(edges.part_range(p))}
            for p in range(self.num_partitions())
        ]

    @property
    def ntypes(self) -> list[str]:
        return list(self._nodes.names)

    @property
    def etypes(self) -> list[str]:
        return [relation for _, relation, _ in self._edges.names]

    @property
    def canonical_etypes(self) -> list[EdgeType]:
        return list(self._edges.names)

    @property
    def is_homogeneous(self) -> bool:
        return len(self._nodes.names) == 1 and len(self._edges.names) == 1

    def to_canonical_etype(self, etype: str | EdgeType) -> EdgeType:
        if isinstance(etype, tuple | list):
            return self._edges.names[self._edges.type_id(tuple(etype))]
        matches = [name for name in self._edges.names if name[1] == etype]
        if len(matches) != 1:
            problem = f"names {matches}: give the tuple" if matches else f"is not among {self.etypes}"
            raise InputError(f"The edge type {etype!r} {problem}.")
        return matches[0]

    def _ntype_id(self, ntype: str | None) -> int | None:
        """None for all types, which DGL spells with its default names."""
        if ntype is None or (ntype == DEFAULT_NTYPE and ntype not in self._nodes.type_ids):
            return None
        return self._nodes.type_id(ntype)

    def _etype_id(self, etype: EtypeArg) -> int | None:
        if etype is None or (etype in (DEFAULT_ETYPE, DEFAULT_ETYPE[1]) and DEFAULT_ETYPE not in self._edges.type_ids):
            return None
        return self._edges.type_id(self.to_canonical_etype(etype))

    def _node_scope(self, ntype: str | None) -> Scope:
        if ntype not in self._node_scopes:
            self._node_scopes[ntype] = self._nodes.scope(self._ntype_id(ntype), self._part_id)
        return self._node_scopes[ntype]

    def _edge_scope(self, etype: EtypeArg) -> Scope:
        if isinstance(etype, list):  # As JSON gives it back.
            etype = tuple(etype)
        if etype not in self._edge_scopes:
            self._edge_scopes[etype] = self._edges.scope(self._etype_id(etype), self._part_id)
        return self._edge_scopes[etype]

    def _checked_part(self, part: Any) -> int:
        part = part.item() if getattr(part, "ndim", None) == 0 else part  # An element of a look-up's answer.
        return check_integer("The part", part, 0, self.num_partitions() - 1)

    def _foreign(self, part: Any) -> InputError:
        return InputError(
            f"This is the book of part {self._part_id}, and has no local IDs for part {self._checked_part(part)}. "
            f"Use book.for_part({part})."
        )

    def __getitem__(self, nids: Any) -> Any:
        """The owners of nodes."""
        return self._node_scope(None).to_owner(nids)

    def nid2partid(self, nids: Any, ntype: str | None = None) -> Any:
        return self._node_scope(ntype).to_owner(nids)

    def eid2partid(self, eids: Any, etype: EtypeArg = None) -> Any:
        return self._edge_scope(etype).to_owner(eids)

    def partid2nids(self, partid: int, ntype: str | None = None) -> Any:
        return as_kind(self._node_scope(ntype).owned(self._checked_part(partid)), self._arrays)

    def partid2eids(self, partid: int, etype: EtypeArg = None) -> Any:
        return as_kind(self._edge_scope(etype).owned(self._checked_part(partid)), self._arrays)

    def nid2localnid(self, nids: Any, partid: int, ntype: str | None = None) -> Any:
        """Positions among the nodes that the book's own part owns: rows of its features."""
        if partid != self._part_id:
            raise self._foreign(partid)
        return self._node_scope(ntype).to_local(nids)

    def eid2localeid(self, eids: Any, partid: int, etype: EtypeArg = None) -> Any:
        """Positions among the edges that the book's own part owns: rows of its features."""
        if partid != self._part_id:
            raise self._foreign(partid)
        return self._edge_scope(etype).to_local(eids)

    def map_to_per_ntype(self, ids: Any) -> tuple[Any, Any]:
        """Node IDs over all types to (type IDs, IDs within the type)."""
        return self._nodes.to_per_type(ids)

    def map_to_per_etype(self, ids: Any) -> tuple[Any, Any]:
        """Edge IDs over all types to (type IDs, IDs within the type)."""
        return self._edges.to_per_type(ids)

    def map_to_homo_nid(self, ids: Any, ntype: str | None) -> Any:
        return self._node_scope(ntype).to_global(ids)

    def map_to_homo_eid(self, ids: Any, etype: EtypeArg) -> Any:
        return self._edge_scope(etype).to_global(ids)

    @property
    def local_ntype_offset(self) -> list[int]:
        return self._nodes.ranges.local_offsets(self._part_id).tolist()

    @property
    def local_etype_offset(self) -> list[int]:
        return self._edges.ranges.local_offsets(self._part_id).tolist()

    @property
    def global_nid_dtype(self) -> Any:
        return as_kind(np.empty(0, np.int64), self._arrays).dtype

    @property
    def global_eid_dtype(self) -> Any:
        return self.global_nid_dtype

    @property
    def device(self) -> Any:
        return as_kind(np.empty(0, np.int64), self._arrays).device

    def _num_nodes(self, ntype: str | None = None) -> int:
        return self._node_scope(ntype).size

    def _num_edges(self, etype: EtypeArg = None) -> int:
        return self._edge_scope(etype).size
