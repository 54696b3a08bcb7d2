"""Ranges of objects, streamed straight into the caller's memory."""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from daskpart.storage.s3.client import RefusedError, client, receive_whole
from daskpart.storage.stores import Range

# Reading this much more costs about as much as another request.
_GAP_BYTES = 256 << 10
# One connection is slow, so a longer range is shared among several.
_REQUEST_BYTES = 8 << 20
_STEP_BYTES = 256 << 10
_MIN_AHEAD_BYTES, _MAX_AHEAD_BYTES = 64 << 10, 2 << 20


def read_ranges(ranges: Iterable[Range]) -> None:
    client().run_each(_fetch_whole, _requests(ranges))


def _requests(ranges: Iterable[Range]) -> Iterator[list[Range]]:
    """Long ranges are split, and near ones joined."""
    near: list[Range] = []
    for path, offset, target in ranges:
        for start in range(0, len(target), _REQUEST_BYTES):
            piece = Range(path, offset + start, target[start : start + _REQUEST_BYTES])
            if near and not (
                path == near[0].path
                and 0 <= piece.offset - near[-1].stop <= _GAP_BYTES
                and piece.stop - near[0].offset <= _REQUEST_BYTES
            ):
                yield near
                near = []
            near.append(piece)
    if near:
        yield near


async def _fetch_whole(near: list[Range]) -> None:
    if await _fetch(near) < near[-1].stop:
        raise EOFError(f"{near[0].path} ends before byte {near[-1].stop:,}.")


async def _fetch(near: list[Range]) -> int:
    """Fill the ranges as far as the object goes. Returns its size, or 0 if it ends before them."""

    async def receive(response: Any) -> int:
        position = near[0].offset if "ContentRange" in response else 0
        end = position + response["ContentLength"]
        with closing(response["Body"]) as body:
            for piece in near:
                while position < min(piece.stop, end):
                    limit = piece.offset if position < piece.offset else piece.stop
                    if not (data := await body.read(min(_STEP_BYTES, limit - position))):
                        raise ConnectionResetError
                    if position >= piece.offset:
                        piece.target[position - piece.offset :][: len(data)] = data
                    position += len(data)
        return int(response.get("ContentRange", f"/{end}").rpartition("/")[2])

    try:
        span = f"bytes={near[0].offset}-{near[-1].stop - 1}"
        return await client().request("get_object", near[0].path, receive, Range=span)
    except RefusedError as error:
        if error.status != 416:
            raise
        return 0


def read_whole(url: str) -> tuple[bytes, Any]:
    """The content, and the response that it came in."""
    return client().call("get_object", url, receive=receive_whole)


class ObjectReader(io.RawIOBase):
    """Opening costs no request. Short reads fetch ahead, the further the longer they follow one another."""

    def __init__(self, url: str) -> None:
        self.name = url
        self._position = self._ahead_offset = 0
        self._ahead = memoryview(b"")
        self._size: int | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._known_size()
        if offset < 0:
            raise OSError(f"Cannot seek before the start of {self.name}.")
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        """On Python 3.15 the inherited method resizes its buffer, which fails while a request has a view of it."""
        if size < 0:
            return self.readall()
        buffer = np.empty(size, np.uint8)
        return buffer[: self.readinto(buffer)].tobytes()

    def readall(self) -> bytes:
        content = read_whole(self.name)[0][self._position :]
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if self._size is not None:
            target = target[: max(0, self._size - self._position)]
        done = self._take_ahead(target)
        if rest := target[done:]:
            follows = self._position == self._ahead_offset + len(self._ahead)
            ahead_bytes = min(_MAX_AHEAD_BYTES, max(_MIN_AHEAD_BYTES, 4 * len(self._ahead) * follows))
            if len(rest) < ahead_bytes:
                ahead = memoryview(bytearray(ahead_bytes))
                self._ahead, self._ahead_offset = ahead[: self._fill(ahead)], self._position
                return done + self._take_ahead(rest)
            count = self._fill(rest)
            self._position, done = self._position + count, done + count
        return done

    def _take_ahead(self, target: memoryview) -> int:
        if self._position < self._ahead_offset:
            return 0
        data = self._ahead[self._position - self._ahead_offset :][: len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fill(self, target: memoryview) -> int:
        size = max(client().run_each(_fetch, _requests([Range(self.name, self._position, target)])))
        self._size = size or self._size
        return min(len(target), max(0, size - self._position))

    def _known_size(self) -> int:
        if self._size is None:
            self._size = client().call("head_object", self.name)["ContentLength"]
        return self._size
