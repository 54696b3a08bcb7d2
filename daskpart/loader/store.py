"""Where a part's files come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from daskpart.loader.folder import OpenOutput, open_output
from daskpart.loader.mapping import check_record, checked_path, map_array
from daskpart.loader.packing import PackedArrays
from daskpart.storage.checksum import FileRecord
from daskpart.storage.manifest import Manifest, part_file


class PartStore(Protocol):
    """Names are those of the files in the part's folder."""

    def array(self, name: str) -> np.ndarray: ...

    def table(self, name: str) -> Any: ...

    def opener(self) -> Callable[..., Any]:
        """A picklable call that opens the part again. It takes `arrays`."""


def parse_table(content: Any) -> Any:
    """The bytes of a Parquet file as an Arrow table."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Without Arrow's threads: one that releases `content` needs the GIL, and deadlocks if the interpreter is exiting.
    return pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)), pre_buffer=False).read(use_threads=False)


def part_files(manifest: Manifest, part_id: int) -> dict[str, FileRecord]:
    """Every file that the manifest lists for a part, by its name in the part's folder."""
    prefix = part_file(part_id, "")
    return {name.removeprefix(prefix): manifest.files[name] for name in manifest.files if name.startswith(prefix)}


class PartGroup:
    """Parts of one output that are opened together. They share its manifest, in a pickle too, and the map limit."""

    def __init__(self, output: OpenOutput, part_ids: Sequence[int]) -> None:
        self.output, self._part_ids = output, part_ids
        names = (name for name in output.list_part_files(part_ids) if name.endswith(".npy"))
        self.packed_arrays = PackedArrays({name: output.manifest.files[name].size for name in names})

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_group, (self.output.path, self._part_ids)


def _reopen_group(path: str, part_ids: Sequence[int]) -> PartGroup:
    return PartGroup(open_output(path), part_ids)


@dataclass(frozen=True)
class FileStore:
    group: PartGroup
    part_id: int

    @property
    def output(self) -> OpenOutput:
        return self.group.output

    def array(self, name: str) -> np.ndarray:
        path = self._path(name)
        packed = self.group.packed_arrays.pop_array(part_file(self.part_id, name), path)
        return map_array(path) if packed is None else packed

    def table(self, name: str) -> Any:
        path = self._path(name)
        with open(path, "rb") as file:
            content = file.read()
        # Tables are read on first use, which may be long after the output was replaced.
        check_record(path, FileRecord().extended(content), self.output.manifest.files[part_file(self.part_id, name)])
        return parse_table(content)

    def opener(self) -> Callable[..., Any]:
        from daskpart.loader.opening import reopen_partition

        return partial(reopen_partition, self.group, self.part_id)

    def _path(self, name: str) -> str:
        return checked_path(self.output.folder, self.output.manifest, part_file(self.part_id, name))
