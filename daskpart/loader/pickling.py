"""A part travels as its address, plus whatever the user has put in it or changed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np

from daskpart.book.arrays import ArrayKind, as_kind, is_tensor
from daskpart.errors import DaskpartError
from daskpart.loader.dirty_pages import find_differing_ranges, find_dirty_ranges, has_pagemap
from daskpart.loader.partition import LocalGraph, Partition
from daskpart.storage.cache_files import CACHE_IDS
from daskpart.storage.manifest import GRAPH_ARRAYS, KINDS, ORIG_IDS, part_file

_REOPENED = {"_store", "_loaded", "_originals"}


@dataclass(frozen=True, slots=True)
class _Stored:
    """Stands for an array that the receiver maps for itself."""

    index: int


@dataclass(frozen=True, slots=True)
class _Patched:
    """Like `_Stored`, with the (byte offset, bytes) ranges that the sender has written to."""

    index: int
    patches: list[tuple[int, np.ndarray]]
    requires_grad: bool


def reduce_part(part: Partition) -> tuple[Any, ...]:
    index_of = {id(loaded.public): index for index, loaded in enumerate(part._loaded)}
    opener, uses_pagemap = part._store.opener(), has_pagemap()
    open_original = cache(lambda: opener(arrays="numpy"))

    def pack(value: Any) -> Any:
        if (index := index_of.get(id(value))) is None:
            return value
        mapped = part._loaded[index].mapped
        if _get_layout(value) != _get_layout(as_kind(mapped, part._arrays)):  # As after `x.data = y`.
            return value
        content = _view_bytes(mapped)
        if uses_pagemap:
            ranges = find_dirty_ranges(content)
        else:
            ranges = find_differing_ranges(content, _view_bytes(open_original()._loaded[index].mapped))
        patches, requires_grad = [(s.start, content[s]) for s in ranges], is_tensor(value) and value.requires_grad
        return _Patched(index, patches, requires_grad) if patches or requires_grad else _Stored(index)

    state = {
        name: value
        for name, value in vars(part).items()
        if name not in _REOPENED and not (name in part._originals and _is_identical(value, part._originals[name]))
    }
    return _reopen, (opener, part._arrays, _fingerprint(part), _map_arrays(pack, state))


def _reopen(opener: Callable[..., Partition], arrays: ArrayKind, fingerprint: bytes, state: Any) -> Partition:
    part = opener(arrays=arrays)
    if _fingerprint(part) != fingerprint:
        raise DaskpartError(f"Part {part.part_id} was overwritten after it was opened for pickling. Open it again.")

    def unpack(value: Any) -> Any:
        if not isinstance(value, _Stored | _Patched):
            return value
        public, mapped = part._loaded[value.index]
        if isinstance(value, _Patched):
            content = _view_bytes(mapped)
            for offset, patch in value.patches:
                content[offset : offset + len(patch)] = patch
            if value.requires_grad:
                public.requires_grad_()
        return public

    vars(part).update(_map_arrays(unpack, state))
    return part


def _view_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _get_layout(array: Any) -> tuple[Any, ...]:
    if is_tensor(array):
        return array.data_ptr(), array.shape, array.stride(), array.dtype
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _is_identical(value: Any, original: Any) -> bool:
    if type(value) is type(original) is dict:
        return value.keys() == original.keys() and all(value[key] is original[key] for key in original)
    return value is original


def _map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _map_arrays(function, item) for key, item in value.items()}
    if type(value) is LocalGraph:
        return LocalGraph(**_map_arrays(function, vars(value)))
    return function(value)


def _fingerprint(part: Partition) -> bytes:
    manifest = part._originals["manifest"]
    stored = [
        *manifest.raw_ids,
        *(entry for kind in KINDS for entry in manifest.features[kind] + manifest.columns[kind]),
    ]
    names = (
        [f"{name}.npy" for name in GRAPH_ARRAYS] + [*ORIG_IDS.values(), CACHE_IDS] + [entry.file for entry in stored]
    )
    described = (
        manifest.ntypes,
        manifest.etypes,
        manifest.features,
        manifest.columns,
        [manifest.files.get(part_file(part.part_id, name)) for name in names],
    )
    digest = blake2b(repr(described).encode(errors="surrogatepass"), digest_size=16)
    for kind in KINDS:
        digest.update(manifest.ranges[kind].offsets.tobytes())
    return digest.digest()
