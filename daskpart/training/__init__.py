"""Training on parts with plain PyTorch. Never imports Dask. PyG's side is in `daskpart.training.pyg`."""

from daskpart.training.batch import Batch
from daskpart.training.bucketing import DegreeBuckets
from daskpart.training.exchange import PeerError
from daskpart.training.graph import PartitionedGraph
from daskpart.training.loaders import Steps, link_loader, node_loader
from daskpart.training.sampler import NeighborSampler

__all__ = [
    "Batch",
    "DegreeBuckets",
    "NeighborSampler",
    "PartitionedGraph",
    "PeerError",
    "Steps",
    "link_loader",
    "node_loader",
]
