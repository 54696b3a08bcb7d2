"""What the start of a text file tells: its separator, and where its rows begin after titles and comments."""

import re
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from daskpart.errors import InputError
from daskpart.sources.ambiguity import is_ambiguity_an_error
from daskpart.sources.options import NONE, SEPARATORS, TableOptions
from daskpart.sources.text.graph_formats import Preamble, parse_preamble, validate_table_format
from daskpart.sources.text.lines import MAX_TITLE_LINES, Line, sample_lines
from daskpart.sources.text.splitting import MAX_COLUMNS, Row, split_rows

_MAX_MESSAGE_LENGTH = 80
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_CAPITALS = string.ascii_uppercase.encode()
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

IsHeader = Callable[[list[str]], bool]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


@dataclass(frozen=True)
class Dialect:
    separator: str  # A space stands for any run of spaces and tabs.
    width: int
    comment_marks: str
    doubtful: bytes  # After a mark, these bytes leave open whether a line is a row, as in `#ai,#ml` or `#N/A,7`.
    has_quoting: bool = True
    checks_stray_quotes: bool = False  # Whether a quoted cell whose lines look like rows is an error.
    has_numeric_ids: bool = False  # Whether every sampled row starts with a number.
    footer_line_count: int | None = None  # As `--skip-footer` gives it.


@dataclass(frozen=True)
class Sample:
    path: str
    dialect: Dialect
    rows: list[Row]  # From the header on, if there is one. All have the dialect's width.
    commented_header: list[str] | None
    titles: list[Row]
    preamble: Preamble | None
    caption: list[str]  # The first cells of the last title or comment above the rows, if they may be column names.


def ambiguous_comment(path: str, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: this may be a comment, or a row whose ID starts with a comment mark. "
        f"Say which, with --comment '#%' or --comment {NONE}."
    )


def create_stray_quote_error(path: str, line_number: int) -> InputError:
    return InputError(
        f"{path}, line {line_number}: a quote opens here and encloses later lines that look like rows. Pass "
        f"--quote {NONE} if quotes are ordinary characters, or --quote '\"' if the cell has several lines."
    )


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """And how many rows have it. Of equally common widths the last wins, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0] if rows else (0, 0)


def _separator(path: str, lines: list[Line], is_header: IsHeader, has_quoting: bool) -> str:
    """The one that splits the most lines alike."""
    marks = [mark for mark in SEPARATORS.values() if any(mark in line.text for line in lines)]
    splits = {mark: split_rows(lines, mark, has_quoting) for mark in marks + [" "] * ("\t" in marks)}
    shares = {
        mark: count / len(rows) for mark, rows in splits.items() for width, count in [_usual_width(rows)] if width > 1
    }
    if not shares:
        return ","
    best = max(shares, key=lambda mark: shares[mark])
    # Spaces also stand after commas and inside cells, so they are the separator only if nothing else fits.
    if best == " " and (others := [mark for mark in shares if mark not in " \t" and shares[mark] >= 0.5]):
        best = others[0]
    if best == " " and shares.get("\t", 0) >= 0.5 and _usual_width(splits["\t"])[0] != _usual_width(splits[" "])[0]:
        best = "\t"
    if best == " " and _is_one_column(splits[" "], is_header):
        return ","
    if best == ";" and shares.get(",") == shares[";"]:
        with_commas = [cell for row in splits[";"] for cell in row.cells if "," in cell]
        if not any(map(is_number, with_commas)):
            raise InputError(f"{path}: both commas and semicolons split its lines evenly. Choose with --separator.")
    return best


def _is_one_column(rows: list[Row], is_header: IsHeader) -> bool:
    """Such as `id` above `Ann Lee`."""
    is_title = any(is_header(row.cells) or is_number(row.filled[0]) for row in rows[1:2])
    return len(rows[0].cells) == 1 and is_header(rows[0].cells) and not is_title


def _check_titles(path: str, titles: list[Row], width: int, body: list[Row]) -> None:
    """In a graph of words, `head,tail` is an edge like the ones above it."""
    if all(is_number(row.filled[0]) for row in body):
        return
    for title in titles:
        if len(title.cells) == len(title.filled) == width and not any(" " in cell for cell in title.cells):
            raise InputError(
                f"{path}, line {title.line.number}: {title.line.text.strip()[:80]!r} may be a title or a row. "
                f"Say which, with --skip-lines {titles[-1].line.number} or --no-header."
            )


def _count_titles(path: str, rows: list[Row], width: int, is_header: IsHeader) -> int:
    for count, row in enumerate(rows[: MAX_TITLE_LINES + 1]):
        if len(row.cells) == width and is_header(row.cells):
            if not any(len(above.cells) == width and all(map(is_number, above.filled)) for above in rows[:count]):
                _check_titles(path, rows[:count], width, rows[count + 1 :])
                return count
            if count + 1 < len(rows) and all(is_number(below.filled[0]) for below in rows[count + 1 :]):
                raise InputError(
                    f"{path}, line {row.line.number}: this looks like the header, but lines of numbers precede it. "
                    f"Pass --skip-lines {row.line.number - 1} to skip them, or --no-header if every line is a row."
                )
            break
    for count, row in enumerate(rows):
        # A spreadsheet pads its title with empty cells.
        is_padded = len(row.filled) == 1 < width and row.cells[0] and not is_number(row.cells[0])
        later = {cell for below in rows[count + 1 :] for cell in below.cells[:3]}
        if len(row.cells) == width and not (is_padded and " " in row.cells[0] and row.cells[0] not in later):
            return count
        if len(row.cells) == width - 1 > 1 and is_header(row.cells) and not any(" " in cell for cell in row.cells):
            raise InputError(
                f"{path}, line {row.line.number}: it names {width - 1} columns, but the rows have {width}. Name them "
                f"all (in R, write with row.names = FALSE) or, if it is a title, pass --skip-lines {row.line.number}."
            )
        if is_number(row.filled[0]) or row.filled[0] in later or count == MAX_TITLE_LINES:
            raise InputError(
                f"{path}, line {row.line.number}: it has {len(row.cells)} fields, but most lines have {width}. "
                f"Mend it or, if it is not a row, skip it with --skip-lines {row.line.number}."
            )
    return len(rows)


def _without_trailing_blanks(rows: list[Row]) -> list[Row]:
    """A separator at the end of a line starts no column."""
    last = max(index for row in rows for index, cell in enumerate(row.cells) if cell)
    return [Row(row.line, row.cells[: last + 1]) for row in rows]


def _may_be_row(comment: Line, dialect: Dialect) -> bool:
    """Above rows of numbers, `#Nodes: 5` is a comment like any other."""
    text = comment.text.lstrip()
    if dialect.doubtful == _CAPITALS:
        return _SPREADSHEET_ERROR.match(text) is not None
    after_marks = text.lstrip(dialect.comment_marks).encode()
    return bool(after_marks) and after_marks[0] in dialect.doubtful


def _validate_leading_rows(path: str, rows: list[Row], title_count: int, lines: list[Line], dialect: Dialect) -> None:
    """The reader skips the titles and the header, so a data row that is mistaken for part of one would be lost."""
    for row, next_row in pairwise(rows[: title_count + 2] if dialect.checks_stray_quotes else ()):
        enclosed = [line for line in lines if row.line.number <= line.number < next_row.line.number]
        raw_rows = split_rows(enclosed, dialect.separator, has_quoting=False)
        if len(raw_rows) > 1 and all(len(raw_row.cells) == dialect.width for raw_row in raw_rows):
            raise create_stray_quote_error(path, row.line.number)


def sample_text(path: str, options: TableOptions, is_header: IsHeader, is_edge_table: bool = False) -> Sample | None:
    """None for a file without rows. `is_header` tells a row that is surely the header."""
    marks = {None: "#%", NONE: ""}.get(options.comment, options.comment or "")
    line_sample = sample_lines(path, options.skip_lines or 0, marks, options.separator_mark)
    line_sample = line_sample.remove_footer(options.skip_footer or 0)
    lines, comments, has_quoting = line_sample.lines, line_sample.comments, options.quote != NONE
    is_header_line = (lambda cells: False) if options.header is False else is_header
    if (preamble := parse_preamble(path, line_sample)) is not None:
        lines = [line for line in lines if line.number > preamble.last_line_number]
        separator = options.separator_mark or " "
    else:
        validate_table_format(path, line_sample, options, is_edge_table)
        separator = options.separator_mark or _separator(path, lines or comments, is_header_line, has_quoting)
    rows = split_rows(lines, separator, has_quoting)
    rows = rows and _without_trailing_blanks(rows)
    width = _usual_width(rows or split_rows(comments, separator, has_quoting))[0]
    if rows and width > MAX_COLUMNS:
        raise InputError(
            f"{path} has more than {MAX_COLUMNS:,} columns. Store wide features as one list column in Parquet, or "
            "as a .npy file."
        )
    num_titles = 0 if options.skip_lines is not None else _count_titles(path, rows, width, is_header_line)
    all_rows, titles, rows = rows, rows[:num_titles], rows[num_titles:]
    is_numeric = bool(rows) and all(is_number(row.filled[0]) for row in rows[1:] or rows)
    blanks = b" \r\n" if separator == "\t" else b" \t\r\n"
    doubtful = _CAPITALS if is_numeric else bytes(set(range(256)) - set(blanks))
    doubtful = doubtful if options.comment is None else b""
    # A writer that quotes every cell of the first row leaves no stray quotes.
    is_first_row_quoted = bool(rows) and rows[0].line.text.count('"') >= 2 * width
    checks_stray_quotes = options.quote is None and not is_first_row_quoted and is_ambiguity_an_error()
    dialect = Dialect(
        separator, width, marks, doubtful, has_quoting, checks_stray_quotes, is_numeric, options.skip_footer
    )
    _validate_leading_rows(path, all_rows, num_titles, lines, dialect)
    above = [line for line in comments if not rows or line.number < rows[0].line.number]
    header = _commented_header(path, above, dialect, is_header)
    if not rows:
        return None
    # The reader starts at the first row after a header, so it never meets these.
    for line in comments[len(above) :]:
        if len(rows) == 1 or line.number < rows[1].line.number:
            _check_comment(path, line, dialect)
    rows = [Row(_truncate_line(row.line), (row.cells + [""] * width)[:width]) for row in rows]
    captions = [cells for line in above[-1:] if len(cells := _split_comment(line, dialect)) == width]
    captions += [title.cells for title in titles[-1:]] if separator != " " else []
    caption = captions[-1] if captions and preamble is None else []
    titles = [title._replace(line=_truncate_line(title.line)) for title in titles]
    return Sample(path, dialect, rows, header, titles, preamble, caption[:2])


def _truncate_line(line: Line) -> Line:
    return line._replace(text=line.text.strip()[:_MAX_MESSAGE_LENGTH])


def _split_line(line: Line, dialect: Dialect) -> list[Row]:
    return split_rows([line], dialect.separator, dialect.has_quoting)


def _split_comment(comment: Line, dialect: Dialect) -> list[str]:
    rows = _split_line(comment._replace(text=comment.text.lstrip().lstrip(dialect.comment_marks)), dialect)
    return rows[0].cells if rows else []


def _check_comment(path: str, comment: Line, dialect: Dialect) -> None:
    if _may_be_row(comment, dialect) and _usual_width(_split_line(comment, dialect))[0] == dialect.width:
        raise ambiguous_comment(path, comment.number)


def _commented_header(path: str, comments: list[Line], dialect: Dialect, is_header: IsHeader) -> list[str] | None:
    """SNAP and NumPy put the header in the last comment."""
    header = None
    for line in comments:
        cells = _split_comment(line, dialect)
        header = cells if len(cells) == dialect.width and is_header(cells) else None
        if header is None:
            _check_comment(path, line, dialect)
    return header
