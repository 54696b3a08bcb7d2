"""Makes one of the sweep's inputs, and uploads it if asked: NAME [URL].

They differ from the standard graph in size, seed and shape.
"""

import gzip
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import WORK
from pyarrow import csv

import daskpart

INPUTS = WORK / "sweep"
NUM_NODES, NUM_EDGES = 1_500_000, 24_000_000
MAKERS: dict[str, Callable[[Path], object]] = {}
rng = np.random.default_rng(7)


def maker(function: Callable[[Path], object]) -> Callable[[Path], object]:
    MAKERS[function.__name__] = function
    return function


def made(name: str) -> Path:
    """It gets its name only once it is whole."""
    if not (INPUTS / name).exists():
        unfinished = INPUTS / f"{name}.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        MAKERS[name](unfinished)
        unfinished.rename(INPUTS / name)
    return INPUTS / name


def write(columns: dict | pa.Table, folder: Path, num_files: int = 1) -> None:
    table = pa.table(columns)
    folder.mkdir(parents=True)
    for number in range(num_files):
        start, stop = (len(table) * n // num_files for n in (number, number + 1))
        pq.write_table(table[start:stop], folder / f"part-{number}.parquet")


def vectors(num_rows: int, width: int) -> pa.Array:
    """A plain list, as pandas and Spark write it: only reading tells that all rows are as long."""
    offsets = np.arange(num_rows + 1, dtype=np.int32) * width
    return pa.ListArray.from_arrays(offsets, rng.random(num_rows * width, np.float32))


def random_edges(num_edges: int, num_sources: int, num_destinations: int) -> dict:
    return {"src": rng.integers(0, num_sources, num_edges), "dst": rng.integers(0, num_destinations, num_edges)}


def large_edges() -> pa.Table:
    return pq.read_table(made("large") / "edges")


def with_ids(folder: Path, ids: pa.Array) -> None:
    write({"id": ids, "label": rng.integers(0, 10, NUM_NODES)}, folder / "nodes", 4)
    write({name: ids.take(large_edges()[name]) for name in ("src", "dst")}, folder / "edges", 12)


def user_names(count: int) -> pa.Array:
    return pa.array([f"user{number:x}@example.org" for number in rng.choice(2**40, count, replace=False).tolist()])


@maker
def tiny(folder: Path) -> None:
    daskpart.generate(folder, 3000, 20_000, feature_dim=16, classes=4, chunks=2, seed=7)


@maker
def large(folder: Path) -> None:
    daskpart.generate(folder, NUM_NODES, NUM_EDGES, feature_dim=48, classes=10, chunks=6, seed=7)


@maker
def wide(folder: Path) -> None:
    write({"id": np.arange(120_000), "embedding": vectors(120_000, 1024)}, folder / "nodes", 4)
    write(random_edges(1_000_000, 120_000, 120_000), folder / "edges")


@maker
def columns(folder: Path) -> None:
    """Both a DGL dataset and two tables."""
    write({f"x{number}": rng.random(400_000, np.float32) for number in range(200)}, folder / "feat", 4)
    write(random_edges(2_000_000, 400_000, 400_000), folder / "edges")
    spec = {
        name: {"format": {"name": "parquet"}, "data": sorted(f"{name}/{p.name}" for p in (folder / name).iterdir())}
        for name in ("edges", "feat")
    }
    types = {"node_type": ["n"], "edge_type": ["n:e:n"], "num_nodes_per_type": [400_000]}
    arrays = {"edges": {"n:e:n": spec["edges"]}, "node_data": {"n": {"feat": spec["feat"]}}}
    (folder / "metadata.json").write_text(json.dumps(types | arrays))


@maker
def many_types(folder: Path) -> None:
    sizes = (300_000 / np.arange(1, 51)).astype(int)
    for ntype, size in enumerate(sizes):
        write({"id": rng.permutation(3 * size)[:size], "x": vectors(size, 16)}, folder / "nodes" / f"t{ntype}")
    ids = [pq.read_table(folder / "nodes" / f"t{t}", columns=["id"])["id"].to_numpy() for t in range(len(sizes))]
    for etype in range(1000):
        (src, dst), count = rng.integers(0, len(sizes), 2), 2_000_000 // (etype + 1)
        ends = {"src": rng.choice(ids[src], count), "dst": rng.choice(ids[dst], count)}
        write({**ends, "weight": rng.random(count, np.float32)}, folder / "edges" / f"t{src}__r{etype}__t{dst}")


@maker
def small_types(folder: Path) -> None:
    write({"id": np.arange(100_000), "x": vectors(100_000, 16)}, folder / "nodes" / "n", 20)
    for etype in range(100):
        write(random_edges(20_000, 100_000, 100_000), folder / "edges" / f"n__r{etype}__n", 2)


@maker
def small_files(folder: Path) -> None:
    write({"id": np.arange(500_000), "x": vectors(500_000, 16)}, folder / "nodes", 1000)
    write(random_edges(8_000_000, 500_000, 500_000), folder / "edges", 4000)


@maker
def edge_columns(folder: Path) -> None:
    edges = large_edges()[:8_000_000]
    carried = {"x": vectors(len(edges), 4), "note": user_names(5000).take(rng.integers(0, 5000, len(edges)))}
    write(dict(zip(edges.column_names, edges.columns, strict=True)) | carried, folder / "edges", 8)


@maker
def strings(folder: Path) -> None:
    with_ids(folder, user_names(NUM_NODES))


@maker
def sparse(folder: Path) -> None:
    with_ids(folder, pa.array(rng.choice(2**62, NUM_NODES, replace=False)))


@maker
def csv_tables(folder: Path) -> None:
    values = {f"x{number}": rng.random(NUM_NODES).round(4) for number in range(8)}
    csv.write_csv(pa.table({"id": np.arange(NUM_NODES), **values}), folder / "nodes.csv")
    csv.write_csv(large_edges(), folder / "edges.csv")


@maker
def gzipped(folder: Path) -> None:
    with gzip.open(folder / "edges.tsv.gz", "wb", compresslevel=1) as file:
        csv.write_csv(large_edges()[:12_000_000], file, csv.WriteOptions(include_header=False, delimiter="\t"))


@maker
def triples(folder: Path) -> None:
    edges, names = large_edges()[:5_000_000], user_names(NUM_NODES)
    relations = pa.array([f"relation_{n}" for n in range(300)]).take(rng.zipf(1.5, len(edges)) % 300)
    table = pa.table({"head": names.take(edges["src"]), "relation": relations, "tail": names.take(edges["dst"])})
    csv.write_csv(table, folder / "edges.tsv", csv.WriteOptions(delimiter="\t", quoting_style="none"))


@maker
def dgl_csv(folder: Path) -> None:
    daskpart.chunk_graph(made("large"), folder, 6, "csv")


@maker
def owners(folder: Path) -> None:
    daskpart.assign(made("large"), 8, folder, method="random")


def parts_of(source: str, **options: object) -> Callable[[Path], object]:
    return lambda folder: daskpart.partition(made(source), folder, 8, method="random", **options)


def values_of(parts: str, kind: str, width: int) -> Callable[[Path], None]:
    def save(folder: Path) -> None:
        for part in range(8):
            num_rows = len(np.load(made(parts) / f"part{part}" / f"orig_{kind[0]}ids.npy", mmap_mode="r"))
            np.save(folder / f"part{part}.npy", rng.random((num_rows, width), np.float32))

    return save


MAKERS |= {f"{source}_parts": parts_of(source) for source in ("tiny", "large", "strings", "many_types", "edge_columns")}
MAKERS |= {
    "sparse_graphbolt": parts_of("sparse", format="graphbolt"),
    "tiny_values": values_of("tiny_parts", "node", 8),
    "node_values": values_of("strings_parts", "node", 32),
    "edge_values": values_of("edge_columns_parts", "edge", 1),
}

if __name__ == "__main__":
    path = made(sys.argv[1])
    for url in sys.argv[2:]:
        fsspec.url_to_fs(url)[0].put(f"{path}/", url, recursive=True)
