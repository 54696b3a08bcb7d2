"""The books of an output."""

import numpy as np

from daskpart.book import BasicPartitionBook, RangePartitionBook
from daskpart.book.arrays import ArrayKind, check_kind
from daskpart.book.owners import OwnerSpace, unowned
from daskpart.book.range_book import RangeSpace
from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.limits import check_integer
from daskpart.loader.folder import reading_output
from daskpart.loader.mapping import array_file, check_record, checked_path
from daskpart.storage import files
from daskpart.storage.checksum import measure
from daskpart.storage.manifest import KINDS, ORIG_IDS, Kind, Manifest, part_file, read_manifest

_BATCH_ROWS = 1 << 18


def book_of(manifest: Manifest, part_id: int, arrays: ArrayKind) -> RangePartitionBook:
    nodes, edges = (RangeSpace(kind, manifest.types(kind), manifest.ranges[kind]) for kind in KINDS)
    return RangePartitionBook._of(part_id, nodes, edges, arrays)


def load_partition_book(path: files.PathArg, part_id: int, arrays: ArrayKind = "torch") -> RangePartitionBook:
    """The book alone. It needs only the manifest."""
    manifest = read_manifest(folder := files.resolve(path))
    if manifest.layout == "glt":
        raise InputError(f"{folder} is in the glt format, which keeps input IDs. Its book is node_pb.")
    return book_of(manifest, part_id, arrays)


def load_basic_book(path: files.PathArg, part_id: int, arrays: ArrayKind) -> BasicPartitionBook:
    check_kind(arrays)
    with reading_output(path) as output:
        manifest = output.manifest
        check_integer("The part", part_id, 0, manifest.num_parts - 1)
        output.fetch(part_file(part, ORIG_IDS[kind]) for part in range(manifest.num_parts) for kind in KINDS)
        nodes, edges = (_owner_space(output.folder, manifest, kind) for kind in KINDS)
    return BasicPartitionBook._of(part_id, nodes, edges, arrays)


def _owner_space(folder: str, manifest: Manifest, kind: Kind) -> OwnerSpace:
    ranges, type_offsets = manifest.ranges[kind], offsets_of(manifest.input_counts(kind))
    owner = unowned(manifest.num_parts, type_offsets[-1])
    for part in range(manifest.num_parts):
        name = part_file(part, ORIG_IDS[kind])
        path = checked_path(folder, manifest, name)
        check_record(path, measure(path), manifest.files[name])
        input_ids, rows = array_file(path), ranges.local_offsets(part).tolist()
        for type_id in np.flatnonzero(ranges.counts[part]):
            for batch in input_ids.batches(_BATCH_ROWS, rows[type_id], rows[type_id + 1]):
                owner[type_offsets[type_id] :][batch] = part
    return OwnerSpace(kind, manifest.types(kind), ranges, type_offsets, owner)
