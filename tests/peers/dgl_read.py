"""Loads outputs with DGL and pickles what it finds, as NumPy arrays. Run with DGL's Python: JOBS RESULT.

A job is {"config", "graphbolt"}. With "partition", DGL first writes that config itself.
"""

import json
import pickle
import sys
from pathlib import Path

import dgl
import numpy as np
import torch
from dgl.data.utils import load_tensors, save_tensors


def arrays(tensors):
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def dgl_graph(graph):
    created = graph.formats()["created"]
    views = {}
    for name in created:  # Each stored matrix on its own, so that none is derived from another.
        views[name] = torch.stack(graph.formats(name).formats("coo").edges(order="eid")).numpy()
    src, dst = views[created[0]]
    return {"src": src, "dst": dst, "views": views, "ndata": arrays(graph.ndata), "edata": arrays(graph.edata)}


def graphbolt_graph(graph):
    return {
        "src": graph.indices.numpy(),
        "dst": np.repeat(np.arange(graph.total_num_nodes), np.diff(graph.csc_indptr.numpy())),
        "type_per_edge": None if graph.type_per_edge is None else graph.type_per_edge.numpy(),
        "type_ids": (graph.node_type_to_id, graph.edge_type_to_id),
        "ndata": arrays(graph.node_attributes),
        "edata": arrays(graph.edge_attributes or {}),
    }


def read_part(config, number, graphbolt):
    graph, nodes, edges, book, name, ntypes, etypes = dgl.distributed.load_partition(config, number, True, graphbolt)
    part = graphbolt_graph(graph) if graphbolt else dgl_graph(graph)
    part |= {"name": name, "ntypes": ntypes, "etypes": etypes, "node_feats": arrays(nodes), "edge_feats": arrays(edges)}
    part["counts"] = book.metadata()
    part["owned_nodes"] = {ntype: book.partid2nids(number, ntype).numpy() for ntype in ntypes}
    part["nodes"] = [ids.numpy() for ids in book.map_to_per_ntype(torch.from_numpy(part["ndata"]["_ID"]))]
    if "_ID" in part["edata"]:
        part["edges"] = [ids.numpy() for ids in book.map_to_per_etype(torch.from_numpy(part["edata"]["_ID"]))]
    for key in ("orig_nids", "orig_eids"):
        part[key] = arrays(load_tensors(str(Path(config).parent / f"part{number}" / f"{key}.dgl")))
    return part


def partition(config, num_nodes, edges, parts, hops):
    """DGL's own result, with the ID maps that it returns saved where its pipeline puts them."""
    graph = dgl.heterograph({tuple(etype): tuple(torch.tensor(pairs).T) for etype, pairs in edges}, num_nodes)
    folder = Path(config).parent
    dgl.seed(0)  # Some draws leave a part without a node of some type, on which DGL itself fails.
    torch.manual_seed(0)
    maps = dgl.distributed.partition_graph(
        graph, Path(config).stem, parts, str(folder), num_hops=hops, part_method="random", return_mapping=True
    )
    book = dgl.distributed.load_partition_book(config, 0)[0]
    for part in range(parts):
        nodes = {ntype: ids[book.partid2nids(part, ntype)] for ntype, ids in maps[0].items()}
        edges = {":".join(etype): ids[book.partid2eids(part, etype)] for etype, ids in maps[1].items()}
        save_tensors(str(folder / f"part{part}" / "orig_nids.dgl"), nodes)
        save_tensors(str(folder / f"part{part}" / "orig_eids.dgl"), edges)


if __name__ == "__main__":
    results = []
    for job in json.loads(Path(sys.argv[1]).read_text()):
        if "partition" in job:
            partition(job["config"], **job["partition"])
        num_parts = json.loads(Path(job["config"]).read_text())["num_parts"]
        results.append([read_part(job["config"], part, job["graphbolt"]) for part in range(num_parts)])
    Path(sys.argv[2]).write_bytes(pickle.dumps(results))
