"""Opens parts from an output folder."""

from collections.abc import Iterable

from daskpart.book.arrays import ArrayKind, check_kind
from daskpart.limits import check_integer
from daskpart.loader.folder import reading_output
from daskpart.loader.partition import Partition
from daskpart.loader.store import FileStore, PartGroup
from daskpart.storage.files import PathArg


def load_partition(path: PathArg, part_id: int, arrays: ArrayKind = "torch") -> Partition:
    """Memory-map one part, as torch tensors or NumPy arrays. Writing to them never changes the files.

    From a URL, the part is first fetched to the folder `$DASKPART_CACHE_DIR` (default `~/.cache/daskpart`).
    """
    return load_partitions(path, [part_id], arrays)[0]


def load_partitions(
    path: PathArg, part_ids: Iterable[int] | None = None, arrays: ArrayKind = "torch"
) -> list[Partition]:
    """Several parts (default: all), reading the manifest once."""
    check_kind(arrays)
    with reading_output(path) as output:
        manifest = output.manifest
        wanted = range(manifest.num_parts) if part_ids is None else part_ids
        checked = [check_integer("The part", part_id, 0, manifest.num_parts - 1) for part_id in wanted]
        output.fetch_parts(checked)
        group = PartGroup(output, wanted if isinstance(wanted, range) else checked)  # A range has a small pickle.
        return [Partition(manifest, part_id, FileStore(group, part_id), arrays) for part_id in checked]


def reopen_partition(group: PartGroup, part_id: int, arrays: ArrayKind) -> Partition:
    """Open the part `part_id` of an unpickled `group`."""
    output = group.output
    check_integer("The part", part_id, 0, output.manifest.num_parts - 1)
    with output.detect_overwrite():
        output.fetch_parts([part_id])
        return Partition(output.manifest, part_id, FileStore(group, part_id), arrays)
