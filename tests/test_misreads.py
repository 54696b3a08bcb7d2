"""Python objects and folders that are easily taken for another graph than was meant."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from raw_graphs import run
from torch_geometric.data import Data

import daskpart
from daskpart import InputError

RATINGS = pd.DataFrame({"user": [1, 2], "friend": [3, 1], "stars": [5, 4], "seen": [7, 8]})
RING = pd.DataFrame({"src": [0, 1, 2], "dst": [1, 2, 0]})


@pytest.fixture
def read(tmp_path):
    return lambda source, **options: run(source, tmp_path / "out", 1, **options)


def test_an_edge_frame_keeps_its_ends_wherever_pandas_puts_them(read):
    for frame in (RATINGS.set_index(["user", "friend"]), RATINGS.reset_index(), RATINGS.iloc[:, :2].set_index("user")):
        assert read(frame).pairs() == [(1, 3), (2, 1)]
    with pytest.raises(InputError, match=r"its index 'user' .* --src-column user --dst-column friend"):
        read(RATINGS.set_index("user"))
    assert read(RATINGS.set_index("user"), src_column="user").pairs() == [(1, 3), (2, 1)]


def test_an_unnamed_index_of_labels_is_kept(read):
    assert [row["__index_level_0__"] for row in read(RING.set_axis(list("abc"))).rows()] == list("abc")


def test_a_range_index_from_one_holds_the_node_ids(read, tmp_path):
    nodes = pd.DataFrame({"x": [0.5, 1.5, 2.5]}, index=range(1, 4))
    nodes.to_parquet(tmp_path / "nodes.parquet")
    for table in (nodes, tmp_path / "nodes.parquet", dd.from_pandas(nodes, npartitions=2)):
        assert read(([1], [2]), node_table=table).nodes["_N"] == [{"id": i, "x": i - 0.5} for i in (1, 2, 3)]


def test_two_lists_are_sources_and_destinations(read):
    assert read([[0, 1, 2], [1, 2, 3]]).pairs() == [(0, 1), (1, 2), (2, 3)]


def test_a_npy_file_may_hold_strings(read, tmp_path):
    np.save(tmp_path / "edges.npy", [["007", "7"], ["7", "é"], ["é", "7"]])
    np.save(tmp_path / "nodes.npy", ["é", "7", "007"])
    found = read(tmp_path / "edges.npy", node_table=tmp_path / "nodes.npy")
    assert found.ids() == ["é", "7", "007"] and found.pairs() == [("007", "7"), ("7", "é"), ("é", "7")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("a", "likes", "b"), ("b", "likes", "c")], "a list of pairs"),
        (["ab", 3], "a list of pairs"),
        ({"src": [0], "dst": [1], "label": np.ma.array([1], mask=[True])}, "'label' has masked values"),
        (Data(num_nodes=4, edge_index=torch.tensor([[0, 1], [1, 2], [2, 3]])), r"is \(3, 2\), not \(2, edges\)"),
    ],
)
def test_what_would_lose_data_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        daskpart.read_graph(source)


def test_a_sparse_matrix_is_not_a_list_of_pairs():
    with pytest.raises(InputError, match="sparse matrix"):
        daskpart.read_graph(pytest.importorskip("scipy.sparse").csr_matrix([[0, 1], [1, 0]]))


def test_a_hive_folder_of_booleans_is_a_mask(read, tmp_path):
    RING.assign(train=[False, True, True]).to_parquet(tmp_path / "edges", partition_cols=["train"])
    assert [row["train"] for row in read(tmp_path / "edges").rows()] == [False, True, True]


def test_owners_reach_the_nodes_that_they_name():
    for owners in (
        pd.DataFrame({"part": [0, 0, 1]}, index=[1, 2, 0]),
        pd.DataFrame({"part": [1, 0, 0]}).iloc[::-1],
        pd.DataFrame({"score": [0.1, 0.2, 0.3], "part": [1, 0, 0]}),
        {2: 0, 1: 0, 0: 1},
        np.array([[1], [0], [0]]),
    ):
        assert daskpart.assign(RING, assignment=owners)["_N"].tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="part -1, but there are at most"):
        daskpart.assign(RING, assignment=[0, -1, 1])


def test_results_may_be_tables(tmp_path):
    daskpart.dispatch(RING, [1, 0, 0], out := tmp_path / "out")
    values = [pd.DataFrame({"y": [11, 12]}), pa.table({"y": [10]})]
    restored = pq.read_table(daskpart.restore(out, values, tmp_path / "y.parquet"))
    assert restored.to_pydict() == {"id": [0, 1, 2], "y": [10, 11, 12]}
    with pytest.raises(InputError, match="would hold Parquet"):
        daskpart.restore(out, values, tmp_path / "y.csv")
    with pytest.raises(InputError, match="a list or an array, not set"):
        daskpart.to_global_ids(out, {1, 2})
