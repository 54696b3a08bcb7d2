"""PyG's loaders and models on parts."""

import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from frameworks import labelled
from reference import ETYPE
from sampling import input_ids, on_ranks, partitioned
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.nn import GINEConv, GraphSAGE, HeteroConv, SAGEConv
from torch_geometric.sampler import NegativeSampling

from daskpart import InputError, load_partition, partition
from daskpart.training import NeighborSampler, PartitionedGraph, link_loader, node_loader, pyg

CITES, WRITES, IN = labelled().edges
builds_pyg_layers = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="PyG's MessagePassing layers fail in typing._eval_type on Python 3.15"
)


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("typed"), labelled())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("plain"), labelled(False), halo_out_edges=True)


def assert_plain_outputs(graph, out):
    """Three layers, one of which reads edge features."""
    torch.manual_seed(0)
    example, first, rest = labelled(False), GINEConv(torch.nn.Linear(5, 8), edge_dim=1), GraphSAGE(8, 8, 2)

    def model(x, edge_index, weight):
        return rest(first(x, edge_index, weight.float().view(-1, 1)), edge_index)

    arrays = example.node_feats["_N"]["x"], example.edges[ETYPE].T, example.edge_feats[ETYPE]["weight"]
    expected, seen = model(*map(torch.from_numpy, arrays))[input_ids(out)["_N"]], 0
    for batch in pyg.node_loader(graph, [-1] * 3, graph.seeds(), 7, shuffle=True, edge_feats={"edge_attr": "weight"}):
        found = model(batch.x, batch.edge_index, batch.edge_attr)[: batch.batch_size]
        torch.testing.assert_close(found, expected[batch.n_id[: batch.batch_size]])
        seen += batch.batch_size
    return seen


def assert_typed_outputs(graph, out):
    torch.manual_seed(0)
    example = labelled()
    layers = [HeteroConv({CITES: SAGEConv(5, 5), WRITES: SAGEConv((3, 5), 5)}) for _ in range(2)]

    def model(x, edges):
        for layer in layers:
            x = x | {"paper": layer(x, edges)["paper"].relu()}
        return x["paper"]

    x = {ntype: torch.from_numpy(own["x"]) for ntype, own in example.node_feats.items()}
    expected = model(x, {etype: torch.from_numpy(pairs.T) for etype, pairs in example.edges.items()})
    expected, seen = expected[input_ids(out)["paper"]], 0
    stores = pyg.FeatureStore(graph), pyg.GraphStore(graph)
    for batch in NodeLoader(stores, pyg.Sampler(graph, [-1, -1]), ("paper", graph.seeds(ntype="paper")), batch_size=16):
        count = batch["paper"].batch_size
        found = model(batch.x_dict, batch.edge_index_dict)[:count]
        torch.testing.assert_close(found, expected[batch["paper"].n_id[:count]])
        seen += count
    return seen


def _compare_outputs(rank, plain, typed):
    with PartitionedGraph(plain, distributed=True) as first, PartitionedGraph(typed, distributed=True) as second:
        return assert_plain_outputs(first, plain), assert_typed_outputs(second, typed)


@builds_pyg_layers
@pytest.mark.filterwarnings("ignore:There exist node types")
def test_outputs_equal_those_on_the_unpartitioned_graph(plain, typed):
    assert assert_plain_outputs(PartitionedGraph(plain), plain) == 240
    assert assert_typed_outputs(PartitionedGraph(typed), typed) == 240
    assert np.sum(on_ranks(3, _compare_outputs, plain, typed), axis=0).tolist() == [240, 240]


@builds_pyg_layers
def test_hop_counts_let_pyg_trim_its_layers(plain):
    (batch,) = pyg.node_loader(PartitionedGraph(plain), [3, 2, 2], range(10), 10)
    model = GraphSAGE(5, 8, 3)
    counts = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    torch.testing.assert_close(model(batch.x, batch.edge_index, **counts)[:10], model(batch.x, batch.edge_index)[:10])


def test_binary_negatives_and_labels(plain):
    graph = PartitionedGraph(plain)
    links, edge_ids = (own[..., ::100] for own in graph.links())
    stores, labels = (pyg.FeatureStore(graph, {"y": "label"}), pyg.GraphStore(graph)), torch.arange(1, 13)
    negatives = NegativeSampling("binary", 1.5, dst_weight=(torch.arange(240) == 9).float())
    (batch,) = LinkLoader(
        stores, pyg.Sampler(graph, [-1]), (None, links), labels, neg_sampling=negatives, batch_size=12
    )
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :12]], links)
    assert batch.n_id[batch.edge_label_index[1, 12:]].tolist() == [9] * 18
    assert batch.edge_label.tolist() == labels.tolist() + [0] * 18
    assert torch.equal(batch.y, graph.node_features("label", batch.n_id))
    assert not torch.isin(edge_ids, batch.e_id).any()


def test_triplets_and_edge_features_on_a_typed_graph(typed):
    graph, ids = PartitionedGraph(typed), input_ids(typed)
    links = graph.links(etype=WRITES)[0]
    batch = next(
        iter(pyg.link_loader(graph, [2, 2], links, 8, "writes", neg_sampling={"mode": "triplet", "amount": 3}))
    )
    author, paper = batch["author"], batch["paper"]
    assert torch.equal(torch.stack((author.n_id[author.src_index], paper.n_id[paper.dst_pos_index])), links[:, :8])
    assert paper.dst_neg_index.shape == (8, 3)
    sources, targets = batch[WRITES].edge_index
    assert len(sources)
    np.testing.assert_array_equal(
        batch[WRITES].code[:, 1:3].T, [ids["author"][author.n_id[sources]], ids["paper"][paper.n_id[targets]]]
    )


def test_the_stores_answer_pygs_own_calls(typed):
    graph, ids, example = PartitionedGraph(typed), input_ids(typed), labelled()
    features, edges = pyg.FeatureStore(graph), pyg.GraphStore(graph)
    rows = example.node_feats["author"]["x"][ids["author"]]
    assert features.get_tensor_size("author", "x") == (160, 3)
    np.testing.assert_array_equal(features.get_tensor("author", "x", None), rows)
    np.testing.assert_array_equal(features.get_tensor("author", "x", slice(3, 9, 2)), rows[3:9:2])
    assert features.get_tensor(IN, "code", 5)[3] == ids[IN][5]
    sources, targets = edges.get_edge_index(WRITES, "coo")
    np.testing.assert_array_equal([ids["author"][sources], ids["paper"][targets]], example.edges[WRITES][ids[WRITES]].T)
    assert edges.csc([WRITES])[1][WRITES].diff().tolist() == targets.bincount(minlength=240).tolist()
    with pytest.raises(KeyError):
        features.get_tensor("venue", "x", None)
    with pytest.raises(InputError, match="read-only"):
        features.put_tensor(torch.zeros(1), "paper", "x", None)
    with pytest.raises(InputError, match="by time"):
        list(pyg.node_loader(graph, [1], [0], 1, "paper", input_time=torch.zeros(1)))


@pytest.mark.parametrize("halo", [False, True])
def test_a_part_as_a_pyg_graph(typed, plain, halo):
    part, ids, example = load_partition(typed, 1), input_ids(typed), labelled()
    data = part.to_pyg(halo)
    for etype, pairs in example.edges.items():
        owned = [np.isin(pairs[:, side], part.orig_nids[etype[2 * side]]) for side in range(2)]
        expected = np.flatnonzero(owned[1] & (owned[0] | halo))
        assert ids[etype][data[etype].e_id].tolist() == data[etype].code[:, 3].tolist() == expected.tolist()
        for side, ntype in enumerate(etype[::2]):
            assert ids[ntype][data[ntype].n_id[data[etype].edge_index[side]]].tolist() == pairs[expected, side].tolist()
    papers = data["paper"].n_id[data["paper"].inner_node] if halo else data["paper"].n_id
    np.testing.assert_array_equal(data["paper"].x, example.node_feats["paper"]["x"][ids["paper"][papers]])
    data = load_partition(plain, 0, arrays="numpy").to_pyg(halo)
    assert data.validate() and len(data.weight) == data.num_edges and (len(data.x) < data.num_nodes) == halo


def test_features_never_replace_what_the_loaders_set(tmp_path):
    nodes = {name: np.arange(4) + 10 for name in ("label", "index", "batch", "n_id", "e_id")}
    edges = {"label": [20, 21, 22], "index": [30, 31, 32], "edge_label": [40, 41, 42]}
    (tmp_path / "graph").mkdir()
    pq.write_table(pa.table({"id": range(4)} | nodes), tmp_path / "graph/nodes.parquet")
    pq.write_table(pa.table({"src": [1, 2, 3], "dst": [0, 1, 2]} | edges), tmp_path / "graph/edges.parquet")
    partition(tmp_path / "graph", tmp_path / "out", parts=1, method="range", workers=1)
    graph = PartitionedGraph(tmp_path / "out")
    (batch,) = pyg.link_loader(graph, [-1], [[1], [0]], 1, edge_label=[7])
    assert (batch.edge_label.tolist(), batch.edge_index.tolist()) == ([7], [[2], [1]])
    assert (batch.n_id.tolist(), batch.e_id.tolist()) == ([0, 1, 2], [1])
    assert batch.node_batch.tolist() == batch.node_n_id.tolist() == batch.label.tolist() == [10, 11, 12]
    assert (batch.edge_edge_index, batch.edge_edge_label, batch.edge_edge_edge_label) == (31, 41, 21)
    with pytest.raises(InputError, match="set 'edge_label' themselves"):
        pyg.FeatureStore(graph, edge_feats={"edge_label": "label"})


def test_loader_options_that_do_not_fit_are_refused(plain):
    graph, links = PartitionedGraph(plain), [[0, 1], [1, 2]]
    with pytest.raises(InputError, match="each of the 2 links"):
        pyg.link_loader(graph, [1], links, 1, edge_label=torch.ones(graph.num_edges()))
    with pytest.raises(InputError, match="Triplets have no labels"):
        pyg.link_loader(graph, [1], links, 1, edge_label=torch.ones(2), neg_sampling="triplet")
    with pytest.raises(InputError, match="attributes to features"):
        pyg.node_loader(graph, [1], [0], 1, node_feats={"_N": ["x"]})
    with pytest.raises(InputError, match="got a mask"):
        pyg.node_loader(graph, [1], torch.ones(graph.num_nodes(), dtype=torch.bool), 1)


def test_seeds_need_their_type(typed):
    graph = PartitionedGraph(typed)
    seeds = graph.seeds("train_mask", "paper")
    for create in (partial(pyg.node_loader, graph, [1]), partial(node_loader, NeighborSampler(graph, [1]))):
        with pytest.raises(InputError, match="Name one of the graph's node types"):
            create(seeds, 8)


def test_a_generator_sets_the_order(plain):
    graph, links = PartitionedGraph(plain), [range(50), range(50)]
    sampler = NeighborSampler(graph, [1])
    expected = torch.randperm(50, generator=torch.Generator().manual_seed(3))
    for loader in (
        partial(node_loader, sampler, range(50)),
        partial(link_loader, sampler, links),
        partial(pyg.node_loader, graph, [1], range(50)),
    ):
        steps = loader(50, shuffle=True, generator=torch.Generator().manual_seed(3))
        assert list(steps.batch_sampler or steps.sampler) == [expected.tolist()]


def test_exclude_takes_one_whole_edge_type(typed):
    graph = PartitionedGraph(typed)
    links, ids = graph.links(etype=WRITES)
    for exclude, is_visible in ((WRITES, False), (CITES, True)):
        (batch,) = pyg.link_loader(graph, [-1], links[:, :1], 1, WRITES, exclude=exclude)
        assert (ids[0] in batch[WRITES].e_id) == is_visible


@pytest.mark.parametrize(
    "option", [{"batch_sampler": [[0]]}, {"sampler": [0]}, {"drop_last": True}, {"dataset": [0]}], ids=str
)
def test_options_that_a_loader_would_override_are_refused(plain, option):
    graph, links, (name,) = PartitionedGraph(plain), [[0, 1], [1, 2]], option
    for create in (partial(pyg.node_loader, graph, [1], [0, 1]), partial(pyg.link_loader, graph, [1], links)):
        with pytest.raises(InputError, match=f"sets {name} itself"):
            create(1, **option)
        assert len(create(1, **{name: False if name == "drop_last" else None})) == 2
    if name != "sampler":  # That name is the first parameter of the plain loaders.
        sampler = NeighborSampler(graph, [1])
        for create in (partial(node_loader, sampler, [0, 1]), partial(link_loader, sampler, links)):
            with pytest.raises(InputError, match=f"sets {name} itself"):
                create(1, **option)


def test_options_that_pyg_would_ignore_are_refused(plain):
    graph = PartitionedGraph(plain)
    create = partial(pyg.link_loader, graph, [1], [[0, 1], [1, 2]], 1)
    for options, message in [
        ({"collate_fn": list}, "pass transform"),
        ({"data": ()}, "sets data itself"),
        ({"neg_sampling": "triplet", "neg_sampling_ratio": 2}, "only one of them"),
        ({"neg_sampling": NegativeSampling("triplet", src_weight=torch.ones(240))}, "Leave out src_weight"),
    ]:
        with pytest.raises(InputError, match=message):
            list(create(**options))
    assert list(create(transform=lambda batch: batch.input_id.tolist())) == [[0], [1]]
    stores = pyg.FeatureStore(graph), pyg.GraphStore(graph)
    (batch,) = NodeLoader(stores, pyg.Sampler(graph, [1]), torch.tensor([4, 5, 6]), batch_sampler=[[2, 0]])
    assert batch.n_id[:2].tolist() == [6, 4]
