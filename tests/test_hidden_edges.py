"""Validation and test edges reach no model by default. Results are compared with a plain reference."""

import shutil
from collections import Counter
from dataclasses import replace
from math import comb

import numpy as np
import pytest
import torch
import torch.distributed as dist
from reference import ETYPE, Example
from sampling import assert_same, input_ids, on_ranks, partitioned
from torch_geometric.loader import LinkLoader, NeighborLoader, NodeLoader

import daskpart
from daskpart import DamagedOutputError, InputError
from daskpart.training import (
    DegreeBuckets,
    NeighborSampler,
    PartitionedGraph,
    PeerError,
    hidden_edges,
    link_loader,
    node_loader,
    pyg,
)

BUYS, VIEWS = ("u", "buys", "i"), ("u", "views", "i")
REV_BUYS, BOUGHT_BY = ("i", "rev_buys", "u"), ("i", "bought_by", "u")
FOLLOWS, REV_FOLLOWS, BLOCKS = ("u", "follows", "u"), ("u", "rev_follows", "u"), ("u", "blocks", "u")
MIRRORED = {REV_BUYS: BUYS, REV_FOLLOWS: FOLLOWS}
MASK_SPELLINGS = {"val_mask": "VAL_MASK", "test_mask": "testMask"}


def generate_example(seed, etypes=None):
    """Return a graph that is dense enough for duplicates, reverses and self-loops, with masks on some types."""
    rng = np.random.default_rng(seed)
    if etypes is None:
        candidates = [VIEWS, REV_BUYS, BOUGHT_BY, FOLLOWS, REV_FOLLOWS, BLOCKS]
        etypes = [BUYS, *(etype for etype in candidates if rng.random() < 0.7)] if seed % 3 else [ETYPE]
    node_counts = {ntype: int(rng.integers(6, 16)) for ntype in sorted({n for etype in etypes for n in etype[::2]})}
    edges, features = {}, {}
    for etype in etypes:
        edge_count = int(rng.integers(60, 120))
        edges[etype] = rng.integers(0, [node_counts[etype[0]], node_counts[etype[2]]], (edge_count, 2))
        split = rng.random(edge_count)
        features[etype] = {"input_id": np.arange(edge_count), "train_mask": split > 0.2, "holdout": split > 0.9}
        for name, mask in {"val_mask": split < 0.07, "test_mask": (split >= 0.07) & (split < 0.15)}.items():
            if etype == etypes[0] or rng.random() < 0.3:
                dtype, shape = rng.choice(["bool", "int64", "float32"]), [(-1,), (-1, 1)][rng.integers(2)]
                features[etype][rng.choice([name, MASK_SPELLINGS[name]]).item()] = mask.astype(dtype).reshape(shape)
    return Example(node_counts, edges, {}, features)


def compute_hidden(example, masks=("val_mask", "test_mask")):
    """Return a boolean for each input edge of each type."""

    def list_links(etype):
        is_mirror = MIRRORED.get(etype) in example.edges
        links = [((etype[0], source), (etype[2], target)) for source, target in example.edges[etype].tolist()]
        return [(v, u, MIRRORED[etype]) if is_mirror else (u, v, etype) for u, v in links]

    held_out = {
        list_links(etype)[row]
        for etype, features in example.edge_feats.items()
        for name in [*masks, *map(MASK_SPELLINGS.get, masks)]
        for row in np.flatnonzero(features.get(name, []))
    }
    reverses = {(v, u) for u, v, _ in held_out}
    return {e: np.array([link in held_out or link[:2] in reverses for link in list_links(e)]) for e in example.edges}


def remove_edges(example, is_hidden):
    """Return `example` without its hidden edges and its masks."""
    edges = {etype: pairs[~is_hidden[etype]] for etype, pairs in example.edges.items()}
    return replace(example, edges=edges, edge_feats={e: {"input_id": np.flatnonzero(~is_hidden[e])} for e in edges})


def write_outputs(directory, seed, part_count, masks=("val_mask", "test_mask")):
    """Return the outputs of a graph and of its visible edges, with equal node IDs, and each per-type ID's flag."""
    example = generate_example(seed)
    is_hidden = compute_hidden(example, masks)
    halo = {"halo_hops": 2, "halo_out_edges": True} if seed % 2 else {}
    out = partitioned(directory / "full", example, part_count, **halo)
    visible_out = partitioned(directory / "visible", remove_edges(example, is_hidden), part_count)
    ids = input_ids(out)
    return out, visible_out, {etype: flags[ids[etype]] for etype, flags in is_hidden.items()}


def assert_hidden(graph, visible_out, is_hidden, **options):
    """Batches equal those of the graph without the hidden edges, so these use no fan-out and add no bias."""
    first_etype = graph.manifest.etypes[0]
    for fanouts in ([-1], [1, 2], [3, 40]):
        actual = NeighborSampler(graph, fanouts, edge_feats="input_id", **options)
        expected = NeighborSampler(PartitionedGraph(visible_out), fanouts, edge_feats="input_id")
        for sample in (
            lambda sampler: sampler.sample(range(graph.num_nodes()), seed=1),
            lambda sampler: sampler.sample([1], seed=2),
            lambda sampler: sampler.sample_links([[0, 1], [2, 3]], first_etype, negatives=2, seed=3),
        ):
            assert_same(replace(sample(actual), edge_ids=None), replace(sample(expected), edge_ids=None))
    for etype, flags in is_hidden.items():
        assert graph.is_hidden(range(len(flags))[::-1], etype, **options).tolist() == flags[::-1].tolist()
        all_ids = graph.links(etype=etype, hidden_masks=())[1]
        assert graph.links(etype=etype, **options)[1].tolist() == all_ids[~flags[all_ids]].tolist()


def assert_buckets_hidden(part, is_hidden, **options):
    types, ids = part.book.map_to_per_etype(part.graph.edge_ids)
    flags = list(is_hidden.values())
    is_visible = torch.tensor([not flags[t][i] for t, i in zip(types.tolist(), ids.tolist(), strict=True)]).bool()
    columns = torch.arange(len(part.graph.node_ids)).repeat_interleave(part.graph.indptr.diff())
    messages = torch.arange(len(columns)) + 1
    nodes = None if part.manifest.options["output"].get("halo_out_edges") else range(len(part.graph.node_ids))
    for etype, is_delivered in ((None, is_visible), (part.manifest.etypes[0], is_visible & (types == 0))):
        buckets = DegreeBuckets.from_partition(part, None if etype else nodes, etype, **options)
        expected = torch.zeros(len(part.graph.node_ids)).long().index_add(0, columns, messages * is_delivered)
        assert buckets.reduce(lambda mailbox: mailbox.sum(dim=1), messages).tolist() == expected[buckets.nodes].tolist()


@pytest.mark.parametrize("seed", range(12))
def test_any_graph_samples_as_if_hidden_edges_were_absent(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(hidden_edges, "SCAN_EDGES", 17)
    options = {"hidden_masks": ["holdout"]} if seed % 4 == 3 else {}
    out, visible_out, is_hidden = write_outputs(tmp_path, seed, 1 + seed % 5, *options.values())
    assert_hidden(PartitionedGraph(out), visible_out, is_hidden, **options)
    assert_buckets_hidden(daskpart.load_partition(out, 0), is_hidden, **options)


def _check_on_rank(rank, cases, active_ranks):
    for out, visible_out, is_hidden in cases:
        with PartitionedGraph(out, distributed=True, timeout=60) as graph:
            if rank in active_ranks:  # The others close the graph at once, and build their index on request.
                assert_hidden(graph, visible_out, is_hidden)
                assert_buckets_hidden(daskpart.load_partition(out, 0), is_hidden, graph=graph)
                batch = NeighborSampler(graph, [-1], hidden_masks=()).sample(range(graph.num_nodes()))
                assert np.sum(list(batch.num_sampled_edges.values())) == graph.num_edges()
    return len(cases)


@pytest.mark.parametrize(
    ("rank_count", "part_count", "active_ranks"), [(2, 2, (0, 1)), (2, 5, (1,)), (3, 3, (0, 2)), (4, 2, (0, 3))]
)
def test_ranks_hide_reverses_that_their_peers_own(tmp_path, rank_count, part_count, active_ranks):
    cases = [write_outputs(tmp_path / str(seed), seed, part_count) for seed in (1, 2)]
    assert on_ranks(rank_count, _check_on_rank, cases, active_ranks) == [2] * rank_count


def _sample_with_invalid_mask(rank, out):
    error, message = [(PeerError, "Rank 1 could not answer.*has the value 2"), (PeerError, "lost rank 0")][rank]
    with pytest.raises(error, match=message), PartitionedGraph(out, distributed=True) as graph:
        dist.barrier()
        if rank == 0:
            NeighborSampler(graph, [1])
    return "raised"


def test_an_invalid_mask_on_a_peer_is_an_error(tmp_path):
    edges = {"src": [0, 0], "dst": [0, 1], "test_mask": [0, 2]}
    daskpart.partition(edges, tmp_path / "out", 2, method="range", progress=False)
    assert on_ranks(2, _sample_with_invalid_mask, tmp_path / "out") == ["raised"] * 2


@pytest.mark.parametrize("etypes", [[ETYPE], [BUYS, VIEWS, BOUGHT_BY, FOLLOWS]], ids=["same type", "rev types"])
def test_added_reverses_are_hidden_with_their_edges(tmp_path, etypes):
    example = generate_example(0, etypes)
    out = partitioned(tmp_path, example, add_reverse=True)
    graph, is_hidden = PartitionedGraph(out), compute_hidden(example)
    batch = NeighborSampler(graph, [-1], edge_feats="input_id").sample(range(graph.num_nodes()))
    for etype in etypes:
        stores = [batch.edge_feats]
        if etype != ETYPE:
            stores = [batch.edge_feats[etype], batch.edge_feats[etype[2], f"rev_{etype[1]}", etype[0]]]
        actual = torch.cat([features["input_id"] for features in stores])
        assert sorted(actual.tolist()) == np.flatnonzero(~is_hidden[etype]).repeat(2).tolist()


def test_the_rule_on_one_pair_of_nodes(tmp_path):
    edges = {BUYS: [(0, 0), (0, 0), (0, 1)], VIEWS: [(0, 0)], BOUGHT_BY: [(0, 0), (1, 0)], REV_BUYS: [(0, 0)]}
    edges = {etype: np.array(pairs) for etype, pairs in edges.items()} | {("i", "rev_views", "u"): np.array([(0, 0)])}
    example = Example({"u": 1, "i": 2}, edges, {}, {BUYS: {"test_mask": np.array([True, False, False])}})
    batch = NeighborSampler(PartitionedGraph(partitioned(tmp_path, example, 1)), [-1]).sample(range(3))
    actual = {etype[1]: ids.tolist() for etype, ids in batch.edge_ids.items()}
    assert actual == {"buys": [2], "views": [0], "bought_by": [1], "rev_buys": [], "rev_views": [0]}


def test_sampling_is_uniform_over_the_visible_edges(tmp_path):
    is_test = np.arange(30) % 5 != 2
    edges = {"src": np.arange(1, 31), "dst": np.zeros(30, int), "test_mask": is_test}
    daskpart.partition(edges, tmp_path / "out", 1, progress=False)
    sampler = NeighborSampler(PartitionedGraph(tmp_path / "out"), [2])
    subsets = Counter(frozenset(sampler.sample([0], seed=seed).edge_ids.tolist()) for seed in range(3000))
    assert {len(subset) for subset in subsets} == {2}
    assert frozenset.union(*subsets) == set(np.flatnonzero(~is_test).tolist())
    assert len(subsets) == comb(6, 2)
    assert all(140 < count < 260 for count in subsets.values())


@pytest.fixture(scope="module")
def homogeneous_case(tmp_path_factory):
    out, _, is_hidden = write_outputs(tmp_path_factory.mktemp("homogeneous"), 0, 3)
    return PartitionedGraph(out), is_hidden[ETYPE]


def create_loaders(graph, hiding, **options):
    nodes = torch.arange(graph.num_nodes())
    links, sampler = torch.stack((nodes, nodes)), NeighborSampler(graph, [-1], exclude=False, **hiding)
    stores = pyg.FeatureStore(graph), pyg.GraphStore(graph, **hiding)
    pyg_sampler = pyg.Sampler(graph, [-1], exclude=False, **hiding)
    return [
        node_loader(sampler, nodes, 4, **options),
        pyg.link_loader(graph, [-1], links, 4, exclude=False, neg_sampling="binary", **hiding, **options),
        link_loader(sampler, links, 4, **options),
        pyg.node_loader(graph, [-1], nodes, 4, **hiding, **options),
        NodeLoader(stores, pyg_sampler, nodes, batch_size=4, **options),
        LinkLoader(stores, pyg_sampler, (None, links), batch_size=4, **options),
    ]


def collect_edge_ids(loader):
    return sorted({i for batch in loader for i in (batch.e_id if hasattr(batch, "e_id") else batch.edge_ids).tolist()})


def test_every_loader_hides_by_default_and_shows_on_request(homogeneous_case):
    graph, is_hidden = homogeneous_case
    for hiding, expected in (({}, np.flatnonzero(~is_hidden)), ({"hidden_masks": ()}, np.arange(len(is_hidden)))):
        for loader in create_loaders(graph, hiding):
            assert collect_edge_ids(loader) == expected.tolist()


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_loader_workers_hide_the_same_edges(homogeneous_case, start_method):
    graph, is_hidden = homogeneous_case
    context = torch.multiprocessing.get_context(start_method)
    context.set_forkserver_preload(["daskpart.training.pyg"])
    for loader in create_loaders(graph, {}, num_workers=1, multiprocessing_context=context)[:2]:
        assert collect_edge_ids(loader) == np.flatnonzero(~is_hidden).tolist()


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without a 'pyg-lib'")
@pytest.mark.parametrize("seed", [0, 1])
def test_the_graph_store_gives_pyg_the_visible_edges_under_their_ids(tmp_path, seed):
    out, _, is_hidden = write_outputs(tmp_path, seed, 2)
    graph = PartitionedGraph(out)
    store = pyg.GraphStore(graph)
    for etype, flags in is_hidden.items():
        rows, pointers, edge_ids = (value if etype == ETYPE else value[etype] for value in store.csc())
        assert sorted(edge_ids.tolist()) == np.flatnonzero(~flags).tolist()
        columns = torch.arange(len(pointers) - 1).repeat_interleave(pointers.diff())
        assert torch.equal(torch.stack((rows, columns)), graph.edge_index(etype)[:, edge_ids])
        if not graph.is_homogeneous:  # Only then can PyG take the default links from a store.
            loader = LinkLoader((pyg.FeatureStore(graph), store), pyg.Sampler(graph, [1]), etype)
            assert torch.equal(torch.stack((loader.input_data.row, loader.input_data.col)), graph.links(etype=etype)[0])
    if graph.is_homogeneous:  # Iterating over this loader takes pyg-lib.
        loader = NeighborLoader((pyg.FeatureStore(graph), store), [2], input_nodes=graph.seeds())
        assert torch.equal(loader.node_sampler.edge_permutation, edge_ids)


def test_training_links_omit_hidden_edges_and_other_masks_are_complete(tmp_path):
    edges = {"src": [0, 1, 1, 2], "dst": [1, 2, 2, 1], "Train_Mask": [1.0, 0, 1, 1], "test_mask": [0, 1, 0, 0]}
    daskpart.partition(edges | {"hard_mask": [0, 1, 0, 0]}, tmp_path / "out", 1, progress=False)
    graph = PartitionedGraph(tmp_path / "out")
    actual = [graph.links(mask)[1].tolist() for mask in (None, "train_mask", "TEST_MASK", "hard_mask")]
    assert actual == [[0], [0], [1], [1]]
    assert graph.links("train_mask", hidden_masks=())[1].tolist() == [0, 2, 3]


def test_masks_added_to_opened_parts_are_hidden_and_node_masks_hide_nothing(tmp_path):
    nodes = {"id": range(3), "test_mask": [1, 1, 1], "TRAIN_MASK": [0.0, 1.0, 0.0]}
    source = {"nodes": nodes, "edges": {"src": [0, 1, 2], "dst": [1, 0, 0]}}
    daskpart.partition(source, tmp_path / "out", 1, progress=False)
    part = daskpart.load_partition(tmp_path / "out", 0)
    assert PartitionedGraph(part).seeds("train_mask").tolist() == [1]
    assert NeighborSampler(PartitionedGraph(part), [-1]).sample([0]).edge_ids.tolist() == [1, 2]
    part.edge_feats[ETYPE]["val_mask"] = torch.tensor([True, False, False])
    assert NeighborSampler(PartitionedGraph(part), [-1]).sample([0]).edge_ids.tolist() == [2]


@pytest.mark.parametrize(
    ("test_mask", "options", "message"),
    [
        ([0, 1], {"hidden_masks": ["tset_mask"]}, r"has 'tset_mask', but the edge features are \['test_mask'\]"),
        ([0, 1], {"hidden_masks": None}, "must be a list of feature names"),
        ([0, 2], {}, r"has the value 2.*hidden_masks=\(\)"),
        (["no", "yes"], {}, r"not a mask.*hidden_masks=\(\)"),
        (np.eye(2, dtype=bool), {}, r"rows of shape \(2,\).*hidden_masks=\(\)"),
    ],
)
def test_a_mask_that_cannot_be_applied_is_refused(tmp_path, test_mask, options, message):
    daskpart.partition({"src": [0, 1], "dst": [1, 2], "test_mask": test_mask}, tmp_path / "out", 1, progress=False)
    graph = PartitionedGraph(tmp_path / "out")
    with pytest.raises(InputError, match=message):
        NeighborSampler(graph, [-1], **options)
    assert NeighborSampler(graph, [-1], hidden_masks=()).sample([1, 2]).edge_ids.tolist() == [0, 1]


def test_buckets_of_a_lone_part_need_the_graph(tmp_path):
    out, _, is_hidden = write_outputs(tmp_path, 0, 2)
    shutil.copytree(out, tmp_path / "lone", ignore=shutil.ignore_patterns("part1"))
    part = daskpart.load_partition(tmp_path / "lone", 0)
    with pytest.raises(InputError, match=r"graph=PartitionedGraph.*hidden_masks=\(\)"):
        DegreeBuckets.from_partition(part)
    assert_buckets_hidden(part, is_hidden, graph=PartitionedGraph(out))
    assert_buckets_hidden(part, {ETYPE: np.zeros_like(is_hidden[ETYPE])}, hidden_masks=())


@pytest.mark.parametrize("array", ["indptr", "indices", "node_ids", "edge_ids", "type_per_edge"])
def test_a_damaged_graph_with_masks_raises(tmp_path, array):
    parts = daskpart.load_partitions(partitioned(tmp_path, generate_example(1)), arrays="numpy")
    values = getattr(parts[1].graph, array)
    values[1:] = np.iinfo(values.dtype).max
    graph = PartitionedGraph(parts)
    with pytest.raises(DamagedOutputError):
        NeighborSampler(graph, [-1]).sample(range(graph.num_nodes()))
