"""Loading from an S3 server, through the local cache."""

import json
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest
from object_store import Relay, recorded_requests
from support import part_bytes

import daskpart
from daskpart import BasicPartitionBook, DamagedOutputError, DaskpartError, load_partition
from daskpart.loader import local_copy
from daskpart.training import PartitionedGraph

NUM_NODES = 300


def write_output(folder, seed=0):
    rng = np.random.default_rng(seed)
    names = np.array([f"n{i}" for i in range(NUM_NODES)])
    wide = pa.FixedSizeListArray.from_arrays(rng.random(NUM_NODES * 2000), 2000)  # 1.6 MB in a part.
    edges = pa.table({"src": rng.choice(names, 2000), "dst": rng.choice(names, 2000)})
    daskpart.partition(edges, folder, 3, method="random", seed=seed, node_table=pa.table({"id": names, "x": wide}))
    return folder


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return write_output(tmp_path_factory.mktemp("local") / "out")


@pytest.fixture
def out(s3, url, local):
    return s3.upload(local, url)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DASKPART_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def cached(cache):
    return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in cache.glob("*/*/part*/[!.]*")}


def one_part(local, part):
    return {name: content for name, content in part_bytes(local).items() if name.startswith(f"part{part}/")}


def test_only_the_manifest_and_one_part_are_fetched_and_only_once(out, local, cache):
    with recorded_requests() as requests:
        part = load_partition(out, 1)
    assert sorted(key.partition("/")[2] for _, key in requests) == ["manifest.json", *one_part(local, 1)]
    assert cached(cache) == one_part(local, 1)
    expected = load_partition(local, 1)
    assert part.node_feats["_N"]["x"].equal(expected.node_feats["_N"]["x"]) and part.raw_ids() == expected.raw_ids()
    with recorded_requests() as requests:
        load_partition(out, 1)
        daskpart.load_partition_book(out, 2)
    assert [key.partition("/")[2] for _, key in requests] == ["manifest.json"] * 2


def test_books_and_training(out, local, cache):
    ids = np.arange(NUM_NODES)
    books = [BasicPartitionBook.from_output(path, 0, "numpy") for path in (out, local)]
    assert (books[0].nid2partid(ids) == books[1].nid2partid(ids)).all()
    assert {name.partition("/")[2] for name in cached(cache)} == {"orig_nids.npy", "orig_eids.npy"}
    with PartitionedGraph(out) as found, PartitionedGraph(local) as expected:
        assert found.node_features("x", ids).equal(expected.node_features("x", ids))


def test_a_pickled_part_opens_on_a_machine_with_another_cache(out, local, tmp_path, monkeypatch):
    sent = pickle.dumps(load_partition(out, 2))
    monkeypatch.setenv("DASKPART_CACHE_DIR", str(tmp_path / "other"))
    assert pickle.loads(sent).part_id == 2 and cached(tmp_path / "other") == one_part(local, 2)


OPEN = """
import sys, daskpart
from object_store import recorded_requests
with recorded_requests() as requests:
    print("ready", flush=True), sys.stdin.readline()
    part = daskpart.load_partition(sys.argv[1], 0, "numpy")
assert not {"dask", "distributed", "torch"} & set(sys.modules)
print(len(requests) - 1, part.node_feats["_N"]["x"].sum())
"""


def start_opening(out, **environment):
    environment = {**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", OPEN, out], env=environment, **pipes)


def test_many_processes_fetch_each_file_once_between_them(out, local):
    processes = [start_opening(out) for _ in range(4)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 4
    for process in processes:
        process.stdin.close()
    fetched, sums = zip(*(process.stdout.read().split() for process in processes), strict=True)
    assert [process.wait() for process in processes] == [0] * 4
    assert sum(map(int, fetched)) == len(one_part(local, 0))
    assert set(map(float, sums)) == {load_partition(local, 0, "numpy").node_feats["_N"]["x"].sum()}


def test_a_killed_download_is_made_again(s3, out, local, cache):
    with Relay(s3) as relay:
        process = start_opening(out, AWS_ENDPOINT_URL=relay.endpoint)
        relay.faults.append(process.kill)
        process.communicate()
    assert process.returncode == -9 and "part0/node_feat_0.npy" not in cached(cache)
    load_partition(out, 0)
    assert cached(cache) == one_part(local, 0)
    assert not [path for path in cache.rglob(".*") if path.stat().st_size]


@pytest.mark.parametrize("damage", [lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[:-1], None])
def test_a_damaged_object_is_named_and_not_kept(s3, out, local, cache, damage):
    path, content = f"{out}/part0/indices.npy", (local / "part0/indices.npy").read_bytes()
    s3.fs.rm_file(path) if damage is None else s3.fs.pipe_file(path, damage(content))
    with pytest.raises(DamagedOutputError, match=path):
        load_partition(out, 0)
    assert "part0/indices.npy" not in cached(cache)
    s3.fs.pipe_file(path, content)
    load_partition(out, 0)


def test_a_manifest_cannot_name_a_file_outside_the_cache(s3, out, local):
    manifest = json.loads((local / "manifest.json").read_text())
    manifest["files"]["part0/../../../../stray"] = {"size": 0, "crc32": 0}
    s3.fs.pipe_file(f"{out}/manifest.json", json.dumps(manifest).encode())
    with pytest.raises(DamagedOutputError, match="stray"):
        load_partition(out, 0)


def test_an_overwritten_output_is_fetched_anew_and_open_parts_go_on(s3, out, local, tmp_path, cache):
    old, other = load_partition(out, 0), write_output(tmp_path / "other", seed=1)
    s3.upload(other, out)
    assert load_partition(out, 0).raw_ids() == load_partition(other, 0).raw_ids() != old.raw_ids()
    assert old.raw_ids() == load_partition(local, 0).raw_ids()
    del old
    load_partition(out, 1)
    assert len(list(cache.glob("*/*/manifest.json"))) == 1
    assert cached(cache) == one_part(other, 0) | one_part(other, 1)


def test_an_overwrite_during_the_download_is_no_mix(s3, out, tmp_path, monkeypatch):
    other, download, turn = write_output(tmp_path / "other", seed=1), local_copy._download, threading.Lock()

    def overwrite_first(url, *rest):
        if url.endswith("node_feat_0.npy") and turn.acquire(blocking=False):
            s3.upload(other, out)
        return download(url, *rest)

    monkeypatch.setattr(local_copy, "_download", overwrite_first)
    with pytest.raises(DaskpartError, match="overwritten while it was being opened"):
        load_partition(out, 0)
    assert load_partition(out, 0).raw_ids() == load_partition(other, 0).raw_ids()


def test_a_cache_that_cannot_be_written_is_named(out, cache):
    cache.write_text("a file")
    with pytest.raises(DaskpartError, match="DASKPART_CACHE_DIR"):
        load_partition(out, 0)
