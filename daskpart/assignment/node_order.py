"""Checksums of the raw IDs in input order, which tie an assignment's owners to the nodes that it was made for."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from daskpart.assignment.result import Assignment
from daskpart.errors import InputError
from daskpart.graph.types import type_label
from daskpart.sources.chunks import rows_between
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.arrow import is_bytes, to_numpy, value_offsets

_BATCH_ROWS = 1 << 16
_ROW_NUMBERS = "row numbers"


def _compute_checksum(graph: DenseGraph, type_id: int) -> str:
    """Return a checksum that does not depend on how the raw IDs are divided into files and batches."""
    if type_id not in graph.raw_ids:
        return _ROW_NUMBERS
    column, length_hash, value_hash = graph.raw_ids[type_id], blake2b(), blake2b()
    for raw_ids in rows_between(column.chunks, 0, column.num_rows, _BATCH_ROWS):
        if is_bytes(raw_ids.type):
            offsets = value_offsets(raw_ids)
            length_hash.update(files.as_bytes(np.diff(offsets)))
            value_hash.update(memoryview(raw_ids.buffers()[2] or b"")[offsets[0] : offsets[-1]])
        else:
            value_hash.update(files.as_bytes(to_numpy(raw_ids)))
    return blake2b(length_hash.digest() + value_hash.digest(), digest_size=16).hexdigest()


def record_node_order(assignment: Assignment, graph: DenseGraph) -> Assignment:
    """Return `assignment` with the checksums that `validate_node_order` compares."""
    checksums = {ntype: _compute_checksum(graph, type_id) for type_id, ntype in enumerate(graph.ntypes)}
    return replace(assignment, raw_id_checksums=checksums)


def validate_node_order(assignment: Assignment, graph: DenseGraph, hint: str) -> None:
    """Raise InputError if `assignment` records other raw IDs than `graph` has, or another order of them."""
    for type_id, ntype in enumerate(graph.ntypes):
        expected = assignment.raw_id_checksums.get(ntype)
        if expected is not None and expected != _compute_checksum(graph, type_id):
            raise InputError(
                f"The assignment was made for other raw IDs of the {type_label(ntype)}, or for another row order, so "
                "its owners would go to the wrong nodes. Run assign on this source, or give --assignment a table "
                f"with the columns 'id' and 'part'. To apply the owners by row number regardless, {hint}."
            )
