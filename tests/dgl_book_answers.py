"""Puts one list of questions to a book. Run with DGL's Python on a manifest, it prints the answers of DGL's book."""

import json
import sys

import numpy as np
import torch


def answers(book, node_policy, edge_policy):
    own, parts = book.partid, range(book.num_partitions())
    found = {
        name: getattr(book, name)
        for name in (
            "ntypes",
            "etypes",
            "canonical_etypes",
            "is_homogeneous",
            "local_ntype_offset",
            "local_etype_offset",
        )
    }
    found["metadata"] = book.metadata()
    found["dtypes"] = [str(book.global_nid_dtype), str(book.global_eid_dtype)]
    found["canonical"] = [book.to_canonical_etype(relation) for relation in book.etypes]
    found["per ntype"] = book.map_to_per_ntype(torch.arange(book._num_nodes()))
    found["per etype"] = book.map_to_per_etype(torch.arange(book._num_edges()))
    for ntype in ["_N", *book.ntypes]:
        ids, owned = torch.arange(book._num_nodes(ntype)), [book.partid2nids(p, ntype) for p in parts]
        found[f"nodes {ntype}"] = [book.nid2partid(ids, ntype), owned, book.nid2localnid(owned[own], own, ntype)]
        found[f"policy {ntype}"] = policy_answers(node_policy(book, ntype), ids, owned[own])
        if ntype in book.ntypes:
            found[f"homo {ntype}"] = book.map_to_homo_nid(ids, ntype)
    for etype in [("_N", "_E", "_N"), *book.canonical_etypes]:
        ids, owned = torch.arange(book._num_edges(etype)), [book.partid2eids(p, etype) for p in parts]
        found[f"edges {etype}"] = [book.eid2partid(ids, etype), owned, book.eid2localeid(owned[own], own, etype)]
        found[f"policy {etype}"] = policy_answers(edge_policy(book, etype), ids, owned[own])
        if etype in book.canonical_etypes:
            found[f"homo {etype}"] = book.map_to_homo_eid(ids, etype[1])
    return json.loads(json.dumps(found, default=lambda tensor: [str(tensor.dtype), tensor.tolist()]))


def policy_answers(policy, ids, owned):
    name = policy.get_data_name("x")
    return [
        [policy.policy_str, policy.type_name, policy.part_id, policy.is_node],
        [policy.to_partid(ids), policy.to_local(owned), policy.get_part_size(), policy.get_size()],
        [str(name), name.policy_str, name.is_node(), name.is_edge(), name.get_type(), name.get_name()],
    ]


def book_arguments(manifest_path):
    """What `RangePartitionBook` takes after the part, in DGL and in daskpart."""
    with open(manifest_path) as file:
        manifest = json.load(file)
    parts, maps, type_ids = manifest["num_parts"], [], []
    for kind, names in (("node", manifest["node_types"]), ("edge", list(map(tuple, manifest["edge_types"])))):
        offsets = np.array(manifest[f"{kind}_offsets"])
        bounds = np.stack([offsets[:-1], offsets[1:]], axis=1).reshape(parts, len(names), 2)
        maps.append({name: bounds[:, index].copy() for index, name in enumerate(names)})
        type_ids.append({name: index for index, name in enumerate(names)})
    return parts, *maps, *type_ids


if __name__ == "__main__":
    from dgl.distributed import graph_partition_book as peer

    books = [peer.RangePartitionBook(1, *book_arguments(path)) for path in sys.argv[1:]]
    print(json.dumps([answers(book, peer.NodePartitionPolicy, peer.EdgePartitionPolicy) for book in books]))
