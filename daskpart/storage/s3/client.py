"""Requests to S3: one client in a process, retries, and errors that name the cause and never a key."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any

import fsspec
from botocore import exceptions as boto
from s3fs import S3FileSystem
from s3fs.core import S3_RETRYABLE_ERRORS

from daskpart.errors import DaskpartError, StorageAccessError, StorageError
from daskpart.storage import fence
from daskpart.storage.pending import finish_uploads

_REQUESTS_AT_ONCE = 16  # For each caller.
_CONFIG = {"max_pool_connections": 128, "read_timeout": 60}
# After botocore's own retries. A store that has never answered gets none: its address is more likely wrong.
_RETRY_SECONDS = (0.1, 1, 4, 15)
_SETTINGS = ("ENDPOINT_URL", "ENDPOINT_URL_S3", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "PROFILE")
_UNREACHABLE = (boto.ConnectionError, ConnectionError, *S3_RETRYABLE_ERRORS)
_CHANGES = ("put_object", "copy_object", "complete_multipart_upload", "delete_object", "delete_objects")
_BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


class RefusedError(StorageError):
    """The store answered with an error."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def get_retry_delays() -> Iterator[float]:
    return iter(_RETRY_SECONDS)


def split(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


class Client:
    """Coroutines run on fsspec's loop, through `run` or `start`."""

    def __init__(self) -> None:
        config = _CONFIG | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        self.fs = S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=config)
        self.fs.retries = 1  # s3fs would send a body again without rewinding it.
        self._has_answered = False

    def start[Result](self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(work, self.fs.loop)

    def run[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    def run_each[Item, Result](self, work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
        finish_uploads()
        return self.run(each(work, items))

    def call(self, method: str, url: str, **arguments: Any) -> Any:
        finish_uploads()
        return self.run(self.request(method, url, **arguments))

    async def request(
        self, method: str, url: str, receive: Callable[[Any], Awaitable[Any]] | None = None, **arguments: Any
    ) -> Any:
        """The response, or what `receive` makes of it. A download that breaks off there starts again."""
        bucket, key = split(url)
        waits = get_retry_delays()
        while True:
            if method in _CHANGES:
                await self.check_fences(url)
            try:
                if hasattr(arguments.get("Body"), "seek"):
                    arguments["Body"].seek(0)
                # s3fs leaves out the key where a method takes none.
                response = await self.fs._call_s3(method, Bucket=bucket, Key=key, **arguments)
                self._has_answered = True
                return response if receive is None else await receive(response)
            except Exception as error:
                cause = error.__cause__ if isinstance(error.__cause__, boto.ClientError) else error
            if not (self._has_answered and _may_pass(cause) and (seconds := next(waits, 0))):
                # Raised out here, so that it does not carry the cause, which may quote the keys.
                raise self._explained(cause, url)
            await asyncio.sleep(seconds)

    async def check_fences(self, url: str) -> None:
        for own in fence.unchecked_fences(url):
            asked, holder = time.time(), b""
            with suppress(FileNotFoundError):
                holder, _ = await self.request("get_object", own.lease, receive_whole)
            if not holder.startswith(own.token.encode()):
                raise DaskpartError(f"Another daskpart run has taken over {own.folders[0]}, so this one has stopped.")
            own.trusted_until = asked + fence.TRUST_SECONDS

    def _explained(self, error: BaseException, url: str) -> Exception:
        if isinstance(error, boto.ClientError):
            return _refusal(error.response["Error"].get("Code", ""), _status(error), url)
        if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
            return StorageAccessError(
                f"There are no keys for {url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
                "for a public bucket, set FSSPEC_S3_ANON=true."
            )
        # A bare HTTPClientError is a request that could not be formed, as from a key that ends in a line break.
        if isinstance(error, _UNREACHABLE) and (self._has_answered or type(error) is not boto.HTTPClientError):
            endpoint = self.fs.s3.meta.endpoint_url.rpartition("@")[2]
            return StorageError(
                f"Cannot reach {endpoint} for {url} ({type(error).__name__}). Check the network and AWS_ENDPOINT_URL."
            )
        return StorageAccessError(f"Cannot use {url} ({type(error).__name__}). Check the URL and the AWS settings.")


async def receive_whole(response: Any) -> tuple[bytes, Any]:
    with closing(response["Body"]) as body:
        return await body.read(), response


def _status(error: boto.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, boto.ClientError):
        return _status(error) in (408, 429, 500, 502, 503, 504)
    return isinstance(error, _UNREACHABLE)


def _refusal(code: str, status: int, url: str) -> Exception:
    if code in ("NoSuchBucket", "InvalidBucketName"):
        return StorageAccessError(f"The bucket of {url} does not exist. Create it, or check AWS_ENDPOINT_URL.")
    if status == 404:
        return FileNotFoundError(f"{url} does not exist.")
    if status in (401, 403) or code in _BAD_KEYS:
        return StorageAccessError(f"Access to {url} was refused ({code}). Check the keys and what they permit.")
    return RefusedError(f"The object store failed on {url} ({code}, HTTP {status}).", status)


async def each[Item, Result](work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
    """Several at once. After a failure none starts, and those under way end before it is raised."""
    waiting, results, failures = enumerate(items), dict[int, Result](), list[Exception]()

    async def work_through() -> None:
        try:
            while not failures and (entry := next(waiting, None)):
                results[entry[0]] = await work(entry[1])
        except Exception as error:
            failures.append(error)

    await asyncio.gather(*(work_through() for _ in range(_REQUESTS_AT_ONCE)))
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(results))]


_clients: dict[Any, Client] = {}
_connecting = threading.Lock()


def client() -> Client:
    """A new one after a fork, which leaves the loop's thread behind, and after the settings have changed."""
    settings = os.getpid(), repr(fsspec.config.conf.get("s3")), *(os.environ.get(f"AWS_{name}") for name in _SETTINGS)
    if settings not in _clients:
        with _connecting:
            if settings not in _clients:
                _clients[settings] = Client()
    return _clients[settings]
