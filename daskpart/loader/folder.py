"""Reading several files of an output as one consistent whole."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from daskpart.errors import DamagedOutputError, DaskpartError, InputError
from daskpart.loader.local_copy import LocalCopy, local_copy
from daskpart.storage import files
from daskpart.storage.layout import require_native
from daskpart.storage.manifest import MANIFEST, Manifest, manifest_content, parse_manifest, part_file, read_manifest


@dataclass(frozen=True)
class OpenOutput:
    path: str
    manifest: Manifest
    version: object  # Of the manifest when it was read: its inode and mtime, or its content if `path` is remote.
    copy: LocalCopy | None = None  # If `path` is remote.

    @property
    def folder(self) -> str:
        """On a local disk. It has the manifest, and what has been fetched."""
        return self.path if self.copy is None else self.copy.folder

    @cached_property
    def _files_by_directory(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.manifest.files:
            names[name[: name.find("/") + 1]].append(name)
        return names

    def list_part_files(self, part_ids: Iterable[int]) -> Iterator[str]:
        return (name for part_id in set(part_ids) for name in self._files_by_directory[part_file(part_id, "")])

    def fetch(self, names: Iterable[str]) -> None:
        if self.copy is not None:
            self.copy.fetch(self.manifest, names)

    def fetch_parts(self, part_ids: Iterable[int]) -> None:
        self.fetch(self.list_part_files(part_ids))

    @contextmanager
    def detect_overwrite(self) -> Iterator[None]:
        """Raise on exit if the output has been replaced since it was opened, so that what was read may be a mix."""
        try:
            yield
        except DamagedOutputError:
            self._validate_version()
            raise
        if self.copy is None:  # Checksums already tie each fetched file to this manifest.
            self._validate_version()

    def _validate_version(self) -> None:
        get_version = _manifest_version if self.copy is None else _content_if_any
        if get_version(self.path) != self.version:
            raise DaskpartError(f"{self.path} was overwritten while it was being opened. Open it again.")


def open_output(path: files.PathArg) -> OpenOutput:
    """Read the manifest of the native output at `path`. Read its other files inside `detect_overwrite`."""
    location = files.resolve(path)
    if files.is_remote(location):
        content = manifest_content(location)
        require_native(manifest := parse_manifest(content, location), location)
        return OpenOutput(location, manifest, content, local_copy(location, content))
    version = _manifest_version(location)
    require_native(manifest := read_manifest(location), location)
    return OpenOutput(location, manifest, version)


@contextmanager
def reading_output(path: files.PathArg) -> Iterator[OpenOutput]:
    """Raises at the end if the output was replaced in the meantime, and what was read may be a mix."""
    output = open_output(path)
    with output.detect_overwrite():
        yield output


def _manifest_version(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(files.join(folder, MANIFEST))
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _content_if_any(url: str) -> bytes | None:
    try:
        return manifest_content(url)
    except InputError:
        return None
