"""Results back under raw IDs, and raw IDs to global IDs."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from support import run_cli

import daskpart
from daskpart import InputError
from daskpart.training import PartitionedGraph

BUYS, KNOWS = ("user", "buys", "item"), ("user", "knows", "user")
USERS = [f"user-{i * 37 % 90}" for i in range(90)]
ITEMS = [2**64 - 1 - i * 10**9 for i in range(2)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Every row's feature `row` is its input ID. One purchase is dangling, and some parts own no item."""
    rng, out = np.random.default_rng(0), tmp_path_factory.mktemp("shop") / "out"
    nodes = {"user": {"id": USERS, "row": np.arange(90)}, "item": {"id": np.uint64(ITEMS), "row": np.arange(2)}}
    edges = {
        KNOWS: {"src": rng.choice(USERS, 200), "dst": rng.choice(USERS, 200), "row": np.arange(200)},
        BUYS: {"src": ["nobody", *rng.choice(USERS, 99)], "dst": rng.choice(np.uint64(ITEMS), 100), "row": range(100)},
    }
    daskpart.partition({"nodes": nodes, "edges": edges}, out, 4, method="random", drop_dangling=True)
    return out, [daskpart.load_partition(out, part, "numpy") for part in range(4)], edges


@pytest.mark.usefixtures("tiny_buffers")
def test_node_results_from_files(shop, tmp_path):
    out, parts, _ = shop
    for number, part in enumerate(parts):
        rows = part.node_feats["user"]["row"]
        (tmp_path / f"v/part{number}").mkdir(parents=True)
        np.save(tmp_path / f"v/part{number}/embedding.npy", np.float16([rows, -rows]).T)
        np.save(tmp_path / f"v/part{number}/is_odd.npy", rows % 2 == 1)
    assert run_cli("restore", out, tmp_path / "v", tmp_path / "t.parquet", "--type", "user").exit_code == 0
    expected = [{"id": key, "embedding": [i, -i], "is_odd": i % 2 == 1} for i, key in enumerate(USERS)]
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == expected
    again = ["restore", out, tmp_path / "v/part{part}/is_odd.npy", tmp_path / "t.parquet", "--type", "user"]
    assert "--overwrite" in run_cli(*again).stderr
    assert run_cli(*again, "--overwrite").exit_code == 0
    assert pq.read_table(tmp_path / "t.parquet").column_names == ["id", "value"]


def test_node_results_from_memory_on_a_cluster(shop, tmp_path, scheduler):
    out, parts, _ = shop
    rows = {p: torch.from_numpy(part.node_feats["item"]["row"]) for p, part in enumerate(parts)}
    values = {"score": {p: own for p, own in rows.items() if len(own)}}
    dest = daskpart.restore(out, values, tmp_path / "t.parquet", type="item", scheduler=scheduler)
    assert pq.read_table(dest).to_pydict() == {"id": ITEMS, "score": [0, 1]}


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize(("etype", "name", "first"), [(KNOWS, "user:knows:user", 0), (BUYS, BUYS, 1)])
def test_edge_results(shop, tmp_path, etype, name, first):
    out, parts, edges = shop
    dest = daskpart.restore(out, [part.edge_feats[etype]["row"] for part in parts], tmp_path / "t.parquet", type=name)
    src, dst, rows = (np.asarray(column)[first:].tolist() for column in edges[etype].values())
    assert pq.read_table(dest).to_pydict() == {"edge_id": rows, "src": src, "dst": dst, "value": rows}


def test_input_ids_stand_in_for_raw_ids(tmp_path):
    out = daskpart.partition(([0, 2, 1], [1, 0, 2]), tmp_path / "out", 2, method="random")
    ids = [daskpart.load_partition(out, part, "numpy").orig_nids["_N"] for part in range(2)]
    table = pq.read_table(daskpart.restore(out, [10 * own for own in ids], tmp_path / "t.parquet"))
    assert table.to_pydict() == {"id": [0, 1, 2], "value": [0, 10, 20]}
    assert daskpart.to_global_ids(out, np.concatenate(ids)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("spoil", "ntype", "message"),
    [
        (lambda v: v, None, "Give --type, one of user, item"),
        (lambda v: v[:3], "user", "part 3 are missing, but it owns 22 nodes"),
        (lambda v: [*v, v[0]], "user", "values for part 4"),
        (lambda v: [np.zeros(50), *v[1:]], "user", "part 0 have 50 rows, but it owns 23"),
        (lambda v: [*v[:3], v[3].astype("f4")], "user", "those of part 3 are value: float"),
        (lambda v: {"id": v}, "user", "another name"),
    ],
)
def test_values_that_do_not_fit(shop, tmp_path, spoil, ntype, message):
    out, parts, _ = shop
    with pytest.raises(InputError, match=message):
        daskpart.restore(out, spoil([part.orig_nids["user"] for part in parts]), tmp_path / "t.parquet", type=ntype)
    assert not list(tmp_path.iterdir())


def test_another_programs_file_is_never_replaced(shop, tmp_path):
    out, parts, _ = shop
    (dest := tmp_path / "mine.parquet").write_text("precious")
    with pytest.raises(InputError, match="not written by daskpart"):
        daskpart.restore(out, [part.orig_nids["user"] for part in parts], dest, type="user", overwrite=True)
    assert dest.read_text() == "precious"


def test_raw_ids_to_global_ids(shop):
    out, parts, _ = shop
    by_global_id = [key for part in parts for ntype in ("user", "item") for key in part.raw_ids(ntype).to_pylist()]
    for ntype, keys in {"user": [*USERS, USERS[3]], "item": ITEMS}.items():
        assert [by_global_id[i] for i in daskpart.to_global_ids(out, keys, ntype)] == keys
    assert daskpart.to_global_ids(out, np.array(["?", by_global_id[0]]), "user", missing=-1).tolist() == [-1, 0]
    assert daskpart.to_global_ids(out, [], "user").shape == (0,)
    with pytest.raises(IndexError, match=r"'\?' is not a node of the node type 'user'"):
        daskpart.to_global_ids(out, ["?"], "user")
    with pytest.raises(InputError, match="are uint64"):
        daskpart.to_global_ids(out, [1.0], "item")


def test_per_type_ids_select_the_rows_of_the_raw_ids(tmp_path):
    keys = {"user": ["d", "a", "c", "b"], "item": [30, 10, 20, 40]}
    nodes = {ntype: {"id": ids, "row": range(4)} for ntype, ids in keys.items()}
    source = {"nodes": nodes, "edges": {("user", "buys", "item"): {"src": keys["user"], "dst": keys["item"]}}}
    daskpart.partition(source, out := tmp_path / "out", 2, method="random", progress=False)
    for ntype, raw_ids in keys.items():
        ids = daskpart.to_per_type_ids(out, [*raw_ids, raw_ids[1]], ntype)
        assert PartitionedGraph(out).node_features("row", ids, ntype).tolist() == [0, 1, 2, 3, 1]
    assert daskpart.to_per_type_ids(out, [5], "item", missing=-1).tolist() == [-1]
    with pytest.raises(IndexError, match="5 is not a node of the node type 'item'"):
        daskpart.to_per_type_ids(out, [5], "item")
