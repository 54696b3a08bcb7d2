"""Every listed file is there, with its size and checksum."""

from functools import partial

import numpy as np

from daskpart.errors import DamagedOutputError
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.grouping import task_groups
from daskpart.storage import files
from daskpart.storage.checksum import FileRecords, measure

_OPENING_BYTES = 64 << 10


def _check(folder: str, listed: FileRecords) -> None:
    for name, expected in listed.items():
        if files.leaves_folder(name):
            raise DamagedOutputError(f"The manifest lists {name!r}, which is outside {folder}.")
        path = files.join(folder, name)
        try:
            found = measure(path)
        except FileNotFoundError:
            raise DamagedOutputError(f"{path} is missing.") from None
        if found.size != expected.size:
            raise DamagedOutputError(f"{path} has {found.size:,} bytes, but the manifest says {expected.size:,}.")
        if found.crc32 != expected.crc32:
            raise DamagedOutputError(f"{path} does not match its checksum: its content has changed.")


def file_groups(records: FileRecords, plan: Plan) -> list[FileRecords]:
    """The files for each task."""
    listed = list(records.items())
    sizes = np.array([record.size + _OPENING_BYTES for _, record in listed], np.int64)
    return [dict(listed[g.start : g.stop]) for g in task_groups(sizes, plan)]


def check_files(job: Job, plan: Plan, folder: str, records: FileRecords) -> None:
    job.map("check checksums", partial(_check, folder), file_groups(records, plan), plan)
