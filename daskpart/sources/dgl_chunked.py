"""DGL's chunked format: a metadata file that lists the chunks of every array."""

import posixpath
import reprlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.types import EdgeType, type_label
from daskpart.limits import check_integer, check_type_counts
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.arrow_tensors import has_time_zone
from daskpart.sources.chunks import ArrayEdges, Chunk
from daskpart.sources.dgl_parquet import column_names, parquet_edges, parquet_tensor
from daskpart.sources.features import Column, Feature, TensorChunk, join_chunks, npy_tensor
from daskpart.sources.graph import DenseGraph, FeaturesByType, Graph, all_features, describe_chunks, needs_to_read
from daskpart.sources.int96 import open_parquet_files
from daskpart.sources.metadata_files import read_metadata_json, resolve_listed_path
from daskpart.sources.options import SourceOptions
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.table_files import ArrowRows
from daskpart.sources.text.integers import read_integers
from daskpart.storage import files
from daskpart.storage.arrow import ARROW_WORK_BYTES, plain_type
from daskpart.storage.manifest import KINDS, Kind
from daskpart.storage.npy import ArrayFile

# GSProcessing writes both, and only the first has row counts that match across files.
METADATA_NAMES = ("updated_row_counts_metadata.json", "metadata.json")


@dataclass(frozen=True, repr=False)
class ChunkedGraph(Graph):
    metadata_path: str
    num_nodes: tuple[int, ...]
    num_edges: tuple[int, ...] | None  # As declared; the oldest files leave it out.
    edges: tuple[tuple[Chunk | str, ...], ...]  # A path stands for a text file, whose rows are not counted yet.
    features: dict[Kind, FeaturesByType]
    columns: dict[Kind, dict[int, dict[str, Column]]]
    raw_ids: dict[int, Column]

    @property
    def known_nodes(self) -> int:
        return sum(self.num_nodes)

    @property
    def reading_needs(self) -> Needs:
        columns = [column for by_type in self.columns.values() for own in by_type.values() for column in own.values()]
        arrays = [*self.edges, *(column.chunks for column in (*columns, *self.raw_ids.values()))]
        chunks = (chunk for chunks in arrays for chunk in chunks if isinstance(chunk, Chunk))
        return needs_to_read(chunks, all_features(self.features), self._work_bytes)

    @property
    def _work_bytes(self) -> int:
        return ARROW_WORK_BYTES if self.text_paths or self.raw_ids or any(self.columns.values()) else 0

    @property
    def text_paths(self) -> list[str]:
        return sorted({chunk for chunks in self.edges for chunk in chunks if isinstance(chunk, str)})

    @property
    def own_paths(self) -> list[str]:
        return self.text_paths

    def prepare(self, job: Job) -> DenseGraph:
        task = partial(_ingest_text, job.folder("text"))
        chunks = job.map("read text", task, list(enumerate(self.text_paths)), job.plan(Needs()))
        return self.with_text(dict(zip(self.text_paths, chunks, strict=True)))

    def with_text(self, ingested: dict[str, Chunk]) -> DenseGraph:
        edges = tuple(tuple(ingested[c] if isinstance(c, str) else c for c in chunks) for chunks in self.edges)
        for etype, chunks, declared in zip(self.etypes, edges, self.num_edges or (), strict=False):
            if (found := sum(chunk.num_rows for chunk in chunks)) != declared:
                raise InputError(
                    f"{self.metadata_path} gives the {type_label(etype)} {declared:,} edges, but there are "
                    f"{found:,} {describe_chunks(chunks)}. Check the count, and that every file is listed."
                )
        described = self.name, self.ntypes, self.etypes, self.options
        carried = self.features, self.columns, self.raw_ids
        return DenseGraph(
            *described,
            self.num_nodes,
            edges,
            *carried,
            work_bytes=self._work_bytes,
            metadata_folder=self.metadata_folder,
        )


def _ingest_text(folder: str, item: tuple[int, str]) -> Chunk:
    number, path = item
    target, num_rows = files.join(folder, str(number)), 0
    with files.publish(target) as file:
        for pairs in read_integers(path, ("source", "destination")):
            file.write(files.as_bytes(pairs))
            num_rows += len(pairs)
    return ArrayEdges(path, num_rows, ArrayFile(target, np.dtype(np.int64), (num_rows, 2)))


def read_chunked(path: str, options: SourceOptions) -> Graph:
    graph = _Metadata(path, options).graph()
    return graph if graph.text_paths else graph.with_text({})


class _Metadata:
    def __init__(self, path: str, options: SourceOptions) -> None:
        self._path, self._options = path, options
        self._content = self._typed(read_metadata_json(path), dict, "the whole file")
        self._unused_fills = set(options.fill_null)

    def graph(self) -> ChunkedGraph:
        names: dict[Kind, list[str]] = {kind: self._names(f"{kind}_type") for kind in KINDS}
        check_type_counts(len(names["node"]), len(names["edge"]))
        num_nodes = self._counts("node", len(names["node"]))
        if num_nodes is None:
            raise self._error("it needs 'num_nodes_per_type' or 'num_nodes_per_chunk'")
        specs = self._by_type("edges", names["edge"])
        graph = ChunkedGraph(
            name=self._typed(self._content.get("graph_name", "graph"), str, "'graph_name'"),
            ntypes=tuple(names["node"]),
            etypes=tuple(self._edge_type(name, set(names["node"])) for name in names["edge"]),
            options=self._options,
            metadata_folder=posixpath.dirname(self._path),
            metadata_path=self._path,
            num_nodes=num_nodes,
            num_edges=self._counts("edge", len(names["edge"])),
            edges=tuple(self._edge_chunks(name, specs.get(name)) for name in names["edge"]),
            features={kind: self._features(kind, names[kind]) for kind in KINDS},
            columns={kind: self._columns(kind, names[kind]) for kind in KINDS},
            raw_ids=self._raw_ids(names["node"]),
        )
        if self._unused_fills:
            raise InputError(f"--fill-null names {sorted(self._unused_fills)}: no Parquet feature or column does.")
        return graph

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._path}: {problem}.")

    def _typed(self, value: Any, kind: type, what: str) -> Any:
        if not isinstance(value, kind):
            expected = {"dict": "an object", "list": "a list", "str": "a string"}[kind.__name__]
            actual = "missing" if value is None else reprlib.repr(value)
            raise self._error(f"{what} must be {expected}, but is {actual}")
        return value

    def _names(self, key: str) -> list[str]:
        names = self._typed(self._content.get(key), list, repr(key))
        return [self._typed(name, str, f"each {key!r}") for name in names]

    def _by_type(self, key: str, names: list[str]) -> dict[str, Any]:
        entries = self._typed(self._content.get(key, {}), dict, repr(key))
        if unknown := sorted(set(entries) - set(names)):
            raise self._error(f"{key!r} has {unknown[0]!r}, which is not in the list of types")
        return entries

    def _edge_type(self, name: str, ntypes: set[str]) -> EdgeType:
        """Names may hold colons themselves, as long as the node types leave one way to split."""
        words = name.split(":")
        splits = [
            (":".join(words[:i]), ":".join(words[i:j]), ":".join(words[j:]))
            for i in range(1, len(words) - 1)
            if ":".join(words[:i]) in ntypes
            for j in range(i + 1, len(words))
            if ":".join(words[j:]) in ntypes
        ]
        if len(splits) != 1:
            raise self._error(
                f"the edge type {name!r} must read as source:relation:destination in exactly one way, "
                f"with the node types {sorted(ntypes)}"
            )
        return splits[0]

    def _counts(self, kind: Kind, num_types: int) -> tuple[int, ...] | None:
        found = {}
        for key in (f"num_{kind}s_per_type", f"num_{kind}s_per_chunk"):
            if key in self._content:
                entries = self._typed(self._content[key], list, repr(key))
                if len(entries) != num_types:
                    raise self._error(f"{key!r} has {len(entries)} entries for {num_types} {kind} types")
                sizes = [entry if isinstance(entry, list) else [entry] for entry in entries]
                what = f"{self._path}: each count in {key!r}"
                found[key] = tuple(sum(check_integer(what, size, 0) for size in entry) for entry in sizes)
        if len(set(found.values())) > 1:
            raise self._error(" but ".join(f"{key!r} gives {list(counts)}" for key, counts in found.items()))
        return next(iter(found.values()), None)

    def _files(self, spec: Any, what: str) -> tuple[str, list[str]]:
        spec = self._typed(spec, dict, f"the entry of the {what}")
        file_format = self._typed(spec.get("format"), dict, f"'format' of the {what}").get("name")
        if str(file_format).lower() not in ("csv", "numpy", "parquet"):
            raise self._error(f"the {what} has the format {file_format!r}; use csv, numpy or parquet")
        listed = self._typed(spec.get("data"), list, f"'data' of the {what}")
        entries = [self._typed(entry, str, f"each path of the {what}") for entry in listed]
        paths = [resolve_listed_path(self._path, entry) for entry in entries]
        for entry, path, is_file in zip(entries, paths, files.each(_is_file, paths), strict=True):
            if not is_file:
                raise self._error(f"the {what} lists {entry!r}, but there is no file {path}")
        return file_format.lower(), paths

    def _edge_chunks(self, name: str, spec: Any) -> tuple[Chunk | str, ...]:
        file_format, paths = self._files(spec, f"edge type {name!r} in 'edges'")
        if file_format == "csv":
            return tuple(paths)
        return tuple(files.each(parquet_edges if file_format == "parquet" else _npy_edges, paths))

    def _features(self, kind: Kind, names: list[str]) -> FeaturesByType:
        by_type = self._by_type(f"{kind}_data", names)
        result = []
        for type_name in names:
            specs = self._typed(by_type.get(type_name, {}), dict, f"{type_name!r} in '{kind}_data'")
            features = {name: self._feature(type_name, name, spec) for name, spec in specs.items()}
            result.append({name: feature for name, feature in features.items() if feature is not None})
        return tuple(result)

    def _feature(self, type_name: str, name: str, spec: Any) -> Feature | None:
        what = f"feature {name!r} of {type_name!r}"
        file_format, paths = self._files(spec, what)
        if not paths:
            return None
        if file_format == "csv":
            raise self._error(f"the {what} is csv, which has no dtype; save it as numpy or parquet")
        if file_format == "numpy":
            return join_chunks(what, files.each(npy_tensor, paths))
        tables = {table.origin: table for table in open_parquet_files(paths)}
        return join_chunks(what, files.each(lambda path: self._parquet_tensor(name, tables[path]), paths))

    def _own_entries(self, key: str, names: list[str]) -> dict[int, Any]:
        """What `daskpart chunk` adds. Another writer's raw-ID mapping may be in any order, so it is not read."""
        entries = self._by_type(key, names) if "daskpart_version" in self._content else {}
        return {t: entries[name] for t, name in enumerate(names) if name in entries}

    def _columns(self, kind: Kind, names: list[str]) -> dict[int, dict[str, Column]]:
        return {
            t: {name: self._column(name, spec) for name, spec in self._typed(specs, dict, f"'{kind}_columns'").items()}
            for t, specs in self._own_entries(f"{kind}_columns", names).items()
        }

    def _raw_ids(self, names: list[str]) -> dict[int, Column]:
        return {t: self._column("orig", spec) for t, spec in self._own_entries("raw_id_mappings", names).items()}

    def _column(self, name: str, spec: Any) -> Column:
        tables = open_parquet_files(self._files(spec, f"column {name!r}")[1])
        if not tables or any(name not in table.schema.names for table in tables):
            raise self._error(f"the files listed for the column {name!r} must all have it")
        arrow_type = plain_type(tables[0].type_of(name))
        return Column(arrow_type, tuple(ArrowRows.of(table, name, arrow_type) for table in tables))

    def _parquet_tensor(self, feature: str, file: ParquetChunk) -> TensorChunk:
        fills = self._options.fill_null
        self._unused_fills.difference_update([feature, *column_names(file)])
        tensor = parquet_tensor(file, {name: fills.get(name, fills.get(feature)) for name in column_names(file)})
        return tensor._replace(has_time_zone=any(has_time_zone(file.type_of(name)) for name in column_names(file)))


def _is_file(path: str) -> bool:
    return files.exists(path) and not files.is_dir(path)


def _npy_edges(path: str) -> Chunk:
    file = ArrayFile.from_npy(path)
    if file.shape[1:] != (2,) or file.dtype.kind not in "iu":
        raise InputError(f"{path} holds {file.dtype} of shape {file.shape}, but edges are integers, (edges, 2).")
    return ArrayEdges(path, len(file), file)
