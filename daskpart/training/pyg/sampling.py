"""`NeighborSampler`, in the words of PyG's `NodeLoader` and `LinkLoader`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput

from daskpart.errors import InputError
from daskpart.graph.masks import EVALUATION_MASKS
from daskpart.training.batch import Batch
from daskpart.training.graph import PartitionedGraph
from daskpart.training.hidden_edges import MaskNames
from daskpart.training.sampler import Fanouts, NeighborSampler


class Sampler(BaseSampler):
    def __init__(
        self,
        graph: PartitionedGraph,
        fanouts: Fanouts,
        exclude: bool | Sequence[Any] = True,
        hidden_masks: MaskNames = EVALUATION_MASKS,
    ) -> None:
        self.graph, self._sampler = graph, NeighborSampler(graph, fanouts, exclude=exclude, hidden_masks=hidden_masks)

    def sample_from_nodes(self, index: Any) -> Any:
        _refuse_time(index)
        ntype = self.graph.manifest.ntypes[self.graph.type_id("node", index.input_type)]
        return self._output(self._sampler.sample(index.node, ntype), (index.input_id, None))

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        _refuse_time(index)
        etype = self.graph.manifest.etypes[self.graph.type_id("edge", index.input_type)]
        links, count = torch.stack((index.row, index.col)), len(index.row)
        negatives = 0 if neg_sampling is None else self._negatives(index.row, etype, neg_sampling)
        batch = self._sampler.sample_links(links, etype, negatives)
        if neg_sampling is not None and neg_sampling.is_triplet():
            others = batch.links[1, count:].view(count, neg_sampling.amount).squeeze(-1)
            return self._output(batch, (index.input_id, *batch.links[:, :count], others, None))
        labels = index.label
        if neg_sampling is not None:
            given = batch.link_labels[:count] if labels is None else labels
            labels = torch.cat((given, given.new_zeros((batch.links.shape[1] - count, *given.shape[1:]))))
        return self._output(batch, (index.input_id, batch.links, labels, None))

    def _negatives(self, sources: Any, etype: Any, how: Any) -> Any:
        count = math.ceil(len(sources) * how.amount)
        if not count:
            return 0
        if how.is_triplet():
            if how.src_weight is not None:
                raise InputError("A triplet keeps its link's source. Leave out src_weight, or sample binary negatives.")
            sources = sources.repeat_interleave(how.amount)
        else:
            sources = how.sample(count, "src", self.graph.num_nodes(etype[0]))
        return torch.stack((sources, how.sample(count, "dst", self.graph.num_nodes(etype[2]))))

    def _output(self, batch: Batch, metadata: tuple[Any, ...]) -> Any:
        counts = {"num_sampled_nodes": batch.num_sampled_nodes, "num_sampled_edges": batch.num_sampled_edges}
        if self.graph.is_homogeneous:
            return SamplerOutput(batch.nodes, *batch.edge_index, batch.edge_ids, **counts, metadata=metadata)
        rows, columns = ({etype: ends[side] for etype, ends in batch.edge_index.items()} for side in range(2))
        return HeteroSamplerOutput(batch.nodes, rows, columns, batch.edge_ids, **counts, metadata=metadata)


def _refuse_time(index: Any) -> None:
    if index.time is not None:
        raise InputError("This sampler does not sample by time. Leave out input_time and edge_label_time.")
