"""Matches a table that has one row for each node of a type to those nodes, by raw ID."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.chunks import place_of
from daskpart.sources.graph import DenseGraph
from daskpart.sources.raw_ids.encoding import KeyedRows, encode
from daskpart.sources.raw_ids.keys import KeyRows, raw_id_column, select_lookup_type, shown, validate_key_columns
from daskpart.sources.raw_ids.nodes import survey_nodes
from daskpart.sources.tables.table import Table
from daskpart.storage.npy import JoinedFiles

_BATCH_ROWS = 1 << 16


def match_rows_to_nodes(
    job: Job, needs: Needs, graph: DenseGraph, type_id: int, table: Table, value_name: str, hint: str = ""
) -> JoinedFiles:
    """Return the input ID of each row of `table`, with shape (rows, 1).

    Raise InputError unless each node has exactly one row. `value_name` is what a row gives its node, with its
    article, such as "an owner". `hint` ends each message.
    """
    id_columns = [(file, table.keys.ids[0]) for file in table.files]
    validate_key_columns(id_columns, hint)
    needs = replace(needs, state_bytes=needs.state_bytes + graph.num_nodes[type_id])
    (nodes,) = survey_nodes(job, job.plan(needs), [graph.ntypes[type_id]], [raw_id_column(graph, type_id)])
    key_types = (select_lookup_type(nodes.column.arrow_type, id_columns),)
    chunks = tuple(KeyRows(file.origin, file.num_rows, file, table.keys.ids, key_types) for file in table.files)

    def create_error(message: str) -> InputError:
        return InputError(f"{message} {hint}".rstrip())

    try:
        arrays, unknown = encode(job, needs, [nodes], [KeyedRows(chunks, (0,))])
    except InputError as error:  # The IDs cannot be converted to the nodes' type.
        raise create_error(str(error)) from error
    if unknown is not None:
        raise create_error(f"{unknown.place}: {unknown.key} is not a node of the {unknown.ntype}. Remove that row.")
    input_ids, has_row = JoinedFiles([array for _, array in arrays[0]]), np.zeros(len(nodes.flat_ids), bool)
    for first_row, batch in _read_batches(input_ids, table.num_rows):
        is_first = np.zeros(len(batch), bool)
        is_first[np.unique(batch, return_index=True)[1]] = True
        if (repeats := np.flatnonzero(~is_first | has_row[batch])).size:
            key, location = shown(nodes.key_at(int(batch[repeats[0]]))), place_of(chunks, first_row + int(repeats[0]))
            raise create_error(f"{location}: the node {key} has {value_name} already. Keep one row for each node.")
        has_row[batch] = True
    if table.num_rows < len(has_row):
        raise create_error(
            f"{table.name} has {table.num_rows:,} {value_name.split()[-1]}s, but the {type_label(nodes.ntype)} has "
            f"{len(has_row):,} nodes. The first without one is {shown(nodes.key_at(int(has_row.argmin())))}."
        )
    return input_ids


def _read_batches(input_ids: JoinedFiles, row_count: int) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, row_count, _BATCH_ROWS):
        yield start, input_ids.read(start, min(row_count, start + _BATCH_ROWS))[:, 0]
