"""Dask DataFrames. Each partition is written to scratch by the worker that computes it."""

import posixpath
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from daskpart.runtime.frames import partition_calls
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.pandas_index import UNNAMED_INDEX
from daskpart.sources.spill import spill_table
from daskpart.sources.table_files import TableFile
from daskpart.sources.tables.memory import frame_table
from daskpart.storage import files
from daskpart.storage.ownership import HIDDEN_PREFIX, add_owner_suffix, manage_directory


class Computed:
    """A frame's partitions in scratch, kept for as long as its graph lives.

    A second computation would cost as much again, and after a shuffle it may give the rows in another order,
    which an assignment made from the first would no longer fit.
    """

    def __init__(self) -> None:
        self.partitions: list[TableFile] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Computed, ()  # The files go when the original does.


@dataclass(frozen=True)
class DaskFrame(TableFile):
    """Not computed yet: it counts no rows, and its types are Dask's guesses."""

    frame: Any
    computed: Computed


def is_dask_frame(value: Any) -> bool:
    return hasattr(value, "npartitions") and hasattr(value, "columns") and hasattr(value, "to_delayed")


def describe_frame(origin: str, frame: Any) -> DaskFrame:
    # The empty example cannot show that a range of labels starts elsewhere than at 0.
    has_labels = frame.divisions[0] not in (None, 0) or getattr(frame._meta.index, "step", 1) != 1
    return DaskFrame(origin, 0, frame_table(origin, frame._meta, has_labels).schema, frame, Computed())


def _spill_partition(origin: str, folder: str, keep_index: bool, partition: Any, number: int) -> TableFile:
    return spill_table(frame_table(f"{origin}, partition {number}", partition, keep_index), f"{folder}/{number}")


def _run_cleanup(cleanup: ExitStack) -> None:
    """The garbage collector may call this on fsspec's I/O thread, where waiting for an object store would deadlock."""
    if threading.current_thread() is threading.main_thread():
        cleanup.close()
    else:
        threading.Thread(target=cleanup.close, daemon=False).start()


def compute_frames(job: Job, plan: Plan, frames: Sequence[DaskFrame]) -> None:
    """All in one Dask graph, so that the steps which they share run once."""
    waiting = [frame for frame in frames if frame.computed.partitions is None]
    if not waiting:
        return
    beside_scratch = posixpath.dirname(job.scratch)
    tasks = []
    for frame in waiting:
        directory, cleanup = add_owner_suffix(files.join(beside_scratch, f"{HIDDEN_PREFIX}frame")), ExitStack()
        cleanup.enter_context(manage_directory(directory))
        weakref.finalize(frame.computed, _run_cleanup, cleanup)
        spill = partial(_spill_partition, frame.origin, directory, UNNAMED_INDEX in frame.schema.names)
        # Optimising each frame by itself would fuse the shared steps into both.
        tasks.append(partition_calls(frame.frame, spill, optimise=len(waiting) == 1))
    with job.progress.stage("compute DataFrames", 1):
        for frame, partitions in zip(waiting, job.compute(tasks, plan), strict=True):
            frame.computed.partitions = partitions
