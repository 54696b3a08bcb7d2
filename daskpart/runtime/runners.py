"""Chooses where a job's tasks run: on a cluster if there is one, else on threads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from daskpart.errors import InputError
from daskpart.runtime.cluster import ClusterRunner, watching_workers
from daskpart.runtime.options import RunOptions
from daskpart.runtime.threads import ThreadRunner

Runner = ThreadRunner | ClusterRunner


class SchedulerReference:
    """A `scheduler` argument inside a Dask graph. A client or cluster cannot be pickled, so its address is."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self._address = scheduler, _get_address(scheduler)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (self._address,)


def _get_address(scheduler: Any) -> str:
    import distributed

    if isinstance(scheduler, str):
        return scheduler
    if not isinstance(scheduler, distributed.Client) and not hasattr(scheduler, "scheduler_address"):
        raise InputError(f"scheduler must be an address, a distributed.Client or a Dask cluster, not {scheduler!r}.")
    if getattr(scheduler, "asynchronous", False):
        raise InputError("scheduler is asynchronous. Pass its address, and call daskpart in asyncio.to_thread.")
    if not isinstance(scheduler, distributed.Client):
        return scheduler.scheduler_address
    if scheduler.status == "closed":
        raise InputError("scheduler is a closed Client. Pass an open one, or the scheduler's address.")
    return scheduler.scheduler.address


def _connect(scheduler: Any, address: str) -> Any:
    """A cluster object supplies its own TLS settings."""
    import distributed

    if scheduler is address and address.startswith("tls://") and not distributed.Security().tls_client_cert:
        raise InputError(f"{address} needs a certificate. Set DASK_CONFIG to a file that names it.")
    try:
        return distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach the scheduler {address}: {error}") from error


@contextmanager
def find_client(scheduler: Any) -> Iterator[Any]:
    """A client for `scheduler`, else the cluster that the caller is on or connected to, else None."""
    if scheduler is None and "distributed" not in sys.modules:
        yield None
        return
    import distributed

    if isinstance(scheduler, SchedulerReference):
        scheduler = scheduler.scheduler
    address = None if scheduler is None else _get_address(scheduler)
    worker = _or_none(distributed.get_worker)
    if worker is not None and address in (None, worker.scheduler.address):
        # This gives up the task's thread while it waits, or a one-thread cluster would deadlock.
        with distributed.worker_client() as client:
            yield client
    elif address is None:
        yield _or_none(distributed.Client.current)
    elif isinstance(scheduler, distributed.Client):
        yield scheduler
    else:
        with _connect(scheduler, address) as client:
            yield client


def _or_none(getter: Callable[[], Any]) -> Any:
    try:
        return getter()
    except ValueError:
        return None


@contextmanager
def open_runner(options: RunOptions) -> Iterator[Runner]:
    with find_client(options.scheduler) as client:
        if client is not None:
            with watching_workers(client):
                yield ClusterRunner(client, options)
            return
        runner = ThreadRunner(options)
        try:
            yield runner
        finally:
            runner.close()
