"""What the loader promises."""

import json
import os
import pickle
import shutil

import numpy as np
import psutil
import pytest
import torch
from reference import ETYPE, citations, homogeneous
from support import part_bytes, run_python

import daskpart
from daskpart import DamagedOutputError, DaskpartError, InputError, load_partition
from daskpart.loader import load_partitions, store
from daskpart.storage.npy import npy_header


def write_output(folder, example=None, parts=3, **options):
    source = (example or citations(20)).write(folder / f"source{len(list(folder.iterdir()))}")
    daskpart.partition(source, folder / "out", parts, method="random", **options)
    return folder / "out"


@pytest.fixture
def out(tmp_path):
    return write_output(tmp_path)


def edit_manifest(out, change):
    manifest = json.loads((out / "manifest.json").read_text())
    change(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))


def mapped_files(folder):
    return {region.path for region in psutil.Process().memory_maps() if region.path.startswith(str(folder))}


@pytest.mark.parametrize("arrays", ["torch", "numpy"])
def test_writes_reach_neither_the_files_nor_another_reader(out, arrays):
    before, part, other = part_bytes(out), load_partition(out, 1, arrays), load_partition(out, 1, arrays)
    assert isinstance(part.graph.indices, torch.Tensor if arrays == "torch" else np.ndarray)
    part.node_feats["paper"]["x"][:] = -1
    part.graph.indices[:] = -1
    assert (part.node_feats["paper"]["x"] == -1).all()
    assert (other.node_feats["paper"]["x"] >= 0).all() and (other.graph.indices >= 0).all()
    del part
    assert part_bytes(out) == before


def test_maps_last_as_long_as_their_arrays_and_hold_no_descriptors(out):
    descriptors = psutil.Process().num_fds()
    parts = load_partitions(out)
    assert [part.part_id for part in parts] == [0, 1, 2]
    assert mapped_files(out) == {str(path) for path in out.glob("part*/*.npy") if np.load(path).size}
    assert psutil.Process().num_fds() <= descriptors
    rows = parts[2].graph.indices[5:]
    del parts
    assert mapped_files(out) == {str(out / "part2/indices.npy")}
    assert rows.tolist() == np.load(out / "part2/indices.npy")[5:].tolist()


def test_a_file_larger_than_memory_opens(tmp_path):
    out = write_output(tmp_path, homogeneous(4, [(0, 1)], x=np.ones((4, 1), np.float32)), parts=1)
    width = psutil.virtual_memory().total // 4

    def widen(manifest):
        (feature,) = manifest["node_features"]
        name, header = f"part0/{feature['file']}", npy_header(np.float32, (4, width))
        feature["row_shape"], manifest["files"][name]["size"] = [width], len(header) + 16 * width
        (out / name).write_bytes(header)
        os.truncate(out / name, len(header) + 16 * width)

    edit_manifest(out, widen)
    x = load_partition(out, 0).node_feats["_N"]["x"]
    x[3, -1] = 2
    assert x.shape == (4, width) and x[3, -2:].tolist() == [0, 2]
    shutil.rmtree(out)


OPEN = """
import sys, tracemalloc, numpy
tracemalloc.start()
import daskpart
part = daskpart.load_partition(sys.argv[1], 0, arrays="numpy")
print(part.book.eid2partid([10**10 - 1])[0], tracemalloc.get_traced_memory()[1])
tracemalloc.stop()
import daskpart.vineyard
assert not {"dask", "distributed", "torch", "numba", "pyarrow", "fsspec", "vineyard"} & set(sys.modules)
import daskpart.training
assert not {"dask", "distributed"} & set(sys.modules)
"""


def test_one_tiny_part_of_a_huge_graph_needs_only_its_folder_little_memory_and_few_imports(tmp_path):
    out = write_output(tmp_path, homogeneous(4, [(0, 1), (1, 2), (2, 3), (3, 0)]), parts=2)
    edit_manifest(out, lambda manifest: manifest.update(node_offsets=[0, 2, 10**9], edge_offsets=[0, 2, 10**10]))
    shutil.rmtree(out / "part1")
    owner, peak = map(int, run_python(OPEN, out.rename(tmp_path / "moved")).split())
    assert owner == 1 and peak < 8 << 20


def test_the_book_needs_only_the_manifest(out):
    for folder in out.glob("part*"):
        shutil.rmtree(folder)
    assert daskpart.load_partition_book(out, 2)._num_nodes("venue") == 240


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "long": lambda path: path.write_bytes(path.read_bytes() + b"0"),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "narrower dtype": lambda path: path.write_bytes(path.read_bytes().replace(b"<i4", b"<i2", 1)),
    "broken header": lambda path: path.write_bytes(path.read_bytes().replace(b"}", b"(", 1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named(out, damage):
    DAMAGE[damage](out / "part1/indices.npy")
    with pytest.raises(DamagedOutputError, match=r"part1/indices\.npy"):
        load_partition(out, 1)
    load_partition(out, 0)


def test_a_manifest_that_does_not_fit_is_named(out):
    edit_manifest(out, lambda manifest: manifest["node_offsets"].__setitem__(3, manifest["node_offsets"][3] + 1))
    with pytest.raises(DamagedOutputError, match=r"part0/.* rows, but the manifest gives"):
        load_partition(out, 0)
    edit_manifest(out, lambda manifest: manifest.pop("edge_offsets"))
    with pytest.raises(DamagedOutputError, match="edge_offsets"):
        load_partition(out, 0)
    (out / "manifest.json").unlink()
    with pytest.raises(InputError, match=r"has no manifest\.json"):
        load_partition(out, 0)


def test_wrong_calls_are_named(out):
    for arguments, named in [((out, 3), "not 3"), ((out, 0, "jax"), "'jax'"), (("memory://out", 0), "no manifest")]:
        with pytest.raises(InputError, match=named):
            load_partition(*arguments)
    with pytest.raises(InputError, match="'papers'"):
        load_partition(out, 0).raw_ids("papers")


def test_an_overwrite_during_opening_never_gives_a_mix(out, monkeypatch):
    map_array, overwrites = store.map_array, [lambda: write_output(out.parent, seed=1, overwrite=True)]

    def map_then_overwrite(path):
        array = map_array(path)
        while overwrites:
            overwrites.pop()()
        return array

    monkeypatch.setattr(store, "map_array", map_then_overwrite)
    with pytest.raises(DaskpartError, match="overwritten while"):
        load_partition(out, 0)


def test_an_open_part_outlives_an_overwrite_but_its_pickle_does_not(out):
    part = load_partition(out, 0)
    before, pickled = part.orig_nids["paper"].tolist(), pickle.dumps(part)
    write_output(out.parent, seed=1, overwrite=True)
    assert part.orig_nids["paper"].tolist() == before
    with pytest.raises(DaskpartError, match="overwritten"):
        pickle.loads(pickled)


def test_a_pickle_is_small_and_carries_what_the_user_changed(out):
    part = load_partition(out, 1)
    assert len(pickle.dumps(part)) < 2000
    part.node_feats["paper"]["x"][3:5] *= -1
    part.node_feats["author"]["x"] = part.node_feats["author"]["x"] + 1
    part.node_feats["venue"]["new"] = torch.ones(80)
    del part.node_feats["paper"]["train_mask"]
    copy = pickle.loads(pickle.dumps(part))
    torch.testing.assert_close(copy.node_feats, part.node_feats)
    torch.testing.assert_close(vars(copy.graph), vars(part.graph))
    assert copy.book.partid == 1


class Probe(torch.utils.data.Dataset):
    def __init__(self, part, basic_book):
        self.part, self.basic_book = part, basic_book

    def __len__(self):
        return 2

    def __getitem__(self, row):
        x = self.part.node_feats["_N"]["x"]
        seen = float(x.sum())
        x.fill_(-1)
        shared = [region.size for region in psutil.Process().memory_maps() if region.path.startswith("/dev/shm")]
        return seen, self.part.book[row], self.basic_book.eid2partid(10**6 - 1 - row, ETYPE), sum(shared)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_share_the_data_but_not_their_writes(tmp_path, start):
    out = write_output(tmp_path, homogeneous(6, [(0, 1)], x=np.ones((6, 2), np.float32)), parts=2)
    part, basic_book = load_partition(out, 1), daskpart.BasicPartitionBook(0, 2, [0], np.arange(10**6) % 2)
    part.node_feats["_N"]["x"] *= 2
    loader = torch.utils.data.DataLoader(Probe(part, basic_book), None, num_workers=2, multiprocessing_context=start)
    first, second = loader
    assert (first[:3], second[:3]) == ([12, 0, 1], [12, 0, 0])
    assert start == "fork" or first[3] >= 10**6
    assert (part.node_feats["_N"]["x"] == 2).all()
