"""A sampled subgraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from daskpart.book import PartitionBook
from daskpart.graph.ids import offsets_of


@dataclass
class Batch:
    """On a graph with several types, the first seven fields are dicts by type, and IDs are per-type."""

    nodes: Any  # IDs: the seeds, then the nodes that each hop added.
    edge_index: Any  # (2, edges): positions in `nodes` of sources and destinations, hop by hop.
    edge_ids: Any
    num_sampled_nodes: Any  # The seeds, then for each hop.
    num_sampled_edges: Any
    node_feats: dict[Any, Any] = field(default_factory=dict)  # By name, with a row for each of `nodes`.
    edge_feats: dict[Any, Any] = field(default_factory=dict)
    links: Any = None  # (2, links): positions in `nodes` of the given links, then of the negative ones.
    link_labels: Any = None  # 1.0 for given links, 0.0 for negative ones.
    input_ids: Any = None  # From a loader: which of its seeds or links these are.

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        return self._mapped(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Batch:
        return self._mapped(torch.Tensor.pin_memory)

    def _mapped(self, function: Callable[[Any], Any]) -> Batch:
        def mapped(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: mapped(item) for key, item in value.items()}
            return function(value) if isinstance(value, torch.Tensor) else value

        return replace(self, **mapped(vars(self)))


class _ByType:
    """Groups a batch's nodes or edges by type, keeping their order."""

    def __init__(self, names: Sequence[Any], types: np.ndarray, hop_counts: list[int]) -> None:
        self.order = np.argsort(types.astype(np.int16), kind="stable")
        hops = [np.bincount(own, minlength=len(names)) for own in np.split(types, np.cumsum(hop_counts))[:-1]]
        counts = np.array(hops, np.int64).reshape(len(hops), len(names))
        self.hop_counts = dict(zip(names, counts.T.tolist(), strict=True))
        self.starts = offsets_of(counts.sum(axis=0))

    def split(self, values: np.ndarray) -> dict[Any, Any]:
        bounds = zip(self.hop_counts, self.starts.tolist(), self.starts[1:].tolist(), strict=False)
        return {name: torch.from_numpy(values.take(self.order[start:stop], axis=-1)) for name, start, stop in bounds}


def by_type(batch: Batch, book: PartitionBook) -> Batch:
    """From one subgraph in global IDs."""
    (ntypes, node_ids), (etypes, edge_ids) = (
        book.map_to_per_ntype(batch.nodes.numpy()),
        book.map_to_per_etype(batch.edge_ids.numpy()),
    )
    nodes = _ByType(book.ntypes, ntypes, batch.num_sampled_nodes)
    edges = _ByType(book.canonical_etypes, etypes, batch.num_sampled_edges)
    within_type = np.empty(len(node_ids), np.int64)
    within_type[nodes.order] = np.arange(len(node_ids)) - np.repeat(nodes.starts[:-1], np.diff(nodes.starts))
    return replace(
        batch,
        nodes=nodes.split(node_ids),
        edge_index=edges.split(within_type.take(batch.edge_index.numpy())),
        edge_ids=edges.split(edge_ids),
        num_sampled_nodes=nodes.hop_counts,
        num_sampled_edges=edges.hop_counts,
        links=None if batch.links is None else torch.from_numpy(within_type.take(batch.links.numpy())),
    )
