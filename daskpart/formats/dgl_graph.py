"""`graph.dgl`: one part as a DGL graph without types, whose node and edge data say what is what."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from daskpart.formats.dgl_file import FORMAT_BITS, DglWriter, Matrix
from daskpart.formats.native import PartReader, compressed
from daskpart.formats.tensor import Tensor
from daskpart.parts.graph_arrays import counting, repeated
from daskpart.storage.npy import ArrayFile

FILE = "graph.dgl"


def write_graph(part: PartReader) -> None:
    formats = [name for name in FORMAT_BITS if name in part.export.options.graph_formats]
    node_data = {"_ID": part.graph_array("node_ids", np.int64), "inner_node": part.graph_array("inner_node", np.uint8)}
    owned_ids = counting(part.owned_edges, np.int64, part.step)
    edge_data = {
        "_ID": Tensor.vector(np.int64, part.num_edges, chain(owned_ids, _of_halo_edges(part, "edge_ids"))),
        "inner_edge": part.graph_array("inner_edge", np.uint8),
    }
    if not is_homogeneous(part):
        ranges = part.export.manifest.ranges
        node_types = map(ranges["node"].types_of, part.graph_array("node_ids").batches)
        counts = ranges["edge"].counts[part.number].tolist()
        owned_types = chain.from_iterable(repeated(np.int32(t), count, part.step) for t, count in enumerate(counts))
        edge_types = chain(owned_types, _of_halo_edges(part, "type_per_edge"))
        node_data["_TYPE"] = Tensor.vector(np.int32, part.num_nodes, node_types)
        edge_data["_TYPE"] = Tensor.vector(np.int32, part.num_edges, edge_types)
    with part.publish(FILE) as file:
        DglWriter(file).graph_file(part.num_nodes, formats, _matrices(part, formats), node_data, edge_data)


def is_homogeneous(part: PartReader) -> bool:
    return len(part.export.manifest.ntypes) == len(part.export.manifest.etypes) == 1


def _of_halo_edges(part: PartReader, name: str) -> Iterator[np.ndarray]:
    return part.graph_file(name).batches(part.step, len(part.owned_edges))


def _matrices(part: PartReader, formats: list[str]) -> Iterator[Matrix]:
    if formats != ["csc"]:
        with part.edge_list(with_halo=True) as edges:
            if "coo" in formats:
                yield Matrix("coo", (_column(part, edges, 0), _column(part, edges, 1)))
            if "csr" in formats:
                yield from _csr(part, edges)
    if "csc" in formats:
        edge_ids = Tensor.vector(np.int64, part.num_edges, part.local_edge_ids())
        yield Matrix("csc", (part.graph_array("indptr", np.int64), part.graph_array("indices", np.int64), edge_ids))


def _column(part: PartReader, file: ArrayFile, index: int) -> Tensor:
    return Tensor.vector(np.int64, len(file), (rows[:, index] for rows in file.batches(part.step)))


def _csr(part: PartReader, edges: ArrayFile) -> Iterator[Matrix]:
    """Each row is in local edge-ID order, as when DGL converts the COO."""

    def by_source() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for ids, pairs in zip(
            counting(range(len(edges)), edges.dtype, part.step), edges.batches(part.step), strict=True
        ):
            yield pairs[:, 0].copy(), np.column_stack((pairs[:, 1], ids))

    with part.spill(np.int64, 1) as pointers, part.spill(edges.dtype, 2) as rows:
        pieces = part.sorter(edges.dtype, 2).sort(by_source, len(edges), part.num_nodes)
        rows.write(compressed(pieces, lambda values: pointers.write([values]), part.step))
        indptr, by_row = pointers.finish(), rows.finish()
        yield Matrix("csr", (_column(part, indptr, 0), _column(part, by_row, 0), _column(part, by_row, 1)))
