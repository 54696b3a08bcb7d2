"""Small compressed files that expand to long runs of text stay within the memory budget."""

import gzip
import sys

import pytest
from raw_graphs import read_back, run
from support import peak_memory

from daskpart import InputError

MIB = 1 << 20


def write_gzip(path, *runs):
    """Each of `runs` is a byte string and the number of times that it is repeated."""
    with gzip.open(path, "wb", compresslevel=1) as file:
        for content, repeat_count in runs:
            file.writelines([content] * repeat_count)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_text_above_the_first_row_is_not_held_in_memory(tmp_path):
    runs = [
        (b"a title line\r\n" * 100_000, 20),
        (b"\n" * MIB, 17),
        (b"# comment\n" * 100_000, 30),
        (b"#" * MIB, 300),
        (b"\n# dst src\n1 2\n", 1),
    ]
    source, output_directory = write_gzip(tmp_path / "edges.gz", *runs), tmp_path / "out"
    flags = ["--parts", 1, "--method", "range", "--skip-lines", 2_000_000, "--memory", "384MiB"]
    assert peak_memory("partition", source, output_directory, *flags) <= 384 * MIB
    assert read_back(output_directory).pairs() == [(2, 1)]


def test_line_numbers_count_the_lines_that_were_skipped(tmp_path):
    source = write_gzip(tmp_path / "edges.gz", (b" \r\n" * MIB, 1), (b"# c\r" * MIB, 1), (b"1,2\n2,3\n4\n5,6\n", 1))
    with pytest.raises(InputError, match=f"line {2 * MIB + 3}: '4' does not have"):
        run(source, tmp_path / "out")


def test_rows_after_many_empty_rows_are_read(tmp_path):
    source = write_gzip(tmp_path / "edges.gz", (b";;\n" * 50_000, 1), (b"1;2;\n", 1))
    assert run(source, tmp_path / "out").pairs() == [(1, 2)]


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([(b"1," * MIB, 8), (b"1\n", 1)], "more than 32,768 columns.* Parquet"),
        ([(b"src,dst\n1,", 1), (b"x" * MIB, 40), (b"\n", 1)], "line 2: this row is longer than .* raise --memory"),
    ],
)
def test_a_row_that_exceeds_the_budget_is_refused(tmp_path, runs, message):
    with pytest.raises(InputError, match=message):
        run(write_gzip(tmp_path / "edges.gz", *runs), tmp_path / "out", memory="512MiB")


def test_the_minimum_budget_grows_with_the_number_of_columns(tmp_path):
    source = write_gzip(tmp_path / "edges.gz", (b"1,2" + b",0" * 30_000 + b"\n", 2))
    with pytest.raises(InputError, match=r"--memory \d+MiB"):
        run(source, tmp_path / "out", memory="420MiB")
