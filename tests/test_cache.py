"""`--cache-ratio`: which nodes it chooses, and that fetching, `verify` and GLT agree with it."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from frameworks import labelled, needs_glt, run_peer
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from reference import examples, homogeneous
from sampling import assert_same, input_ids, on_ranks, partitioned
from support import part_bytes, run_cli

import daskpart
from daskpart import DamagedOutputError
from daskpart.loader import load_partitions
from daskpart.storage.checksum import measure
from daskpart.training import NeighborSampler, PartitionedGraph

OPTIONS = {"cache_ratio": 0.4, "cache_fanouts": [2, 3], "cache_batch_size": 8}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return partitioned(tmp_path_factory.mktemp("cache"), labelled(), **OPTIONS)


def inclusion(example, seeds, fanouts, batch_size):
    """By type and input ID: a slow statement of the chance to be in a batch."""
    share = min(1, batch_size / max(1, sum(map(len, seeds.values()))))
    included = {t: share * np.isin(np.arange(count), seeds.get(t, [])) for t, count in example.num_nodes.items()}
    expanded = included
    for fanout in fanouts:
        missed = {t: np.ones(count) for t, count in example.num_nodes.items()}
        for (src_type, _, dst_type), pairs in example.edges.items():
            degrees = Counter(pairs[:, 1].tolist())
            for src, dst in pairs.tolist():
                missed[src_type][src] *= 1 - expanded[dst_type][dst] * (
                    1 if fanout < 0 else min(1, fanout / degrees[dst])
                )
        expanded = {t: (1 - missed[t]) * (1 - included[t]) for t in included}
        included = {t: included[t] + expanded[t] for t in included}
    return included


def assert_cached(out, example, cache_ratio, cache_fanouts, cache_batch_size):
    ids, with_features = input_ids(out), [t for t, own in example.node_feats.items() if own]
    masks = {t: own["train_mask"] for t, own in example.node_feats.items() if "train_mask" in own}
    for part in load_partitions(out, arrays="numpy"):
        seeds = {t: part.orig_nids[t][masks[t][part.orig_nids[t]]] for t in masks} or part.orig_nids
        chances, taken, left = inclusion(example, seeds, cache_fanouts, cache_batch_size), [], []
        for ntype in with_features:
            cached = ids[ntype][part.cached_nids[ntype]]
            chances[ntype][part.orig_nids[ntype]] = 0
            taken, left = [*taken, *chances[ntype][cached]], [*left, *np.delete(chances[ntype], cached)]
            for name, rows in example.node_feats[ntype].items():
                np.testing.assert_array_equal(part.cached_feats[ntype][name], rows[cached], strict=True)
        capacity = int(cache_ratio * sum(map(len, part.orig_nids.values())))
        assert sum(map(len, part.cached_nids.values())) == len(taken) == min(capacity, np.count_nonzero(taken + left))
        assert min(taken, default=1) > max(0, max(left, default=0) - 1e-5)
    daskpart.verify(out)


def test_each_part_caches_its_likeliest_remote_nodes(out):
    assert_cached(out, labelled(), **OPTIONS)


@settings(max_examples=20)
@given(examples(), st.integers(1, 4), st.sampled_from([0.25, 1, 50]), st.sampled_from([[-1], [1, 2], [3, -1, 1]]))
def test_any_graph_without_a_mask(tmp_path_factory, example, parts, ratio, fanouts):
    assume(any(example.node_feats.values()))
    options = {"cache_ratio": ratio, "cache_fanouts": fanouts, "cache_batch_size": 4}
    assert_cached(partitioned(tmp_path_factory.mktemp("any"), example, parts, **options), example, **options)


def test_the_bytes_do_not_depend_on_buffers_or_workers(out, tmp_path, tiny_buffers, scheduler):
    for name, options in {"small": {}, "cluster": {"scheduler": scheduler}}.items():
        assert part_bytes(partitioned(tmp_path / name, labelled(), **OPTIONS, **options)) == part_bytes(out)


def test_a_hub_that_spans_buffers_and_ties(tmp_path, tiny_buffers):
    example = homogeneous(300, [(i, 0) for i in range(300)] + [(7, 1)], x=np.arange(300), train_mask=np.arange(300) < 2)
    assert_cached(partitioned(tmp_path, example, 2, **OPTIONS), example, **OPTIONS)


def _fetch(rank, out):
    features = ["x", "label", "train_mask"]
    with PartitionedGraph(out, distributed=True) as graph:
        seeds = graph.seeds("train_mask", "paper")
        batch = NeighborSampler(graph, [2, 3], features).sample(seeds, "paper", seed=0)
    assert_same(batch, NeighborSampler(PartitionedGraph(out), [2, 3], features).sample(seeds, "paper", seed=0))
    cached, types = daskpart.load_partition(out, rank).cached_nids, ("paper", "author")
    hits = sum(int(torch.isin(batch.nodes[t], cached[t]).sum()) for t in types)
    foreign = sum(int((graph.book.nid2partid(batch.nodes[t], t) != rank).sum()) for t in types)
    assert (graph.traffic.cached_rows, graph.traffic.remote_rows) == (hits, foreign - hits)
    return 0 < hits < foreign


def test_ranks_fetch_only_what_their_cache_lacks(out):
    assert on_ranks(3, _fetch, out) == [True] * 3


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("cache_node_feat_2.npy", lambda rows: rows[::-1], "differs from the owner's row"),
        ("cache_node_feat_2.npy", lambda rows: rows[1:], "for each cached node"),
        ("cache_ids.npy", lambda ids: np.r_[ids[1::-1], ids[2:]], "do not ascend"),
        ("cache_ids.npy", lambda ids: ids * 0, "not another part's node"),
        ("cache_counts.npy", lambda counts: counts + 1, "not the manifest's"),
    ],
)
def test_verify_finds_a_wrong_cache_under_right_checksums(out, tmp_path, file, change, message):
    copy = shutil.copytree(out, tmp_path / "out")
    np.save(copy / "part0" / file, change(np.load(copy / "part0" / file)))
    manifest = json.loads((copy / "manifest.json").read_text())
    record = measure(str(copy / "part0" / file))
    manifest["files"][f"part0/{file}"] = {"size": record.size, "crc32": record.crc32}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DamagedOutputError, match=message):
        daskpart.verify(copy)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cache-ratio 0.1 --format dgl", "--cache-ratio is for --format native or glt"),
        ("--cache-ratio 0.1 --format graphbolt", "--cache-ratio is for --format native or glt"),
        ("--cache-ratio nan", "at least 0"),
        ("--cache-fanouts 5,5", "needs a --cache-ratio"),
        ("--cache-ratio 0.1 --cache-fanouts 5,x", "such as 15,10,5"),
        ("--cache-ratio 0.1 --cache-mask val", "--cache-mask names 'val'"),
        ("--cache-ratio 0.1 --cache-mask x", "a mask is one boolean or number"),
    ],
)
def test_wrong_options_are_refused(out, tmp_path, flags, message):
    result = run_cli("partition", out.parent / "source", tmp_path / "out", "--parts", 2, *flags.split())
    assert result.exit_code == 2 and message in result.stderr


def test_the_budget_counts_the_ranking(tmp_path):
    source = homogeneous(30_000_000, [(0, 1)]).write(tmp_path / "source")

    def least_mib(*flags):
        result = run_cli(
            "partition", source, tmp_path / "out", "--parts", 2, "--method", "range", "--memory", "1MiB", *flags
        )
        return int(re.search(r"--memory (\d+)MiB", result.stderr)[1])

    assert least_mib("--cache-ratio", 0.1) - least_mib() > 250


def test_exports_keep_change_or_drop_the_cache(out, tmp_path):
    source = out.parent / "source"
    daskpart.export(out, tmp_path / "kept", format="glt")
    daskpart.partition(source, tmp_path / "direct", 3, method="random", format="glt", **OPTIONS)
    assert part_bytes(tmp_path / "kept") == part_bytes(tmp_path / "direct")
    assert "part0/node_feat/paper/cache_ids.pt" in part_bytes(tmp_path / "kept")
    daskpart.verify(tmp_path / "kept", source)
    daskpart.export(out, tmp_path / "none", format="glt", cache_ratio=0)
    assert not list((tmp_path / "none").rglob("cache*"))
    assert "no feature cache" in run_cli("export", out, tmp_path / "dgl", "--format", "dgl").stderr


@needs_glt
def test_glt_reads_the_cache(out, tmp_path, tiny_buffers):
    plain = partitioned(tmp_path, labelled(False), **OPTIONS)
    exports = [daskpart.export(native, tmp_path / f"glt{i}", format="glt") for i, native in enumerate((out, plain))]
    for native, example, read in zip(
        (out, plain), (labelled(), labelled(False)), run_peer("glt_read", exports), strict=True
    ):
        for part, found in zip(load_partitions(native, arrays="numpy"), read, strict=True):
            for ntype, features in example.node_feats.items():
                matrix = found["node_feat"] if ntype == "_N" else found["node_feat"][ntype]
                expected = input_ids(native)[ntype][part.cached_nids[ntype]]
                np.testing.assert_array_equal(matrix["cache_ids"], expected, strict=True)
                np.testing.assert_array_equal(matrix["cache_feats"], features["x"][expected], strict=True)
