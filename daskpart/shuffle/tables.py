"""The shuffle for rows of any width. Its run files hold bytes: an Arrow message for each run and bucket."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.shuffle.grouping import Grouper
from daskpart.storage.arrow import joined_up_to, to_arrow, to_numpy
from daskpart.storage.runs import RunReceipt, RunSet, publish_runs


def split_by_bucket(group: Grouper, buckets: np.ndarray, batch: Any) -> Iterator[tuple[int, Any]]:
    """Each bucket that has rows, and those rows in order."""
    order, counts = group(buckets, np.arange(len(batch)))
    grouped, start = batch.take(to_arrow(order)), 0
    for bucket in np.flatnonzero(counts).tolist():
        yield bucket, grouped.slice(start, counts[bucket])
        start += counts[bucket]


def write_table_buckets(
    path: str, num_buckets: int, batches: Iterable[tuple[np.ndarray, Sequence[Any]]], run_bytes: int
) -> RunReceipt:
    """Write one task's (bucket of each row, Arrow columns) batches. The receipt counts bytes, not rows."""
    group = Grouper(num_buckets)
    keyed = (
        pa.RecordBatch.from_arrays([to_arrow(buckets.astype(np.int32)), *columns], [""] * (1 + len(columns)))
        for buckets, columns in batches
    )
    with publish_runs(path, num_buckets) as runs:
        for batch in joined_up_to(keyed, run_bytes):
            buckets, rows = to_numpy(batch.column(0)).copy(), batch.remove_column(0)
            messages, sizes = pa.BufferOutputStream(), np.zeros(num_buckets, np.int64)
            for bucket, piece in split_by_bucket(group, buckets, rows):
                sizes[bucket] = messages.write(piece.serialize())
            runs.write(np.frombuffer(messages.getvalue(), np.uint8), sizes)
    return runs.receipt


@dataclass(frozen=True)
class TableRuns:
    """The reading half. A bucket's rows come back in the order of the files, then as written."""

    runs: RunSet
    schema: Any

    @classmethod
    def of(cls, receipts: Sequence[RunReceipt], num_buckets: int, schema: Any) -> TableRuns:
        return cls(RunSet.of(receipts, num_buckets), schema)

    @property
    def bucket_bytes(self) -> np.ndarray:
        return self.runs.counts

    def read(self, buckets: range) -> Iterator[Any]:
        """Record batches, none larger than a run."""
        for messages in self.runs.read_runs(buckets):
            for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(messages)):
                yield pa.ipc.read_record_batch(message, self.schema)
