"""What a cluster's worker does around tasks: it checks that it is fit for the job, and stops them when asked."""

import asyncio
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from daskpart.errors import DaskpartError
from daskpart.runtime.code_version import CODE_VERSION
from daskpart.runtime.scratch import get_scratch_key
from daskpart.runtime.shared import forget
from daskpart.runtime.stopping import stop_if_asked, watch
from daskpart.runtime.tasks import run_task
from daskpart.storage import files
from daskpart.storage.fence import Fence, fenced

INSTALL_HINT = "Install the same version and commit everywhere, then restart the workers."


class Terms(NamedTuple):
    """What a run expects of every worker. It travels with each task, for workers that join late."""

    run: str
    scratch: str
    version: str = CODE_VERSION
    marks: tuple[str, ...] = ()  # Files that the driver has just written, in folders that workers must write to.
    inputs: tuple[tuple[str, int], ...] = ()  # Paths and sizes.
    fence: Fence | None = None


@dataclass
class _Run:
    scratch: str
    stop: threading.Event = field(default_factory=threading.Event)
    num_tasks: int = 0
    is_checked: bool = False


_runs: dict[str, _Run] = {}
_changed = threading.Condition()


def _run_of(terms: Terms) -> _Run:
    return _runs.setdefault(terms.run, _Run(terms.scratch))


def _fault(terms: Terms) -> str | None:
    if terms.version != CODE_VERSION:
        return f"has daskpart {CODE_VERSION}, not {terms.version}. {INSTALL_HINT}"
    remedy = "Every worker must reach the input, scratch and output under the same paths or URLs."
    for path, size in (*terms.inputs, *((mark, 0) for mark in terms.marks)):
        folder = path.rpartition("/")[0]
        place = f"the folder {folder}" if path in terms.marks else f"the input {path}"
        try:
            with files.open_read(path) as file:
                if file.seek(0, os.SEEK_END) != size:
                    return f"sees another file than the driver at {path}. {remedy}"
            if path in terms.marks:
                with files.publish(probe := f"{path}-{os.urandom(6).hex()}"):
                    pass
                files.remove(probe)
        except FileNotFoundError:
            return f"cannot see {place}. {remedy}"
        except (OSError, DaskpartError) as error:
            return f"cannot use {place}: {str(error).rstrip('.')}. {remedy}"
    return None


async def find_fault(terms: Terms) -> str | None:
    """Off the event loop, which also sends the worker's heartbeats."""
    fault = await asyncio.to_thread(_fault, terms)
    _run_of(terms).is_checked = fault is None
    return fault


def run_on_worker(terms: Terms, task: Callable[[Any], Any], item: Any) -> Any:
    run = _run_of(terms)
    with _changed:
        run.num_tasks += 1
    watch(run.stop)
    try:
        stop_if_asked()
        if not run.is_checked and (fault := _fault(terms)) is not None:
            raise DaskpartError(f"A worker that joined late, on {os.uname().nodename}, {fault}")
        run.is_checked = True
        with fenced(terms.fence):
            return run_task(task, item)
    finally:
        watch(None)
        with _changed:
            run.num_tasks -= 1
            _changed.notify_all()


def _stop(scratch: str) -> None:
    runs = [run for run in list(_runs.values()) if get_scratch_key(run.scratch) == get_scratch_key(scratch)]
    for run in runs:
        run.stop.set()
    with _changed:
        _changed.wait_for(lambda: not any(run.num_tasks for run in runs))
    for run in runs:
        forget(run.scratch + "/")


async def stop_tasks(terms: Terms) -> None:
    """End the tasks of every run on this output. Dask cannot interrupt them, and they outlive their driver."""
    _run_of(terms)
    await asyncio.to_thread(_stop, terms.scratch)
