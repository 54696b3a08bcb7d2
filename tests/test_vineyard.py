"""Parts in a real vineyardd."""

import gc
import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from frameworks import needs, run_peer
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import citations, examples
from support import run_python
from vineyard_daemon import get_memory_usage, run_vineyardd

import daskpart
from daskpart import DamagedOutputError, InputError
from daskpart.storage.checksum import FileRecord, measure
from daskpart.vineyard import Fragment, id_filter, id_select, open_partition, publish_partition, remove_partition
from daskpart.vineyard.connection import Connection

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="vineyardd needs Linux")


@pytest.fixture(scope="module")
def private_folder():
    """Not pytest's, whose path may be too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def socket(private_folder):
    with run_vineyardd(private_folder / "main") as socket:
        yield socket


def write_output(folder, example, parts, **options):
    daskpart.partition(example.write(folder / "source"), folder / "out", parts, method="random", **options)
    return folder / "out"


@pytest.fixture
def out(tmp_path):
    return write_output(tmp_path, citations(), 3)


@pytest.fixture
def name(out, socket):
    name = publish_partition(out, 1, socket)
    yield name
    gc.collect()
    remove_partition(socket, name)


def contents(part):
    return vars(part.graph), part.node_feats, part.edge_feats, part.orig_nids, part.orig_eids


@settings(max_examples=15)
@given(example=examples(), parts=st.integers(1, 5), arrays=st.sampled_from(["torch", "numpy"]))
def test_a_published_part_equals_its_files_and_is_freed_whole(tmp_path_factory, socket, example, parts, arrays):
    out, before = write_output(tmp_path_factory.mktemp("any"), example, parts), get_memory_usage(socket)
    name = publish_partition(out, parts - 1, socket, "any/näme ~1")
    part, expected = open_partition(socket, name, arrays), daskpart.load_partition(out, parts - 1, arrays)
    assert type(part) is daskpart.Partition and part.book.metadata() == expected.book.metadata()
    torch.testing.assert_close(contents(part), contents(expected), rtol=0, atol=0)
    assert all(part.raw_ids(ntype) == expected.raw_ids(ntype) for ntype in example.num_nodes)
    del part
    remove_partition(socket, name)
    assert get_memory_usage(socket) == before


WRITE = """
import pickle, sys
part = pickle.loads(bytes.fromhex(sys.argv[1]))
x = part.node_feats["paper"]["x"]
print(x.sum())
x[:] = 7
assert (x == 7).all() and not {"vineyard", "pandas", "dask"} & set(sys.modules)
"""


def test_another_process_opens_a_pickled_part_and_its_writes_stay_there(out, socket, name):
    assert name == "example/part1"
    part, expected = open_partition(socket, name, "numpy"), daskpart.load_partition(out, 1, "numpy")
    out.rename(out.with_name("gone"))
    pickled = pickle.dumps(part)
    assert len(pickled) < 2000
    assert run_python(WRITE, pickled.hex()).strip() == str(expected.node_feats["paper"]["x"].sum())
    torch.testing.assert_close(contents(part), contents(expected))


@needs("DASKPART_VINEYARD_PYTHON")
def test_vineyards_own_client_reads_the_arrays(out, socket, name):
    arrays = run_peer("vineyard_read", {"socket": socket, "name": name}, os.environ["DASKPART_VINEYARD_PYTHON"])
    assert arrays.keys() == {path.name for path in (out / "part1").iterdir()}
    for file, array in arrays.items():
        np.testing.assert_array_equal(array, np.load(out / "part1" / file), strict=True)


@pytest.mark.parametrize("arrays", ["torch", "numpy"])
def test_timestamps_are_ticks_in_torch(tmp_path, socket, arrays):
    times = np.array([5, 7], "datetime64[ms]")
    (tmp_path / "source").mkdir()
    pq.write_table(pa.table({"src": [0, 1], "dst": [1, 0], "time": times}), tmp_path / "source/edges.parquet")
    daskpart.partition(tmp_path / "source", tmp_path / "out", 1, method="random")
    name = publish_partition(tmp_path / "out", 0, socket, f"times/{arrays}")
    for part in (daskpart.load_partition(tmp_path / "out", 0, arrays), open_partition(socket, name, arrays)):
        expected = times if arrays == "numpy" else np.array([5, 7])
        np.testing.assert_array_equal(np.asarray(part.edge_feats["_N", "_E", "_N"]["time"]), expected, strict=True)


def test_every_listed_file_is_published(out, socket):
    table, manifest = pa.table({"text": ["a", None]}), json.loads((out / "manifest.json").read_text())
    pq.write_table(table, out / "part0/extra.parquet")
    manifest["files"]["part0/extra.parquet"] = measure(str(out / "part0/extra.parquet"))._asdict()
    (out / "manifest.json").write_text(json.dumps(manifest))
    assert open_partition(socket, publish_partition(out, 0, socket, "tables"))._store.table("extra.parquet") == table
    remove_partition(socket, "tables")


HOLD = """
import sys
from daskpart.vineyard import open_partition
rows = open_partition(sys.argv[1], "held", "numpy").graph.indices[3:]
print("open", flush=True)
sys.stdin.read()
"""


def test_a_part_cannot_be_removed_under_a_reader(out, socket, name):
    publish_partition(out, 0, socket, "held")
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, socket], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        assert reader.stdout.readline() == b"open\n"
        with pytest.raises(InputError, match="'held' is still open"):
            remove_partition(socket, "held")
        reader.kill()
    other = open_partition(socket, name)
    remove_partition(socket, "held")
    assert other.part_id == 1
    with pytest.raises(InputError, match="no part named 'held'"):
        open_partition(socket, "held")


def test_wrong_calls_are_named_and_leave_nothing(out, socket, name):
    with closing(Connection(str(socket))) as connection:
        object_id = connection.create_object({"typename": "vineyard::Scalar<int>", "value_": 3, "nbytes": 0})
        connection.send_request("persist", id=object_id)
        connection.send_request("put_name", object_id=object_id, name="stranger")
    before = get_memory_usage(socket)
    calls = {
        "'example/part1' is taken": lambda: publish_partition(out, 1, socket),
        "not 3": lambda: publish_partition(out, 3, socket),
        "not ''": lambda: publish_partition(out, 0, socket, ""),
        "No vineyardd answers at .*absent": lambda: publish_partition(out, 0, socket.with_name("absent")),
        "no part named 'x'": lambda: remove_partition(socket, "x"),
        "'stranger' in Vineyard is a vineyard::Scalar": lambda: open_partition(socket, "stranger"),
    }
    for named, call in calls.items():
        with pytest.raises(InputError, match=named):
            call()
    path = out / "part0/orig_nids.npy"
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(DamagedOutputError, match=r"orig_nids\.npy does not match its checksum"):
        publish_partition(out, 0, socket)
    assert get_memory_usage(socket) == before


@pytest.mark.parametrize("request_name", ["create_buffer", "seal", "create_data", "persist", "put_name", None])
def test_an_interrupt_at_any_step_leaves_no_object(out, private_folder, monkeypatch, request_name):
    """None interrupts while a blob is being written."""
    send_request, extend_record = Connection.send_request, FileRecord.extended

    def send_or_interrupt(connection, request, **fields):
        if request == request_name and get_memory_usage(socket):
            raise KeyboardInterrupt
        return send_request(connection, request, **fields)

    def extend_or_interrupt(record, data):
        if request_name is None and record.size:
            raise KeyboardInterrupt
        return extend_record(record, data)

    monkeypatch.setattr(Connection, "send_request", send_or_interrupt)
    monkeypatch.setattr(FileRecord, "extended", extend_or_interrupt)
    with run_vineyardd(private_folder / "interrupted") as socket, closing(Connection(str(socket))) as connection:
        with pytest.raises(KeyboardInterrupt):
            publish_partition(out, 0, socket)
        assert get_memory_usage(socket) == 0
        assert not connection.send_request("list_data", pattern="*", regex=False, limit=100)["content"]


def test_a_full_store_is_left_empty_and_an_open_part_outlives_the_daemon(tmp_path, private_folder):
    out = write_output(tmp_path, citations(200), 1)
    with run_vineyardd(private_folder / "small", "2Mi") as socket:
        with pytest.raises(InputError, match="is full"):
            publish_partition(out, 0, socket)
        assert get_memory_usage(socket) == 0
    with run_vineyardd(socket):
        part = open_partition(socket, publish_partition(out, 0, socket))
    torch.testing.assert_close(contents(part), contents(daskpart.load_partition(out, 0)))


def test_exhausted_shared_memory_is_named_and_leaves_nothing(out, socket, monkeypatch):
    """Writes to /dev/full fail with ENOSPC, as they do if /dev/shm is smaller than the store."""
    create_blob, memory_usage = Connection.create_blob, get_memory_usage(socket)
    with open("/dev/full", "r+b") as device:

        def create_full_blob(connection, size):
            blob_id, blob = create_blob(connection, size)
            return blob_id, blob._replace(descriptor=device.fileno())

        monkeypatch.setattr(Connection, "create_blob", create_full_blob)
        with pytest.raises(InputError, match=r"shared memory .* is full.*/dev/shm"):
            publish_partition(out, 0, socket, "exhausted")
    assert get_memory_usage(socket) == memory_usage


def edges_of(adjacency, offset):
    rows = offset + np.repeat(np.arange(len(adjacency.indptr) - 1), np.diff(adjacency.indptr))
    return list(zip(rows.tolist(), adjacency.edge_ids.tolist(), adjacency.neighbours.tolist(), strict=True))


def assert_adjacency(out, example, layout):
    parts = daskpart.load_partitions(out, arrays="numpy")
    book, (row, other) = parts[0].book, (1, 0) if layout == "csc" else (0, 1)
    new_id = {t: np.argsort(np.concatenate([part.orig_nids[t] for part in parts])) for t in example.num_nodes}
    expected = {None: []}
    for etype, pairs in example.edges.items():
        pairs, ntypes = pairs[np.concatenate([part.orig_eids[etype] for part in parts])], etype[::2]
        ends, ids = [new_id[t][pairs[:, end]] for end, t in enumerate(ntypes)], np.arange(len(pairs))
        expected[etype] = zip(ends[row], ids, ends[other], strict=True)
        ends = [book.map_to_homo_nid(end, t) for end, t in zip(ends, ntypes, strict=True)]
        expected[None] += zip(ends[row], book.map_to_homo_eid(ids, etype), ends[other], strict=True)
    for etype, edges in expected.items():
        found, ntype = [], etype and etype[2 * row]
        for fragment in map(Fragment, parts):
            adjacency = getattr(fragment, layout)(etype, edge_ids=True)
            assert len(adjacency.indptr) == fragment.num_vertices(ntype) + 1
            assert getattr(fragment, layout)(etype).edge_ids is None
            found += edges_of(adjacency, fragment.vertex_offset(ntype))
        assert found == sorted(edges)


@settings(max_examples=20)
@given(example=examples(), parts=st.integers(1, 4), hops=st.integers(1, 2), out_edges=st.booleans())
def test_the_fragments_adjacency_is_the_graphs(tmp_path_factory, example, parts, hops, out_edges):
    out = write_output(tmp_path_factory.mktemp("adjacency"), example, parts, halo_hops=hops, halo_out_edges=out_edges)
    assert_adjacency(out, example, "csc")
    if parts == 1 or out_edges:
        assert_adjacency(out, example, "csr")
    else:
        with pytest.raises(InputError, match="--halo-out-edges"):
            Fragment(daskpart.load_partition(out, 0)).csr()


def test_feature_columns(socket, name):
    fragment = Fragment(open_partition(socket, name))
    stored = fragment.part.node_feats["paper"]
    assert fragment.node_features(["x"], "paper").data_ptr() == stored["x"].data_ptr()
    both = fragment.node_features(["train_mask", "x"], "paper", dtype=torch.float32)
    assert torch.equal(both, torch.column_stack([stored["train_mask"], stored["x"]]))
    assert torch.equal(fragment.edge_features(etype="in"), fragment.part.edge_feats["paper", "in", "venue"]["code"])
    wrong = {"differ in dtype": ([], "paper"), "'y'": (["y"], "paper"), "no features": ([], "venue"), "Name one": ()}
    for named, arguments in wrong.items():
        with pytest.raises(InputError, match=named):
            fragment.node_features(*arguments)


def test_the_fragment_book_and_its_id_functions(socket, name):
    fragment = Fragment(open_partition(socket, name))
    assert (fragment.fid, fragment.vertex_offset("venue"), fragment.num_vertices("venue")) == (1, 4, 4)
    assert fragment.global_to_local([7, 4], "venue") == [3, 0]
    ids, book = torch.tensor([0, 5, 11, 8]), pickle.loads(pickle.dumps(fragment.book("venue", {0: 2, 1: 0, 2: 1})))
    assert fragment.book("venue")[ids].tolist() == book.fragment_of(ids).tolist() == [0, 1, 2, 2]
    assert book[ids].tolist() == [2, 0, 1, 1]
    assert id_select(ids, book[ids] == 1, book).tolist() == [3, 0]
    assert id_filter(book, 1).tolist() == [8, 9, 10, 11]
    calls = {
        "ID 8 is outside part 1": lambda: fragment.global_to_local([8], "venue"),
        "ID 12 is outside": lambda: book[[12]],
        "Partition 3 serves no": lambda: id_filter(book, 3),
        "mask must be boolean": lambda: id_select(ids, ids, book),
        "its own partition": lambda: fragment.book("venue", [0, 0, 1]),
    }
    for named, call in calls.items():
        with pytest.raises(InputError, match=named):
            call()
