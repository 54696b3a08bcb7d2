"""One part as a PyG graph."""

from typing import TYPE_CHECKING, Any

import numpy as np
from torch_geometric.data import Data, HeteroData

from daskpart.book.arrays import as_kind, as_numpy
from daskpart.errors import InputError

if TYPE_CHECKING:
    from daskpart.loader.partition import Partition


def to_pyg(part: Partition, halo: bool) -> Any:
    """In each type, owned nodes come first and edges are in the order of their IDs."""
    manifest = part.manifest
    num_owned = len(manifest.ranges["node"].part_range(part.part_id))
    types, ids = part.book.map_to_per_ntype(as_numpy(part.graph.node_ids)[: None if halo else num_owned])
    is_plain = len(manifest.ntypes) == 1 and len(manifest.etypes) <= 1
    data, within_type = Data() if is_plain else HeteroData(), np.empty(len(ids), np.int64)
    for type_id, ntype in enumerate(manifest.ntypes):
        own, store = np.flatnonzero(types == type_id), data if is_plain else data[ntype]
        within_type[own], store.num_nodes = np.arange(len(own)), len(own)
        _add(store, {"n_id": ids[own]} | ({"inner_node": own < num_owned} if halo else {}))
        _add(store, part.node_feats[ntype])
    ends = _local_ends(part, num_owned)
    for type_id, (etype, span) in enumerate(manifest.rows_by_type("edge", part.part_id).items()):
        kept, store = np.flatnonzero(ends[0, span] < len(ids)), data if is_plain else data[etype]
        first_id = manifest.ranges["edge"].per_type_offsets[type_id, part.part_id]
        _add(store, {"edge_index": within_type[ends[:, span].take(kept, axis=1)], "e_id": first_id + kept})
        _add(store, {n: rows if halo else as_numpy(rows)[kept] for n, rows in part.edge_feats[etype].items()}, "edge_")
    return data


def _local_ends(part: Partition, num_owned: int) -> np.ndarray:
    owned, graph = part.manifest.ranges["edge"].part_range(part.part_id), part.graph
    ends, places = np.empty((2, len(owned)), np.int64), as_numpy(graph.edge_ids)[: len(owned)] - owned.start
    ends[0, places] = as_numpy(graph.indices)[: len(owned)]
    ends[1, places] = np.repeat(np.arange(num_owned), np.diff(as_numpy(graph.indptr)[: num_owned + 1]))
    return ends


def _add(store: Any, arrays: dict[str, Any], prefix: str = "") -> None:
    """`Data` has one namespace for nodes and edges, so a name that is taken gets the prefix."""
    for name, rows in arrays.items():
        key = prefix + name if name in store else name
        if key in store:
            raise InputError(f"PyG's graph already has an attribute {key!r}. Rename that feature of the part.")
        store[key] = as_kind(as_numpy(rows), "torch")
