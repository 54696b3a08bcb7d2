"""A book narrowed to the nodes or edges of one type: how the rows of one distributed tensor are spread."""

from typing import Any, NamedTuple

from daskpart.book.base import PartitionBook
from daskpart.book.spaces import Scope
from daskpart.errors import InputError
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_text


def _policy_str(type_name: str | EdgeType) -> str:
    return f"{'node' if isinstance(type_name, str) else 'edge'}~{type_text(type_name)}"


class DataName(NamedTuple):
    """A tensor's name together with its policy, with the methods of DGL's `HeteroDataName`."""

    type_name: str | EdgeType
    name: str

    @property
    def policy_str(self) -> str:
        return _policy_str(self.type_name)

    def is_node(self) -> bool:
        return isinstance(self.type_name, str)

    def is_edge(self) -> bool:
        return not self.is_node()

    def get_type(self) -> str | EdgeType:
        return self.type_name

    def get_name(self) -> str:
        return self.name

    def __str__(self) -> str:
        return f"{self.policy_str}~{self.name}"


class PartitionPolicy:
    """`policy_str` is `node~<type>`, `edge~<src>:<relation>:<dst>` or `edge~<relation>`.

    `node` or `edge` alone covers all types.
    """

    def __init__(self, policy_str: str, partition_book: PartitionBook) -> None:
        kind, has_type, name = str(policy_str).partition("~")
        if kind == "node":
            self._bind(partition_book, True, name if has_type else None)
        elif kind == "edge":
            self._bind(partition_book, False, _parse_etype(name, partition_book) if has_type else None)
        else:
            raise InputError(f"Unknown policy {policy_str!r}. Use 'node', 'edge', 'node~<type>' or 'edge~<type>'.")

    def _bind(self, book: PartitionBook, is_node: bool, name: Any) -> None:
        type_id = book._ntype_id(name) if is_node else book._etype_id(name)
        names, default = (book._nodes.names, DEFAULT_NTYPE) if is_node else (book._edges.names, DEFAULT_ETYPE)
        self.partition_book, self.part_id, self.is_node = book, book.partid, is_node
        self._type = None if type_id is None else names[type_id]
        self.type_name: str | EdgeType = default if self._type is None else self._type
        self.policy_str = _policy_str(self.type_name)

    @property
    def _scope(self) -> Scope:
        book = self.partition_book
        return book._node_scope(self._type) if self.is_node else book._edge_scope(self._type)

    def __repr__(self) -> str:
        return f"PartitionPolicy({self.policy_str!r}, part {self.part_id})"

    def to_local(self, id_tensor: Any) -> Any:
        """Rows in the book's own part, which must own the IDs."""
        return self._scope.to_local(id_tensor)

    def to_partid(self, id_tensor: Any) -> Any:
        return self._scope.to_owner(id_tensor)

    def get_part_size(self) -> int:
        return self._scope.num_owned(self.part_id)

    def get_size(self) -> int:
        return self._scope.size

    def get_data_name(self, name: str) -> DataName:
        return DataName(self.type_name, name)


class NodePartitionPolicy(PartitionPolicy):
    def __init__(self, partition_book: PartitionBook, ntype: str | None = None) -> None:
        self._bind(partition_book, True, ntype)


class EdgePartitionPolicy(PartitionPolicy):
    def __init__(self, partition_book: PartitionBook, etype: str | EdgeType | None = None) -> None:
        self._bind(partition_book, False, etype)


def _parse_etype(text: str, book: PartitionBook) -> str | EdgeType:
    """Names may hold colons, so the text is matched against the book's types rather than split."""
    matches = [etype for etype in dict.fromkeys([*book.canonical_etypes, DEFAULT_ETYPE]) if type_text(etype) == text]
    if len(matches) > 1:
        raise InputError(f"The edge type {text!r} names {matches}: give the tuple to EdgePartitionPolicy.")
    return matches[0] if matches else text
