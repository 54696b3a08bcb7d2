"""GraphLearn-for-PyTorch's partition folder.

GLT does not renumber: its books are one owner for each ID. So every ID here is an input ID, and the user's
files of labels and training seeds stay valid.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import numpy as np

from daskpart.errors import InputError
from daskpart.formats import torch_file
from daskpart.formats.fields import Field, Fields, refuse_empty_blocks
from daskpart.formats.glt_cache import write_caches
from daskpart.formats.glt_features import (
    Matrix,
    is_target,
    joined,
    list_fields_outside,
    matrices,
    matrix_dtype,
    weights,
)
from daskpart.formats.glt_graph import node_input_ids, write_graphs
from daskpart.formats.glt_paths import is_homogeneous, place
from daskpart.formats.input_order import ReadRows, in_input_order
from daskpart.formats.native import Export, PartReader, checked_rows
from daskpart.formats.tensor import Tensor
from daskpart.graph.types import type_label
from daskpart.parts.options import OutputOptions
from daskpart.runtime.job import Job
from daskpart.storage.checksum import FileRecords, merged, publish_recorded
from daskpart.storage.manifest import KINDS, Kind, Manifest

META = "META"
# A `.pkl` is pickled tensors back to back. Their size is fixed, so that the bytes do not depend on the budget.
_CHUNK_BYTES = 1 << 20


def settle(manifest: Manifest, fields: Fields, options: OutputOptions) -> OutputOptions:
    chosen = matrices(fields, options.feature_matrix)
    for matrix in chosen:
        matrix_dtype(matrix)
    if options.cache_ratio:
        cached_types(fields, options)
    refuse_empty_blocks(manifest, [own for matrix in chosen for own in matrix], "GLT cannot load such a part")
    empty = np.flatnonzero(~manifest.ranges["edge"].counts.all(axis=0))
    if empty.size and options.graph_formats == ("coo",):
        raise InputError(
            f"Some parts get no edges of the {type_label(manifest.etypes[empty[0]])}, and GLT cannot load an empty "
            "COO graph. Pass --graph-formats csc, or use fewer parts."
        )
    layout = options.graph_formats or ("csc" if empty.size else "coo")
    return replace(options, graph_formats=layout, halo_out_edges=options.halo().out_edges)


def cached_types(fields: Fields, options: OutputOptions) -> list[int]:
    types = [matrix[0].type_id for matrix in matrices(fields, options.feature_matrix) if matrix[0].kind == "node"]
    if not types:
        raise InputError(
            "GLT caches rows of the nodes' feature matrix, and there is none. Name one with --feature-matrix, "
            "or pass --cache-ratio 0."
        )
    return types


def write(job: Job, export: Export) -> FileRecords:
    manifest, chosen = export.manifest, matrices(export.fields, export.options.feature_matrix)
    _tell(job, export, chosen)
    writers = partial(_write_matrices, chosen), partial(write_graphs, node_input_ids(job, export))
    records = export.map_parts(job, "write glt", *writers)
    if export.options.cache_ratio:
        of_nodes = [matrix for matrix in chosen if matrix[0].kind == "node"]
        records |= export.map_parts(job, "write glt caches", partial(write_caches, export.scratch, of_nodes))
    whole = [partial(_book, export, kind, t) for kind in KINDS[::-1] for t in range(len(manifest.types(kind)))]
    whole += [partial(_data, export, field) for field in list_fields_outside(export.fields, chosen)]
    records |= merged(job.map("write books", partial(_write_whole, export.folder), whole, export.plan))
    is_typed = not is_homogeneous(manifest)
    meta = {
        "num_parts": manifest.num_parts,
        "data_cls": "hetero" if is_typed else "homo",
        "node_types": list(manifest.ntypes) if is_typed else None,
        "edge_types": list(manifest.etypes) if is_typed else None,
    }
    with publish_recorded(export.folder, META, records) as file:
        pickler = pickle.Pickler(file, 4)
        pickler.fast = True  # No memo: it would record which equal strings happen to be one object.
        pickler.dump(meta)
    return records


def _tell(job: Job, export: Export, chosen: list[Matrix]) -> None:
    if chosen:
        job.progress.say(f"feature matrices: {_join_names([' + '.join(f.key for f in matrix) for matrix in chosen])}")
    others = list_fields_outside(export.fields, chosen)
    if others:
        job.progress.say(f"in node_data and edge_data: {_join_names([field.key for field in others])}")
    weight_keys = {field.key for field in weights(export.fields).values()}
    if unused := [field.key for field in others if not is_target(field.stored.name) and field.key not in weight_keys]:
        job.progress.warn(
            f"GLT will not load {_join_names(unused)} as features; they are in node_data and edge_data. "
            "To put one in its type's matrix, name it and the matrix's other features with --feature-matrix."
        )
    if export.options.graph_formats == ("csc",) and not export.manifest.ranges["edge"].counts.all():
        job.progress.warn(
            "some parts lack an edge type, so GLT raises an error unless it is given input_layout='CSC' and "
            "edge_dir='in'."
        )


def _join_names(names: list[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)


def _write_matrices(chosen: list[Matrix], part: PartReader) -> None:
    for matrix in chosen:
        kind, type_id, dtype = matrix[0].kind, matrix[0].type_id, matrix_dtype(matrix)
        folder, ids = place(part.export.manifest, f"{kind}_feat", kind, type_id), part.input_ids(kind, type_id)
        step = max(1, _CHUNK_BYTES // (dtype.itemsize * sum(own.width for own in matrix)))
        with part.publish(f"{folder}/feats.pkl") as file:
            for pieces in zip(*(part.feature_file(own).batches(step) for own in matrix), strict=True):
                rows = joined(matrix, pieces)
                torch_file.dump(file, Tensor(dtype, rows.shape, [rows]))
        with part.publish(f"{folder}/ids.pkl") as file:
            for batch in ids.batches(_CHUNK_BYTES // 8):
                torch_file.dump(file, Tensor.vector(np.int64, len(batch), [batch]))


def _book(export: Export, kind: Kind, type_id: int) -> tuple[str, Tensor]:
    """Every trainer loads the owner of every edge, so those are narrow."""
    narrow = np.uint8 if export.manifest.num_parts <= 256 else np.int32
    dtype = np.dtype(np.int64 if kind == "node" else narrow)
    owners: ReadRows = lambda part, start, stop: part.number  # noqa: E731
    name = place(export.manifest, f"{kind}_pb", kind, type_id)
    return f"{name}.pt", in_input_order(export, kind, type_id, dtype, (), owners)


def _data(export: Export, own: Field) -> tuple[str, Tensor]:
    """A feature outside the matrix, for the whole graph: the form in which GLT takes labels."""

    def read(part: PartReader, start: int, stop: int) -> np.ndarray:
        return checked_rows(own, part.feature_file(own).read(start, stop)).astype(own.dtype, copy=False)

    tensor = in_input_order(export, own.kind, own.type_id, own.dtype, own.stored.row_shape, read)
    return get_data_path(export.manifest, own), tensor


def get_data_path(manifest: Manifest, field: Field) -> str:
    """Return the file of a feature that is outside its type's matrix."""
    return f"{place(manifest, f'{field.kind}_data', field.kind, field.type_id)}/{quote(field.stored.name, safe='')}.pt"


def _write_whole(folder: str, make: Callable[[], tuple[str, Tensor]]) -> FileRecords:
    records: FileRecords = {}
    name, tensor = make()
    with publish_recorded(folder, name, records) as file:
        torch_file.save(file, tensor)
    return records
