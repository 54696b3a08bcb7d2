"""Sampling and fetching with every part mapped in one process."""

import pickle
import re
import sys
from collections import Counter
from math import comb
from pathlib import Path

import numpy as np
import pytest
import torch
from frameworks import labelled
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import ETYPE, Example, examples, homogeneous
from sampling import assert_same, assert_sampled, input_ids, partitioned
from support import run_python

from daskpart import DamagedOutputError, InputError
from daskpart.loader import load_partitions
from daskpart.training import NeighborSampler, PartitionedGraph, link_loader, node_loader, paging, subgraph

CITES, WRITES, IN = labelled().edges


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("typed"), labelled(), halo_hops=2, halo_out_edges=True)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("plain"), labelled(False))


@settings(max_examples=25)
@given(examples(), st.integers(1, 5), st.data())
def test_any_graph_gives_true_samples(tmp_path_factory, example, parts, data):
    out = partitioned(tmp_path_factory.mktemp("any"), example, parts)
    hop = st.fixed_dictionaries(dict.fromkeys(example.edges, st.sampled_from([-1, 0, 1, 2, 30])))
    fanouts = data.draw(st.lists(hop, max_size=3))
    names = [{t: list(own) for t, own in features.items()} for features in (example.node_feats, example.edge_feats)]
    seeds = {ntype: torch.arange(count).flip(0)[::5] for ntype, count in example.num_nodes.items()}
    batch = NeighborSampler(PartitionedGraph(out), fanouts, *names).sample(seeds, seed=0)
    assert_sampled(batch, example, input_ids(out), fanouts)
    for ntype, own in seeds.items():
        assert (batch.nodes[ntype] if isinstance(batch.nodes, dict) else batch.nodes)[
            : len(own)
        ].tolist() == own.tolist()


def test_hashing_numbers_nodes_as_the_dense_table_does(plain, monkeypatch):
    sampler, seeds = NeighborSampler(PartitionedGraph(plain), [4, 3, 2]), [7, 200, 7, 31]
    dense = sampler.sample(seeds, seed=1)
    monkeypatch.setattr(subgraph, "_DENSE_RATIO", 0)
    assert_same(sampler.sample(seeds, seed=1), dense)
    assert dense.nodes[:4].tolist() == seeds


def chi_square_is_plausible(counts, cells):
    """Within four standard deviations of its mean, on either side."""
    counts = np.pad(list(counts), (0, cells - len(counts)))
    return abs(((counts - counts.mean()) ** 2 / counts.mean()).sum() - (cells - 1)) < 4 * np.sqrt(2 * (cells - 1))


@pytest.mark.parametrize(("degree", "fanout"), [(7, 3), (12, 1), (9, 8), (40, 38), (300, 2)])
def test_every_subset_of_neighbours_is_equally_likely(tmp_path, degree, fanout):
    """(40, 38) takes the kernel's other algorithm. Nodes and calls must both be independent."""
    hubs, draws = 50, 200 if degree < 300 else 1000
    out = partitioned(tmp_path, homogeneous(degree + hubs, [(hubs + i, h) for h in range(hubs) for i in range(degree)]))
    ids, sampler = input_ids(out), NeighborSampler(PartitionedGraph(out), [fanout])
    seeds, subsets = np.flatnonzero(ids["_N"] < hubs), Counter()
    for seed in range(draws):
        chosen = np.sort(ids[ETYPE][sampler.sample(seeds, seed=seed).edge_ids]).reshape(hubs, fanout) % degree
        assert (np.diff(chosen) > 0).all()
        subsets.update(map(tuple, chosen.tolist()))
    assert chi_square_is_plausible(subsets.values(), comb(degree, fanout))


def test_fanouts_by_type_may_be_given_either_way(typed):
    graph, by_hop = PartitionedGraph(typed), [{CITES: 2, WRITES: -1, IN: 0}, {CITES: 1, WRITES: 0, IN: 3}]
    batch = NeighborSampler(graph, by_hop, "x", "code").sample(range(9), "paper", seed=3)
    assert_sampled(batch, labelled(), input_ids(typed), by_hop)
    assert set(batch.node_feats) == {"paper", "author"}
    by_type = NeighborSampler(graph, {"cites": [2, 1], WRITES: [-1, 0], "in": [0, 3]}, "x", "code")
    assert_same(by_type.sample(graph.book.map_to_homo_nid(torch.arange(9), "paper"), seed=3), batch)


def test_features_by_global_id(typed):
    graph, example, ids = PartitionedGraph(typed), labelled(), input_ids(typed)
    everything = torch.arange(graph.num_edges()).flip(0)
    types, own = graph.book.map_to_per_etype(everything)
    assert graph.edge_features("code", everything)[:, [0, 3]].tolist() == [
        [t, ids[[CITES, WRITES, IN][t]][i]] for t, i in zip(types.tolist(), own.tolist(), strict=True)
    ]
    papers = torch.tensor([[5, 0], [239, 5]])
    expected = example.node_feats["paper"]["x"][ids["paper"][papers]]
    np.testing.assert_array_equal(graph.node_features("x", graph.book.map_to_homo_nid(papers, "paper")), expected)
    assert graph.node_features("x", [], "author").shape == (0, 3)
    with pytest.raises(InputError, match="differs in dtype or shape"):
        graph.node_features("x", [graph.book.map_to_homo_nid(0, ntype) for ntype in ("paper", "author")])


def test_an_epoch_visits_each_seed_once_and_follows_torchs_seed(plain):
    graph = PartitionedGraph(plain)
    seeds = graph.seeds("train_mask")
    assert (
        sorted(input_ids(plain)["_N"][seeds]) == np.flatnonzero(labelled().node_feats["paper"]["train_mask"]).tolist()
    )
    loader = node_loader(NeighborSampler(graph, [2, 2], ["x"]), seeds, 32, shuffle=True)

    def epoch(seed):
        torch.manual_seed(seed)
        return list(loader)

    first = epoch(0)
    assert [len(batch.input_ids) for batch in first] == [len(own) for own in seeds.split(32)]
    assert all(torch.equal(batch.nodes[: len(batch.input_ids)], seeds[batch.input_ids]) for batch in first)
    assert sorted(torch.cat([batch.input_ids for batch in first]).tolist()) == list(range(len(seeds)))
    assert_same(epoch(0)[1].to("cpu"), first[1])
    assert not torch.equal(epoch(1)[0].input_ids, first[0].input_ids)


def test_workers_draw_their_own_samples_in_every_epoch(plain):
    sampler = NeighborSampler(PartitionedGraph(plain), [2, 2], ["x"])
    loader = node_loader(sampler, list(range(20)) * 2, 20, num_workers=2, multiprocessing_context="fork")
    batches = [*loader, *loader]
    assert len({tuple(batch.edge_ids.tolist()) for batch in batches}) == 4
    assert_sampled(batches[3], labelled(False), input_ids(plain), [{ETYPE: 2}] * 2)


def test_a_sampler_pickles_as_an_address_and_takes_opened_parts(plain):
    sampler = NeighborSampler(PartitionedGraph(plain), [2, 2], ["x"], ["weight"])
    opened = NeighborSampler(PartitionedGraph(load_partitions(plain)[::-1]), [2, 2], ["x"], ["weight"])
    for other in (pickle.loads(pickle.dumps(sampler)), opened):
        assert_same(other.sample([1, 2], seed=0), sampler.sample([1, 2], seed=0))
    with pytest.raises(InputError, match="not given part 1"):
        PartitionedGraph(load_partitions(plain, [0, 2]))


def test_link_batches_hold_the_links_and_uniform_negatives(tmp_path):
    example = labelled()
    example.edge_feats[WRITES]["train_mask"] = mask = np.arange(600) % 3 == 0
    out = partitioned(tmp_path, example)
    graph, ids, drawn = PartitionedGraph(out), input_ids(out), Counter()
    links, edge_ids = graph.links("train_mask", "writes")
    assert sorted(ids[WRITES][edge_ids]) == np.flatnonzero(mask).tolist()
    np.testing.assert_array_equal(
        [ids["author"][links[0]], ids["paper"][links[1]]], example.edges[WRITES][ids[WRITES][edge_ids]].T
    )
    torch.manual_seed(0)
    for batch in link_loader(NeighborSampler(graph, [3], "x", exclude=False), links, 64, WRITES, negatives=20):
        assert_sampled(batch, example, ids, [dict.fromkeys(example.edges, 3)])
        count, sources, targets = len(batch.input_ids), batch.nodes["author"], batch.nodes["paper"]
        found = torch.stack((sources[batch.links[0]], targets[batch.links[1]]))
        assert batch.link_labels.tolist() == [1] * count + [0] * 20 * count
        assert torch.equal(found[:, :count], links[:, batch.input_ids])
        assert torch.equal(found[0, count:], found[0, :count].repeat_interleave(20))
        drawn.update(found[1, count:].tolist())
    assert chi_square_is_plausible(drawn.values(), 240)


@pytest.mark.parametrize(
    ("exclude", "left"), [(True, [2, 2, 2]), (False, [4, 4, 3]), (["buys", "bought"], [2, 2, 3])], ids=str
)
def test_a_link_is_hidden_from_its_own_batch(tmp_path, exclude, left):
    buys = np.array([(0, 0), (0, 0), (1, 0), (0, 1)])
    edges = {("u", "buys", "i"): buys, ("i", "bought", "u"): buys[:, ::-1], ("u", "views", "i"): buys[1:]}
    graph = PartitionedGraph(partitioned(tmp_path, Example({"u": 2, "i": 2}, edges), 1))
    batch = NeighborSampler(graph, [-1, -1], exclude=exclude).sample_links([[0], [0]], "buys", negatives=[[1], [0]])
    assert [len(ids) for ids in batch.edge_ids.values()] == left
    assert [sum(counts) for counts in batch.num_sampled_edges.values()] == left


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.node_features("x", [240], "paper"), "ID 240 is outside the node type 'paper'"),
        (lambda g: g.node_features("x", [-1]), "ID -1"),
        (lambda g: g.node_features("x", [0.5]), "integers"),
        (lambda g: g.node_features("x", [0], "venue"), "'venue' has no feature 'x'"),
        (lambda g: g.seeds("train_mask"), "Name one of"),
        (lambda g: g.seeds("mask", "paper"), "no feature 'mask'"),
        (lambda g: g.seeds("x", "paper"), "a mask is one boolean or number"),
        (lambda g: NeighborSampler(g, 5), "list with an entry for each hop"),
        (lambda g: NeighborSampler(g, [-2]), "fan-out must be"),
        (lambda g: NeighborSampler(g, {"cites": [1]}), "author:writes:paper' has no fan-out"),
        (lambda g: NeighborSampler(g, {"cites": [1], "in": [1, 2]}), "every hop"),
        (lambda g: NeighborSampler(g, [1], ["feat"]), "no node feature 'feat'"),
        (lambda g: NeighborSampler(g, [1]).sample(torch.ones(240, dtype=torch.bool)), "got a mask"),
        (lambda g: NeighborSampler(g, [1]).sample_links([[0, 1]] * 3, "cites"), r"\(2, links\)"),
        (lambda g: PartitionedGraph("out", distributed=True), "init_process_group"),
    ],
)
def test_wrong_calls_are_named(typed, call, message):
    with pytest.raises(InputError, match=message):
        call(PartitionedGraph(typed))


@pytest.mark.parametrize("array", ["indptr", "indices", "node_ids", "type_per_edge"])
def test_a_damaged_graph_raises(typed, array):
    parts = load_partitions(typed, arrays="numpy")
    values = getattr(parts[1].graph, array)
    values[1:] = np.iinfo(values.dtype).max
    with pytest.raises(DamagedOutputError):
        NeighborSampler(PartitionedGraph(parts), [-1]).sample(range(240), "paper")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("fits", [True, False])
def test_only_parts_larger_than_memory_are_not_read_ahead(tmp_path, monkeypatch, fits):
    out = partitioned(tmp_path, labelled(False), 1)
    monkeypatch.setattr(paging, "get_memory_limit", lambda: 10**9 if fits else 1)
    sampler = NeighborSampler(PartitionedGraph(out), [2], ["x"])
    sampler.sample([0])
    for name in ("indices.npy", "node_feat_2.npy"):
        flags = re.search(
            rf"{re.escape(str(out))}/part0/{name}.*?VmFlags:([^\n]*)", Path("/proc/self/smaps").read_text(), re.S
        )
        assert ("rr" in flags[1].split()) != fits


def test_training_imports_no_dask(plain):
    code = """
import sys
from daskpart.training import NeighborSampler, PartitionedGraph
NeighborSampler(PartitionedGraph(sys.argv[1]), [2], ["x"]).sample([0])
assert not {"dask", "distributed", "pyarrow", "torch_geometric"} & set(sys.modules)
"""
    run_python(code, plain)
