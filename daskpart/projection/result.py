"""What a dry run returns and prints."""

from dataclasses import dataclass

from daskpart.graph.display import counted
from daskpart.runtime.plan import Budget, whole_mib
from daskpart.runtime.sizes import format_bytes
from daskpart.summary import format_input_description


@dataclass(frozen=True)
class Stage:
    name: str
    tasks: int
    rounds: int  # Times that the driver hands out tasks and waits for them all.
    worker_bytes: int  # Peak resident memory of a process that runs tasks.
    driver_bytes: int  # On threads, the same process.
    scratch_bytes: int  # At its peak, with what earlier stages still hold.
    files: int  # Written, in scratch or the output.
    moved_bytes: int  # Read from storage and written to it.
    shuffle_reads: int  # Byte ranges fetched from run files.
    returned_bytes: int  # Task results, which on a cluster cross the network to the driver.
    is_estimate: bool  # It depends on more than the footers tell.


@dataclass(frozen=True)
class Projection:
    num_nodes: int
    num_edges: int
    num_parts: int
    are_counts_exact: bool
    budget: Budget
    least_bytes: int  # The least budget that would do.
    stages: tuple[Stage, ...]
    output_bytes: int
    notes: tuple[str, ...]
    min_driver_bytes: int  # The smallest budget for the driver that is accepted. On threads, `least_bytes`.
    input_description: tuple[str, ...] = ()  # How the source is read.

    def total(self, field: str) -> int:
        """A field of `Stage`, summed over the job."""
        return sum(getattr(stage, field) for stage in self.stages)

    @property
    def worker_bytes(self) -> int:
        return max(stage.worker_bytes for stage in self.stages)

    @property
    def driver_bytes(self) -> int:
        return max(stage.driver_bytes for stage in self.stages)

    @property
    def scratch_bytes(self) -> int:
        return max(stage.scratch_bytes for stage in self.stages)

    def __str__(self) -> str:
        about, budget = "" if self.are_counts_exact else "about ", self.budget
        workers = counted(budget.threads, "thread")
        if budget.is_cluster:
            workers = f"{counted(budget.processes, 'worker')} of {workers}"
        work = ", ".join(counted(self.total(f"{noun}s"), noun) for noun in ("task", "round", "file"))
        each = " for each worker" * budget.is_cluster
        driver_budget = f"its budget must be at least {about}{whole_mib(self.min_driver_bytes)}"
        return "\n".join(
            [
                f"Dry run: {about}{self.num_nodes:,} nodes and {about}{self.num_edges:,} edges in "
                f"{counted(self.num_parts, 'part')}, on {workers}",
                "",
                *self._table(),
                "",
                f"  peak memory:  {format_bytes(self.worker_bytes)}{each}",
                *[f"  driver:       {format_bytes(self.driver_bytes)}; {driver_budget}"] * budget.is_cluster,
                f"  budget:       {format_bytes(budget.process_bytes)}{each}; "
                f"the least that would do is {about}{whole_mib(self.least_bytes)}",
                f"  peak scratch: {format_bytes(self.scratch_bytes)}",
                f"  output:       {format_bytes(self.output_bytes)}",
                f"  work:         {work}, {format_bytes(self.total('moved_bytes'))} read and written"
                + format_input_description(self.input_description),
                *(["", *self.notes] if self.notes else []),
            ]
        )

    def _table(self) -> list[str]:
        rows = [("  stage", "tasks", "rounds", "memory", "scratch")] + [
            (
                f"{'~' if stage.is_estimate else ' '} {stage.name}",
                f"{stage.tasks:,}",
                f"{stage.rounds:,}",
                format_bytes(stage.worker_bytes),
                format_bytes(stage.scratch_bytes),
            )
            for stage in self.stages
        ]
        width = max(len(name) for name, *_ in rows)
        return [name.ljust(width) + "".join(cell.rjust(12) for cell in cells) for name, *cells in rows]
