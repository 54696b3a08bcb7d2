"""The other partitioners, from Parquet edges to owners: NAME SOURCE PARTS.

NAME is metis, gpmetis, kaminpar-default or kaminpar-strong. All get the symmetrised graph with repeated edges as
weights, and a tolerance of 3%. gpmetis also gets daskpart's default constraints. Prints the cut.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse


def read_edges(source: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pq.read_table(source / "edges" if (source / "edges").is_dir() else source / "edges.parquet")
    return table["src"].to_numpy(), table["dst"].to_numpy()


def symmetrised(src: np.ndarray, dst: np.ndarray, num_nodes: int) -> sparse.csr_array:
    keep = src != dst
    ends = src[keep].astype(np.int32), dst[keep].astype(np.int32)
    directed = sparse.csr_array((np.ones(len(ends[0]), np.int32), ends), shape=(num_nodes, num_nodes))
    return directed + directed.T


def default_weights(source: Path, dst: np.ndarray, num_nodes: int) -> np.ndarray:
    columns = [np.ones(num_nodes, int), np.bincount(dst, minlength=num_nodes)]
    if "train_mask" in pq.read_schema(source / "nodes.parquet").names:
        columns.append(pq.read_table(source / "nodes.parquet")["train_mask"].to_numpy())
    return np.column_stack(columns)


def metis(graph: sparse.csr_array, parts: int):
    import pymetis

    dtype = pymetis.zero_copy_dtype()
    adjacency, weights = (
        pymetis.CSRAdjacency(graph.indptr.astype(dtype), graph.indices.astype(dtype)),
        graph.data.astype(dtype),
    )
    options = pymetis.Options(ufactor=30)
    return np.asarray(
        pymetis.part_graph(parts, adjacency, eweights=weights, recursive=False, options=options).vertex_part
    )


def gpmetis(graph: sparse.csr_array, parts: int, weights: np.ndarray, folder: Path):
    entries, bounds = np.column_stack([graph.indices + 1, graph.data]).ravel().tolist(), (2 * graph.indptr).tolist()
    with open(folder / "graph", "w") as file:
        print(len(weights), graph.nnz // 2, "011", weights.shape[1], file=file)
        for node, own in enumerate(weights.tolist()):
            print(*own, *entries[bounds[node] : bounds[node + 1]], file=file)
    subprocess.run(["gpmetis", "-ufactor=30", folder / "graph", str(parts)], check=True, capture_output=True)
    return np.loadtxt(folder / f"graph.part.{parts}", int)


def kaminpar(graph: sparse.csr_array, parts: int, preset: str, folder: Path):
    """It reads only files, so the graph goes through ParHIP's binary format, the quickest that it takes."""
    import kaminpar

    num_nodes = graph.shape[0]
    with open(folder / "graph", "wb") as file:
        # Flags: no node weights; 32-bit node IDs, node weights and edge weights.
        np.array([0b111010, num_nodes, graph.nnz], np.uint64).tofile(file)
        (8 * (4 + num_nodes) + 4 * graph.indptr.astype(np.uint64)).tofile(file)
        graph.indices.astype(np.int32, copy=False).tofile(file)
        graph.data.astype(np.int32, copy=False).tofile(file)
    loaded = kaminpar.load_graph(str(folder / "graph"), kaminpar.GraphFileFormat.PARHIP)
    instance = kaminpar.KaMinPar(2, kaminpar.context_by_name(preset))
    return np.asarray(instance.compute_partition(loaded, parts, 0.03))


def main(name: str, source: Path, parts: int) -> None:
    src, dst = read_edges(source)
    has_nodes = (source / "nodes.parquet").exists()
    num_nodes = pq.read_metadata(source / "nodes.parquet").num_rows if has_nodes else 1 + max(src.max(), dst.max())
    graph = symmetrised(src, dst, num_nodes)
    with tempfile.TemporaryDirectory() as folder:
        if name == "metis":
            owner = metis(graph, parts)
        elif name == "gpmetis":
            owner = gpmetis(graph, parts, default_weights(source, dst, num_nodes), Path(folder))
        else:
            owner = kaminpar(graph, parts, name.removeprefix("kaminpar-"), Path(folder))
    print(np.count_nonzero(owner[src] != owner[dst]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
