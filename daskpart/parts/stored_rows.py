"""A part's raw IDs and original IDs, read back in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.parts.stored import part_array
from daskpart.sources.chunks import rows_between
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.table_files import ArrowRows
from daskpart.storage import files
from daskpart.storage.arrow import plain_type, to_arrow
from daskpart.storage.manifest import ORIG_IDS, Kind, Manifest, StoredColumn, part_file
from daskpart.storage.npy import ArrayFile


def column_chunk(folder: str, part: int, stored: StoredColumn) -> ArrowRows:
    table = ParquetChunk.open(files.join(folder, part_file(part, stored.file)))
    return ArrowRows.of(table, stored.name, plain_type(table.schema.field(stored.name).type))


def stored_input_ids(folder: str, manifest: Manifest, kind: Kind, part: int, type_id: int) -> ArrayFile:
    start, stop = manifest.ranges[kind].local_offsets(part)[type_id : type_id + 2].tolist()
    return part_array(folder, part, ORIG_IDS[kind]).rows(start, stop)


def raw_id_type(manifest: Manifest, type_id: int) -> Any:
    stored = manifest.raw_id_file(type_id)
    return pa.int64() if stored is None else pa.type_for_alias(stored.arrow_type)


def stored_raw_ids(
    folder: str, manifest: Manifest, part: int, type_id: int, batch_rows: int, rows: range | None = None
) -> Iterator[Any]:
    """Of the nodes of one type that a part owns, or of `rows` among them."""
    rows = range(manifest.ranges["node"].counts[part, type_id]) if rows is None else rows
    if (stored := manifest.raw_id_file(type_id)) is None:
        batches = stored_input_ids(folder, manifest, "node", part, type_id).batches(batch_rows, rows.start, rows.stop)
        return (to_arrow(ids.astype(np.int64)) for ids in batches)
    first = manifest.rows_by_type("node", part, stored.types)[manifest.ntypes[type_id]].start
    return rows_between([column_chunk(folder, part, stored)], first + rows.start, first + rows.stop, batch_rows)
