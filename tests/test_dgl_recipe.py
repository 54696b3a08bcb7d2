"""The manual's recipe for a DGLGraph, run under DGL's own Python."""

import os
import subprocess
from pathlib import Path

import pytest
from frameworks import needs_dgl
from raw_graphs import run
from test_docs import blocks

PAGE = Path(__file__).parent.parent / "docs" / "moving-from-dgl.md"

pytestmark = needs_dgl


def save_with_recipe(graph_source, directory):
    (recipe,) = (block.code for block in blocks(PAGE) if "def save_dgl_graph" in block.code)
    script = f"import dgl, torch\n{graph_source}\n{recipe}"
    environment = os.environ | {"DGLBACKEND": "pytorch", "DGLDEFAULTDIR": str(directory)}
    command = [os.environ["DASKPART_DGL_PYTHON"], "-c", script]
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return directory / "graph"


def test_a_typed_graph_keeps_its_types_isolated_nodes_and_features(tmp_path):
    graph_source = """
edges = {("u", "r", "v"): ([2, 3], [0, 1]), ("v", "r/x", "v"): ([], []), ("v", "r", "u"): ([1], [1])}
g = dgl.heterograph(edges, {"u": 4, "v": 2, "w": 1})
g.edges["u", "r", "v"].data["w"] = torch.tensor([0.5, 1.5], requires_grad=True)
g.nodes["u"].data["x/y"] = torch.arange(8).reshape(4, 2)
"""
    actual = run(save_with_recipe(graph_source, tmp_path), tmp_path / "out")
    assert actual.rows(("u", "r", "v")) == [{"src": 2, "dst": 0, "w": 0.5}, {"src": 3, "dst": 1, "w": 1.5}]
    assert actual.rows(("v", "r", "u")) == [{"src": 1, "dst": 1}]
    assert actual.nodes["u"][3] == {"id": 3, "x/y": [6, 7]}
    assert {ntype: len(nodes) for ntype, nodes in actual.nodes.items()} == {"u": 4, "v": 2, "w": 1}


@pytest.mark.parametrize("id_type", ["int32", "int64"])
def test_a_graph_stored_as_csc_keeps_its_edge_order(tmp_path, id_type):
    graph_source = f"""
g = dgl.graph(([2, 0, 1], [1, 2, 0]), idtype=torch.{id_type}).formats("csc")
g.ndata["train_mask"] = torch.tensor([True, False, True])
"""
    actual = run(save_with_recipe(graph_source, tmp_path), tmp_path / "out")
    assert actual.pairs() == [(2, 1), (0, 2), (1, 0)]
    assert [node["train_mask"] for node in actual.nodes["_N"]] == [True, False, True]
