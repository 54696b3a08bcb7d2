"""What a part holds that is not a tensor, as Arrow."""

from typing import Any

import numpy as np

from daskpart.loader.store import PartStore
from daskpart.storage.manifest import ORIG_IDS, Kind, Manifest

_MAX_PLAIN_BYTES = 2**31 - 1  # What one array with 32-bit offsets holds.


def raw_ids(manifest: Manifest, part_id: int, store: PartStore, ntype: str) -> Any:
    import pyarrow as pa

    from daskpart.storage.arrow import is_bytes, to_arrow

    stored = manifest.raw_id_file(manifest.ntypes.index(ntype))
    if stored is None:
        return to_arrow(store.array(ORIG_IDS["node"])[manifest.rows_by_type("node", part_id)[ntype]].astype(np.int64))
    ids = store.table(stored.file).column(0)[manifest.rows_by_type("node", part_id, stored.types)[ntype]]
    if is_bytes(ids.type) and ids.nbytes > _MAX_PLAIN_BYTES:
        ids = ids.cast(pa.type_for_alias(f"large_{stored.arrow_type}"))
    return ids.combine_chunks()


def tables_by_type(manifest: Manifest, part_id: int, store: PartStore, kind: Kind) -> dict[Any, Any]:
    import pyarrow as pa

    columns: dict[Any, dict[str, Any]] = {name: {} for name in manifest.types(kind)}
    for stored in sorted(manifest.columns[kind], key=lambda stored: stored.name):
        rows = store.table(stored.file).column(0)
        for name, span in manifest.rows_by_type(kind, part_id, stored.types).items():
            columns[name][stored.name] = rows[span]
    return {name: pa.Table.from_arrays(list(own.values()), list(own)) for name, own in columns.items()}
