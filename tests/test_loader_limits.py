"""The loader at the limits of a process: vm.max_map_count, and the interpreter's exit."""

import os
import pickle
import shutil
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reference import homogeneous
from support import part_bytes, run_python

import daskpart
from daskpart.loader import packing
from daskpart.storage.maps import map_private

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_default_map_limit = pytest.mark.skipif(
    sys.platform == "linux" and int(Path("/proc/sys/vm/max_map_count").read_text()) > 1 << 17,
    reason="vm.max_map_count is too high to reach",
)

PART_COUNT, NODE_COUNT = 8, 8 * 50
# 30 features of 200 bytes in each part, and 10 of 51,200 bytes.
FEATURES = {f"f{i}": np.random.default_rng(i).random((NODE_COUNT, 256 if i < 10 else 1), np.float32) for i in range(40)}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory, nodes = tmp_path_factory.mktemp("maps"), np.arange(NODE_COUNT)
    source = homogeneous(NODE_COUNT, np.column_stack([nodes, nodes[::-1]]), **FEATURES).write(directory / "source")
    return Path(daskpart.partition(source, directory / "out", PART_COUNT, method="range"))


def limit_maps(monkeypatch, map_count):
    monkeypatch.setattr(packing, "count_available_maps", lambda: packing._RESERVED_MAPS + map_count)


def list_mapped_sizes(out):
    return [os.path.getsize(m.path) for m in psutil.Process().memory_maps() if m.path.startswith(str(out))]


@pytest.mark.parametrize("map_count", [0, 30, 80])
def test_the_largest_files_stay_mapped_and_packed_ones_behave_alike(out, monkeypatch, map_count):
    limit_maps(monkeypatch, map_count)
    content, descriptor_count = part_bytes(out), psutil.Process().num_fds()
    parts = daskpart.load_partitions(out, arrays="numpy")
    assert list_mapped_sizes(out) == [51_200 + 128] * map_count
    assert len(pickle.dumps(parts[3])) < 3000
    parts[3].node_feats["_N"]["f20"] *= 5
    expected = FEATURES | {"f20": FEATURES["f20"].copy()}
    expected["f20"][parts[3].orig_nids["_N"]] *= 5
    for opened in (parts, pickle.loads(pickle.dumps(parts))):
        for name, rows in expected.items():
            actual = np.concatenate([part.node_feats["_N"][name] for part in opened])
            np.testing.assert_array_equal(actual, rows, strict=True)
        assert opened[3].raw_ids().to_pylist() == list(range(150, 200))
    del parts, opened
    assert part_bytes(out) == content and psutil.Process().num_fds() <= descriptor_count


def test_files_too_large_to_pack_give_an_error_that_names_the_limit(out, monkeypatch):
    limit_maps(monkeypatch, 30)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 << 20))
    with pytest.raises(daskpart.DaskpartError, match=r"exceed vm\.max_map_count.*\$TMPDIR.*sysctl"):
        daskpart.load_partitions(out)
    limit_maps(monkeypatch, 400)
    assert len(daskpart.load_partitions(out)) == PART_COUNT


USE_UP_MAPS = """
import sys, numpy
from daskpart.storage.maps import count_available_maps, map_private
from daskpart.training import PartitionedGraph
with open(sys.executable, "rb") as file:
    maps = [map_private(file.fileno(), 0, 1) for _ in range(count_available_maps() - 200)]
    graph = PartitionedGraph(sys.argv[1])
    print(numpy.asarray(graph.node_features("f7", numpy.arange(400))).sum())
    try:
        while True:
            maps.append(map_private(file.fileno(), 0, 1))
    except OSError as error:
        maps.clear()
        print(error)
"""


@needs_default_map_limit
def test_a_graph_of_more_files_than_the_kernel_has_maps_left_opens(out):
    total, error = run_python(USE_UP_MAPS, out).splitlines()
    assert np.float32(total) == FEATURES["f7"].sum()
    assert "vm.max_map_count" in error


def test_parts_that_are_pickled_together_read_the_manifest_once(out):
    parts = pickle.loads(pickle.dumps(daskpart.load_partitions(out)))
    assert len({id(part.manifest) for part in parts}) == 1


def test_keep_lasts_as_long_as_any_view_of_the_map(tmp_path):
    (path := tmp_path / "bytes").write_bytes(bytes(range(256)) * 64)
    reference = weakref.ref(keep := {"an object"})
    with open(path, "rb") as file:
        view = map_private(file.fileno(), 5000, 100, keep).view(np.int8)[2:4]
    del keep
    assert reference() is not None and view.view(np.uint8).tolist() == [5002 % 256, 5003 % 256]
    del view
    assert reference() is None


COUNT_THREADS = """
import sys, daskpart, psutil, pyarrow.parquet
part = daskpart.load_partition(sys.argv[1], 0, "numpy")
before = psutil.Process().num_threads()
print(part.node_tables["_N"]["bio"][0], part.edge_tables["_N", "_E", "_N"]["note"][0], part.raw_ids()[0])
print(psutil.Process().num_threads() - before)
"""


def test_reading_tables_starts_no_thread_that_could_deadlock_at_exit(tmp_path):
    (source := tmp_path / "source").mkdir()
    pq.write_table(pa.table({"id": ["a", "b"], "bio": ["first", "second"]}), source / "nodes.parquet")
    pq.write_table(pa.table({"src": ["b"], "dst": ["a"], "note": ["edge"]}), source / "edges.parquet")
    out = daskpart.partition(source, tmp_path / "out", 1)
    assert run_python(COUNT_THREADS, out.path).split() == ["first", "edge", "a", "0"]
