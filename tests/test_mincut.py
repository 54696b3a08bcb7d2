"""Min-cut: known answers, balance, and the same bytes however it runs."""

import json
import os
import resource

import numpy as np
import pytest
from distributed import Client, get_task_stream
from hypothesis import given
from hypothesis import strategies as st
from reference import ETYPE, Example, assert_partitioned, citations, examples, homogeneous
from support import local_cluster, part_bytes, run_cli

import daskpart
from daskpart.assignment.mincut import initial, level


def shuffled(num_nodes, pairs, **features):
    return homogeneous(num_nodes, np.random.default_rng(0).permutation(num_nodes)[np.array(pairs)], **features)


def grid(side):
    ids = np.arange(side * side).reshape(side, side)
    across, down = np.stack([ids[:, :-1], ids[:, 1:]], -1), np.stack([ids[:-1], ids[1:]], -1)
    return shuffled(side * side, np.concatenate([across.reshape(-1, 2), down.reshape(-1, 2)]))


def communities(count, size, degree=8, mixing=0.1):
    rng, nodes = np.random.default_rng(1), count * size
    dst = (rng.random(nodes * degree) ** 2 * nodes).astype(int)
    inside = dst // size * size + rng.integers(0, size, len(dst))
    src = np.where(rng.random(len(dst)) < mixing, rng.integers(0, nodes, len(dst)), inside)
    return homogeneous(nodes, np.column_stack([src, dst]), train_mask=np.arange(nodes) < nodes // 5)


def cut_edges(example, owners):
    return sum(int((owners[s][e[:, 0]] != owners[d][e[:, 1]]).sum()) for (s, _, d), e in example.edges.items())


def assert_within(owners, parts, tolerance=0.03):
    assert np.bincount(owners).max() <= max((1 + tolerance) * len(owners) / parts, -(-len(owners) // parts))


@pytest.fixture
def sharded(monkeypatch):
    """Makes a graph of some thousand edges take the path of one with billions. Returns the limits."""
    limits = {"SMALL_ENTRIES": 3000, "SMALL_NODES": 500, "SHARD_ENTRIES": 700, "LIGHT_ENTRIES": 0}
    for name, value in limits.items():
        monkeypatch.setattr(level, name, value)
    return limits


@pytest.fixture(params=["small", "sharded"])
def either_path(request):
    if request.param == "sharded":
        request.getfixturevalue("sharded")


CLIQUE = [(a, b) for a in range(20) for b in range(a)]
KNOWN = {
    "path": (shuffled(3000, [(i, i + 1) for i in range(2999)]), 4, 6),
    "joined cliques": (shuffled(40, [*CLIQUE, *((a + 20, b + 20) for a, b in CLIQUE), (0, 20)]), 2, 1),
    "disjoint cliques": (shuffled(400, [(a + c, b + c) for c in range(0, 400, 20) for a, b in CLIQUE]), 4, 0),
    "grid": (grid(60), 4, 135),
    "star": (shuffled(4000, [(i, 0) for i in range(1, 4000)]), 4, 4000 - 1000),
    "no edges": (homogeneous(3000, []), 7, 0),
}


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("name", KNOWN)
def test_shapes_with_known_cuts(tmp_path, name):
    example, parts, most = KNOWN[name]
    owners = daskpart.assign(example.write(tmp_path / "source"), parts, balance="nodes")
    assert cut_edges(example, owners) <= most
    assert_within(owners["_N"], parts)


@given(example=examples(), parts=st.integers(1, 9), trainers=st.integers(1, 3), is_sharded=st.booleans())
def test_any_graph_is_cut_evenly(tmp_path_factory, example, parts, trainers, is_sharded):
    source = example.write(tmp_path_factory.mktemp("example") / "source")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SMALL_ENTRIES": 60, "SMALL_NODES": 30, "SHARD_ENTRIES": 16}.items() if is_sharded else ():
            patch.setattr(level, name, value)
        owners = daskpart.assign(source, parts, trainers_per_part=trainers)
    for ntype, count in example.num_nodes.items():
        if count:
            assert_within(owners[ntype], parts)
        assert count < parts or set(owners[ntype].tolist()) == set(range(parts))
    assert trainers == 1 or (owners.trainer // trainers == owners.owner).all()


@pytest.mark.usefixtures("either_path")
def test_default_constraints_are_all_met(tmp_path, capsys):
    example = communities(40, 100)
    owners = daskpart.assign(example.write(tmp_path / "source"), 8)["_N"]
    for weighed in (owners, owners[example.edges[ETYPE][:, 1]], owners[example.node_feats["_N"]["train_mask"]]):
        assert_within(weighed, 8)
    assert cut_edges(example, {"_N": owners}) < 0.55 * len(example.edges[ETYPE])
    log = capsys.readouterr().err
    assert "warning" not in log
    assert "level 0: 4,000 nodes" in log and f"cut {cut_edges(example, {'_N': owners}):,}, imbalance 1.0" in log


def test_an_edge_mask_and_the_tolerance_change_the_result(tmp_path):
    example = communities(16, 100)
    destinations = example.edges[ETYPE][:, 1]
    crowded = destinations // 100 == 8
    example.edge_feats = {ETYPE: {"to_train": crowded.astype(np.int8)[:, None]}}
    source = example.write(tmp_path / "source", lambda rows: [rows // 3])
    assert (
        np.bincount(daskpart.assign(source, 4, balance="nodes")["_N"][destinations[crowded]]).max()
        > 0.8 * crowded.sum()
    )
    assert_within(daskpart.assign(source, 4, balance=["nodes", "mask:to_train"])["_N"][destinations[crowded]], 4)
    assert_within(daskpart.assign(source, 5, balance="nodes", imbalance=0)["_N"], 5, 0)
    assert np.bincount(daskpart.assign(source, 5, balance="nodes", imbalance=0.3)["_N"]).max() > 1.1 * 1600 / 5


@pytest.mark.usefixtures("either_path")
def test_what_cannot_be_balanced_is_named_and_the_rest_still_is(tmp_path):
    pairs = communities(20, 100, degree=3).edges[ETYPE]
    to_hub = np.column_stack([np.arange(6000) % 2000, np.zeros(6000, int)])
    edges = {("user", "knows", "user"): pairs, ("user", "likes", "site"): to_hub}
    source = Example({"user": 2000, "site": 3}, edges).write(tmp_path / "source")
    result = run_cli("partition", source, tmp_path / "out", "--parts", 4, "--quiet")
    assert "owned edges" in result.stderr and "a single node has 6,000" in result.stderr
    assert "'site'" in result.stderr and "3 cannot be split" in result.stderr
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    users, sites, owned_edges = manifest["statistics"]["balance"]
    assert users["imbalance"] <= 1.03 and users["why"] is None
    assert sites["imbalance"] == pytest.approx(4 / 3, abs=1e-3) and 2 <= owned_edges["imbalance"] < 2.3


def test_every_part_gets_a_node_of_every_type_that_has_enough(tmp_path):
    example = citations(2)
    for balance in ("edges", None):
        owners = daskpart.assign(example.write(tmp_path / f"{balance}"), 23, balance=balance)
        assert all(len(set(owners[ntype].tolist())) == 23 for ntype in example.num_nodes)


@pytest.mark.parametrize("parts", [1000, 4096])
def test_many_parts(tmp_path, parts):
    example = shuffled(20_000, [(i, i + 1) for i in range(18_000)])
    owners = daskpart.assign(example.write(tmp_path / "source"), parts, balance="nodes")
    assert_within(owners["_N"], parts)
    assert len(set(owners["_N"].tolist())) == parts
    assert cut_edges(example, owners) < 2.5 * parts


def test_metis_sees_only_the_coarsest_level(tmp_path, monkeypatch):
    sizes, part_graph = [], initial.pymetis.part_graph

    def recording(parts, graph, **options):
        sizes.append(len(options["vweights"]))
        return part_graph(parts, graph, **options)

    monkeypatch.setattr(initial.pymetis, "part_graph", recording)
    daskpart.assign(grid(60).write(tmp_path / "source"), 4)
    assert 0 < max(sizes) < 3600 / 10


@pytest.mark.parametrize("method", ["mincut", "random", "range", "given"])
def test_trainers(tmp_path, method):
    example = citations(6)
    source = example.write(tmp_path / "source")
    owners = daskpart.assign(source, 3, **({"method": method} if method != "given" else {}))
    options = {"assignment": owners} if method == "given" else {"method": method}
    out = daskpart.partition(source, tmp_path / "out", 3, trainers_per_part=2, **options)
    daskpart.verify(out, source)
    trainer = {ntype: np.empty(count, np.int64) for ntype, count in example.num_nodes.items()}
    for p in range(3):
        part = daskpart.load_partition(out, p, arrays="numpy")
        for ntype, rows in part.orig_nids.items():
            trainer[ntype][rows] = part.node_feats[ntype]["trainer_id"]
            assert set(trainer[ntype][rows]) == {2 * p, 2 * p + 1}
            assert_within(trainer[ntype][rows] - 2 * p, 2)
    for ntype, ids in trainer.items():
        example.node_feats.setdefault(ntype, {})["trainer_id"] = ids
    for etype, pairs in example.edges.items():
        example.edge_feats[etype]["trainer_id"] = trainer[etype[2]][pairs[:, 1]]
    assert_partitioned(out, example, owners)


@pytest.mark.usefixtures("either_path")
def test_trainers_are_a_cut_inside_each_part(tmp_path):
    example = grid(60)
    owners = daskpart.assign(example.write(tmp_path / "source"), 2, trainers_per_part=4, balance="nodes")
    assert (owners.trainer // 4 == owners.owner).all()
    assert cut_edges(example, {"_N": owners.trainer}) < 300


def test_kept_shards_hold_no_file_descriptors(tmp_path, sharded, monkeypatch):
    source, limits = communities(6, 100).write(tmp_path / "source", 1), resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(level, "SHARD_ENTRIES", 60)
    expected = daskpart.assign(source, 3).owner
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 30, limits[1]))
    try:
        assert np.array_equal(daskpart.assign(source, 3).owner, expected)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_same_bytes_on_threads_and_on_workers_that_share_the_rounds(tmp_path, sharded, request):
    example = communities(6, 100)
    example.edges[ETYPE][:900, 1] = 5  # A row longer than a shard.
    options = {"parts": 3, "seed": 4}
    daskpart.partition(example.write(tmp_path / "a", 1), tmp_path / "one", workers=1, **options)
    source = example.write(tmp_path / "b", 5, "csv", "numpy")
    with local_cluster(2) as cluster, Client(cluster) as client, get_task_stream(client) as stream:
        client.run(lambda: vars(level).update(sharded))
        daskpart.partition(source, tmp_path / "cluster", **options)
    rounds = [task["worker"] for task in stream.data if str(task["key"]).startswith("round")]
    assert len(set(rounds)) == 2 and min(map(rounds.count, set(rounds))) > len(rounds) / 4
    request.getfixturevalue("tiny_buffers")
    daskpart.partition(source, tmp_path / "three", workers=3, memory="600MiB", **options)
    assert part_bytes(tmp_path / "one") == part_bytes(tmp_path / "cluster") == part_bytes(tmp_path / "three")
    daskpart.partition(source, tmp_path / "other", **{**options, "seed": 5})
    assert part_bytes(tmp_path / "one") != part_bytes(tmp_path / "other")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--balance", "mask:nope"], "The masks are ['train_mask']"),
        (["--balance", "mask:x"], "a mask is one boolean or number"),
        (["--balance", "degree"], "not 'degree'"),
        (["--imbalance", "3"], "0.03 for 3%"),
        (["--method", "random", "--balance", "edges"], "would have no effect"),
        (["--trainers-per-part", "0"], "--trainers-per-part must be"),
    ],
)
def test_wrong_options(tmp_path, flags, message):
    result = run_cli("partition", citations().write(tmp_path / "source"), tmp_path / "out", "--parts", 2, *flags)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_pubmed_is_cut_better_than_by_metis(graphs):
    import pyarrow.parquet as pq

    src, dst = (column.to_numpy() for column in pq.read_table(graphs / "pubmed" / "edges.parquet").columns)
    neighbours = [[] for _ in range(19_717)]
    for a, b in {(a, b) for a, b in zip(src.tolist(), dst.tolist(), strict=True) if a != b}:
        neighbours[a].append(b)
    theirs = np.array(initial.pymetis.part_graph(8, neighbours, recursive=False).vertex_part)
    ours = daskpart.assign(graphs / "pubmed", 8, balance="nodes")["_N"]
    assert (ours[src] != ours[dst]).sum() < 0.93 * (theirs[src] != theirs[dst]).sum()


def test_no_trainer_is_left_without_seeds_even_if_the_mask_is_float(tmp_path):
    example = communities(8, 100)
    mask = example.node_feats["_N"]["train_mask"] = (np.arange(800) < 70).astype(np.float32)
    owners = daskpart.assign(example.write(tmp_path / "source"), 4, trainers_per_part=8)
    assert set(owners.trainer[mask == 1].tolist()) == set(range(32))


def test_nodes_are_balanced_where_edges_cannot_be(graphs):
    assert_within(daskpart.assign(graphs / "cora", 128)["_N"], 128)


def test_an_empty_mask_still_gives_even_parts(tmp_path):
    example = homogeneous(100, [(i, i + 1) for i in range(99)], m=np.zeros(100, bool))
    assert_within(daskpart.assign(example.write(tmp_path / "source"), 4, balance="mask:m")["_N"], 4)


@pytest.mark.parametrize(("trainers", "part", "message"), [(1, 200, "names part 200"), (2, 0, "Owners were changed")])
def test_an_edited_assignment_is_checked(tmp_path, trainers, part, message):
    source = citations().write(tmp_path / "source")
    owners = daskpart.assign(source, 4, method="random", trainers_per_part=trainers)
    owners["paper"][:30] = part
    with pytest.raises(daskpart.InputError, match=message):
        daskpart.dispatch(source, owners, tmp_path / "out")
