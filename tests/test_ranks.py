"""Parts on several ranks: real processes, over Gloo on loopback."""

import gc
import os
import signal
import time
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
from frameworks import labelled
from sampling import assert_same, assert_sampled, input_ids, on_ranks, partitioned

from daskpart import InputError
from daskpart.training import NeighborSampler, PartitionedGraph, PeerError, node_loader, pyg
from daskpart.training.placement import Placement


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("ranks"), labelled(False), 2)


def _sample_both_ways(rank, out):
    features = (["x", "train_mask", "label"], ["code"])
    with PartitionedGraph(out, distributed=True) as graph:
        seeds, (links, edge_ids) = graph.seeds("train_mask", "paper"), graph.links(etype="writes")
        ours, whole = (NeighborSampler(own, [3, -1], *features) for own in (graph, PartitionedGraph(out)))
        for seed in range(3 * rank):  # Ranks ask at their own pace, and rank 0 not at all.
            batch = ours.sample(seeds, "paper", seed)
            assert_same(batch, whole.sample(seeds, "paper", seed))
            assert_sampled(batch, labelled(), input_ids(out), [dict.fromkeys(labelled().edges, n) for n in (3, -1)])
            assert_same(ours.sample_links(links, "writes", 2, seed), whole.sample_links(links, "writes", 2, seed))
        assert (graph.traffic.remote_rows > 0) == (rank > 0)
        trainers = (
            graph.node_features("trainer_id", seeds, "paper")
            if "trainer_id" in graph.feature_names("node", "paper")
            else None
        )
        assert trainers is None or (trainers == rank).all()
    return seeds.tolist(), edge_ids.tolist()


@pytest.mark.parametrize(
    ("parts", "ranks", "options"),
    [(3, 3, {}), (5, 2, {}), (2, 4, {}), (2, 4, {"method": "mincut", "trainers_per_part": 2})],
    ids=["one each", "several each", "shared", "trainers"],
)
def test_ranks_get_the_batches_of_one_process_and_split_the_seeds(tmp_path, parts, ranks, options):
    out = partitioned(tmp_path, labelled(), parts, **options)
    seeds, edges = zip(*on_ranks(ranks, _sample_both_ways, out), strict=True)
    assert all(seeds)
    assert sorted(np.concatenate(seeds)) == PartitionedGraph(out).seeds("train_mask", "paper").tolist()
    assert sorted(np.concatenate(edges)) == list(range(600))


def _train_unevenly(rank, out, all_parts):
    with PartitionedGraph(out, distributed=True, all_parts=all_parts) as graph:
        seeds = graph.seeds()[: [50, 3, 0][rank]]
        model, sizes = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(5, 2)), []
        ours = node_loader(NeighborSampler(graph, [2, 2], ["x"]), seeds, 16, shuffle=True)
        for batch, theirs in zip(ours, pyg.node_loader(graph, [2, 2], seeds, 16), strict=True):
            model(torch.cat((batch.node_feats["x"], theirs.x))).sum().backward()
            assert len(batch.input_ids) == theirs.batch_size
            sizes.append(theirs.batch_size)
        for negatives in ("binary", "triplet"):
            links = graph.links()[0][:, : len(seeds)]
            loader = pyg.link_loader(graph, [2], links, 16, neg_sampling=negatives)
            assert [len(batch.input_id) for batch in loader] == sizes
        classes = torch.tensor([[0, 1], [1, 2], []][rank], dtype=torch.int64)  # Only rank 0 has the lowest.
        (batch,) = pyg.link_loader(graph, [2], links[:, :2], 2, edge_label=classes, neg_sampling="binary")
        assert batch.edge_label.tolist() == [[1, 2, 0, 0], [2, 3, 0, 0], []][rank]
        assert (graph.traffic.remote_rows == 0) == (all_parts or rank == 2)
    return sizes, model.module.weight.grad


@pytest.mark.parametrize("all_parts", [False, True])
def test_ranks_with_few_or_no_seeds_keep_step_under_ddp(tmp_path, all_parts):
    sizes, gradients = zip(
        *on_ranks(3, _train_unevenly, partitioned(tmp_path, labelled(False)), all_parts), strict=True
    )
    assert sizes == ([16, 16, 16, 2], [1, 1, 1, 0], [0, 0, 0, 0])
    assert torch.equal(gradients[0], gradients[2])


def _lose_a_peer(rank, out, how):
    graph = PartitionedGraph(
        out, distributed=True, all_parts="all parts" in how, timeout=1 if how.startswith("frozen") else 300
    )
    processes = [None, None]
    dist.all_gather_object(processes, os.getpid())
    if rank == 1 and how == "raises":
        with pytest.raises(ZeroDivisionError), graph:
            raise ZeroDivisionError
        return dist.barrier()  # The process lives on.
    if rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP if how.startswith("frozen") else signal.SIGKILL)
    with pytest.raises(PeerError, match="Rank 0 lost rank 1"):
        if how.endswith("loader"):
            node_loader(NeighborSampler(graph, [2]), [0], 1)
        while not how.endswith("closing"):
            graph.node_features("x", range(240))
        graph.close()
    with pytest.raises(InputError, match="lost a peer"):
        graph.most(0) if "all parts" in how else graph.node_features("x", range(240))
    if how == "raises":
        dist.barrier()
    elif how.startswith("frozen"):
        os.kill(processes[1], signal.SIGKILL)
    return "noticed"


@pytest.mark.parametrize(
    "how",
    [
        "killed",
        "killed while closing",
        "raises",
        "frozen",
        "frozen while closing",
        "frozen at a loader",
        "frozen with all parts at a loader",
    ],
)
def test_a_dead_peer_is_an_error(out, how):
    assert on_ranks(2, _lose_a_peer, out, how, seconds=60) == ["noticed", None]


def _be_slow(rank, out):
    PartitionedGraph(out).node_features("x", [0])  # Loading the kernels may take longer than this timeout.
    with PartitionedGraph(out, distributed=True, timeout=1) as graph:
        time.sleep(1.2 * rank)
        node_loader(NeighborSampler(graph, [2]), [0], 1)
        time.sleep(2.5 * rank)
        return len(graph.node_features("x", range(240)))


def test_a_slow_peer_is_not(out):
    assert on_ranks(2, _be_slow, out) == [240, 240]


def _arrive_after_the_group_timeout(rank, out):
    """Gloo's default of 30 minutes is shortened here, so that a delay of seconds exceeds it."""
    dist.default_pg_timeout = dist.distributed_c10d.default_pg_timeout = timedelta(seconds=1)
    time.sleep(1.5 * rank)
    with PartitionedGraph(out, distributed=True, timeout=3) as graph:
        time.sleep(4 * rank)
        return len(node_loader(NeighborSampler(graph, [2]), range(1 + rank), 1))


def test_a_rank_may_be_later_than_gloos_timeout(out):
    assert on_ranks(2, _arrive_after_the_group_timeout, out) == [2, 2]


def _fork_after_closing(rank, out):
    gc.disable()
    with PartitionedGraph(out, distributed=True) as graph:
        graph.node_features("x", range(240))
    del graph
    sampler = NeighborSampler(PartitionedGraph(out), [2])
    sampler.sample([0])
    options = {"multiprocessing_context": "fork", "worker_init_fn": lambda _: gc.collect(), "timeout": 60}
    return len(list(node_loader(sampler, [0], 1, num_workers=1, **options)))


def test_a_forked_worker_can_collect_a_closed_graph(out):
    assert on_ranks(2, _fork_after_closing, out) == [1, 1]


def _misuse(rank, out, other):
    with pytest.raises(InputError, match="different outputs"):
        PartitionedGraph([out, other][rank], distributed=True)
    with PartitionedGraph(out, distributed=True) as graph, pytest.raises(InputError, match="num_workers=0"):
        sampler = NeighborSampler(graph, [2])
        list(node_loader(sampler, range(240), 240, num_workers=1, multiprocessing_context="fork"))
    error, message = [(InputError, "lockstep=False"), (PeerError, "lost rank 0")][rank]
    with pytest.raises(error, match=message), PartitionedGraph(out, distributed=True) as graph:
        if rank == 0:
            node_loader(NeighborSampler(graph, [2]), [0], 1)
    return "refused"


def test_other_outputs_loader_workers_and_lone_loaders_are_refused(out, tmp_path):
    assert on_ranks(2, _misuse, out, partitioned(tmp_path, labelled(False), 2, seed=1)) == ["refused"] * 2


def test_ranks_must_share_parts_evenly():
    with pytest.raises(InputError, match="3 ranks cannot share 2 parts"):
        Placement(2, 0, 3)
