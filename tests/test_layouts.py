"""Directories, configuration files and PyG objects that hold more than daskpart would read."""

import json

import numpy as np
import pytest
import torch
from raw_graphs import run
from support import run_cli
from torch_geometric.data import Data, HeteroData

import daskpart
from daskpart import InputError

EDGES, NODES = "src,dst\n1,2\n2,3\n", "id,age\n3,30\n2,20\n1,10\n9,90\n"


def write_files(directory, contents):
    for name, content in contents.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else np.save(path, content)
    return directory


@pytest.mark.parametrize(
    ("edge_name", "other_name", "pattern"),
    [
        ("net_edges.csv", "net_labels.csv", ""),
        ("net_edges.csv", "net_labels.csv", "*.csv"),
        ("mail.txt", "mail-departments.txt", ""),
        ("e.csv", "y.csv", ""),
        ("graph/0.csv", "classes/0.csv", ""),
        ("user__knows__user.csv", "user__buys__item.csv", ""),
    ],
)
def test_different_tables_are_not_concatenated(tmp_path, edge_name, other_name, pattern):
    directory = write_files(tmp_path / "g", {edge_name: "1,2\n2,3\n", other_name: "1,7\n2,7\n"})
    with pytest.raises(InputError, match=r"suggest different tables\. Give the edge file"):
        daskpart.read_graph(directory / pattern)
    assert run(directory / edge_name, tmp_path / "out").pairs() == [(1, 2), (2, 3)]
    (source := directory / "_g.toml").write_text(f"[[edges]]\npath = {json.dumps([edge_name, other_name])}")
    assert len(run(source, tmp_path / "out").pairs()) == 4


@pytest.mark.parametrize(
    ("names", "header", "pattern"),
    [
        (["part-00000-3fa85f64-beef-c000.csv", "part-00001-0c1d2e3f-face-c000.csv"], "", ""),
        (["xaa", "xab"], "", ""),
        (["a.csv", "b.csv"], "", ""),
        (["shard_1f.csv", "shard_ff.csv"], "", ""),
        (["uk.csv", "us.csv"], "", ""),
        (["train.txt", "valid.txt"], "", ""),
        (["edges_2024-01.csv", "edges_february.csv"], "", ""),
        (["region=east/0.csv", "region=west/0.csv"], "", ""),
        (["east.csv", "west.csv"], "src,dst\n", ""),
        (["east.csv", "west.csv"], "", "*.csv"),
    ],
)
def test_shards_of_one_table_are_concatenated(tmp_path, names, header, pattern):
    directory = write_files(tmp_path / "g", {names[0]: f"{header}1,2\n", names[1]: f"{header}2,3\n"})
    assert run(directory / pattern, tmp_path / "out").pairs() == [(1, 2), (2, 3)]


def test_a_node_table_is_not_a_continuation_of_the_edges(tmp_path):
    directory = write_files(tmp_path / "g", {"e.csv": "src,dst\na,b\n", "n.csv": "id,city\na,x\nb,y\n"})
    with pytest.raises(InputError, match=r"n\.csv"):
        daskpart.read_graph(directory)
    assert run(directory / "e.csv", tmp_path / "out", node_table=directory / "n.csv").ids() == ["a", "b"]


@pytest.mark.parametrize("name", ["vertices.csv", "Vertices/part-0.csv", "node.csv"])
def test_vertices_are_the_node_table(tmp_path, name):
    graph = run(write_files(tmp_path / "g", {"edges.csv": EDGES, name: NODES}), tmp_path / "out")
    assert graph.nodes["_N"] == [{"id": node, "age": 10 * node} for node in (3, 2, 1, 9)]


@pytest.mark.parametrize("name", ["airfields.csv", "users/part-0.csv", "features.csv"])
def test_another_table_beside_the_edges_may_be_the_nodes(tmp_path, name):
    directory = write_files(tmp_path / "g", {"edges.csv": EDGES, name: NODES})
    result = run_cli("partition", directory, tmp_path / "out", "--parts", 2)
    assert result.exit_code == 2 and "--node-table" in result.stderr
    assert run(directory, tmp_path / "out", node_table=directory / name).ids() == [3, 2, 1, 9]


@pytest.mark.parametrize("name", ["labels.csv", "test_edges.csv", "node_feat.npy"])
def test_graph_data_beside_both_tables_is_not_dropped(tmp_path, name):
    content = np.ones(4) if name.endswith(".npy") else EDGES
    directory = write_files(tmp_path / "g", {"edges.csv": EDGES, "nodes.csv": NODES, name: content})
    with pytest.raises(InputError, match=f"{name} may be part of the graph.*prefix its name with '_'"):
        daskpart.read_graph(directory)
    (directory / name).rename(directory / f"_{name}")
    assert run(directory, tmp_path / "out").ids() == [3, 2, 1, 9]


def test_unrelated_files_and_outputs_beside_the_edges_are_accepted(tmp_path):
    directory = write_files(
        tmp_path / "g", {"edges.csv": EDGES, "NOTICE.txt": "x", "stats.csv": "x", "x.npy": np.ones(3)}
    )
    for _ in range(2):
        options = {"method": "random", "overwrite": True, "node_features": {"x": directory / "x.npy"}}
        assert "not read: 'stats.csv'" in str(daskpart.partition(directory, directory / "train", 1, **options))


@pytest.mark.parametrize(("ntype", "table"), [("user", "users"), ("company", "Companies"), ("users", "user")])
def test_a_node_table_may_be_named_in_the_plural(tmp_path, ntype, table):
    contents = {f"edges/{ntype}__has__license.csv": EDGES, f"nodes/{table}.csv": NODES, "nodes/license.csv": NODES}
    graph = run(write_files(tmp_path / "g", contents), tmp_path / "out")
    assert {name: graph.ids(name) for name in graph.nodes} == {ntype: [3, 2, 1, 9], "license": [3, 2, 1, 9]}


def test_a_node_table_that_no_edge_type_uses_is_rejected(tmp_path):
    directory = write_files(tmp_path / "g", {"edges/user__knows__user.csv": EDGES, "nodes/customer.csv": NODES})
    with pytest.raises(InputError, match=r"\['customer'\], and \['user'\] have no table. Rename"):
        daskpart.read_graph(directory)
    (directory / "nodes/customer.csv").rename(directory / "nodes/user.csv")
    assert run(directory, tmp_path / "out").ids("user") == [3, 2, 1, 9]
    with pytest.raises(InputError, match="Use one type name for both"):
        daskpart.read_graph({"nodes": {"users": 5}, "edges": {("user", "knows", "user"): ([1], [2])}})


GCONSTRUCT = {"nodes": [{"node_id_col": "id", "files": ["n.csv"]}], "edges": [{"files": ["e.csv"]}]}
LAYOUTS = {
    "OGB": ({"raw/edge.csv": "0,1\n", "raw/num-node-list.csv": "4\n"}, ["", "raw"]),
    "IGB": ({"processed/a__r__a/edge_index.npy": np.zeros((3, 2), int)}, ["", "processed"]),
    "GraphBolt": ({"edges.csv": "0,1\n", "metadata.yaml": "dataset_name: g\ngraph:\n"}, ["", "metadata.yaml"]),
    "CSVDataset": ({"edges.csv": EDGES, "meta.yaml": "dataset_name: g\nedge_data:\n"}, [""]),
    "gconstruct": ({"e.csv": EDGES, "graph.json": json.dumps(GCONSTRUCT)}, ["", "graph.json"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unsupported_layouts_are_rejected_by_name(tmp_path, layout):
    contents, sources = LAYOUTS[layout]
    directory = write_files(tmp_path / "g", contents)
    for source in sources:
        with pytest.raises(InputError, match=f"{layout}.* Give its edge file"):
            daskpart.read_graph(directory / source)
    assert run(directory / next(iter(contents)), tmp_path / "out", num_nodes=4).ids() == [0, 1, 2, 3]


def test_pyg_arrays_that_no_part_can_hold_are_rejected(tmp_path):
    data = Data(num_nodes=4, edge_index=torch.tensor([[0], [1]]), train_idx=torch.tensor([0, 2]), num_classes=3)
    with pytest.raises(InputError, match=r"'train_idx' has the shape \(2,\).* or delete it"):
        daskpart.read_graph(data)
    del data.train_idx
    assert "not read: 'num_classes'" in str(daskpart.partition(data, tmp_path / "out", 1, method="random"))
    typed = HeteroData(a={"x": torch.ones(2)}, b={"num_nodes": 3, "x": torch.ones(7)})
    typed["a", "r", "b"].edge_index = torch.tensor([[0], [2]])
    with pytest.raises(InputError, match=r"'x' has the shape \(7,\)"):
        daskpart.read_graph(typed)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.toml", "name = " + "[" * 5000 + "]" * 5000),
        ("g.toml", "name = " + "{a = " * 5000 + "1" + "}" * 5000),
        ("g.toml", "name" + ".a" * 3000 + ' = 1\n[[edges]]\npath = "e.csv"'),
        ("g.toml", '[[edges]]\npath = "e.csv"\nsrc_column' + ".a" * 900 + " = 1"),
        ("g.toml", "name = " + "9" * 5000),
        ("g.json", "[" * 10**6),
    ],
    ids=["arrays", "inline tables", "dotted keys", "option", "long integer", "JSON"],
)
def test_deeply_nested_configuration_gets_one_message(tmp_path, name, content):
    write_files(tmp_path, {name: content, "e.csv": EDGES})
    result = run_cli("partition", tmp_path / name, tmp_path / "out", "--parts", 2)
    assert result.exit_code == 2 and name in result.stderr and len(result.stderr) < 500
