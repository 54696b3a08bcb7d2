"""Files and folders on S3."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

from daskpart.errors import StorageAccessError, StorageError
from daskpart.storage.s3 import reading
from daskpart.storage.s3.client import RefusedError, client, get_retry_delays, split
from daskpart.storage.s3.writing import ObjectWriter, abort_upload, copy_object
from daskpart.storage.stores import FileInfo, Range, Store

_MAX_DELETES = 1000  # In one request.
_TRANSIENT_ERROR_CODES = ("InternalError", "ServiceUnavailable", "SlowDown", "RequestTimeout", "OperationAborted")


def _prefix(folder: str) -> str:
    key = split(folder)[1].rstrip("/")
    return key and key + "/"


def _pages(folder: str, name_prefix: str = "", **arguments: Any) -> Iterator[Any]:
    while True:
        yield (page := client().call("list_objects_v2", folder, Prefix=_prefix(folder) + name_prefix, **arguments))
        if not page.get("IsTruncated"):
            return
        arguments["ContinuationToken"] = page["NextContinuationToken"]


def _objects(folder: str, **arguments: Any) -> Iterator[tuple[str, FileInfo]]:
    """With the empty objects, ending in a slash, by which some tools mark a folder."""
    for page in _pages(folder, **arguments):
        for entry in page.get("Contents", []):
            yield entry["Key"].removeprefix(_prefix(folder)), FileInfo(entry["Size"], entry["ETag"].strip('"'))


class S3Store(Store):
    def __init__(self) -> None:
        super().__init__(client().fs)

    def stat(self, path: str) -> FileInfo:
        response = client().call("head_object", path)
        return FileInfo(response["ContentLength"], response["ETag"].strip('"'))

    def exists(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            if split(path)[1] and self.stat(path):
                return True
        return self.is_dir(path)

    def is_dir(self, path: str) -> bool:
        return next(_objects(path, MaxKeys=1), None) is not None or not _prefix(path)

    def list_names(self, directory: str, prefix: str) -> list[str]:
        keys = [
            key
            for page in _pages(directory, prefix, Delimiter="/")
            for group, field in (("Contents", "Key"), ("CommonPrefixes", "Prefix"))
            for key in (entry[field] for entry in page.get(group, []))
        ]
        return sorted({key.removeprefix(_prefix(directory)).rstrip("/") for key in keys} - {""})

    def listing(self, folder: str) -> dict[str, FileInfo]:
        return {name: info for name, info in _objects(folder) if name and not name.endswith("/")}

    def make_dirs(self, folder: str) -> None:
        """There is nothing to make. This finds a missing bucket, which some servers would create on a write."""
        self.is_dir(folder)

    def move(self, source: str, target: str) -> None:
        client().run(copy_object(source, target, self.stat(source).size))
        self.remove_all([source])

    def move_all(self, source: str, target: str, sizes: Mapping[str, int]) -> None:
        client().run_each(lambda name: copy_object(f"{source}/{name}", f"{target}/{name}", sizes[name]), sizes)
        self.remove_all([f"{source}/{name}" for name in sizes])

    def remove_all(self, paths: Sequence[str]) -> None:
        batches = []
        for _, group in groupby(paths, lambda path: split(path)[0]):
            own = list(group)
            batches += [own[start : start + _MAX_DELETES] for start in range(0, len(own), _MAX_DELETES)]
        client().run_each(_delete, batches)

    def remove_tree(self, folder: str) -> None:
        self.remove_all([f"{folder.rstrip('/')}/{name}" for name, _ in _objects(folder)])
        self.abort_uploads(folder)

    def abort_uploads(self, folder: str, names: Iterable[str] | None = None) -> None:
        client().run(client().check_fences(folder + "/"))
        wanted = None if names is None else {_prefix(folder) + name for name in names}
        root, after = f"s3://{split(folder)[0]}", dict[str, str]()
        with suppress(StorageAccessError, RefusedError):  # Listing them is a permission of its own.
            while True:
                page = client().call("list_multipart_uploads", folder, Prefix=_prefix(folder), **after)
                uploads = [own for own in page.get("Uploads", []) if wanted is None or own["Key"] in wanted]
                client().run_each(lambda own: abort_upload(f"{root}/{own['Key']}", own["UploadId"]), uploads)
                if not page.get("IsTruncated"):
                    return
                after = {name: page.get(f"Next{name}", "") for name in ("KeyMarker", "UploadIdMarker")}

    def open_read(self, path: str) -> Any:
        return reading.ObjectReader(path)

    def read_ranges(self, ranges: Sequence[Range]) -> None:
        reading.read_ranges(ranges)

    @contextmanager
    def publish(self, path: str) -> Iterator[Any]:
        writer = ObjectWriter(path)
        try:
            yield writer
            writer.commit()
        except BaseException:
            writer.abort()
            raise


async def _delete(paths: list[str]) -> None:
    if len(paths) == 1:
        with suppress(FileNotFoundError):
            await client().request("delete_object", paths[0])
        return
    keys, retry_delays = [split(path)[1] for path in paths], get_retry_delays()
    while True:
        batch = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        # The response has status 200 even if some keys failed.
        response = await client().request("delete_objects", paths[0], Delete=batch)
        error_codes = {error["Key"]: error["Code"] for error in response.get("Errors", [])}
        if not (keys := [key for key, code in error_codes.items() if code != "NoSuchKey"]):
            return
        delay_seconds = next(retry_delays, 0)
        for key in keys:
            if not delay_seconds or error_codes[key] not in _TRANSIENT_ERROR_CODES:
                raise StorageError(f"Cannot delete s3://{split(paths[0])[0]}/{key} ({error_codes[key]}).")
        await asyncio.sleep(delay_seconds)
