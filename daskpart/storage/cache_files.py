"""The feature cache in the native format: what it was ranked for, and what its files are called."""

from typing import Any, NamedTuple

import numpy as np

from daskpart.graph.ids import offsets_of
from daskpart.storage.manifest import StoredFeature

CACHE_IDS = "cache_ids.npy"  # Per-type IDs of the cached nodes: one type after the other, each ascending.
CACHE_COUNTS = "cache_counts.npy"  # For each node type.


class CacheShape(NamedTuple):
    ratio: float = 0.0
    fanouts: tuple[int, ...] = (15, 10, 5)
    batch_size: int = 1024
    mask: str | None = None  # None: the default mask if the graph has it, or else every node.

    @classmethod
    def recorded(cls, output_options: dict[str, Any]) -> CacheShape:
        shape = cls(
            **{name: output_options[f"cache_{name}"] for name in cls._fields if f"cache_{name}" in output_options}
        )
        return shape._replace(fanouts=tuple(shape.fanouts))

    def to_json(self) -> dict[str, Any]:
        return {f"cache_{name}": value for name, value in self._asdict().items() if self.ratio and value is not None}

    def capacity(self, owned_nodes: int) -> int:
        return int(min(self.ratio * owned_nodes, 2**62) + 1e-6)  # 0.29 * 100 falls just short of 29.


NO_CACHE = CacheShape()


def cache_file(stored: StoredFeature) -> str:
    """Holds the rows of the cached nodes of `stored.types`."""
    return f"cache_{stored.file}"


def cache_spans(counts: np.ndarray, types: tuple[int, ...] | None = None) -> dict[int, slice]:
    """Where each type's rows are in a cache file that holds `types` (default: all)."""
    type_ids = list(range(len(counts)) if types is None else types)
    offsets = offsets_of(counts[type_ids]).tolist()
    return {type_id: slice(offsets[i], offsets[i + 1]) for i, type_id in enumerate(type_ids)}
