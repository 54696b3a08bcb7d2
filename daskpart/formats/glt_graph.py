"""One part's edges for GLT: for each type, sources, destinations and edge IDs, as input IDs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from daskpart.formats import torch_file
from daskpart.formats.glt_edges import (
    DESTINATION,
    EDGE,
    SOURCE,
    WEIGHT,
    EdgeRows,
    get_row_width,
    open_out_edges,
    open_owned_edges,
)
from daskpart.formats.glt_features import weights
from daskpart.formats.glt_paths import place
from daskpart.formats.native import Export, PartReader, compressed
from daskpart.formats.tensor import Tensor
from daskpart.graph.ids import index_dtype
from daskpart.graph.types import endpoint_types
from daskpart.runtime.job import Job
from daskpart.runtime.shared import Shared
from daskpart.storage import files


def node_input_ids(job: Job, export: Export) -> Shared:
    """Of each global node ID."""
    nodes = export.manifest.ranges["node"]
    input_ids = np.empty(nodes.total, index_dtype(nodes.total))
    for part in export.parts():
        for type_id in range(nodes.num_types):
            first = nodes.offsets[part.number * nodes.num_types + type_id]
            for ids in part.input_ids("node", type_id).batches(part.step):
                input_ids[first : first + len(ids)] = ids
                first += len(ids)
    return job.share(input_ids, export.scratch)


def write_graphs(input_ids: Shared, part: PartReader) -> None:
    manifest, weighted = part.export.manifest, weights(part.export.fields)
    of_local = np.empty(part.num_nodes, input_ids.get().dtype)
    for start in range(0, part.num_nodes, part.step):
        stop = min(part.num_nodes, start + part.step)
        of_local[start:stop] = input_ids.get().take(part.graph_file("node_ids").read(start, stop))
    node_counts, endpoints = manifest.input_counts("node"), endpoint_types(manifest.ntypes, manifest.etypes)
    with open_out_edges(part, input_ids.get()) as out_edges, open_owned_edges(part, of_local) as owned_edges:
        for type_id, (_, dst_type) in enumerate(endpoints):
            edges = _concatenate_edges(owned_edges[type_id], out_edges[type_id])
            _write_graph(part, type_id, edges, int(node_counts[dst_type]), type_id in weighted)


def _concatenate_edges(first: EdgeRows, second: EdgeRows) -> EdgeRows:
    return EdgeRows(first.edge_count + second.edge_count, lambda: chain(first.read(), second.read()))


def _write_graph(part: PartReader, type_id: int, edges: EdgeRows, num_columns: int, has_weights: bool) -> None:
    options, (num_edges, read) = part.export.options, edges
    is_csc, folder = options.graph_formats == ("csc",), place(part.export.manifest, "graph", "edge", type_id)
    # GLT expects COO by default, and would take a CSC for one if `rows` and `cols` had the same length.
    num_columns += bool(options.halo_out_edges) and num_edges == num_columns + 1
    with ExitStack() as stack:

        def tensor(name: str, length: int = num_edges, dtype: Any = np.int64) -> Callable[[np.ndarray], Any]:
            file = stack.enter_context(part.publish(f"{folder}/{name}.pt"))
            member = stack.enter_context(torch_file.open_tensor(file, Tensor.vector(dtype, length, ())))
            return lambda values: member.write(files.as_bytes(values))

        sources, edge_ids = tensor("rows"), tensor("eids")
        columns = tensor("cols", num_columns + 1 if is_csc else num_edges)
        weight_bits = tensor("weights", dtype=np.float32) if has_weights else None
        for rows in _by_column(part, read, num_edges, num_columns, columns) if is_csc else read():
            sources(rows[:, SOURCE])
            edge_ids(rows[:, EDGE])
            if not is_csc:
                columns(rows[:, DESTINATION])
            if weight_bits is not None:
                weight_bits(rows[:, WEIGHT].astype(np.int32))


def _by_column(
    part: PartReader,
    read: Callable[[], Iterator[np.ndarray]],
    num_edges: int,
    num_columns: int,
    write_pointers: Callable[[np.ndarray], Any],
) -> Iterator[np.ndarray]:
    def keyed() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((rows[:, DESTINATION].copy(), rows) for rows in read())

    pieces = part.sorter(np.dtype(np.int64), get_row_width(part.export)).sort(keyed, num_edges, num_columns)
    return compressed(pieces, write_pointers, part.step)
