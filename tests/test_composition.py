"""Graphs and assignments from what a Python program already holds."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
import torch
from raw_graphs import ETYPE, read_back, run
from reference import assert_partitioned, citations

import daskpart
from daskpart import InputError

PAIRS = np.array([[5, 1], [1, 9], [9, 9]])
FRAME = pd.DataFrame(PAIRS, columns=["src", "dst"])


def saved(folder, array):
    np.save(folder / "array.npy", array)
    return folder / "array.npy"


EDGES = {
    "pandas": lambda folder: FRAME,
    "Polars": lambda folder: pl.from_pandas(FRAME),
    "Arrow": lambda folder: pa.table(FRAME),
    "Dask": lambda folder: dd.from_pandas(FRAME, npartitions=2),
    "delayed": lambda folder: dask.delayed(lambda: FRAME)(),
    "rows": lambda folder: PAIRS,
    "edge_index": lambda folder: torch.from_numpy(PAIRS.T),
    "pair": lambda folder: (PAIRS[:, 0].astype(">i2"), FRAME.dst),
    "list": lambda folder: PAIRS.tolist(),
    "dict": lambda folder: {"to": PAIRS[:, 1], "from": PAIRS[:, 0]},
    "memory map": lambda folder: np.load(saved(folder, PAIRS), mmap_mode="r"),
    "npy": lambda folder: saved(folder, PAIRS),
    "npy by columns": lambda folder: saved(folder, PAIRS.T.copy()),
}


@pytest.mark.parametrize("kind", EDGES)
def test_edges_in_any_container(tmp_path, kind):
    assert run(EDGES[kind](tmp_path), tmp_path / "out").rows() == FRAME.to_dict("records")


@pytest.mark.parametrize("on_cluster", [False, True])
def test_typed_arrays_equal_the_reference(tmp_path, on_cluster, request):
    example = citations()
    options = {"scheduler": request.getfixturevalue("scheduler")} if on_cluster else {}
    edges = {e: {"src": p[:, 0], "dst": p[:, 1], **example.edge_feats[e]} for e, p in example.edges.items()}
    features = {**example.node_feats, "author": {"x": saved(tmp_path, example.node_feats["author"]["x"])}}
    graph = daskpart.read_graph({"nodes": example.num_nodes, "edges": edges}, node_features=features)
    owners = {ntype: np.arange(count) % 3 for ntype, count in example.num_nodes.items()}
    assert_partitioned(daskpart.dispatch(graph, owners, tmp_path / "out", **options), example, owners)
    daskpart.verify(tmp_path / "out", graph)


def test_a_memory_map_does_not_stay_resident(tmp_path):
    features = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (50_000, 512))
    daskpart.partition(
        ([0], [1]), tmp_path / "out", 2, method="random", num_nodes=50_000, node_features={"x": features}
    )
    assert sum(m.rss for m in psutil.Process().memory_maps() if m.path.endswith("x.npy")) < features.nbytes / 10


@pytest.mark.parametrize("how", ["threads", "cluster", "delayed"])
def test_a_dask_frame_is_computed_once_where_it_lives(tmp_path, how, request):
    (calls := tmp_path / "calls").mkdir()

    def load(number):
        (calls / f"{number}-{os.getpid()}-{os.urandom(4).hex()}").touch()
        return pd.DataFrame({"src": [f"u{number}", "hub"], "dst": ["hub", f"u{number}"], "w": [number, 1]})

    edges = dd.from_map(load, range(4), meta={"src": str, "dst": str, "w": int})
    nodes = edges.groupby("src").w.sum().to_frame()
    graph, options = daskpart.read_graph(edges, node_table=nodes), {"scratch": tmp_path / "scratch"}
    if how == "cluster":
        options["scheduler"] = request.getfixturevalue("scheduler")
    if how == "delayed":
        job = daskpart.partition(graph, tmp_path / "out", 2, method="random", compute=False, **options)
        assert not list(calls.iterdir())
        job.compute(scheduler="threads")
        del job
    else:
        daskpart.dispatch(graph, daskpart.assign(graph, 2, method="random", **options), tmp_path / "out", **options)
    made = [path.name.split("-") for path in sorted(calls.iterdir())]
    assert [number for number, *_ in made] == list("0123")
    assert (str(os.getpid()) in {pid for _, pid, _ in made}) == (how != "cluster")
    found = read_back(tmp_path / "out")
    assert {row["id"]: row["w"] for row in found.nodes["_N"]} == {"hub": 4, "u0": 0, "u1": 1, "u2": 2, "u3": 3}
    assert found.pairs()[2:4] == [("u1", "hub"), ("hub", "u1")]
    del graph
    gc.collect()
    assert not list((tmp_path / "scratch").iterdir())


def test_pyg(tmp_path):
    pyg = pytest.importorskip("torch_geometric.data")
    example, typed = citations(), pyg.HeteroData()
    for ntype, count in example.num_nodes.items():
        typed[ntype].num_nodes = count
        for name, values in example.node_feats.get(ntype, {}).items():
            typed[ntype][name] = torch.from_numpy(values)
    for etype, pairs in example.edges.items():
        typed[etype].edge_index = torch.from_numpy(pairs.T)
        typed[etype].code = torch.from_numpy(example.edge_feats[etype]["code"])
    assert_partitioned(daskpart.partition(typed, tmp_path / "typed", 3, method="random"), example)
    x, edge_index = torch.eye(3, requires_grad=True), torch.tensor([[0, 1], [2, 0]])
    found = run(pyg.Data(x, edge_index, torch.tensor([7, 8]), name=list("abc"), classes=4), tmp_path / "out")
    assert found.nodes["_N"][1] == {"id": 1, "x": [0, 1, 0], "name": "b"}
    assert found.rows() == [{"src": 0, "dst": 2, "edge_attr": 7}, {"src": 1, "dst": 0, "edge_attr": 8}]
    assert "not read: 'classes'" in daskpart.verify(tmp_path / "out").input_description


def owners_file(folder):
    (folder / "owners.csv").write_text("node,partition\nc,2\na,1\nb,0\n")
    return folder / "owners.csv"


OWNERS = {
    "array": lambda folder: np.uint8([1, 0, 2]),
    "list": lambda folder: [1, 0, 2],
    "tensor": lambda folder: {"_N": torch.tensor([1, 0, 2])},
    "npy": lambda folder: saved(folder, [1, 0, 2]),
    "series": lambda folder: pd.Series({"b": 0, "c": 2, "a": 1}),
    "table": lambda folder: pa.table({"part": [2, 1, 0], "name": ["c", "a", "b"]}),
    "Dask": lambda folder: dd.from_pandas(pd.DataFrame({"id": list("cab"), "cluster": [2, 1, 0]}), npartitions=2),
    "file": owners_file,
}
TRIANGLE = (["a", "b", "c"], ["b", "c", "a"])


@pytest.mark.parametrize("kind", OWNERS)
def test_the_users_own_assignment(tmp_path, kind):
    daskpart.dispatch(TRIANGLE, OWNERS[kind](tmp_path), tmp_path / "out")
    parts = [daskpart.load_partition(tmp_path / "out", part, "numpy") for part in range(3)]
    assert [part.raw_ids().to_pylist() for part in parts] == [["b"], ["a"], ["c"]]
    assert parts[0].orig_eids[ETYPE].tolist() == [0]


@pytest.mark.parametrize(
    ("owners", "message"),
    [
        ([0, 1], "has 2 owners, but the node type '_N' has 3 nodes"),
        ([0, 1, 2], "row 2: .* part 2, but there are 2 parts"),
        ([0, -1, 1], "row 1: .* part -1"),
        ([0.0, 1.0, 1.5], "parts are integers"),
        ({"id": ["a", "c"], "part": [0, 1]}, "The first without one is 'b'"),
        ({"id": ["a", "b", "a"], "part": [0, 1, 1]}, "row 2: the node 'a' has an owner already"),
        ({"id": ["a", "b", "z"], "part": [0, 1, 1]}, "row 2: 'z' is not a node"),
    ],
)
def test_a_bad_assignment(tmp_path, owners, message):
    with pytest.raises(InputError, match=message):
        daskpart.dispatch(TRIANGLE, owners, tmp_path / "out", parts=2)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"edges": dask.delayed(FRAME)}, {}, "a Delayed inside a dict"),
        (7, {}, "must be a path, a DataFrame"),
        (np.zeros((3, 3), int), {}, r"edges are \(edges, 2\)"),
        (np.array([[0, 1], [2, 3]]), {}, "rows or columns"),
        (([0, 1], [0]), {}, "'dst' has 1 rows, where 2 belong"),
        (pd.DataFrame({"src": [1, "a"], "dst": [1, 2]}), {}, "Give each column one type"),
        (TRIANGLE, {"node_features": {"x": np.zeros(2)}}, "'x' has 2 rows, where 3 belong"),
        (TRIANGLE, {"node_features": {"user": {"x": np.zeros(3)}}}, "has 'user', but the node types are"),
    ],
)
def test_bad_objects(tmp_path, source, options, message):
    with pytest.raises(InputError, match=message):
        run(source, tmp_path / "out", **options)


@pytest.mark.parametrize("name", ["edge_list_to_parts.py", "dask_feature_pipeline.py"])
def test_recipes_run(tmp_path, name):
    script = Path(__file__).parents[1] / "workflows" / name
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert daskpart.verify(tmp_path / "parts").num_edges > 1000
