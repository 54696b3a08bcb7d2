"""Bounds-checked functions of IDs, quick on ten of them and on ten million."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from daskpart.book.arrays import as_numpy, like
from daskpart.errors import IdError, InputError

_INT64 = np.dtype(np.int64)
_FEW = 24  # Up to here, sorting a list finds the extremes sooner than two NumPy calls.
_PIECE = 1 << 15  # Long look-ups go in pieces whose temporaries stay in the processor's cache.

Lookup = Callable[[Any], Any]


def shift(amount: int, valid: range, what: str) -> Lookup:
    """The look-up that adds `amount`."""
    # NumPy converts a scalar operand on every call, but not a 0-d array.
    return lookup(partial(np.add, np.array(amount, np.int64)), valid, what, takes_out=True)


def lookup(
    function: Callable[..., Any], valid: range, what: str, paired: bool = False, takes_out: bool = False
) -> Lookup:
    """Makes a function of the IDs in `valid` safe to call with anything. `what` names that range in errors.

    `function` maps a vector of int64 to a new one, or to two if `paired`. With `takes_out`, it can also fill
    a given one, which saves a copy.
    """
    start, stop, modules = valid.start, valid.stop, sys.modules

    def call(ids: Any) -> Any:
        torch: Any = modules.get("torch")
        # Samplers ask about a few IDs at a time, and then each Python call on the way counts.
        is_cpu_tensor = torch is not None and type(ids) is torch.Tensor and ids.is_cpu and not ids.requires_grad
        array = ids.numpy() if is_cpu_tensor else ids if type(ids) is np.ndarray else as_numpy(ids)
        if array.ndim != 1 or array.dtype is not _INT64 or not 0 < len(array) <= _PIECE:
            found = in_pieces(array)
        else:
            ascending = sorted(array.tolist()) if len(array) <= _FEW else None
            if ascending is None or ascending[0] < start or ascending[-1] >= stop:
                check_ids(array, valid, what)
            found = function(array)
        if is_cpu_tensor:
            return (torch.from_numpy(found[0]), torch.from_numpy(found[1])) if paired else torch.from_numpy(found)
        return (like(found[0], ids), like(found[1], ids)) if paired else like(found, ids)

    def in_pieces(ids: np.ndarray) -> Any:
        flat = ids.reshape(-1)
        results = [np.empty(len(flat), np.int64) for _ in range(1 + paired)]
        for first in range(0, len(flat), _PIECE):
            piece = flat[first : first + _PIECE]
            check_ids(piece, valid, what)
            piece, targets = piece.astype(np.int64, copy=False), [out[first : first + _PIECE] for out in results]
            if takes_out:
                function(piece, out=targets[0])
            elif paired:
                targets[0][:], targets[1][:] = function(piece)
            else:
                targets[0][:] = function(piece)
        return [out.reshape(ids.shape) for out in results] if paired else results[0].reshape(ids.shape)

    return call


def check_ids(ids: np.ndarray, valid: range, what: str) -> None:
    if ids.dtype.kind not in "iu":
        raise InputError(f"IDs must be 64-bit integers or narrower ones, not {ids.dtype}.")
    # argmin and argmax start in a fraction of the time that min and max take.
    for extreme in (ids.item(ids.argmin()), ids.item(ids.argmax())):
        if not valid.start <= extreme < valid.stop:
            held = f"IDs {valid.start:,} to {valid.stop - 1:,}" if valid else "no IDs"
            raise IdError(f"ID {extreme} is outside {what}, which has {held}.")
