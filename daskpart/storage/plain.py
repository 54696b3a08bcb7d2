"""daskpart's own records as plain JSON values, and back. Unlike pickle, reading builds nothing but those records."""

import dataclasses
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

_OWN_MODULE = re.compile(r"daskpart(\.[a-z]\w*)+")
_SCALARS = (str, int, float, bool, type(None))
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class NotPlainError(Exception):
    """The value holds something that cannot be written down, such as a caller's data frame."""


@cache
def _field_names(kind: Any) -> list[str]:
    if not _OWN_MODULE.fullmatch(kind.__module__) or not (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        raise NotPlainError(kind)
    return list(getattr(kind, "_fields", None) or (field.name for field in dataclasses.fields(kind) if field.init))


def to_plain(value: Any, on_array: Callable[[np.ndarray], Any]) -> Any:
    """Anything but a scalar becomes a list that starts with its kind. `on_array` gives what stands for an array.

    A record is written once and then referred to: each column of a wide table holds the description of all.
    """
    numbers: dict[int, int] = {}

    def plain(value: Any) -> Any:
        kind: Any = type(value)
        if kind in _SCALARS:
            return value
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(plain, value if kind in (list, tuple) else sorted(value, key=repr))]
        if kind.__module__.startswith("daskpart."):
            if id(value) in numbers:
                return ["same", numbers[id(value)]]
            written = [f"{kind.__module__}:{kind.__name__}", *[plain(getattr(value, n)) for n in _field_names(kind)]]
            numbers[id(value)] = len(numbers)
            return written
        if kind is dict or isinstance(value, Mapping):
            return ["dict", *map(plain, chain.from_iterable(value.items()))]
        if kind is np.ndarray and value.ndim and not value.dtype.hasobject:
            return ["array", on_array(value)]
        if isinstance(value, np.integer | np.floating | np.bool_):
            return value.item()
        if isinstance(value, np.dtype) and value.names is None:
            return ["dtype", value.str]
        if kind is range:
            return ["range", value.start, value.stop, value.step]
        if kind is bytes:
            return ["bytes", b64encode(value).decode()]
        if isinstance(value, pa.Schema):
            return ["schema", plain(value.serialize().to_pybytes())]
        if isinstance(value, pa.DataType):
            return ["type", plain(pa.schema({"": value}))]
        if isinstance(value, pa.Array) and len(value) == 1:  # Such as the value in a Hive partition's name.
            batch = pa.record_batch({"": value})
            return ["value", plain(batch.schema), plain(batch.serialize().to_pybytes())]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise NotPlainError(kind)

    return plain(value)


def from_plain(plain: Any, on_array: Callable[[Any], np.ndarray]) -> Any:
    records: list[Any] = []
    builders: dict[str, Callable[..., Any]] = {
        "same": records.__getitem__,
        "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
        "dtype": np.dtype,
        "range": range,
        "bytes": b64decode,
        "schema": lambda data: pa.ipc.read_schema(pa.py_buffer(data)),
        "type": lambda schema: schema.field(0).type,
        "value": lambda schema, data: pa.ipc.read_record_batch(pa.py_buffer(data), schema)[0],
    }

    def value(plain: Any) -> Any:
        if not isinstance(plain, list):
            return plain
        kind, *rest = plain
        if kind == "array":
            return on_array(*rest)
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(value, rest))
        if kind not in builders:
            builders[kind] = _record_builder(kind, records)
        return builders[kind](*map(value, rest))

    return value(plain)


def _record_builder(name: str, records: list[Any]) -> Callable[..., Any]:
    module, _, class_name = name.partition(":")
    if not _OWN_MODULE.fullmatch(module):
        raise NotPlainError(name)
    kind = getattr(import_module(module), class_name)
    names = _field_names(kind)

    def build(*values: Any) -> Any:
        records.append(kind(**dict(zip(names, values, strict=True))))
        return records[-1]

    return build
