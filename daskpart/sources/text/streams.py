"""The bytes of a text file, compressed or not."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
from zlib_ng import gzip_ng, zlib_ng

from daskpart.errors import InputError
from daskpart.storage import files

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".lz4", ".zip")
_SKIP_BYTES = 1 << 20
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
}
_FAILURES: Any = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zlib_ng.error)


def first_bytes(path: str) -> bytes:
    try:
        with files.open_read(path) as file:
            return file.read(16)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None


def codec_of(path: str) -> str | None:
    start = first_bytes(path)
    return next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)


class _Checked:
    """A decompressing stream whose failures name its file."""

    def __init__(self, path: str, stream: Any) -> None:
        self._path, self._stream = path, stream

    def read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except _FAILURES as error:
            raise InputError(f"{self._path} cannot be decompressed: {error}. Write or copy it again.") from error


def _only_member(path: str, file: Any) -> Any:
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} cannot be decompressed: {error}. Write or copy it again.") from error
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{path} is an archive of {len(names)} files. Unpack it, or save a spreadsheet as CSV.")
    return archive.open(names[0])


@contextmanager
def open_text(path: str, start: int = 0) -> Iterator[Any]:
    """Something to `read` from byte `start` of the text on."""
    codec = codec_of(path)
    with files.open_read(path) as file, ExitStack() as stack:
        if codec is None:
            file.seek(start, io.SEEK_SET)
            yield file
            return
        if codec == "zip":
            stream = _only_member(path, file)
        elif codec in ("gzip", "xz"):
            stream = (gzip_ng if codec == "gzip" else lzma).open(file)
        else:
            stream = pa.CompressedInputStream(file, codec)
        checked = _Checked(path, stack.enter_context(stream))
        while start and (skipped := checked.read(min(start, _SKIP_BYTES))):
            start -= len(skipped)
        yield checked
