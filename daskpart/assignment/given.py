"""An assignment that the user brings: a folder, arrays by input ID, or tables by raw ID."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.assignment.folder import (
    CHECKSUMS_KEY,
    META,
    check_count,
    checked_owners,
    is_assignment_folder,
    read_folder,
)
from daskpart.assignment.node_order import validate_node_order
from daskpart.assignment.result import Assignment
from daskpart.errors import InputError
from daskpart.graph.ids import owner_dtype
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.sources import key_names
from daskpart.sources.alignment import POSITION_HINT, RowAligner
from daskpart.sources.chunks import rows_between
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.options import TableOptions, is_path
from daskpart.sources.pandas_index import is_unnamed_index
from daskpart.sources.raw_ids.keys import can_be_key
from daskpart.sources.raw_ids.matching import match_rows_to_nodes
from daskpart.sources.table_files import integer_ids
from daskpart.sources.tables.graph import needs_of
from daskpart.sources.tables.ingest import ingest
from daskpart.sources.tables.keys import Keys
from daskpart.sources.tables.memory import is_from
from daskpart.sources.tables.row_labels import get_index
from daskpart.sources.tables.table import Table, open_node_table
from daskpart.storage import files
from daskpart.storage.arrow import plain_type

_BATCH_ROWS = 1 << 16


def given_assignment(job: Job, source: Graph, graph: DenseGraph, given: Any, num_parts: int | None) -> Assignment:
    if isinstance(given, Assignment):
        assignment = given
    elif is_path(given) and is_assignment_folder(files.resolve(given)):
        assignment = read_folder(files.resolve(given), graph, num_parts)
    else:
        assignment = _from_tables(job, source, graph, _by_type(graph, given), num_parts)
    assignment.check_fits(graph)
    hint = f"remove {CHECKSUMS_KEY!r} from its {META}" if is_path(given) else "pass dict(assignment)"
    validate_node_order(assignment, graph, hint)
    if num_parts not in (None, assignment.num_parts):
        raise InputError(f"The assignment has {assignment.num_parts} parts, but --parts is {num_parts}.")
    return assignment


def given_paths(given: Any) -> list[str]:
    """The files and folders that an assignment is read from."""
    if isinstance(given, Mapping | list):
        return [
            path for value in (given.values() if isinstance(given, Mapping) else given) for path in given_paths(value)
        ]
    return [files.resolve(given)] if is_path(given) else []


def _by_type(graph: DenseGraph, given: Any) -> list[Any]:
    if isinstance(given, Mapping) and set(given) == set(graph.ntypes):
        return [given[ntype] for ntype in graph.ntypes]
    if len(graph.ntypes) > 1:
        raise InputError(f"The assignment must be a folder, or a dict with the node types {list(graph.ntypes)}.")
    return [given]


def _from_tables(job: Job, source: Graph, graph: DenseGraph, given: list[Any], num_parts: int | None) -> Assignment:
    """Without `num_parts`, the greatest owner tells."""
    tables = [_open(data, RowAligner(job, source, graph, "node", type_id)) for type_id, data in enumerate(given)]
    owner, offsets = np.empty(graph.total("node"), np.uint16), graph.offsets("node")
    needs = needs_of(tables) | Needs(state_bytes=owner.nbytes)
    for t, table in enumerate(ingest(job, job.plan(needs), tables)):
        owners, batches = owner[offsets[t] : offsets[t + 1]], _owners(table, graph.ntypes[t], num_parts)
        if table.keys.ids:
            hint = POSITION_HINT if is_from(given[t], "pandas") and len(given[t].shape) == 1 else ""
            input_ids = match_rows_to_nodes(job, needs, graph, t, table, "an owner", hint)
            for row, parts in batches:
                owners[input_ids.read(row, row + len(parts))[:, 0]] = parts
        else:
            check_count(table.name, graph.ntypes[t], table.num_rows, len(owners))
            for row, parts in batches:
                owners[row : row + len(parts)] = parts
    num_parts = num_parts or int(owner.max(initial=0)) + 1
    owner = owner.astype(owner_dtype(num_parts), copy=False)
    return Assignment(graph.ntypes, graph.num_nodes, num_parts, owner, {"method": "given"})


def _open(data: Any, aligner: RowAligner) -> Table:
    """Return `data` as a table that carries only the owners.

    A lone pandas column is keyed by its index, unless `aligner` finds it to be in input order.
    """
    ntype = aligner.graph.ntypes[aligner.type_id]
    description = f"the assignment of the {type_label(ntype)}"
    if (series := _find_lone_series(data)) is not None:
        is_positional = aligner.is_in_input_order(description, series)
        data = ({} if is_positional else {"id": series.index}) | {"part": series.reset_index(drop=True)}
    elif isinstance(data, Mapping) and isinstance(next(iter(data.values()), None), Integral):
        data = {"id": list(data), "part": list(data.values())}
    elif getattr(data, "shape", ())[1:] == (1,) and hasattr(data, "reshape"):
        data = data.reshape(-1)
    table = open_node_table(data, description, ntype, TableOptions())
    names = [*table.keys.ids, *table.carried]
    part = key_names.find(names, key_names.PART) or (names[-1] if len(names) <= 2 else None)
    if part is None:
        raise InputError(f"{table.name} has the columns {names}. Call the one with the owners 'part'.")
    schema = table.files[0].schema
    candidates = [name for name in (*names, *filter(is_unnamed_index, schema.names)) if name != part]
    # A float called `id` is refused later; one called `score` is just another column.
    keys = [
        name
        for name in candidates
        if can_be_key(schema.field(name).type) or (name in table.keys.ids and not table.keys.are_guessed)
    ]
    return Table(table.name, table.files, Keys(tuple(keys[:1])), (part,))


def _find_lone_series(data: Any) -> Any:
    """Return `data` if it is a Series, or the Series that is its only column. Return None otherwise."""
    if isinstance(data, Mapping) and len(data) == 1:
        (data,) = data.values()
    if get_index(data) is None or data.shape[1:] not in ((), (1,)):
        return None
    return data if data.ndim == 1 else data.iloc[:, 0]


def _owners(table: Table, ntype: str, num_parts: int | None) -> Iterator[tuple[int, np.ndarray]]:
    row, name = 0, table.carried[0]
    for file in table.files:
        if file.num_rows and not pa.types.is_integer(plain_type(file.type_of(name))):
            raise InputError(f"{file.origin}: the owners are {file.type_of(name)}, but parts are integers.")
        first = row
        for (parts,) in rows_between([integer_ids(file, [name])], 0, file.num_rows, _BATCH_ROWS):
            yield row, checked_owners(file.origin, row - first, ntype, parts, num_parts)
            row += len(parts)
