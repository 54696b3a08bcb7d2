"""What the kinds of task that recur in many stages hold, spill and read."""

from collections.abc import Sequence
from typing import NamedTuple

from daskpart.runtime.plan import Plan
from daskpart.shuffle.sorting import bytes_to_sort
from daskpart.sources.blocks import Block

# Of a batch: as decoded, converted, keyed and grouped. Later, allocators also keep most of the last one's.
_FIRST_COPIES, _STREAMED_COPIES = 4, 7


def streaming_bytes(plan: Plan, blocks: Sequence[Block], row_bytes: float) -> float:
    """A task that passes one of `blocks` on, batch by batch."""
    reader_bytes = max((piece.chunk.reader_bytes for block in blocks for piece in block.pieces), default=0)
    block_bytes = max((block.num_rows for block in blocks), default=0) * row_bytes
    return reader_bytes + min(_STREAMED_COPIES * max(plan.batch_bytes, row_bytes), _FIRST_COPIES * block_bytes)


def run_reads(num_files: int, num_rows: int, batch_rows: int) -> int:
    """One pass over some buckets of a shuffle: each file's index twice, and a range of each run."""
    return 2 * num_files + max(num_files, num_rows // batch_rows)


class Sort(NamedTuple):
    """One call of a `Sorter`."""

    memory: int
    spill: int  # Nothing if it fits in memory.
    passes: int  # Over its input.

    @classmethod
    def of(cls, plan: Plan, num_rows: int, word_bytes: int, width: int, num_keys: int) -> Sort:
        whole = bytes_to_sort(num_rows, word_bytes * width, num_keys)
        if whole <= plan.sort_bytes:
            return cls(whole + min(whole, plan.batch_bytes), 0, 2)
        return cls(plan.sort_bytes + 2 * plan.batch_bytes, num_rows * word_bytes * (1 + width), 1)

    def read_bytes(self, input_bytes: float) -> float:
        return self.passes * input_bytes + 2 * self.spill
