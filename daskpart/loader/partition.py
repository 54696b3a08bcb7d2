"""One part, opened in constant time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskpart.book.arrays import ArrayKind, as_kind
from daskpart.errors import DamagedOutputError, InputError
from daskpart.graph.display import feature_list, html_table
from daskpart.graph.types import DEFAULT_NTYPE, EdgeType
from daskpart.loader.books import book_of
from daskpart.loader.cache import open_cache
from daskpart.loader.store import PartStore
from daskpart.loader.tables import raw_ids, tables_by_type
from daskpart.storage.manifest import GRAPH_ARRAYS, KINDS, ORIG_IDS, Kind, Manifest, part_file


@dataclass(frozen=True, repr=False)
class LocalGraph:
    """A CSC over local IDs: owned nodes first, then the halo. Column v lists the sources of v's in-edges."""

    indptr: Any
    indices: Any
    node_ids: Any  # Global ID of each local node.
    edge_ids: Any  # Global ID of each edge, in CSC order.
    type_per_edge: Any
    inner_node: Any
    inner_edge: Any

    def __repr__(self) -> str:
        return f"LocalGraph({len(self.node_ids):,} nodes, {len(self.indices):,} edges)"


class LoadedArray(NamedTuple):
    public: Any  # The array or tensor that the user has, and may reshape or rebind in place.
    mapped: np.ndarray  # The same memory, as it was opened.


class Partition:
    """A part's graph, features, original IDs and book. Features and IDs cover owned rows, in global order."""

    def __init__(self, manifest: Manifest, part_id: int, store: PartStore, arrays: ArrayKind) -> None:
        self.manifest, self.part_id = manifest, part_id
        self._store, self._arrays = store, arrays
        self._loaded: list[LoadedArray] = []  # Every array handed out, in an order that is the same in each process.
        self.book = book_of(manifest, part_id, arrays)
        # The original values of the attributes that a pickle omits, unless the user has changed them.
        self._originals: dict[str, Any] = {"manifest": manifest, "book": self.book}
        self.graph = LocalGraph(*(self._hand_out(store.array(f"{name}.npy")) for name in GRAPH_ARRAYS))
        self.node_feats: dict[str, dict[str, Any]] = self._features("node")
        self.edge_feats: dict[EdgeType, dict[str, Any]] = self._features("edge")
        self.orig_nids: dict[str, Any] = self._by_type("node", ORIG_IDS["node"])
        self.orig_eids: dict[EdgeType, Any] = self._by_type("edge", ORIG_IDS["edge"])
        self.cached_nids, self.cached_feats = open_cache(manifest, part_id, store, self._hand_out)

    def __repr__(self) -> str:
        owned = len(self.manifest.ranges["node"].part_range(self.part_id))
        return (
            f"Partition({self.part_id} of {self.manifest.num_parts}, {owned:,} owned nodes, "
            f"{len(self.graph.node_ids) - owned:,} halo nodes, {len(self.graph.indices):,} edges)"
        )

    def _repr_html_(self) -> str:
        def stored(kind: Kind, type_id: int) -> str:
            tensors = {own.name: own for own in self.manifest.features[kind] if type_id in own.types}
            columns = [own.name for own in self.manifest.columns[kind] if type_id in own.types]
            return feature_list(tensors | dict.fromkeys(columns))

        rows = (
            (f"{kind}s", name, int(self.manifest.ranges[kind].counts[self.part_id, type_id]), stored(kind, type_id))
            for kind in KINDS
            for type_id, name in enumerate(self.manifest.types(kind))
        )
        return html_table(repr(self), ("", "type", "owned", "stored features"), rows)

    def __reduce__(self) -> tuple[Any, ...]:
        from daskpart.loader.pickling import reduce_part

        return reduce_part(self)

    def raw_ids(self, ntype: str = DEFAULT_NTYPE) -> Any:
        """The user's own IDs for the owned nodes of a type, as an Arrow array."""
        if ntype not in self.orig_nids:
            raise InputError(f"Unknown node type {ntype!r}. The graph has {list(self.orig_nids)}.")
        return raw_ids(self.manifest, self.part_id, self._store, ntype)

    def to_pyg(self, halo: bool = False) -> Any:
        """PyG's `Data` or `HeteroData` of the owned nodes and the edges among them; with `halo`, of all in-edges."""
        from daskpart.loader.pyg import to_pyg  # Late: PyG is an extra.

        return to_pyg(self, halo)

    @cached_property
    def node_tables(self) -> dict[str, Any]:
        """For each node type, an Arrow table of the owned rows' columns that are not tensors."""
        return self._read_tables("node")

    @cached_property
    def edge_tables(self) -> dict[EdgeType, Any]:
        return self._read_tables("edge")

    def _read_tables(self, kind: Kind) -> dict[Any, Any]:
        tables = self._originals[f"{kind}_tables"] = tables_by_type(self.manifest, self.part_id, self._store, kind)
        return dict(tables)

    def _hand_out(self, array: np.ndarray) -> Any:
        self._loaded.append(LoadedArray(as_kind(array.view(), self._arrays), array))
        return self._loaded[-1].public

    def _by_type(self, kind: Kind, file: str, types: tuple[int, ...] | None = None) -> dict[Any, Any]:
        rows = self._store.array(file)
        spans = self.manifest.rows_by_type(kind, self.part_id, types)
        expected = max((span.stop for span in spans.values()), default=0)
        if len(rows) != expected:
            raise DamagedOutputError(
                f"{part_file(self.part_id, file)} has {len(rows):,} rows, but the manifest gives {expected:,}. "
                "Copy the manifest and the part from the same output."
            )
        return {name: self._hand_out(rows[span]) for name, span in spans.items()}

    def _features(self, kind: Kind) -> dict[Any, dict[str, Any]]:
        features: dict[Any, dict[str, Any]] = {name: {} for name in self.manifest.types(kind)}
        for stored in self.manifest.features[kind]:
            for name, rows in self._by_type(kind, stored.file, stored.types).items():
                features[name][stored.name] = rows
        return features
