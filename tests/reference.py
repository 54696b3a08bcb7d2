"""Graphs held in memory, and a short, slow statement of what partitioning them means."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

import daskpart

ETYPE = ("_N", "_E", "_N")
DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"]


@dataclass
class Example:
    num_nodes: dict
    edges: dict  # edge type -> (edges, 2)
    node_feats: dict = field(default_factory=dict)  # type -> name -> array
    edge_feats: dict = field(default_factory=dict)

    def write(self, folder, chunks=2, edge_format="parquet", feature_format="parquet", old_counts=False):
        """As a DGL chunked dataset. `chunks` is a count, or a function from a number of rows to split points."""
        folder = Path(folder)
        folder.mkdir(parents=True)
        names = (f"{number}" for number in range(10**9))

        def spec(array, file_format, is_edges=False):
            paths = []
            for piece in np.array_split(array, chunks(len(array)) if callable(chunks) else chunks):
                paths.append(f"{next(names)}.{'npy' if file_format == 'numpy' else file_format}")
                _write_chunk(folder / paths[-1], piece, file_format, is_edges)
            return {"format": {"name": file_format, "delimiter": " "}, "data": paths}

        def data(features):
            return {
                _name(key): {name: spec(array, feature_format) for name, array in arrays.items()}
                for key, arrays in features.items()
            }

        counts = {"nodes": list(self.num_nodes.values()), "edges": [len(pairs) for pairs in self.edges.values()]}
        metadata = {
            "graph_name": "example",
            "node_type": list(self.num_nodes),
            "edge_type": list(map(_name, self.edges)),
            "edges": {_name(etype): spec(pairs, edge_format, True) for etype, pairs in self.edges.items()},
            "node_data": data(self.node_feats),
            "edge_data": data(self.edge_feats),
        }
        for kind, totals in counts.items():
            key, value = ("chunk", [[n // 2, n - n // 2] for n in totals]) if old_counts else ("type", totals)
            metadata[f"num_{kind}_per_{key}"] = value
        (folder / "metadata.json").write_text(json.dumps(metadata))
        return folder


def _name(key):
    return key if isinstance(key, str) else ":".join(key)


def _write_chunk(path, array, file_format, is_edges):
    if file_format == "numpy":
        np.save(path, array)
    elif file_format == "csv":
        np.savetxt(path, array, fmt="%d")
    elif is_edges:
        pq.write_table(pa.table({"src": array[:, 0], "dst": array[:, 1]}), path, row_group_size=max(7, len(array) // 4))
    else:
        width = int(np.prod(array.shape[1:]))
        column = pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * width, array.reshape(-1))
        pq.write_table(pa.table({"x": column}, metadata={"shape": str(array.shape)}), path)


def homogeneous(num_nodes, pairs, **node_feats):
    return Example({"_N": num_nodes}, {ETYPE: np.array(pairs, np.int64).reshape(-1, 2)}, {"_N": node_feats})


def citations(scale=1, seed=0):
    """Three node types, three relations, and features on both."""
    rng = np.random.default_rng(seed)
    nodes = {"paper": 60 * scale, "author": 40 * scale, "venue": 12 * scale}
    sizes = {("paper", "cites", "paper"): 300, ("author", "writes", "paper"): 150, ("paper", "in", "venue"): 60}
    edges = {e: rng.integers(0, [nodes[e[0]], nodes[e[2]]], (m * scale, 2)) for e, m in sizes.items()}
    node_feats = {
        "paper": {"x": rng.random((nodes["paper"], 5), np.float32), "train_mask": rng.random(nodes["paper"]) < 0.4},
        "author": {"x": rng.random((nodes["author"], 3), np.float32)},
    }
    edge_feats = {
        e: {"code": np.column_stack([np.full(len(p), t), p, np.arange(len(p))])}
        for t, (e, p) in enumerate(edges.items())
    }
    return Example(nodes, edges, node_feats, edge_feats)


@st.composite
def examples(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    ntypes = draw(st.lists(st.sampled_from(["a", "A", "b/c", "..", "ü x"]), min_size=1, max_size=3, unique=True))
    nodes = {ntype: draw(st.integers(0, 40)) for ntype in ntypes}
    etype = st.tuples(st.sampled_from(ntypes), st.sampled_from(["r", "s"]), st.sampled_from(ntypes))
    edges = {}
    for src, relation, dst in draw(st.lists(etype, max_size=4, unique=True)):
        count = draw(st.integers(0, 150)) if nodes[src] and nodes[dst] else 0
        skewed = rng.random((count, 2)) ** draw(st.sampled_from([1, 8]))
        edges[src, relation, dst] = (skewed * [nodes[src], nodes[dst]]).astype(np.int64)

    def features(rows):
        result = {}
        for name in draw(st.lists(st.sampled_from(["x", "X", "../y"]), max_size=2, unique=True)):
            shape = draw(st.sampled_from([(), (1,), (3,), (2, 2)]))
            result[name] = rng.integers(0, 100, (rows, *shape)).astype(draw(st.sampled_from(DTYPES)))
        return result

    return Example(
        nodes, edges, {t: features(n) for t, n in nodes.items()}, {e: features(len(p)) for e, p in edges.items()}
    )


def stored_owners(out, example):
    owners = {ntype: np.full(count, -1) for ntype, count in example.num_nodes.items()}
    for part in range(daskpart.load_partition_book(out, 0).num_partitions()):
        for ntype, ids in daskpart.load_partition(out, part, arrays="numpy").orig_nids.items():
            owners[ntype][ids] = part
    return owners


def assert_partitioned(out, example, owners=None):
    """`out` is exactly what `owners` (default: those it shows) make of `example`, with a one-hop halo."""
    owners = stored_owners(out, example) if owners is None else owners
    ntypes, etypes = list(example.num_nodes), list(example.edges)
    nodes = sorted((owners[n][i], t, i) for t, n in enumerate(ntypes) for i in range(example.num_nodes[n]))
    assert all(owner >= 0 for owner, _, _ in nodes)
    node_id = {(ntypes[t], i): global_id for global_id, (_, t, i) in enumerate(nodes)}
    edges = sorted(
        (owners[e[2]][dst], t, i, node_id[e[0], src], node_id[e[2], dst])
        for t, e in enumerate(etypes)
        for i, (src, dst) in enumerate(example.edges[e].tolist())
    )
    for p in range(daskpart.load_partition_book(out, 0).num_partitions()):
        part = daskpart.load_partition(out, p, arrays="numpy")
        owned = [global_id for global_id, node in enumerate(nodes) if node[0] == p]
        csc = sorted((dst, edge_id, src, t) for edge_id, (owner, t, _, src, dst) in enumerate(edges) if owner == p)
        halo = sorted({src for _, _, src, _ in csc} - set(owned))
        graph = part.graph
        assert graph.node_ids.tolist() == owned + halo
        assert graph.inner_node.tolist() == [True] * len(owned) + [False] * len(halo)
        assert graph.inner_edge.tolist() == [True] * len(csc)
        columns = np.repeat(graph.node_ids, np.diff(graph.indptr))
        assert (
            list(zip(columns, graph.edge_ids, graph.node_ids[graph.indices], graph.type_per_edge, strict=True)) == csc
        )
        _assert_rows(ntypes, nodes, p, part.orig_nids, part.node_feats, example.node_feats)
        _assert_rows(etypes, edges, p, part.orig_eids, part.edge_feats, example.edge_feats)


def _assert_rows(types, items, part, orig_ids, found, expected):
    for t, name in enumerate(types):
        rows = [item[2] for item in items if item[:2] == (part, t)]
        assert orig_ids[name].tolist() == rows
        assert set(found[name]) == set(expected.get(name, {}))
        for feature, array in expected.get(name, {}).items():
            np.testing.assert_array_equal(found[name][feature], array[rows], strict=True)
