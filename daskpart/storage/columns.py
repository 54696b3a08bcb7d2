"""Parquet files whose bytes depend on their rows alone, not on the batches that the rows came in."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from daskpart.storage.arrow import concatenated, is_bytes, row_sizes

GROUP_BYTES = 4 << 20


def write_parquet(sink: Any, schema: Any, batches: Iterable[Any]) -> None:
    """`batches` are record batches of `schema`."""
    # Numbers gain little from either, and take several times as long.
    text = [field.name for field in schema if is_bytes(field.type)]
    compression = dict.fromkeys(text, "snappy") or "none"
    with pq.ParquetWriter(sink, schema, use_dictionary=text, compression=compression, write_statistics=False) as writer:
        for group in _row_groups(batches):
            writer.write_batch(group, row_group_size=len(group))


def _row_groups(batches: Iterable[Any]) -> Iterator[Any]:
    """A group ends with the row that takes the running size past a multiple of `GROUP_BYTES`."""
    waiting: list[Any] = []
    total = 0
    for batch in filter(len, batches):
        ends = total + np.cumsum(sum(map(row_sizes, batch.columns)))
        start = 0
        for stop in (np.flatnonzero(np.diff(ends // GROUP_BYTES, prepend=total // GROUP_BYTES)) + 1).tolist():
            yield concatenated([*waiting, batch.slice(start, stop - start)])
            waiting, start = [], stop
        if start < len(batch):
            waiting.append(batch.slice(start))
        total = int(ends[-1])
    if waiting:
        yield concatenated(waiting)
