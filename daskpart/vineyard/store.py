"""Opens a published part."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskpart.book.arrays import ArrayKind, check_kind
from daskpart.errors import DamagedOutputError, InputError
from daskpart.loader.partition import Partition
from daskpart.loader.store import parse_table
from daskpart.storage.files import PathArg
from daskpart.storage.manifest import FORMAT_VERSION, Manifest
from daskpart.vineyard.published import PublishedPart


@dataclass(frozen=True)
class VineyardStore:
    published: PublishedPart

    def array(self, name: str) -> np.ndarray:
        tensor = self._member(name)
        return self.published.memory(tensor).view(tensor["value_type_meta_"]).reshape(json.loads(tensor["shape_"]))

    def table(self, name: str) -> Any:
        return parse_table(self.published.memory(self._member(name)))

    def opener(self) -> Callable[..., Any]:
        return partial(open_partition, self.published.connection.path, self.published.name)

    def _member(self, name: str) -> dict[str, Any]:
        if name not in self.published.files:
            raise DamagedOutputError(f"{self.published.name!r} in Vineyard has no {name}. Publish it again.")
        return self.published.files[name]


def open_partition(socket: PathArg, name: str, arrays: ArrayKind = "torch") -> Partition:
    """The part published as `name`, mapped from the daemon's memory. Writes to it stay in this process."""
    check_kind(arrays)
    published = PublishedPart(socket, name)
    published.lock_for_reading()
    content = json.loads(published.memory(published.manifest).tobytes())
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(f"{name!r} in Vineyard has format version {content['format_version']}. Upgrade daskpart.")
    return Partition(Manifest.from_json(content), published.part_id, VineyardStore(published), arrays)
