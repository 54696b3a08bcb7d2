"""The one mask rule, as balancing, the cache and the report apply it, and the options that select an assignment."""

import json

import numpy as np
import pytest
from support import part_bytes, run_cli

import daskpart
from daskpart import InputError
from daskpart.graph.masks import decode_mask

NODE_COUNT = 200
NODE_IDS = np.arange(NODE_COUNT)
# Two rings. Without a mask constraint, the minimum cut gives each part one ring.
RINGS = (NODE_IDS, NODE_IDS // 100 * 100 + (NODE_IDS + 1) % 100)
IN_FIRST_RING = NODE_IDS < 40


def partition_rings(output_directory, features, **options):
    daskpart.partition(RINGS, output_directory, 2, node_features=features, progress=False, **options)
    return daskpart.report(output_directory)


@pytest.mark.parametrize("values", [[True, False], np.uint8([[1], [0]]), np.float16([1, 0]), [1, np.nan]])
def test_decode_mask_accepts_zero_one_and_nan(values):
    assert decode_mask(np.array(values), "'m'").tolist() == [True, False]


@pytest.mark.parametrize("values", [[0, 2], [-1, 0], [0.5, 1], [np.inf], [[0, 1]], ["1"], np.array([1], "M8[s]")])
def test_decode_mask_refuses_other_values_and_types(values):
    with pytest.raises(InputError, match=r"^'m' .* either 0 or 1\. Hint\.$"):
        decode_mask(np.array(values), "'m'", "Hint.")


def test_an_upper_case_mask_in_a_text_table_is_balanced(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\nw,x\ny,z\n")
    (tmp_path / "nodes.csv").write_text("ID,TRAIN_MASK\nw,true\nx,true\ny,false\nz,false\n")
    flags = ["--parts", 2, "--node-table", tmp_path / "nodes.csv"]
    assert run_cli("partition", tmp_path / "edges.csv", tmp_path / "out", *flags).exit_code == 0
    assert daskpart.report(tmp_path / "out").column("train_nodes") == [1, 1]


@pytest.mark.parametrize("options", [{}, {"balance": "nodes,mask:train_mask,mask:TRAIN-MASK"}])
def test_a_float_mask_in_another_spelling_is_balanced_reported_and_cached(tmp_path, options):
    options = {**options, "cache_ratio": 0.05}
    report = partition_rings(tmp_path / "float", {"TrainMask": np.where(IN_FIRST_RING, 1, np.nan)}, **options)
    assert report.column("train_nodes") == [20, 20]
    assert [balance.name for balance in report.balance if balance.mask] == ["TrainMask"]
    partition_rings(tmp_path / "bool", {"train_mask": IN_FIRST_RING}, **options)
    actual, expected = (part_bytes(tmp_path / name) for name in ("float", "bool"))
    assert actual["part0/cache_ids.npy"] == expected["part0/cache_ids.npy"]


def test_each_split_of_a_mask_matrix_is_balanced(tmp_path):
    report = partition_rings(tmp_path / "out", {"train_mask": np.column_stack([IN_FIRST_RING, NODE_IDS >= 180])})
    counts = {balance.name: balance.counts for balance in report.balance if balance.mask}
    assert counts == {"train_mask[0]": [20, 20], "train_mask[1]": [10, 10]}
    assert report.column("train_nodes") == [20, 20]


@pytest.mark.parametrize(
    "mask",
    [np.where(IN_FIRST_RING, "yes", "no"), ["True", None] * 100, NODE_IDS % 3, np.ones((NODE_COUNT, 2, 2), bool)],
    ids=["text", "text with nulls", "split codes", "three dimensions"],
)
def test_a_train_mask_that_cannot_be_balanced_is_refused(tmp_path, mask):
    with pytest.raises(InputError, match=r"Cannot balance 'Train_Mask'.* --balance nodes,edges"):
        partition_rings(tmp_path / "out", {"Train_Mask": mask})
    report = partition_rings(tmp_path / "out", {"Train_Mask": mask}, balance="nodes,edges")
    assert report.column("train_nodes") == [None, None]


@pytest.mark.parametrize("options", [{"balance": "mask:size"}, {"cache_ratio": 0.1, "cache_mask": "size"}])
def test_a_column_of_sizes_is_not_a_mask(tmp_path, options):
    with pytest.raises(InputError, match=r"'size'.* has the value \d+, but a mask is"):
        partition_rings(tmp_path / "out", {"size": NODE_IDS}, **options)


def test_an_edge_column_of_sizes_is_not_a_mask():
    with pytest.raises(InputError, match="has the value 2"):
        daskpart.assign(RINGS, 2, edge_features={"size": NODE_IDS}, balance="mask:size")


def test_a_seed_without_effect_is_refused(tmp_path):
    np.save(tmp_path / "edges.npy", np.column_stack(RINGS))
    command = ["assign", tmp_path / "edges.npy", tmp_path / "owners", "--parts", 2, "--method", "range"]
    result = run_cli(*command, "--seed", 3)
    assert (result.exit_code, "Leave out --seed" in result.stderr) == (2, True)
    assert run_cli(*command).exit_code == 0
    # Scripts pass one set of options to both assign and dispatch.
    assert daskpart.dispatch(RINGS, tmp_path / "owners", tmp_path / "out", seed=3).num_parts == 2
    assert daskpart.assign(RINGS, assignment=tmp_path / "owners", trainers_per_part=2, seed=3).options["seed"] == 3


@pytest.mark.parametrize("method", ["mincut", "random"])
def test_numpy_integers_are_accepted_as_options(tmp_path, method):
    options = {"parts": 3, "seed": 7, "trainers_per_part": 2, "cache_batch_size": 8}
    for name, convert in (("python", int), ("numpy", np.int8)):
        converted = {option: convert(value) for option, value in options.items()}
        features = {"x": NODE_IDS}
        daskpart.partition(RINGS, tmp_path / name, method=method, node_features=features, cache_ratio=1, **converted)
    assert part_bytes(tmp_path / "numpy") == part_bytes(tmp_path / "python")
    daskpart.assign(RINGS, np.int64(2), tmp_path / "owners", method=method, seed=np.uint64(7))
    assert json.loads((tmp_path / "owners/partition_meta.json").read_text())["num_parts"] == 2
    assert daskpart.chunk_graph(RINGS, tmp_path / "chunks", np.int64(2)) == str(tmp_path / "chunks")
