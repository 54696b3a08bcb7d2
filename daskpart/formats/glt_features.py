"""GLT holds one feature matrix for each type. This chooses it."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from daskpart.errors import InputError
from daskpart.formats.fields import Field, Fields, check_known, is_named
from daskpart.formats.native import checked_rows
from daskpart.graph.masks import normalize_name
from daskpart.graph.types import type_label
from daskpart.sources.features import exact_common_dtype
from daskpart.storage.manifest import KINDS, TRAINER_ID

_USUAL_NAMES = ("feat", "x", "feats", "feature", "features")
_USUAL_VECTOR_NAMES = ("nodefeat", "nodefeats", "nodefeatures", "edgefeat", "edgefeats", "edgefeatures", "edgeattr")
_TARGET_WORDS = {"label", "labels", "target", "targets", "class", "classes", "split", "train", "val", "valid", "test"}
_WEIGHT_NAMES = ("weight", "weights", "edge_weight")

# The features of one type that stand side by side in its matrix.
Matrix = list[Field]


def matrices(fields: Fields, names: Sequence[str]) -> list[Matrix]:
    check_known("--feature-matrix", names, fields["node"] + fields["edge"])
    chosen = []
    for kind in KINDS:
        for _, group in groupby(fields[kind], lambda own: own.type_id):
            own = list(group)
            named = {field.key: field for name in names for field in own if is_named(field, [name])}
            chosen.append(list(named.values()) or _by_default(own))
    return [matrix for matrix in chosen if matrix]


def is_target(name: str) -> bool:
    """Whether `name` looks like a label's or a mask's, as `nodeLabel` and `is_train` do. It only spares a warning."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return name == TRAINER_ID or words[:1] == ["y"] or "mask" in name.lower() or not _TARGET_WORDS.isdisjoint(words)


def _by_default(fields: list[Field]) -> Matrix:
    """Select by name alone. Any other feature may be a label, which must not become the model's input."""
    candidates = [field for field in fields if field.stored.name.lower() in _USUAL_NAMES] or [
        field for field in fields if field.width > 1 and normalize_name(field.stored.name) in _USUAL_VECTOR_NAMES
    ]
    if len(candidates) > 1:
        raise InputError(
            f"GLT holds one feature matrix for each type, and the {type_label(fields[0].type_name)} has several: "
            f"{', '.join(field.stored.name for field in candidates)}. Name one with --feature-matrix, "
            "or several, to join them side by side."
        )
    return candidates


def list_fields_outside(fields: Fields, chosen: Sequence[Matrix]) -> list[Field]:
    """Return the node and edge features that are in none of the matrices `chosen`."""
    in_matrix = {(field.kind, field.key) for matrix in chosen for field in matrix}
    return [field for kind in KINDS for field in fields[kind] if (kind, field.key) not in in_matrix]


def matrix_dtype(matrix: Matrix) -> np.dtype:
    dtype = exact_common_dtype([field.dtype for field in matrix])
    if dtype is None:
        raise InputError(
            f"No dtype holds all of {', '.join(field.key for field in matrix)} exactly, so they cannot be joined. "
            "Store the 64-bit integers among them as floats."
        )
    return dtype


def joined(matrix: Matrix, pieces: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of the matrix, from the same rows of each of its features."""
    blocks = [checked_rows(own, rows).reshape(len(rows), -1) for own, rows in zip(matrix, pieces, strict=True)]
    dtype = matrix_dtype(matrix)
    return np.concatenate([block.astype(dtype, copy=False) for block in blocks], axis=1)


def weights(fields: Fields) -> dict[int, Field]:
    """By edge type: the feature that GLT's weighted sampling reads."""
    return {f.type_id: f for f in fields["edge"] if f.stored.name.lower() in _WEIGHT_NAMES and f.width == 1}
