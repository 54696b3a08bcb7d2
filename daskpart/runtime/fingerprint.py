"""A name for everything that decides a job's result. Work is reused only under the same name."""

import json
from hashlib import blake2b
from typing import Any

import numpy as np

from daskpart.runtime.code_version import CODE_VERSION
from daskpart.storage import files
from daskpart.storage.plain import NotPlainError, to_plain
from daskpart.storage.stamps import NoStampError, stamp_of, stamps_under


def _refuse_array(array: np.ndarray) -> None:
    raise NotPlainError("Hashing a graph in memory, and saving it with the stages, would cost more than it saves.")


def _hash_array(array: np.ndarray) -> list[Any]:
    return [array.dtype.str, array.shape, blake2b(files.as_bytes(array)).hexdigest()]


def _all_at(path: str) -> list[Any]:
    if (stamp := stamp_of(path)) is not None:
        return [path, stamp]
    if not files.is_dir(path):
        raise NoStampError(path)  # A glob.
    if files.is_remote(path):
        return sorted(stamps_under(path).items())
    # Readers follow links to folders, which a listing does not.
    return [_all_at(files.join(path, name)) for name in sorted(files.list_names(path))]


def fingerprint(source: Any, options: Any, inputs: list[str]) -> str | None:
    """None if the job cannot be named, as when its graph is in the caller's memory.

    `source` is the graph's description. `inputs` are the files and folders that the job reads.
    """
    try:
        described = to_plain(source, _refuse_array), to_plain(options, _hash_array)
        whole = [CODE_VERSION, described, files.each(_all_at, inputs)]
    except NotPlainError, NoStampError:
        return None
    return blake2b(json.dumps(whole).encode(), digest_size=16).hexdigest()
