"""Checks that this checkout and a baseline checkout write the same bytes: BASELINE.

It compares the SHA-256 of every file in `part*/`, over a matrix of sources, options and executors.
"""

import hashlib
import itertools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import HERE, Targets, fresh, loopback_cluster, measure
from pyarrow import csv

import daskpart

NODE_COUNT, EDGE_COUNT = 3000, 30_000
TENSOR_SOURCES = ("chunked", "csv", "typed")
OPTIONS = {
    "min-cut": {},
    "random": {"method": "random", "seed": 3},
    "range, reversed": {"method": "range", "add_reverse": True},
    "trainers": {"trainers_per_part": 2},
    "two hops": {"method": "random", "halo_hops": 2, "halo_out_edges": True},
}
TENSOR_OPTIONS = {
    "cache": {"method": "random", "cache_ratio": 0.2},
    **{name: {"method": "random", "format": name} for name in ("dgl", "graphbolt", "glt")},
}


def write_sources(directory: Path) -> None:
    rng = np.random.default_rng(1)
    src, dst = rng.integers(0, NODE_COUNT, (2, EDGE_COUNT))
    names, sparse_ids = np.char.add("n", np.arange(NODE_COUNT).astype(str)), rng.choice(2**40, NODE_COUNT, False)
    features = {"feat": rng.random(NODE_COUNT, np.float32), "train_mask": rng.random(NODE_COUNT) < 0.2}
    tables = {
        "csv/nodes.csv": {"id": np.arange(NODE_COUNT), **features},
        "csv/edges.csv": {"src": src, "dst": dst, "weight": rng.random(EDGE_COUNT)},
        "typed/nodes/user.parquet": {"id": names, **features},
        "typed/nodes/item.parquet": {"id": sparse_ids, "feat": rng.random(NODE_COUNT, np.float32)},
        "typed/edges/user__buys__item.parquet": {"src": names[src], "dst": sparse_ids[dst]},
        "typed/edges/user__knows__user.parquet": {"src": names[dst[::3]], "dst": names[src[::3]]},
        "strings/edges.parquet": {"src": names[src], "dst": names[dst], "note": names[src // 7]},
        "triples/edges.csv": {"head": names[src], "relation": names[(src + dst) % 5], "tail": names[dst]},
    }
    for name, columns in tables.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (csv.write_csv if name.endswith(".csv") else pq.write_table)(pa.table(columns), directory / name)
    daskpart.generate(directory / "chunked", NODE_COUNT, EDGE_COUNT, feature_dim=8, classes=3, progress=False)
    # Large enough for min-cut's sharded levels, and for sorts that go through scratch at a small budget.
    daskpart.generate(directory / "large", 400_000, 8_000_000, feature_dim=4, classes=3, progress=False)


def hash_parts(source: Path, parts: int, **options: object) -> dict[str, str]:
    out = source.parent / "out"
    daskpart.partition(source, out, parts, progress=False, **options)
    paths = (path for path in sorted(out.glob("part*/**/*")) if path.is_file())
    hashes = {str(path.relative_to(out)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    shutil.rmtree(out)
    return hashes


def hash_matrix(directory: Path) -> dict[str, dict[str, str]]:
    cases = [
        *itertools.product((*TENSOR_SOURCES, "strings", "triples"), OPTIONS.items()),
        *itertools.product(TENSOR_SOURCES, TENSOR_OPTIONS.items()),
        ("large", ("min-cut", {})),
        ("large", ("small budget", {"method": "random", "halo_out_edges": True, "memory": "360MiB"})),
    ]
    with loopback_cluster(2, "2GiB") as cluster:
        executors = {"threads": {}, "cluster": {"scheduler": cluster.scheduler_address}}
        return {
            f"{source}, {name}, {executor}": hash_parts(directory / source, 3, **options, **run_options)
            for source, (name, options) in cases
            for executor, run_options in executors.items()
        }


def compare_checkouts(baseline: Path) -> None:
    directory, targets = fresh("equal-outputs"), Targets()
    write_sources(directory)
    expected, actual = (
        json.loads(measure(sys.executable, __file__, "--hash", directory, env={"PYTHONPATH": str(checkout)}).stdout)
        for checkout in (baseline.resolve(), HERE.parent.resolve())
    )
    differing = [case for case in expected if actual[case] != expected[case]]
    for case in differing:
        targets.show(case, sorted({name for name, _ in actual[case].items() ^ expected[case].items()})[:4])
    file_count = sum(map(len, expected.values()))
    targets.at_most(f"outputs that differ, of {len(expected)} with {file_count:,} files", len(differing), 0)
    fresh(directory.name)
    targets.finish()


if __name__ == "__main__":
    if sys.argv[1] == "--hash":
        print(json.dumps(hash_matrix(Path(sys.argv[2]))))
    else:
        compare_checkouts(Path(sys.argv[1]))
