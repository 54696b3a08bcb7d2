"""Guesses what a pass over a node type's raw IDs would find, from Parquet's statistics and the first rows."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from daskpart.graph.types import type_label
from daskpart.projection.ledger import Ledger
from daskpart.projection.sampling import SampledFile, counts_up, first_values, value_bytes
from daskpart.sources.features import Column
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.raw_ids.keys import CountedKeys, convert_keys, key_type
from daskpart.sources.raw_ids.nodes import NodeKeys, Survey
from daskpart.sources.table_files import ArrowRows
from daskpart.sources.tables.graph import EdgeTable
from daskpart.sources.tables.table import Table

# Endpoints for each node, where the IDs give no hint of their number.
_ASSUMED_DEGREE = 20
_SETTLED_GROWTH = 1.1

KeyColumns = Sequence[tuple[Table, str]]


def listed_keys(ntype: str, table: Table) -> NodeKeys:
    count = table.num_rows
    if not table.keys.ids:
        column = Column(pa.int64(), (CountedKeys(table.name, count, pa.int64()),))
        return NodeKeys(ntype, column, range(count), Survey(count, 0, count - 1))
    columns = [(table, table.keys.ids[0])]
    values, span = first_values(*columns[0]), _span(columns)
    is_run = span is not None and len(span) <= count and counts_up(values, span.start)
    return _keys(ntype, columns, count, span and range(span.start, max(span.stop, span.start + count)), is_run)


def guess_keys(ledger: Ledger, ntype: str, edges: Sequence[EdgeTable]) -> NodeKeys:
    """Of a type without a table."""
    columns = [
        (t, name) for etype, t in edges for own, name in zip(etype[::2], t.keys.ids, strict=True) if own == ntype
    ]
    ends, span = sum(table.num_rows for table, _ in columns), _span(columns)
    count, how = -(-ends // _ASSUMED_DEGREE), f"taken to be one for each {_ASSUMED_DEGREE} endpoints"
    if span is not None and len(span) <= ends:
        # Where nodes are numbered as they first appear, the range of a sample grows with it, and tells little.
        is_growing = len(span) > _SETTLED_GROWTH * len(_span(columns, 0.25) or ())
        if len(span) >= count or not is_growing:
            count, how = len(span), "taken to fill the range of their IDs"
        span = range(span.start, span.start + count)
    ledger.guessed(f"The {type_label(ntype)} has no table, so its nodes are {how}.")
    return _keys(ntype, columns, count, span, False)


def _span(columns: KeyColumns, share: float = 1.0) -> range | None:
    """Of integer IDs. Where no footer states it, from this `share` of the first rows."""
    bounds: list[Any] = []
    for table, name in columns:
        stated = [bound for file in table.files_of(ParquetChunk) for bound in file.extremes.get(name, ())]
        if not stated and table.num_rows:
            if not pa.types.is_integer((values := first_values(table, name)).type):
                return None
            values = values[: math.ceil(share * len(values))]
            stated = [bound for bound in pc.min_max(values).as_py().values() if bound is not None]
        bounds += stated
    return range(min(bounds), min(max(bounds) + 1, min(bounds) + 2**62)) if bounds else None


def _keys(ntype: str, columns: KeyColumns, count: int, span: range | None, is_run: bool) -> NodeKeys:
    table, name = max(columns, key=lambda column: column[0].num_rows)
    arrow_type = key_type([], [(file, name) for file in table.files])
    sample = pa.table({"id": convert_keys(first_values(table, name), arrow_type, table.name, name)})
    column = Column(
        sample["id"].type, (ArrowRows.of(SampledFile(table.name, count, sample.schema, sample), "id", None),)
    )
    words, span = count * math.ceil(value_bytes(sample["id"]) / 8), span or range(2**62)
    return NodeKeys(ntype, column, range(count), Survey(words, span.start, span.stop - 1, 0 if is_run else None))
