"""Uploads and copies of any size. An object appears whole or not at all."""

import io
import tempfile
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, BinaryIO

from daskpart.errors import StorageError
from daskpart.storage import pending
from daskpart.storage.s3.client import client, each, split

# S3 takes at most 10,000 pieces of 5 MiB to 5 GiB. The first 20 GiB go in the least, which stay in memory. From
# there on pieces grow, so as to reach S3's largest object, and wait in a temporary file.
_PIECE_BYTES = 5 << 20
_SMALL_PIECES = 4000
_PIECES_PER_DOUBLING = 600
_MAX_PIECES = 10_000
_COPY_BYTES = 256 << 20


def piece_bytes(index: int) -> int:
    return _PIECE_BYTES << max(0, (index - _SMALL_PIECES) // _PIECES_PER_DOUBLING + 1)


class ObjectWriter(io.RawIOBase):
    """A small object is one request. Of a large one, a piece is sent while the next is written."""

    def __init__(self, url: str) -> None:
        self._url, self._client = url, client()
        self._piece: BinaryIO = io.BytesIO()
        self._size = 0
        self._upload_id: str | None = None
        self._sent: list[Future[str]] = []

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        whole = memoryview(data)
        rest = whole.cast("B") if whole.nbytes else memoryview(b"")
        while rest:
            if not (room := piece_bytes(len(self._sent)) - self._piece.tell()):
                self._send_piece()
            rest = rest[self._piece.write(rest[:room]) :]
        self._size += whole.nbytes
        return whole.nbytes

    def commit(self) -> None:
        if self._size <= pending.MAX_FILE_BYTES:
            pending.upload(self._url, lambda: self._client.start(self._put()))
        elif self._upload_id is None:
            pending.finish_uploads()
            self._client.run(self._put())
        else:
            self._send_piece()
            self._client.run(_complete(self._url, self._upload_id, [sent.result() for sent in self._sent]))

    def abort(self) -> None:
        wait(self._sent)
        if self._upload_id is not None:
            self._client.run(abort_upload(self._url, self._upload_id))

    async def _put(self) -> None:
        with self._piece:
            await self._client.request("put_object", self._url, Body=self._piece, ContentLength=self._size)

    def _send_piece(self) -> None:
        if self._upload_id is None:
            self._upload_id = self._client.call("create_multipart_upload", self._url)["UploadId"]
        else:
            self._sent[-1].result()
        self._sent.append(self._client.start(self._upload(self._piece, len(self._sent) + 1)))
        self._piece = io.BytesIO() if len(self._sent) < _SMALL_PIECES else tempfile.TemporaryFile()  # noqa: SIM115

    async def _upload(self, piece: BinaryIO, number: int) -> str:
        with piece:
            where = {"UploadId": self._upload_id, "PartNumber": number, "ContentLength": piece.tell()}
            return (await self._client.request("upload_part", self._url, None, Body=piece, **where))["ETag"]


async def _complete(url: str, upload_id: str, tags: list[str]) -> None:
    pieces = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(tags, 1)]
    await client().request("complete_multipart_upload", url, UploadId=upload_id, MultipartUpload={"Parts": pieces})


async def abort_upload(url: str, upload_id: str) -> None:
    """Never raises: it follows another failure, or clears up after one."""
    with suppress(StorageError, FileNotFoundError):
        await client().request("abort_multipart_upload", url, UploadId=upload_id)


async def copy_object(source: str, target: str, size: int) -> None:
    """Within the store: no data passes through this process."""
    request, origin = client().request, dict(zip(("Bucket", "Key"), split(source), strict=True))
    if size <= _COPY_BYTES:
        await request("copy_object", target, CopySource=origin)
        return
    step = max(_COPY_BYTES, -(-size // _MAX_PIECES))
    upload_id = (await request("create_multipart_upload", target))["UploadId"]

    async def copy_piece(start: int) -> str:
        span = f"bytes={start}-{min(size, start + step) - 1}"
        where = {"UploadId": upload_id, "PartNumber": start // step + 1}
        response = await request("upload_part_copy", target, CopySource=origin, CopySourceRange=span, **where)
        return response["CopyPartResult"]["ETag"]

    try:
        await _complete(target, upload_id, await each(copy_piece, range(0, size, step)))
    except BaseException:
        await abort_upload(target, upload_id)
        raise
