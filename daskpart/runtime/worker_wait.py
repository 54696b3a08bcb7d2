"""Waits until a cluster has enough workers, and makes an adaptive cluster start them."""

import math
import os
import sys
import time
from contextlib import suppress
from typing import Any

_POLL_INTERVAL_SECONDS = 0.05
_WARNING_DELAY_SECONDS = 30.0
# No worker has this resource, so a task that requires it stays pending.
_UNAVAILABLE_RESOURCE = {"daskpart-placeholder": 1}


def _count_placeholder_tasks(worker_count: int, threads_per_worker: int) -> int:
    """Return the number of pending tasks for which Dask's adaptive target is `worker_count`."""
    from dask import config
    from dask.utils import parse_timedelta

    target_seconds = parse_timedelta(config.get("distributed.adaptive.target-duration"))
    task_seconds = parse_timedelta(config.get("distributed.scheduler.unknown-task-duration"))
    return worker_count * threads_per_worker * math.ceil(target_seconds / task_seconds)


def wait_for_workers(client: Any, worker_count: int) -> list[dict[str, Any]]:
    """Return the scheduler's description of each worker, once there are at least `worker_count`.

    There is no timeout, since a batch queue can take hours. An adaptive cluster scales with the pending tasks only,
    so placeholder tasks are pending meanwhile.
    """
    placeholders: list[Any] = []
    warning_time = time.monotonic() + _WARNING_DELAY_SECONDS
    try:
        while True:
            workers = list(client.sync(client.scheduler.identity, n_workers=-1)["workers"].values())
            if len(workers) >= worker_count:
                return workers
            task_count = _count_placeholder_tasks(worker_count, min((w["nthreads"] for w in workers), default=1))
            if missing_indices := range(len(placeholders), task_count):
                key = f"wait_for_workers-{os.urandom(8).hex()}"
                placeholders += client.map(int, missing_indices, key=key, resources=_UNAVAILABLE_RESOURCE)
            if workers and time.monotonic() > warning_time:  # `watching_workers` reports a cluster with none.
                message = f"The cluster has {len(workers):,} of --workers {worker_count:,}. Waiting for the others."
                print(f"warning: {message}", file=sys.stderr, flush=True)
                warning_time = math.inf
            time.sleep(_POLL_INTERVAL_SECONDS)
    finally:
        if placeholders:
            with suppress(Exception):  # The scheduler may be what failed.
                client.cancel(placeholders)
