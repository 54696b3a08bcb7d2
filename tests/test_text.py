"""Text files as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_graphs import run
from support import run_cli

import daskpart
from daskpart import InputError
from daskpart.sources.text.integers import read_integers


@pytest.fixture
def read(tmp_path):
    def read(content, nodes=None, **options):
        (tmp_path / "edges.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        if nodes is not None:
            (tmp_path / "n.csv").write_text(nodes)
            options["node_table"] = tmp_path / "n.csv"
        return run(tmp_path / "edges.txt", tmp_path / "out", 1, **options)

    return read


def zipped(data):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr("edges.csv", data)
    return sink.getvalue()


PLAIN = b"10,2\n2,30\n30,10\n"
SAME = {
    "plain": PLAIN,
    "tabs": "10\t2\n2\t30\n30\t10",
    "semicolons": "from;to\n10;2\n2;30\n30;10\n",
    "aligned": "  10    2  \n   2\t 30\n  30   10\n",
    "padded": "Source , Target\n10, 2\n2 , 30\n30, 10\n",
    "unknown header": "follower,followee\n10,2\n2,30\n30,10\n",
    "swapped": "DST_ID,SRC_ID\n2,10\n30,2\n10,30\n",
    "commented header": "# made today\n# dst src\n2 10\n30 2\n10 30\n",
    "comments": "% a b c\n#10,2\n10,2\n# x\n#7,7\n2,30\n  % y\n30,10\n#end",
    "Windows": "\ufeffsrc,dst\r\n10,2\r\n\r\n2,30\r\n30,10\r\n\r\n",
    "old Mac": "10,2\r2,30\r30,10\r",
    "quotes": '"src","dst"\n"10","2"\n"2",30\n30,"10"\n',
    "title": "Who follows whom, 2020, final\n\nsrc,dst\n10,2\n2,30\n30,10\n",
    "title of two words": "Follower graph\nsrc dst\n10 2\n2 30\n30 10\n",
    "title without header": "Who follows whom\n10,2\n2,30\n30,10\n",
    "spreadsheet": "My graph;;;\n;;;\n;a;b;\n;10;2;\n;;;\n;2;30;\n;30;10;\n",
    "pandas index": ",src,dst\n0,10,2\n1,2,30\n2,30,10\n",
    "underlined": "src  dst\n---  ---\n10   2\n2    30\n30   10\n",
    "joined files": "src,dst\n10,2\nsrc,dst\n2,30\n30,10\n",
    "Matrix Market": "%%MatrixMarket matrix coordinate pattern general\n30 30 3\n10 2\n2 30\n30 10\n",
    "gzip": gzip.compress(PLAIN[:7]) + gzip.compress(PLAIN[7:]),
    "bz2": bz2.compress(PLAIN),
    "xz": lzma.compress(PLAIN),
    "zstd": pa.compress(PLAIN, "zstd", asbytes=True),
    "zip": zipped(PLAIN),
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_is_the_same_graph(read, name):
    assert read(SAME[name]).rows() == [{"src": 10, "dst": 2}, {"src": 2, "dst": 30}, {"src": 30, "dst": 10}]


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("007,7\n7,8\n", ["007", "7", "8"]),
        ("+1,1\n1,-0\n", ["+1", "-0", "1"]),
        ("-5,9007199254740993\n10,2\n", [-5, 2, 10, 2**53 + 1]),
        ("1,18446744073709551615\n", [1, 2**64 - 1]),
        ("1,18446744073709551616\n", ["1", str(2**64)]),
        ("1,2\n" * 2000 + "2,x\n", ["1", "2", "x"]),
        ("src,dst\nNA,null\n", ["NA", "null"]),
        ("New York\tSan Jose\nSan Jose\tLos Angeles\n", ["Los Angeles", "New York", "San Jose"]),
        ("u1,i7\nu2,i8\n", ["i7", "i8", "u1", "u2"]),
    ],
)
def test_ids_are_integers_only_if_all_are_plain(read, content, ids):
    assert read(content).ids() == ids


@pytest.mark.parametrize(
    ("content", "message", "options", "pairs"),
    [
        (
            "ann,bob\ncat,dan\n",
            "line 1: .* --header or --no-header",
            {"header": False},
            [("ann", "bob"), ("cat", "dan")],
        ),
        ("ann,bob\ncat,dan\n", "--no-header", {"header": True}, [("cat", "dan")]),
        ("u,v\nv,w\n", "--no-header", {"header": False}, [("u", "v"), ("v", "w")]),
        ("x,5\n1,5\n", "--no-header", {"header": False}, [("x", "5"), ("1", "5")]),
        ("src,dst\na,b\n#ai,b\n", "line 3: .* --comment none", {"comment": "none"}, [("a", "b"), ("#ai", "b")]),
        ("#ai,#ml\n", "line 1: .* --comment", {"comment": "none"}, [("#ai", "#ml")]),
        ("src,dst\n#ai,b\nb,c\n", "line 2: .* --comment", {"comment": "none"}, [("#ai", "b"), ("b", "c")]),
        ("a,b\nb,a\n##ing,b\n", "line 3: .* --comment", {"comment": "none"}, [("a", "b"), ("b", "a"), ("##ing", "b")]),
        ("0,1\nann,bob\n", "--header", {"header": True}, [("ann", "bob")]),
        ("user#,item/name\nann,pen\n", "--header", {"header": True}, [("ann", "pen")]),
        ("x,y,?\nb,c,5\n", "--no-header", {"header": False, "dst_column": 1}, [("x", "y"), ("b", "c")]),
        ("x,y\nhead,tail\na,b\n", "title or a row", {"header": False}, [("x", "y"), ("head", "tail"), ("a", "b")]),
        (
            '"from","to"\n"1",5,6\n"2",6,7\n',
            "names 2 columns, but the rows have 3",
            {"skip_lines": 1, "src_column": 1, "dst_column": 2},
            [(5, 6), (6, 7)],
        ),
        ("3 2\nsrc dst\n1 2\n2 0\n", "line 2: .* --skip-lines 1", {"skip_lines": 1}, [(1, 2), (2, 0)]),
        ('src,dst,\na,"b,\nc,d",\n', "--quote none", {"quote": "none"}, [("a", '"b'), ("c", 'd"')]),
        (
            'src,dst\na,"b\nc,d\n# note\ne,f\ng,h"\n',
            "--quote none",
            {"quote": "none"},
            [("a", '"b'), ("c", "d"), ("e", "f"), ("g", 'h"')],
        ),
        ("3\n1 2\n2 0\n", "line 1: .* --skip-lines 1", {"skip_lines": 1}, [(1, 2), (2, 0)]),
        ("a,b;c,d\nc,d;a,b\n", "--separator", {"separator": "semicolon"}, [("a,b", "c,d"), ("c,d", "a,b")]),
        (
            "/a /b /c\n/d /e /f\n",
            "--relation-column 1 or --dst-column 1",
            {"dst_column": "1"},
            [("/a", "/b"), ("/d", "/e")],
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, options, pairs):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options).pairs() == pairs


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# c\r\n" + "1,2\r\n" * 900 + "3\r\n4,5\r\n", "line 902: '3' does not have the 2 fields"),
        ("1 2\n3 4\n5 6 7\n8 9\n", "line 3: '5 6 7' does not have"),
        ('src,dst\n1,2\n"3,4\n5,6\n', "line 3: a quote opens"),
        ('src,dst\n"a"b,2\n', "line 2: .* after a closing quote"),
        ("1,2\n3,\n", "row 1: the ID in column 'column_1' is missing"),
        (b"src,dst\na,b\nZo\xeb,c\n", "line 3: this is not UTF-8"),
        ("1,2\n".encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(PLAIN)[:-9], "cannot be decompressed"),
        ("src,dst\n1,2.0\n2,1.0\n", "column 'dst' has IDs such as '2.0'"),
        ("1,2\n#N/A,3\n4,5\n", "line 2: this may be a comment"),
        ("src,dst\n", "has no rows"),
        ("1\n2\n", "edges need one for the source"),
        ("src,dst,label\n1,2,3\n2,3,\n", "row 1: column 'label' is null.* --fill-null label=VALUE"),
    ],
)
def test_bad_text_is_located(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_edge_that_equals_a_header_of_numbers_is_kept(read):
    assert read("0,1\n0,1\n1,2\n", header=True).pairs() == [(0, 1), (1, 2)]


def test_a_list_of_names_is_one_column(read):
    assert read("src,dst\nCy Do,Ann Lee\n", "id\nAnn Lee\nCy Do\n").ids() == ["Ann Lee", "Cy Do"]


def test_numbers_that_turn_to_text_are_reported(read, capsys):
    read("src,dst,w\n1,2,0.5\n2,3,1\nroot,5,about 2\n", progress=False)
    warnings = capsys.readouterr().err
    assert "'src' is read as text, not numbers, because of 'root'" in warnings and "'about 2'" in warnings
    read("src;dst;w\n1;2;0,5\n2;3;1.500,5\n")
    assert "because of '1.500,5'" in capsys.readouterr().err


def test_columns_get_the_type_that_keeps_them(read):
    nodes = (
        "label;Node ID;x;eu;mask;zip;day;seen;name\n"
        "1;b;1;0,5;TRUE;01234;2020-01-02;2020-01-02 03:04:05;NA\n"
        ';a;2.5;2;false;99999;2021-01-02;2020-01-02T03:04:05.250;"Li; ""Jo""\nB"\n'
    )
    found = read("src,dst,w\na,b,\nb,a,1e3\n", nodes, fill_null={"label": -1})
    first = {"id": "b", "label": 1, "x": 1.0, "eu": 0.5, "mask": True, "zip": "01234", "name": "NA"}
    second = {"id": "a", "label": -1, "x": 2.5, "eu": 2.0, "mask": False, "zip": "99999", "name": 'Li; "Jo"\nB'}
    assert found.nodes["_N"] == [
        {**first, "day": date(2020, 1, 2), "seen": datetime(2020, 1, 2, 3, 4, 5)},
        {**second, "day": date(2021, 1, 2), "seen": datetime(2020, 1, 2, 3, 4, 5, 250_000)},
    ]
    np.testing.assert_array_equal([row["w"] for row in found.rows()], [np.nan, 1000])


@pytest.mark.usefixtures("tiny_buffers")
@settings(max_examples=8)
@given(
    cells=st.lists(st.text('ab ,;\t"\n#é', min_size=1, max_size=12), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t "),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_quoted_text_survives_being_read_in_pieces(tmp_path_factory, cells, separator, ending):
    folder, rows = tmp_path_factory.mktemp("text"), [[i, i + 1, cells[i % len(cells)]] for i in range(200)]
    with open(folder / "e.csv", "w", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([["src", "dst", "text"], *rows])
    assert [list(row.values()) for row in run(folder / "e.csv", folder / "out", 1).rows()] == rows


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("header", ["", "head\trelation\ttail\n", "h\tr\tt\n"])
def test_a_relation_column_splits_the_edges(read, header):
    triples = [(f"/m/{i % 17}", f"/r/{i % 3}", f"/m/{i % 11}") for i in range(200)]
    found = read(header + "".join("\t".join(triple) + "\n" for triple in triples))
    assert list(found.edges) == [("_N", f"/r/{r}", "_N") for r in range(3)]
    assert all(found.pairs(e) == [(h, t) for h, r, t in triples if r == e[1]] for e in found.edges)


def test_a_third_column_is_a_feature(read):
    assert read("1 2 0.5\n2 3 1\n").rows()[1] == {"src": 2, "dst": 3, "column_2": 1.0}
    assert read("src,dst,rel\na,b,r\n", relation_column="none").rows() == [{"src": "a", "dst": "b", "rel": "r"}]


def test_a_table_of_several_files(tmp_path):
    (folder := tmp_path / "edges").mkdir()
    texts = {"x.2.csv": "b,a\n3,2\n", "x.1.csv": "a,b\n1,2\n", "x.10.csv": "3,4\n", "x.3.csv": "", "x.4.csv": "a,b\n"}
    for name, text in texts.items():
        (folder / name).write_text(text)
    assert run(folder, tmp_path / "out").pairs() == [(1, 2), (2, 3), (3, 4)]
    (folder / "x.5.csv").write_text("user,item\n5,6\n")
    with pytest.raises(InputError, match=r"x.5.csv has the columns \['user', 'item'\]"):
        run(folder, tmp_path / "out")


def test_options_reach_verify_through_the_manifest(tmp_path):
    (source := tmp_path / "e.txt").write_text("junk\nann|bob\ncat|dan\n")
    flags = ["--no-header", "--skip-lines", 1, "--src-column", 1, "--dst-column", 0, "--add-reverse"]
    assert run_cli("partition", source, tmp_path / "out", "--parts", 2, "--method", "random", *flags).exit_code == 0
    assert daskpart.verify(tmp_path / "out", source).num_edges == 4


@pytest.mark.parametrize(
    "content", ["1\n0\n2\n", "\ufeffpart\r\n1\r\n\r\n0\r\n# c\r\n2", "My parts\n1.0\n0.0\n2.000e+00\n", "1,\n0,\n2,\n"]
)
def test_integer_files_take_the_same_forms(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content.encode())
    assert np.concatenate(list(read_integers(str(tmp_path / "a.txt"), ("part",)))).tolist() == [[1], [0], [2]]


def format_path_graph(edge_count, suffix=""):
    return "".join(f"{node} {node + 1}{suffix}\n" for node in range(edge_count))


@pytest.mark.parametrize(
    ("first_line", "edge_count", "suffix"),
    [
        ("5 4", 4, ""),
        ("9 4", 4, ""),
        ("5 5 4", 4, " 7"),
        ("3001 3000", 3000, ""),
        ("40 900", 40, ""),
        ("41 20", 40, ""),
    ],
)
def test_a_line_of_counts_is_not_an_edge(read, first_line, edge_count, suffix):
    content = f"# generated\n{first_line}\n{format_path_graph(edge_count, suffix)}"
    with pytest.raises(InputError, match=r"line 2: .* --skip-lines 2 .* --no-header"):
        read(content)
    assert read(content, skip_lines=2).pairs() == [(node, node + 1) for node in range(edge_count)]
    assert len(read(content, header=False).pairs()) == edge_count + 1


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n1,2\n2,0\n",
        "0 1\n100 200\n",
        "0,1\n",
        "0,1,2\n1,2,15\n",
        "0,1\n" + "50,60\n" * 3000 + "60,1\n",
        "4 4\n0 1\n",
    ],
    ids=range(6),
)
def test_an_ordinary_first_edge_is_kept(read, content):
    assert len(read(content).pairs()) == content.count("\n")


@pytest.mark.parametrize(
    "content", ["0,1\n310,47\n47,85\n", "0\t1\t2\t3\n1\t2\t5\t5\n", "0,1,2\n1,2,1700000000\n2,0,1700000060\n"]
)
def test_the_column_positions_of_pandas_are_not_an_edge(read, content):
    with pytest.raises(InputError, match=r"line 1: .* pandas .* --header or --no-header"):
        read(content)
    assert len(read(content, header=True).pairs()) == content.count("\n") - 1


def test_column_positions_at_the_start_of_every_file_are_not_edges(tmp_path):
    (directory := tmp_path / "edges").mkdir()
    (directory / "a.csv").write_text("0,1\n1,2\n")
    (directory / "b.csv").write_text("0,1\n2,0\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        run(directory, tmp_path / "out")
    assert run(directory, tmp_path / "out", header=True).pairs() == [(1, 2), (2, 0)]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "pairs",
    [
        [("kim", '"Intro'), ("lee", "Waltz"), ("max", 'Mix 7"'), ("ned", "Outro")],
        [("kim", "Waltz")] * 3000 + [("lee", '"Intro'), ("max", 'Mix 7"')],
        [('"Doc" Lee', "piano"), ("kim", "harp")],
        [("kim", '"Intro'), ("lee", "Waltz")],
        [("kim", '"Intro'), ('7"', "Waltz"), ("lee", "Outro")],
    ],
)
def test_stray_quotes_name_the_option_that_turns_quoting_off(read, pairs, separator):
    content = "".join(separator.join(pair) + "\n" for pair in [("src", "dst"), *pairs])
    with pytest.raises(InputError, match="--quote none"):
        read(content)
    assert read(content, quote="none").pairs() == pairs


def test_a_stray_quote_does_not_turn_rows_into_a_title(read):
    content = '"a1\tb1\nc1\td1"\ne1\tf1\nf1\te1\n'
    with pytest.raises(InputError, match=r"line 1: .* --quote none"):
        read(content)
    assert len(read(content, quote="none", header=False).pairs()) == 4


def test_a_quoted_cell_may_have_several_lines(read):
    assert read('src\tdst\na\t"b\nc\td"\n', quote='"').pairs() == [("a", "b\nc\td")]
    assert read('src,dst,text\na,b,"Hi\nyes, no, maybe"\n').rows()[0]["text"] == "Hi\nyes, no, maybe"
    assert read('src,dst,text\n1,2,"Tags\nx,y,z"\n').rows()[0]["text"] == "Tags\nx,y,z"


def test_a_toml_entry_turns_quoting_off(tmp_path):
    (tmp_path / "e.tsv").write_text('src\tdst\n"a"\t"b\n')
    (source := tmp_path / "graph.toml").write_text('[[edges]]\npath = "e.tsv"\nquote = "none"\n')
    assert run(source, tmp_path / "out").pairs() == [('"a"', '"b')]
    assert daskpart.verify(tmp_path / "out", source).num_edges == 1


def test_a_row_of_string_ids_that_equals_the_header_is_not_dropped(read):
    content = "head,tail\ncoin,toss\nhead,tail\n"
    with pytest.raises(InputError, match=r"equals the header .* --skip-lines 1 --no-header"):
        read(content)
    assert read(content, skip_lines=1, header=False).pairs() == [("coin", "toss"), ("head", "tail")]
    assert read("src,dst,w\na,b,1\n\ufeffsrc,dst,w\nb,c,2\n").pairs() == [("a", "b"), ("b", "c")]


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize(("spelling", "row_count", "null_count"), [("NaN", 0, 1), ("\\N", 2, 1), ("NA", 60, 60)])
def test_a_null_spelling_among_integer_ids_is_a_null_endpoint(read, spelling, row_count, null_count):
    content = "src,dst\n" + "1,2\n" * row_count + f"3,{spelling}\n" * null_count
    with pytest.raises(InputError, match="the ID in column 'dst' is missing"):
        read(content)
    assert read(content + "2,1\n", drop_dangling=True).pairs() == [(1, 2)] * row_count + [(2, 1)]
    assert read(content + "2,x\n").pairs()[row_count] == ("3", spelling)


def test_a_null_spelling_in_another_file_is_a_null_endpoint(tmp_path):
    (directory := tmp_path / "edges").mkdir()
    (directory / "a.csv").write_text("src,dst\nNA,NA\n")
    (directory / "b.csv").write_text("src,dst\n1,2\n")
    assert run(directory, tmp_path / "out", drop_dangling=True).ids() == [1, 2]


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("repeat_count", [1, 12])
@pytest.mark.parametrize(
    ("separator", "other_cell", "cells", "expected"),
    [
        (";", "0,5", ["75", "2.400"], None),
        (";", "x", ["75", "2.400"], None),
        ("\t", "0,5", ["75", "-2.400"], None),
        (";", "x", ["2.400", "1.000.000"], None),
        (";", "x", ["0,5", "2.400"], None),
        ("\t", "x", ["75", "2,400"], None),
        (",", "x", ["75", "2 400"], None),
        (",", "x", ["75", "2.400"], [75, 2.4]),
        ("\t", "x", ["1.125", "2.400"], [1.125, 2.4]),
        (";", "0.5", ["75", "2.400"], [75, 2.4]),
        (";", "x", ["2.400", "0.125"], [2.4, 0.125]),
        (";", "x", ["2,400", "0,5"], [2.4, 0.5]),
        (",", "x", [str(2**53 + 1), "0.5"], None),
        (",", "x", ["0.5", str(-(2**53) - 1)], None),
        (",", "x", [str(2**64 - 1), "0.5"], None),
        (",", "x", [f"{2**53 + 1}.0", "1e3"], None),
        (";", "x", [str(2**53 + 1), "0,5"], None),
        (";", "x", [str(10**25 + 1), "0,5"], None),
        (",", "x", [str(2**60), "0.5"], [2**60, 0.5]),
        (",", "x", [str(2**53 + 1), "NA"], [2**53 + 1, -1]),
        (",", "x", [str(2**53 + 1), ""], [2**53 + 1, -1]),
    ],
)
def test_numbers_are_exact_or_text(read, separator, other_cell, cells, expected, repeat_count):
    """`expected` is None where the column must stay text. With `repeat_count`, its cells are in different batches."""
    rows = [["src", "dst", "other", "value"], *(["1", "2", other_cell, c] for c in cells for _ in range(repeat_count))]
    graph = read("".join(separator.join(row) + "\n" for row in rows), fill_null={"value": -1})
    assert [row["value"] for row in graph.rows()[::repeat_count]] == (expected or cells)


def test_repeated_column_names_get_a_suffix(read):
    assert read("User.id|User.id|w|w|w.1\n7|8|1|2|3\n").rows() == [{"src": 7, "dst": 8, "w": 1, "w.2": 2, "w.1": 3}]


@pytest.mark.parametrize("length", [200_000, 2_500_000])
def test_a_first_row_with_a_long_cell_is_kept(read, length):
    text = "ab " * (length // 3) + "c"
    assert read(f'src,text,dst\n1,"{text}",2\n2,x,3\n').rows()[0] == {"src": 1, "dst": 2, "text": text}


def test_a_first_row_with_an_extra_field_is_not_a_title(read):
    with pytest.raises(InputError, match=r"line 1: it has 3 fields.* --skip-lines 1"):
        read("u9,i9,x\nu1,i1\nu2,i2\n")


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize("cell", ["1e+05", "1.23457E+11", "7.00"])
def test_an_id_written_as_a_float_among_integers_is_refused(read, cell):
    content = "src,dst\n" + "7,100000\n" * 20 + f"{cell},{cell}\n"
    with pytest.raises(InputError, match="Export that column as integers"):
        read(content)
    assert read(content + "x,y\n").pairs()[20] == (cell, cell)
