"""Stands where a real run has its `Job`: it plans alike, but books each stage instead of running it."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from daskpart.projection.result import Stage
from daskpart.runtime.plan import MIB, Budget, Needs, Plan, fits_budget, get_min_driver_bytes, least_bytes, make_plan
from daskpart.storage.files import REMOTE_PROCESS_BYTES, REMOTE_TASK_BYTES

# What the libraries take once their kernels are cached. The budget allows more, for the run that compiles them.
LIBRARY_BYTES = 212 * MIB


class Memory(NamedTuple):
    """What a stage holds, by where. On threads it is all in one process."""

    task: float = 0  # In each running task.
    shared: float = 0  # In the driver, and copied to each worker.
    driver: float = 0
    worker: float = 0  # Once in each process that runs tasks.


class Traffic(NamedTuple):
    read: float = 0
    written: float = 0
    files: int | None = None  # One for each task, if anything is written.
    shuffle_reads: int = 0
    returned: float = 0


class Ledger:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.least_bytes = self.min_driver_bytes = 0
        self.library_bytes = LIBRARY_BYTES + REMOTE_PROCESS_BYTES * budget.is_remote
        self.retained_bytes = 0  # Freed, but kept by the allocator between blocks that are still in use.
        self.record_bytes = 0  # In the driver, for the output's files.
        self.are_counts_exact = True
        self.stages: list[Stage] = []
        self.notes: dict[str, None] = {}
        self._scratch: Counter[str] = Counter()

    def plan(self, needs: Needs) -> Plan:
        """Needs that do not fit may rest on estimates, so they are planned at their least budget, and not refused."""
        least = least_bytes(self.budget, needs)
        self.least_bytes = max(self.least_bytes, least + self.budget.reserved_bytes)
        driver_bytes = get_min_driver_bytes(self.budget, needs) + self.budget.reserved_bytes
        self.min_driver_bytes = max(self.min_driver_bytes, driver_bytes)
        budget = replace(self.budget, process_bytes=max(least, self.budget.process_bytes), driver_bytes=None)
        return make_plan(budget, needs)

    def fits(self, needs: Needs) -> bool:
        return fits_budget(self.budget, needs)

    def reserve(self, num_bytes: int) -> None:
        self.budget = self.budget.reserve(num_bytes)

    def note(self, line: str) -> None:
        self.notes[line] = None

    def guessed(self, line: str) -> None:
        """A count is an estimate, and so is every stage from here on."""
        self.are_counts_exact = False
        self.note(line)

    def hold(self, folder: str, num_bytes: float) -> None:
        """Add to scratch, until `folder` is freed."""
        self._scratch[folder] += int(num_bytes)

    def share(self, folder: str, num_bytes: float) -> None:
        """Arrays that tasks read go through scratch only on a cluster."""
        self.hold(folder, num_bytes * self.budget.is_cluster)

    def free(self, *folders: str) -> None:
        for folder in folders:
            self._scratch.pop(folder, None)

    def stage(
        self,
        name: str,
        plan: Plan,
        tasks: int,
        memory: Memory,
        traffic: Traffic,
        rounds: int = 1,
        spill: float = 0,
        is_estimate: bool = False,
    ) -> None:
        """`tasks` are those of one round; with none, the driver works alone. Each removes its `spill` as it ends."""
        threads = min(plan.threads, -(-tasks // plan.processes))
        # Few tasks have as many uploads open as the budget allows for.
        task = memory.task + REMOTE_TASK_BYTES // 2 * self.budget.is_remote
        base, on_workers = self.library_bytes + self.retained_bytes + memory.shared, memory.worker + threads * task
        worker, driver = base + on_workers, base + memory.driver + self.record_bytes
        if not self.budget.is_cluster:
            worker = driver = driver + on_workers
        self.stages.append(
            Stage(
                name,
                tasks * rounds,
                rounds if tasks else 0,
                int(worker),
                int(driver),
                int(self._scratch.total() + min(tasks, plan.slots) * spill),
                tasks * bool(traffic.written) if traffic.files is None else traffic.files,
                int(traffic.read + traffic.written),
                traffic.shuffle_reads,
                int(traffic.returned),
                is_estimate or not self.are_counts_exact,
            )
        )
