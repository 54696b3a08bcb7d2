"""Footers, titles and other lines of a text file that are not edges."""

import gzip

import numpy as np
import pytest
from raw_graphs import read_back, run
from support import run_cli

import daskpart
from daskpart import InputError

PAIRS = [(node, node + 2) for node in range(30)]
INTEGER_ROWS = "".join(f"{source},{destination}\n" for source, destination in PAIRS)
STRING_ROWS = "".join(f"u{source},u{destination}\n" for source, destination in PAIRS)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "e.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run(tmp_path / "e.txt", tmp_path / "out", 1, **options)

    return read


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize(
    ("rows", "footer"),
    [
        ("1,2\n2,3\n", "Total,5"),
        ("1 2\n2 3\n", "(2 rows)"),
        (INTEGER_ROWS, "Gesamt,30"),
        (INTEGER_ROWS, "Mean,16\r\nMax,31"),
        (INTEGER_ROWS, "total,"),
        (STRING_ROWS, "Grand Total,30"),
        (STRING_ROWS.replace(",", " "), "(30 rows)"),
    ],
    ids=range(7),
)
def test_a_footer_is_not_an_edge(read, rows, footer):
    content, line_count = f"{rows}{footer}\n\n", len(footer.splitlines())
    with pytest.raises(InputError, match=f"--skip-footer {line_count} .* --skip-footer 0"):
        read(content)
    assert read(content, skip_footer=line_count).pairs() == read(rows).pairs()
    if not footer.endswith(","):
        assert len(read(content, skip_footer=0).pairs()) == rows.count("\n") + line_count


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_footer_of_another_width_is_skipped_in_a_long_file(read, compress):
    content = compress(f"src,dst\n{INTEGER_ROWS * 1000}(30000 rows)".encode())
    with pytest.raises(InputError, match=r"line 30002: .* --skip-footer"):
        read(content)
    assert read(content, skip_footer=1).pairs() == PAIRS * 1000
    with pytest.raises(InputError, match="--skip-footer 20000 exceeds"):
        read(content, skip_footer=20_000)


def test_footers_of_node_tables_and_of_several_files(tmp_path):
    for name, content in {
        "nodes": "id\n1\n2\nTotal\n",
        "edges/1": "1,2\nTotal,1\n",
        "edges/2": "2,1\nTotal,1\n",
    }.items():
        (path := tmp_path / f"g/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    arguments = ("partition", tmp_path / "g", tmp_path / "out", "--parts", 1, "--method", "random")
    assert "nodes.csv ends with ['Total']" in run_cli(*arguments).stderr
    assert "the last 1 lines" in run_cli(*arguments, "--skip-footer", 1).stdout
    assert read_back(tmp_path / "out").pairs() == [(1, 2), (2, 1)]
    assert daskpart.verify(tmp_path / "out", tmp_path / "g").num_nodes == 2


@pytest.mark.parametrize(
    "content",
    [
        INTEGER_ROWS + "root,1\n",
        INTEGER_ROWS + "1,Root\n",
        INTEGER_ROWS + "A7,B2\n",
        f"{INTEGER_ROWS}X,1\n1,2\n",
        "1,2\nX,1\n",
    ],
    ids=range(5),
)
def test_ids_may_mix_integers_and_words(read, content):
    assert read(content).pairs() == [tuple(line.split(",")) for line in content.split()]


@pytest.mark.parametrize(
    ("line", "cause"), [("src,dst", "a header"), ("int64,int64", "a header"), ("3,?", "not an ID")]
)
def test_a_header_or_a_placeholder_among_integer_ids_is_refused(read, line, cause):
    with pytest.raises(InputError, match=f"row 30: .* {cause}"):
        read(f"{INTEGER_ROWS}{line}\n{INTEGER_ROWS}")


@pytest.mark.parametrize(
    ("first_line", "rows"),
    [
        ("u77 u1 extra", STRING_ROWS.replace(",", " ")),
        ("u77,u78", STRING_ROWS.replace("\n", ",1\n")),
        ("Ann Lee,", STRING_ROWS.replace("u", "User ")),
        ("NA,5,3", INTEGER_ROWS),
        ("time,sender,receiver", INTEGER_ROWS.replace("\n", ",0.5,0.5\n")),
    ],
    ids=range(5),
)
def test_a_possible_row_or_header_is_not_skipped_as_a_title(read, first_line, rows):
    with pytest.raises(InputError, match=r"line 1: .* --skip-lines 1"):
        read(f"{first_line}\n{rows}")
    assert len(read(f"{first_line}\n{rows}", skip_lines=1).pairs()) == len(PAIRS)


def test_a_title_that_cannot_be_a_row_is_skipped(read):
    assert len(read(f"Who follows whom\n{STRING_ROWS}").pairs()) == len(PAIRS)


@pytest.mark.parametrize(
    ("matrix", "advice", "convert"),
    [(np.array(PAIRS).T, "transpose", np.transpose), (np.eye(8, k=1), "argwhere", np.argwhere)],
)
def test_a_matrix_is_not_an_edge_list(tmp_path, matrix, advice, convert):
    np.savetxt(source := tmp_path / "e.txt", matrix, "%d")
    with pytest.raises(InputError, match=f"{advice}.* --no-header"):
        run(source, tmp_path / "out")
    assert len(run(source, tmp_path / "out", header=False).pairs()) == len(matrix)
    np.savetxt(source, convert(matrix), "%d")
    assert run(source, tmp_path / "out").pairs() == list(map(tuple, convert(matrix)))


def test_python_tuples_are_not_string_ids(read):
    with pytest.raises(InputError, match="Python tuples"):
        read("".join(f"{pair}\n" for pair in PAIRS))
