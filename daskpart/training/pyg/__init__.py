"""Parts as a remote backend of PyG. It needs the extra `pyg`, and none of PyG's compiled add-ons."""

from daskpart.training.pyg.loaders import link_loader, node_loader
from daskpart.training.pyg.sampling import Sampler
from daskpart.training.pyg.stores import FeatureStore, GraphStore

__all__ = ["FeatureStore", "GraphStore", "Sampler", "link_loader", "node_loader"]
