"""From counts and a budget to buffer sizes: pure arithmetic, done before any work."""

import sys
from dataclasses import dataclass, field, replace

from daskpart.errors import InputError
from daskpart.storage.files import REMOTE_PROCESS_BYTES, REMOTE_TASK_BYTES

MIB = 1 << 20

# A process with NumPy, Arrow, Dask and numba loaded, while it compiles kernels.
PROCESS_BYTES = 256 * MIB
MIN_TASK_BYTES = 32 * MIB
# A task holds about this many copies of a batch: as read, decoded, grouped, and what allocators keep.
_BATCH_COPIES = 12
# A row of this size fits in every plan.
FREE_ROW_BYTES = MIN_TASK_BYTES // _BATCH_COPIES
# Larger buffers cost more in fresh pages and cache misses than they save.
_MAX_BATCH_BYTES = 8 * MIB
_MAX_SORT_BYTES = 512 * MIB
_MIN_BLOCK_BYTES = 8 * MIB
_MAX_BLOCK_BYTES = 512 * MIB
_BLOCKS_PER_THREAD = 4


@dataclass(frozen=True)
class Budget:
    """What each of `processes` equal processes may use."""

    process_bytes: int
    threads: int
    processes: int = 1
    is_cluster: bool = False
    is_remote: bool = False  # Whether the input, scratch or output is on an object store.
    driver_bytes: int | None = None  # On a cluster, the cap on the process that submits the tasks.
    reserved_bytes: int = 0  # In use for the rest of the job, and already subtracted from `process_bytes`.

    def reserve(self, num_bytes: int) -> Budget:
        process_bytes, reserved_bytes = self.process_bytes - num_bytes, self.reserved_bytes + num_bytes
        return replace(self, process_bytes=process_bytes, reserved_bytes=reserved_bytes)


@dataclass(frozen=True)
class Needs:
    """What a phase must hold, whatever the budget."""

    state_bytes: int = 0  # Once in a process, shared by its threads.
    reader_bytes: int = 0  # In each task, to decode its input.
    row_bytes: int = 0  # The widest row; a batch holds at least one.
    driver_bytes: int = 0  # Only in the driver, besides the state.
    broadcast_bytes: int = 0  # Only in the driver of a cluster: what it last sent, and results as they arrive.

    def __or__(self, other: Needs) -> Needs:
        """Enough for either phase."""
        return Needs(*map(max, vars(self).values(), vars(other).values(), strict=False))

    @property
    def task_bytes(self) -> int:
        return self.reader_bytes + max(MIN_TASK_BYTES, _BATCH_COPIES * self.row_bytes)


@dataclass(frozen=True)
class Plan:
    threads: int  # In each process.
    processes: int
    task_bytes: int  # What one task may hold, besides its reader.
    needs: Needs = field(default_factory=Needs)  # What it was made for.
    driver_spare_bytes: int = sys.maxsize  # What the driver of a cluster may use besides.

    @property
    def max_row_bytes(self) -> int:
        return self.task_bytes // _BATCH_COPIES

    @property
    def slots(self) -> int:
        return self.threads * self.processes

    @property
    def batch_bytes(self) -> int:
        return min(_MAX_BATCH_BYTES, self.task_bytes // _BATCH_COPIES)

    @property
    def sort_bytes(self) -> int:
        return min(_MAX_SORT_BYTES, self.task_bytes // 2)

    def batch_rows(self, row_bytes: int) -> int:
        return max(1, self.batch_bytes // max(1, row_bytes))

    def block_bytes(self, total_bytes: int) -> int:
        """How much of `total_bytes` one task should take: enough tasks to even out, none too short."""
        even_share = -(-total_bytes // (self.slots * _BLOCKS_PER_THREAD))
        return min(_MAX_BLOCK_BYTES, max(_MIN_BLOCK_BYTES, even_share))


def _with_storage(budget: Budget, needs: Needs) -> Needs:
    if not budget.is_remote:
        return needs
    state_bytes, reader_bytes = needs.state_bytes + REMOTE_PROCESS_BYTES, needs.reader_bytes + REMOTE_TASK_BYTES
    return replace(needs, state_bytes=state_bytes, reader_bytes=reader_bytes)


def get_min_driver_bytes(budget: Budget, needs: Needs) -> int:
    """Return what the driver needs to hold the state and run one task. On threads it is the only process."""
    needs = _with_storage(budget, needs)
    driver_bytes = needs.driver_bytes + needs.broadcast_bytes * budget.is_cluster
    return PROCESS_BYTES + needs.state_bytes + driver_bytes + needs.task_bytes


def least_bytes(budget: Budget, needs: Needs) -> int:
    """Local threads can be cut down to one; a cluster's threads are not ours to choose."""
    if not budget.is_cluster:
        return get_min_driver_bytes(budget, needs)
    needs = _with_storage(budget, needs)
    return PROCESS_BYTES + needs.state_bytes + budget.threads * needs.task_bytes


def _get_driver_spare_bytes(budget: Budget, needs: Needs) -> int:
    if budget.driver_bytes is None:
        return sys.maxsize
    return budget.driver_bytes - budget.reserved_bytes - get_min_driver_bytes(budget, needs)


def fits_budget(budget: Budget, needs: Needs) -> bool:
    return least_bytes(budget, needs) <= budget.process_bytes and _get_driver_spare_bytes(budget, needs) >= 0


def make_plan(budget: Budget, needs: Needs, cause: str = "") -> Plan:
    """Raise InputError, which starts with the sentence `cause`, if `needs` do not fit in `budget`."""
    if not fits_budget(budget, needs):
        raise InputError(describe_shortfall(budget, needs, cause))
    total = _with_storage(budget, needs)
    free_bytes = budget.process_bytes - PROCESS_BYTES - total.state_bytes - total.driver_bytes * (not budget.is_cluster)
    threads = min(budget.threads, free_bytes // total.task_bytes)
    task_bytes = free_bytes // threads - total.reader_bytes
    return Plan(threads, budget.processes, task_bytes, needs, _get_driver_spare_bytes(budget, needs))


def whole_mib(num_bytes: int) -> str:
    """Rounded up, as --memory takes it."""
    return f"{-(-num_bytes // MIB)}MiB"


def describe_shortfall(budget: Budget, needs: Needs, cause: str = "", max_needs: Needs | None = None) -> str:
    """Return the message for a `budget` below `needs`. `max_needs` allows for rows as large as an unread page."""
    worker_bytes = least_bytes(budget, max_needs or needs) + budget.reserved_bytes
    driver_bytes = get_min_driver_bytes(budget, max_needs or needs) + budget.reserved_bytes
    provided = f"{(budget.process_bytes + budget.reserved_bytes) / MIB:,.1f} MiB"
    sentences = [cause]
    if not budget.is_cluster:
        sentences.append(f"A memory budget of {provided} is too small for this job.")
        sentences.append(f"{'Set' if max_needs else 'The least that would do is'} --memory {whole_mib(worker_bytes)}.")
    elif least_bytes(budget, needs) > budget.process_bytes:
        sentences.append(
            f"Each worker has {provided} for tasks, but this job needs {whole_mib(worker_bytes)} on a worker of "
            f"{budget.threads} threads. Give the workers more memory or fewer threads."
        )
    if budget.driver_bytes is not None and driver_bytes > budget.driver_bytes:
        sentences.append(
            f"The driver, the process that submits the job, has a budget of {budget.driver_bytes / MIB:,.1f} MiB but "
            f"needs {whole_mib(driver_bytes)}. Set --memory {whole_mib(max(driver_bytes, worker_bytes))}, on a machine "
            "that has that much."
        )
    if max_needs is not None:
        min_bytes = least_bytes(budget, needs) + budget.reserved_bytes
        sentences.append(
            f"That allows for one row as large as the page; {whole_mib(min_bytes)} is enough if no row exceeds "
            f"{FREE_ROW_BYTES // MIB} MiB."
        )
    return " ".join(filter(None, sentences))
