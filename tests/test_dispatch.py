"""Dispatch against the in-memory reference."""

import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import ETYPE, Example, assert_partitioned, citations, examples, homogeneous
from support import part_bytes

import daskpart
from daskpart.graph import ids
from daskpart.parts import halo
from daskpart.sources.parquet import ParquetChunk


def check(example, tmp_path, parts, **options):
    source = example.write(tmp_path / "source")
    summary = daskpart.partition(source, tmp_path / "out", parts, **{"method": "random", **options})
    assert_partitioned(summary, example)
    daskpart.verify(summary, source)
    return summary


@pytest.mark.usefixtures("tiny_buffers")
@given(
    example=examples(),
    parts=st.integers(1, 7),
    method=st.sampled_from(["random", "range"]),
    edge_format=st.sampled_from(["parquet", "csv", "numpy"]),
    feature_format=st.sampled_from(["parquet", "numpy"]),
    old_counts=st.booleans(),
    data=st.data(),
)
def test_any_graph_equals_the_reference(
    tmp_path_factory, example, parts, method, edge_format, feature_format, old_counts, data
):
    folder = tmp_path_factory.mktemp("example")

    def chunks(rows):
        return sorted(data.draw(st.lists(st.integers(0, rows), max_size=3)))

    graph = daskpart.read_graph(example.write(folder / "source", chunks, edge_format, feature_format, old_counts))
    owners = daskpart.assign(graph, parts=parts, method=method)
    daskpart.dispatch(graph, owners, folder / "out")
    assert_partitioned(folder / "out", example, owners)
    daskpart.verify(folder / "out", graph)


SHAPES = {
    "no edges": homogeneous(5, []),
    "one node": homogeneous(1, [(0, 0)]),
    "isolated top ID, loop and repeat": homogeneous(6, [(0, 1), (0, 1), (2, 2)]),
    "hub": homogeneous(50, [(i % 50, 7) for i in range(400)] + [(i, i // 2) for i in range(50)]),
    "one relation name, two targets": Example(
        {"a": 4, "b": 1},
        {
            ("a", "r", "a"): np.array([[0, 3]]),
            ("a", "r", "b"): np.array([[2, 0]]),
            ("b", "s", "a"): np.empty((0, 2), int),
        },
        {"a": {"x": np.ones((4, 2))}, "b": {"x": np.zeros((1, 3))}},
    ),
    "bipartite, colons in names": Example({"u:1": 3, "v": 2}, {("u:1", "has:a", "v"): np.array([[2, 1], [0, 0]])}),
}


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("parts", [1, 3, 60])
@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes(tmp_path, shape, parts):
    check(SHAPES[shape], tmp_path, parts)


def test_bytes_do_not_depend_on_chunks_workers_or_budget(tmp_path, request):
    example = citations(5)
    daskpart.partition(example.write(tmp_path / "a", 1), tmp_path / "first", 5, method="random", workers=1)
    request.getfixturevalue("tiny_buffers")
    source = example.write(tmp_path / "b", lambda rows: [0, 3, 3, rows // 2, rows - 1, rows], "csv", "numpy")
    daskpart.partition(source, tmp_path / "second", 5, method="random", workers=3, memory="1GiB")
    assert part_bytes(tmp_path / "first") == part_bytes(tmp_path / "second")
    first, second = (json.loads((tmp_path / name / "manifest.json").read_text()) for name in ("first", "second"))
    assert first["files"] == second["files"]


def test_seed_changes_the_owners_and_every_type_is_even(tmp_path):
    source = citations(3).write(tmp_path / "source")
    first, again, other = (daskpart.assign(source, 7, method="random", seed=seed) for seed in (1, 1, 2))
    assert first.owner.tolist() == again.owner.tolist() != other.owner.tolist()
    assert all(np.ptp(np.bincount(owners)) <= 1 for owners in [first.owner, *first.values()])


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("limit", [40, 111, 112, 200, 509, 510])
def test_widths_are_chosen_separately_and_right_at_each_boundary(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(ids, "INT32_MAX", limit)
    graph = daskpart.load_partition(check(citations(), tmp_path, 3), 0, arrays="numpy").graph
    assert graph.node_ids.dtype == (np.int32 if limit >= 112 else np.int64)
    assert graph.edge_ids.dtype == (np.int32 if limit >= 510 else np.int64)
    assert graph.indptr.dtype == (np.int32 if len(graph.indices) <= limit else np.int64)


def test_a_listed_halo_gives_the_same_bytes_as_a_bitmap(tmp_path, monkeypatch):
    source = citations(4).write(tmp_path / "source")
    daskpart.partition(source, tmp_path / "bits", 4, method="random")
    monkeypatch.setattr(halo, "_SPARSE_RATIO", 0)
    daskpart.partition(source, tmp_path / "list", 4, method="random")
    assert part_bytes(tmp_path / "bits") == part_bytes(tmp_path / "list")


def test_owned_and_halo_nodes_are_counted_apart(tmp_path):
    clique = [(a, b) for a in range(8) for b in range(8) if a != b]
    one = check(homogeneous(8, clique), tmp_path / "one", 4, method="range")
    assert (one.part_nodes, one.halo_nodes, one.cut_edges) == ((2,) * 4, (6,) * 4, 48)
    apart = homogeneous(32, [(a + 8 * c, b + 8 * c) for c in range(4) for a, b in clique])
    four = check(apart, tmp_path / "four", 4, method="range")
    assert (four.part_nodes, four.halo_nodes, four.cut_edges) == ((8,) * 4, (0,) * 4, 0)


def test_a_one_way_chain_keeps_its_direction_in_many_parts(tmp_path):
    example = homogeneous(6000, [(i, i + 1) for i in range(5000)])
    source = example.write(tmp_path / "source")
    daskpart.verify(daskpart.partition(source, tmp_path / "out", 300, method="range"), source)
    part = daskpart.load_partition(tmp_path / "out", 7, arrays="numpy")
    assert part.orig_eids[ETYPE].tolist() == list(range(139, 159))
    assert part.graph.node_ids[part.graph.indices].tolist() == list(range(139, 159))


def test_a_stalled_reader_is_waited_for(tmp_path, monkeypatch):
    read, stalls = ParquetChunk.read, [1.5]

    def slow_read(*arguments):
        time.sleep(stalls.pop() if stalls else 0)
        return read(*arguments)

    monkeypatch.setattr(ParquetChunk, "read", slow_read)
    check(citations(), tmp_path, 3, workers=1)
    assert not stalls


@pytest.mark.parametrize("name", ["cora", "pubmed", "slashdot"])
def test_public_graphs(graphs, tmp_path, name):
    daskpart.verify(daskpart.partition(graphs / name, tmp_path / "out", 4, method="random"), graphs / name)
