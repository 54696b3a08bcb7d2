"""Work on each partition of a caller's Dask DataFrame."""

from collections.abc import Callable
from typing import Any


def partition_calls(frame: Any, function: Callable[[Any, int], Any], optimise: bool) -> list[Any]:
    """`function(partition, its number)` for every partition, as collections for `Job.compute`."""
    import dask

    call = dask.delayed(function, pure=False)
    return [call(partition, number) for number, partition in enumerate(frame.to_delayed(optimize_graph=optimise))]
