"""Copies a part into vineyardd, and removes it again."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from daskpart.errors import DaskpartError, InputError
from daskpart.limits import check_integer
from daskpart.loader.folder import reading_output
from daskpart.loader.mapping import array_file, check_record, checked_path
from daskpart.loader.store import part_files
from daskpart.storage import files
from daskpart.storage.checksum import FileRecord
from daskpart.storage.manifest import MANIFEST, Manifest, part_file
from daskpart.vineyard.connection import EMPTY_BLOB_ID, Connection, Metadata, format_object_id
from daskpart.vineyard.published import TYPENAME, PublishedPart, check_name

_COPY_BYTES = 1 << 20  # Checksummed while it is still in the processor's cache.
# Vineyard's type names are those of C++, which differ from NumPy's for these dtypes.
_CPP_TYPE_NAMES = {"int32": "int", "float32": "float", "float64": "double"}


def publish_partition(path: files.PathArg, part_id: int, socket: files.PathArg, name: str | None = None) -> str:
    """Copy part `part_id` of the output at `path` into the vineyardd at `socket`, verifying each file's checksum.

    The part stays there after this process ends. Returns `name`, which defaults to `<graph name>/part<i>`.
    """
    with closing(Connection(os.path.abspath(socket))) as connection, ExitStack() as rollback:
        with reading_output(path) as output:
            manifest = output.manifest
            part_id = check_integer("The part", part_id, 0, manifest.num_parts - 1)
            name = f"{manifest.graph_name}/part{part_id}" if name is None else name
            _check_name_is_unused(connection, name)
            output.fetch_parts([part_id])
            object_id = _PartUpload(connection, rollback).upload_part(output.folder, manifest, part_id)
        connection.send_request("persist", id=object_id)
        _check_name_is_unused(connection, name)  # Again, since copying takes time and Vineyard rebinds names silently.
        connection.send_request("put_name", object_id=object_id, name=name)
        rollback.pop_all()
    return name


def remove_partition(socket: files.PathArg, name: str) -> None:
    """Free the part published as `name`, and that name. Raises `InputError` while any process has the part open."""
    published = PublishedPart(socket, name)
    with closing(published.connection) as connection:
        published.lock_for_removal()
        connection.send_request("drop_name", name=name)
        connection.delete_objects([published.object_id])


def _check_name_is_unused(connection: Connection, name: str) -> None:
    check_name(name)
    if connection.find_object_id(name) is not None:
        raise InputError(f"The name {name!r} is taken in Vineyard. Choose another, or call remove_partition first.")


@dataclass(frozen=True)
class _PartUpload:
    """Creates a part's objects, and registers the deletion of each in `rollback`."""

    connection: Connection
    rollback: ExitStack

    def upload_part(self, directory: str, manifest: Manifest, part_id: int) -> int:
        records = part_files(manifest, part_id)
        paths = [checked_path(directory, manifest, part_file(part_id, name)) for name in records]
        members = {"manifest": self._upload_blob(files.join(directory, MANIFEST))[0]}
        for index, (path, expected) in enumerate(zip(paths, records.values(), strict=True)):
            upload = self._upload_tensor if path.endswith(".npy") else self._upload_blob
            members[f"file{index}"], actual = upload(path)
            check_record(path, actual, expected)
        size = sum(record.size for record in records.values())
        keys = {"typename": TYPENAME, "part_id": part_id, "files": json.dumps(list(records)), "nbytes": size}
        return self._create_object(keys | members)

    def _upload_tensor(self, path: str) -> tuple[Metadata, FileRecord]:
        """Store a `.npy` file with the metadata that Vineyard gives a NumPy array, so that its clients can read it."""
        array = array_file(path)
        blob, record = self._upload_blob(path, array.offset)
        metadata = {
            "typename": f"vineyard::Tensor<{_CPP_TYPE_NAMES.get(array.dtype.name, array.dtype.name)}>",
            "value_type_": array.dtype.name,
            "value_type_meta_": array.dtype.str,
            "shape_": json.dumps(array.shape),
            "order_": json.dumps("C"),
            "partition_index_": "[]",
            "nbytes": blob["nbytes"],
            "buffer_": blob,
        }
        return {"id": format_object_id(self._create_object(metadata))}, record

    def _upload_blob(self, path: str, offset: int = 0) -> tuple[Metadata, FileRecord]:
        """Store the file from byte `offset` on. The returned record is that of the whole file."""
        with open(path, "rb") as file:
            record, size = FileRecord().extended(file.read(offset)), os.path.getsize(path) - offset
            blob_id = EMPTY_BLOB_ID
            if size:
                with self._create_blob(size) as (blob_id, target):
                    while data := file.read(min(_COPY_BYTES, offset + size - file.tell())):
                        target.write(data)
                        record = record.extended(data)
        keys = {"typename": "vineyard::Blob", "instance_id": self.connection.instance_id, "transient": True}
        return keys | {"id": format_object_id(blob_id), "length": size, "nbytes": size}, record

    @contextmanager
    def _create_blob(self, size: int) -> Iterator[tuple[int, BinaryIO]]:
        """Yield a new blob's ID and a file positioned at its start, then seal it.

        It is written rather than mapped, so that exhausted shared memory is an `OSError` and not SIGBUS.
        """
        blob_id, blob = self.connection.create_blob(size)
        try:
            with open(blob.descriptor, "r+b", closefd=False) as target:
                target.seek(blob.offset)
                yield blob_id, target
            self.connection.send_request("seal", object_id=blob_id)
        except BaseException as error:
            with suppress(DaskpartError):
                self.connection.send_request("drop_buffer", id=blob_id)
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise InputError(
                    f"The shared memory of the vineyardd at {self.connection.path} is full, although its --size "
                    "is not reached. Remove a part, or enlarge /dev/shm."
                ) from error
            raise
        self.rollback.callback(self._discard_object, blob_id)

    def _create_object(self, metadata: Metadata) -> int:
        object_id = self.connection.create_object(metadata)
        self.rollback.callback(self._discard_object, object_id)
        return object_id

    def _discard_object(self, object_id: int) -> None:
        with suppress(DaskpartError):  # The error to report is the one that caused the rollback.
            self.connection.delete_objects([object_id])
