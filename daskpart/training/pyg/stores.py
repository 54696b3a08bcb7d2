"""Read-only stores. As in PyG, a homogeneous graph's one node type and one edge type are both called None."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch_geometric import data as pyg

from daskpart.errors import InputError
from daskpart.graph.masks import EVALUATION_MASKS
from daskpart.storage.manifest import Kind
from daskpart.training.graph import PartitionedGraph
from daskpart.training.held import NO_MASKS
from daskpart.training.hidden_edges import MaskNames
from daskpart.training.sampler import names_by_type

# Features under their own names, or a dict from PyG's attribute to the feature. None takes all.
Attributes = Sequence[str] | Mapping[str, str] | None
# What PyG's loaders set on a batch. A feature under one of these names would replace it, or be lost.
_RESERVED = frozenset(
    {"n_id", "e_id", "input_id", "edge_index", "num_nodes", "num_sampled_nodes", "num_sampled_edges"}
    | {"batch", "batch_size", "seed_time", "src_index", "dst_pos_index", "dst_neg_index"}
    | {"edge_label", "edge_label_index", "edge_label_time"}
)


def pyg_type(graph: PartitionedGraph, name: Any) -> Any:
    return None if graph.is_homogeneous else name


def _attributes(graph: PartitionedGraph, kind: Kind, given: Attributes) -> dict[Any, dict[str, str]]:
    """For each type: the feature behind each attribute."""
    given = [stored.name for stored in graph.manifest.features[kind]] if given is None else given
    renamed = given if isinstance(given, Mapping) else {n: n for n in ([given] if isinstance(given, str) else given)}
    for attribute, name in renamed.items():
        if not isinstance(name, str):
            raise InputError(f"{kind}_feats maps PyG's attributes to features, as in {{'x': 'feat'}}, not to {name!r}.")
        if attribute in _RESERVED and attribute != name:
            raise InputError(f"PyG's loaders set {attribute!r} themselves. Give {name!r} another attribute.")
    return {
        pyg_type(graph, type_name): {attribute: name for attribute, name in renamed.items() if name in names}
        for type_name, names in names_by_type(graph, kind, list(renamed.values())).items()
    }


def _apart(attributes: dict[str, str], taken: frozenset[str], prefix: str) -> dict[str, str]:
    """An attribute that is taken gets the prefix, as often as it takes to be free."""
    free = {attribute: name for attribute, name in attributes.items() if attribute not in taken}
    for attribute in sorted(attributes.keys() & taken):
        key = attribute
        while key in taken or key in free:
            key = prefix + key
        free[key] = attributes[attribute]
    return free


class FeatureStore(pyg.FeatureStore):
    """PyG's loaders fetch node features alone: pass `add_edge_features` as their `transform` for the rest."""

    def __init__(self, graph: PartitionedGraph, node_feats: Attributes = None, edge_feats: Attributes = None) -> None:
        super().__init__()
        self.graph = graph
        self._nodes = {t: _apart(own, _RESERVED, "node_") for t, own in _attributes(graph, "node", node_feats).items()}
        taken = _RESERVED.union(self._nodes.get(None, ()))  # `Data` has one namespace for nodes and edges.
        self._edges = {t: _apart(own, taken, "edge_") for t, own in _attributes(graph, "edge", edge_feats).items()}

    def add_edge_features(self, batch: Any) -> Any:
        for etype, attributes in self._edges.items():
            store = batch if etype is None else batch[etype]
            rows = self.graph.features("edge", list(attributes.values()), store.e_id, etype)
            store.update({attribute: rows[name] for attribute, name in attributes.items()})
        return batch

    def get_all_tensor_attrs(self) -> list[Any]:
        # Loaders write to these, and would index an edge feature that was listed here with node IDs.
        return [pyg.TensorAttr(ntype, name) for ntype, attributes in self._nodes.items() for name in attributes]

    def _get_tensor(self, attr: Any) -> Any:
        return self._multi_get_tensor([attr])[0]

    def _multi_get_tensor(self, attrs: list[Any]) -> list[Any]:
        together = defaultdict(list)
        found: dict[int, Any] = {}
        for attr in attrs:
            together[self._find(attr)[0], attr.group_name, id(attr.index)].append(attr)
        for (kind, group, _), own in together.items():
            names, ids = [self._find(attr)[1] for attr in own], own[0].index
            if ids is None or isinstance(ids, slice):
                ids = torch.arange(*(ids or slice(None)).indices(self._count(kind, group)))
            rows = self.graph.features(kind, names, ids, group)
            found |= {id(attr): rows[name] for attr, name in zip(own, names, strict=True)}
        return [found[id(attr)] for attr in attrs]

    def _get_tensor_size(self, attr: Any) -> tuple[int, ...]:
        kind, name = self._find(attr)
        empty = self.graph.features(kind, [name], [], attr.group_name)[name]
        return (self._count(kind, attr.group_name), *empty.shape[1:])

    def _put_tensor(self, tensor: Any, attr: Any) -> bool:
        raise InputError("Parts are read-only. Add what you need to each batch, in the loader's transform.")

    def _remove_tensor(self, attr: Any) -> bool:
        raise InputError("Parts are read-only. Choose the features when you create the store.")

    def _find(self, attr: Any) -> tuple[Kind, str]:
        if attr.attr_name in self._nodes.get(attr.group_name, ()):
            return "node", self._nodes[attr.group_name][attr.attr_name]
        if attr.attr_name in self._edges.get(attr.group_name, ()):
            return "edge", self._edges[attr.group_name][attr.attr_name]
        raise KeyError(f"The store has no attribute {attr.attr_name!r} for the type {attr.group_name!r}.")

    def _count(self, kind: Kind, type_name: Any) -> int:
        return self.graph.num_nodes(type_name) if kind == "node" else self.graph.num_edges(type_name)


class GraphStore(pyg.GraphStore):
    """`Sampler` needs only the types and sizes. Asking for the edges themselves loads a whole type into memory.

    The edges that `hidden_masks` hides are left out.
    """

    def __init__(self, graph: PartitionedGraph, hidden_masks: MaskNames = EVALUATION_MASKS) -> None:
        super().__init__()
        self.graph, self._hidden_masks = graph, hidden_masks
        self._sizes = {
            pyg_type(graph, etype): (graph.num_nodes(etype[0]), graph.num_nodes(etype[2]))
            for etype in graph.manifest.etypes
        }

    def get_all_edge_attrs(self) -> list[Any]:
        return [pyg.EdgeAttr(etype, "coo", size=size) for etype, size in self._sizes.items()]

    def _get_edge_index(self, edge_attr: Any) -> Any:
        if edge_attr.edge_type not in self._sizes or edge_attr.layout != pyg.EdgeLayout.COO:
            return None
        edge_index, edge_ids = self.graph.edge_index(edge_attr.edge_type), self._find_visible_ids(edge_attr.edge_type)
        return tuple(edge_index if edge_ids is None else edge_index[:, edge_ids])

    def _edge_to_layout(self, attr: Any, layout: Any, store: bool = False) -> Any:
        """PyG's samplers take `e_id` from the permutation, so it must hold edge IDs, not indices of visible edges."""
        rows, columns, permutation = super()._edge_to_layout(attr, layout, store)
        if (edge_ids := self._find_visible_ids(attr.edge_type)) is not None:
            permutation = edge_ids if permutation is None else edge_ids[permutation]
        return rows, columns, permutation

    def _find_visible_ids(self, etype: Any) -> Any:
        """Return the ascending IDs of the edges of `etype` that are not hidden, or None if the graph has no mask."""
        if self.graph._indexer.ensure_index(self._hidden_masks) == NO_MASKS:
            return None
        is_hidden = self.graph.is_hidden(torch.arange(self.graph.num_edges(etype)), etype, self._hidden_masks)
        return (~is_hidden).nonzero().squeeze(1)

    def _put_edge_index(self, edge_index: Any, edge_attr: Any) -> bool:
        raise InputError("Parts are read-only. Add the edges to the source, and partition it again.")

    def _remove_edge_index(self, edge_attr: Any) -> bool:
        raise InputError("Parts are read-only. A fan-out of 0 leaves an edge type out of the batches.")
