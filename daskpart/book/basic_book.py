"""The book of IDs that were not reshuffled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daskpart.book.arrays import ArrayKind, as_numpy
from daskpart.book.base import PartitionBook
from daskpart.book.owners import OwnerSpace, unowned
from daskpart.errors import InputError
from daskpart.graph.ids import Ranges, offsets_of
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, type_label
from daskpart.limits import MAX_PARTS, check_integer
from daskpart.storage.files import PathArg

_PIECE = 1 << 20  # bincount widens what it counts to 64 bits.


class BasicPartitionBook(PartitionBook):
    """Locates input IDs, from an owner for each node and edge. Without a type, the types' IDs follow each other.

    Each map is an array of owners, or a mapping from types to such arrays. They are copied.
    """

    _space_class = OwnerSpace

    def __init__(self, part_id: int, num_parts: int, node_map: Any, edge_map: Any, arrays: ArrayKind = "torch") -> None:
        parts = check_integer("num_parts", num_parts, 1, MAX_PARTS)
        nodes = node_map if isinstance(node_map, Mapping) else {DEFAULT_NTYPE: node_map}
        edges = edge_map if isinstance(edge_map, Mapping) else {DEFAULT_ETYPE: edge_map}
        _check_names(nodes, edges)
        self._set_up(part_id, _space_of_map("node", nodes, parts), _space_of_map("edge", edges, parts), arrays)

    @staticmethod
    def from_output(path: PathArg, part_id: int, arrays: ArrayKind = "torch") -> BasicPartitionBook:
        """From the original-ID maps of all of an output's parts."""
        from daskpart.loader.books import load_basic_book

        return load_basic_book(path, part_id, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        from daskpart.book.sharing import reference_to

        return reference_to(self) or super().__reduce__()


def _check_names(nodes: Mapping[Any, Any], edges: Mapping[Any, Any]) -> None:
    for name in nodes:
        if not isinstance(name, str):
            raise InputError(f"A node type is a string, not {name!r}.")
    for name in edges:
        if not (isinstance(name, tuple) and len(name) == 3 and all(isinstance(word, str) for word in name)):
            raise InputError(f"An edge type is a tuple (source type, relation, destination type), not {name!r}.")


def _space_of_map(kind: str, id_map: Mapping[Any, Any], parts: int) -> OwnerSpace:
    given = [_checked_owners(name, owners, parts) for name, owners in id_map.items()]
    type_offsets = offsets_of([len(owners) for owners in given])
    owner, counts = unowned(parts, type_offsets[-1]), np.zeros((parts, len(given)), np.int64)
    for type_id, owners in enumerate(given):
        stored = owner[type_offsets[type_id] : type_offsets[type_id + 1]]
        stored[:] = owners
        for start in range(0, len(stored), _PIECE):
            counts[:, type_id] += np.bincount(stored[start : start + _PIECE], minlength=parts)
    return OwnerSpace(kind, list(id_map), Ranges(counts), type_offsets, owner)


def _checked_owners(name: Any, values: Any, parts: int) -> np.ndarray:
    owners = as_numpy(values)
    if owners.ndim != 1 or (owners.size and owners.dtype.kind not in "iu"):
        raise InputError(
            f"The owners of {type_label(name)} must be a vector of integers, "
            f"not {owners.dtype} of shape {owners.shape}."
        )
    for row in (owners.argmin(), owners.argmax()) if owners.size else ():
        if not 0 <= owners[row] < parts:
            raise InputError(f"ID {row} of {type_label(name)} has owner {owners[row]}; the parts are 0 to {parts - 1}.")
    return owners
