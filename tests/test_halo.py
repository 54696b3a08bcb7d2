"""Further hops and out-edges in the native format."""

import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import citations, examples, homogeneous
from support import part_bytes, run_cli

import daskpart
from daskpart.graph import ids
from daskpart.parts import edge_types, halo
from daskpart.runtime import plan


def load_all(out):
    count = daskpart.load_partition_book(out, 0, arrays="numpy").num_partitions()
    return [daskpart.load_partition(out, part, arrays="numpy").graph for part in range(count)]


def stored_edges(graph):
    """(destination, edge ID, source, type) in CSC order."""
    columns = np.repeat(graph.node_ids, np.diff(graph.indptr))
    arrays = (columns, graph.edge_ids, graph.node_ids[graph.indices], graph.type_per_edge)
    return list(zip(*(array.tolist() for array in arrays), strict=True))


def assert_halo(out, plain, hops, out_edges):
    plain_graphs = load_all(plain)
    edges = sorted(edge for graph in plain_graphs for edge in stored_edges(graph))
    for graph, plain_graph in zip(load_all(out), plain_graphs, strict=True):
        owned = set(plain_graph.node_ids[plain_graph.inner_node].tolist())
        columns = set(owned)
        for _ in range(hops - 1):
            columns |= {src for dst, _, src, _ in edges if dst in columns}
        inner = stored_edges(plain_graph)
        outer = [e for e in edges if e[0] not in owned and (e[0] in columns or (out_edges and e[2] in owned))]
        foreign = {node for dst, _, src, _ in inner + outer for node in (src, dst)} - owned
        assert stored_edges(graph) == inner + outer
        assert graph.inner_edge.tolist() == [True] * len(inner) + [False] * len(outer)
        assert graph.node_ids.tolist() == sorted(owned) + sorted(foreign)
        assert graph.inner_node.tolist() == [True] * len(owned) + [False] * len(foreign)


def check(example, folder, parts, hops, out_edges, **options):
    source = example.write(folder / "source")
    plain = daskpart.partition(source, folder / "plain", parts, method="random")
    out = daskpart.partition(
        source, folder / "out", parts, method="random", halo_hops=hops, halo_out_edges=out_edges, **options
    )
    assert_halo(out, plain, hops, out_edges)
    assert out.cut_edges == plain.cut_edges
    daskpart.verify(out, source)
    return out


@pytest.mark.usefixtures("tiny_buffers")
@settings(max_examples=12)
@given(example=examples(), parts=st.integers(1, 5), hops=st.integers(1, 4), out_edges=st.booleans())
def test_any_halo_equals_the_reference(tmp_path_factory, example, parts, hops, out_edges):
    check(example, tmp_path_factory.mktemp("halo"), parts, hops, out_edges)


@pytest.mark.usefixtures("tiny_buffers")
def test_a_hub_that_every_part_asks_for(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_SORT_BYTES", 64)
    check(homogeneous(12, [(0, i) for i in range(12)] + [(i, 0) for i in range(12)]), tmp_path, 12, 2, True)


@pytest.mark.parametrize("hops", [1, 2])
def test_edge_types_are_right_where_one_cell_of_their_table_holds_several(tmp_path, monkeypatch, hops):
    source = citations().write(tmp_path / "source")
    daskpart.partition(source, tmp_path / "fine", 3, method="random", halo_hops=hops)
    monkeypatch.setattr(edge_types, "_CELL_BITS", 3)
    daskpart.verify(daskpart.partition(source, tmp_path / "coarse", 3, method="random", halo_hops=hops), source)
    assert part_bytes(tmp_path / "fine") == part_bytes(tmp_path / "coarse")


def test_hops_stop_where_the_graph_ends(tmp_path):
    out = check(homogeneous(6, [(i, i + 1) for i in range(5)]), tmp_path, 3, 64, False)
    stages = json.loads((tmp_path / "out" / "manifest.json").read_text())["statistics"]["stage_seconds"]
    assert "send hop 2" in stages and "send hop 9" not in stages
    assert max(out.halo_edges) > 0


@pytest.mark.parametrize("limit", [111, 200])
def test_wide_ids(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(ids, "INT32_MAX", limit)
    check(citations(), tmp_path, 3, 2, True)


def test_bytes_do_not_depend_on_the_scheduler_buffers_or_kind_of_set(tmp_path, scheduler, monkeypatch, request):
    source, options = citations(2).write(tmp_path / "source"), {"halo_hops": 3, "halo_out_edges": True}
    daskpart.partition(source, tmp_path / "cluster", 4, method="random", scheduler=scheduler, **options)
    request.getfixturevalue("tiny_buffers")
    monkeypatch.setattr(halo, "_SPARSE_RATIO", 0)
    daskpart.partition(source, tmp_path / "threads", 4, method="random", **options)
    assert part_bytes(tmp_path / "cluster") == part_bytes(tmp_path / "threads")


@pytest.mark.parametrize("name", ["indices", "edge_ids", "type_per_edge", "inner_edge"])
def test_verify_finds_a_wrong_halo_edge_under_a_right_checksum(tmp_path, name):
    source, out = citations().write(tmp_path / "source"), tmp_path / "out"
    flags = ["--parts", 3, "--method", "random", "--halo-hops", 2, "--halo-out-edges"]
    assert "halo edges" in run_cli("partition", source, out, *flags).stdout
    path = out / "part1" / f"{name}.npy"
    array = np.load(path)
    array[-1] ^= True
    np.save(path, array)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"][f"part1/{name}.npy"]["crc32"] = zlib.crc32(path.read_bytes())
    (out / "manifest.json").write_text(json.dumps(manifest))
    result = run_cli("verify", out)
    assert result.exit_code == 1
    assert f"{name}.npy: row {len(array) - 1}: the owned edges imply another halo" in result.stderr


@pytest.mark.parametrize("hops", [0, -1, 65])
def test_hops_out_of_range_are_refused(tmp_path, hops):
    result = run_cli("partition", tmp_path, tmp_path / "out", "--parts", 2, "--halo-hops", hops)
    assert result.exit_code == 2 and "--halo-hops must be a whole number from 1 to 64" in result.stderr
