"""Detects misread first lines: a row taken for a title, or counts, column positions or a matrix taken for edges."""

from collections.abc import Sequence

from daskpart.errors import InputError
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.key_names import parse_name
from daskpart.sources.table_files import TableFile
from daskpart.sources.text.layout import Sample, is_number
from daskpart.sources.text.lines import Line
from daskpart.sources.text.splitting import Row
from daskpart.storage.arrow import to_numpy

_BATCH_ROWS = 1 << 16
# From this many rows on, a value that equals the row count is unlikely to be a coincidence.
_MIN_CONCLUSIVE_ROWS = 16
# A graph with the edge (0, 1) is expected to have some other ID below this one.
_SMALL_ID_LIMIT = 10
# A third column whose values all reach this one, such as a time, is not expected to start with 2.
_LARGE_VALUE = 1000
# Narrower tables are more likely a few edges with attributes.
_MIN_MATRIX_WIDTH = 6

Rows = Sequence[Sequence[str]]


def _parse_naturals(cells: Sequence[str]) -> list[int] | None:
    return list(map(int, cells)) if all(cell.isdecimal() for cell in cells) else None


def _may_be_data(title: Row, sample: Sample) -> bool:
    """Whether a line above a table without a header may be a row, or column names, with a wrong number of fields."""
    if not sample.dialect.has_numeric_ids:
        return len(title.filled) > 1 or " " not in title.filled[0] or any(" " in row.cells[0] for row in sample.rows)
    if len(title.filled) < 2 or any(" " in cell for cell in title.filled[:2]):
        return False
    if sample.dialect.separator == " ":
        return all(map(is_number, title.filled[1:]))
    # A header may name a whole vector of features once, as in JODIE. Its first names then confirm the positions.
    source, destination = map(parse_name, title.cells[:2])
    is_in_order = source.direction != 1 and not source.is_event
    return not (source.is_reference and destination.is_reference and is_in_order)


def validate_titles(sample: Sample) -> None:
    """Raise InputError if skipping the titles of a file without a header may lose a row or the column names."""
    for title in sample.titles:
        if _may_be_data(title, sample):
            report_ambiguity(
                InputError(
                    f"{sample.path}, line {title.line.number}: it has {len(title.filled)} fields, but most lines have "
                    f"{sample.dialect.width}. Correct it or, if {title.line.text!r} is a title, pass --skip-lines "
                    f"{sample.titles[-1].line.number}."
                )
            )


def validate_not_matrix(path: str, sample_rows: Rows, row_count: int) -> None:
    """Raise InputError for an `edge_index` that was saved as two lines, and for an adjacency matrix."""
    width = len(sample_rows[0])
    if (
        width < _MIN_MATRIX_WIDTH
        or row_count not in (2, width)
        or not all(is_number(cell) for row in sample_rows for cell in row)
    ):
        return
    if row_count == 2:
        cause = "2 lines of many numbers, so each column may be an edge. Save the transpose"
    elif 2 * sum(not cell.strip("0.e+") for row in sample_rows for cell in row[:2]) >= len(sample_rows):
        cause = "as many rows as columns, so it may be an adjacency matrix. Save `numpy.argwhere(matrix)`"
    else:
        return
    report_ambiguity(InputError(f"{path} has {cause} or, if each line is an edge, pass --no-header."))


def is_positions(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell == str(index) for index, cell in enumerate(cells))


def create_positions_error(path: str, line: Line) -> InputError:
    return InputError(
        f"{path}, line {line.number}: {line.text.strip()[:80]!r} may be the header that pandas writes for unnamed "
        "columns, or an edge. Pass --header or --no-header."
    )


def _is_count_line(sample_rows: Rows, row_count: int) -> bool:
    """Whether the first row has the `row_count` of the rows after it, and a node count that bounds their IDs."""
    counts = _parse_naturals(sample_rows[0])
    ids = _parse_naturals([cell for row in sample_rows[1:] for cell in row[:2]])
    if not counts or not ids or len(counts) > 3:
        return False
    min_node_count = max(ids) + (0 in ids)
    if row_count < _MIN_CONCLUSIVE_ROWS:
        *node_counts, edge_count = counts
        is_plausible = len(set(node_counts)) == 1 and min_node_count <= node_counts[0] <= 4 * row_count
        return edge_count == row_count > 1 and is_plausible
    return any(
        row_count in (count, 2 * count) and max(counts[:index] + counts[index + 1 :]) >= min_node_count
        for index, count in enumerate(counts)
    )


def validate_not_count_line(path: str, line: Line, sample_rows: Rows, row_counts: set[int]) -> None:
    """`row_counts` has the number of rows in the first file, and in the whole table."""
    if any(_is_count_line(sample_rows, row_count - 1) for row_count in row_counts):
        report_ambiguity(
            InputError(
                f"{path}, line {line.number}: {line.text.strip()[:80]!r} matches the numbers of nodes and edges that "
                f"follow it. Pass --skip-lines {line.number} if it holds these counts, or --no-header if it is an edge."
            )
        )


def _has_other_small_id(files: Sequence[TableFile]) -> bool:
    """Whether the first two columns have a small value besides the 0 and 1 of the first row."""
    small_count = 0
    for file in files:
        for columns in file.read(file.schema.names[:2], 0, file.num_rows, _BATCH_ROWS):
            small_count += sum(int((to_numpy(column.drop_null()) < _SMALL_ID_LIMIT).sum()) for column in columns)
            if small_count > 2:
                return True
    return False


def validate_not_positions(line: Line, sample_rows: Rows, files: Sequence[TableFile], has_integer_ids: bool) -> None:
    """Raise InputError if the first row is 0, 1, ... and the other rows of `files` are unlike it."""
    if not is_positions(sample_rows[0]) or len(sample_rows) == 1:
        return
    width = len(sample_rows[0])
    third_values = _parse_naturals([row[2] for row in sample_rows[1:]]) if width == 3 else None
    has_large_values = third_values is not None and min(third_values) >= _LARGE_VALUE
    if width > 3 or has_large_values or (has_integer_ids and not _has_other_small_id(files)):
        report_ambiguity(create_positions_error(files[0].origin, line))
