"""Memory maps of an output's arrays."""

import math
import os

import numpy as np

from daskpart.errors import DamagedOutputError, InputError
from daskpart.storage import files
from daskpart.storage.checksum import FileRecord
from daskpart.storage.manifest import Manifest
from daskpart.storage.maps import map_private
from daskpart.storage.npy import ArrayFile


def checked_path(folder: str, manifest: Manifest, name: str) -> str:
    """The path of a file that the manifest lists, if it is there with the size that the manifest gives."""
    path = files.join(folder, name)
    if name not in manifest.files or files.leaves_folder(name):
        raise DamagedOutputError(f"The manifest in {folder} does not list {name}.")
    try:
        size = os.path.getsize(path)
    except FileNotFoundError, NotADirectoryError:
        raise DamagedOutputError(f"{path} is missing. Copy the whole folder of the part.") from None
    if size != manifest.files[name].size:
        raise DamagedOutputError(f"{path} has {size:,} bytes, not {manifest.files[name].size:,}. Copy it again.")
    return path


def check_record(path: str, found: FileRecord, listed: FileRecord) -> None:
    if found != listed:
        raise DamagedOutputError(f"{path} does not match its checksum: it is damaged, or has been overwritten.")


def array_file(path: str) -> ArrayFile:
    try:
        stored = ArrayFile.from_npy(path)
    except InputError as error:
        raise DamagedOutputError(str(error)) from error
    if stored.column_major or stored.offset + math.prod(stored.shape) * stored.dtype.itemsize != os.path.getsize(path):
        raise DamagedOutputError(f"The header of {path} does not describe its contents. Copy it again.")
    return stored


def map_array(path: str) -> np.ndarray:
    stored = array_file(path)
    with open(path, "rb") as file:
        memory = map_private(file.fileno(), stored.offset, math.prod(stored.shape) * stored.dtype.itemsize)
    return memory.view(stored.dtype).reshape(stored.shape)
