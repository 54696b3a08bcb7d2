"""The writing half of a shuffle. `storage.runs.RunSet` is the reading half."""

from collections.abc import Iterable

import numpy as np

from daskpart.shuffle.grouping import Grouper
from daskpart.storage.runs import RunReceipt, publish_runs


def write_buckets(path: str, num_buckets: int, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> RunReceipt:
    """Write one task's (bucket of each row, rows) batches as a run file."""
    group = Grouper(num_buckets)
    with publish_runs(path, num_buckets) as runs:
        for buckets, rows in batches:
            runs.write(*group(buckets, rows))
    return runs.receipt
