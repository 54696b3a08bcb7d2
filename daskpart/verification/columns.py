"""Raw IDs and the columns that are not tensors equal the source's, value for value."""

from functools import partial
from typing import Any

from daskpart.errors import DamagedOutputError, InputError
from daskpart.parts.columns import RoutedColumn, column_part_groups, route_columns
from daskpart.parts.routing import Routing
from daskpart.parts.stored_rows import column_chunk
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.chunks import Cursor
from daskpart.sources.graph import DenseGraph
from daskpart.storage.arrow import cast
from daskpart.storage.manifest import part_file
from daskpart.verification.stored import StoredOutput


def compare_columns(job: Job, plan: Plan, output: StoredOutput, graph: DenseGraph, routing: Routing) -> None:
    scratch = job.folder("columns")
    routed = route_columns(job, plan, graph, routing, scratch)
    job.map("compare columns", partial(_compare_parts, output, plan, routed), column_part_groups(routed, plan), plan)
    job.free(scratch)


def _compare_parts(output: StoredOutput, plan: Plan, routed: list[RoutedColumn], parts: range) -> None:
    for part in parts:
        for column in routed:
            try:
                _compare(output, plan, column, part)
            except InputError as error:
                raise DamagedOutputError(str(error)) from error


def _compare(output: StoredOutput, plan: Plan, column: RoutedColumn, part: int) -> None:
    stored, runs = column
    output.require(part_file(part, stored.file) in output.manifest.files, part, stored.file, "it is not listed")
    chunk, row = column_chunk(output.folder, part, stored), 0
    cursor = Cursor(chunk.read(0, chunk.num_rows, plan.batch_rows(32)))
    for batch in runs.read(range(part, part + 1)):
        expected = batch.column(0)
        output.require(row + len(expected) <= chunk.num_rows, part, stored.file, "it has too few rows")
        found = cast(cursor.take(len(expected)), expected.type)
        if not found.equals(expected):
            # By their text, since NaN does not equal NaN.
            same = [repr(a) == repr(b) for a, b in zip(_values(found), _values(expected), strict=True)]
            output.require(same, part, stored.file, f"{stored.name!r} differs from the source", row)  # type: ignore[arg-type]
        row += len(expected)
    output.require(row == chunk.num_rows, part, stored.file, "it has too many rows")


def _values(array: Any) -> Any:
    return (scalar.as_py() for scalar in array)
