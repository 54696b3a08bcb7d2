"""Reads the values by which `column_roles` checks an edge table. Tables with conclusive names are not read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.sources.chunks import Chunk, rows_between
from daskpart.sources.column_roles import EndpointOverlap, Sample, are_ratings_and_times
from daskpart.sources.key_names import parse_name
from daskpart.sources.raw_ids.keys import KEY_BYTES, can_be_key
from daskpart.sources.table_files import ArrowRows
from daskpart.sources.tables.table import Table
from daskpart.storage.arrow import decoded, plain_type

_SAMPLE_ROW_COUNT = 1000
_MAX_VALUE_LENGTH = 256


def _read_column(table: Table, name: str, row_count: int, batch_rows: int) -> Iterator[Any]:
    chunks = [ArrowRows.of(file, name, None) for file in table.files]
    return map(decoded, rows_between(chunks, 0, row_count, batch_rows))


def _is_integer_column(table: Table, name: str) -> bool:
    return all(pa.types.is_integer(plain_type(file.type_of(name))) for file in table.files if file.num_rows)


def _read_sample(table: Table, names: Sequence[str]) -> Sample:
    def read_values(name: str) -> list[Any]:
        if not all(can_be_key(file.type_of(name)) for file in table.files):
            return []  # Text that became floats or times, and that was checked when the table was opened.
        arrays = _read_column(table, name, _SAMPLE_ROW_COUNT, _SAMPLE_ROW_COUNT)
        values = (value for array in arrays for value in array.to_pylist() if value is not None)
        return list(values) if _is_integer_column(table, name) else [str(value)[:_MAX_VALUE_LENGTH] for value in values]

    return {name: read_values(name) for name in names}


def detect_ratings(table: Table) -> Table:
    """Return `table` with `EdgeRoles.has_ratings` set, if it has four unnamed columns."""
    if table.roles is None or len(table.carried) != 2 or not parse_name(table.keys.ids[0]).is_placeholder:
        return table
    if not all(_is_number_type(file.type_of(name)) for file in table.files if file.num_rows for name in table.carried):
        return table
    columns = (_read_column(table, name, _SAMPLE_ROW_COUNT, _SAMPLE_ROW_COUNT) for name in table.carried)
    ratings, times = ({str(value) for array in arrays for value in array.to_pylist()} for arrays in columns)
    return replace(table, roles=replace(table.roles, has_ratings=are_ratings_and_times(ratings, times)))


def _is_number_type(arrow_type: Any) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def has_numeric_endpoints(table: Table) -> bool:
    """Return whether the first endpoints are integers, or strings of digits."""
    sample = _read_sample(table, table.keys.ids)
    return all(str(value).lstrip("-").isdecimal() for values in sample.values() for value in values)


def _compute_maximum(plan: Plan, table: Table, name: str) -> int:
    arrays = _read_column(table, name, table.num_rows, plan.batch_rows(KEY_BYTES))
    return max(pc.max(array).as_py() or 0 for array in arrays)


def validate_endpoints(plan: Plan, table: Table) -> None:
    """Raise `InputError` if the values of an ingested table contradict the endpoints that position selected."""
    if table.roles is None or not (names := table.roles.sampled_columns):
        return
    sample = _read_sample(table, names)
    table.roles.validate_sample(sample)
    if table.roles.may_be_integer_triples(sample):
        table.roles.validate_maxima(sample, [_compute_maximum(plan, table, name) for name in names[:3]])


def compute_overlap(job: Job, needs: Needs, chunks: Sequence[Chunk], node_count: int) -> EndpointOverlap:
    """Count the nodes at each end of the edges in `chunks`. Dangling edges are skipped; a later stage reports them."""
    plan = job.plan(needs | Needs(state_bytes=2 * node_count))
    is_source, is_destination, has_self_loop = np.zeros(node_count, bool), np.zeros(node_count, bool), False
    for chunk in chunks:
        for sources, destinations in chunk.read(0, chunk.num_rows, plan.batch_rows(KEY_BYTES)):
            is_valid = (sources >= 0) & (sources < node_count) & (destinations >= 0) & (destinations < node_count)
            is_source[sources[is_valid]] = is_destination[destinations[is_valid]] = True
            has_self_loop |= bool((is_valid & (sources == destinations)).any())
    counts = int(np.count_nonzero(is_source)), int(np.count_nonzero(is_destination))
    is_source &= is_destination
    edge_count = sum(chunk.num_rows for chunk in chunks)
    return EndpointOverlap(*counts, int(np.count_nonzero(is_source)), has_self_loop, edge_count)
