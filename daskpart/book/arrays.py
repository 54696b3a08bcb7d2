"""Take IDs as lists, NumPy arrays or torch tensors, and answer in kind."""

import sys
from typing import Any, Literal

import numpy as np

from daskpart.errors import InputError

ArrayKind = Literal["torch", "numpy"]


def check_kind(arrays: str) -> None:
    if arrays not in ("torch", "numpy"):
        raise InputError(f"arrays must be 'torch' or 'numpy', not {arrays!r}.")


def as_kind(array: np.ndarray, arrays: ArrayKind) -> Any:
    """`array` itself, or a tensor on the same memory."""
    if arrays == "numpy":
        return array
    import torch

    # torch has no time types: a timestamp becomes its count of ticks, in the unit that the manifest gives.
    return torch.from_numpy(array.view(np.int64) if array.dtype.kind in "Mm" else array)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_numpy(values: Any) -> np.ndarray:
    return values.numpy(force=True) if is_tensor(values) else np.asarray(values)


def like(result: np.ndarray, ids: Any) -> Any:
    """`result` in the container, and on the device, that `ids` came in."""
    if isinstance(ids, np.ndarray):
        return result
    if is_tensor(ids):
        return as_kind(result, "torch").to(ids.device)
    return result[()] if isinstance(ids, np.generic) else result.tolist()
