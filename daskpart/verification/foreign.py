"""A foreign output holds exactly the source graph.

The owners are read back from the original-ID maps, the source is written again with them and with the recorded
options, and the files are compared byte for byte.
"""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from daskpart.assignment.result import Assignment
from daskpart.errors import DamagedOutputError, InputError
from daskpart.formats.convert import recover_options, write_parts
from daskpart.parts.checksums import file_groups
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.checksum import FileRecords
from daskpart.storage.manifest import KINDS
from daskpart.verification.original_ids import stored_owners
from daskpart.verification.stored import StoredOutput
from daskpart.verification.trainers import stored_trainers

_READ_BYTES = 1 << 20


def check_foreign(job: Job, output: StoredOutput, graph: DenseGraph, source_folder: str | None) -> None:
    manifest, folder, plan = output.manifest, job.folder("expected"), job.plan(Needs())
    for kind in KINDS:
        found = dict(zip(manifest.types(kind), manifest.ranges[kind].counts.sum(axis=0).tolist(), strict=True))
        expected = dict(zip(graph.types(kind), graph.counts(kind), strict=True))
        if list(found.items()) != list(expected.items()):
            raise DamagedOutputError(f"The {kind} counts are {found} in {output.folder}, but {expected} in the source.")
    assignment = _stored_assignment(output, plan, graph)
    try:
        rebuilt = write_parts(job, graph, assignment, recover_options(manifest, graph), source_folder, folder)
    except InputError as error:
        raise DamagedOutputError(f"The source does not give {output.folder}: {error}") from error
    for name in sorted(rebuilt.files.keys() ^ manifest.files.keys())[:1]:
        problem = "has" if name in manifest.files else "lacks"
        raise DamagedOutputError(f"{output.folder} {problem} {name}, unlike what the source gives.")
    job.map("compare files", partial(_compare, output, folder), file_groups(rebuilt.files, plan), plan)
    job.free(folder)


def _stored_assignment(output: StoredOutput, plan: Plan, graph: DenseGraph) -> Assignment:
    """If the maps miss a node, the comparison finds them wrong."""
    manifest, owner = output.manifest, stored_owners(output, plan)
    recorded = manifest.options["assignment"]
    trainer = stored_trainers(output, plan) if manifest.trainers_per_part > 1 else None
    return Assignment(graph.ntypes, graph.num_nodes, manifest.num_parts, owner, recorded, trainer=trainer)


def _compare(output: StoredOutput, expected_folder: str, records: FileRecords) -> None:
    for name in records:
        path = files.join(output.folder, name)
        with files.open_read(path) as found, files.open_read(files.join(expected_folder, name)) as expected:
            # Without raw IDs of our own, a Parquet file is a plain copy of one of GSProcessing's.
            compare = _first_other_group if name.endswith(".parquet") and output.manifest.raw_ids else _first_other_byte
            if (where := compare(found, expected)) is not None:
                raise DamagedOutputError(f"{path} differs from what the source gives, first at {where}.")


def _first_other_byte(found: BinaryIO, expected: BinaryIO) -> str | None:
    position = 0
    while (ours := found.read(_READ_BYTES)) == (theirs := expected.read(_READ_BYTES)):
        if not ours:
            return None
        position += len(ours)
    same = next(i for i, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
    return f"byte {position + same:,}"


def _read_row_groups(file: BinaryIO) -> Iterator[pa.Table]:
    """Arrow's threads can deadlock at interpreter exit over a Python file object, so they are not used."""
    reader = pq.ParquetFile(file, pre_buffer=False)
    return (reader.read_row_group(index, use_threads=False) for index in range(reader.num_row_groups))


def _first_other_group(found: BinaryIO, expected: BinaryIO) -> str | None:
    """By content, because a Parquet file names the version of the library that wrote it."""
    sides = map(_read_row_groups, (found, expected))
    return next((f"row group {g}" for g, (ours, theirs) in enumerate(zip_longest(*sides)) if ours != theirs), None)
