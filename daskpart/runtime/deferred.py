"""Where the caller's Dask graphs meet a job: `Delayed` arguments, `compute=False`, and computing collections."""

import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import partial, wraps
from typing import Any

from daskpart.runtime.runners import SchedulerReference, find_client
from daskpart.storage import files


def _is_delayed(value: object) -> bool:
    module = sys.modules.get("dask.delayed")
    return module is not None and isinstance(value, module.Delayed)


def _call_with(
    function: Callable[..., Any], folder: str, arguments: dict[Any, Any], keys: list[Any], *values: Any
) -> Any:
    """`arguments` is keyed by position or by name; `values` replace those under `keys`."""
    arguments = arguments | dict(zip(keys, values, strict=True))
    positional = [value for key, value in arguments.items() if isinstance(key, int)]
    context = copy_context()
    context.run(files.working_folder.set, folder)
    return context.run(function, *positional, **{k: value for k, value in arguments.items() if isinstance(k, str)})


def deferrable(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def public(*args: Any, compute: bool = True, **kwargs: Any) -> Any:
        arguments: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        delayed = {key: value for key, value in arguments.items() if _is_delayed(value)}
        if compute and not delayed:
            return function(*args, **kwargs)
        import dask

        # Dask sees only the delayed arguments: it would gather a Dask DataFrame among the others.
        plain = {key: None if key in delayed else value for key, value in arguments.items()}
        if not compute and plain.get("scheduler") is not None:
            plain["scheduler"] = SchedulerReference(plain["scheduler"])
        call = partial(_call_with, public, files.resolve("."), plain, list(delayed))
        if not compute:
            return dask.delayed(call, name=function.__name__, pure=False)(*delayed.values())
        with find_client(kwargs.get("scheduler")) as client:
            values = dask.compute(*delayed.values(), scheduler=client)
        return call(*values)

    return public
