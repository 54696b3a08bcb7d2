"""Parses a user's JSON and TOML files in bounded memory, and resolves the paths that they list."""

import posixpath
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from daskpart.errors import InputError
from daskpart.limits import MAX_METADATA_PARSE_BYTES
from daskpart.storage import files

# Upper bounds for the Python objects that one syntax character can add. tomllib also keeps flags for each key.
_JSON_TOKEN_BYTES = {b"{": 200, b"[": 100, b",": 64, b":": 128}
_TOML_TOKEN_BYTES = {b"{": 1000, b"[": 1000, b".": 1000, b"=": 300, b",": 64}
# The file is held as bytes, as decoded text and as parsed strings.
_ASCII_BYTES_PER_BYTE, _UNICODE_BYTES_PER_BYTE = 3, 9
# tomllib's memory is quadratic in the number of segments of a dotted key.
_DEEP_TOML_KEY = re.compile(rb"""^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){16}""", re.M)


def _read_within_limit(path: str, token_bytes: Mapping[bytes, int]) -> bytes:
    """Return the file's content. Raise InputError if parsing it could take more than `MAX_METADATA_PARSE_BYTES`."""
    parse_bytes = _ASCII_BYTES_PER_BYTE * files.size(path)
    if parse_bytes <= MAX_METADATA_PARSE_BYTES:
        content = files.read_bytes(path)
        is_ascii = content.isascii() and b"\\u" not in content and b"\\U" not in content
        parse_bytes = len(content) * (_ASCII_BYTES_PER_BYTE if is_ascii else _UNICODE_BYTES_PER_BYTE)
        parse_bytes += sum(content.count(token) * size for token, size in token_bytes.items())
        if parse_bytes <= MAX_METADATA_PARSE_BYTES:
            return content
    raise InputError(
        f"{path} could take {parse_bytes >> 20:,} MiB or more to parse, which exceeds the limit of "
        f"{MAX_METADATA_PARSE_BYTES >> 20} MiB for a metadata file. Remove unused entries, or list fewer, larger files."
    )


def read_metadata_json(path: str) -> Any:
    return files.parse_json(_read_within_limit(path, _JSON_TOKEN_BYTES), path)


def read_metadata_toml(path: str) -> dict[str, Any]:
    content = _read_within_limit(path, _TOML_TOKEN_BYTES).removeprefix(b"\xef\xbb\xbf")
    try:
        if _DEEP_TOML_KEY.search(content):
            raise RecursionError
        return tomllib.loads(content.decode())
    except RecursionError:
        raise InputError(f"{path} is not valid TOML for a graph: its keys or values are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def resolve_listed_path(metadata_path: str, entry: str) -> str:
    """Resolve `entry` against the directory of `metadata_path`. Object stores do not interpret `.` or `..`."""
    if files.is_remote(entry) or posixpath.isabs(entry):
        return files.resolve(entry)
    directory, relative_path = posixpath.dirname(metadata_path), posixpath.normpath(entry)
    segments = [segment for segment in relative_path.split("/") if segment != "."]
    while segments[:1] == [".."] and "/" in directory.rpartition("://")[2]:
        directory, segments = posixpath.dirname(directory), segments[1:]
    return files.resolve(files.join(directory, *segments))
