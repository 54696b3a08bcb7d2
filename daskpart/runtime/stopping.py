"""Lets long tasks end early once their stage has failed or was interrupted."""

import threading
from concurrent.futures import CancelledError

_this_thread = threading.local()


def watch(stop: threading.Event | None) -> None:
    _this_thread.stop = stop


def stop_if_asked() -> None:
    """Call between the batches or rounds of a task."""
    if getattr(_this_thread, "stop", None) is not None and _this_thread.stop.is_set():
        raise CancelledError
