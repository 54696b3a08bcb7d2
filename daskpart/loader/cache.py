"""A part's copies of other parts' node features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from daskpart.errors import DamagedOutputError
from daskpart.loader.store import PartStore
from daskpart.storage.cache_files import CACHE_COUNTS, CACHE_IDS, CacheShape, cache_file, cache_spans
from daskpart.storage.manifest import Manifest, part_file


def open_cache(
    manifest: Manifest, part_id: int, store: PartStore, hand_out: Callable[[np.ndarray], Any]
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The cached nodes' IDs and their features, by type. Both are empty if the output has no cache."""
    if not CacheShape.recorded(manifest.options["output"]).ratio:
        return {}, {}
    counts = store.array(CACHE_COUNTS)

    def by_type(file: str, types: tuple[int, ...] | None = None) -> dict[str, Any]:
        rows, spans = store.array(file), cache_spans(counts, types)
        if (counts < 0).any() or len(rows) != max(span.stop for span in spans.values()):
            raise DamagedOutputError(f"{part_file(part_id, file)} does not match {CACHE_COUNTS}. Copy the part again.")
        return {manifest.ntypes[type_id]: hand_out(rows[span]) for type_id, span in spans.items()}

    features: dict[str, dict[str, Any]] = {ntype: {} for ntype in manifest.ntypes}
    for stored in manifest.features["node"]:
        for ntype, rows in by_type(cache_file(stored), stored.types).items():
            features[ntype][stored.name] = rows
    return by_type(CACHE_IDS), features
