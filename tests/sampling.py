"""What the training tests share: a check of batches against the unpartitioned graph, and real ranks."""

import multiprocessing
import os
import pickle
import tempfile
import traceback
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import daskpart
from daskpart.loader import load_partitions


def partitioned(folder, example, parts=3, **options):
    daskpart.partition(example.write(folder / "source"), folder / "out", parts, **{"method": "random"} | options)
    return folder / "out"


def input_ids(out):
    """For each node type and each edge type: the input ID of each per-type ID."""
    parts = load_partitions(out, arrays="numpy")
    maps = [part.orig_nids | part.orig_eids for part in parts]
    return {name: np.concatenate([own[name] for own in maps]).astype(np.int64) for name in maps[0]}


def assert_sampled(batch, example, ids, fanouts):
    """`batch` is a true sample of `example`. `fanouts` has a dict by edge type for each hop."""
    fields = vars(batch)
    if not isinstance(batch.nodes, dict):
        (ntype,), etypes = example.num_nodes, list(example.edges)
        fields = {k: dict.fromkeys([ntype] if "node" in k else etypes, value) for k, value in fields.items()}
    nodes = {t: ids[t][own.numpy()] for t, own in fields["nodes"].items()}
    bounds = {t: np.cumsum([0, *counts]) for t, counts in fields["num_sampled_nodes"].items()}
    reached = {t: set(range(bounds[t][1])) for t in nodes}
    for ntype, own in nodes.items():
        assert bounds[ntype][-1] == len(own) == len(set(own[: bounds[ntype][1]])) + len(set(own[bounds[ntype][1] :]))
        assert len(set(own)) == len(own)
        for name, rows in fields["node_feats"].get(ntype, {}).items():
            np.testing.assert_array_equal(rows.numpy(), example.node_feats[ntype][name][own], strict=True)
    for etype, pairs in example.edges.items():
        edges, (src, dst) = ids[etype][fields["edge_ids"][etype].numpy()], fields["edge_index"][etype].numpy()
        assert len(set(edges)) == len(edges) == sum(fields["num_sampled_edges"][etype])
        np.testing.assert_array_equal(pairs[edges].T, [nodes[etype[0]][src], nodes[etype[2]][dst]])
        reached[etype[0]] |= set(src.tolist())
        degrees = np.bincount(pairs[:, 1], minlength=example.num_nodes[etype[2]])[nodes[etype[2]]]
        for hop, targets in enumerate(np.split(dst, np.cumsum(fields["num_sampled_edges"][etype]))[:-1]):
            expected, frontier = np.zeros_like(degrees), slice(*bounds[etype[2]][hop : hop + 2])
            fanout = fanouts[hop][etype]
            expected[frontier] = degrees[frontier] if fanout < 0 else degrees[frontier].clip(max=fanout)
            np.testing.assert_array_equal(np.bincount(targets, minlength=len(degrees)), expected)
        for name, rows in fields["edge_feats"].get(etype, {}).items():
            np.testing.assert_array_equal(rows.numpy(), example.edge_feats[etype][name][edges], strict=True)
    assert reached == {t: set(range(len(own))) for t, own in nodes.items()}


def assert_same(found, expected):
    torch.testing.assert_close(vars(found), vars(expected), rtol=0, atol=0)


def _rank_main(function, rank, num_ranks, folder, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=num_ranks)
    dist.barrier()
    try:
        result = function(rank, *arguments)
    except BaseException:
        result = AssertionError(traceback.format_exc())
    Path(folder, str(rank)).write_bytes(pickle.dumps(result))


def on_ranks(num_ranks, function, *arguments, seconds=90):
    """The result of `function(rank, *arguments)` in each of several processes, or None where one died."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["daskpart.training.pyg", "pytest", "hypothesis.strategies", "pyarrow.parquet"])
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            context.Process(target=_rank_main, args=(function, rank, num_ranks, folder, arguments))
            for rank in range(num_ranks)
        ]
        try:
            for process in ranks:
                process.start()
            for process in ranks:
                process.join(seconds)
                assert process.exitcode is not None, "a rank hangs"
        finally:
            for process in ranks:
                process.kill()
        paths = [Path(folder, str(rank)) for rank in range(num_ranks)]
        results = [pickle.loads(path.read_bytes()) if path.exists() else None for path in paths]
    for result in results:
        if isinstance(result, AssertionError):
            raise result
    return results
