"""Refuses a budget that cannot work. A real run and a dry run both come through here."""

from collections import Counter
from dataclasses import replace
from functools import partial

from daskpart.assignment.methods import assignment_needs
from daskpart.assignment.options import AssignOptions
from daskpart.errors import InputError
from daskpart.limits import check_type_counts
from daskpart.parts.build import dispatch_needs
from daskpart.parts.cache import cache_needs
from daskpart.parts.file_records import add_file_records
from daskpart.parts.options import OutputOptions
from daskpart.runtime.job import Job
from daskpart.runtime.plan import (
    FREE_ROW_BYTES,
    MIB,
    PROCESS_BYTES,
    Budget,
    Needs,
    describe_shortfall,
    fits_budget,
    get_min_driver_bytes,
    least_bytes,
    make_plan,
)
from daskpart.runtime.read_limits import describe_oversized_row
from daskpart.sources.graph import Graph
from daskpart.sources.parquet import ParquetChunk

# How much Parquet the driver reads, at most, to find the budget that an error message should name.
_MAX_MEASURED_BYTES = 2 << 30

type ParquetColumn = tuple[ParquetChunk, str]


def job_needs(
    budget: Budget, graph: Graph, assigning: AssignOptions, writing: OutputOptions | None, row_bytes: int = 0
) -> Needs:
    """Of the phase that needs most. Without `writing`, the job ends with the assignment.

    `row_bytes` is the size of a row that `graph` does not declare.
    """
    check_type_counts(len(graph.ntypes), len(graph.etypes), assigning.parts or 1)
    later = Needs()
    if writing is not None:
        later = dispatch_needs(graph) | cache_needs(graph.known_nodes, writing.cache())
        later = add_file_records(later, graph, assigning.parts or 1, writing)
    phases = [*assignment_needs(graph, assigning, later), graph.reading_needs]
    phases = [phase | Needs(row_bytes=row_bytes) for phase in phases]
    largest = max(phases, key=partial(least_bytes, budget))
    # On a cluster, the driver may need most in another phase than the workers.
    driver_bytes = max(get_min_driver_bytes(budget, phase) for phase in phases) - get_min_driver_bytes(budget, largest)
    return replace(largest, driver_bytes=largest.driver_bytes + driver_bytes)


def admit_job(job: Job, graph: Graph, assigning: AssignOptions, writing: OutputOptions | None) -> None:
    """Like `admit_to_ingest`. If a row later exceeds the budget, the error names a budget for the whole job."""
    budget = job.budget

    def measure_rows() -> int:
        columns = _list_variable_columns(graph)
        plan = make_plan(budget, graph.reading_needs)
        sizes = job.map("measure rows", _measure_max_row_bytes, columns, plan, shown=False)
        if row_bytes := _sum_oversized_rows(columns, sizes):
            chunk, name = columns[sizes.index(max(sizes))]
            cause = describe_oversized_row(f"{chunk.origin}, column {name!r}", max(sizes))
            make_plan(budget, job_needs(budget, graph, assigning, writing, row_bytes), cause)
        return row_bytes

    admit_to_ingest(budget, graph, assigning, writing)
    job.measure_rows = measure_rows


def admit_to_ingest(budget: Budget, graph: Graph, assigning: AssignOptions, writing: OutputOptions | None) -> None:
    """Before ingest the needs are a cautious guess: fit to name, but not to refuse by."""
    estimate_needs = partial(job_needs, budget, graph, assigning, writing)
    if fits_budget(budget, estimate_needs()):
        return
    if fits_budget(budget, dispatch_needs(graph) if writing else graph.reading_needs):
        return
    columns = [(chunk, name) for chunk in _list_parquet_files(graph) for name in chunk.layouts]
    columns = [(chunk, name) for chunk, name in columns if chunk.layouts[name].page_bytes > FREE_ROW_BYTES]
    if not columns:
        raise InputError(describe_shortfall(budget, estimate_needs()))
    chunk, name = max(columns, key=lambda column: column[0].layouts[column[1]].page_bytes)
    page_mib = chunk.layouts[name].page_bytes / MIB
    cause = f"{chunk.origin}, column {name!r}, has a page of {page_mib:,.1f} MiB, which must be decoded whole."
    row_bytes, is_exact = _estimate_max_row_bytes(budget, columns)
    if is_exact:
        raise InputError(describe_shortfall(budget, estimate_needs(row_bytes), cause))
    raise InputError(describe_shortfall(budget, estimate_needs(), cause, estimate_needs(row_bytes)))


def _estimate_max_row_bytes(budget: Budget, columns: list[ParquetColumn]) -> tuple[int, bool]:
    """Return a bound on the rows of `columns`, and whether it is exact. An unread page may be one row."""
    columns = [(chunk, name) for chunk, name in columns if chunk.layouts[name].has_variable_rows]
    layouts = [chunk.layouts[name] for chunk, name in columns]
    available_bytes = (budget.driver_bytes or budget.process_bytes) - PROCESS_BYTES
    is_cheap = sum(layout.stored_bytes for layout in layouts) <= _MAX_MEASURED_BYTES
    # Measuring holds a page as stored and decompressed. Unlike Arrow, it holds no dictionary or previous page.
    sizes = [max(2 * layout.page_bytes, layout.reader_bytes - 2 * layout.page_bytes) for layout in layouts]
    if is_cheap and all(size <= available_bytes for size in sizes):
        return _sum_oversized_rows(columns, list(map(_measure_max_row_bytes, columns))), True
    return max(layout.page_bytes for layout in layouts) + MIB, False


def _sum_oversized_rows(columns: list[ParquetColumn], sizes: list[int]) -> int:
    """Return the greatest sum of the oversized `sizes` in one file, whose columns a task may read together."""
    totals: Counter[str] = Counter()
    for (chunk, _), row_bytes in zip(columns, sizes, strict=True):
        totals[chunk.origin] += row_bytes * (row_bytes > FREE_ROW_BYTES)
    return max(totals.values(), default=0)


def _list_parquet_files(graph: Graph) -> list[ParquetChunk]:
    return list({record.origin: record for record in graph.records() if isinstance(record, ParquetChunk)}.values())


def _list_variable_columns(graph: Graph) -> list[ParquetColumn]:
    """Return the columns that the job reads and whose rows vary in size. Its plan allows for their pages."""
    reader_bytes = graph.reading_needs.reader_bytes
    return [
        (chunk, name)
        for chunk in _list_parquet_files(graph)
        for name, layout in chunk.layouts.items()
        if layout.has_variable_rows and layout.reader_bytes <= reader_bytes
    ]


def _measure_max_row_bytes(column: ParquetColumn) -> int:
    chunk, name = column
    return chunk.measure_max_row_bytes(name)
