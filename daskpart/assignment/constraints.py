"""What --balance asks every part to have an equal share of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.masks import (
    MASK_RULE,
    TRAIN_MASK,
    find_mask_name,
    format_mask_name,
    is_mask_type,
    validate_mask_type,
)
from daskpart.graph.types import type_label
from daskpart.sources.features import Feature
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, Kind

# Every constraint costs memory on every node, so a mask on more edge types than this is balanced as a whole.
_MAX_SEPARATE_EDGE_MASKS = 8
_MAX_SPLITS = 32
BALANCE_HINT = "Convert it, or leave it out of --balance, as in --balance nodes,edges."


class Constraint(NamedTuple):
    kind: Kind
    types: tuple[int, ...]
    mask: str | None  # The feature's name.
    label: str
    split: int | None = None  # The column, if the feature holds one mask for each of several splits, as in PyG.

    def select_values(self, rows: np.ndarray) -> np.ndarray:
        """Return this constraint's mask from `rows` of its feature."""
        return rows if self.split is None else rows[:, self.split]


def _list_splits(feature: Feature) -> list[int | None]:
    """Return `[None]` for one mask, the columns of a matrix of masks, and no entry for any other feature."""
    if is_mask_type(feature.dtype, feature.row_shape):
        return [None]
    is_matrix = len(feature.row_shape) == 1 and is_mask_type(feature.dtype, ())
    return list(range(feature.row_shape[0])) if is_matrix and feature.row_shape[0] <= _MAX_SPLITS else []


def _find_feature_name(graph: DenseGraph, kind: Kind, type_id: int, mask: str) -> str | None:
    """Search the columns too: a mask that was exported as text is not a tensor feature."""
    return find_mask_name([*graph.features[kind][type_id], *graph.columns[kind].get(type_id, {})], mask)


def _validate_mask_feature(graph: DenseGraph, kind: Kind, type_id: int, name: str) -> None:
    """Raise InputError unless the type's feature or column `name` has the dtype and shape of one or more masks."""
    description = f"Cannot balance {name!r} of the {type_label(graph.types(kind)[type_id])}: it"
    if (feature := graph.features[kind][type_id].get(name)) is None:
        arrow_type = graph.columns[kind][type_id][name].arrow_type
        raise InputError(f"{description} is {arrow_type}, but {MASK_RULE}. {BALANCE_HINT}")
    if not _list_splits(feature):
        validate_mask_type(feature.dtype, feature.row_shape, description, BALANCE_HINT)


def _create_constraints(graph: DenseGraph, kind: Kind, type_id: int, name: str) -> Iterator[Constraint]:
    for split in _list_splits(graph.features[kind][type_id][name]):
        label = f"{format_mask_name(name, split)} of {type_label(graph.types(kind)[type_id])}"
        yield Constraint(kind, (type_id,), name, label, split)


def _list_mask_constraints(graph: DenseGraph, mask: str) -> Iterator[Constraint]:
    for kind in KINDS:
        groups: dict[tuple[str, int | None], list[Constraint]] = {}
        for type_id in range(len(graph.types(kind))):
            if (name := _find_feature_name(graph, kind, type_id, mask)) is not None:
                _validate_mask_feature(graph, kind, type_id, name)
                for constraint in _create_constraints(graph, kind, type_id, name):
                    groups.setdefault((name, constraint.split), []).append(constraint)
        for (name, split), group in groups.items():
            if kind == "edge" and len(group) > _MAX_SEPARATE_EDGE_MASKS:
                type_ids = tuple(constraint.types[0] for constraint in group)
                yield Constraint(kind, type_ids, name, f"{format_mask_name(name, split)} of edges", split)
            else:
                yield from group


def list_constraints(graph: DenseGraph, names: list[str] | None) -> list[Constraint]:
    """`names` is what --balance lists, or None for the default."""
    constraints = []
    if names is None or "nodes" in names:
        constraints += [Constraint("node", (t,), None, f"nodes of {type_label(n)}") for t, n in enumerate(graph.ntypes)]
    if names is None or "edges" in names:
        constraints.append(Constraint("edge", (), None, "owned edges"))
    if names is None:
        for type_id, features in enumerate(graph.features["node"]):
            if (name := find_mask_name(features, TRAIN_MASK)) is not None:
                constraints += _create_constraints(graph, "node", type_id, name)
    for name in (name.removeprefix("mask:") for name in names or () if name.startswith("mask:")):
        if not (found := list(_list_mask_constraints(graph, name))):
            masks = {
                feature_name
                for kind in KINDS
                for features in graph.features[kind]
                for feature_name, feature in features.items()
                if is_mask_type(feature.dtype, feature.row_shape)
            }
            raise InputError(f"--balance mask:{name}: no node or edge type has it. The masks are {sorted(masks)}.")
        constraints += found
    return list(dict.fromkeys(constraints))


def validate_train_masks(graph: DenseGraph) -> None:
    """Raise InputError if a node type has a `train_mask` that the default constraints would leave unbalanced."""
    for type_id in range(len(graph.ntypes)):
        if (name := _find_feature_name(graph, "node", type_id, TRAIN_MASK)) is not None:
            _validate_mask_feature(graph, "node", type_id, name)
