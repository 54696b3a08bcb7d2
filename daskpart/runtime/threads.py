"""Runs a stage's tasks on Dask's threaded scheduler."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Budget
from daskpart.runtime.progress import Advance
from daskpart.runtime.shared import forget
from daskpart.runtime.stopping import watch
from daskpart.runtime.tasks import run_task
from daskpart.storage.memory_limit import get_memory_limit
from daskpart.storage.output import OutputFolder


class ThreadRunner:
    def __init__(self, options: RunOptions) -> None:
        from dask.system import CPU_COUNT

        self.budget = Budget(options.memory_bytes or get_memory_limit() // 2, options.workers or CPU_COUNT)
        self._pool: ThreadPoolExecutor | None = None
        self._threads, self._scratch = 0, ""
        self._stop = threading.Event()

    def take_over(self, scratch: str) -> None:
        self._scratch = scratch

    def abandon(self, seconds: float) -> None:
        forget(self._scratch + "/")

    def check_reach(self, scratch: str, output: OutputFolder | None, inputs: Sequence[str]) -> None:
        """Threads see what the driver sees."""

    def count_processes(self) -> int:
        return 1

    def run(self, name: str, task: Callable[[Any], Any], items: Sequence[Any], threads: int, advance: Advance) -> list:
        from dask.threaded import get

        if threads != self._threads:
            self.close()
            self._pool, self._threads = ThreadPoolExecutor(threads, "daskpart", watch, (self._stop,)), threads
        # Dask starts the greatest key first, and callers list the longest tasks first.
        graph = {(name, len(items) - i): (partial(run_task, task, item),) for i, item in enumerate(items)}
        callbacks = [(None, None, None, lambda *_: advance(), None)]
        try:
            return list(get(graph, list(graph), pool=self._pool, callbacks=callbacks))
        except BaseException:
            self.close()  # Running tasks must end before their files are cleared away.
            raise

    def compute(self, collections: list[Any], threads: int) -> list[Any]:
        import dask

        return list(dask.compute(*collections, scheduler="threads", num_workers=threads))

    def forget(self, path_prefix: str) -> None:
        forget(path_prefix)

    def close(self) -> None:
        if self._pool is not None:
            self._stop.set()
            self._pool.shutdown(cancel_futures=True)
            self._stop = threading.Event()
        self._pool, self._threads = None, 0
