"""Puts values that are given apart from their type's table into input order, by their pandas index if they have one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskpart.errors import InputError
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources.chunks import rows_between
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.raw_ids.matching import match_rows_to_nodes
from daskpart.sources.tables.graph import TableGraph, needs_of
from daskpart.sources.tables.ingest import ingest
from daskpart.sources.tables.keys import Keys
from daskpart.sources.tables.memory import MemoryTable, combine_columns
from daskpart.sources.tables.row_labels import get_index, is_default_index, is_reordering, is_unnamed_integer_index
from daskpart.sources.tables.table import Table
from daskpart.storage.manifest import Kind

POSITION_HINT = "To take the rows in the order of the input IDs, pass its .to_numpy()."
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class RowAligner:
    """Aligns the features or owners of one node or edge type. `graph` is the prepared `source`."""

    job: Job
    source: Graph
    graph: DenseGraph
    kind: Kind
    type_id: int

    def create_table(self, origin: str, name: str, values: Any) -> Table:
        """Return a table whose one column, `name`, has a row of `values` for each input ID."""
        if self.is_in_input_order(f"{origin}: {name!r}", values):
            file = combine_columns(origin, {name: values}, self._row_count)
        elif self.kind == "node":
            row_order = self._match_labels(f"{origin}, index of {name!r}", values.index)
            file = combine_columns(origin, {name: values}).reorder(row_order)
        else:
            raise InputError(
                f"{origin}: {name!r} has a pandas index that is not the edge table's, so its rows may be in another "
                f"order. Align it with .reindex(edges.index). {POSITION_HINT}"
            )
        return Table(origin, (file,), Keys(()), (name,))

    def is_in_input_order(self, description: str, values: Any) -> bool:
        """Return whether the pandas index of `values`, if any, agrees with reading its rows by position.

        Raise InputError if it has the leftover labels of the type's table in another order.
        """
        labels, table_labels = get_index(values), self._get_table_labels()
        if labels is None:
            return True
        if table_labels is not None:
            if labels.equals(table_labels):
                return True
            if all(map(is_unnamed_integer_index, (labels, table_labels))) and is_reordering(labels, table_labels):
                name_hint = " If it holds raw IDs, use .rename_axis('id')." if self.kind == "node" else ""
                raise InputError(
                    f"{description} has the pandas index of the {self.kind} table in another order. Align it with "
                    f".reindex({self.kind}s.index).{name_hint} {POSITION_HINT}"
                )
        if is_default_index(labels):
            return True
        is_filtered = is_unnamed_integer_index(labels) and labels.is_monotonic_increasing and labels.is_unique
        if not is_filtered or (table_labels is not None and not table_labels.is_monotonic_increasing):
            return False
        return self.kind == "edge" or (len(labels) == self._row_count and not self._has_raw_id(labels))

    @property
    def _row_count(self) -> int:
        return self.graph.counts(self.kind)[self.type_id]

    def _get_table_labels(self) -> Any:
        source = getattr(self.source, "inner", self.source)  # The graph that an `Adjusted` wraps.
        if not isinstance(source, TableGraph):
            return None
        tables = source.node_tables if self.kind == "node" else dict(source.edge_tables)
        table = tables.get(self.graph.types(self.kind)[self.type_id])
        return next((file.row_labels for file in table.files_of(MemoryTable)), None) if table else None

    def _has_raw_id(self, labels: Any) -> bool:
        """Return whether any of the integers `labels` is a stored raw ID. Row numbers are not stored."""
        if (column := self.graph.raw_ids.get(self.type_id)) is None:
            return False
        for raw_ids in rows_between(column.chunks, 0, column.num_rows, _BATCH_ROWS):
            if not pa.types.is_integer(raw_ids.type):
                digits = raw_ids.filter(pc.match_substring_regex(raw_ids, r"^-?[0-9]{1,18}$"))
                raw_ids = digits.cast(pa.string()).cast(pa.int64())
            if (labels.get_indexer(np.asarray(raw_ids)) >= 0).any():
                return True
        return False

    def _match_labels(self, origin: str, labels: Any) -> np.ndarray:
        """Return, for each input ID, the index in `labels` of that node's raw ID."""
        hint = f"A pandas index must hold the raw ID of each node once. {POSITION_HINT}"
        if labels.nlevels > 1:
            raise InputError(f"{origin} has {labels.nlevels} levels. {hint}")
        table = Table(origin, (combine_columns(origin, {"id": labels}),), Keys(("id",)), ())
        needs = needs_of([table]) | self.graph.reading_needs | Needs(state_bytes=16 * len(labels))
        (table,) = ingest(self.job, self.job.plan(needs), [table])
        input_ids = match_rows_to_nodes(self.job, needs, self.graph, self.type_id, table, "a value", hint)
        row_order = np.empty(len(labels), self.graph.id_dtype("node"))
        row_order[input_ids.read(0, len(labels))[:, 0]] = np.arange(len(labels), dtype=row_order.dtype)
        return row_order
