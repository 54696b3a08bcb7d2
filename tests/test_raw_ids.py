"""Raw IDs, through the look-up in memory and through the bucketed join."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_graphs import ETYPE, read_back, run
from support import part_bytes, peak_memory, run_cli, run_python

import daskpart
from daskpart import DamagedOutputError, InputError
from daskpart.sources.raw_ids import encoding, index
from daskpart.storage import columns


@pytest.fixture(params=["in memory", "bucketed"])
def join(request, monkeypatch, tiny_buffers):
    if request.param == "bucketed":
        monkeypatch.setattr(encoding, "lookup_bytes", lambda node_keys: 1 << 60)


def write(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        pq.write_table(pa.table(table), folder / f"{name}.parquet", row_group_size=16)
    return folder


KEYS = [
    (pa.string(), st.text(max_size=30) | st.sampled_from(["7", "007", "", "a\0", "a", "x" * 300])),
    (pa.binary(), st.binary(max_size=9)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1) | st.sampled_from([2**53, 2**53 + 1, -(2**63), 2**63 - 1])),
    (pa.uint64(), st.integers(0, 2**64 - 1) | st.integers(0, 9)),
    (pa.int16(), st.integers(-20, 20)),
    (pa.uint64(), st.integers(2**64 - 20, 2**64 - 1)),
]


@pytest.mark.usefixtures("join")
@settings(max_examples=12)
@given(data=st.data())
def test_any_ids_are_kept_exactly(tmp_path_factory, data):
    keys, nodes, edges = {}, {}, {}
    for ntype in "ab":
        arrow_type, values = data.draw(st.sampled_from(KEYS))
        keys[ntype] = pa.array(data.draw(st.lists(values, min_size=1, max_size=40, unique=True)), arrow_type)
        if data.draw(st.booleans()):
            nodes[ntype] = pa.table({"id": keys[ntype], "row": np.arange(len(keys[ntype]))})
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    for etype in [("a", "r", "a"), ("a", "r", "b"), ("b", "s", "a")]:
        count = int(rng.integers(etype[2] == "b", 60))
        ends = [keys[ntype].take(rng.integers(0, len(keys[ntype]), count)) for ntype in etype[::2]]
        edges[etype] = pa.table([*ends, pa.array([f"e{i}" for i in range(count)], pa.string())], ["src", "dst", "tag"])
    graph, out = daskpart.read_graph({"nodes": nodes, "edges": edges}), tmp_path_factory.mktemp("ids") / "out"
    found = run(graph, out)
    for etype, table in edges.items():
        assert found.rows(etype) == table.to_pylist()
    for ntype in "ab":
        if ntype in nodes:
            assert found.nodes[ntype] == nodes[ntype].to_pylist()
        else:
            mentioned = [t[end].to_pylist() for e, t in edges.items() for end in (0, 1) if e[2 * end] == ntype]
            assert found.ids(ntype) == sorted({key for column in mentioned for key in column})
    daskpart.verify(out, graph)


@pytest.mark.usefixtures("join")
def test_equal_hashes_never_merge_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_hash", lambda offsets, data, seed, hashes: hashes.fill(5))
    keys = ["ab", "ab\0", "ba", "abcdefgh1", "abcdefgh2", ""]
    edges = {("a", "r", "b"): (keys, keys[::-1]), ("b", "r", "a"): (keys, keys)}
    found = run({"edges": edges, "nodes": {"b": {"id": keys[::-1]}}}, tmp_path / "out")
    assert (found.ids("a"), found.ids("b")) == (sorted(keys), keys[::-1])
    assert all(found.pairs(etype) == list(zip(*ends, strict=True)) for etype, ends in edges.items())


ID_KINDS = {"compact": lambda i: 500 - i, "sparse": lambda i: i * 10**15, "text": lambda i: f"n{i}", "rows": int}


@pytest.mark.usefixtures("join")
@pytest.mark.parametrize("kind", ID_KINDS)
def test_a_repeated_id_is_named(tmp_path, kind):
    ids = [ID_KINDS[kind](i) for i in [*range(40), 3]]
    source = write(tmp_path / "g", nodes={"id": ids}, edges={"src": ids[:1], "dst": ids[1:2]})
    with pytest.raises(InputError, match=rf"nodes.parquet, row 40: the ID {ids[3]!r} .* also in .*, row 3\."):
        run(source, tmp_path / "out")


@pytest.mark.usefixtures("join")
@pytest.mark.parametrize("kind", ID_KINDS)
def test_dangling_edges_are_named_or_dropped(tmp_path, kind):
    key = ID_KINDS[kind]
    source = write(tmp_path / "g", nodes={"id": [key(i) for i in range(20)]})
    rows = [{"src": key(i % 20), "dst": key(i), "w": [i, -i], "tag": f"t{i}"} for i in range(40)]
    order = [0, 1, 30, 2, 31, *range(20, 30), *range(3, 20)]
    pieces = [order[:5], order[5:15], order[15:]]  # Partly dangling, wholly, and not at all.
    write(source / "edges", **{str(n): pa.Table.from_pylist([rows[i] for i in own]) for n, own in enumerate(pieces)})
    command = ["partition", source, tmp_path / "out", "--parts", 2, "--method", "random", "--workers", 1]
    refused = run_cli(*command)
    assert refused.exit_code == 2
    assert re.search(rf"0.parquet, row 2: the destination (is )?{key(30)!r}.* 2 such edges.*--drop-d", refused.stderr)
    assert "Dropped 12 of 32 edges" in run_cli(*command, "--drop-dangling", "--quiet").stderr
    assert read_back(tmp_path / "out").edges[ETYPE] == {n: rows[i] for n, i in enumerate(order) if i < 20}
    assert run_cli("verify", tmp_path / "out", "--source", source).exit_code == 0


@pytest.mark.usefixtures("join")
def test_a_null_endpoint(tmp_path):
    edges = pa.table({"src": [2**53 + 1, None, 0], "dst": [0, 0, 2**53 + 1]})
    with pytest.raises(InputError, match="row 1: the ID in column 'src' is missing"):
        run(edges, tmp_path / "out")
    assert run(edges, tmp_path / "out", drop_dangling=True).pairs() == [(2**53 + 1, 0), (0, 2**53 + 1)]


def test_float_ids_are_refused(tmp_path):
    with pytest.raises(InputError, match="'src' is double, but IDs are integers or strings"):
        run(pa.table({"src": [1.0], "dst": [2]}), tmp_path / "out")


def test_row_numbers_are_not_rewritten(tmp_path):
    source = write(tmp_path / "g", nodes={"id": range(5)}, edges={"src": [4, 0], "dst": [1, 1]})
    done = run_cli("partition", source, tmp_path / "out", "--parts", 2, "--method", "random")
    assert "shuffle edges" in done.stderr and "encode IDs" not in done.stderr
    assert not list((tmp_path / "out").glob("part*/*.parquet"))
    assert run(source / "edges.parquet", tmp_path / "out").ids() == [0, 1, 4]
    assert run(source / "edges.parquet", tmp_path / "out", num_nodes=6).ids() == list(range(6))


def test_reverse_edges_carry_their_features(tmp_path):
    edges = {"src": ["a", "b", "?"], "dst": ["b", "b", "a"], "w": [1.5, 2.5, 0], "tag": ["x", "y", "z"]}
    source = write(tmp_path / "g", nodes={"id": ["a", "b"]}, edges=edges)
    found = run(source, tmp_path / "out", add_reverse=True, drop_dangling=True)
    assert {i: "".join(map(str, row.values())) for i, row in found.edges[ETYPE].items()} == {
        0: "ab1.5x",
        1: "bb2.5y",
        3: "ba1.5x",
        4: "bb2.5y",
    }
    daskpart.verify(tmp_path / "out", source)
    typed = run({"edges": {("u", "buys", "i"): edges}}, tmp_path / "out", add_reverse=True)
    flipped = [{**row, "src": row["dst"], "dst": row["src"]} for row in typed.rows(("u", "buys", "i"))]
    assert typed.rows(("i", "rev_buys", "u")) == flipped and len(flipped) == 3


def text_keyed(folder, files):
    rng, ids = np.random.default_rng(0), [f"node-{i * 7919 % 500}" for i in range(500)]
    nodes = pa.table({"id": ids, "words": [[key] * (i % 3) if i % 7 else None for i, key in enumerate(ids)]})
    edges = pa.table({"src": rng.choice(ids, 900), "dst": rng.choice(ids, 900), "note": rng.choice(["x", "yy"], 900)})
    folder.mkdir()
    for name, table in {"nodes": nodes, "edges": edges}.items():
        step = -(-len(table) // files)
        write(folder / name, **{f"part.{n}": table.slice(n * step, step) for n in range(files)})
    return folder


def test_bytes_do_not_depend_on_files_budget_or_scheduler(tmp_path, scheduler, monkeypatch, request):
    def parts(name, source, **options):
        daskpart.partition(source, tmp_path / name, 3, method="random", **options)
        return part_bytes(tmp_path / name)

    one, many = text_keyed(tmp_path / "one", 1), text_keyed(tmp_path / "many", 11)
    assert parts("a", one) == parts("b", many, scheduler=scheduler)
    monkeypatch.setattr(columns, "GROUP_BYTES", 500)
    expected = parts("c", one)
    assert pq.read_metadata(tmp_path / "c/part0/raw_ids_0.parquet").num_row_groups > 2
    request.getfixturevalue("tiny_buffers")
    monkeypatch.setattr(encoding, "lookup_bytes", lambda node_keys: 1 << 60)
    assert parts("d", many) == expected


@pytest.mark.parametrize(("table", "column", "message"), [("nodes", "words", "'words'"), ("edges", "note", "'note'")])
def test_verify_sees_a_changed_column(tmp_path, table, column, message):
    source = text_keyed(tmp_path / "g", 1)
    run(source, tmp_path / "out")
    rows = pq.read_table(source / table).to_pylist()
    rows[100][column] = rows[100][column] * 2
    write(source / table, **{"part.0": pa.Table.from_pylist(rows)})
    with pytest.raises(DamagedOutputError, match=f"{message} differs from the source"):
        daskpart.verify(tmp_path / "out", source)


def test_verify_sees_a_renamed_node(tmp_path):
    run((["a", "b"], ["b", "c"]), tmp_path / "out")
    with pytest.raises(DamagedOutputError, match=r"raw_ids_0.parquet: row \d: 'id' differs"):
        daskpart.verify(tmp_path / "out", (["a", "b"], ["b", "d"]))


def test_long_ids_beyond_the_least_budget(tmp_path):
    """The budget that a refusal names is enough, and is kept, with IDs that do not fit in it."""
    count, folder = 60_000, tmp_path / "g"
    digits = np.random.default_rng(0).permutation(count).astype("S8").view(np.uint8).reshape(count, 8)
    data = np.pad(digits, ((0, 0), (1016, 0)), constant_values=ord("x"))
    ids = pa.FixedSizeBinaryArray.from_buffers(pa.binary(1024), count, [None, pa.py_buffer(data)]).cast(pa.binary())
    folder.mkdir()
    pq.write_table(pa.table({"src": ids, "dst": ids[::-1]}), folder / "edges.parquet", write_batch_size=64)
    command = ["partition", folder, tmp_path / "out", "--parts", 2, "--method", "random", "--memory"]
    least = int(re.search(r"--memory (\d+)MiB", run_cli(*command, "1MB").stderr)[1])
    assert peak_memory(*command, f"{least}MiB") <= least << 20
    assert sum(len(daskpart.load_partition(tmp_path / "out", p, "numpy").raw_ids()) for p in (0, 1)) == count


def test_reading_tables_never_imports_pandas(tmp_path):
    source = text_keyed(tmp_path / "g", 2)
    (tmp_path / "h/k=1").mkdir(parents=True)
    (tmp_path / "h/k=1/e.csv").write_text("head,relation,tail,w,t,on\na,r,b,0.5,2020-01-01,true\nb,s,c,NA,,false\n")
    code = """
import sys, daskpart
for number, source in enumerate(sys.argv[2:]):
    out = daskpart.partition(source, f"{sys.argv[1]}/{number}", 2, method="random", drop_dangling=True)
    daskpart.verify(out, source)
    part = daskpart.load_partition(out, 0, arrays="numpy")
    part.raw_ids(), part.node_tables, part.edge_tables
print("pandas" in sys.modules)
"""
    assert run_python(code, tmp_path, source, tmp_path / "h").strip() == "False"


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("wordnet", (117_659, 377_592, 61)),
        ("fb15k-237", (14_541, 310_116, 237)),
        ("raw/cora.cites", (2708, 5429, 1)),
        ("raw/fb15k-237.valid.txt", (9809, 17_535, 223)),
        ("raw/soc-Slashdot0902.txt.gz", (82_168, 948_464, 1)),
    ],
)
def test_public_graphs(graphs, tmp_path, name, counts):
    summary = daskpart.partition(graphs / name, tmp_path / "out", 4, method="random")
    assert run_cli("verify", tmp_path / "out", "--source", graphs / name).exit_code == 0
    part = daskpart.load_partition(summary, 0, arrays="numpy")
    assert (summary.num_nodes, summary.num_edges, len(part.orig_eids)) == counts
    assert len(list((tmp_path / "out/part0").iterdir())) < 15
