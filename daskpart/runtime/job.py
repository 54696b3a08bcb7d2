"""One call's resources: its workers, budget, scratch folder and progress display."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskpart.errors import DaskpartError
from daskpart.runtime.journal import Journal
from daskpart.runtime.mirror import Mirror, save_arrays
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import FREE_ROW_BYTES, Needs, Plan, least_bytes, make_plan
from daskpart.runtime.progress import Advance, Progress
from daskpart.runtime.read_limits import (
    ROW_TOLERANCE_BYTES,
    OversizedRowError,
    describe_oversized_row,
    run_with_row_limit,
)
from daskpart.runtime.runners import Runner, open_runner
from daskpart.runtime.scratch import kept_for_rerun, scratch_folder
from daskpart.runtime.shared import Shared
from daskpart.runtime.tasks import release_freed_memory
from daskpart.storage import files
from daskpart.storage.output import OutputFolder
from daskpart.storage.stamps import WatchedInputs

_STOP_SECONDS, _INTERRUPT_SECONDS = 30, 2


class Job:
    def __init__(self, runner: Runner, scratch: str, journal: Journal, progress: Progress) -> None:
        self._runner, self._journal = runner, journal
        self.scratch = scratch
        self.budget = runner.budget
        self.progress = progress
        # Called at the first oversized row. Returns the input's largest row size, or raises if the job cannot hold it.
        self.measure_rows: Callable[[], int] = lambda: 0
        self._row_bytes, self._row_description = 0, ""

    def plan(self, needs: Needs, cause: str = "") -> Plan:
        """Raises, with the least budget that would do, if `needs` cannot be met."""
        self.budget = replace(self.budget, processes=self._runner.count_processes())
        return make_plan(self.budget, needs | Needs(row_bytes=self._row_bytes), cause)

    def least_bytes(self, needs: Needs) -> int:
        return least_bytes(self.budget, needs)

    def reserve(self, num_bytes: int) -> None:
        """Take memory that stays in use out of all later plans."""
        self.budget = self.budget.reserve(num_bytes)

    def map[Item, Result](
        self, stage: str, task: Callable[[Item], Result], items: Sequence[Item], plan: Plan, shown: bool = True
    ) -> list[Result]:
        """Run `task` on every item, in parallel, and return the results in order.

        A task may run twice, at once. Its arguments and result are small: bulk data goes through scratch.
        """
        if not items:
            return []
        if shown:
            release_freed_memory()
        try:
            with self.progress.stage(stage, len(items)) if shown else nullcontext(lambda: None) as advance:
                return self._run_stage(stage, task, items, plan, advance)
        except DaskpartError:
            raise
        except Exception as error:
            error.add_note(f"in daskpart's stage {stage!r}")
            raise

    def _run_stage(self, stage: str, task: Callable, items: Sequence, plan: Plan, advance: Advance) -> list:
        """A task that meets a row above its limit runs again, under a plan that allows for that row."""
        if self._row_bytes > plan.max_row_bytes:
            plan = self.plan(plan.needs, self._row_description)
        # The first oversized row is reported even if it fits, so that all later plans allow for it.
        max_row_bytes = plan.max_row_bytes if self._row_bytes else max(FREE_ROW_BYTES, plan.needs.row_bytes)
        results = self._runner.run(
            stage, partial(run_with_row_limit, task, max_row_bytes), items, plan.threads, advance
        )
        if indexes := [index for index, result in enumerate(results) if isinstance(result, OversizedRowError)]:
            error = max((results[index] for index in indexes), key=lambda error: error.row_bytes)
            measured_bytes = 0 if self._row_bytes else self.measure_rows()
            is_covered = error.row_bytes <= measured_bytes + ROW_TOLERANCE_BYTES and measured_bytes > 0
            self._row_bytes = measured_bytes if is_covered else error.row_bytes
            self._row_description = describe_oversized_row(error.location, error.row_bytes)
            reruns = self._run_stage(stage, task, [items[index] for index in indexes], plan, lambda: None)
            for index, result in zip(indexes, reruns, strict=True):
                results[index] = result
        return results

    def once[Result](self, name: str, work: Callable[[], Result], into: str | None = None) -> Result:
        """Do `work` as a step that a rerun skips, whatever its budget and workers.

        The result is made of records and arrays. Besides the input, it may refer only to folders that the step took
        itself, and to what it wrote `into` one other folder.
        """
        return self._journal.once(name, work, into)

    def compute(self, collections: list[Any], plan: Plan) -> list[Any]:
        """Compute the caller's own Dask collections on this job's workers."""
        return self._runner.compute(collections, plan.threads)

    def folder(self, name: str) -> str:
        """A new scratch folder, which lasts until `free` or the end of the job."""
        return self._journal.folder(name)

    def free(self, folder: str) -> None:
        self.forget(folder)
        self._journal.free(folder)

    def share(self, array: np.ndarray, folder: str) -> Shared:
        """Make `array` readable in tasks, until `folder` is freed."""
        return Shared(array, save_arrays([array], folder)[0] if self.budget.is_cluster else None)

    def mirror(self, arrays: dict[str, np.ndarray], folder: str) -> Mirror:
        """Like `share`, for arrays that change between rounds."""
        return Mirror(arrays, folder if self.budget.is_cluster else None)

    def forget(self, folder: str) -> None:
        """Have every process drop what it holds from `folder`. The files stay."""
        self._runner.forget(folder + "/")

    def writes_in_place(self, folder: str) -> bool:
        """Whether several tasks may write ranges of one file in `folder`."""
        return not self.budget.is_cluster and not files.is_remote(folder)


@contextmanager
def start_job(options: RunOptions, near: OutputFolder | str | None, inputs: Sequence[str] = ()) -> Iterator[Job]:
    """Scratch goes beside `near`. A job with an output that has a fingerprint continues where it last stopped.

    `inputs` are the files that tasks will read.
    """
    output = near if isinstance(near, OutputFolder) else None
    scratch, progress = scratch_folder(options, near), Progress(options.progress)
    journal = Journal(scratch, None if output is None else output.fingerprint, progress)
    watched_inputs = WatchedInputs(inputs)
    if output is not None:
        output.inputs = watched_inputs
    with open_runner(options) as runner:
        runner.take_over(scratch)
        with kept_for_rerun(scratch, output, journal, watched_inputs):
            runner.check_reach(scratch, output, inputs)
            job = Job(runner, scratch, journal, progress)
            paths = [scratch, *inputs, *([] if output is None else [output.path])]
            job.budget = replace(job.budget, is_remote=any(map(files.is_remote, paths)))
            try:
                yield job
            except BaseException as error:
                # Running tasks must end before their files are cleared away, but a frozen worker must not hold us up.
                runner.abandon(_STOP_SECONDS if isinstance(error, Exception) else _INTERRUPT_SECONDS)
                raise
            job.forget(scratch)
