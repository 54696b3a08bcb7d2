"""Two real DistGraphServers on our output, and what a DistGraph client gets from them."""

import itertools
from functools import cache

import numpy as np
import pytest
from frameworks import dgl_job, labelled, needs_dgl, run_peer

import daskpart

pytestmark = needs_dgl


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    return cache(lambda format, kind: _serve(format, kind, tmp_path_factory.mktemp("served")))


@pytest.fixture(params=itertools.product(["dgl", "graphbolt"], ["typed", "plain"]), ids="-".join)
def served(request, serve):
    return serve(*request.param)


def _serve(format, kind, folder):
    """Each client's answers, and the source graph renumbered as they see it."""
    example = labelled(kind == "typed")
    source = example.write(folder / "source")
    owners = daskpart.assign(source, 2, method="random")
    out = daskpart.dispatch(source, owners, folder / "out", format=format)
    order = {ntype: np.argsort(owners[ntype], kind="stable") for ntype in owners}
    for etype, pairs in example.edges.items():
        rows = np.argsort(owners[etype[2]][pairs[:, 1]], kind="stable")
        example.edges[etype] = np.column_stack([np.argsort(order[etype[2 * end]])[pairs[rows, end]] for end in (0, 1)])
        example.edge_feats[etype] = {name: array[rows] for name, array in example.edge_feats[etype].items()}
    for ntype, features in example.node_feats.items():
        example.node_feats[ntype] = {name: array[order[ntype]] for name, array in features.items()}
    return run_peer("dgl_serve", dgl_job(out)), example, owners


def assert_every_edge_once(found, example):
    for etype, pairs in example.edges.items():
        assert sorted(found[etype].tolist()) == [[i, *pair] for i, pair in enumerate(pairs.tolist())]


def test_features(served):
    clients, example, _ = served
    for answers in clients:
        for key, expected in (("node_feats", example.node_feats), ("edge_feats", example.edge_feats)):
            for name, features in answers[key].items():
                assert set(features) == set(expected.get(name, {}))
                for feature, array in features.items():
                    np.testing.assert_array_equal(array, expected[name][feature])


def test_full_neighbourhoods_and_find_edges(served):
    clients, example, _ = served
    for answers in clients:
        assert_every_edge_once(answers["full"], example)
        for etype, pairs in example.edges.items():
            np.testing.assert_array_equal(answers["found"][etype], pairs)


def test_each_type_gets_its_own_fanout(served):
    clients, example, _ = served
    for answers in clients:
        for fanout, (etype, pairs) in enumerate(example.edges.items(), 1):
            sample, count = answers["some"][etype], example.num_nodes[etype[2]]
            np.testing.assert_array_equal(sample[:, 1:], pairs[sample[:, 0]])
            expected = np.minimum(np.bincount(pairs[:, 1], minlength=count), fanout)
            np.testing.assert_array_equal(np.bincount(sample[:, 2], minlength=count), expected)


def test_node_split_and_training(served):
    clients, example, owners = served
    ntype = next(iter(owners))
    masked = np.flatnonzero(example.node_feats[ntype]["train_mask"])
    assert np.concatenate([answers["split"] for answers in clients]).tolist() == masked.tolist()
    for machine, answers in enumerate(clients):
        assert answers["own_split"].tolist() == masked[np.sort(owners[ntype])[masked] == machine].tolist()
        assert answers["losses"][-1] < 0.7 * answers["losses"][0]


@pytest.mark.parametrize("kind", ["typed", "plain"])
def test_degrees_and_out_edges(serve, kind):
    clients, example, _ = serve("dgl", kind)
    for answers in clients:
        assert_every_edge_once(answers["out_edges"], example)
        for key, end in (("out", 0), ("in", 1)):
            for ntype, count in example.num_nodes.items():
                ends = [pairs[:, end] for etype, pairs in example.edges.items() if etype[2 * end] == ntype]
                expected = np.bincount(np.concatenate([np.empty(0, int), *ends]), minlength=count)
                np.testing.assert_array_equal(answers[key][ntype], expected)
