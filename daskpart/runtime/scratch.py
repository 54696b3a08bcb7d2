"""Where a job's scratch folder is, and when it goes."""

import errno
import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b

from daskpart.errors import DaskpartError, InputError, StorageError
from daskpart.runtime.journal import FLUSH_SECONDS, Journal
from daskpart.runtime.options import RunOptions
from daskpart.storage import files
from daskpart.storage.locking import lock_scratch
from daskpart.storage.output import OutputFolder
from daskpart.storage.ownership import (
    HIDDEN_PREFIX,
    add_owner_suffix,
    has_owner,
    manage_directory,
    remove_abandoned_directories,
)
from daskpart.storage.stamps import InputChangedError, WatchedInputs

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_SCRATCH_PREFIX = f"{HIDDEN_PREFIX}scratch-"
_KEY_BYTES = 6


def get_scratch_key(scratch: str) -> str:
    """Return the start of the name of `scratch`, which all runs on one output share."""
    return posixpath.basename(scratch)[: len(_SCRATCH_PREFIX) + 2 * _KEY_BYTES]


def scratch_folder(options: RunOptions, near: OutputFolder | str | None) -> str:
    """A resumable job gets the same name each time. Any other's name has an owner, so that later runs remove it."""
    is_locked, path = (True, near.path) if isinstance(near, OutputFolder) else (False, near)
    unique = os.urandom(16).hex()
    if path is not None and is_locked:
        unique = path if files.is_remote(path) else os.path.realpath(path)
    name = _SCRATCH_PREFIX + blake2b(os.fsencode(unique), digest_size=_KEY_BYTES).hexdigest()
    if not isinstance(near, OutputFolder) or near.fingerprint is None:
        name = add_owner_suffix(name)
    if options.scratch is not None:
        return files.join(files.resolve(options.scratch), name)
    if path is not None:
        beside = posixpath.dirname(path)
        if files.is_remote(path):
            return files.join(beside if files.is_remote(beside) else path, name)
        for folder in (beside, path) if is_locked else (beside,):
            if os.access(folder, os.W_OK):
                return files.join(folder, name)
    return files.join(tempfile.gettempdir(), name)


def _give_up_other_work(earlier: str, output: OutputFolder, journal: Journal) -> None:
    """A slip in the command must not cost hours."""
    if (seconds := journal.seconds_of_other_jobs(earlier)) > FLUSH_SECONDS and not output.overwrite:
        raise InputError(
            f"{output.path} holds {seconds / 60:,.0f} minutes of an unfinished run with other input, options or "
            "daskpart. Repeat that command to continue it, or pass --overwrite to start again."
        )
    if seconds:
        journal.progress.warn("The input or options differ from those of the unfinished run, so its work is dropped.")


def _open(scratch: str, output: OutputFolder | None, journal: Journal) -> None:
    earlier = (output and output.earlier_scratch()) or scratch
    parent_directories = {posixpath.dirname(scratch), posixpath.dirname(earlier)}
    with suppress(FileNotFoundError):  # A read-only container may have no temporary directory.
        parent_directories.add(tempfile.gettempdir())
    for directory in parent_directories:
        remove_abandoned_directories(directory)
    try:
        files.remove_symlinks(scratch)
        files.make_dirs(scratch)
        with lock_scratch(scratch):  # Not held yet: recovery deletes the lock file.
            pass
    except OSError as error:
        if error.errno in _DISK_FULL:
            raise
        raise InputError(f"Cannot use {scratch} for scratch: {error.strerror}. Set --scratch.") from error
    if output is not None and not output.is_finished:
        if output.keeps_staging:
            _give_up_other_work(earlier, output, journal)
        if earlier != scratch and get_scratch_key(earlier) == get_scratch_key(scratch):
            files.remove_tree(earlier)
        journal.recover(output.staging)
        output.note_scratch(scratch)


@contextmanager
def _validate_inputs(inputs: WatchedInputs, output: OutputFolder | None) -> Iterator[None]:
    """Raise InputChangedError in place of any error that a changed input caused. An output checks at its commit."""
    try:
        yield
    except Exception:
        if output is None or not output.is_finished:
            with suppress(OSError, StorageError):  # The storage may be what failed.
                inputs.check()
        raise
    if output is None:
        inputs.check()


@contextmanager
def kept_for_rerun(
    scratch: str, output: OutputFolder | None, journal: Journal, inputs: WatchedInputs
) -> Iterator[None]:
    """Scratch is removed at the end, unless the job fails with finished work that the same command can use.

    Bad input has to change before a rerun, so after an `InputError` only costly or earlier work is kept.
    """
    with ExitStack() as cleanup:
        if has_owner(scratch):
            cleanup.enter_context(manage_directory(scratch))
        try:
            _open(scratch, output, journal)
        except OSError as error:
            raise _explained(error, scratch, output, False)  # noqa: B904
        is_resumed = journal.finished_seconds > 0
        try:
            with lock_scratch(scratch), _validate_inputs(inputs, output):
                if not has_owner(scratch):
                    cleanup.callback(files.remove_tree, scratch)
                yield
        except BaseException as error:
            min_seconds = FLUSH_SECONDS if isinstance(error, InputError) and not is_resumed else 0
            is_reusable = journal.finished_seconds > min_seconds and not isinstance(error, InputChangedError)
            is_kept = output is not None and not output.is_finished and is_reusable
            if output is not None:
                output.keeps_staging = is_kept
            if is_kept:
                cleanup.pop_all()
            raise _explained(error, scratch, output, is_kept)  # noqa: B904


def _explained(error: BaseException, scratch: str, output: OutputFolder | None, is_kept: bool) -> BaseException:
    if isinstance(error, OSError) and error.errno in _DISK_FULL:
        cause, other = error, "" if output is None else f" or for the output {output.path}"
        error = DaskpartError(
            f"The disk is full, for scratch in {posixpath.dirname(scratch)}{other}. Make room: --dry-run says how much."
        )
        error.__cause__ = cause
    if output is not None and is_kept:
        error.add_note(
            "Finished stages are kept: run the same command to continue. "
            f"To give up, delete {scratch} and {output.work}."
        )
    elif isinstance(error, KeyboardInterrupt | SystemExit):
        error.add_note("Nothing was kept: the same command starts from the beginning.")
    return error
