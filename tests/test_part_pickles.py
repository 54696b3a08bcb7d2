"""A pickled part carries every change that was made to it, however it was made."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from reference import homogeneous

import daskpart
from daskpart.loader import dirty_pages, pickling

X = np.random.default_rng(0).random((4096, 256), np.float32)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pickles")
    example = homogeneous(len(X), [(0, 1), (2, 3)], x=X, time=np.arange(len(X)).astype("datetime64[s]"))
    return daskpart.partition(example.write(directory / "source"), directory / "out", 1)


@pytest.fixture(params=["pagemap", "comparison"])
def detection(request, monkeypatch):
    monkeypatch.setattr(dirty_pages, "_BATCH_PAGES", 100)
    if request.param == "comparison":
        monkeypatch.setattr(pickling, "has_pagemap", lambda: False)


WRITES = {
    "numpy operator": ("numpy", lambda x: np.multiply(x, 5, out=x)),
    "numpy view": ("numpy", lambda x: x[7::301, -1].fill(-1)),
    "numpy last element": ("numpy", lambda x: x.put(-1, -1)),
    "tensor from numpy": ("numpy", lambda x: torch.from_numpy(x).mul_(5)),
    "torch operator": ("torch", lambda x: x.mul_(5)),
    "tensor.data": ("torch", lambda x: x.data.mul_(5)),
    "tensor.numpy()": ("torch", lambda x: x.numpy().put(0, -1)),
    "rebound tensor.data": ("torch", lambda x: setattr(x, "data", (x * 5).bfloat16())),
    "transposed in place": ("torch", lambda x: x.t_()),
    "requires_grad": ("torch", lambda x: x.requires_grad_()),
}


@pytest.mark.parametrize("write", WRITES)
def test_every_kind_of_write_survives_two_pickles(out, detection, write):
    arrays, modify = WRITES[write]
    part = daskpart.load_partition(out, 0, arrays)
    modify(x := part.node_feats["_N"]["x"])
    part.node_feats["_N"]["time"][5] = part.node_feats["_N"]["time"][9]
    part.graph.indices[:] = 3
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(part))))
    torch.testing.assert_close(copy.node_feats["_N"]["x"], x, rtol=0, atol=0)
    assert arrays == "numpy" or copy.node_feats["_N"]["x"].requires_grad == x.requires_grad
    assert copy.node_feats["_N"]["time"][5] == part.node_feats["_N"]["time"][9]
    assert copy.graph.indices.tolist() == [3, 3]


def test_a_write_in_inference_mode_survives(out):
    with torch.inference_mode():
        part = daskpart.load_partition(out, 0)
        part.node_feats["_N"]["x"] *= 5
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(part)).node_feats["_N"]["x"], X * 5)


@pytest.mark.parametrize("arrays", ["numpy", "torch"])
def test_a_pickle_grows_with_what_was_written_not_with_what_was_read(out, detection, arrays):
    part = daskpart.load_partition(out, 0, arrays)
    assert (np.asarray(part.node_feats["_N"]["x"]) == X).all() and part.node_tables
    assert len(pickle.dumps(part)) < 2000
    part.node_feats["_N"]["x"][2000, 0] = -1
    assert 2000 < len(pickle.dumps(part)) < X.nbytes / 10


def test_a_replaced_table_and_book_survive(out):
    part = daskpart.load_partition(out, 0)
    part.node_tables["_N"] = table = pa.table({"name": ["replaced"]})
    part.book = daskpart.BasicPartitionBook(0, 2, [0, 1], [1])
    copy = pickle.loads(pickle.dumps(part))
    assert copy.node_tables["_N"] == table and copy.book.num_partitions() == 2


class RowDataset(torch.utils.data.Dataset):
    def __init__(self, parts):
        self.parts = parts

    def __len__(self):
        return len(self.parts)

    def __getitem__(self, index):
        return self.parts[index].node_feats["_N"]["x"][-1].tolist()


def test_data_loader_workers_see_writes_that_torch_does_not_count(out):
    parts = [daskpart.load_partition(out, 0, arrays) for arrays in ("numpy", "torch", "torch")]
    first, second, third = (part.node_feats["_N"]["x"] for part in parts)
    for x in (first, second.data, third.numpy()):
        x *= 5
    loader = torch.utils.data.DataLoader(RowDataset(parts), None, num_workers=1, multiprocessing_context="forkserver")
    assert list(loader) == [(X[-1] * 5).tolist()] * 3
