"""Small uploads that finish in the background, so that a task with a thousand files does not wait for each.

A thread's next request waits for them, and so does the end of its task: nobody can tell the difference.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

MAX_FILE_BYTES = 512 << 10
_MAX_FILES = 16


class _ThisThread(threading.local):
    uploads: dict[str, Future[Any]] | None = None  # By path, the oldest first.


_this_thread = _ThisThread()


@contextmanager
def uploading_behind() -> Iterator[None]:
    outer, _this_thread.uploads = _this_thread.uploads, {}
    try:
        yield
        finish_uploads()
    finally:
        uploads, _this_thread.uploads = _this_thread.uploads, outer
        if uploads:  # The task has failed, and its files may be about to be cleared away.
            wait(uploads.values())


def upload(path: str, start: Callable[[], Future[Any]]) -> None:
    """At once, unless `uploading_behind`."""
    if (uploads := _this_thread.uploads) is None:
        start().result()
        return
    while len(uploads) == _MAX_FILES or path in uploads:
        uploads.pop(next(iter(uploads))).result()
    uploads[path] = start()


def finish_uploads() -> None:
    while uploads := _this_thread.uploads:
        uploads.pop(next(iter(uploads))).result()
