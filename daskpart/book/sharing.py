"""Books in shared memory.

A segment holds the length of a JSON header, the header, and then each array at a multiple of 64 bytes. What only
sharing needs is imported late, to keep opening a part quick.
"""

import json
import math
import os
from functools import partial
from typing import IO, Any
from weakref import WeakKeyDictionary

import numpy as np

from daskpart.book.arrays import ArrayKind
from daskpart.book.base import PartitionBook
from daskpart.book.basic_book import BasicPartitionBook
from daskpart.book.range_book import RangePartitionBook
from daskpart.errors import DaskpartError
from daskpart.storage.files import as_bytes
from daskpart.storage.maps import map_private

_ALIGNMENT = 64
_BOOKS: dict[str, type[PartitionBook]] = {"range": RangePartitionBook, "basic": BasicPartitionBook}

# The name under which a book was published or found, and the token that tells it from a later one of that name.
_addresses: WeakKeyDictionary[PartitionBook, tuple[str, str]] = WeakKeyDictionary()
_unnamed_segments: WeakKeyDictionary[PartitionBook, Any] = WeakKeyDictionary()


def get_shared_mem_partition_book(graph_name: str, arrays: ArrayKind | None = None) -> PartitionBook | None:
    """The book that a living process of this user has shared under that name, or None. Nothing is copied.

    `arrays` defaults to that of the shared book.
    """
    from daskpart.book import segments

    with segments.opened(graph_name) as file:
        if file is None:
            return None
        book, token = _read(file.fileno(), arrays)
    _addresses[book] = graph_name, token
    return book


def share(book: PartitionBook, name: str) -> None:
    from daskpart.book import segments

    if name not in book._segments:
        token = os.urandom(16).hex()
        book._segments[name] = segments.publish(name, partial(_write, book, token))
        _addresses[book] = name, token


def reference_to(book: PartitionBook) -> tuple[Any, ...] | None:
    """A way to pickle `book` without its arrays, if the receiver will be able to reach them."""
    from multiprocessing import context, reduction

    from daskpart.book import segments

    if book in _addresses and _find(*_addresses[book], book._arrays) is not None:
        return _find_again, (*_addresses[book], book._arrays)
    if context.get_spawning_popen() is not None:  # The receiver is a process that is being started.
        if book not in _unnamed_segments:
            _unnamed_segments[book] = segments.publish_unnamed(partial(_write, book, ""))
        return _inherit, (reduction.DupFd(_unnamed_segments[book].file.fileno()),)
    return None


def _inherit(handle: Any) -> PartitionBook:
    with open(handle.detach(), "rb") as file:
        return _read(file.fileno(), None)[0]


def _find(name: str, token: str, arrays: ArrayKind) -> PartitionBook | None:
    book = get_shared_mem_partition_book(name, arrays)
    return book if book is not None and _addresses[book] == (name, token) else None


def _find_again(name: str, token: str, arrays: ArrayKind) -> PartitionBook:
    book = _find(name, token, arrays)
    if book is None:
        raise DaskpartError(f"The pickled book is no longer shared as {name!r} on this machine. Keep it published.")
    return book


def _write(book: PartitionBook, token: str, file: IO[bytes]) -> None:
    spaces = (book._nodes, book._edges)
    header = {
        "book": next(label for label, book_class in _BOOKS.items() if isinstance(book, book_class)),
        "token": token,
        "part_id": book.partid,
        "arrays": book._arrays,
        "names": [space.names for space in spaces],
        "layouts": [[(array.dtype.str, array.shape) for array in space.arrays()] for space in spaces],
    }
    text = json.dumps(header).encode()
    file.write(len(text).to_bytes(8, "little") + text)
    for space in spaces:
        for array in space.arrays():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(as_bytes(array))


def _read(descriptor: int, arrays: ArrayKind | None) -> tuple[PartitionBook, str]:
    memory = map_private(descriptor, 0, os.fstat(descriptor).st_size)
    position = 8 + int.from_bytes(memory[:8].tobytes(), "little")
    header = json.loads(memory[8:position].tobytes())

    def next_array(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal position
        start = position + -position % _ALIGNMENT
        position = start + math.prod(shape) * np.dtype(dtype).itemsize
        return memory[start:position].view(dtype).reshape(shape)

    book_class = _BOOKS[header["book"]]
    ntypes, etypes = header["names"]
    node_arrays, edge_arrays = ([next_array(*layout) for layout in layouts] for layouts in header["layouts"])
    nodes = book_class._space_class.from_arrays("node", ntypes, node_arrays)
    edges = book_class._space_class.from_arrays("edge", list(map(tuple, etypes)), edge_arrays)
    return book_class._of(header["part_id"], nodes, edges, arrays or header["arrays"]), header["token"]
