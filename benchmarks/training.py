"""Batches per second beside DistDGL and PyG, remote feature rows, and two-rank accuracy.

Name any of the sections `pyg`, `distdgl`, `rows` and `accuracy` to run only those.
"""

import json
import os
import pickle
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from harness import DASKPART, HERE, WORK, Targets, fresh, generated, get_peer_python, measure

from daskpart.loader import load_partitions
from daskpart.training import NeighborSampler, PartitionedGraph

FANOUTS, BATCH_SIZE, CACHE_RATIO = [15, 10, 5], 1024, 0.2
targets = Targets()


def partitioned(name: str, parts: int, *flags: object) -> Path:
    """Made once and kept in the work folder."""
    source, out = generated("training", 400_000, 8_000_000, "--classes", 8), WORK / f"training-{name}"
    if not (out / "manifest.json").exists():
        measure(*DASKPART, "partition", source, fresh(out.name), "--parts", parts, *flags)
    return out


def cut(name: str, parts: int, *flags: object) -> Path:
    return partitioned(name, parts, "--balance", "nodes,mask:train_mask", *flags)


def rate(label: str, python: str, script: str, epochs: int, **job: object) -> float:
    """Full batches per second over all trainers: the median of the epochs after the first."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "job.json"), Path(folder, "result")
        given.write_text(
            json.dumps(job | {"fanouts": FANOUTS, "batch_size": BATCH_SIZE, "epochs": epochs}, default=str)
        )
        measure(python, HERE / script, given, result, env={"DGLBACKEND": "pytorch", "DGLDEFAULTDIR": folder})
        seconds, seeds, rows = np.array(pickle.loads(result.read_bytes()))[:, 1:].T
    batches = seeds.sum(axis=1) / BATCH_SIZE
    per_second = float(np.median(batches / seconds.max(axis=1)))
    targets.show(label, f"{per_second:.1f} batches/s, {rows.sum() / batches.sum():,.0f} nodes each")
    return per_second


def ours(label: str, parts: Path, ranks: int, pyg: bool = False) -> float:
    return rate(label, sys.executable, "training_batches.py", 4, parts=parts, ranks=ranks, pyg=pyg)


def beside_pyg() -> None:
    if "DASKPART_PYG_PYTHON" not in os.environ:
        sys.exit("Set DASKPART_PYG_PYTHON to a Python that has pyg-lib; docs/benchmarks.md says how to install one.")
    out, arrays = cut("8", 8), WORK / "training-arrays.pt"
    graph = PartitionedGraph(out)
    x, y = (graph.node_features(name, torch.arange(graph.num_nodes())) for name in ("feat", "label"))
    torch.save({"edge_index": graph.edge_index(), "x": x, "y": y, "seeds": graph.seeds("train_mask")}, arrays)
    peer = rate(
        "PyG NeighborLoader, pyg-lib", os.environ["DASKPART_PYG_PYTHON"], "peers/pyg_batches.py", 4, arrays=arrays
    )
    arrays.unlink()
    plain, through_pyg = ours("daskpart, 8 parts mapped", out, 1), ours("  through PyG's NodeLoader", out, 1, pyg=True)
    targets.at_least("times PyG's rate", plain / peer, 1)
    targets.at_least("  through PyG's NodeLoader", through_pyg / peer, 1)


def beside_distdgl() -> None:
    out, peers = cut("2", 2), []
    for name in ("dgl", "graphbolt"):
        exported = fresh("training-exported")
        measure(*DASKPART, "export", out, exported, "--format", name)
        job = {"config": exported / "metadata.json", "graphbolt": name == "graphbolt"}
        peers.append(rate(f"DistDGL, 2 machines, {name}", get_peer_python("DGL"), "peers/distdgl_batches.py", 3, **job))
    fresh("training-exported")
    targets.at_least("times the faster DistDGL's rate", ours("daskpart, 2 ranks", out, 2) / max(peers), 2)
    ours(f"  with a cache of {CACHE_RATIO}", cut("2-cached", 2, "--cache-ratio", CACHE_RATIO), 2)


def remote_rows(out: Path) -> Counter[str]:
    """Over one epoch of every part's own seeds. A batch is the same on any rank, so one process can count them."""
    graph, rows = PartitionedGraph(out), Counter[str]()
    sampler, seeds, (sources, destinations) = (
        NeighborSampler(graph, FANOUTS),
        graph.seeds("train_mask"),
        graph.edge_index(),
    )
    owners, degrees = graph.book[torch.arange(graph.num_nodes())], sources.bincount(minlength=graph.num_nodes())
    torch.manual_seed(0)
    for part in load_partitions(out):
        own, is_remote = seeds[owners[seeds] == part.part_id], owners != part.part_id
        nodes = torch.cat([sampler.sample(batch).nodes for batch in own[torch.randperm(len(own))].split(BATCH_SIZE)])
        fetches = nodes.bincount(minlength=graph.num_nodes()) * is_remote
        cached = part.cached_nids.get("_N", torch.empty(0, dtype=torch.int64))
        into_part = sources[owners[destinations] == part.part_id].bincount(minlength=graph.num_nodes())
        caches = {
            "none": cached[:0],
            "ours": cached,
            "degree": (degrees * is_remote).topk(len(cached)).indices,
            "edges into the part": ((into_part * (degrees.max() + 1) + degrees) * is_remote).topk(len(cached)).indices,
        }
        rows.update({name: int(fetches.sum() - fetches[ids].sum()) for name, ids in caches.items()})
    return rows


def count_rows() -> None:
    for parts in (2, 8):
        random = remote_rows(partitioned(f"{parts}-random", parts, "--method", "random"))
        rows = remote_rows(cut(f"{parts}-cached", parts, "--cache-ratio", CACHE_RATIO))
        targets.show(f"remote rows per epoch, {parts} parts: random", f"{random['none']:,}")
        targets.show("  min-cut", f"{rows['none']:,}")
        targets.show(f"  min-cut, cache of {CACHE_RATIO}", f"{rows['ours']:,}")
        for rival in ("degree", "edges into the part"):
            targets.show(f"  min-cut, the same size chosen by {rival}", f"{rows[rival]:,}")
            targets.at_most("    ours as a share of that", rows["ours"] / rows[rival], 0.999)


def compare_accuracy() -> None:
    if "DASKPART_GRAPHS" not in os.environ:
        sys.exit("Set DASKPART_GRAPHS to the folder that holds pubmed.")
    out = fresh("training-pubmed")
    measure(*DASKPART, "partition", Path(os.environ["DASKPART_GRAPHS"], "pubmed"), out, "--parts", 2)
    means = []
    for ranks in (1, 2):
        scores = json.loads(measure(sys.executable, HERE / "training_accuracy.py", out, ranks, 10).stdout)
        means.append(100 * statistics.mean(scores))
        targets.show(f"pubmed accuracy, {ranks} rank(s)", f"{means[-1]:.2f} ± {100 * statistics.stdev(scores):.2f}")
    targets.at_most("  points apart", abs(means[0] - means[1]), 2)


SECTIONS = {"pyg": beside_pyg, "distdgl": beside_distdgl, "rows": count_rows, "accuracy": compare_accuracy}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
targets.finish()
