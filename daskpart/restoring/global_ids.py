"""Raw IDs to global or per-type IDs. The requested IDs are indexed in memory, and the graph's IDs are streamed."""

from collections.abc import Set
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import IdError, InputError
from daskpart.graph.types import type_label
from daskpart.parts.stored_rows import raw_id_type, stored_raw_ids
from daskpart.restoring.choosing import chosen_type, require_id_files
from daskpart.sources.raw_ids.index import KeyIndex, key_words
from daskpart.sources.raw_ids.keys import shown
from daskpart.sources.tables.memory import as_array
from daskpart.storage import files
from daskpart.storage.arrow import cast, is_bytes, plain_type
from daskpart.storage.manifest import read_manifest

_BATCH_ROWS = 1 << 16


def _as_keys(raw_ids: Any, arrow_type: Any, label: str) -> Any:
    if isinstance(raw_ids, Set | int | bytes) or (isinstance(raw_ids, str) and not raw_ids.endswith(".npy")):
        raise InputError(f"The raw IDs must be a list or an array, not {type(raw_ids).__name__}.")
    values = as_array(raw_ids, "The raw IDs")
    try:
        if (
            isinstance(values, list | tuple)
            and all(type(value) is int for value in values)
            and not is_bytes(arrow_type)
        ):
            return pa.array(values, arrow_type)  # Arrow's own guess stops at 2^63.
        keys = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else pa.array(values)
        keys = keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
        kind = plain_type(keys.type)
        is_alike = is_bytes(kind) if is_bytes(arrow_type) else pa.types.is_integer(kind)
        if keys.null_count or (len(keys) and not is_alike):
            raise InputError(f"The raw IDs of the {label} are {arrow_type} and never null, but these are {keys.type}.")
        return cast(keys, arrow_type)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"The raw IDs of the {label} are {arrow_type}, but these are not: {error}") from error


def to_global_ids(out: files.PathArg, raw_ids: Any, ntype: str | None = None, missing: int | None = None) -> np.ndarray:
    """The global ID of each raw ID, as int64. One that is no node's gives `missing`, or else an `IdError`."""
    return _convert_raw_ids(out, raw_ids, ntype, missing, is_per_type=False)


def to_per_type_ids(
    out: files.PathArg, raw_ids: Any, ntype: str | None = None, missing: int | None = None
) -> np.ndarray:
    """Like `to_global_ids`, but return per-type IDs, which every training call that names a type takes."""
    return _convert_raw_ids(out, raw_ids, ntype, missing, is_per_type=True)


def _convert_raw_ids(
    out: files.PathArg, raw_ids: Any, ntype: str | None, missing: int | None, is_per_type: bool
) -> np.ndarray:
    folder = files.resolve(out)
    manifest = read_manifest(folder)
    kind, t = chosen_type(manifest, ntype)
    if kind != "node":
        raise InputError(f"Only nodes have raw IDs, and {ntype!r} is an edge type.")
    require_id_files(folder, manifest, kind)
    label = type_label(manifest.ntypes[t])
    keys = _as_keys(raw_ids, raw_id_type(manifest, t), label)
    index, rows = KeyIndex.with_room(len(keys), key_words(keys)), range(len(keys))
    earlier, node_ids = index.add(keys, rows, 0), np.full(len(keys), -1, np.int64)
    ranges = manifest.ranges["node"]
    first_ids = ranges.per_type_offsets[t] if is_per_type else ranges.offsets[t :: ranges.num_types]
    for part in range(manifest.num_parts):
        first = int(first_ids[part])
        for stored in stored_raw_ids(folder, manifest, part, t, _BATCH_ROWS):
            asked = index.find(stored, rows)
            node_ids[asked[asked >= 0]] = first + np.flatnonzero(asked >= 0)
            first += len(stored)
    node_ids[earlier >= 0] = node_ids[earlier[earlier >= 0]]
    unknown = np.flatnonzero(node_ids < 0)
    if len(unknown) and missing is None:
        raise IdError(
            f"{shown(keys[int(unknown[0])])} is not a node of the {label}; {len(unknown):,} of the {len(keys):,} IDs "
            "are not. Pass missing=-1 to mark them instead."
        )
    node_ids[unknown] = missing or 0
    return node_ids
