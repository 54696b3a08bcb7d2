"""Loads outputs with GLT's own reader and pickles what it returns, as NumPy arrays: JOBS RESULT.

The reader is plain Python. GLT's compiled sampler, which needs a CUDA build of torch, is kept from loading.
"""

import json
import os
import pickle
import sys
import types
from pathlib import Path

import torch

package = types.ModuleType("graphlearn_torch")
package.__path__ = [str(Path(os.environ["DASKPART_GLT_PATH"]) / "graphlearn_torch")]
sys.modules |= {"graphlearn_torch": package, "torch_sparse": types.ModuleType("torch_sparse")}

from graphlearn_torch.partition import cat_feature_cache, load_partition  # noqa: E402


def plain(value):
    if isinstance(value, torch.Tensor):
        return value.numpy()
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, tuple) else value


def read_part(folder, part):
    _, _, graph, node_feat, edge_feat, node_pb, edge_pb = load_partition(folder, part)
    for features, book in ((node_feat, node_pb), (edge_feat, edge_pb)):  # The next step of `DistDataset.load`.
        for key, data in features.items() if isinstance(features, dict) else [(None, features)]:
            if data is not None:
                cat_feature_cache(part, data, book if key is None else book[key])
    return plain(
        {"graph": graph, "node_feat": node_feat, "edge_feat": edge_feat, "node_pb": node_pb, "edge_pb": edge_pb}
    )


if __name__ == "__main__":
    folders = json.loads(Path(sys.argv[1]).read_text())
    results = [[read_part(folder, part) for part in range(load_partition(folder, 0)[0])] for folder in folders]
    Path(sys.argv[2]).write_bytes(pickle.dumps(results))
