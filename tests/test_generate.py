import numpy as np
import pyarrow.parquet as pq
from support import run_cli

import daskpart


def read(folder, name):
    return pq.read_table(sorted((folder / name).glob("*.parquet")))


def test_the_graph_has_the_promised_shape_however_it_is_chunked(tmp_path):
    sizes = "--num-nodes", 50_000, "--num-edges", 500_000, "--feature-dim", 4, "--classes", 1000
    for name, flags in {"a": ["--chunks", 3], "b": ["--workers", 1], "seeded": ["--seed", 1]}.items():
        assert run_cli("generate", tmp_path / name, *sizes, *flags).exit_code == 0
    for array in ("edges", "feat", "label", "train_mask"):
        first, second, seeded = (read(tmp_path / name, array) for name in ("a", "b", "seeded"))
        assert first.equals(second) and not first.equals(seeded)
    src, dst = (column.to_numpy() for column in read(tmp_path / "a", "edges").columns)
    community = read(tmp_path / "a", "label")["label"].to_numpy()  # There are more classes than communities.
    assert abs((community[src] != community[dst]).mean() - 0.2) < 0.01
    assert np.bincount(community)[:-1].min() >= 500 and np.bincount(community).max() <= 1000
    assert np.bincount(dst).max() > 100 * np.median(np.bincount(dst))
    assert (community[1:] == community[:-1]).mean() < 0.05
    part = daskpart.load_partition(daskpart.partition(tmp_path / "a", tmp_path / "out", 2, method="range"), 0)
    shapes = {name: tuple(rows.shape) for name, rows in part.node_feats["_N"].items()}
    assert shapes == {"feat": (25_000, 4), "label": (25_000,), "train_mask": (25_000,)}


def test_a_uniform_graph_has_no_hubs(tmp_path):
    daskpart.generate(tmp_path, 1000, 100_000, uniform=True, feature_dim=0)
    degrees = np.bincount(read(tmp_path, "edges")["dst"].to_numpy(), minlength=1000)
    assert degrees.min() > 55 and degrees.max() < 145
