"""What `torch.save` writes, without torch: an uncompressed ZIP of one pickle and each tensor's raw bytes.

The pickle names classes that are not importable here, so its opcodes are put together directly.
"""

import io
import math
import pickle
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from daskpart.formats.tensor import Tensor

_STORAGES = {
    "b1": "Bool",
    "u1": "Byte",
    "i1": "Char",
    "i2": "Short",
    "i4": "Int",
    "i8": "Long",
    "f2": "Half",
    "f4": "Float",
    "f8": "Double",
}
# torch starts each member's data at a multiple of this, so that it can be memory-mapped.
_ALIGNMENT = 64
_LOCAL_HEADER_BYTES = 30 + 20  # With its ZIP64 field.
_PADDING_FIELD = b"FB"


class Global(NamedTuple):
    module: str
    name: str


class Call(NamedTuple):
    function: Global
    arguments: tuple[Any, ...]


class Instance(NamedTuple):
    """An object that is made without arguments and then given its state."""

    type: Global
    state: Any


class _Storage(NamedTuple):
    description: tuple[Any, ...]


def _opcodes(value: Any, tensors: list[Tensor]) -> bytes:
    """Appends each tensor that it meets to `tensors`: its place there names its member."""

    def joined(*values: Any) -> bytes:
        return b"".join(_opcodes(item, tensors) for item in values)

    match value:
        case Tensor(dtype, shape):
            kind = Global("torch", f"{_STORAGES[dtype.str[1:]]}Storage")
            storage = _Storage(("storage", kind, str(len(tensors)), "cpu", math.prod(shape)))
            tensors.append(value)
            strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            arguments = (storage, 0, shape, strides, False, Call(Global("collections", "OrderedDict"), ()))
            return joined(Call(Global("torch._utils", "_rebuild_tensor_v2"), arguments))
        case _Storage(description):
            return joined(description) + pickle.BINPERSID
        case Global(module, name):
            return pickle.GLOBAL + f"{module}\n{name}\n".encode()
        case Call(function, arguments):
            return joined(function, arguments) + pickle.REDUCE
        case Instance(kind, state):
            return joined(kind, ()) + pickle.NEWOBJ + joined(state) + pickle.BUILD
        case tuple():
            return pickle.MARK + joined(*value) + pickle.TUPLE
        case dict():
            items = joined(*(item for pair in value.items() for item in pair))
            return pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS
        case str():
            return pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
        case bool():
            return pickle.NEWTRUE if value else pickle.NEWFALSE
        case _:
            return pickle.LONG1 + struct.pack("<Bq", 8, value)


class _Archive:
    def __init__(self, archive: zipfile.ZipFile, file: Any) -> None:
        self._archive, self._file = archive, file

    def member(self, name: str) -> IO[bytes]:
        info = zipfile.ZipInfo(f"archive/{name}")
        padding = -(self._file.tell() + _LOCAL_HEADER_BYTES + len(info.filename) + 4) % _ALIGNMENT
        info.extra = _PADDING_FIELD + struct.pack("<H", padding) + bytes(padding)
        return self._archive.open(info, "w", force_zip64=True)


@contextmanager
def _archive(file: Any, content: Any) -> Iterator[tuple[_Archive, list[Tensor]]]:
    tensors: list[Tensor] = []
    pickled = pickle.PROTO + b"\2" + _opcodes(content, tensors) + pickle.STOP
    with zipfile.ZipFile(file, "w") as zipped:
        archive = _Archive(zipped, file)
        for name, data in (("data.pkl", pickled), ("byteorder", b"little"), ("version", b"3\n")):
            with archive.member(name) as member:
                member.write(data)
        yield archive, tensors


def save(file: Any, content: Any) -> None:
    """`content` is a `Tensor`, or tuples, dicts and instances with tensors in them."""
    with _archive(file, content) as (archive, tensors):
        for number, tensor in enumerate(tensors):
            with archive.member(f"data/{number}") as member:
                tensor.write_data(member)


@contextmanager
def open_tensor(file: Any, tensor: Tensor) -> Iterator[IO[bytes]]:
    """Like `save`, but the caller writes the data, and so can fill several files in one pass."""
    with _archive(file, tensor) as (archive, _), archive.member("data/0") as member:
        start = file.tell()
        yield member
        assert file.tell() - start == tensor.num_bytes


def dump(file: Any, tensor: Tensor) -> None:
    """Write what `pickle.load` turns into the tensor, which must fit in memory: torch.load(BytesIO(its archive))."""
    saved = io.BytesIO()
    save(saved, tensor)
    functions = _opcodes(Global("torch", "load"), []) + _opcodes(Global("io", "BytesIO"), [])
    file.write(pickle.PROTO + b"\3" + functions + pickle.BINBYTES + struct.pack("<I", saved.tell()))
    file.write(saved.getbuffer())
    file.write(2 * (pickle.TUPLE1 + pickle.REDUCE) + pickle.STOP)
