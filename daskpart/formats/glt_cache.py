"""GLT's hot-feature cache: rows of a node type's matrix that belong to other parts, and their input IDs."""

from collections.abc import Iterator

import numpy as np

from daskpart.formats import torch_file
from daskpart.formats.glt_features import Matrix, joined, matrix_dtype
from daskpart.formats.glt_paths import place
from daskpart.formats.native import PartReader
from daskpart.formats.tensor import Tensor
from daskpart.parts.cached_rows import owner_rows
from daskpart.parts.stored import part_array
from daskpart.storage.cache_files import CACHE_COUNTS, CACHE_IDS, cache_spans
from daskpart.storage.manifest import ORIG_IDS, StoredFeature
from daskpart.storage.npy import ArrayFile


def write_caches(cache_folder: str, chosen: list[Matrix], part: PartReader) -> None:
    """`cache_folder` has each part's choice of nodes. A type with none gets no files."""
    counts, ids = (part_array(cache_folder, part.number, name) for name in (CACHE_COUNTS, CACHE_IDS))
    spans = cache_spans(counts.read())
    for matrix in chosen:
        span = spans[matrix[0].type_id]
        if span.stop > span.start:
            _write_cache(part, matrix, ids.rows(span.start, span.stop))


def _write_cache(part: PartReader, matrix: Matrix, ids: ArrayFile) -> None:
    export, type_id, dtype = part.export, matrix[0].type_id, matrix_dtype(matrix)
    nodes, width = export.manifest.ranges["node"], sum(own.width for own in matrix)
    input_ids = StoredFeature("", np.dtype(np.int64), (), tuple(range(nodes.num_types)), ORIG_IDS["node"])

    def read(stored: StoredFeature) -> Iterator[np.ndarray]:
        for batch in ids.batches(export.plan.batch_rows(2 * max(8, width * dtype.itemsize))):
            yield np.concatenate(list(owner_rows(export.native_folder, nodes, stored, type_id, batch, export.plan)))

    rows = (joined(matrix, pieces) for pieces in zip(*(read(own.stored) for own in matrix), strict=True))
    tensors = {
        "feats": Tensor(dtype, (len(ids), width), rows),
        "ids": Tensor.vector(np.int64, len(ids), read(input_ids)),
    }
    for name, tensor in tensors.items():
        with part.publish(f"{place(export.manifest, 'node_feat', 'node', type_id)}/cache_{name}.pt") as file:
            torch_file.save(file, tensor)
