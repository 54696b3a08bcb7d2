"""Foreign formats, as far as they can be checked without the frameworks."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from frameworks import labelled
from reference import Example, citations, homogeneous
from support import peak_memory, run_cli

import daskpart
from daskpart.formats import distdgl

FORMATS = ["dgl", "graphbolt", "glt"]


def contents(folder):
    paths = (path for path in sorted(Path(folder).rglob("*")) if path.is_file() and path.name != "manifest.json")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def partition(source, out, format, *flags, parts=3):
    return run_cli("partition", source, out, "--parts", parts, "--method", "random", "--format", format, *flags)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return labelled().write(tmp_path_factory.mktemp("formats") / "source")


@pytest.fixture(scope="module")
def native(source):
    return Path(daskpart.partition(source, source.with_name("native"), 3, method="random"))


@pytest.mark.parametrize("format", FORMATS)
def test_partition_and_export_give_the_same_bytes_however_they_run(
    source, native, tmp_path, format, scheduler, request
):
    assert partition(source, tmp_path / "direct", format).exit_code == 0
    daskpart.export(native, tmp_path / "cluster", format, scheduler=scheduler)
    request.getfixturevalue("tiny_buffers")
    assert run_cli("export", native, tmp_path / "tiny", "--format", format, "--workers", 1).exit_code == 0
    assert contents(tmp_path / "direct") == contents(tmp_path / "cluster") == contents(tmp_path / "tiny")
    listed = list(json.loads((tmp_path / "tiny" / "manifest.json").read_text())["files"])
    assert listed[-1] == ("META" if format == "glt" else "metadata.json")
    assert sorted(listed) == sorted(contents(tmp_path / "tiny"))


def test_export_keeps_the_stored_halo_or_gives_another(source, tmp_path):
    deep = daskpart.partition(source, tmp_path / "deep", 3, method="random", halo_hops=2, halo_out_edges=True)
    assert daskpart.export(deep, tmp_path / "kept", "graphbolt").halo_edges == deep.halo_edges
    assert sum(daskpart.export(deep, tmp_path / "out-edges", "glt").halo_edges) == deep.cut_edges
    for format, options in (("dgl", {"halo_hops": 1, "halo_out_edges": False}), ("glt", {"halo_out_edges": False})):
        assert not any(daskpart.export(deep, tmp_path / format, format, **options).halo_edges)
        daskpart.partition(source, tmp_path / f"direct {format}", 3, method="random", format=format, **options)
        assert contents(tmp_path / format) == contents(tmp_path / f"direct {format}")


@pytest.mark.parametrize("format", FORMATS)
def test_verify_finds_damage_and_another_source(source, native, tmp_path, format):
    out = Path(daskpart.export(native, tmp_path / "out", format, drop_feature="author/x"))
    assert run_cli("verify", out, "--source", source).exit_code == 0
    changed_edge, changed_value, fewer_edges = labelled(), labelled(), labelled()
    changed_edge.edges["author", "writes", "paper"][7, 0] ^= 1
    changed_value.node_feats["paper"]["x"][9, 2] += 1
    del fewer_edges.edges["paper", "in", "venue"], fewer_edges.edge_feats["paper", "in", "venue"]
    for name, example, told in (
        ("a", changed_edge, "differs"),
        ("b", changed_value, "feat"),
        ("c", fewer_edges, "counts"),
    ):
        result = run_cli("verify", out, "--source", example.write(tmp_path / name), "--quiet")
        assert result.exit_code == 1 and told in result.stderr
    largest = max((path for path in out.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-1] + b"\xff")
    result = run_cli("verify", out)
    assert result.exit_code == 1 and f"{largest} does not match its checksum" in result.stderr


@pytest.mark.parametrize(
    ("format", "loader"),
    [("dgl", "dgl.distributed.load_partition"), ("graphbolt", "use_graphbolt=True"), ("glt", "DistDataset")],
)
def test_load_partition_names_the_loader(native, tmp_path, format, loader):
    with pytest.raises(daskpart.InputError, match=f"in the {format} format.*{loader}"):
        daskpart.load_partition(daskpart.export(native, tmp_path / "out", format), 0)


def test_overwriting_leaves_nothing_of_the_other_format_and_survives_a_failure(source, tmp_path, monkeypatch):
    out = tmp_path / "out"
    partition(source, out, "glt")
    assert partition(source, out, "dgl").exit_code == 2
    assert partition(source, out, "dgl", "--overwrite").exit_code == 0
    assert {path.name for path in out.iterdir()} == {"manifest.json", "metadata.json", "part0", "part1", "part2"}
    before = contents(out)
    monkeypatch.setattr(distdgl, "_config", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        partition(source, out, "graphbolt", "--overwrite")
    shutil.rmtree(out / ".daskpart-unfinished")
    assert contents(out) == before


def test_export_refuses_damaged_foreign_and_the_same_folder(native, tmp_path):
    copy = shutil.copytree(native, tmp_path / "copy")
    result = run_cli("export", copy, copy, "--format", "dgl", "--overwrite")
    assert result.exit_code == 2 and "onto itself" in result.stderr
    result = run_cli("export", daskpart.export(copy, tmp_path / "dgl", "dgl").path, tmp_path / "x", "--format", "glt")
    assert result.exit_code == 2 and "only a native output" in result.stderr
    np.save(copy / "part1" / "indices.npy", np.load(copy / "part1" / "indices.npy")[::-1])
    result = run_cli("export", copy, tmp_path / "x", "--format", "dgl")
    assert result.exit_code == 1 and "checksum" in result.stderr and not (tmp_path / "x").exists()


RING = [(i, (i + 1) % 9) for i in range(9)]


def typed(*etypes, **node_feats):
    nodes = dict.fromkeys([name for etype in etypes for name in etype[::2]], 9)
    return Example(nodes, dict.fromkeys(etypes, np.array(RING)), {etypes[0][0]: node_feats})


UNFIT = {
    "slash in a type": ("dgl", typed(("a/b", "r", "c")), "its name has '/'"),
    "tilde in a relation": ("graphbolt", typed(("a", "r~", "c")), "its name has '~'"),
    "colon in a type": ("dgl", typed(("a:b", "r", "c")), "its name has ':'"),
    "reserved type": ("dgl", typed(("_N", "r", "c")), "'_N' is reserved"),
    "reserved relation": ("graphbolt", typed(("a", "_E", "c"), ("a", "r", "c")), "'_E' is reserved"),
    "no edge types": ("dgl", Example({"a": 9}, {}), "at least one edge type"),
    "slash in a feature": ("dgl", typed(("a", "r", "a"), **{"x/y": np.ones(9)}), "--drop-feature a/x/y"),
    "complex feature": ("glt", homogeneous(9, RING, z=np.ones(9, complex)), "--drop-feature z"),
    "too few rows": ("graphbolt", homogeneous(2, [(0, 1)] * 9, x=np.ones(2)), "get none of its 2 nodes"),
    "too few rows for glt": ("glt", homogeneous(2, [(0, 1)] * 9, x=np.ones(2)), "GLT cannot load"),
    "a part without nodes": ("dgl", homogeneous(2, [(0, 1)]), "no edges at all"),
    "folder outside": ("glt", typed(("..", "r", "c")), "'..' cannot be"),
    "one folder for two": ("glt", typed(("a", "b__c", "d"), ("a__b", "c", "d")), "'a__b__c__d' cannot be"),
}


@pytest.mark.parametrize("case", UNFIT)
def test_what_a_format_cannot_hold_is_refused_before_the_work(tmp_path, case):
    format, example, told = UNFIT[case]
    result = partition(example.write(tmp_path / "source", feature_format="numpy"), tmp_path / "out", format)
    assert result.exit_code == 2 and told in result.stderr
    assert "shuffle edges" not in result.stderr and not (tmp_path / "out").exists()


def test_a_part_without_edges_of_a_featured_type_is_refused_and_the_way_out_works(tmp_path):
    example = typed(("a", "r", "a"), ("a", "hub", "a"))
    example.edges["a", "hub", "a"] = np.array([(i, 0) for i in range(9)])
    example.edge_feats = {("a", "hub", "a"): {"w": np.ones(9)}}
    source = example.write(tmp_path / "source")
    result = partition(source, tmp_path / "out", "dgl")
    assert result.exit_code == 2 and "--drop-feature a:hub:a/w" in result.stderr and not (tmp_path / "out").exists()
    assert partition(source, tmp_path / "out", "dgl", "--drop-feature", "a:hub:a/w").exit_code == 0


def test_the_ways_out_of_an_empty_block_are_only_those_that_can_work(tmp_path):
    example = typed(*(("a", f"r{i}", "a") for i in range(9)))
    example.edges = dict.fromkeys(example.edges, np.array([(0, 1)]))
    example.edge_feats = {etype: {"w": np.ones(1)} for etype in example.edges}
    result = partition(example.write(tmp_path / "source"), tmp_path / "out", "dgl")
    assert result.exit_code == 2 and "such a part. Pass --drop-feature w, which applies to every" in result.stderr


def test_a_rare_type_loses_the_trainer_ids_that_we_added_rather_than_being_refused(tmp_path):
    example = typed(("a", "r", "a"), ("a", "rare", "a"))
    example.edges["a", "rare", "a"] = np.array([(0, 1)])
    source, out = example.write(tmp_path / "source"), tmp_path / "out"
    result = partition(source, out, "dgl", "--trainers-per-part", 2, parts=2)
    assert result.exit_code == 0 and "a:rare:a: no trainer_id" in result.stderr
    for part in ("part0", "part1"):
        stored = (out / part / "edge_feat.dgl").read_bytes()
        assert b"a:r:a/trainer_id" in stored and b"a:rare:a/trainer_id" not in stored
    assert run_cli("verify", out, "--source", source).exit_code == 0


@pytest.mark.parametrize("format", ["dgl", "graphbolt"])
def test_a_table_of_triples_has_one_unnamed_node_type_and_many_relations(tmp_path, format):
    source = tmp_path / "triples.csv"
    source.write_text("head,relation,tail\n" + "".join(f"n{a},r{a % 2},n{b}\n" for a, b in RING))
    assert partition(source, tmp_path / "out", format, parts=2).exit_code == 0
    config = json.loads((tmp_path / "out" / "metadata.json").read_text())
    assert (list(config["ntypes"]), list(config["etypes"])) == (["_N"], ["_N:r0:_N", "_N:r1:_N"])


def test_glt_never_takes_an_answer_for_its_matrix_and_says_when_there_is_none(tmp_path):
    answers = {name: np.ones((9, 2)) for name in ("node_label", "paperClass", "y_true", "is_train")}
    source = homogeneous(9, RING, age=np.arange(9), rank=np.arange(9), **answers).write(tmp_path / "source")
    result = partition(source, tmp_path / "out", "glt")
    assert result.exit_code == 0 and "GLT will not load _N/age, _N/rank as features" in result.stderr
    assert not (tmp_path / "out" / "part0" / "node_feat").exists()
    assert (tmp_path / "out" / "node_data" / "node_label.pt").exists()


def test_a_part_without_any_edge_is_refused_only_where_it_would_crash(tmp_path):
    source = homogeneous(6, [(0, 0)]).write(tmp_path / "source")
    result = partition(source, tmp_path / "out", "dgl")
    assert result.exit_code == 2 and "2 of the 3 parts would have no edges at all" in result.stderr
    assert partition(source, tmp_path / "out", "graphbolt").exit_code == 0


def test_an_unsigned_value_past_int64_is_refused(tmp_path):
    example = homogeneous(9, RING, key=np.full(9, 2**63, np.uint64))
    result = partition(example.write(tmp_path / "source"), tmp_path / "out", "dgl")
    assert result.exit_code == 2 and "past int64" in result.stderr


@pytest.mark.parametrize(
    ("format", "flags", "told"),
    [
        ("native", ["--graph-formats", "coo"], "--graph-formats is for"),
        ("dgl", ["--no-store-eids"], "--store-eids is for --format graphbolt"),
        ("dgl", ["--graph-formats", "coo,dense"], "any of coo, csc, csr"),
        ("dgl", ["--drop-feature", "nothing"], "names no feature"),
        ("dgl", ["--graph-name", "a/b"], "--graph-name"),
        ("dgl", ["--graph-name", ""], "--graph-name"),
        ("graphbolt", ["--graph-formats", "csr"], "any of coo, csc"),
        ("glt", ["--halo-hops", 2], "--halo-hops is for"),
        ("glt", ["--feature-matrix", "nothing"], "names no feature"),
    ],
)
def test_no_option_is_accepted_and_ignored(source, tmp_path, format, flags, told):
    result = partition(source, tmp_path / "out", format, *flags)
    assert result.exit_code == 2 and told in result.stderr


def test_dgls_two_scripts_change_only_their_name(tmp_path):
    source, owners, out = citations().write(tmp_path / "in"), tmp_path / "owners", tmp_path / "out"
    (source / "metadata.json").rename(source / "other.json")
    shutil.copy(source / "other.json", source / "metadata.json")
    owners.mkdir()
    assert run_cli("random-partition", "--in_dir", source, "--out_dir", owners, "--num_partitions", 2).exit_code == 0
    meta = json.loads((owners / "partition_meta.json").read_text())
    assert (meta["version"], meta["num_parts"], meta["algo_name"]) == ("1.0.0", 2, "random")
    (source / "metadata.json").unlink()
    call = ["dispatch-data", "--in-dir", source, "--metadata-filename", "other.json", "--partitions-dir", owners]
    call += ["--out-dir", out, "--save-orig-nids", "--save-orig-eids", "--log-level", "WARNING"]
    result = run_cli(*call, "--ip-config", "ips.txt", "--ssh-port", 2222, "--graph-formats", "csc,coo")
    assert result.exit_code == 0
    assert len(result.stderr.splitlines()) == 1 and "--ip-config, --ssh-port. Dask" in result.stderr
    daskpart.dispatch(source / "other.json", owners, tmp_path / "same", format="dgl", graph_formats="coo,csc")
    assert contents(out) == contents(tmp_path / "same")
    assert run_cli(*call, "--use-graphbolt", "--store-eids").exit_code == 0
    switches = {"store_eids": True, "store_inner_node": False, "store_inner_edge": False}
    daskpart.dispatch(source / "other.json", owners, tmp_path / "same", format="graphbolt", overwrite=True, **switches)
    assert contents(out) == contents(tmp_path / "same")
    result = run_cli(*call, "--use-graphbolt", "--store-eids", "--graph-formats", "coo,csr", "--log-level", "warn")
    assert result.stderr.splitlines() == ["Not needed: csr. GraphBolt's file is always a CSC."]
    assert contents(out) == contents(tmp_path / "same")
    assert run_cli(*call, "--num-hops", 2).exit_code == 2


def test_a_config_that_is_not_ours_is_never_replaced(tmp_path):
    source = citations().write(tmp_path / "in")
    before = contents(source)
    result = partition(source, source, "dgl", "--overwrite")
    assert result.exit_code == 2 and "metadata.json is in the way" in result.stderr
    assert "shuffle edges" not in result.stderr and contents(source) == before


def test_parts_and_halos_beyond_the_budget_stay_inside_it(tmp_path):
    source = daskpart.generate(tmp_path / "source", num_nodes=200_000, num_edges=5_000_000, feature_dim=4)
    flags = ["--parts", 2, "--method", "random", "--halo-hops", 2, "--graph-formats", "coo,csr", "--memory", "330MiB"]
    assert peak_memory("partition", source, tmp_path / "out", "--format", "dgl", *flags) < 330 << 20
    assert (tmp_path / "out" / "part0" / "graph.dgl").stat().st_size > 180 << 20
    shutil.rmtree(tmp_path)
