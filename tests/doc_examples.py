"""What the manual's examples take for granted. A page asks for it with `<!-- given: ... -->`: see `test_docs.py`."""

import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from reference import citations
from vineyard_daemon import run_vineyardd

import daskpart


def small_graph(folder):
    """One type, with `feat`, `label` and `train_mask`."""
    return daskpart.generate(folder, 400, 3000, feature_dim=4, classes=3, chunks=2, progress=False)


def clear(*paths):
    for path in paths:
        shutil.rmtree(path, ignore_errors=True)


def output(source="SOURCE", out="out", parts=4, **options):
    """Partitions `source` into `out`, whatever was there."""
    return daskpart.partition(source, out, parts, overwrite=True, progress=False, **{"method": "random"} | options)


def papers():
    """The path of a graph with the node types paper, author and venue."""
    return citations().write(Path(tempfile.mkdtemp(dir=".")) / "papers")


def shop():
    """Tables of users, known by their e-mail addresses, who buy items."""
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"id": [f"{name}@example.org" for name in ("ann", "bob", "cy", "di")], "age": range(20, 24)})
    buys = pd.DataFrame({"src": rng.choice(users.id, 60), "dst": rng.integers(0, 20, 60), "train_mask": True})
    return {"nodes": {"user": users, "item": 20}, "edges": {("user", "buys", "item"): buys}}


def shop_files():
    """What the example of a TOML file names."""
    tables = shop()
    users, (buys,) = tables["nodes"]["user"], tables["edges"].values()
    Path("users").mkdir()
    users.rename(columns={"id": "email"}).assign(embedding=[[0.5, 1.5]] * 4).to_parquet("users/0.parquet")
    pd.DataFrame({"who": buys.src, "price": 1.5, "slot": buys.dst}).to_csv("bookings.tsv", sep="\t", index=False)


def python_sources():
    from torch_geometric.data import HeteroData

    tables, src, dst = shop(), np.arange(20), np.roll(np.arange(20), 1)
    hetero_data = HeteroData()
    hetero_data["paper"].x = torch.ones(20, 2)
    hetero_data["paper", "cites", "paper"].edge_index = torch.tensor(np.stack([src, dst]))
    np.save("feat.npy", np.ones((20, 4), np.float32))
    edges, nodes = pd.DataFrame({"src": src, "dst": dst}), pd.DataFrame({"id": src})
    users, (buys,) = tables["nodes"]["user"], tables["edges"].values()
    return locals()


def node_model(x, edge_index):
    return x[:, :3]


def link_model(batch):
    return {ntype: torch.ones(len(ids), 2) for ntype, ids in batch.nodes.items()}


@contextmanager
def namespace(monkeypatch):
    """This module's names, and helpers whose work must be undone when the page ends."""
    with ExitStack() as stack:

        def one_rank():
            """In place of torchrun, which would listen on every interface."""
            meeting = Path("ranks").absolute().as_uri()
            start = partial(torch.distributed.init_process_group, init_method=meeting, rank=0, world_size=1)
            monkeypatch.setattr(torch.distributed, "init_process_group", start)
            monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
            stack.callback(lambda: torch.distributed.is_initialized() and torch.distributed.destroy_process_group())

        def vineyard_socket():
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return stack.enter_context(run_vineyardd(directory / "socket"))

        yield {**globals(), "source": "SOURCE", "one_rank": one_rank, "vineyard_socket": vineyard_socket}
