"""A client for the IPC protocol of vineyardd, in which a message is a 64-bit length followed by JSON.

Vineyard's own client has no build for the supported Python versions. It also maps the store read-only, so that a
write to a tensor kills the process. This client receives the store's file descriptor, and can map it copy-on-write.
"""

import json
import os
import socket
import weakref
from typing import Any, NamedTuple

from daskpart.errors import DaskpartError, InputError

EMPTY_BLOB_ID = 1 << 63  # Stands for every blob of zero bytes, and is never allocated.

_PROTOCOL_VERSION = "0.24.2"
_OBJECT_NOT_EXISTS = 12
_NOT_ENOUGH_MEMORY = 41
_TIMEOUT_SECONDS = 60

type Metadata = dict[str, Any]


class Blob(NamedTuple):
    """A byte range of one of the store's shared-memory files."""

    descriptor: int
    offset: int
    size: int


class _ObjectNotFoundError(DaskpartError):
    """The daemon has no object with the requested ID or name."""


def format_object_id(object_id: int) -> str:
    """Return `object_id` as metadata spells it."""
    return f"o{object_id:016x}"


def parse_object_id(text: str) -> int:
    return int(text.removeprefix("o"), 16)


class Connection:
    """A connection to the socket at `path`. While it is open, the daemon does not spill the blobs that it fetched."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._socket = socket.socket(socket.AF_UNIX)
        self._descriptors: dict[int, int] = {}  # The daemon's descriptor of each store file -> this process's.
        self.close = weakref.finalize(self, _close, self._socket, self._descriptors)
        self._socket.settimeout(_TIMEOUT_SECONDS)
        try:
            self._socket.connect(path)
        except OSError as error:
            raise InputError(f"No vineyardd answers at {path}: {error}. Start one with that --socket.") from None
        self.instance_id: int = self.send_request("register", version=_PROTOCOL_VERSION)["instance_id"]

    def find_object_id(self, name: str) -> int | None:
        try:
            return self.send_request("get_name", name=name, wait=False)["object_id"]
        except _ObjectNotFoundError:
            return None

    def find_metadata(self, object_id: int) -> Metadata | None:
        """Return the object's tree of keys and members, or None if it does not exist."""
        try:
            content = self.send_request("get_data", id=[object_id], sync_remote=False, wait=False)["content"]
        except _ObjectNotFoundError:
            return None
        return next(iter((content or {}).values()), None)

    def find_blobs(self, blob_ids: list[int]) -> dict[int, Blob]:
        """Return the locations of those of `blob_ids` that this daemon stores."""
        try:
            reply = self.send_request("get_buffers", ids=blob_ids, num=len(blob_ids), unsafe=False)
        except _ObjectNotFoundError:
            return {}
        for store_descriptor in reply.get("fds") or []:
            self._receive_descriptor(store_descriptor)
        return {payload["object_id"]: self._locate_blob(payload) for payload in reply.get("payloads") or []}

    def create_blob(self, size: int) -> tuple[int, Blob]:
        """Allocate `size` bytes, and return their ID and location. Readers see them after a `seal` request."""
        reply = self.send_request("create_buffer", size=size)
        if reply["fd"] >= 0:
            self._receive_descriptor(reply["fd"])
        return reply["id"], self._locate_blob(reply["created"])

    def create_object(self, metadata: Metadata) -> int:
        """Create a transient object from its keys and members, and return its ID."""
        content = metadata | {"global": False, "instance_id": self.instance_id, "transient": True}
        return self.send_request("create_data", content=content)["id"]

    def delete_objects(self, object_ids: list[int]) -> None:
        """Delete the objects or sealed blobs, with all their members."""
        self.send_request("del_data", id=object_ids, deep=True, force=False, fastpath=False, memory_trim=False)

    def send_request(self, request: str, **fields: Any) -> dict[str, Any]:
        """Send `<request>_request` with `fields`, and return the reply. An error reply raises."""
        message = json.dumps({"type": f"{request}_request", **fields}).encode()
        try:
            self._socket.sendall(len(message).to_bytes(8, "little") + message)
            reply = json.loads(self._receive_bytes(int.from_bytes(self._receive_bytes(8), "little")))
        except (OSError, ValueError) as error:
            raise DaskpartError(f"The vineyardd at {self.path} did not reply to {request}: {error}.") from error
        if reply.get("code") == _NOT_ENOUGH_MEMORY:
            raise InputError(
                f"The vineyardd at {self.path} is full. Remove a part, or raise its --size. {reply.get('message')}"
            )
        if reply.get("code"):
            error_type = _ObjectNotFoundError if reply["code"] == _OBJECT_NOT_EXISTS else DaskpartError
            raise error_type(f"The vineyardd at {self.path} rejected {request}: {reply.get('message')}")
        return reply

    def _locate_blob(self, payload: dict[str, Any]) -> Blob:
        return Blob(self._descriptors[payload["store_fd"]], payload["data_offset"], payload["data_size"])

    def _receive_descriptor(self, store_descriptor: int) -> None:
        (received,) = socket.recv_fds(self._socket, 1, 1)[1]
        try:
            # Reopened, because the received descriptor shares its locks with the daemon and all its other clients.
            self._descriptors[store_descriptor] = os.open(f"/proc/self/fd/{received}", os.O_RDWR)
        finally:
            os.close(received)

    def _receive_bytes(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (received := self._socket.recv(min(size - len(data), 1 << 16))):
                raise ConnectionError("it closed the connection")
            data += received
        return data


def _close(connection: socket.socket, descriptors: dict[int, int]) -> None:
    connection.close()
    for descriptor in descriptors.values():
        os.close(descriptor)
