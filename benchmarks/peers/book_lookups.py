"""Times a range book's look-ups and prints seconds per call. Run it with each side's Python: daskpart|dgl."""

import json
import sys
import timeit

import numpy as np
import torch

if sys.argv[1] == "dgl":
    from dgl.distributed.graph_partition_book import RangePartitionBook
else:
    from daskpart import RangePartitionBook


def make_book(parts: int, types: int, rng: np.random.Generator):
    """About 100M nodes, in ranges of uneven size."""
    counts = rng.integers(5 * 10**7, 15 * 10**7, (parts, types)) // (parts * types)
    ends = counts.cumsum().reshape(parts, types)
    bounds = np.stack([ends - counts, ends], axis=2)
    ntypes = {f"t{index}": index for index in range(types)}
    node_map = {name: bounds[:, index].copy() for name, index in ntypes.items()}
    etype = ("t0", "r", "t0")
    edge_map = {etype: np.stack([np.arange(parts), np.arange(parts) + 1], axis=1)}
    return RangePartitionBook(1, parts, node_map, edge_map, ntypes, {etype: 0})


def time_lookups(parts: int, types: int, size: int) -> dict[str, list[float]]:
    rng = np.random.default_rng(0)
    book = make_book(parts, types, rng)
    owned = book.partid2nids(1)
    ids, typed, own = (
        torch.from_numpy(rng.integers(*span, size))
        for span in [(0, book._num_nodes()), (0, book._num_nodes("t0")), (int(owned[0]), int(owned[-1]))]
    )
    calls = {
        "nid2partid": lambda: book.nid2partid(ids),
        "map_to_per_ntype": lambda: book.map_to_per_ntype(ids)[1],
        "map_to_homo_nid": lambda: book.map_to_homo_nid(typed, "t0"),
        "nid2localnid": lambda: book.nid2localnid(own, 1),
    }
    number, repeat = (1, 3) if size > 1000 else (300, 15)
    return {
        f"{name}, {size:,} IDs, {parts} parts": [
            int(call().sum()),
            min(timeit.repeat(call, number=number, repeat=repeat)) / number,
        ]
        for name, call in calls.items()
    }


cases = [(8, 3, 10**7), (256, 3, 10**7), (8, 3, 10), (256, 3, 10)]
print(json.dumps({name: found for case in cases for name, found in time_lookups(*case).items()}))
