"""Checks the options of the feature cache."""

import math
from numbers import Integral, Real
from typing import Any

from daskpart.errors import InputError, flag
from daskpart.limits import check_integer

CACHE_OPTIONS = ("cache_ratio", "cache_fanouts", "cache_batch_size", "cache_mask")
# Each hop reads every edge once for each part.
MAX_CACHE_HOPS = 16


def checked_cache_options(ratio: Any, fanouts: Any, batch_size: Any, mask: Any) -> tuple[Any, ...]:
    """The same four, in the form that the manifest records. None stays None."""
    if ratio is not None and (
        isinstance(ratio, bool) or not isinstance(ratio, Real) or not 0 <= float(ratio) < math.inf
    ):
        raise InputError(f"--cache-ratio must be a number of at least 0, not {ratio!r}.")
    for name, value in zip(CACHE_OPTIONS[1:], (fanouts, batch_size, mask), strict=True):
        if value is not None and not ratio:
            raise InputError(f"{flag(name)} needs a --cache-ratio above 0.")
    if mask is not None and not isinstance(mask, str):
        raise InputError(f"--cache-mask takes the name of a node feature, not {mask!r}.")
    return (
        None if ratio is None else float(ratio),
        None if fanouts is None else _fanouts(fanouts),
        None if batch_size is None else check_integer("--cache-batch-size", batch_size, 1),
        mask,
    )


def _fanouts(given: Any) -> tuple[int, ...]:
    try:
        counts = [int(text) for text in given.strip("[]() ").split(",")] if isinstance(given, str) else list(given)
    except TypeError, ValueError:
        counts = []
    if not 1 <= len(counts) <= MAX_CACHE_HOPS or not all(
        isinstance(n, Integral) and (int(n) > 0 or n == -1) for n in counts
    ):
        raise InputError(
            f"--cache-fanouts takes a positive number, or -1 for all, for each of 1 to {MAX_CACHE_HOPS} hops, "
            f"such as 15,10,5. It cannot be {given!r}."
        )
    return tuple(check_integer("--cache-fanouts", count, -1) for count in counts)
