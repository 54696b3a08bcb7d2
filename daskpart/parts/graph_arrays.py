"""Writes one part's CSC and its node arrays from a stream of columns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from daskpart.graph.ids import Ranges, index_dtype, type_dtype
from daskpart.parts.edge_types import EdgeTypes
from daskpart.parts.halo import Halo
from daskpart.storage.checksum import FileRecords, RecordingFile, merged
from daskpart.storage.manifest import part_file
from daskpart.storage.npy import publish_array

_OpenArray = Callable[[str, Any, int], AbstractContextManager[RecordingFile]]


class Columns(NamedTuple):
    """Over a stream of these, `degrees` join up to each column's size and `edges` to the edges in CSC order."""

    degrees: np.ndarray
    edges: Iterable[tuple[np.ndarray, np.ndarray]]  # Global IDs of the sources, and of the edges.


class PartGraph(NamedTuple):
    records: FileRecords
    halo_nodes: int
    halo_edges: int
    cut_edges: int


def summed(results: Iterable[list[PartGraph]]) -> tuple[FileRecords, dict[str, Any]]:
    """The files written, and statistics for the manifest."""
    parts = list(chain.from_iterable(results))
    return merged(part.records for part in parts), {
        "cut_edges": sum(part.cut_edges for part in parts),
        "halo_nodes": [part.halo_nodes for part in parts],
        "halo_edges": [part.halo_edges for part in parts],
    }


def repeated(value: np.generic, count: int, batch_rows: int) -> Iterator[Any]:
    values = np.full(min(count, batch_rows), value)
    return (values[: count - start] for start in range(0, count, batch_rows))


def counting(ids: range, dtype: Any, batch_rows: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(ids.stop, start + batch_rows), dtype=dtype) for start in ids[::batch_rows])


@dataclass(frozen=True)
class GraphWriter:
    nodes: Ranges
    edges: Ranges
    folder: str
    batch_rows: int

    def write(self, part: int, halo: Halo, num_halo: int, halo_edges: int, columns: Iterable[Columns]) -> PartGraph:
        """Columns that the stream does not reach are empty."""
        records: FileRecords = {}
        owned, owned_edges = self.nodes.part_range(part), len(self.edges.part_range(part))
        num_local = len(owned) + num_halo

        def array(name: str, dtype: Any, length: int) -> AbstractContextManager[RecordingFile]:
            return publish_array(self.folder, part_file(part, f"{name}.npy"), np.dtype(dtype), (length,), records)

        cut_edges = self._write_csc(part, array, halo, num_local, owned_edges + halo_edges, columns)
        for name, inner, outer in (("inner_edge", owned_edges, halo_edges), ("inner_node", len(owned), num_halo)):
            with array(name, bool, inner + outer) as file:
                file.writelines(repeated(np.True_, inner, self.batch_rows))
                file.writelines(repeated(np.False_, outer, self.batch_rows))
        with array("node_ids", index_dtype(self.nodes.total), num_local) as file:
            file.writelines(self._node_ids(owned, halo))
        return PartGraph(records, num_halo, halo_edges, cut_edges)

    def _write_csc(
        self, part: int, array: _OpenArray, halo: Halo, num_local: int, num_edges: int, columns: Iterable[Columns]
    ) -> int:
        """Returns the number of cut edges."""
        num_owned, owned_edges = len(self.nodes.part_range(part)), len(self.edges.part_range(part))
        pointer, local, edge = index_dtype(num_edges), index_dtype(num_local), index_dtype(self.edges.total)
        span = self.edges.part_range(part) if num_edges == owned_edges else range(self.edges.total)
        edge_types = EdgeTypes(self.edges, span)
        num_columns = counted = position = cut_edges = 0
        with (
            array("indptr", pointer, num_local + 1) as indptr,
            array("indices", local, num_edges) as indices,
            array("edge_ids", edge, num_edges) as edge_ids,
            array("type_per_edge", type_dtype(self.edges.num_types), num_edges) as types,
        ):
            indptr.write(np.zeros(1, pointer))
            for degrees, slices in columns:
                indptr.write(np.cumsum(degrees, dtype=pointer) + counted)
                num_columns, counted = num_columns + len(degrees), counted + int(degrees.sum())
                for sources, ids in slices:
                    local_ids, is_owned = halo.to_local(sources, local), position < owned_edges
                    cut_edges += int(np.count_nonzero(local_ids >= num_owned)) if is_owned else 0
                    indices.write(local_ids)
                    edge_ids.write(ids.astype(edge, copy=False))
                    types.write(edge_types.of(ids))
                    position += len(ids)
            indptr.writelines(repeated(pointer.type(num_edges), num_local - num_columns, self.batch_rows))
        return cut_edges

    def _node_ids(self, owned: range, halo: Halo) -> Iterator[Any]:
        dtype = index_dtype(self.nodes.total)
        yield from counting(owned, dtype, self.batch_rows)
        yield from (global_ids.astype(dtype) for global_ids in halo.global_ids(self.batch_rows))
