"""What GLT's own reader finds in our `glt` output."""

import json
import os

import numpy as np
import pytest
import torch
from frameworks import labelled, needs, needs_glt, run_peer
from reference import ETYPE, Example, homogeneous
from support import run_cli

import daskpart
from daskpart.formats import glt
from daskpart.runtime import plan

SPARSE = Example(
    {"a": 7, "b": 2}, {("a", "r", "a"): np.array([[0, 1], [5, 6], [2, 3]]), ("a", "s", "b"): np.array([[4, 1]])}
)
# name -> (graph, options, the feature that each type's matrix holds)
TYPED_MATRICES = {"paper": "x", "author": "x", **dict.fromkeys(labelled().edges, "code")}
NODE_MATRICES = {"paper": "x", "author": "x"}
CASES = {
    "typed": (labelled(), {"feature_matrix": "code"}, TYPED_MATRICES),
    "typed csc": (labelled(), {"graph_formats": "csc"}, NODE_MATRICES),
    "typed in-edges": (labelled(), {"halo_out_edges": False}, NODE_MATRICES),
    "plain": (labelled(False), {}, {"_N": "x"}),
    "plain csc": (labelled(False), {"graph_formats": "csc", "feature_matrix": "weight"}, {"_N": "x", ETYPE: "weight"}),
    "sparse": (SPARSE, {}, {}),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    root, owners = tmp_path_factory.mktemp("glt"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_MAX_BATCH_BYTES", 1024)
        patch.setattr(plan, "_MAX_SORT_BYTES", 2048)
        patch.setattr(glt, "_CHUNK_BYTES", 500)
        for name, (example, options, _) in CASES.items():
            source = example.write(root / f"source of {name}")
            owners[name] = daskpart.assign(source, 3, method="random")
            daskpart.dispatch(source, owners[name], root / name, format="glt", **options)
    results = run_peer("glt_read", [root / name for name in CASES])
    return {name: (parts, owners[name], root / name) for name, parts in zip(CASES, results, strict=True)}


def of_type(value, name):
    return value if name in ("_N", ETYPE) or value is None else value.get(name)


@needs_glt
@pytest.mark.parametrize("name", CASES)
def test_the_reader_finds_the_source_under_its_own_ids(loaded, name):
    (example, options, matrices), (parts, owners, _) = CASES[name], loaded[name]
    edge_owners = {etype: owners[etype[2]][pairs[:, 1]] for etype, pairs in example.edges.items()}
    for number, part in enumerate(parts):
        for kind, books, features in (("node", owners, example.node_feats), ("edge", edge_owners, example.edge_feats)):
            for key, book in books.items():
                np.testing.assert_array_equal(of_type(part[f"{kind}_pb"], key), book)
                matrix = of_type(part[f"{kind}_feat"], key)
                assert (matrix is not None) == (key in matrices)
                if matrix is not None:
                    np.testing.assert_array_equal(matrix["ids"], np.flatnonzero(book == number), strict=True)
                    expected = features[key][matrices[key]][matrix["ids"]]
                    np.testing.assert_array_equal(matrix["feats"], expected.reshape(len(expected), -1), strict=True)
        for etype, pairs in example.edges.items():
            graph = of_type(part["graph"], etype)
            rows, cols = graph["edge_index"]
            if name.endswith(("csc", "sparse")):
                assert len(cols) > example.num_nodes[etype[2]]
                cols = np.repeat(np.arange(len(cols) - 1), np.diff(cols))
            is_out_edge = (owners[etype[0]][pairs[:, 0]] == number) & options.get("halo_out_edges", True)
            expected_ids = np.flatnonzero((edge_owners[etype] == number) | is_out_edge)
            assert sorted(graph["eids"].tolist()) == expected_ids.tolist()
            np.testing.assert_array_equal(np.column_stack((rows, cols)), pairs[graph["eids"]], strict=True)
            weight = example.edge_feats.get(etype, {}).get("weight")
            np.testing.assert_array_equal(
                graph["weights"], None if weight is None else weight[graph["eids"]].astype("f4")
            )


@needs_glt
def test_other_features_are_whole_tensors_in_input_order(loaded):
    for name, folder, ntype in (("typed", "node_data/paper", "paper"), ("plain", "node_data", "_N")):
        for feature in ("label", "train_mask"):
            found = torch.load(loaded[name][2] / folder / f"{feature}.pt", mmap=True).numpy()
            np.testing.assert_array_equal(found, CASES[name][0].node_feats[ntype][feature], strict=True)


def partition(tmp_path, example, *flags):
    source = example.write(tmp_path / "source") if not (tmp_path / "source").exists() else tmp_path / "source"
    return run_cli("partition", source, tmp_path / "out", "--parts", 2, "--method", "range", "--format", "glt", *flags)


def test_the_user_is_told_the_direction_and_layout(tmp_path):
    assert "edge_dir='in'" in (told := partition(tmp_path / "a", labelled()).stdout) and "input_layout='COO'" in told
    assert "each cut edge twice unless you write with --no-halo-out-edges" in told
    sparse = partition(tmp_path / "b", SPARSE, "--quiet")
    assert "input_layout='CSC'" in sparse.stdout and "input_layout='CSC'" in sparse.stderr
    refused = partition(tmp_path / "c", SPARSE, "--graph-formats", "coo")
    assert refused.exit_code == 2 and "--graph-formats csc" in refused.stderr


@needs_glt
def test_several_candidates_for_the_matrix_must_be_named_and_are_joined(tmp_path):
    text, image = np.arange(8, dtype="f4").reshape(4, 2), np.ones((4, 3), "f2")
    example = homogeneous(4, [(0, 1), (2, 3)], feat=text, x=image, label=np.ones((4, 9)))
    refused = partition(tmp_path, example)
    assert refused.exit_code == 2 and "several: feat, x. Name one with --feature-matrix" in refused.stderr
    assert partition(tmp_path, example, "--feature-matrix", "feat", "--feature-matrix", "_N/x").exit_code == 0
    (parts,) = run_peer("glt_read", [tmp_path / "out"])
    np.testing.assert_array_equal(parts[1]["node_feat"]["feats"], np.hstack([text, image])[2:], strict=True)


def test_a_csc_graph_is_never_taken_for_the_default_coo(tmp_path):
    """All 5 edges end in part 1, which makes the layout CSC. With 4 nodes there would be 5 pointers."""
    example = homogeneous(4, [(0, 2), (0, 3), (1, 2), (1, 3), (1, 3)])
    assert "input_layout='CSC'" in partition(tmp_path, example).stdout
    for part in ("part0", "part1"):
        rows, cols = (torch.load(tmp_path / "out" / part / "graph" / name) for name in ("rows.pt", "cols.pt"))
        assert (rows.tolist(), cols.tolist()) == ([0, 1, 0, 1, 1], [0, 0, 0, 2, 5, 5])


COLUMNS = {
    "is_fraud": np.arange(4) % 2 == 0,
    "rating": np.linspace(1, 5, 4),
    "genres": np.eye(4, dtype="f4"),
    "TRAIN_MASK": np.arange(4) < 3,
    "Y": np.arange(4),
    "edge_attr": np.arange(4),
}


def create_ring(kind, **features):
    example = homogeneous(4, [(0, 1), (1, 2), (2, 3), (3, 0)], **(features if kind == "node" else {}))
    example.edge_feats = {ETYPE: features if kind == "edge" else {}}
    return example


@pytest.mark.parametrize("kind", ["node", "edge"])
@pytest.mark.parametrize("name", COLUMNS)
def test_the_only_column_becomes_the_matrix_only_when_it_is_named(tmp_path, kind, name):
    example, out = create_ring(kind, **{name: COLUMNS[name]}), tmp_path / "out"
    result = partition(tmp_path, example, "--quiet")
    assert result.exit_code == 0 and not list(out.glob("part*/*_feat"))
    assert (f"/{name} as features" in result.stderr) == (name not in ("TRAIN_MASK", "Y"))
    np.testing.assert_array_equal(torch.load(out / f"{kind}_data" / f"{name}.pt"), COLUMNS[name], strict=True)
    assert partition(tmp_path, example, "--feature-matrix", name, "--overwrite").exit_code == 0
    assert (out / "part0" / f"{kind}_feat").exists() and not (out / f"{kind}_data").exists()


@pytest.mark.parametrize(("kind", "name"), [("node", "X"), ("node", "node_feat"), ("edge", "edge_attr")])
def test_a_usual_name_is_the_matrix_and_columns_beside_it_are_reported(tmp_path, kind, name):
    result = partition(tmp_path, create_ring(kind, age=np.arange(4), **{name: np.ones((4, 2))}), "--quiet")
    assert "/age as features" in result.stderr and (tmp_path / "out" / "part0" / f"{kind}_feat").exists()
    assert [path.name for path in (tmp_path / "out" / f"{kind}_data").iterdir()] == ["age.pt"]


def test_an_output_of_the_first_release_still_equals_its_source(tmp_path):
    """That release stored no out-edges, took the only column for the matrix, and recorded neither choice."""
    example, flags = create_ring("node", rating=COLUMNS["rating"]), ["--trainers-per-part", 2]
    flags += ["--no-halo-out-edges", "--feature-matrix", "rating", "--drop-feature", "trainer_id"]
    assert partition(tmp_path, example, *flags).exit_code == 0
    manifest = json.loads((path := tmp_path / "out" / "manifest.json").read_text())
    del manifest["options"]["output"]["halo_out_edges"], manifest["options"]["output"]["feature_matrix"]
    path.write_text(json.dumps(manifest))
    assert run_cli("verify", tmp_path / "out", "--source", tmp_path / "source").exit_code == 0
    other = create_ring("node", rating=COLUMNS["rating"], age=np.arange(4.0)).write(tmp_path / "other")
    assert run_cli("verify", tmp_path / "out", "--source", other).exit_code == 1


def run_sampler(out, layout, edge_dir, seed_type=None, labels=None):
    job = {"folder": out, "parts": 2, "layout": layout, "edge_dir": edge_dir, "seed_type": seed_type, "labels": labels}
    return run_peer("glt_sample", job, os.environ["DASKPART_GLT_PYTHON"])


@needs("DASKPART_GLT_PYTHON")
@pytest.mark.parametrize("edge_dir", [None, "in"])
@pytest.mark.parametrize("layout", ["coo", "csc"])
@pytest.mark.parametrize("ntype", ["paper", "_N"])
def test_glts_distributed_loader_returns_every_edge_feature_and_label(tmp_path, ntype, layout, edge_dir):
    """An `edge_dir` of None is GLT's default, which samples out-edges and reverses them."""
    example, out, seed_type = labelled(ntype == "paper"), tmp_path / "out", None if ntype == "_N" else ntype
    if seed_type:  # GLT raises KeyError when it samples a type that has no matrix.
        example.node_feats["venue"] = {"x": np.arange(example.num_nodes["venue"], dtype="f4").reshape(-1, 1)}
    options = {"graph_formats": layout, "feature_matrix": "code" if seed_type else "weight"}
    daskpart.partition(example.write(tmp_path / "source"), out, 2, method="random", format="glt", **options)
    labels = {ntype: out / "node_data" / ntype / "label.pt"} if seed_type else out / "node_data" / "label.pt"
    step = 1 if edge_dir == "in" else -1
    for batches in run_sampler(out, layout.upper(), edge_dir, seed_type, labels):
        for etype in (etype for etype in example.edges if etype[::step][2] == ntype):
            seen, (feature,), neighbor_type = [], example.edge_feats[etype].values(), etype[::step][0]
            batch_type = etype if neighbor_type == ntype or edge_dir else (neighbor_type, f"rev_{etype[1]}", ntype)
            for batch in batches:
                edges, sources, seeds = (
                    batch[key if seed_type else None] for key in (batch_type, neighbor_type, ntype)
                )
                pairs = np.column_stack(
                    (sources["node"][edges["edge_index"][0]], seeds["node"][edges["edge_index"][1]])
                )
                np.testing.assert_array_equal(pairs[:, ::step], example.edges[etype][edges["edge"]])
                np.testing.assert_array_equal(edges["edge_attr"].ravel(), feature[edges["edge"]].ravel())
                np.testing.assert_array_equal(sources["x"], example.node_feats[neighbor_type]["x"][sources["node"]])
                np.testing.assert_array_equal(
                    seeds["y"], example.node_feats[ntype]["label"][seeds["node"][: len(seeds["y"])]]
                )
                seen += edges["edge"].tolist()
            assert sorted(seen) == list(range(len(example.edges[etype])))


@needs("DASKPART_GLT_PYTHON")
def test_glts_default_layout_fails_to_load_parts_that_lack_an_edge_type(tmp_path):
    assert partition(tmp_path, SPARSE).exit_code == 0
    with pytest.raises(AssertionError, match=r"assert row\.numel\(\) == col\.numel\(\)"):
        run_sampler(tmp_path / "out", "COO", None, "a")
