"""Reads an output back under raw IDs, to compare it with the tables that it was made from."""

from dataclasses import dataclass

import daskpart

ETYPE = ("_N", "_E", "_N")


@dataclass
class ReadBack:
    nodes: dict  # type -> rows in input order, each {"id": raw ID, column: value}
    edges: dict  # edge type -> {input ID: {"src": raw ID, "dst": raw ID, column: value}}

    def ids(self, ntype="_N"):
        return [row["id"] for row in self.nodes[ntype]]

    def rows(self, etype=ETYPE):
        return [row for _, row in sorted(self.edges[etype].items())]

    def pairs(self, etype=ETYPE):
        return [(row["src"], row["dst"]) for row in self.rows(etype)]


def _carried(features, table, count):
    columns = {name: values.tolist() for name, values in features.items()} | table.to_pydict()
    return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def read_back(out):
    num_parts = daskpart.load_partition_book(out, 0, arrays="numpy").num_partitions()
    parts = [daskpart.load_partition(out, part, arrays="numpy") for part in range(num_parts)]
    raw, nodes, edges = [], {t: {} for t in parts[0].orig_nids}, {e: {} for e in parts[0].orig_eids}
    for part in parts:
        for ntype, input_ids in part.orig_nids.items():
            keys = part.raw_ids(ntype).to_pylist()
            carried = _carried(part.node_feats[ntype], part.node_tables[ntype], len(keys))
            nodes[ntype] |= {i: {"id": k, **row} for i, k, row in zip(input_ids.tolist(), keys, carried, strict=True)}
            raw += keys
    for part in parts:
        graph, ids = part.graph, part.graph.node_ids.tolist()
        pointers, sources, edge_ids = graph.indptr.tolist(), graph.indices.tolist(), graph.edge_ids.tolist()
        found = [(edge_ids[e], ids[sources[e]], ids[v]) for v in range(len(ids)) for e in range(*pointers[v : v + 2])]
        ends = iter(sorted(found))
        for etype, input_ids in part.orig_eids.items():
            carried = _carried(part.edge_feats[etype], part.edge_tables[etype], len(input_ids))
            for input_id, row, (_, src, dst) in zip(input_ids.tolist(), carried, ends, strict=False):
                edges[etype][input_id] = {"src": raw[src], "dst": raw[dst], **row}
    return ReadBack({t: [rows[i] for i in range(len(rows))] for t, rows in nodes.items()}, edges)


def run(source, out, parts=3, **options):
    """Partition, and read back."""
    return read_back(daskpart.partition(source, out, parts, method="random", overwrite=True, **options))
