"""Outputs that a release wrote must open, whole, in every later one."""

from pathlib import Path

import pyarrow as pa

import daskpart

VERSION_1 = Path(__file__).parent / "format_v1"
CITES, WRITES = ("paper", "cites", "paper"), ("author", "writes", "paper")


def test_version_1_verifies_against_its_source():
    assert daskpart.verify(VERSION_1 / "out", VERSION_1 / "source").num_edges == 9


def test_version_1_loads():
    parts = [daskpart.load_partition(VERSION_1 / "out", part) for part in range(2)]
    assert [part.raw_ids("paper").to_pylist() for part in parts] == [["p0", "p1", "p2"], ["p3", "p4", "p5"]]
    assert [part.raw_ids("author").to_pylist() for part in parts] == [[70], [-3]]
    second = parts[1]
    assert second.node_feats["paper"]["x"].tolist() == [[3, -3], [4, -4], [5, -5]]
    assert second.node_tables["paper"]["title"].cast(pa.string()).to_pylist() == ["d", "e", "f"]
    assert second.orig_eids[CITES].tolist() == [2, 4, 5] and second.edge_feats[CITES]["year"].tolist() == [
        2002,
        2004,
        2005,
    ]
    assert second.orig_eids[WRITES].tolist() == [1, 2]
    assert second.graph.inner_edge.sum() == 5 < len(second.graph.indices)
    assert second.book.nid2partid([2, 3], "paper") == [0, 1]
