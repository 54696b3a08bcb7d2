"""A Dask DataFrame pipeline that builds node features from an event log, and feeds `partition` directly.

    python workflows/dask_feature_pipeline.py WORK [--scheduler ADDRESS] [--parts K]

The frames are computed once, on the workers, and never gathered. On a cluster, every worker must reach WORK.
"""

import argparse
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import daskpart


def purchases_on(day: int) -> pd.DataFrame:
    """Made up. A real pipeline would start from `dd.read_parquet`."""
    rng = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "src": [f"customer-{number}" for number in rng.integers(0, 400, 1000)],
            "dst": rng.zipf(1.5, 1000) % 200 + 4_000_000_000_000,
            "amount": rng.gamma(2, 15, 1000).astype(np.float32),
            "time": np.datetime64("2024-01-01", "ms") + np.timedelta64(day, "D"),
        }
    )


def spending_by(purchases: dd.DataFrame, key: str) -> dd.DataFrame:
    """The named index that `groupby` leaves becomes the node IDs."""
    totals = purchases.groupby(key).amount.agg(["count", "mean"])
    return totals.assign(log_count=np.log1p(totals["count"]))


def main(work: Path, scheduler: str | None, parts: int) -> None:
    purchases = dd.from_map(purchases_on, range(8), meta=purchases_on(0).head(0))
    purchases = purchases[purchases.amount > 1]
    graph = {
        "nodes": {"customer": spending_by(purchases, "src"), "product": spending_by(purchases, "dst")},
        "edges": {("customer", "buys", "product"): purchases},
    }
    print(daskpart.partition(graph, work / "parts", parts, add_reverse=True, scheduler=scheduler, overwrite=True))
    part = daskpart.load_partition(work / "parts", 0, arrays="numpy")
    print(part.raw_ids("customer")[:3].to_pylist(), part.node_feats["customer"]["mean"][:3])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scheduler")
    parser.add_argument("--parts", type=int, default=4)
    main(**vars(parser.parse_args()))
