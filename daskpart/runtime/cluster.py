"""Runs a stage's tasks on `dask.distributed`."""

import os
import posixpath
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from daskpart.errors import DaskpartError, InputError
from daskpart.runtime.on_worker import INSTALL_HINT, Terms, find_fault, run_on_worker, stop_tasks
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Budget
from daskpart.runtime.progress import Advance
from daskpart.runtime.shared import forget
from daskpart.runtime.worker_wait import wait_for_workers
from daskpart.storage import files
from daskpart.storage.memory_limit import get_memory_limit
from daskpart.storage.output import OutputFolder

# Dask pauses a worker at 80% of its limit, and starts to spill at 70%.
_WORKER_MEMORY_SHARE = 0.7
_CHECKED_INPUTS = 16
_WATCH_SECONDS = 30.0


class ClusterRunner:
    def __init__(self, client: Any, options: RunOptions) -> None:
        self.client = client
        self._terms = Terms("", "")
        with _asking_scheduler():
            workers = wait_for_workers(client, options.workers or 1)
        limits = [int((w["memory_limit"] or get_memory_limit()) * _WORKER_MEMORY_SHARE) for w in workers]
        self.budget = Budget(
            min(*limits, options.memory_bytes or limits[0]),
            max(w["nthreads"] for w in workers),
            len(workers),
            is_cluster=True,
            driver_bytes=options.memory_bytes or get_memory_limit() // 2,
        )
        self._validate_workers()

    def _validate_workers(self) -> None:
        """Raise InputError if a worker does not meet the run's terms. A worker that dies meanwhile is skipped."""
        with _asking_scheduler():
            results = self.client.run(find_fault, self._terms, on_error="return")
        faults = {
            worker: result
            if isinstance(result, str)
            else f"has no daskpart that can run this job: {result!r}. {INSTALL_HINT}"
            for worker, result in results.items()
            if result is not None and not isinstance(result, OSError | CancelledError)
        }
        _refuse(faults)

    def _on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Without those that die meanwhile."""
        with _asking_scheduler():
            return self.client.run(function, *arguments, on_error="ignore")

    def take_over(self, scratch: str) -> None:
        """Ends what a killed run still has running in `scratch`."""
        self._on_every_worker(stop_tasks, Terms("", scratch))
        self._terms = Terms(os.urandom(8).hex(), scratch)

    def abandon(self, seconds: float) -> None:
        """Ends this run's tasks. One that is not done within `seconds` is left to the next run."""
        forget(self._terms.scratch + "/")
        with suppress(Exception):  # The scheduler may be what failed.
            self.client.run(stop_tasks, self._terms, on_error="ignore", callback_timeout=seconds)

    def check_reach(self, scratch: str, output: OutputFolder | None, inputs: Sequence[str]) -> None:
        folders, fence = ([], None) if output is None else ([output.staging], output.fence)
        marks = tuple(files.join(folder, f".reach-{self._terms.run}") for folder in (scratch, *folders))
        for mark in marks:
            with files.publish(mark):
                pass
        self._terms = self._terms._replace(marks=marks, inputs=_sample(inputs), fence=fence)
        self._validate_workers()

    def count_processes(self) -> int:
        """Workers come and go, and blocks are cut for those that are there."""
        with _asking_scheduler():
            return len(self.client.nthreads()) or self.budget.processes

    def run(self, name: str, task: Callable[[Any], Any], items: Sequence[Any], threads: int, advance: Advance) -> list:
        from distributed import KilledWorker, as_completed
        from distributed.comm import CommClosedError

        # Items are bound beforehand, so that Dask does not search them for keys and collections.
        calls = [partial(run_on_worker, self._terms, task, item) for item in items]
        # No worker is preferred: Dask never restarts a task whose preferred worker died while no other was there.
        futures = self.client.map(_call, calls, key=f"{name.replace(' ', '_')}-{os.urandom(8).hex()}", pure=False)
        position = {future.key: index for index, future in enumerate(futures)}
        results: list[Any] = [None] * len(items)
        try:
            for future, result in as_completed(futures, with_results=True, loop=self.client.loop):
                if future.cancelled():
                    raise CancelledError
                results[position[future.key]] = result
                future.release()  # A held result would be computed again if its worker died.
                advance()
        except BaseException as error:
            with suppress(Exception):  # The scheduler may be what failed.
                self.client.cancel(futures)
            if isinstance(error, KilledWorker):
                raise DaskpartError(
                    f"Every worker that ran one task of the stage {name!r} died. Their logs say why; "
                    "if for memory, pass a lower --memory."
                ) from error
            if isinstance(error, CancelledError | CommClosedError):
                raise DaskpartError(f"The scheduler was lost, or cancelled the stage {name!r}.") from error
            raise
        return results

    def compute(self, collections: list[Any], threads: int) -> list[Any]:
        import dask

        results = list(dask.compute(*collections, scheduler=self.client))
        self._validate_workers()  # These tasks do not check a worker that joins late.
        return results

    def forget(self, path_prefix: str) -> None:
        forget(path_prefix)
        self._on_every_worker(forget, path_prefix)


@contextmanager
def watching_workers(client: Any) -> Iterator[None]:
    """A job without workers waits for more to join, which would otherwise look like a hang."""

    def watch() -> None:
        had_workers = True
        with suppress(Exception):  # The job itself reports a lost scheduler.
            while not done.wait(_WATCH_SECONDS):
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    print("warning: The cluster has no workers. Waiting for one.", file=sys.stderr, flush=True)
                had_workers = has_workers

    done = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def _asking_scheduler() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError) as error:
        raise DaskpartError("The scheduler was lost.") from error


def _call(task: Callable[[], Any]) -> Any:
    return task()


def _sample(paths: Sequence[str]) -> tuple[tuple[str, int], ...]:
    """One file in each of some folders, with its size."""
    by_folder = {posixpath.dirname(path): path for path in paths}
    spread = list(by_folder.values())[:: 1 + len(by_folder) // _CHECKED_INPUTS]
    return tuple((path, files.size(path)) for path in spread if files.exists(path))


def _refuse(faults: dict[str, str]) -> None:
    for worker, fault in sorted(faults.items())[:1]:
        others = f" (and {len(faults) - 1:,} more)" * (len(faults) > 1)
        raise InputError(f"The worker {worker}{others} {fault}")
