"""The object that a published part is, and the lock that keeps it from being removed while it is read.

Its keys are `part_id` and `files`, a JSON list of names. Its members are the blob `manifest`, and `file<i>` for
each of those names: a tensor for an array, and a blob for any other file.
"""

import fcntl
import json
import os
import struct
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.storage.files import PathArg
from daskpart.storage.maps import map_private
from daskpart.vineyard.connection import EMPTY_BLOB_ID, Connection, parse_object_id

TYPENAME = "daskpart::Partition"


def check_name(name: str) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"The name of a part in Vineyard is a string that is not empty, not {name!r}.")


class PublishedPart:
    def __init__(self, socket: PathArg, name: str) -> None:
        check_name(name)
        self.name, self.connection = name, Connection(os.path.abspath(socket))
        object_id = self.connection.find_object_id(name)
        meta = None if object_id is None else self.connection.find_metadata(object_id)
        if object_id is None or meta is None:
            raise self._missing()
        if meta.get("typename") != TYPENAME:
            raise InputError(f"{name!r} in Vineyard is a {meta.get('typename')}, not a part that daskpart published.")
        self.object_id, self.part_id, self.manifest = object_id, meta["part_id"], meta["manifest"]
        self.files = {file: meta[f"file{index}"] for index, file in enumerate(json.loads(meta["files"]))}
        blob_ids = set(map(_get_blob_id, [self.manifest, *self.files.values()])) - {EMPTY_BLOB_ID}
        self._blobs = self.connection.find_blobs(sorted(blob_ids))
        if self._blobs.keys() != blob_ids:
            raise self._missing()

    def lock_for_reading(self) -> None:
        """Lasts until the last array of the part is gone, in this process and its forks, or they end."""
        self._lock(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK)

    def lock_for_removal(self) -> None:
        try:
            self._lock(fcntl.F_OFD_SETLK, fcntl.F_WRLCK)
        except BlockingIOError:
            raise InputError(
                f"{self.name!r} is still open, and removing it would change its readers' data. "
                "Drop the part and its arrays in every process first."
            ) from None

    def memory(self, member: dict[str, Any]) -> np.ndarray:
        """The bytes of a member, copy-on-write."""
        blob_id = _get_blob_id(member)
        return np.empty(0, np.uint8) if blob_id == EMPTY_BLOB_ID else map_private(*self._blobs[blob_id], keep=self)

    def _lock(self, command: int, mode: int) -> None:
        """The manifest's bytes in the store stand for the whole part."""
        blob = self._blobs[_get_blob_id(self.manifest)]
        fcntl.fcntl(blob.descriptor, command, struct.pack("hhqqi4x", mode, os.SEEK_SET, blob.offset, blob.size, 0))
        if self.connection.find_object_id(self.name) != self.object_id:  # Removed just before we had the lock.
            raise self._missing()

    def _missing(self) -> InputError:
        return InputError(f"The vineyardd at {self.connection.path} holds no part named {self.name!r}. Publish it.")


def _get_blob_id(member: dict[str, Any]) -> int:
    return parse_object_id(member.get("buffer_", member)["id"])
