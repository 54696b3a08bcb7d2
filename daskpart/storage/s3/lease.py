"""A lock on S3: an object that is taken by a conditional write, and that its holder keeps writing again.

A killed holder's lease runs out. On the holder's own machine nobody waits for that: a local file, which it kept
locked, shows at once that it has died.
"""

import fcntl
import logging
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from daskpart.errors import StorageError
from daskpart.storage import fence, files
from daskpart.storage.locking import lock_file
from daskpart.storage.s3.client import RefusedError, client
from daskpart.storage.s3.reading import read_whole

RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 30.0
_TOKEN_BYTES = 16


class _Holder(NamedTuple):
    token: str
    version: str
    age_seconds: float  # By the server's clock.


def _holder(url: str) -> _Holder | None:
    try:
        content, response = read_whole(url)
    except FileNotFoundError:
        return None
    now = response["ResponseMetadata"]["HTTPHeaders"].get("date")
    age = (parsedate_to_datetime(now) - response["LastModified"]).total_seconds() if now else 0.0
    token = re.match(rb"[0-9a-f]*", content[: 2 * _TOKEN_BYTES])[0].decode()  # type: ignore[index]
    return _Holder(token, response["ETag"].strip('"'), age)


def _write(url: str, token: str, over: _Holder | None) -> bool:
    """Whether the lease was still as `over`, and is now ours."""
    condition = {"IfNoneMatch": "*"} if over is None else {"IfMatch": over.version}
    try:
        # The time makes each renewal a new version.
        client().call("put_object", url, Body=f"{token} {time.time_ns()}\n".encode(), **condition)
    except (RefusedError, FileNotFoundError) as error:
        if isinstance(error, RefusedError) and error.status not in (409, 412):
            raise
        # A write whose answer was lost is sent again, and then fails against itself.
        return (found := _holder(url)) is not None and found.token == token
    return True


def _life_sign(token: str) -> str:
    return os.path.join(tempfile.gettempdir(), f"daskpart-lease-{token}")


def _has_died_here(token: str) -> bool:
    """Raises BlockingIOError if the holder lives on this machine."""
    try:
        with open(_life_sign(token), "r+") as sign:
            if not lock_file(sign, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
    except FileNotFoundError, PermissionError:
        return False
    files.remove(_life_sign(token))
    return True


def _wait_for_expiry(url: str, holder: _Holder) -> _Holder | None:
    """None if it is given up meanwhile. Raises BlockingIOError once it is renewed."""
    expiry = time.monotonic() + EXPIRY_SECONDS - holder.age_seconds
    if RENEW_SECONDS < holder.age_seconds < EXPIRY_SECONDS:
        logging.getLogger("daskpart").warning("Waiting up to %.0f s for %s to run out.", EXPIRY_SECONDS, url)
    while time.monotonic() < expiry:
        time.sleep(RENEW_SECONDS / 10)
        if (found := _holder(url)) is None:
            return None
        if found.version != holder.version:
            raise BlockingIOError
    return holder


def _take(url: str, token: str) -> bool:
    """Returns whether it had a holder."""
    holder = _holder(url)
    if holder is not None and not _has_died_here(holder.token):
        holder = _wait_for_expiry(url, holder)
    if not _write(url, token, holder):
        raise BlockingIOError
    return holder is not None


def _keep(url: str, token: str, released: threading.Event) -> None:
    while not released.wait(RENEW_SECONDS):
        with suppress(StorageError):  # It may be back in time.
            holder = _holder(url)
            if holder is None or holder.token != token or not _write(url, token, holder):
                return


@contextmanager
def leased(url: str) -> Iterator[str]:
    """Yields the holder's token. Raises BlockingIOError if a living run has the lease."""
    token, released = os.urandom(_TOKEN_BYTES).hex(), threading.Event()
    keeper = threading.Thread(target=_keep, args=(url, token, released), name="daskpart-lease", daemon=True)
    with open(_life_sign(token), "x") as sign:
        try:
            lock_file(sign, fcntl.LOCK_EX)
            was_held = _take(url, token)
            keeper.start()
            try:
                time.sleep(1.5 * fence.TRUST_SECONDS * was_held)
                yield token
            finally:
                released.set()
                keeper.join()
                with suppress(StorageError):  # Then it runs out.
                    if (holder := _holder(url)) is not None and holder.token == token:
                        client().call("delete_object", url)
        finally:
            files.remove(sign.name)
