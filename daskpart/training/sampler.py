"""Neighbour sampling around nodes and around links."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch

from daskpart.errors import InputError
from daskpart.graph.masks import EVALUATION_MASKS
from daskpart.graph.types import EdgeType, type_label
from daskpart.jit import random_stream
from daskpart.limits import check_integer
from daskpart.storage.manifest import Kind
from daskpart.training.batch import Batch, by_type
from daskpart.training.graph import PartitionedGraph
from daskpart.training.hidden_edges import MaskNames
from daskpart.training.subgraph import grow

Fanouts = Sequence[int | Mapping[Any, int]] | Mapping[Any, Sequence[int]]
# Names, for every type that has them; or names by type.
Features = str | Sequence[str] | Mapping[Any, Any]
_ALL = np.iinfo(np.int64).max


class NeighborSampler:
    """Samples in-neighbours, uniformly and without replacement, and fetches the named features.

    `fanouts` starts at the seeds. A number applies to each edge type, and -1 takes all. `exclude` says which edges
    between the two ends of a given link stay out of its batch: those of all types, of none, or of a list of types.
    Edges in `hidden_masks`, their duplicates and their reverses are never sampled and do not count toward a fan-out.
    """

    def __init__(
        self,
        graph: PartitionedGraph,
        fanouts: Fanouts,
        node_feats: Features = (),
        edge_feats: Features = (),
        exclude: bool | Sequence[EdgeType | str] = True,
        hidden_masks: MaskNames = EVALUATION_MASKS,
    ) -> None:
        self.graph, self._fanouts = graph, _fanout_table(graph, fanouts)
        self._names = names_by_type(graph, "node", node_feats), names_by_type(graph, "edge", edge_feats)
        self._is_excluded = np.full(len(graph.manifest.etypes), exclude is True)
        if not isinstance(exclude, bool):
            etypes = [exclude] if exclude in graph.manifest.etypes else _listed(exclude)
            self._is_excluded[[graph.type_id("edge", etype) for etype in etypes]] = True
        self._mask_key = graph._indexer.ensure_index(hidden_masks)

    def sample(self, seeds: Any, ntype: str | None = None, seed: int | None = None) -> Batch:
        """Around global IDs, per-type IDs of `ntype`, or a dict of those by type.

        The same `seed` gives the same batch on any rank. Without one, it comes from torch's generator and the rank.
        """
        typed = seeds if isinstance(seeds, Mapping) else {ntype: seeds}
        ids = np.concatenate([np.empty(0, np.int64), *(self._global_ids(own, name) for name, own in typed.items())])
        return self._finished(grow(self.graph._reach, ids, self._fanouts, self._seed(seed), self._mask_key))

    def sample_links(
        self, links: Any, etype: EdgeType | str | None = None, negatives: Any = 0, seed: int | None = None
    ) -> Batch:
        """Around both ends of `links`, which is (2, links), and of negative links.

        `negatives` is how many to draw for each link, with its source and a uniform destination; or (2, n) pairs.
        """
        graph, seed = self.graph, self._seed(seed)
        etype = graph.manifest.etypes[graph.type_id("edge", etype)]
        given = self._global_pairs(links, etype)
        if np.ndim(negatives):
            drawn = self._global_pairs(negatives, etype)
        else:
            sources = given[0].repeat(check_integer("negatives", negatives, 0))
            generator = np.random.default_rng(random_stream(seed, "negatives"))
            targets = generator.integers(0, max(1, graph.num_nodes(etype[2])), len(sources))
            drawn = np.stack((sources, self._global_ids(targets, etype[2])))
        seeds, positions = np.unique(np.concatenate((given, drawn), axis=1), return_inverse=True)
        batch = grow(graph._reach, seeds, self._fanouts, seed, self._mask_key)
        batch.links = torch.from_numpy(positions.reshape(2, -1))
        batch.link_labels = (torch.arange(batch.links.shape[1]) < given.shape[1]).float()
        if len(self._fanouts) and self._is_excluded.any():
            self._exclude(batch, batch.links.numpy()[:, : given.shape[1]])
        return self._finished(batch)

    def _seed(self, seed: int | None) -> int:
        if seed is None:
            return random_stream(int(torch.randint(_ALL, (), device="cpu")), "rank", self.graph.rank)
        return check_integer("seed", seed, 0)

    def _global_ids(self, ids: Any, ntype: str | None) -> np.ndarray:
        checked = self.graph.checked_ids("node", ids, ntype)
        return checked if ntype is None else self.graph.book.map_to_homo_nid(checked, ntype)

    def _global_pairs(self, links: Any, etype: EdgeType) -> np.ndarray:
        sources, targets = self.graph.checked_links(links, etype)
        return np.stack((self._global_ids(sources, etype[0]), self._global_ids(targets, etype[2])))

    def _exclude(self, batch: Batch, links: np.ndarray) -> None:
        """Both ends of a link are seeds, so only the first hop can hold it, and no node goes with it."""
        count, width = batch.num_sampled_edges[0], len(batch.nodes)
        edge_index, edge_ids = batch.edge_index.numpy(), batch.edge_ids.numpy()
        near = np.flatnonzero(edge_index[0, :count] < batch.num_sampled_nodes[0])
        keys = np.concatenate((links[0] * width + links[1], links[1] * width + links[0]))
        found = near[np.isin(edge_index[0, near] * width + edge_index[1, near], keys)]
        found = found[self._is_excluded[self.graph.manifest.ranges["edge"].types_of(edge_ids[found])]]
        if len(found):
            batch.edge_index = torch.from_numpy(np.stack([np.delete(row, found) for row in edge_index]))
            batch.edge_ids = torch.from_numpy(np.delete(edge_ids, found))
            batch.num_sampled_edges[0] -= len(found)

    def _finished(self, batch: Batch) -> Batch:
        graph, (node_names, edge_names) = self.graph, self._names
        if graph.is_homogeneous:
            batch.node_feats = next((graph.features("node", own, batch.nodes) for own in node_names.values()), {})
            batch.edge_feats = next((graph.features("edge", own, batch.edge_ids) for own in edge_names.values()), {})
            return batch
        batch = by_type(batch, graph.book)
        batch.node_feats = {t: graph.features("node", own, batch.nodes[t], t) for t, own in node_names.items()}
        batch.edge_feats = {t: graph.features("edge", own, batch.edge_ids[t], t) for t, own in edge_names.items()}
        return batch


def _listed(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) else list(names)


def names_by_type(graph: PartitionedGraph, kind: Kind, features: Features) -> dict[Any, list[str]]:
    """Only for the types that get any."""
    types = graph.manifest.types(kind)
    if isinstance(features, Mapping):
        wanted = {types[graph.type_id(kind, name)]: _listed(own) for name, own in features.items()}
        for name, own in wanted.items():
            graph.features(kind, own, [], name)  # Raises now rather than at the first batch.
    else:
        known = sorted({stored.name for stored in graph.manifest.features[kind]})
        for name in set(_listed(features)) - set(known):
            raise InputError(f"The graph has no {kind} feature {name!r}. It has {known}.")
        wanted = {t: [name for name in _listed(features) if name in graph.feature_names(kind, t)] for t in types}
    return {name: own for name, own in wanted.items() if own}


def _fanout_table(graph: PartitionedGraph, fanouts: Fanouts) -> np.ndarray:
    """(hops, edge types)."""
    etypes = graph.manifest.etypes
    if isinstance(fanouts, Mapping):
        if len({np.shape(own) for own in fanouts.values()}) != 1 or np.ndim(next(iter(fanouts.values()))) != 1:
            raise InputError(f"Each edge type needs a list with a fan-out for every hop, not {fanouts!r}.")
        fanouts = [dict(zip(fanouts, hop, strict=True)) for hop in zip(*fanouts.values(), strict=True)]
    if isinstance(fanouts, Integral | str):
        raise InputError(f"fanouts is a list with an entry for each hop, such as [15, 10, 5], not {fanouts!r}.")
    table = np.empty((len(fanouts), len(etypes)), np.int64)
    for row, hop in zip(table, fanouts, strict=True):
        if not isinstance(hop, Mapping):
            row[:] = check_integer("A fan-out", hop, -1)
            continue
        given = {graph.type_id("edge", etype): check_integer("A fan-out", count, -1) for etype, count in hop.items()}
        for type_id in set(range(len(etypes))) - set(given):
            raise InputError(f"The {type_label(etypes[type_id])} has no fan-out. Give it one, or 0 to leave it out.")
        row[list(given)] = list(given.values())
    return np.where(table < 0, _ALL, table)
