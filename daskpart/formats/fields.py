"""Which features a foreign format gets, and in which dtypes."""

import math
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.display import counted
from daskpart.graph.types import type_label, type_text
from daskpart.parts.options import OutputOptions
from daskpart.storage.manifest import KINDS, TRAINER_ID, Kind, Manifest, StoredFeature

_MOST_FLAGS = 8  # In one message.


class Field(NamedTuple):
    """One feature of one type."""

    kind: Kind
    type_id: int
    type_name: Any
    stored: StoredFeature

    @property
    def key(self) -> str:
        return f"{type_text(self.type_name)}/{self.stored.name}"

    @property
    def label(self) -> str:
        return f"feature {self.stored.name!r} of the {type_label(self.type_name)}"

    @property
    def width(self) -> int:
        return math.prod(self.stored.row_shape)

    @property
    def dtype(self) -> np.dtype:
        """The narrowest that holds its values, of those that both DGL and every torch have."""
        dtype = self.stored.dtype
        if dtype.kind in "Mm" or (dtype.kind == "u" and dtype.itemsize > 1):
            return np.dtype(np.int32 if dtype.itemsize == 2 else np.int64)
        return dtype

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize


Fields = dict[Kind, list[Field]]


def _every(manifest: Manifest, kind: Kind, listed: Sequence[Any]) -> Iterator[Field]:
    return (Field(kind, t, manifest.types(kind)[t], stored) for stored in listed for t in stored.types)


def is_named(field: Field, names: Sequence[str]) -> bool:
    return field.stored.name in names or field.key in names


def check_known(flag: str, names: Sequence[str], fields: Sequence[Field]) -> None:
    for name in names:
        if not any(is_named(field, [name]) for field in fields):
            known = ", ".join(sorted({field.stored.name for field in fields})) or "none"
            raise InputError(f"{flag} {name!r} names no feature. The graph has: {known}.")


def exported_fields(manifest: Manifest, options: OutputOptions) -> Fields:
    """By type, then name. Refuses a feature that is no tensor of theirs, unless the options drop it."""
    columns = [field for kind in KINDS for field in _every(manifest, kind, manifest.columns[kind])]
    tensors = [field for kind in KINDS for field in _every(manifest, kind, manifest.features[kind])]
    check_known("--drop-feature", options.drop_feature, columns + tensors)
    kept = [field for field in tensors if not is_named(field, options.drop_feature)]
    unfit = [field for field in columns if not is_named(field, options.drop_feature)]
    unfit += [field for field in kept if field.stored.dtype.kind == "c" or not field.width]
    if unfit:
        raise InputError(
            f"The {options.format} format holds only tensors of real numbers, and the {unfit[0].label} is not one. "
            f"Encode it as numbers, or keep the native format, or pass {drop_flags(unfit, by_type=False)}."
        )
    unservable = unservable_trainer_ids(manifest, options)
    kept = [field for field in kept if field.stored.name != TRAINER_ID or field not in unservable]
    kept.sort(key=lambda field: (field.type_id, field.stored.name))
    return {kind: [field for field in kept if field.kind == kind] for kind in KINDS}


def is_trainer_id(manifest: Manifest, stored: StoredFeature) -> bool:
    """Added by --trainers-per-part, rather than a feature of the source's with that name."""
    return stored.name == TRAINER_ID and manifest.trainers_per_part > 1


def unservable_trainer_ids(manifest: Manifest, options: OutputOptions) -> list[Field]:
    """Of the types that some part lacks. Left out, since a feature that we added must not get a graph refused."""
    if options.format == "glt":
        return []
    added = {kind: [stored for stored in manifest.features[kind] if is_trainer_id(manifest, stored)] for kind in KINDS}
    fields = (field for kind in KINDS for field in _every(manifest, kind, added[kind]))
    return [f for f in fields if not _rows_by_part(manifest, f).all() and not is_named(f, options.drop_feature)]


def _rows_by_part(manifest: Manifest, field: Field) -> np.ndarray:
    return manifest.ranges[field.kind].counts[:, field.type_id]


def drop_flags(fields: Sequence[Field], by_type: bool = True) -> str:
    names = list(dict.fromkeys(field.key if by_type else field.stored.name for field in fields))
    more = f" and {len(names) - _MOST_FLAGS:,} more" if len(names) > _MOST_FLAGS else ""
    return " ".join(f"--drop-feature {shlex.quote(name)}" for name in names[:_MOST_FLAGS]) + more


def refuse_empty_blocks(manifest: Manifest, fields: Sequence[Field], consequence: str) -> None:
    """Neither framework loads a part that has no rows of a type with features."""
    unfit = [field for field in fields if not _rows_by_part(manifest, field).all()]
    if not unfit:
        return
    first = min(unfit, key=lambda field: _rows_by_part(manifest, field).sum())
    rows = int(_rows_by_part(manifest, first).sum())
    ways_out = ["use fewer parts"] if rows > 1 else []
    if rows >= manifest.num_parts and manifest.options["assignment"].get("method") != "random":
        ways_out.append("try --method random, which spreads every node type")
    by_type = len(unfit) <= _MOST_FLAGS
    ways_out.append(f"pass {drop_flags(unfit, by_type)}{'' if by_type else ', which applies to every type'}")
    advice = ", or ".join(ways_out)
    raise InputError(
        f"The {type_label(first.type_name)} has features, but some of the {manifest.num_parts:,} parts get none of its "
        f"{counted(rows, first.kind)}, and {consequence}. {advice[0].upper()}{advice[1:]}."
    )
