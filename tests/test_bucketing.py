"""Degree bucketing against scatter and against a loop over the nodes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import citations

import daskpart
from daskpart import InputError
from daskpart.training import DegreeBuckets

REDUCERS = {"sum": lambda mailbox: mailbox.sum(1), "amax": lambda mailbox: mailbox.amax(1)}


def random_edges(num_nodes, num_edges, seed=0):
    torch.manual_seed(seed)
    return torch.randint(num_nodes, (num_edges,)), (torch.rand(num_edges) ** 3 * num_nodes).long()


def scattered(messages, dst, num_nodes, how):
    index = dst.view(-1, *[1] * (messages.ndim - 1)).expand_as(messages)
    empty = messages.new_zeros(num_nodes, *messages.shape[1:])
    return empty.scatter_reduce(0, index, messages, how, include_self=False)


@given(
    num_nodes=st.integers(1, 30),
    num_edges=st.integers(0, 200),
    row_shape=st.sampled_from([(), (3,), (2, 2)]),
    how=st.sampled_from(list(REDUCERS)),
    data=st.data(),
)
def test_values_and_gradients_agree_with_scatter(num_nodes, num_edges, row_shape, how, data):
    src, dst = random_edges(num_nodes, num_edges, data.draw(st.integers(0, 99)))
    subset = data.draw(st.none() | st.lists(st.integers(0, num_nodes - 1)))
    buckets = DegreeBuckets.from_edges(src, dst, num_nodes, subset)
    assert buckets.nodes.tolist() == sorted(range(num_nodes) if subset is None else set(subset))
    x = torch.randn(num_nodes, *row_shape, dtype=torch.float64, requires_grad=True)
    expected = scattered(x[src], dst, num_nodes, how)[buckets.nodes]
    weights = torch.randn_like(expected)
    gradient = torch.autograd.grad(expected, x, weights)
    for result in (buckets.reduce(REDUCERS[how], x[src]), buckets.aggregate(REDUCERS[how], x)):
        torch.testing.assert_close(result, expected)
        torch.testing.assert_close(torch.autograd.grad(result, x, weights), gradient)
    with torch.no_grad():
        torch.testing.assert_close(buckets.aggregate(REDUCERS[how], x), expected)


@pytest.mark.parametrize("aggregator", ["lstm", "median"])
def test_order_dependent_and_rank_aggregators_equal_a_loop_over_nodes(aggregator):
    src, dst = random_edges(40, 120)
    x, lstm = torch.randn(40, 3, requires_grad=True), torch.nn.LSTM(3, 3, batch_first=True)
    function = {"lstm": lambda m: lstm(m)[1][0][0], "median": lambda m: m.median(1).values}[aggregator]
    result = DegreeBuckets.from_edges(src, dst, 40).aggregate(function, x)
    expected = torch.cat([function(x[src[dst == v]][None]) if v in dst else torch.zeros(1, 3) for v in range(40)])
    torch.testing.assert_close(result, expected)
    inputs = [x, *lstm.parameters()] if aggregator == "lstm" else [x]
    torch.testing.assert_close(torch.autograd.grad(result.sum(), inputs), torch.autograd.grad(expected.sum(), inputs))


def test_one_call_for_each_degree_with_dicts_node_data_and_fill():
    buckets, seen = DegreeBuckets([0, 2, 2, 3, 5], [3, 1, 0, 2, 2]), []

    def function(mailbox, own):
        seen.append((own.tolist(), mailbox["edge"].tolist()))
        return {"sum": (mailbox["edge"] * mailbox["weight"]).sum(1) + own, "first": mailbox["edge"][:, 0]}

    messages = {"edge": torch.arange(5), "weight": torch.full((5,), 10)}
    result = buckets.reduce(function, messages, torch.arange(4), fill={"sum": torch.tensor([5, 6, 7, 8]), "first": -1})
    assert buckets.degrees == [1, 2]
    assert seen == [([2], [[2]]), ([0, 3], [[0, 1], [3, 4]])]
    assert {key: rows.tolist() for key, rows in result.items()} == {"sum": [10, 6, 22, 73], "first": [0, -1, 2, 3]}


def test_a_learned_fill_gets_its_gradient():
    fill = torch.zeros(2, requires_grad=True)
    DegreeBuckets([0, 0, 1, 1]).reduce(REDUCERS["sum"], torch.ones(1, 2), fill=fill).sum().backward()
    assert fill.grad.tolist() == [2, 2]


@pytest.mark.parametrize(("arrays", "hops"), [("torch", 1), ("numpy", 2)])
def test_the_parts_together_give_the_whole_graphs_result(tmp_path, arrays, hops):
    example = citations()
    daskpart.partition(example.write(tmp_path / "source"), tmp_path / "out", 3, method="random", halo_hops=hops)
    for part in daskpart.load_partitions(tmp_path / "out", arrays=arrays):
        graph, totals = part.graph, dict.fromkeys(example.num_nodes, 0)
        codes = torch.cat([torch.as_tensor(feats["code"]) for feats in part.edge_feats.values()])
        messages = torch.full((len(graph.indices),), 10**6)  # Halo edges come last, and have no features.
        messages[: len(codes)] = codes[part.book.eid2localeid(graph.edge_ids[: len(codes)], part.part_id), 1]
        for etype, pairs in example.edges.items():
            src, dst = torch.from_numpy(pairs).T
            expected = scattered(src, dst, example.num_nodes[etype[2]], "sum")[part.orig_nids[etype[2]]]
            assert torch.equal(
                DegreeBuckets.from_partition(part, etype=etype).reduce(REDUCERS["sum"], messages), expected
            )
            totals[etype[2]] = totals[etype[2]] + expected
        totals["author"] = torch.zeros(len(part.orig_nids["author"]), dtype=torch.int64)
        assert torch.equal(
            DegreeBuckets.from_partition(part).reduce(REDUCERS["sum"], messages), torch.cat([*totals.values()])
        )
        mask = torch.arange(4) % 2 == 1
        venues = DegreeBuckets.from_partition(part, mask, "in")
        assert torch.equal(venues.reduce(REDUCERS["sum"], messages), totals["venue"][mask])
        source_types = part.book.map_to_per_ntype(torch.as_tensor(graph.node_ids))[0]
        writers = DegreeBuckets.from_partition(part, etype="writes").aggregate(REDUCERS["amax"], source_types, fill=1)
        assert (writers == 1).all()


def test_wrong_calls_are_named():
    buckets, total, ones = DegreeBuckets([0, 2, 2, 3], [0, 4, 1]), REDUCERS["sum"], torch.ones(3, 2)
    calls = {
        "never fall": lambda: DegreeBuckets([0, 2, 1]),
        "indptr must be a vector of integers": lambda: DegreeBuckets([0.0, 1.0]),
        "2 edges but 1 sources": lambda: DegreeBuckets([0, 2], [0]),
        "nodes has the ID 1": lambda: DegreeBuckets([0, 2], nodes=[1]),
        r"mask of nodes has shape \(2,\)": lambda: DegreeBuckets([0, 2], nodes=[True, False]),
        "dst has the ID 2": lambda: DegreeBuckets.from_edges([0], [2], 2),
        "src has the ID -1": lambda: DegreeBuckets([0, 1], [-1]).aggregate(total, ones),
        "needs the edges' sources": lambda: DegreeBuckets([0, 1]).aggregate(total, ones),
        "messages has 4 rows": lambda: buckets.reduce(total, torch.ones(4)),
        "features has 3 rows, but the graph needs 5": lambda: buckets.aggregate(total, ones),
        "node_data has 2 rows": lambda: buckets.reduce(total, ones, ones[:2]),
        r"degree 2, the reduce function returned \(1, 2, 2\)": lambda: buckets.reduce(lambda mailbox: mailbox, ones),
        "returned median": lambda: buckets.reduce(lambda mailbox: mailbox.median(1), ones),
        r"fill has shape \(3,\)": lambda: buckets.reduce(total, ones, fill=torch.ones(3)),
    }
    for named, call in calls.items():
        with pytest.raises(InputError, match=named):
            call()


def test_integer_masks_and_receivers_that_a_part_cannot_answer_for(tmp_path):
    source = citations().write(tmp_path / "source")
    out = daskpart.partition(source, tmp_path / "out", 2, method="range", halo_out_edges=True)
    part = daskpart.load_partition(out, 0)
    mask = part.node_feats["paper"]["train_mask"]
    for stored in (mask.to(torch.int8), mask.long()[:, None]):
        assert DegreeBuckets.from_partition(part, stored, "cites").nodes.tolist() == mask.nonzero()[:, 0].tolist()
    with pytest.raises(InputError, match="destination type"):
        DegreeBuckets.from_partition(part, [0, 2], "in")
    with pytest.raises(InputError, match="only some of its edges"):
        DegreeBuckets.from_partition(part, [len(part.graph.node_ids) - 1])
    for fill in (0.5, -torch.inf):
        with pytest.raises(InputError, match="whole number"):
            DegreeBuckets([0, 0, 1]).reduce(REDUCERS["sum"], torch.ones(1, dtype=torch.int64), fill=fill)
