"""Finished steps, recorded in scratch so that the same command can continue after a kill.

A step has a folder, inside that of the step around it. Its record holds its result and a stamp of each file that
the result rests on, and counts only while all those files are unchanged. When a step finishes, its record takes
the place of those inside it.
"""

import posixpath
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import psutil

from daskpart.errors import InputError
from daskpart.runtime.progress import Progress
from daskpart.storage import files
from daskpart.storage.npy import publish_together
from daskpart.storage.output import flush_files
from daskpart.storage.plain import NotPlainError, from_plain, to_plain
from daskpart.storage.stamps import NoStampError, stamps_under

_RECORD, _ARRAYS = "finished.json", "finished.arrays"
# A power cut can leave a file its stamp but not its bytes. So a step that cost more than this is flushed to disk,
# and a cheaper one counts only until the machine restarts.
FLUSH_SECONDS = 60.0


class _Record(NamedTuple):
    fingerprint: str
    boot: str | None  # None once its files are on disk.
    seconds: float
    stage_seconds: dict[str, float]
    warnings: list[str]
    stamps: dict[str, str]
    result: Any


@dataclass
class _Step:
    folder: str
    names: Counter[str] = field(default_factory=Counter)
    freed: list[str] = field(default_factory=list)  # Folders that must last until this step is recorded.


def _this_boot() -> str:
    return f"{socket.gethostname()} {psutil.boot_time()}"


def _is_under(path: str, folders: Iterable[str]) -> bool:
    return path.startswith(tuple(folder + "/" for folder in folders))


class Journal:
    """Hands out scratch folders. Without a `fingerprint` it records nothing."""

    def __init__(self, scratch: str, fingerprint: str | None, progress: Progress) -> None:
        self._scratch, self._fingerprint, self.progress = scratch, fingerprint, progress
        self._records: dict[str, _Record] = {}  # By the step's folder.
        self._open_steps = [_Step(scratch)]
        self._reused_seconds = 0.0

    @property
    def finished_seconds(self) -> float:
        """What the work on record took."""
        return sum(record.seconds for record in self._records.values())

    def recover(self, staging: str) -> None:
        """Adopt the records that still hold, and delete every file of scratch and `staging` that none rests on."""
        try:
            found = stamps_under(self._scratch) | stamps_under(staging)
        except NoStampError:
            self._fingerprint, found = None, {}
        for folder in sorted(posixpath.dirname(path) for path in found if posixpath.basename(path) == _RECORD):
            if not _is_under(folder, self._records) and (record := self._valid_record(folder, found)) is not None:
                self._records[folder] = record
        needed = {path for step, own in self._records.items() for path in (*own.stamps, files.join(step, _RECORD))}
        for root in (self._scratch, staging):
            if not any(_is_under(path, [root]) for path in needed):
                files.remove_tree(root)
            else:
                files.abort_uploads(root)
                files.remove_all([path for path in found.keys() - needed if _is_under(path, [root])])
            files.make_dirs(root)

    def seconds_of_other_jobs(self, scratch: str) -> float:
        """What the work took that is on record in `scratch` under another fingerprint."""
        paths = (files.join(scratch, name) for name in files.listing(scratch) if posixpath.basename(name) == _RECORD)
        records = filter(None, map(_read_record, paths))
        return sum(record.seconds for record in records if record.fingerprint != self._fingerprint)

    def _valid_record(self, folder: str, found: dict[str, str]) -> _Record | None:
        if (record := _read_record(files.join(folder, _RECORD))) is None:
            return None
        is_current = record.fingerprint == self._fingerprint and record.boot in (None, _this_boot())
        return record if is_current and record.stamps.items() <= found.items() else None

    def folder(self, name: str) -> str:
        """The same in every run that gets here, whichever earlier steps it could skip."""
        step = self._open_steps[-1]
        step.names[name] += 1
        return files.join(step.folder, f"{name}-{step.names[name]}")

    def free(self, folder: str) -> None:
        """What a record rests on stays until the present step's record replaces it."""
        if len(self._open_steps) > 1 and any(_is_under(path, [folder]) for path in self._claimed(self._records)):
            self._open_steps[-1].freed.append(folder)
        else:
            files.remove_tree(folder)

    def once[Result](self, name: str, work: Callable[[], Result], into: str | None) -> Result:
        if self._fingerprint is None:
            return work()
        step = _Step(self.folder(name.replace(" ", "-")))
        if step.folder in self._records:
            return self._reuse(name, step.folder)
        start = self._clock()
        earlier_stages, earlier_warnings = dict(self.progress.seconds), len(self.progress.warnings)
        self._open_steps.append(step)
        result = work()
        self._open_steps.pop()
        stages = {k: v - earlier_stages.get(k, 0) for k, v in self.progress.seconds.items()}
        draft = _Record(
            self._fingerprint,
            _this_boot(),
            self._clock() - start,
            {stage: seconds for stage, seconds in stages.items() if seconds or stage not in earlier_stages},
            self.progress.warnings[earlier_warnings:],
            {},
            result,
        )
        self._record(step, draft, into)
        return result

    def _clock(self) -> float:
        """Runs on by what a reused step once took."""
        return time.perf_counter() + self._reused_seconds

    def _reuse(self, name: str, folder: str) -> Any:
        record = self._records[folder]
        self.progress.say(f"{name}: kept from an earlier run")
        self._reused_seconds += record.seconds
        for stage, seconds in record.stage_seconds.items():
            self.progress.add_seconds(stage, seconds)
        for warning in record.warnings:
            self.progress.warn(warning)
        return _load_result(*record.result)

    def _record(self, step: _Step, draft: _Record, into: str | None) -> None:
        inner = {folder for folder in self._records if _is_under(folder, [step.folder])}
        replaced = {files.join(folder, name) for folder in inner for name in (_RECORD, _ARRAYS)}
        try:
            record = draft._replace(result=_save_result(draft.result, files.join(step.folder, _ARRAYS)))
            found = stamps_under(step.folder) | ({} if into is None else stamps_under(into))
        except NotPlainError, NoStampError:
            pass  # A later run does this step again.
        else:
            others = self._claimed(self._records.keys() - inner) | replaced
            own = {path: found[path] for path in found.keys() - others if not _is_under(path, step.freed)}
            self._records[step.folder] = _publish(step.folder, record._replace(stamps=own))
        for folder in inner:
            del self._records[folder]
        files.remove_all(sorted(replaced))
        for folder in step.freed:
            files.remove_tree(folder)

    def _claimed(self, steps: Iterable[str]) -> set[str]:
        return {path for folder in steps for path in self._records[folder].stamps}


def _read_record(path: str) -> _Record | None:
    try:
        return _Record(*files.read_json(path))
    except InputError, TypeError:  # Torn by a power cut.
        return None


def _save_result(result: Any, path: str) -> Any:
    """The result, with a number for each array, and where those arrays are."""
    arrays: list[np.ndarray] = []

    def number(array: np.ndarray) -> int:
        arrays.append(array)
        return len(arrays) - 1

    return to_plain(result, number), to_plain(publish_together(path, arrays) if arrays else [], number)


def _load_result(plain: Any, places: Any) -> Any:
    array_files = from_plain(places, np.array)
    return from_plain(plain, lambda number: array_files[number].read())


def _publish(folder: str, record: _Record) -> _Record:
    local = [path for path in record.stamps if not files.is_remote(path)]
    if record.seconds > FLUSH_SECONDS or not local:
        flush_files(local)
        record = record._replace(boot=None)
    files.write_json(files.join(folder, _RECORD), record)
    if record.seconds > FLUSH_SECONDS:
        flush_files([files.join(folder, _RECORD), folder])
    return record._replace(result=None)
