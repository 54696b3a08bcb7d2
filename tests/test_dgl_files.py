"""What DGL's own loader finds in our `dgl` and `graphbolt` outputs."""

import itertools
import json

import numpy as np
import pytest
from frameworks import dgl_job, labelled, needs_dgl, run_peer
from reference import DTYPES, ETYPE, Example, citations, homogeneous

import daskpart
from daskpart.graph import ids
from daskpart.runtime import plan

pytestmark = needs_dgl

# (chunks, parts, workers)
SHAPES = [(4, 4, 4), (8, 4, 2), (9, 6, 3), (11, 11, 1), (9, 7, 5), (7, 8, 4), (1, 8, 4), (1, 5, 3)]
CASES = list(itertools.product(SHAPES, ["numpy", "parquet"]))
SWITCHES = [
    dict(zip(["store_eids", "store_inner_node", "store_inner_edge"], values, strict=True))
    for values in itertools.product([True, False], repeat=3)
]
GRAPH = citations(3)
EVERY_DTYPE = homogeneous(
    9, [(i, (i * 4) % 9) for i in range(9)], **{dtype: np.arange(54).reshape(9, 2, 3).astype(dtype) for dtype in DTYPES}
)
MANY_TYPES = Example({"a": 6}, {("a", f"r{i}", "a"): np.array([[i % 6, i % 5]]) for i in range(128)})
# name -> (graph, options, whether buffers are tiny and IDs wide)
VARIANTS = {
    "all matrices": (GRAPH, {"format": "dgl", "graph_formats": "coo,csc,csr", "halo_hops": 2}, False),
    "csc alone": (GRAPH, {"format": "dgl", "graph_formats": "csc", "halo_out_edges": False}, False),
    "csr alone": (GRAPH, {"format": "dgl", "graph_formats": ["csr"]}, False),
    "dgl out of core": (citations(), {"format": "dgl", "graph_formats": "coo,csc,csr"}, True),
    "graphbolt out of core": (citations(), {"format": "graphbolt", "halo_out_edges": True}, True),
    "dgl without types": (labelled(False), {"format": "dgl"}, False),
    "graphbolt without types": (labelled(False), {"format": "graphbolt", "halo_hops": 2}, False),
    "graphbolt without look-ups": (GRAPH, {"format": "graphbolt", "graph_formats": "csc"}, False),
    "every dtype": (EVERY_DTYPE, {"format": "dgl"}, False),
    "many types": (MANY_TYPES, {"format": "graphbolt"}, False),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Every output of this module, read by one DGL process."""
    root, jobs = tmp_path_factory.mktemp("dgl"), {}
    for number, case in enumerate(CASES):
        (chunks, parts, workers), feature_format = case
        source = GRAPH.write(root / f"source{number}", chunks, feature_format=feature_format)
        options = {"method": "random", "seed": number, "workers": workers, "progress": False}
        jobs[case, "dgl"] = dgl_job(daskpart.partition(source, root / f"dgl{number}", parts, format="dgl", **options))
        native = daskpart.partition(source, root / f"native{number}", parts, **options)
        for index, switches in enumerate(SWITCHES):
            out = root / f"graphbolt{number}-{index}"
            jobs[case, index] = dgl_job(daskpart.export(native, out, "graphbolt", workers=workers, **switches))
    for name, (example, options, is_tiny) in VARIANTS.items():
        with pytest.MonkeyPatch.context() as patch:
            if is_tiny:
                patch.setattr(plan, "_MAX_BATCH_BYTES", 512)
                patch.setattr(plan, "_MAX_SORT_BYTES", 512)
                patch.setattr(ids, "INT32_MAX", 50)
            source = example.write(root / f"source of {name}")
            jobs[name] = dgl_job(daskpart.partition(source, root / name, 3, method="random", **options))
    for hops in (1, 2):
        edges = [(etype, pairs.tolist()) for etype, pairs in GRAPH.edges.items()]
        request = {"num_nodes": GRAPH.num_nodes, "edges": edges, "parts": 8, "hops": hops}
        jobs["by DGL", hops] = {"config": root / f"theirs{hops}" / "g.json", "graphbolt": False, "partition": request}
    return dict(zip(jobs, run_peer("dgl_read", list(jobs.values())), strict=True))


def input_rows(parts, key, names, types, typed_ids):
    """The input ID of each (type ID, per-type ID)."""
    maps = [np.concatenate([part[key][name] for part in parts]) for name in names]
    return np.concatenate(maps)[np.cumsum([0, *map(len, maps)])[types] + typed_ids]


def edge_names(part):
    return [":".join(etype) for etype in part["etypes"]]


def assert_holds(parts, example):
    ntypes, etypes = list(example.num_nodes), list(example.edges)
    assert sum(counts["num_nodes"] for counts in parts[0]["counts"]) == sum(example.num_nodes.values())
    assert sum(counts["num_edges"] for counts in parts[0]["counts"]) == sum(map(len, example.edges.values()))
    owned_edges = []
    for number, part in enumerate(parts):
        assert (part["ntypes"], part["etypes"]) == (ntypes, etypes)
        assert_nodes(part, part["counts"][number]["num_nodes"])
        owned_edges += checked_edges(parts, number, example)
    assert sorted(owned_edges) == sorted(
        (t, *e) for t, pairs in enumerate(example.edges.values()) for e in pairs.tolist()
    )
    assert_features(parts, "orig_nids", "node_feats", example.node_feats, example.num_nodes)
    edge_feats = {":".join(etype): features for etype, features in example.edge_feats.items()}
    assert_features(
        parts, "orig_eids", "edge_feats", edge_feats, {":".join(e): len(p) for e, p in example.edges.items()}
    )


def assert_nodes(part, num_owned):
    """Owned nodes come first, type by type, each type's IDs in one run."""
    types, typed_ids = part["nodes"]
    owned = [(t, i) for t, ntype in enumerate(part["ntypes"]) for i in part["owned_nodes"][ntype].tolist()]
    assert list(zip(types[:num_owned].tolist(), typed_ids[:num_owned].tolist(), strict=True)) == owned
    assert len(set(part["ndata"]["_ID"].tolist())) == len(types)
    if "inner_node" in part["ndata"]:
        assert part["ndata"]["inner_node"].tolist() == [1] * num_owned + [0] * (len(types) - num_owned)
    if "_TYPE" in part["ndata"]:
        assert part["ndata"]["_TYPE"].tolist() == types.tolist()


def checked_edges(parts, number, example):
    """Returns (type, source, destination) of the owned edges, in input IDs."""
    part = parts[number]
    src, dst, edata, counts = part["src"], part["dst"], part["edata"], part["counts"][number]
    nodes = input_rows(parts, "orig_nids", part["ntypes"], *part["nodes"])
    types = edata.get("_TYPE", part.get("type_per_edge"))
    types = np.zeros(len(src), int) if types is None else types
    ends = np.array([[part["ntypes"].index(etype[0]), part["ntypes"].index(etype[2])] for etype in part["etypes"]])
    assert np.array_equal(part["nodes"][0][np.column_stack((src, dst))], ends[types])
    inner = np.arange(len(src)) < counts["num_edges"]
    assert np.array_equal(dst < counts["num_nodes"], inner)
    assert np.array_equal(edata.get("inner_edge", inner), inner)
    if "_ID" in edata:
        assert np.array_equal(part["edges"][0], types)
        rows = input_rows(parts, "orig_eids", edge_names(part), *part["edges"])
        first_rows = np.cumsum([0, *map(len, example.edges.values())])
        expected = np.concatenate(list(example.edges.values()))[first_rows[types] + rows]
        assert np.array_equal(np.column_stack((nodes[src], nodes[dst])), expected)
        by_local_id = edata["_ID"][edata["_dgl2gb_eid"]] if "_dgl2gb_eid" in edata else edata["_ID"]
        if "views" in part or "_dgl2gb_eid" in edata:
            first = sum(earlier["num_edges"] for earlier in part["counts"][:number])
            assert by_local_id[inner].tolist() == list(range(first, first + counts["num_edges"]))
    if "views" in part:
        assert all(np.array_equal(view, [src, dst]) for view in part["views"].values())
    else:
        assert np.array_equal(np.lexsort((types, dst))[inner], np.flatnonzero(inner)), "columns are sorted by type"
        assert np.array_equal(edata.get("_gb_dst_id", dst), dst)
    return list(zip(*(column[inner].tolist() for column in (types, nodes[src], nodes[dst])), strict=True))


def assert_features(parts, id_key, key, expected, totals):
    assert set(parts[0][key]) == {f"{name}/{feature}" for name, features in expected.items() for feature in features}
    for name, total in totals.items():
        rows = np.concatenate([part[id_key][name] for part in parts])
        assert rows.dtype == np.int64 and sorted(rows.tolist()) == list(range(total))
        for feature, array in expected.get(name, {}).items():
            dtype = {"bool": "u1", "uint16": "i4", "uint32": "i8", "uint64": "i8"}.get(array.dtype.name, array.dtype)
            found = np.concatenate([part[key][f"{name}/{feature}"] for part in parts])
            np.testing.assert_array_equal(found, array[rows].astype(dtype), strict=True)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_dgl_holds_the_source(loaded, case):
    assert_holds(loaded[case, "dgl"], GRAPH)
    assert len(loaded[case, "dgl"]) == case[0][1]
    for part in loaded[case, "dgl"]:
        assert {name: array.dtype.name for name, array in (part["ndata"] | part["edata"]).items()} == {
            "_ID": "int64",
            "_TYPE": "int32",
            "inner_node": "uint8",
            "inner_edge": "uint8",
        }


@pytest.mark.parametrize("case", CASES, ids=str)
def test_graphbolt_holds_the_source_and_the_attributes_asked_for(loaded, case):
    for index, switches in enumerate(SWITCHES):
        assert_holds(loaded[case, index], GRAPH)
        for part in loaded[case, index]:
            optional = ["_ID"] * switches["store_eids"] + ["inner_edge"] * switches["store_inner_edge"]
            assert set(part["edata"]) == {"_dgl2gb_eid", "_gb_dst_id", *optional}
            assert set(part["ndata"]) == {"_ID", *["inner_node"] * switches["store_inner_node"]}
            assert part["type_ids"] == tuple(
                {name: i for i, name in enumerate(names)} for names in (part["ntypes"], edge_names(part))
            )


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_hold_the_source(loaded, name):
    assert_holds(loaded[name], VARIANTS[name][0])


def test_only_the_matrices_asked_for_are_stored(loaded):
    stored = {name: sorted(loaded[name][0]["views"]) for name in ("all matrices", "csc alone", "csr alone")}
    assert stored == {"all matrices": ["coo", "csc", "csr"], "csc alone": ["csc"], "csr alone": ["csr"]}
    assert list(loaded["dgl without types"][0]["views"]) == ["coo"]
    assert loaded["dgl without types"][0]["etypes"] == [ETYPE]
    assert set(loaded["graphbolt without look-ups"][0]["edata"]) == {"_ID", "inner_edge"}
    assert loaded["csc alone"][0]["edata"]["inner_edge"].all()


def halos(parts):
    """Each part's nodes and edges as sorted (type name, input ID, is inner)."""
    result = []
    for part in parts:
        for kind, names, key in (("node", part["ntypes"], "orig_nids"), ("edge", edge_names(part), "orig_eids")):
            types, flags = part[f"{kind}s"][0], part[f"{kind[0]}data"][f"inner_{kind}"]
            rows = input_rows(parts, key, names, *part[f"{kind}s"])
            result.append(sorted(zip(np.array(names)[types].tolist(), rows.tolist(), flags.tolist(), strict=True)))
    return result


def test_our_halo_equals_dgls_under_its_assignment(loaded, tmp_path):
    source, ours = GRAPH.write(tmp_path / "source"), []
    for hops in (1, 2):
        folder = tmp_path / f"assignment{hops}"
        folder.mkdir()
        (folder / "partition_meta.json").write_text(json.dumps({"num_parts": 8, "algo_name": "random"}))
        for ntype, count in GRAPH.num_nodes.items():
            owners = np.empty(count, int)
            for number, part in enumerate(loaded["by DGL", hops]):
                owners[part["orig_nids"][ntype]] = number
            np.savetxt(folder / f"{ntype}.txt", owners, fmt="%d")
        # Without features: DGL's random choice may leave a part no edge of some type.
        out = daskpart.dispatch(
            source, folder, tmp_path / f"out{hops}", format="dgl", halo_hops=hops, drop_feature="code"
        )
        ours.append(dgl_job(out))
    for hops, parts in zip((1, 2), run_peer("dgl_read", ours), strict=True):
        assert halos(parts) == halos(loaded["by DGL", hops])
