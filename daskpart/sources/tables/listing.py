"""Finds the files of a table among what its writer left there."""

import os
import posixpath
import re
from collections.abc import Sequence
from glob import has_magic
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from natsort import natsorted

from daskpart.errors import InputError
from daskpart.sources.tables.lake_tables import HIDDEN_MARKERS, create_marker_error, validate_plain_files
from daskpart.sources.text.streams import COMPRESSED_SUFFIXES
from daskpart.storage import files

_FORMAT_SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", ".txt", ".npy", ".snappy", ".gzip", ".dat", ".el")
_ASIDE = re.compile(r"\..*|.*\.(crc|md5|sha\d+)|.*\$folder\$|thumbs\.db", re.IGNORECASE)
# `license/` and `license.csv` are the tables of a node type.
_NOTES = re.compile(r"(?i:readme(\..*)?|licen[cs]e\.(md|rst|html))|LICEN[CS]E(\.txt)?")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Listed(NamedTuple):
    path: str
    partition: dict[str, str | None]  # From Hive's `name=value` folders.


def is_aside(name: str) -> bool:
    """Markers, checksums and notes. Hive folders and the default type's tables also start with an underscore."""
    is_marker = name.startswith("_") and "=" not in name and not re.match(r"_N($|\.|__)", name)
    return is_marker or bool(_ASIDE.fullmatch(name) or _NOTES.fullmatch(name))


def table_name(path: str) -> str:
    name = posixpath.basename(path)
    while (suffix := posixpath.splitext(name)[1]).lower() in (*_FORMAT_SUFFIXES, *COMPRESSED_SUFFIXES):
        name = name.removesuffix(suffix)
    return name


def tables_in(folder: str) -> dict[str, list[str]]:
    """The entries of a folder by name, without suffixes."""
    tables: dict[str, list[str]] = {}
    for name in sorted(files.list_names(folder)):
        if not is_aside(name):
            tables.setdefault(table_name(name), []).append(files.join(folder, name))
    return tables


def _walk(path: str) -> list[str]:
    if not files.is_dir(path):
        return [path]
    found = []
    for name in _names_under(path):
        *folders, last = name.split("/")
        aside = next((depth for depth, folder in enumerate(folders) if is_aside(folder)), None)
        if aside is not None and folders[aside] in HIDDEN_MARKERS:
            raise create_marker_error(files.join(path, *folders[:aside]), folders[aside])
        if aside is None and not is_aside(last):
            found.append(files.join(path, name))
    return found


def _names_under(folder: str) -> list[str]:
    """A local walk follows links, and keeps out of hidden folders, which may be large or unreadable."""
    if files.is_remote(folder):
        return list(files.listing(folder))
    names = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                names.append(entry.name)
            elif not is_aside(entry.name):
                names += [f"{entry.name}/{name}" for name in _names_under(entry.path)]
            elif entry.name in HIDDEN_MARKERS:
                names += [f"{entry.name}/{name}" for name in os.listdir(entry.path)]
    return names


def _partition(folder: str) -> dict[str, str | None]:
    pairs = (step.partition("=") for step in folder.split("/") if "=" in step)
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, _, value in pairs}


def _find_data_files(path: str) -> tuple[str, list[str]]:
    """Return the part of `path` that precedes any wildcard, and the data files that `path` selects."""
    if files.exists(path):
        root, data_paths = path, _walk(path)
        validate_plain_files(root, data_paths, is_single_file=data_paths == [path])
    elif has_magic(path):
        root = posixpath.dirname(re.split(r"[*?\[]", path)[0])
        matches = [match for match in files.expand_glob(path) if not any(map(is_aside, match[len(root) :].split("/")))]
        data_paths = list({file for match in matches for file in _walk(match)})
        # A directory that an unfinished job writes to may have no match yet.
        patterns = [files.join(directory, "*") for directory in files.expand_glob(posixpath.dirname(path))]
        validate_plain_files(root, [*data_paths, *patterns], is_single_file=False)
    else:
        raise InputError(f"{path} does not exist.")
    if not data_paths:
        raise InputError(f"{path} has no data files.")
    return root, natsorted(sorted(data_paths))


def list_table(paths: str | Sequence[str]) -> list[Listed]:
    """List one table's files. Each of `paths` is a file, a directory or a glob. `part.2` comes before `part.10`.

    A file that several of `paths` select is listed once. A Hive key is a column if it follows the root of some path,
    or if all files have it after the paths' common root.
    """
    groups = list(map(_find_data_files, [paths] if isinstance(paths, str) else paths))
    segments = zip(*(root.split("/") for root, _ in groups), strict=False)
    common_root = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, segments))
    entries = [(root, path, posixpath.dirname(path)) for root, data_paths in groups for path in data_paths]
    keys = set.intersection(*(set(_partition(directory[len(common_root) :])) for _, _, directory in entries))
    keys.update(key for root, _, directory in entries for key in _partition(directory[len(root) :]))
    directories = {path: directory for _, path, directory in entries}
    return [
        Listed(path, {key: value for key, value in _partition(directory[len(common_root) :]).items() if key in keys})
        for path, directory in directories.items()
    ]
