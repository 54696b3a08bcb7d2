"""The report's figures, against counts made in memory from the input and the owners."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import ETYPE, Example, citations, examples, homogeneous, stored_owners
from support import run_cli, run_python

import daskpart
from daskpart.parts import cut_tally, mask_tally

FIRST_FORMAT = Path(__file__).parent / "format_v1" / "out"
TALLIES = ("constraints", "self_loops", "part_cut_edges", "parts_per_group", "cut_between")


def dealt(example, parts, seed=0):
    rng = np.random.default_rng(seed)
    return {ntype: rng.integers(0, parts, count) for ntype, count in example.num_nodes.items()}


def reported(example, folder, parts, **options):
    source = example.write(folder / "in", edge_format="numpy", feature_format="numpy")
    return daskpart.report(daskpart.partition(source, folder / "out", parts, progress=False, **options))


def figures(report):
    return {key: value for key, value in report.to_json().items() if key not in ("path", "num_bytes", "stage_seconds")}


def assert_counts(report, example, owners, hops=1, out_edges=False):
    found, parts = json.loads(json.dumps(report.to_json())), report.num_parts
    first = dict(zip(owners, np.cumsum([0, *map(len, owners.values())]).tolist(), strict=False))
    owner = np.concatenate(list(owners.values())).tolist()
    edges = [(first[s] + u, first[d] + v) for (s, _, d), pairs in example.edges.items() for u, v in pairs.tolist()]
    cut = [(owner[u], owner[v]) for u, v in edges if owner[u] != owner[v]]
    assert (found["num_nodes"], found["num_edges"], found["cut_edges"]) == (len(owner), len(edges), len(cut))
    assert found["random_cut_edges"] == pytest.approx(sum(u != v for u, v in edges) * (1 - 1 / parts))
    step = found["parts_per_group"]
    between = np.zeros((-(-parts // step),) * 2, int)
    for source, destination in cut:
        between[source // step, destination // step] += 1
    assert found["cut_between"] == between.tolist()

    masks = {t: np.nan_to_num(f["train_mask"]).ravel() != 0 for t, f in example.node_feats.items() if "train_mask" in f}
    assert len(found["parts"]) == parts
    for part, row in enumerate(found["parts"]):
        owned = near = {node for node, own in enumerate(owner) if own == part}
        for _ in range(hops - 1):
            near = near | {u for u, v in edges if v in near}
        stored = [(u, v) for u, v in edges if v in near or (out_edges and u in owned)]
        folder = Path(report.path) / f"part{part}"
        assert row == {
            "part": part,
            "nodes": len(owned),
            "edges": sum(v in owned for _, v in edges),
            "cut_edges": sum(destination == part for _, destination in cut),
            "halo_nodes": len({node for edge in stored for node in edge} - owned),
            "halo_edges": sum(v not in owned for _, v in stored),
            "train_nodes": sum(int((owners[t][mask] == part).sum()) for t, mask in masks.items()) if masks else None,
            "cached_nodes": row["cached_nodes"],
            "bytes": sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()),
        }
    expected = [*owners.values(), np.array([owner[v] for _, v in edges], int)]
    expected += [owners[t][masks[t]] for t in owners if t in masks]
    for balance, own in zip(found["balance"][: len(expected)], expected, strict=True):
        counts = np.bincount(own, minlength=parts)
        assert balance["counts"] == counts.tolist()
        assert balance["imbalance"] == pytest.approx(counts.max() / counts.mean() if len(own) else 1)


def forget_tallies(out):
    """As the first release wrote it."""
    path = Path(out) / "manifest.json"
    manifest = json.loads(path.read_text())
    for name in TALLIES:
        del manifest["statistics"][name]
    path.write_text(json.dumps(manifest))


@pytest.mark.usefixtures("tiny_buffers")
@settings(max_examples=25)
@given(example=examples(), parts=st.integers(1, 9), hops=st.integers(1, 2), out_edges=st.booleans(), data=st.data())
def test_any_output_equals_the_count_in_memory(tmp_path_factory, example, parts, hops, out_edges, data):
    for ntype, count in example.num_nodes.items():
        if dtype := data.draw(st.sampled_from([None, "bool", "int8", "f4"])):
            mask = np.random.default_rng(count).choice([0, 0, 1, np.nan if dtype == "f4" else 1], count).astype(dtype)
            example.node_feats[ntype]["train_mask"] = mask.reshape(count, *data.draw(st.sampled_from([(), (1,)])))
    owners, folder = dealt(example, parts), tmp_path_factory.mktemp("any")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cut_tally, "_MAX_GROUPS", 4)
        patch.setattr(cut_tally, "_CELL_BITS", 2)
        patch.setattr(mask_tally, "_BATCH_ROWS", 3)
        report = reported(example, folder, parts, assignment=owners, halo_hops=hops, halo_out_edges=out_edges)
        assert_counts(report, example, owners, hops, out_edges)
        assert f"{report.cut_edges:,} edge" in str(report)
        forget_tallies(report.path)
        assert daskpart.report(report.path) == report


@pytest.mark.parametrize("method", ["random", "range", "mincut"])
def test_every_method_shows_balance_and_training_nodes(tmp_path, method):
    example = citations(2)
    report = reported(example, tmp_path, 4, method=method, cache_ratio=0.2)
    assert_counts(report, example, stored_owners(report.path, example))
    names = ["nodes (paper)", "nodes (author)", "nodes (venue)", "edges", "train_mask (paper)"]
    assert [(own.name, own.tolerance) for own in report.balance] == [
        (name, 0.03 if method == "mincut" else None) for name in names
    ]
    cached = [sum(map(len, part.cached_nids.values())) for part in daskpart.load_partitions(report.path, None, "numpy")]
    assert report.column("cached_nodes") == cached and any(cached)


@pytest.mark.parametrize("format", ["dgl", "graphbolt", "glt"])
@pytest.mark.parametrize("is_exported", [False, True])
def test_foreign_formats(tmp_path, format, is_exported):
    example = citations()
    owners, options = dealt(example, 3), {"halo_out_edges": False} if format == "glt" else {}
    if is_exported:
        native = reported(example, tmp_path, 3, assignment=owners, halo_hops=2)
        report = daskpart.report(daskpart.export(native.path, tmp_path / "export", format, progress=False, **options))
    else:
        report = reported(example, tmp_path, 3, assignment=owners, format=format, **options)
    hops = 2 if is_exported and format != "glt" else 1
    assert (report.format, report.halo_hops) == (format, hops)
    assert_counts(report, example, owners, hops, out_edges=format == "dgl")

    forget_tallies(report.path)
    old = daskpart.report(report.path)
    assert (old.cut_edges, old.column("halo_nodes")) == (report.cut_edges, report.column("halo_nodes"))
    assert old.cut_between is old.random_cut_edges is old.parts[0].train_nodes is None
    assert "Partition again" in str(old)


def test_masks_that_balance_names_are_counted_on_nodes_and_edges(tmp_path):
    example, rng = citations(2), np.random.default_rng(1)
    example.node_feats["author"]["seen"] = rng.random(80) < 0.5
    for etype, pairs in example.edges.items():
        example.edge_feats[etype]["seen"] = rng.integers(0, 2, len(pairs))
    report = reported(example, tmp_path, 3, balance="mask:seen", imbalance=0.2)
    owners, found = stored_owners(report.path, example), {own.name: own for own in report.balance}
    expected = {"seen (author)": owners["author"][example.node_feats["author"]["seen"]]}
    for etype, pairs in example.edges.items():
        chosen = pairs[example.edge_feats[etype]["seen"] != 0, 1]
        expected[f"seen of edges ({':'.join(etype)})"] = owners[etype[2]][chosen]
    assert {name: own.counts for name, own in found.items() if own.tolerance == 0.2} == {
        name: np.bincount(own, minlength=3).tolist() for name, own in expected.items()
    }


def test_many_types_are_summed_up(tmp_path):
    ntypes = [f"t{number}" for number in range(30)]
    edges = {(ntype, "r", "t0"): ring(6) for ntype in ntypes[:10]}
    masks = {etype: {"seen": np.arange(6) < 4} for etype in edges}
    example = Example(dict.fromkeys(ntypes, 6), edges, {}, masks)
    owners = {ntype: np.array([0, 0, 0, 1, 1, 1] if ntype < "t5" else [0] * 6) for ntype in ntypes}
    report = reported(example, tmp_path, 2, assignment=owners, trainers_per_part=4, balance="nodes,mask:seen")
    seen = np.bincount(owners["t0"][ring(6)[:4, 1]]) * 10
    assert (report.balance[-1].name, report.balance[-1].counts) == ("seen of edges", seen.tolist())
    text = str(report)
    assert "The least even 24 of 32 constraints" in text and "nodes (t9)" in text and "nodes (t29)" not in text
    assert "Also uneven: 3 more constraints" in text and "Lower --trainers-per-part" in text


def test_many_parts_are_grouped_and_the_table_keeps_the_extremes(tmp_path):
    example = homogeneous(900, np.random.default_rng(0).integers(0, 900, (2000, 2)))
    owners = dealt(example, 301)
    owners["_N"][:60] = 277
    report = reported(example, tmp_path, 301, assignment=owners)
    assert (report.parts_per_group, len(report.cut_between)) == (3, 101)
    assert_counts(report, example, owners)
    lines = str(report).splitlines()
    assert len(lines) < 60 and any(line.startswith("277 ") for line in lines)


def test_the_first_format():
    report = daskpart.report(FIRST_FORMAT)
    parts = daskpart.load_partitions(FIRST_FORMAT, arrays="numpy")
    cut = [int((~p.graph.inner_node[p.graph.indices] & p.graph.inner_edge).sum()) for p in parts]
    assert report.cut_between == [[0, cut[1]], [cut[0], 0]] and sum(cut) == report.cut_edges == 3
    assert report.column("train_nodes") == [part.node_feats["paper"]["train_mask"].sum() for part in parts]


def test_a_cluster_counts_the_same(tmp_path, scheduler):
    here = reported(citations(), tmp_path / "here", 5, method="random")
    there = reported(citations(), tmp_path / "there", 5, method="random", scheduler=scheduler)
    assert figures(here) == figures(there)


def test_on_an_object_store(tmp_path, s3, url):
    local = reported(citations(), tmp_path, 3, method="random")
    s3.upload(tmp_path / "out" / "manifest.json", f"{url}/out/manifest.json")
    remote = daskpart.report(f"{url}/out")
    assert figures(remote) == figures(local)
    assert figures(daskpart.report(s3.upload(FIRST_FORMAT, f"{url}/old"))) == figures(daskpart.report(FIRST_FORMAT))
    remote.write_html(f"{url}/pages/report.html")
    assert s3.contents(f"{url}/pages") == {"report.html": remote.to_html().encode()}


def test_the_command_reads_only_the_manifest_and_imports_little(tmp_path):
    report = reported(citations(), tmp_path, 3, method="range")
    for part in range(3):
        shutil.rmtree(tmp_path / "out" / f"part{part}")
    assert json.loads(run_cli("report", report.path, "--json").stdout) == report.to_json()
    code = "import sys; from daskpart.cli import commands; commands(standalone_mode=False); print(*sys.modules)"
    *lines, modules = run_python(code, "report", report.path).splitlines()
    assert lines == str(report).splitlines()
    assert not {"matplotlib", "numba", "torch", "pyarrow", "distributed"} & set(modules.split())
    row = next(line for line in lines if line.startswith("2 ")).split("|")
    assert [int(cell) for cell in row[:-1]] == [value for value in report.parts[2][:-1] if value]


def ring(size):
    return np.column_stack([np.arange(size), np.roll(np.arange(size), 1)])


@pytest.mark.parametrize(
    ("example", "parts", "options", "expected"),
    [
        (homogeneous(400, ring(400)), 4, {"method": "range"}, []),
        (homogeneous(9, ring(9)), 2, {"method": "range"}, []),  # 5 of 9 is as even as it gets.
        (homogeneous(400, ring(400)), 4, {"method": "random"}, ["random owners give. Try --method mincut"]),
        (homogeneous(3, []), 5, {"method": "range"}, ["No node is in 2 of the 5 parts. Use fewer parts."]),
        (
            homogeneous(400, ring(400), train_mask=np.arange(400) >= 300),
            4,
            {"method": "range"},
            ["No training node is in 3 of the 4 parts", "Part 3 has 4.00 times the average of train_mask. Use --m"],
        ),
        (
            homogeneous(400, [*ring(400), *[(7, 7)] * 400]),
            4,
            {"balance": "nodes"},
            ["times the average of edges. Add edges to --balance"],
        ),
        (homogeneous(400, [*ring(400), *[(7, 7)] * 400]), 4, {}, ["because a single node has 401"]),
        (homogeneous(40, ring(40)), 4, {"method": "range", "halo_hops": 30}, ["Lower --halo-hops from 30"]),
    ],
)
def test_advice(tmp_path, example, parts, options, expected):
    advice = reported(example, tmp_path, parts, **options).advice
    assert len(advice) == len(expected), advice
    assert all(words in line for words, line in zip(expected, advice, strict=True)), advice


def test_names_stay_text_in_the_terminal(tmp_path):
    names = ["[bold red]a[/x]", ":smile:", "\x1b[2J\x07\n\u202e", "用户"]
    owners = {name: np.zeros(4, int) for name in names}
    graph = {"nodes": dict.fromkeys(names, 4), "edges": {(names[0], "r", names[1]): ring(4)}}
    daskpart.dispatch(graph, owners, tmp_path / "out\x1b", parts=2, progress=False)
    text = str(daskpart.report(tmp_path / "out\x1b"))
    assert all(f"nodes ({name})" in text for name in ["[bold red]a[/x]", ":smile:", r"\x1b[2J\x07\n\u202e", "用户"])
    assert text.replace("\n", "").isprintable()


def test_wrong_calls(tmp_path):
    report = reported(homogeneous(4, ring(4)), tmp_path, 2, method="range")
    manifest = tmp_path / "out" / "manifest.json"
    before = manifest.read_text()
    os.mkfifo(tmp_path / "pipe")
    for arguments, words in [
        ([tmp_path / "in"], "has no manifest.json"),
        ([report.path, "--html", tmp_path], "is not a plain file"),
        ([report.path, "--html", tmp_path / "pipe"], "is not a plain file"),
        ([report.path, "--html", manifest], "is not a report"),
    ]:
        result = run_cli("report", *arguments)
        assert (result.exit_code, words in result.stderr, result.stdout) == (2, True, "")
    assert manifest.read_text() == before
    manifest.write_text(before.replace('"halo_nodes": [', '"halo_nodes": [1, '))
    result = run_cli("report", report.path)
    assert result.exit_code == 1 and "does not describe a whole output" in result.stderr


def test_reprs_say_what_matters_in_one_line(tmp_path):
    graph = daskpart.read_graph(citations().write(tmp_path / "in"))
    owners = daskpart.assign(graph, 4, method="range", progress=False)
    summary = daskpart.dispatch(graph, owners, tmp_path / "out", progress=False)
    part, cut = daskpart.load_partition(summary, 1, "numpy"), f"cut {summary.cut_edges / 510:.1%}"
    assert repr(graph) == "Graph('example', 112 nodes of 3 types, 510 edges of 3 types)"
    assert repr(owners) == "Assignment(112 nodes in 4 parts of 28, range)"
    assert repr(summary) == f"Summary({summary.path!r}, 112 nodes, 510 edges, 4 parts, {cut}, native)"
    assert repr(part).startswith(f"Partition(1 of 4, 28 owned nodes, {summary.halo_nodes[1]} halo nodes")
    assert repr(part.book) == "RangePartitionBook(part 1 of 4, 112 nodes, 510 edges)"
    assert repr(daskpart.report(summary)).startswith(f"Report({summary.path!r}, 4 parts, {cut}, imbalance 1.000")
    assert "<td>paper</td><td>60</td><td>x (float32[5]), train_mask (bool)</td>" in graph._repr_html_()
    assert "<td>author</td><td>10</td><td>x (float32[3])</td>" in part._repr_html_()
    assert "<td>venue</td><td>12</td><td>3</td>" in owners._repr_html_()


def test_a_graph_does_not_claim_counts_that_it_has_not_read(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\na,b\n")
    assert "uncounted nodes, uncounted edges)" in repr(daskpart.read_graph(tmp_path / "edges.csv"))
    chunked = Example({"_N": 4}, {ETYPE: ring(4)}).write(tmp_path / "in")
    assert "4 edges, before add_reverse)" in repr(daskpart.read_graph(chunked, add_reverse=True))
