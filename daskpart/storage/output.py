"""Replacing an output folder so that a reader never finds a mix, and nothing foreign is deleted.

An output is a set of files and an *index*, a JSON file that lists them. It is built whole in a staging folder
inside the output folder. Then the old index leaves, the old files follow, the new files move in, and the new
index comes last. No symlink inside the output folder is followed: one that is replaced is removed as a link.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from daskpart.errors import InputError
from daskpart.storage import files
from daskpart.storage.checksum import STAGING, FileRecords
from daskpart.storage.fence import Fence
from daskpart.storage.locking import locked
from daskpart.storage.stamps import WatchedInputs
from daskpart.version import __version__

_WORK = ".daskpart-unfinished"
# While this file is in the work folder, a swap has begun and must be finished.
_SWAP = "swap.json"
# Names the scratch folder of the run that the staged files belong to.
_RUN = "run.json"
# Flushes that wait together share one commit of the file system's journal.
_FLUSH_THREADS = 16


def listed_files(index: Any, path: str) -> list[str]:
    """The files that daskpart's index at `path` names, all inside its folder."""
    if not isinstance(index, dict) or "daskpart_version" not in index or not isinstance(index.get("files"), dict):
        raise InputError(f"{path} was not written by daskpart. Choose another folder, or move that file away.")
    for name in index["files"]:
        if files.leaves_folder(name):
            raise InputError(f"{path} lists {name!r}, which is outside its folder.")
    return list(index["files"])


def flush_files(paths: list[str]) -> None:
    local = [path for path in paths if not files.is_remote(path)]
    for path in local:
        files.start_flush_if_small(path)
    shares = [local[first::_FLUSH_THREADS] for first in range(min(len(local), _FLUSH_THREADS))]
    with ThreadPoolExecutor(_FLUSH_THREADS) as pool:
        list(pool.map(lambda share: list(map(files.flush_to_disk, share)), shares))


class OutputFolder:
    """`fingerprint` names the job, if it can be resumed. The job clears `staging` of what it cannot use."""

    def __init__(self, path: str, index_name: str, overwrite: bool, fingerprint: str | None) -> None:
        self.path, self.overwrite, self.fingerprint = path, overwrite, fingerprint
        self.inputs = WatchedInputs([])
        self.work = files.join(path, _WORK)
        self.staging = files.join(self.work, STAGING)
        self._index_name = index_name
        self._swap_path = files.join(self.work, _SWAP)
        self.is_finished = False  # It may be so from the start, if this job's last run was killed in its swap.
        self.keeps_staging = False  # For a later run to continue from.
        self.fence: Fence | None = None

    def commit(self, index: Mapping[str, Any], records: FileRecords) -> None:
        """Put the staged files in place. The last of `records` may be another reader's index: it moves in last."""
        self.inputs.check()
        listing = {name: record._asdict() for name, record in records.items()}
        content = {**index, "daskpart_version": __version__, "files": listing}
        files.write_json(files.join(self.staging, self._index_name), content)
        old, new = self._present_files(), [*records, self._index_name]
        self._refuse_collisions(set(new) - set(old))
        self._flush(self.staging, new)
        files.write_json(self._swap_path, {"remove": old, "add": new, "fingerprint": self.fingerprint})
        self._flush(self.work, [_SWAP])
        self._swap(old, new)
        self.is_finished = True

    def note_scratch(self, scratch: str) -> None:
        if self.fence is not None:
            self.fence.folders += (scratch,)
        files.write_json(files.join(self.work, _RUN), scratch)

    def earlier_scratch(self) -> str | None:
        """That of a run which did not end."""
        with suppress(FileNotFoundError, InputError):
            return str(files.read_json(files.join(self.work, _RUN)))
        return None

    def claim(self, name: str) -> None:
        """Refuse now, rather than at `commit`, if somebody else's file has this name."""
        self._refuse_collisions({name} - set(self._present_files()))

    def _present_files(self) -> list[str]:
        path = files.join(self.path, self._index_name)
        return [*listed_files(files.read_json(path), path), self._index_name] if files.exists(path) else []

    def _refuse_collisions(self, names: set[str]) -> None:
        for name in sorted(self._in_the_way(names))[:1]:
            raise InputError(
                f"{files.join(self.path, name)} is in the way and was not written by daskpart. "
                "Move it, or choose another folder."
            )

    def _in_the_way(self, names: set[str]) -> set[str]:
        """Anything under one of these names, and files where their folders should be."""
        folders = set(_folders_of(list(names)))
        if files.is_remote(self.path):  # One listing, rather than requests for each name.
            found = list(files.listing(self.path))
            return (names | folders).intersection(found) | names.intersection(_folders_of(found))
        symlinks, present = self._find_symlinks(list(names)), set(files.list_names(self.path))
        candidates = (name for name in names | folders if name.partition("/")[0] in present)
        paths = {name: files.join(self.path, name) for name in candidates if not _is_within(name, symlinks)}
        return {name for name, at in paths.items() if files.exists(at) and (name in names or not files.is_dir(at))}

    def _find_symlinks(self, names: list[str]) -> set[str]:
        """Return the symlinks among `names` and their ancestors, without following any."""
        symlinks: set[str] = set()
        top_level_names = set() if files.is_remote(self.path) else set(files.list_names(self.path))
        names = [name for name in names if name.partition("/")[0] in top_level_names]
        for name in [*reversed(_folders_of(names)), *names]:
            if not _is_within(name, symlinks) and files.is_symlink(files.join(self.path, name)):
                symlinks.add(name)
        return symlinks

    def _swap(self, old: list[str], new: list[str]) -> None:
        """Safe to repeat from any point: a new file that is no longer staged is already in place."""
        staged = files.listing(self.staging)
        in_place = set(new) - staged.keys()
        symlinks = self._find_symlinks([*old, *new])
        for names in reversed(_steps(old)):
            stale_names = (name for name in names if name not in in_place and not _is_within(name, symlinks))
            files.remove_all([files.join(self.path, name) for name in stale_names])
            if self._index_name in names:
                files.remove_symlinks(files.join(self.path, self._index_name))
                files.flush_to_disk(self.path)
        files.remove_all([files.join(self.path, name) for name in symlinks])
        for folder in _folders_of(old):
            files.remove_if_empty(files.join(self.path, folder))
        for names in _steps(new):
            if self._index_name in names:
                self._flush(self.path, _folders_of(new))
            files.move_all(self.staging, self.path, {name: staged[name].size for name in names if name in staged})
        files.flush_to_disk(self.path)

    def _is_empty(self) -> bool:
        # Some object stores go on naming a folder for a while after its last file has gone.
        names = files.listing(self.path) if files.is_remote(self.path) else files.list_names(self.path)
        return all(name.startswith(".daskpart-") for name in names)  # The lock, our work, and perhaps scratch.

    @staticmethod
    def _flush(root: str, names: list[str]) -> None:
        flush_files([files.join(root, name) for name in ["", *names]])

    def _prepare(self) -> None:
        files.remove_symlinks(self.work)
        if files.exists(self._swap_path):
            swap = files.read_json(self._swap_path)
            files.abort_uploads(self.path, swap["add"])
            self._swap(swap["remove"], swap["add"])
            is_whole = files.listing(self.path).keys() >= set(swap["add"])
            self.is_finished = is_whole and self.fingerprint is not None and swap["fingerprint"] == self.fingerprint
            if self.is_finished:
                return
            files.remove(self._swap_path)
        # A wrong call must not cost an earlier run its finished work.
        self.keeps_staging = self.earlier_scratch() is not None
        if not self.overwrite and not self._is_empty():
            raise InputError(f"{self.path} is not empty. Pass --overwrite, or choose another folder.")
        self._present_files()
        files.make_dirs(self.staging)

    def _clean_up(self) -> None:
        if self.is_finished or not (self.keeps_staging or files.exists(self._swap_path)):
            files.remove_tree(self.work)


def _is_within(name: str, entries: set[str]) -> bool:
    """Return whether `name` or one of its ancestors is in `entries`."""
    return bool(entries) and not entries.isdisjoint([name, *_folders_of([name])])


def _steps(names: list[str]) -> list[list[str]]:
    """Most files move together, in any order. The last two are those by which readers find the others."""
    return [names[:-2], names[-2:-1], names[-1:]]


def _folders_of(names: list[str]) -> list[str]:
    """Every folder on the way to these files, the deepest first."""
    folders = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    return sorted(folders, reverse=True)


@contextmanager
def staged_output(
    path: files.PathArg, index_name: str, overwrite: bool, fingerprint: str | None = None
) -> Iterator[OutputFolder]:
    """Claim a folder. Write into its `staging`, then `commit`; without that, the folder stays as it was."""
    output = OutputFolder(files.resolve(path), index_name, overwrite, fingerprint)
    existed = files.exists(output.path)
    try:
        files.make_dirs(output.path)
    except (OSError, NotImplementedError) as error:
        reason = getattr(error, "strerror", None) or repr(error)
        raise InputError(f"Cannot use {output.path} as an output folder: {reason}.") from error
    try:
        with locked(output.path) as output.fence:
            try:
                output._prepare()
                yield output
            finally:
                output._clean_up()
    finally:
        if not existed:
            files.remove_if_empty(output.path)
