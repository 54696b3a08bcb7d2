"""PyG's loaders, wired to the stores, the sampler, edge features and equal steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch_geometric.loader import LinkLoader, NodeLoader

from daskpart.errors import InputError
from daskpart.graph.masks import EVALUATION_MASKS
from daskpart.training.graph import PartitionedGraph
from daskpart.training.hidden_edges import MaskNames
from daskpart.training.loaders import BATCHING_OPTIONS, Steps, validate_options
from daskpart.training.pyg.sampling import Sampler
from daskpart.training.pyg.stores import Attributes, FeatureStore, GraphStore
from daskpart.training.sampler import Fanouts


def node_loader(
    graph: PartitionedGraph,
    fanouts: Fanouts,
    seeds: Any,
    batch_size: int,
    ntype: str | None = None,
    hidden_masks: MaskNames = EVALUATION_MASKS,
    **options: Any,
) -> NodeLoader:
    """Options: `node_feats` and `edge_feats` of the store, `shuffle` and `lockstep` of `Steps`, and the loader's."""
    ntype = graph.manifest.ntypes[graph.type_id("node", ntype)]
    ids = torch.from_numpy(graph.checked_ids("node", seeds, ntype))
    return NodeLoader(
        node_sampler=Sampler(graph, fanouts, hidden_masks=hidden_masks),
        input_nodes=ids if graph.is_homogeneous else (ntype, ids),
        **_wired(graph, len(ids), batch_size, hidden_masks, **options),
    )


def link_loader(
    graph: PartitionedGraph,
    fanouts: Fanouts,
    links: Any,
    batch_size: int,
    etype: Any = None,
    exclude: bool | Sequence[Any] = True,
    edge_label: Any = None,
    hidden_masks: MaskNames = EVALUATION_MASKS,
    **options: Any,
) -> LinkLoader:
    """The same for `links`, which is (2, links)."""
    etype = graph.manifest.etypes[graph.type_id("edge", etype)]
    pairs = torch.from_numpy(graph.checked_links(links, etype))
    labels = None if edge_label is None else torch.as_tensor(edge_label).cpu()
    if labels is not None and labels.shape[:1] != pairs.shape[1:]:
        raise InputError(
            f"edge_label needs a row for each of the {pairs.shape[1]:,} links, but has the shape {tuple(labels.shape)}."
        )
    if options.get("neg_sampling") is not None and options.get("neg_sampling_ratio"):
        raise InputError("neg_sampling_ratio would replace neg_sampling. Pass only one of them.")
    loader = LinkLoader(
        link_sampler=Sampler(graph, fanouts, exclude, hidden_masks),
        edge_label_index=(None if graph.is_homogeneous else etype, pairs),
        **_wired(graph, pairs.shape[1], batch_size, hidden_masks, **options),
    )
    if loader.neg_sampling is not None and loader.neg_sampling.is_binary():
        labels = _above_negatives(graph, labels, options.get("lockstep", True))
    elif loader.neg_sampling is not None and labels is not None:
        raise InputError("Triplets have no labels. Leave out edge_label, or sample binary negatives.")
    loader.input_data.label = labels
    return loader


def _above_negatives(graph: PartitionedGraph, labels: Any, lockstep: bool) -> Any:
    """PyG adds 1 to labels that start at 0. Left to it, each rank would decide that from its own labels alone."""
    sign = 1 if labels is None or not labels.numel() else int(labels.min().float().sign())
    least_sign = -graph.most(-sign) if lockstep else sign
    return labels if labels is None or least_sign else labels + 1


def _wired(
    graph: PartitionedGraph,
    count: int,
    batch_size: int,
    hidden_masks: MaskNames,
    node_feats: Attributes = None,
    edge_feats: Attributes = None,
    shuffle: bool = False,
    lockstep: bool = True,
    transform: Callable[[Any], Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    validate_options(options, (*BATCHING_OPTIONS, "data"), "build PyG's loader from pyg.Sampler and the stores")
    validate_options(options, ["collate_fn"], "pass transform to change each batch")
    features = FeatureStore(graph, node_feats, edge_feats)
    return options | {
        "data": (features, GraphStore(graph, hidden_masks)),
        "transform": partial(_completed, features, transform),
        "batch_sampler": Steps(graph, count, batch_size, shuffle, lockstep, options.get("generator")),
    }


def _completed(features: FeatureStore, transform: Callable[[Any], Any] | None, batch: Any) -> Any:
    batch = features.add_edge_features(batch)
    return batch if transform is None else transform(batch)
