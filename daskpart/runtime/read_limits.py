"""Memory limits that file readers check, since some sizes are known only once reading has begun."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from daskpart.errors import InputError
from daskpart.runtime.plan import MIB, MIN_TASK_BYTES, PROCESS_BYTES, whole_mib
from daskpart.storage.memory_limit import get_memory_limit

# What a job needs besides its reader, for a graph of a few million nodes. An unopened source has no counts yet.
_JOB_BYTES = PROCESS_BYTES + 320 * MIB
# For the short columns that are read together with an oversized one.
ROW_TOLERANCE_BYTES = MIB

_opening_budget: ContextVar[int | None] = ContextVar("opening_budget", default=None)
_max_row_bytes: ContextVar[float] = ContextVar("max_row_bytes", default=math.inf)


@contextmanager
def limit_opening_memory(memory_bytes: int | None) -> Iterator[None]:
    """Apply `--memory` while a source is opened, before a job and its plan exist."""
    with _opening_budget.set(memory_bytes):
        yield


def validate_opening_memory(path: str, subject: str, required_bytes: int, max_bytes: int = 0) -> None:
    """Raise InputError if reading `subject`, which takes `required_bytes` to `max_bytes`, exceeds the budget."""
    if required_bytes > MIN_TASK_BYTES:
        budget = _opening_budget.get() or get_memory_limit() // 2
        if PROCESS_BYTES + required_bytes > budget:
            # The driver keeps what it has parsed, and a task reads the same again.
            sufficient_bytes = _JOB_BYTES + 3 * max(required_bytes, max_bytes) // 2
            raise InputError(
                f"{path}: reading {subject} does not fit in a memory budget of {budget / MIB:,.1f} MiB. "
                f"Set --memory {whole_mib(sufficient_bytes)} or more."
            )


class OversizedRowError(Exception):
    """A row exceeds the running task's limit. `Job.map` reruns that task with a larger share of the budget."""

    def __init__(self, location: str, row_bytes: int) -> None:
        super().__init__(location, row_bytes)
        self.location, self.row_bytes = location, row_bytes


def describe_oversized_row(location: str, row_bytes: int) -> str:
    return f"{location}, has a row of {row_bytes / MIB:,.1f} MiB, which must be in memory whole."


def validate_row_bytes(location: str, row_bytes: int) -> None:
    if row_bytes > _max_row_bytes.get() + ROW_TOLERANCE_BYTES:
        raise OversizedRowError(location, row_bytes)


def run_with_row_limit(task: Callable[[Any], Any], max_row_bytes: float, item: Any) -> Any:
    """Return the task's result, or its OversizedRowError, so that the stage's other tasks continue."""
    with _max_row_bytes.set(max_row_bytes):
        try:
            return task(item)
        except OversizedRowError as error:
            return OversizedRowError(error.location, error.row_bytes)  # Without the traceback and its buffers.
