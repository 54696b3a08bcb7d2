"""Lays a graph out as chunk files, and lists them as DGL's and GraphStorm's metadata does."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.chunking.chunk_files import FILE_FORMATS, ChunkFile, ColumnFile, EdgeFile, FeatureFile
from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.graph.types import type_text
from daskpart.sources.chunks import Chunk
from daskpart.sources.edges import EdgeChecker
from daskpart.sources.graph import DenseGraph
from daskpart.storage.manifest import KINDS, Kind

_SUFFIXES = {"parquet": "parquet", "numpy": "npy", "csv": "txt"}


def _folders(names: Sequence[str]) -> list[str]:
    """Names are data: where one would not do as a folder on every system, all are numbered."""
    are_safe = all(re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII) for name in names)
    are_distinct = len({name.lower() for name in names}) == len(names)
    return list(names) if are_safe and are_distinct else list(map(str, range(len(names))))


class Dataset:
    """`metadata` fills `files` and `notes`."""

    def __init__(self, graph: DenseGraph, num_chunks: int, file_format: str) -> None:
        self._graph, self._num_chunks = graph, num_chunks
        self._edge_format, self._feature_format = FILE_FORMATS[file_format]
        self._names = {kind: list(map(type_text, graph.types(kind))) for kind in KINDS}
        self._type_folders = {"node": _folders(graph.ntypes), "edge": _folders(list(map("__".join, graph.etypes)))}
        self.files: list[ChunkFile] = []
        self.notes: dict[str, None] = {}

    def metadata(self, graph_name: str) -> dict[str, Any]:
        graph, checker = self._graph, EdgeChecker.of(self._graph)
        content: dict[str, Any] = {"graph_name": graph_name}
        if any(":" in name for etype in graph.etypes for name in etype):
            self.notes["A type's name has a colon. daskpart reads that, but DGL does not."] = None
        for kind in KINDS:
            content[f"{kind}_type"] = self._names[kind]
            content[f"num_{kind}s_per_type"] = list(graph.counts(kind))
            content[f"num_{kind}s_per_chunk"] = [np.diff(self._bounds(n)).tolist() for n in graph.counts(kind)]
            content[f"{kind}_data"] = {name: self._features(kind, t) for t, name in enumerate(self._names[kind])}
            content[f"{kind}_columns"] = {self._names[kind][t]: self._columns(kind, t) for t in graph.columns[kind]}
        content["edges"] = {
            name: self._spec(f"edges/{folder}", self._edge_format, graph.edges[t], EdgeFile, checker, t)
            for t, (name, folder) in enumerate(zip(self._names["edge"], self._type_folders["edge"], strict=True))
        }
        content["raw_id_mappings"] = {graph.ntypes[t]: self._raw_ids(t) for t in graph.raw_ids}
        return content

    def _bounds(self, num_rows: int) -> list[int]:
        share, odd = divmod(num_rows, self._num_chunks)
        return [chunk * share + min(chunk, odd) for chunk in range(self._num_chunks + 1)]

    def _spec(self, folder: str, file_format: str, chunks: Sequence[Chunk], kind: Any, *details: Any) -> dict[str, Any]:
        offsets, names = offsets_of([chunk.num_rows for chunk in chunks]).tolist(), []
        bounds = self._bounds(offsets[-1])
        for number, (start, stop) in enumerate(pairwise(bounds)):
            first, last = bisect_right(offsets, start) - 1, bisect_left(offsets, stop)
            rows = range(start - offsets[first], stop - offsets[first])
            names.append(f"{folder}/part-{number:05}.{_SUFFIXES[file_format]}")
            self.files.append(kind(names[-1], file_format, tuple(chunks[first:last]), rows, start, *details))
        written = {"name": file_format, **({"delimiter": " "} if file_format == "csv" else {})}
        return {"format": written, "data": names, "row_counts": np.diff(bounds).tolist()}

    def _features(self, kind: Kind, t: int) -> dict[str, Any]:
        features, specs = self._graph.features[kind][t], {}
        for (name, feature), own in zip(features.items(), _folders(list(features)), strict=True):
            if feature.dtype.kind in "Mm":
                self.notes[f"DGL has no times: {name!r} is written as the int64 ticks of {feature.dtype}."] = None
            if feature.dtype.kind == "c" and self._feature_format == "parquet":
                raise InputError(f"{name!r} is complex, which Parquet cannot hold. Use --file-format numpy.")
            folder, details = (
                f"{kind}_data/{self._type_folders[kind][t]}/{own}",
                (name, feature.dtype, feature.row_shape),
            )
            specs[name] = self._spec(folder, self._feature_format, feature.chunks, FeatureFile, *details)
        return specs

    def _columns(self, kind: Kind, t: int) -> dict[str, Any]:
        columns, specs = self._graph.columns[kind][t], {}
        for (name, column), own in zip(columns.items(), _folders(list(columns)), strict=True):
            self.notes[f"{name!r} is not a tensor: it is listed under '{kind}_columns', which DGL passes over."] = None
            folder = f"{kind}_columns/{self._type_folders[kind][t]}/{own}"
            specs[name] = self._spec(folder, "parquet", column.chunks, ColumnFile, pa.field(name, column.arrow_type))
        return specs

    def _raw_ids(self, t: int) -> dict[str, Any]:
        column, folder = self._graph.raw_ids[t], f"raw_id_mappings/{self._type_folders['node'][t]}"
        return self._spec(folder, "parquet", column.chunks, ColumnFile, pa.field("orig", column.arrow_type), "new")
