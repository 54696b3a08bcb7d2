"""DGL's binary files: named tensors, and one graph. Little-endian, unpadded, with every size before its data."""

import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from daskpart.formats.tensor import Tensor

_ARRAY, _TENSOR_FILE, _GRAPH_FILE = 0xDD5E40F096B4A13F, 0xDD5A9FBE3FA2443F, 0xDD2E4FF046B4A13F
_HETERO_GRAPH, _UNIT_GRAPH, _META_GRAPH = 0xDD589FBE35224ABF, 0xDD2E60F0F6B4A127, 0xDD3C5FFE20046ABF
_COO, _CSR = 0xDD61FFD305DFF127, 0xDD6CD31205DFF127
_DTYPE_CODES = {"i": 0, "u": 1, "b": 1, "f": 2}  # DGL stores bool as uint8.
_CPU = 1
_HEADER_BYTES = 4096
_GRAPH_START = _HEADER_BYTES + 16
# In the order in which a file holds them.
FORMAT_BITS = {"coo": 1, "csr": 2, "csc": 4}


class Matrix(NamedTuple):
    """COO: sources and destinations. CSR and CSC: pointers, neighbours and local edge IDs."""

    format: str
    arrays: tuple[Tensor, ...]


class DglWriter:
    def __init__(self, file: Any) -> None:
        self._file = file

    def tensor_file(self, tensors: Mapping[str, Tensor]) -> None:
        self._words(_TENSOR_FILE, len(tensors))
        self._named(tensors)

    def graph_file(
        self,
        num_nodes: int,
        formats: Iterable[str],
        matrices: Iterable[Matrix],
        node_data: Mapping[str, Tensor],
        edge_data: Mapping[str, Tensor],
    ) -> None:
        """`matrices` is lazy: one for each of `formats`, in the order of `FORMAT_BITS`."""
        self._file.write(struct.pack("<4Q", _GRAPH_FILE, 2, 2, 1).ljust(_HEADER_BYTES, b"\0"))  # Version, kind, graphs.
        self._words(_GRAPH_START, 0, _HETERO_GRAPH)  # No labels.
        self._meta_graph()
        stored, allowed = sum(FORMAT_BITS[name] for name in formats), sum(FORMAT_BITS.values())
        self._words(1, _UNIT_GRAPH, 2**32 + stored, 2**32 + allowed)
        for matrix in matrices:
            self._meta_graph()
            self._matrix(num_nodes, matrix)
        self._words(1, num_nodes)
        for data in (node_data, edge_data):
            self._words(1)
            self._named(data)
        for name in ("_N", "_E"):
            self._words(1)
            self._text(name)
        self._words(16, 1, _GRAPH_START, 16)  # An index of the one graph, between two copies of its size.

    def _meta_graph(self) -> None:
        """One node type with one relation to itself."""
        self._words(_META_GRAPH)
        self._matrix(1, Matrix("csr", (Tensor.of([0, 1]), Tensor.of([0]), Tensor.of([0]))))

    def _matrix(self, num_nodes: int, matrix: Matrix) -> None:
        is_coo = matrix.format == "coo"
        self._words(_COO if is_coo else _CSR, num_nodes, num_nodes)
        for tensor in matrix.arrays:
            self._array(tensor)
        if is_coo:
            self._array(Tensor.of([]))  # Edge IDs are the positions.
        self._file.write(bytes(2 if is_coo else 1))  # The flags that would promise sorted rows or columns.

    def _named(self, tensors: Mapping[str, Tensor]) -> None:
        self._words(len(tensors))
        for name, tensor in tensors.items():
            self._text(name)
            self._array(tensor)

    def _array(self, tensor: Tensor) -> None:
        code, bits = _DTYPE_CODES[tensor.dtype.kind], 8 * tensor.dtype.itemsize
        self._file.write(struct.pack("<QQiiiBBH", _ARRAY, 0, _CPU, 0, len(tensor.shape), code, bits, 1))
        self._words(*tensor.shape, tensor.num_bytes)
        tensor.write_data(self._file)

    def _text(self, text: str) -> None:
        self._words(len(text.encode()))
        self._file.write(text.encode())

    def _words(self, *values: int) -> None:
        self._file.write(struct.pack(f"<{len(values)}Q", *values))
