"""The native format: what `manifest.json` says and what a part's files are called."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from daskpart.errors import DamagedOutputError, InputError
from daskpart.graph.ids import Ranges, offsets_of
from daskpart.graph.types import EdgeType
from daskpart.storage import files
from daskpart.storage.checksum import FileRecord, FileRecords

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
NATIVE = "native"

GRAPH_ARRAYS = ("indptr", "indices", "node_ids", "edge_ids", "type_per_edge", "inner_node", "inner_edge")

Kind = Literal["node", "edge"]
KINDS: tuple[Kind, Kind] = ("node", "edge")
ORIG_IDS: dict[Kind, str] = {"node": "orig_nids.npy", "edge": "orig_eids.npy"}
RAW_ID = "id"  # The one column of a raw-ID file.
TRAINER_ID = "trainer_id"  # The feature that --trainers-per-part adds.


def part_file(part: int, name: str) -> str:
    return f"part{part}/{name}"


@dataclass(frozen=True)
class StoredFeature:
    """One file in each part: the rows of `types`, one type after the other.

    Types whose feature has the same name, dtype and shape share a file, so that many types add no files.
    """

    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    types: tuple[int, ...]
    file: str

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "dtype": self.dtype.str}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> StoredFeature:
        dtype, row_shape = np.dtype(entry["dtype"]), tuple(entry["row_shape"])
        return cls(entry["name"], dtype, row_shape, tuple(entry["types"]), entry["file"])


@dataclass(frozen=True)
class StoredColumn:
    """Like `StoredFeature`, for what is not a tensor: a Parquet file of one column."""

    name: str
    arrow_type: str
    types: tuple[int, ...]
    file: str

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> StoredColumn:
        return cls(entry["name"], entry["arrow_type"], tuple(entry["types"]), entry["file"])


class _ListedFiles(Mapping[str, FileRecord]):
    """Makes records on demand: a trainer needs ten of what may be a hundred thousand."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self._entries = dict(entries)

    def __getitem__(self, name: str) -> FileRecord:
        try:
            return FileRecord(**self._entries[name])
        except TypeError as error:
            raise DamagedOutputError(f"The manifest's entry for {name} is damaged.") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@dataclass(frozen=True)
class Manifest:
    graph_name: str
    ntypes: tuple[str, ...]
    etypes: tuple[EdgeType, ...]
    ranges: dict[Kind, Ranges]
    features: dict[Kind, tuple[StoredFeature, ...]]
    options: dict[str, Any]
    statistics: dict[str, Any]
    files: FileRecords = field(default_factory=dict)
    layout: str = NATIVE
    raw_ids: tuple[StoredColumn, ...] = ()  # A node type that none of them holds has only its input IDs.
    columns: dict[Kind, tuple[StoredColumn, ...]] = field(default_factory=lambda: dict.fromkeys(KINDS, ()))
    dropped_edges: tuple[int, ...] = ()  # For each edge type; empty if nothing was dropped.
    input_description: tuple[str, ...] = ()  # How the source was read. The key is optional in the file.

    @property
    def num_parts(self) -> int:
        return self.ranges["node"].num_parts

    @property
    def trainers_per_part(self) -> int:
        return self.options["assignment"].get("trainers_per_part", 1)

    def types(self, kind: Kind) -> tuple[Any, ...]:
        return self.ntypes if kind == "node" else self.etypes

    def input_counts(self, kind: Kind) -> np.ndarray:
        """The rows of each type in the input, which its original IDs count."""
        counts = self.ranges[kind].counts.sum(axis=0)
        return counts + self.dropped_edges if kind == "edge" and self.dropped_edges else counts

    def raw_id_file(self, type_id: int) -> StoredColumn | None:
        return next((stored for stored in self.raw_ids if type_id in stored.types), None)

    def rows_by_type(self, kind: Kind, part: int, types: tuple[int, ...] | None = None) -> dict[Any, slice]:
        """Where each type's rows are in a part's file that holds `types` (default: all)."""
        type_ids = range(len(self.types(kind))) if types is None else types
        offsets = offsets_of(self.ranges[kind].counts[part, list(type_ids)]).tolist()
        return {self.types(kind)[t]: slice(offsets[i], offsets[i + 1]) for i, t in enumerate(type_ids)}

    def to_json(self) -> dict[str, Any]:
        """All but the list of files, which `OutputFolder.commit` adds."""
        return {
            "format_version": FORMAT_VERSION,
            "layout": self.layout,
            "graph_name": self.graph_name,
            "num_parts": self.num_parts,
            "node_types": self.ntypes,
            "edge_types": self.etypes,
            **{f"{kind}_offsets": self.ranges[kind].offsets.tolist() for kind in KINDS},
            **{f"{kind}_features": [stored.to_json() for stored in self.features[kind]] for kind in KINDS},
            **{f"{kind}_columns": [vars(stored) for stored in self.columns[kind]] for kind in KINDS},
            "raw_ids": [vars(stored) for stored in self.raw_ids],
            "dropped_edges": self.dropped_edges,
            "input_description": self.input_description,
            "options": self.options,
            "statistics": self.statistics,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Manifest:
        return cls(
            graph_name=content["graph_name"],
            ntypes=tuple(content["node_types"]),
            etypes=tuple((src, relation, dst) for src, relation, dst in content["edge_types"]),
            ranges={kind: _ranges(content, kind) for kind in KINDS},
            features={kind: tuple(map(StoredFeature.from_json, content[f"{kind}_features"])) for kind in KINDS},
            options=content["options"],
            statistics=content["statistics"],
            files=_ListedFiles(content["files"]),  # type: ignore[arg-type]  # Only ever read.
            layout=content["layout"],
            raw_ids=tuple(map(StoredColumn.from_json, content["raw_ids"])),
            columns={kind: tuple(map(StoredColumn.from_json, content[f"{kind}_columns"])) for kind in KINDS},
            dropped_edges=tuple(map(int, content["dropped_edges"])),
            input_description=tuple(map(str, content.get("input_description", ()))),
        )


def _ranges(content: dict[str, Any], kind: Kind) -> Ranges:
    offsets = np.array(content[f"{kind}_offsets"], np.int64)
    counts = np.diff(offsets).reshape(content["num_parts"], len(content[f"{kind}_types"]))
    if offsets[0] != 0 or (counts < 0).any():
        raise ValueError(f"{kind}_offsets must rise from 0")
    return Ranges(counts)


def read_manifest(folder: str) -> Manifest:
    return parse_manifest(manifest_content(folder), folder)


def manifest_content(folder: str) -> bytes:
    try:
        return files.read_bytes(files.join(folder, MANIFEST))
    except NotADirectoryError:
        raise InputError(f"{folder} is a file. Give the output's folder.") from None
    except FileNotFoundError:
        raise InputError(
            f"{folder} has no {MANIFEST}: it is not daskpart's output, or the run that wrote it did not finish."
        ) from None


def parse_manifest(text: bytes, folder: str) -> Manifest:
    content = files.parse_json(text, path := files.join(folder, MANIFEST))
    if not isinstance(content, dict) or "daskpart_version" not in content:
        raise InputError(f"{path} was not written by daskpart.")
    if content.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content.get('format_version')}; this daskpart reads up to "
            f"{FORMAT_VERSION}. Upgrade daskpart."
        )
    try:
        return Manifest.from_json(content)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise DamagedOutputError(f"{path} is damaged: {error!r}.") from error
