"""Text formats for graphs that are not plain edge tables are read correctly, or refused by name with working advice."""

import gzip
import re
import shlex
import subprocess

import pyarrow.json
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse
from raw_graphs import read_back, run
from support import run_cli

from daskpart import InputError


@pytest.fixture
def write_input(tmp_path):
    def write(content, name="graph.txt"):
        (path := tmp_path / name).write_text(content)
        return path

    return write


def partition_with_cli(path, *flags):
    return run_cli("partition", path, path.parent / "out", "--parts", 1, "--method", "range", *flags)


def get_error_message(path, format_name):
    result = partition_with_cli(path)
    assert result.exit_code == 2 and format_name in result.stderr, result.stderr
    return " ".join(result.stderr.split())


def read_with_advice(path, format_name, advice_pattern):
    flags = shlex.split(re.search(advice_pattern, get_error_message(path, format_name))[1])
    result = partition_with_cli(path, *flags)
    assert result.exit_code == 0, result.stderr
    return read_back(path.parent / "out")


def add_reverses(pairs):
    return sorted([*pairs, *(pair[::-1] for pair in pairs)])


SYMMETRIC_FILES = {
    "Matrix Market": "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n2 1 0.5\n3 2 1.5\n",
    "KONECT": "% sym unweighted\n% 2 3 3\n2 1\n3 2\n",
}


@pytest.mark.parametrize("format_name", SYMMETRIC_FILES)
def test_symmetric_file_requires_a_choice_of_directions(write_input, tmp_path, format_name):
    path = write_input(SYMMETRIC_FILES[format_name])
    assert read_with_advice(path, format_name, r"(--skip-lines \d+)").pairs() == [(2, 1), (3, 2)]
    assert "--add-reverse" in get_error_message(path, format_name)
    assert sorted(run(path, tmp_path / "both", add_reverse=True).pairs()) == add_reverses([(2, 1), (3, 2)])


BIPARTITE_FILES = {
    "Matrix Market": "%%MatrixMarket matrix coordinate pattern general\n2 3 4\n1 1\n1 2\n2 2\n2 3\n",
    "KONECT": "% bip unweighted\n1\t1\n1\t2\n2\t2\n2\t3\n",
}


@pytest.mark.parametrize("format_name", BIPARTITE_FILES)
def test_bipartite_file_requires_two_node_types(write_input, tmp_path, format_name):
    path = write_input(BIPARTITE_FILES[format_name])
    graph = read_with_advice(path, format_name, r"(--src-type \w+ --dst-type \w+)")
    assert (graph.ids("row"), graph.ids("column")) == ([1, 2], [1, 2, 3])
    (tmp_path / "typed/edges").mkdir(parents=True)
    write_input(BIPARTITE_FILES[format_name], "typed/edges/user__rates__film.txt")
    assert run(tmp_path / "typed", tmp_path / "typed_out").ids("film") == [1, 2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "% asym positive\n% 2 3 3\n1 2\t4 1700000000\n3 1\t1 1700000001\n",
        "% asym unweighted\n1 2 \n3 1 \n",
        "%MatrixMarket matrix coordinate integer general\n3 3 2\n1 2 7\n3 1 9\n",
        "% symbols and their successors\n1 2\n3 1\n",
    ],
)
def test_directed_file_needs_no_option(write_input, tmp_path, content):
    assert run(write_input(content), tmp_path / "out").pairs() == [(1, 2), (3, 1)]


def test_dynamic_konect_file_is_refused(write_input):
    path = write_input("% asym dynamic\n1 2 1 100\n1 2 -1 200\n")
    assert read_with_advice(path, "KONECT", r"(--skip-lines \d+)").pairs() == [(1, 2), (1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 1\n2 1 0.5\n",
        "%%MatrixMarket matrix array real general\n2 2\n0\n0.5\n-0.5\n0\n",
    ],
)
def test_other_matrix_market_types_can_be_converted(write_input, tmp_path, content):
    path = write_input(content, "matrix.mtx")
    assert "scipy.io.mmwrite" in get_error_message(path, "Matrix Market")
    scipy.io.mmwrite(tmp_path / "general.mtx", scipy.sparse.coo_array(scipy.io.mmread(path)), symmetry="general")
    rows = run(tmp_path / "general.mtx", tmp_path / "out").rows()
    assert sorted(tuple(row.values()) for row in rows) == [(1, 2, -0.5), (2, 1, 0.5)]


@pytest.mark.parametrize(
    ("content", "expected_pairs"),
    [
        ("c distances\nc\n" * 8 + "p sp 3 2\nc arcs\na 1 2 40\na 3 1 5\n", [(1, 2), (3, 1)]),
        ("p max 3 2\nn 1 s\nn 3 t\na 1 2 40\na 2 3 5\n", [(1, 2), (2, 3)]),
        ("c coloring\np edge 3 2\ne 1 2\ne 3 1\n", add_reverses([(1, 2), (3, 1)])),
        ("p tw 3 2\n1 2\n3 1\n", add_reverses([(1, 2), (3, 1)])),
    ],
)
def test_dimacs_file_is_refused_with_the_options_that_read_it(write_input, content, expected_pairs):
    assert sorted(read_with_advice(write_input(content), "DIMACS", r"pass (--comment .*)\.").pairs()) == expected_pairs


def format_ring(node_count):
    lines = (f"{(node - 2) % node_count + 1} {node % node_count + 1}\n" for node in range(1, node_count + 1))
    return f"{node_count} {node_count}\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("content", "expected_pairs"),
    [
        (format_ring(5), [(node, node % 5 + 1) for node in range(1, 6)]),
        (format_ring(3000), [(node, node % 3000 + 1) for node in range(1, 3001)]),
        ("% star\n5 3\n2 4 5\n1\n\n% leaves\n1\n1\n", [(1, 2), (1, 4), (1, 5)]),
        ("3 2 011\n9 2 7\n8 1 7 3 6\n9 2 6\n", [(1, 2), (2, 3)]),
    ],
    ids=["ring", "longer than the sample", "ragged", "weighted"],
)
def test_metis_file_is_refused_with_the_command_that_converts_it(write_input, tmp_path, content, expected_pairs):
    command = re.search("`(.*)`", get_error_message(write_input(content), "METIS"))[1]
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert sorted(run(tmp_path / "edges.txt", tmp_path / "out").pairs()) == add_reverses(expected_pairs)


def test_edge_list_that_resembles_metis_can_be_read(write_input, tmp_path):
    assert len(run(write_input(format_ring(5)), tmp_path / "out", header=False).pairs()) == 6
    assert run(write_input("3 1\n1 2\n2 3\n", "edges.graph"), tmp_path / "out").pairs() == [(3, 1), (1, 2), (2, 3)]


def test_json_lines_can_be_converted(tmp_path):
    (path := tmp_path / "edges.jsonl.gz").write_bytes(gzip.compress(b'{"src":1,"dst":2}\n{"src":2,"dst":3}\n'))
    assert "pyarrow.json.read_json" in get_error_message(path, "JSON Lines")
    pyarrow.parquet.write_table(pyarrow.json.read_json(path), tmp_path / "table.parquet")
    assert run(tmp_path / "table.parquet", tmp_path / "out").pairs() == [(1, 2), (2, 3)]


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("[1, 2]\n[2, 3]\n", "JSON"),
        ('["a","b"]\n["b","c"]\n', "JSON"),
        ('[{"src": 1, "dst": 2}]', "JSON"),
        ('<?xml version="1.0"?>\n<graphml/>\n', "GraphML"),
        ("graph [\n  node [\n    id 0\n  ]\n]\n", "GML"),
        ("digraph G {\na -> b\nb -> c\n}\n", "DOT"),
        ('*Vertices 2\n1 "a"\n2 "b"\n*Arcs\n1 2\n', "Pajek"),
    ],
)
def test_other_formats_are_refused_by_name(write_input, content, format_name):
    get_error_message(write_input(content), format_name)


def test_node_table_in_json_lines_is_refused(write_input, tmp_path):
    with pytest.raises(InputError, match=r"nodes\.txt is JSON"):
        run(write_input("1 2\n"), tmp_path / "out", node_table=write_input('{"id": 1}\n{"id": 2}\n', "nodes.txt"))


def test_bracketed_ids_are_not_json(write_input, tmp_path):
    assert run(write_input("{1-a},[2]\n[2],{1-a}\n"), tmp_path / "out").ids() == ["[2]", "{1-a}"]
    path = write_input('{"k":1}\tb\nb\tc\n')
    assert run(path, tmp_path / "out", separator="tab", header=False).pairs() == [('{"k":1}', "b"), ("b", "c")]
