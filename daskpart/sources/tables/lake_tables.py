"""Refuses files whose directory also holds replaced or uncommitted rows: lake tables and unfinished jobs."""

import os
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from daskpart.errors import InputError, StorageAccessError
from daskpart.storage import files

UNFINISHED_JOB_MARKER = "_temporary"


class _Marker(NamedTuple):
    """A subdirectory that identifies the layout of its parent, the table root."""

    reason: str
    data_pattern: str  # The paths of the table's data files, relative to its root.
    entry_pattern: str | None = None  # What one of the subdirectory's entries must match, if its name is not enough.


def _describe_lake_table(layout: str) -> str:
    return (
        f"it is {layout}, whose files also hold replaced or uncommitted rows. Read the table with its own engine, "
        "and export it as plain Parquet to a directory outside it"
    )


_COLUMNAR_FILE = r".*\.(parquet|orc|avro)"
_HIVE_FILE = r"([^/]*=[^/]*/)*[^/]+"
_MARKERS = {
    UNFINISHED_JOB_MARKER: _Marker(
        "the job that writes it has not finished. Wait for it, or write it again", f"{_HIVE_FILE}|_temporary/.*", ".*"
    ),
    "_spark_metadata": _Marker(_describe_lake_table("the output of a Spark Structured Streaming query"), _HIVE_FILE),
    "_delta_log": _Marker(_describe_lake_table("a Delta table"), _COLUMNAR_FILE),
    ".hoodie": _Marker(_describe_lake_table("a Hudi table"), _COLUMNAR_FILE),
    "metadata": _Marker(
        _describe_lake_table("an Iceberg table"),
        f"data/{_COLUMNAR_FILE}",
        r"(v\d+|\d+-.*)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text",
    ),
    "snapshot": _Marker(
        _describe_lake_table("a Paimon table"), rf"([^/]*=[^/]*/)*bucket-\d+/{_COLUMNAR_FILE}", r"snapshot-\d+"
    ),
}
HIDDEN_MARKERS = frozenset(name for name in _MARKERS if name.startswith(("_", ".")))


def create_marker_error(directory: str, marker_name: str) -> InputError:
    return InputError(f"{directory} has a subdirectory {marker_name}: {_MARKERS[marker_name].reason}.")


def _list_ancestors(path: str) -> list[str]:
    """Return the directories that contain `path`, up to the bucket or host."""
    scheme, separator, location = path.rpartition("://")
    return [f"{scheme}{separator}{parent}" for parent in PurePosixPath(location).parents if parent.name]


def _has_marker(directory: str, marker_name: str) -> bool:
    marker_path, entry_pattern = files.join(directory, marker_name), _MARKERS[marker_name].entry_pattern
    # Permission to read a table does not imply permission to list its ancestors.
    with suppress(PermissionError, StorageAccessError):
        if entry_pattern is None:
            return files.is_dir(marker_path)
        return any(re.fullmatch(entry_pattern, name) for name in files.list_names(marker_path))
    return False


def validate_plain_files(root: str, paths: Iterable[str], is_single_file: bool) -> None:
    """Raise InputError if a marker in any ancestor of `paths`, which are under `root`, claims one of them.

    A single file that the user names is complete, even beside an unfinished job.
    """
    if root.startswith(("http://", "https://")):  # HTTP has no directories.
        return
    samples = {(posixpath.dirname(path), posixpath.splitext(path)[1]): path for path in paths}.values()
    resolved = [] if files.is_remote(root) else map(os.path.realpath, samples)
    candidates: dict[str, set[str]] = {}
    for path in {*samples, *resolved}:
        for directory in _list_ancestors(path):
            relative_path = path[len(directory) + 1 :]
            names = {name for name, marker in _MARKERS.items() if re.fullmatch(marker.data_pattern, relative_path)}
            if is_single_file and not relative_path.startswith(UNFINISHED_JOB_MARKER):
                names.discard(UNFINISHED_JOB_MARKER)
            candidates.setdefault(directory, set()).update(names)

    def validate_directory(directory: str) -> None:
        names = candidates[directory]
        if names and directory.startswith(root + "/"):  # One request. The ancestors of `root` may be too large to list.
            names = names.intersection(files.list_names(directory))
        for name in sorted(names):
            if _has_marker(directory, name):
                raise create_marker_error(directory, name)

    files.each(validate_directory, sorted(candidates))
