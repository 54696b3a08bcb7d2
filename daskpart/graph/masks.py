"""The one definition of a mask: a feature that selects rows.

A mask has one boolean, integer or float per row, with row shape `()` or `(1,)`. The value 1 selects the row, and 0 or
NaN (a null float) does not. A feature with any other value, such as a size or a split code, is not a mask.
"""

import re
from collections.abc import Iterable

import numpy as np

from daskpart.errors import InputError

TRAIN_MASK = "train_mask"
EVALUATION_MASKS = ("val_mask", "test_mask")
MASK_RULE = "a mask is one boolean or number per row, either 0 or 1"


def normalize_name(name: str) -> str:
    """Return `name` in lower case and without punctuation, which is how column names are compared."""
    return re.sub(r"[\W_]", "", name.lower())


def find_mask_name(feature_names: Iterable[str], mask: str) -> str | None:
    """Return the entry of `feature_names` that spells `mask`, in any letter case and with any punctuation.

    An exact match takes precedence. Several inexact matches are an `InputError`.
    """
    matches = [name for name in feature_names if normalize_name(name) == normalize_name(mask)]
    if mask in matches:
        return mask
    if len(matches) > 1:
        raise InputError(f"The features {matches} all match the mask name {mask!r}. Rename all but one.")
    return matches[0] if matches else None


def format_mask_name(name: str, split: int | None) -> str:
    """`split` is the column of a feature that holds one mask for each of several splits."""
    return name if split is None else f"{name}[{split}]"


def is_mask_type(dtype: np.dtype, row_shape: tuple[int, ...]) -> bool:
    """Return whether a feature with this `dtype` and `row_shape` can be a mask. `decode_mask` checks its values."""
    return dtype.kind in "biuf" and tuple(row_shape) in ((), (1,))


def validate_mask_type(dtype: np.dtype, row_shape: tuple[int, ...], description: str, hint: str = "") -> None:
    """Raise InputError unless `is_mask_type`. The message starts with `description` and ends with `hint`."""
    if not is_mask_type(dtype, row_shape):
        raise InputError(f"{description} is {dtype} with rows of shape {row_shape}, but {MASK_RULE}. {hint}".rstrip())


def decode_mask(values: np.ndarray, description: str, hint: str = "") -> np.ndarray:
    """Return a boolean array of shape `(len(values),)`, which may share memory with `values`.

    Raise InputError if `values` are not rows of a mask. The message starts with `description` and ends with `hint`.
    """
    validate_mask_type(values.dtype, values.shape[1:], description, hint)
    values = values.reshape(-1)
    if values.dtype.kind == "b":
        return values
    is_selected = values == 1
    if (is_invalid := ~is_selected & (values != 0) & ~np.isnan(values)).any():
        raise InputError(f"{description} has the value {values[is_invalid.argmax()]}, but {MASK_RULE}. {hint}".rstrip())
    return is_selected
