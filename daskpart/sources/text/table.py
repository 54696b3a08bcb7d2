"""The text files of one table: described from their first lines, then read once into scratch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskpart.errors import InputError
from daskpart.runtime.job import Job
from daskpart.runtime.plan import MIB, Plan
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.options import TableOptions
from daskpart.sources.spill import Segment, SpilledTable, spilling
from daskpart.sources.table_files import TableFile
from daskpart.sources.text.first_row import (
    create_positions_error,
    is_positions,
    validate_not_count_line,
    validate_not_matrix,
    validate_not_positions,
    validate_titles,
)
from daskpart.sources.text.graph_formats import Preamble
from daskpart.sources.text.header import has_header
from daskpart.sources.text.layout import IsHeader, Sample, is_number, sample_text
from daskpart.sources.text.lines import Line
from daskpart.sources.text.non_data_rows import validate_no_summary_footer, validate_word_rows
from daskpart.sources.text.reader import MAX_FOOTER_BYTES, TextRows
from daskpart.sources.text.splitting import MAX_COLUMNS, Row
from daskpart.sources.text.streams import codec_of, open_text
from daskpart.sources.text.values import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    ROUNDED,
    SPOILER,
    STRING_ID,
    WHOLE,
    converted,
    get_text_reason,
    kinds_in,
    type_for,
)
from daskpart.storage import files
from daskpart.storage.arrow import text_array

_INDEX = "Unnamed: 0"  # As pandas calls a first column that has no name.
_PROBE_BYTES = 64 << 10
_SAMPLES_AT_ONCE = 16
_COLUMNS_PER_MIB = 256
_MAX_CELL_LENGTH = 80


@dataclass(frozen=True)
class TextFile(TableFile):
    """Not read yet: it counts no rows, and all its columns are strings."""

    rows: TextRows | None  # None if there is only a header.
    header: tuple[str, ...] | None  # The cells of its header line.
    titles: tuple[Line, ...]
    has_column_names: bool  # False if the columns are called column_0, column_1 and so on.
    # The cells of the first data rows. Only a table's first file keeps them.
    sample_rows: Sequence[Sequence[str]] = field(metadata={"is_data": True})
    preamble: Preamble | None
    caption: Sequence[str]  # `Sample.caption`, if the file has no column names.
    is_first_edge_uncertain: bool = False  # Whether only inference says that the first row is an edge.

    @property
    def own_paths(self) -> list[str]:
        return [self.origin]

    def reader_bytes(self, names: Sequence[str]) -> int:
        """Every column is parsed, whatever `names` has, and Arrow keeps buffers for each."""
        return len(self.schema) // _COLUMNS_PER_MIB * MIB


def _names(cells: Sequence[str]) -> list[str]:
    """A repeated name gets a numeric suffix, as in pandas: `id`, `id.1`."""
    names = [cell or (_INDEX if index == 0 else f"column_{index}") for index, cell in enumerate(cells)]
    used_names, counts = set(names), Counter[str]()
    for index, name in enumerate(names):
        while counts[name] and names[index] in used_names:
            names[index] = f"{name}.{counts[name]}"
            counts[name] += 1
        counts[name] = counts[name] or 1
        used_names.add(names[index])
    return names


def _is_rule(body: Sequence[Row]) -> bool:
    """Database shells underline the header. Among words, a single dash may be an ID."""
    cells, is_numeric = body[0].filled, all(is_number(row.filled[0]) for row in body[1:])
    return not any(cell.strip("-=") for cell in cells) and (is_numeric or max(map(len, cells)) > 2)


def _text_file(sample: Sample, with_header: bool, inherited: list[str] | None) -> TextFile:
    header, body = (sample.rows[0].cells, sample.rows[1:]) if with_header else (None, sample.rows)
    titles = [title.line for title in sample.titles]
    if not with_header:
        validate_titles(sample)
    if with_header and body and _is_rule(body):
        titles, body = [*titles, body[0].line], body[1:]
    named = header or sample.commented_header or inherited
    positions = [f"column_{index}" for index in range(sample.dialect.width)]
    if not named and not any(row.cells[0] for row in body):
        positions[0] = _INDEX  # A spreadsheet's margin.
    schema = pa.schema([(name, pa.string()) for name in (_names(named) if named else positions)])
    rows = TextRows(sample.path, sample.dialect, body[0].line) if body else None
    header_cells, sample_rows = None if header is None else tuple(header), [row.cells for row in body]
    caption = () if named else sample.caption
    return TextFile(
        sample.path, 0, schema, rows, header_cells, tuple(titles), bool(named), sample_rows, sample.preamble, caption
    )


def _has_own_header(sample: Sample, num_keys: int, is_header: IsHeader) -> bool:
    """For a later file, where doubt means that it simply goes on with the rows."""
    try:
        return has_header(sample, num_keys, is_header)
    except InputError:
        return False


def _may_be_from_pandas(rows: TextRows) -> bool:
    return rows.first.number == 1 and rows.dialect.separator != " "


def _iterate_samples(paths: Sequence[str], read_sample: Callable[[str], Sample | None]) -> Iterator[Sample]:
    """Read samples in groups, concurrently on an object store. Wide samples are large, so their groups are smaller."""
    start, group_size = 0, 1
    while start < len(paths):
        samples = list(filter(None, files.each(read_sample, paths[start : start + group_size])))
        start += group_size
        max_width = max((sample.dialect.width for sample in samples), default=1)
        group_size = min(_SAMPLES_AT_ONCE, MAX_COLUMNS // max_width)
        yield from samples


def describe_text(paths: Sequence[str], options: TableOptions, num_keys: int, is_header: IsHeader) -> list[TextFile]:
    """The first file with rows decides on the header. The others may repeat it, in any order, or leave it out."""
    result: list[TextFile] = []
    read_sample = partial(sample_text, options=options, is_header=is_header, is_edge_table=num_keys == 2)
    all_start_with_positions = True
    for sample in _iterate_samples(paths, read_sample):
        cells = sample.rows[0].cells
        all_start_with_positions &= is_positions(cells)
        if not result:
            with_header = has_header(sample, num_keys, is_header) if options.header is None else options.header
            is_inferred = num_keys == 2 and options.header is None and not with_header and sample.preamble is None
            result.append(replace(_text_file(sample, with_header, None), is_first_edge_uncertain=is_inferred))
            continue
        first = result[0]
        repeats = first.header is not None and set(cells) == set(first.header)
        with_header = (
            repeats or bool(options.header) or (options.header is None and _has_own_header(sample, num_keys, is_header))
        )
        inherits = first.has_column_names and sample.dialect.width == len(first.schema)
        file = _text_file(sample, with_header, first.schema.names if inherits else None)
        if file.schema == first.schema:  # Many wide files share one copy of the names.
            file = replace(file, schema=first.schema, header=file.header and (first.header or file.header))
        result.append(replace(file, sample_rows=()))
    rows = result[0].rows if len(result) > 1 and result[0].is_first_edge_uncertain else None
    if rows is not None and all_start_with_positions and _may_be_from_pandas(rows):
        report_ambiguity(create_positions_error(rows.path, rows.first))
    return result


@dataclass(frozen=True)
class _ReadText(SpilledTable):
    def typed(self, stored: Any, name: str) -> Any:
        return converted(stored, self.type_of(name))


class _Span(NamedTuple):
    rows: TextRows
    header: tuple[str, ...] | None
    is_key: list[bool]
    path: str
    is_whole: bool


class _Receipt(NamedTuple):
    segments: list[Segment]
    kinds: list[set[str]]
    has_repeated_header: bool
    last_row: list[str]  # Its key cells. The others are empty.


def _without_headers(columns: list[Any], header: tuple[str, ...]) -> list[Any]:
    """Files that were joined end to end repeat their header. One of numbers, as in `0,1`, cannot be told from a row."""
    if columns[0].type != pa.string():
        return columns
    is_header = None
    for column, name in zip(columns, text_array(header), strict=True):
        if name.as_py():
            same = pc.is_in(column, text_array([name.as_py()]))
            is_header = same if is_header is None else pc.and_(is_header, same)
            if not is_header.true_count:
                return columns
    return [column.filter(pc.invert(is_header)) for column in columns]


def _read_span(plan: Plan, span: _Span) -> _Receipt | None:
    """None if part of a file fails. It may have begun inside a quote, and it cannot tell line numbers."""
    receipt = _Receipt([], [set() for _ in span.is_key], has_repeated_header=False, last_row=[])
    try:
        with spilling(span.path) as spill:
            for columns in span.rows.read(max(1, plan.batch_bytes // 4), max(1 << 20, plan.task_bytes // 8)):
                if span.header is not None and not all(is_number(name) for name in span.header if name):
                    row_count, columns = len(columns[0]), _without_headers(columns, span.header)
                    if len(columns[0]) < row_count:
                        receipt = receipt._replace(has_repeated_header=True)
                found = [kinds_in(column, is_key) for column, is_key in zip(columns, span.is_key, strict=True)]
                for kinds, (more, _) in zip(receipt.kinds, found, strict=True):
                    kinds |= more
                if len(columns[0]):
                    receipt.segments.append(spill.write([kept for _, kept in found]))
                    last_cells = (
                        column[-1].as_py() if is_key else None
                        for column, is_key in zip(columns, span.is_key, strict=True)
                    )
                    receipt.last_row[:] = ("" if cell is None else str(cell)[:_MAX_CELL_LENGTH] for cell in last_cells)
    except InputError:
        if span.is_whole:
            raise
        return None
    return receipt


def _cut(rows: TextRows, size: int, block_bytes: int) -> list[TextRows]:
    """At line breaks. A compressed file cannot be entered midway."""
    starts = [rows.first.offset]
    if size > block_bytes and codec_of(rows.path) is None:
        # The last span must contain the whole footer.
        stop = size - (MAX_FOOTER_BYTES + _PROBE_BYTES if rows.dialect.footer_line_count else 0)
        for offset in range(rows.first.offset + block_bytes, stop, block_bytes):
            with open_text(rows.path, offset) as file:
                found = file.read(min(block_bytes, _PROBE_BYTES)).find(b"\n")
            starts += [offset + found + 1] if found >= 0 else []
    bounds: list[Any] = [*starts, None]
    return [replace(rows, first=rows.first._replace(offset=start), stop=stop) for start, stop in pairwise(bounds)]


def _read_files(job: Job, plan: Plan, wholes: list[_Span]) -> list[list[_Receipt]]:
    task = partial(_read_span, plan)
    sizes = files.each(files.size, (whole.rows.path for whole in wholes))
    block_bytes = plan.block_bytes(sum(sizes))
    cut = [
        [whole._replace(rows=rows, path=f"{whole.path}.{i}", is_whole=len(spans) == 1) for i, rows in enumerate(spans)]
        for whole, size in zip(wholes, sizes, strict=True)
        for spans in [_cut(whole.rows, size, block_bytes)]
    ]
    results = iter(job.map("read text", task, [span for spans in cut for span in spans], plan))
    receipts: list[list[Any]] = [list(islice(results, len(spans))) for spans in cut]
    failed = [number for number, own in enumerate(receipts) if None in own]
    for number, receipt in zip(failed, job.map("read text", task, [wholes[n] for n in failed], plan), strict=True):
        receipts[number] = [receipt]
    return receipts


class TextTable(NamedTuple):
    files: Sequence[TextFile]
    id_columns: Sequence[str]
    relation_column: str | None

    def is_key(self, name: str) -> bool:
        return name in self.id_columns or name == self.relation_column


def read_text(job: Job, plan: Plan, tables: Sequence[TextTable]) -> list[list[TableFile]]:
    """For each table, the same files with rows and types."""
    folder = job.folder("text")
    wholes = [
        _Span(file.rows, file.header, list(map(table.is_key, file.schema.names)), f"{folder}/{t}-{f}", True)
        for t, table in enumerate(tables)
        for f, file in enumerate(table.files)
        if file.rows is not None
    ]
    receipts = iter(_read_files(job, plan, wholes))
    return [
        _typed(job, table, [[] if file.rows is None else next(receipts) for file in table.files]) if table.files else []
        for table in tables
    ]


def _has_integers(kinds: set[str]) -> bool:
    return pa.types.is_integer(type_for(kinds))


def _check_numbers(job: Job, table: TextTable, kinds: dict[str, set[str]], is_point_ambiguous: bool) -> None:
    """Text that was probably meant as numbers is kept as it is, but never in silence."""
    origin = table.files[0].origin
    id_kinds = [kinds.get(name, set()) for name in table.id_columns]
    has_integer_ids = any(column_kinds & WHOLE and STRING_ID not in column_kinds for column_kinds in id_kinds)
    for name, found in kinds.items():
        if (reason := get_text_reason(found, is_point_ambiguous)) is not None:
            job.progress.warn(f"{origin}: column {name!r} is read as text, not numbers, because {reason}.")
        if not (spoilers := sorted(kind.removeprefix(SPOILER) for kind in found if kind.startswith(SPOILER))):
            continue
        if name in table.id_columns and ROUNDED in found and STRING_ID not in found and has_integer_ids:
            raise InputError(
                f"{origin}: column {name!r} has IDs such as {spoilers[0]!r}, which would never equal the integers "
                "beside them. Export that column as integers."
            )
        job.progress.warn(f"{origin}: column {name!r} is read as text, not numbers, because of {spoilers[0]!r}.")


def _is_point_ambiguous(table: TextTable, kinds: dict[str, set[str]]) -> bool:
    """Locales that write 1200 as 1.200 use decimal commas, and therefore semicolons as separators."""
    all_kinds = set[str]().union(*kinds.values())
    has_semicolons = any(file.rows is not None and file.rows.dialect.separator == ";" for file in table.files)
    return DECIMAL_COMMA in all_kinds or (has_semicolons and DECIMAL_POINT not in all_kinds)


def _infer_types(job: Job, table: TextTable, receipts: list[list[_Receipt]]) -> dict[str, Any]:
    kinds: dict[str, set[str]] = {name: set() for file in table.files for name in file.schema.names}
    for file, file_receipts in zip(table.files, receipts, strict=True):
        for receipt in file_receipts:
            for name, found in zip(file.schema.names, receipt.kinds, strict=True):
                kinds[name] |= found
    id_kinds = [kinds[name] for name in table.id_columns if name in kinds]
    if any(map(_has_integers, id_kinds)):
        for column_kinds in id_kinds:
            if column_kinds == {"missing"}:  # Beside integer IDs, a column of only `NA` is null too.
                column_kinds.add("natural")
    is_point_ambiguous = _is_point_ambiguous(table, kinds)
    _check_numbers(job, table, kinds, is_point_ambiguous)
    return {name: type_for(column_kinds, is_point_ambiguous) for name, column_kinds in kinds.items()}


def _validate_repeated_header(file: TextFile, types: dict[str, Any]) -> None:
    """A copy of the header cannot be a row if a column that it names has numbers, booleans or times."""
    named_types = [types[name] for name, cell in zip(file.schema.names, file.header or (), strict=True) if cell]
    if file.rows is not None and all(arrow_type in (pa.string(), pa.null()) for arrow_type in named_types):
        report_ambiguity(
            InputError(
                f"{file.origin}: a later row equals the header {list(file.header or ())}. If the file was concatenated "
                "from several, remove the repeated headers or pass the separate files. If that row is data, pass "
                f"--skip-lines {file.rows.first.number - 1} --no-header, and select the ID columns by position."
            )
        )


def _validate_first_edge(first: TextFile, read_files: list[TableFile]) -> None:
    if not first.is_first_edge_uncertain or first.rows is None or len(first.schema) < 2:
        return
    row_counts = {read_files[0].num_rows, sum(file.num_rows for file in read_files)}
    validate_not_count_line(first.origin, first.rows.first, first.sample_rows, row_counts)
    validate_not_matrix(first.origin, first.sample_rows, sum(file.num_rows for file in read_files))
    if _may_be_from_pandas(first.rows):
        has_integer_ids = all(pa.types.is_integer(arrow_type) for arrow_type in read_files[0].schema.types[:2])
        validate_not_positions(first.rows.first, first.sample_rows, read_files, has_integer_ids)


def _validate_string_ids(table: TextTable, receipts: list[list[_Receipt]], read_files: list[TableFile]) -> None:
    """Raise InputError if a line that is not data has become a row."""
    may_have_footer = all(file.rows is None or file.rows.dialect.footer_line_count is None for file in table.files)
    validate_word_rows(read_files, table.id_columns, may_have_footer)
    for file, file_receipts in zip(table.files, receipts, strict=True) if may_have_footer else ():
        for receipt in [receipt for receipt in file_receipts if receipt.last_row][-1:]:
            cells = dict(zip(file.schema.names, receipt.last_row, strict=True))
            validate_no_summary_footer(file.origin, [cells[name] for name in table.id_columns])


def _typed(job: Job, table: TextTable, receipts: list[list[_Receipt]]) -> list[TableFile]:
    types = _infer_types(job, table, receipts)
    create_schema = cache(lambda names: pa.schema([(name, types[name]) for name in names]))
    result: list[TableFile] = []
    for file, file_receipts in zip(table.files, receipts, strict=True):
        if any(receipt.has_repeated_header for receipt in file_receipts):
            _validate_repeated_header(file, types)
        segments = tuple(segment for receipt in file_receipts for segment in receipt.segments)
        row_count = sum(segment.num_rows for segment in segments)
        result.append(_ReadText(file.origin, row_count, create_schema(tuple(file.schema.names)), segments))
    _validate_first_edge(table.files[0], result)
    id_types = [types.get(name) for name in table.id_columns]  # None for a Hive partition column.
    if all(id_type is not None for id_type in id_types) and pa.string() in id_types:
        _validate_string_ids(table, receipts, result)
    return result
