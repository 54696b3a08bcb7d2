"""Cuts beside METIS, KaMinPar and multi-constraint gpmetis, with shuffled IDs, at 8 and 32 parts.

It takes the public graphs from DASKPART_GRAPHS and makes the others. Nothing is timed.
"""

import os
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Targets, fresh, measure_partitioner
from peers.cutters import default_weights, read_edges
from scipy.spatial import Delaunay, KDTree

import daskpart

PUBLIC = ("cora", "pubmed", "slashdot", "cnr-2000", "road-usa-ne")
PARTS = (8, 32)
rng = np.random.default_rng(7)


def lattice(*sides: int, reach: float = 1.1) -> np.ndarray:
    return KDTree(np.indices(sides).reshape(len(sides), -1).T).query_pairs(reach, output_type="ndarray")


def delaunay(num_nodes: int, dimensions: int) -> np.ndarray:
    indptr, neighbours = Delaunay(rng.random((num_nodes, dimensions))).vertex_neighbor_vertices
    pairs = np.column_stack([np.repeat(np.arange(num_nodes), np.diff(indptr)), neighbours])
    return pairs[pairs[:, 0] < pairs[:, 1]]


def power_law(num_nodes: int, num_edges: int) -> np.ndarray:
    weights = rng.pareto(1.8, num_nodes) + 1
    return rng.choice(num_nodes, (num_edges, 2), p=weights / weights.sum())


MADE = {
    "2-D grid": lambda: lattice(700, 400),
    "3-D grid": lambda: lattice(70, 60, 50),
    "27-point mesh": lambda: lattice(60, 60, 60, reach=1.8),
    "triangles": lambda: delaunay(250_000, 2),
    "tetrahedra": lambda: delaunay(60_000, 3),
    "geometric": lambda: KDTree(rng.random((150_000, 2))).query_pairs(0.005, output_type="ndarray"),
    "power law": lambda: power_law(100_000, 600_000),
}


def write_shuffled(pairs: np.ndarray, nodes: Path | None = None) -> Path:
    folder, new_id = fresh("shuffled"), rng.permutation(int(pairs.max()) + 1)
    folder.mkdir()
    src, dst = new_id[rng.permutation(pairs)].T
    pq.write_table(pa.table({"src": src, "dst": dst}), folder / "edges.parquet")
    columns = {"id": np.arange(len(new_id))}
    if nodes is not None and nodes.exists():
        columns["train_mask"] = pq.read_table(nodes)["train_mask"].to_numpy()[np.argsort(new_id)]
    pq.write_table(pa.table(columns), folder / "nodes.parquet")
    return folder


def peer_cut(name: str, source: Path, parts: int) -> int:
    return int(measure_partitioner(name, source, parts).stdout.split()[0])


def our_cut(source: Path, parts: int, balance: str | None) -> int:
    """Counted here, from the owners. Raises if a constraint is past 3% and past the average rounded up."""
    owner, (src, dst) = daskpart.assign(source, parts, balance=balance, progress=False).owner, read_edges(source)
    for weights in default_weights(source, dst, len(owner)).T[: 1 if balance else None]:
        share = weights.sum() / parts
        assert np.bincount(owner, weights).max() <= max(1.03 * share, np.ceil(share)), "a constraint is not met"
    return int((owner[src] != owner[dst]).sum())


def compare(name: str, source: Path, rivals: tuple[str, ...]) -> list[list[float]]:
    """For each part count, our cut and each rival's, as shares of METIS's."""
    rows = []
    for parts in PARTS:
        metis = peer_cut("metis", source, parts)
        rows.append(
            [cut / metis for cut in (our_cut(source, parts, "nodes"), *(peer_cut(r, source, parts) for r in rivals))]
        )
        shares = ", ".join(f"{who} {share:.3f}" for who, share in zip(("daskpart", *rivals), rows[-1], strict=True))
        targets.show(f"{name}, {parts} parts: METIS cuts {metis:,}", shares)
    return rows


targets, public, constrained = Targets(), [], []
for name in PUBLIC:
    folder = Path(os.environ["DASKPART_GRAPHS"]) / name
    source = write_shuffled(np.column_stack(read_edges(folder)), folder / "nodes.parquet")
    public += compare(name, source, ("kaminpar-default", "kaminpar-strong"))
    for parts in PARTS:
        constrained.append(our_cut(source, parts, None) / peer_cut("gpmetis", source, parts))
        targets.show(f"{name}, {parts} parts, default constraints: share of gpmetis's", f"{constrained[-1]:.3f}")
made = [row[0] for name, make in MADE.items() for row in compare(name, write_shuffled(make()), ())]

ours, default, strong = zip(*public, strict=True)
targets.show("public graphs: KaMinPar default, strong", f"{geometric_mean(default):.3f}, {geometric_mean(strong):.3f}")
targets.at_most("public graphs: geometric mean", geometric_mean(ours), 0.88)
targets.at_most("public graphs: worst", max(ours), 1.03)
targets.at_most("made graphs: geometric mean", geometric_mean(made), 0.92)
targets.at_most("made graphs: worst", max(made), 1.03)
targets.show("default constraints: geometric mean", f"{geometric_mean(constrained):.3f}")
targets.at_most("default constraints: worst", max(constrained), 1)
fresh("shuffled")
targets.finish()
