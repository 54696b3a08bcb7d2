"""Sorts the columns that travel with a table's rows into tensor features and the rest."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskpart.errors import InputError
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.arrow_tensors import (
    TensorColumn,
    declared_shape,
    has_time_zone,
    is_spark_vector,
    list_leaf_types,
    null_fill,
    observed_lengths,
    stated_shape,
    tensor_dtype,
)
from daskpart.sources.blocks import Block, even_blocks
from daskpart.sources.features import Column, Feature, TensorChunk, join_chunks
from daskpart.sources.table_files import ArrowRows, TableFile, TensorRows
from daskpart.sources.tables.table import Table
from daskpart.storage.arrow import plain_type, text_array

# Hashed features run to hundreds of thousands of values, nearly all zero: those stay sparse, in a column.
MAX_DENSIFIED = 1 << 14
_ROW_BYTES = 64

Lengths = list[set[int]]  # For each level of lists.


class Carried(NamedTuple):
    features: dict[str, Feature]
    columns: dict[str, Column]


def _voters(table: Table, name: str) -> list[TableFile]:
    """Empty files and columns of nothing but nulls have no say: writers give them any type."""
    typed = [file for file in table.files if not _is_untyped(file.type_of(name))]
    return [file for file in typed if file.num_rows] or typed[:1] or list(table.files[:1])


def _is_untyped(arrow_type: Any) -> bool:
    return plain_type(arrow_type) in (pa.null(), pa.list_(pa.null()))


def is_numeric(table: Table, name: str) -> bool:
    return all(tensor_dtype(file.type_of(name)) is not None for file in _voters(table, name))


def _merged(first: Lengths, second: Lengths) -> Lengths:
    longer = max(first, second, key=len)
    return [a | b for a, b in zip(first, second, strict=False)] + longer[min(len(first), len(second)) :]


def _measure_block(plan: Plan, block: Block) -> dict[int, Lengths]:
    found: dict[int, Lengths] = {}
    for piece in block.pieces:
        for array in piece.chunk.read(piece.start, piece.stop, plan.batch_rows(_ROW_BYTES)):
            lengths = found[piece.type_id] = _merged(found.get(piece.type_id, []), observed_lengths(array))
            if any(len(level) > 1 for level in lengths):
                break
    return found


def _measure(job: Job, plan: Plan, columns: Sequence[tuple[Table, str]]) -> list[Lengths]:
    """Only reading every row tells vectors from ragged lists, unless their type fixes the length."""
    found: list[Lengths] = [[] for _ in columns]
    chunks: dict[int, list[ArrowRows]] = {}
    for number, (table, name) in enumerate(columns):
        for file in table.files:
            if None in (shape := declared_shape(file.type_of(name))):
                chunks.setdefault(number, []).append(ArrowRows.of(file, name, None))
            elif file.num_rows or not table.num_rows:
                found[number] = _merged(found[number], [{size or 0} for size in shape])
    for measured in job.map(
        "measure lists", partial(_measure_block, plan), even_blocks(plan, chunks, _ROW_BYTES), plan
    ):
        for number, lengths in measured.items():
            found[number] = _merged(found[number], lengths)
    return found


def _as_feature(table: Table, name: str, lengths: Lengths, fill: Any) -> Feature | None:
    shape, voters = tuple(max(level, default=0) for level in lengths), _voters(table, name)
    usual = voters[0].type_of(name)
    if any(len(level) > 1 for level in lengths) or (is_spark_vector(usual) and shape[0] > MAX_DENSIFIED):
        return None
    tensors = []
    for file in [file for file in table.files if file.num_rows] or voters:
        arrow_type = usual if _is_untyped(file.type_of(name)) else file.type_of(name)
        dtype, own_shape = np.dtype(tensor_dtype(arrow_type)), shape[: len(declared_shape(arrow_type))]
        chunk = TensorRows.of(file, [TensorColumn(name, dtype, own_shape, null_fill(name, dtype, fill))])
        row_shape = stated_shape(arrow_type, own_shape, f"{file.origin}: {name!r}")
        tensors.append(TensorChunk(chunk, dtype, row_shape, has_time_zone(arrow_type)))
    return join_chunks(f"column {name!r}", tensors)


def _count_decimals(arrow_type: Any) -> int:
    return sum(map(pa.types.is_decimal, list_leaf_types(arrow_type)))


def _as_column(table: Table, name: str, fill: Any) -> Column:
    examples = {plain_type(file.type_of(name)): file.origin for file in _voters(table, name)}
    try:
        schema = pa.unify_schemas([pa.schema([(name, kind)]) for kind in examples], promote_options="permissive")
        pq.ParquetWriter(pa.BufferOutputStream(), schema).close()
    except pa.ArrowException as error:
        found = " but ".join(f"{kind} in {origin}" for kind, origin in examples.items())
        raise InputError(f"Column {name!r} is {found}, which no one Parquet column holds. Give it one type.") from error
    if any(_count_decimals(kind) > _count_decimals(schema[0].type) for kind in examples):
        types = " but ".join(f"{kind} in {origin}" for kind, origin in examples.items())
        raise InputError(f"Column {name!r} is {types}, and a float would round the decimals. Give it one type.")
    arrow_type = pa.string() if fill is not None and schema[0].type == pa.null() else schema[0].type
    if fill is not None:
        try:
            text_array([str(fill)]).cast(arrow_type)
        except pa.ArrowException:
            raise InputError(
                f"--fill-null {name}={fill}: the column is {arrow_type}, which cannot hold that."
            ) from None
    chunks = (ArrowRows.of(file, name, arrow_type, None if fill is None else str(fill)) for file in table.files)
    return Column(arrow_type, tuple(chunk for chunk in chunks if chunk.num_rows))


def sort_table(table: Table, lengths: Mapping[str, Lengths], fills: Mapping[str, Any]) -> Carried:
    """`lengths` has the numeric columns."""
    carried = Carried({}, {})
    for name in table.carried:
        feature = _as_feature(table, name, lengths[name], fills.get(name)) if name in lengths else None
        if feature is None:
            carried.columns[name] = _as_column(table, name, fills.get(name))
        else:
            carried.features[name] = feature
    return carried


def sort_columns(job: Job, plan: Plan, tables: Sequence[Table], fills: Mapping[str, Any]) -> list[Carried]:
    numeric = [(t, name) for t, table in enumerate(tables) for name in table.carried if is_numeric(table, name)]
    lengths: list[dict[str, Lengths]] = [{} for _ in tables]
    for (t, name), found in zip(numeric, _measure(job, plan, [(tables[t], name) for t, name in numeric]), strict=True):
        lengths[t][name] = found
    result = [sort_table(table, own, fills) for table, own in zip(tables, lengths, strict=True)]
    if names := sorted({name for carried in result for name in carried.columns}):
        job.progress.say(f"Not tensors, so kept as Arrow columns: {', '.join(map(repr, names))}.")
    return result
