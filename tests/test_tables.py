"""Parquet tables as real tools write them, and the ways to name them."""

from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from raw_graphs import ETYPE, run
from support import run_cli

import daskpart
from daskpart import InputError
from daskpart.sources.parquet import ParquetChunk

IDS = [f"k{i * 7 % 24:02}" for i in range(24)]
NODES = [{"id": key, "x": [i, i + 0.5], "city": f"c{i % 3}", "tags": [i] * (i % 3)} for i, key in enumerate(IDS)]
EDGES = [{"src": IDS[i % 24], "dst": IDS[i * 5 % 24], "year": 2000 + i // 20, "row": i} for i in range(60)]


def with_pandas(rows, path):
    frame = pd.DataFrame(rows[:1] * 2 + rows).iloc[[0, *range(3, len(rows) + 2)]]
    frame = frame.astype({name: "category" for name in ("src", "city") if name in frame})
    (frame.set_index("id") if "id" in frame else frame).to_parquet(f"{path}.parquet")


def with_polars(rows, path):
    frame = pl.DataFrame(rows, strict=False).with_columns(pl.col("^(dst|city)$").cast(pl.Categorical))
    frame.select(frame.columns[::-1]).write_parquet(path, partition_by="year" if "year" in frame else None)


def with_duckdb(rows, path):
    with duckdb.connect() as connection:
        layout = ", PARTITION_BY (year)" if "year" in rows[0] else ", PER_THREAD_OUTPUT"
        connection.register("rows", pa.Table.from_pylist(rows)).execute(
            f"COPY rows TO '{path}' (FORMAT parquet{layout})"
        )


def with_dask(rows, path):
    table = pa.Table.from_pylist(rows)
    frame = dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), npartitions=12)
    frame.to_parquet(path, write_metadata_file=True)


def like_spark(rows, path):
    path.mkdir()
    for name in ("_SUCCESS", "_committed_1", ".part-00000-a.snappy.parquet.crc"):
        (path / name).write_text("x")
    pq.write_table(pa.table({}), path / "part-00000-a.snappy.parquet")
    for n, own in enumerate([rows[:9], rows[9:]], 1):
        pq.write_table(pa.Table.from_pylist(own), path / f"part-0000{n}-a.snappy.parquet", store_schema=False)


def like_bigquery(rows, path):
    path.mkdir()
    for n, table in enumerate(map(pa.Table.from_pylist, [rows[:9], rows[9:]])):
        pq.write_table(table.select(table.column_names[:: 1 - 2 * n]), path / f"export-{n:012}")


@pytest.mark.parametrize("write", [with_pandas, with_polars, with_duckdb, with_dask, like_spark, like_bigquery])
def test_every_writer_gives_the_same_graph(tmp_path, write):
    (source := tmp_path / "g").mkdir()
    write(NODES, source / "nodes"), write(EDGES, source / "edges")
    found = run(source, tmp_path / "out")
    assert found.nodes["_N"] == NODES and found.rows() == EDGES
    part = daskpart.load_partition(tmp_path / "out", 0)
    assert set(part.node_feats["_N"]) == {"x"} and part.node_tables["_N"].column_names == ["city", "tags"]
    daskpart.verify(tmp_path / "out", source)


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_a_glob_over_hive_folders_with_mixed_widths(tmp_path):
    save(tmp_path / "e/kind=a%2Fb/0.parquet", src=np.int8([1]), dst=np.uint32([2**32 - 1]), n=np.int8([1]))
    save(tmp_path / "e/kind=c/0.parquet", dst=[Decimal(1)], src=[2**40], n=np.int32([2**20]))
    save(tmp_path / "e/kind=c/other.pq", src=[5], dst=[5], n=[5])
    save(tmp_path / "e/kind=__HIVE_DEFAULT_PARTITION__/0.parquet", src=[1], dst=[1], n=[None])
    assert run(tmp_path / "e/*/*.parquet", tmp_path / "out", fill_null={"n": 0}).rows() == [
        {"src": 1, "dst": 1, "n": 0, "kind": None},
        {"src": 1, "dst": 2**32 - 1, "n": 1, "kind": "a/b"},
        {"src": 2**40, "dst": 1, "n": 2**20, "kind": "c"},
    ]


def test_a_named_range_index_holds_the_ids(tmp_path):
    pd.DataFrame({"label": [7, 8]}, index=pd.RangeIndex(10, 30, 10, name="paper")).to_parquet(tmp_path / "n.parquet")
    found = run(([20], [10]), tmp_path / "out", node_table=tmp_path / "n.parquet")
    assert found.nodes["_N"] == [{"id": 10, "label": 7}, {"id": 20, "label": 8}]


def test_spark_vectors(tmp_path):
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    vectors = pa.array([(0, 3, [2], [5.0]), (1, None, None, [1.0, 2.0, 3.0]), (0, 3, [], [])], pa.struct(fields))
    hashed = pa.array([(0, 1 << 18, [9], [1.0])] * 3, pa.struct(fields))
    found = run(save(tmp_path / "e.parquet", src=[0, 1, 2], dst=[0, 1, 2], v=vectors, h=hashed), tmp_path / "out")
    assert [row["v"] for row in found.rows()] == [[0, 0, 5], [1, 2, 3], [0, 0, 0]]
    assert [row["h"] for row in found.rows()] == hashed.to_pylist()


def test_whatever_is_not_a_tensor_travels_with_its_row(tmp_path):
    columns = {
        "ragged": [[1.0, 2.0], [float("inf")], [3.0, 4.0, 5.0]],  # As many values as if all had two.
        "struct": [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}],
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "money": [Decimal("1.50"), None, Decimal("-2.25")],
        "blob": pa.array([b"\0", b"", None], pa.large_binary()),
        "nothing": [None] * 3,
        "a.b": ["dotted"] * 3,
        "a": [{"b": 1}] * 3,
    }
    source = save(tmp_path / "e.parquet", src=[0, 1, 2], dst=[0, 1, 2], **columns)
    assert run(source, tmp_path / "out", 5).rows() == pq.read_table(source).to_pylist()
    daskpart.verify(tmp_path / "out", source)


def test_times_keep_their_unit_and_load_in_torch(tmp_path):
    times = {f"t_{unit}": np.array([5, "NaT"], f"M8[{unit}]") for unit in ("D", "ms", "us", "ns")}
    times["gap"] = np.array([5, 6], "m8[s]")
    zoned = pa.array([5, 6], pa.timestamp("us", "Europe/Paris"))
    source = save(tmp_path / "e.parquet", src=[0, 0], dst=[0, 0], zoned=zoned, **times)
    daskpart.verify(daskpart.partition(source, tmp_path / "out", 1, method="random"), source)
    for name, values in {**times, "zoned": np.array([5, 6], "M8[us]")}.items():
        found = daskpart.load_partition(tmp_path / "out", 0, "numpy").edge_feats[ETYPE][name]
        np.testing.assert_array_equal(found, values, strict=True)
        ticks = daskpart.load_partition(tmp_path / "out", 0).edge_feats[ETYPE][name]
        assert ticks.dtype == torch.int64 and ticks[0] == 5


def test_wide_rows_behind_a_dictionary_come_in_small_batches(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 20_000])
    pq.write_table(pa.table({"text": text}), tmp_path / "t.parquet", store_schema=False)
    batches = ParquetChunk.open(str(tmp_path / "t.parquet")).read(["text"], 0, 5000, 5000, 2 << 20)
    sizes = [array.nbytes for (array,) in batches]
    assert max(sizes) <= 2 << 20 and sum(sizes) > 10**8


def test_typed_folders(tmp_path):
    save(tmp_path / "g/edges/user__has__bought__item/0.parquet", user=["u"], item=[9], target=[1])
    save(tmp_path / "g/nodes/item.parquet", price=[0.5, 1.5], item_id=[8, 9])
    (tmp_path / "g/nodes/user.csv").write_text("id\nv\nu\n")
    (tmp_path / "g/edges/item__in__shop.tsv").write_text("8\t100\n")
    (tmp_path / "g/edges/item__like__item.csv").write_text("")
    done = run_cli("partition", tmp_path / "g", tmp_path / "out", "--parts", 2, "--method", "random")
    assert "node type 'shop' has no table: its 1 nodes are inferred" in done.stderr
    found = run(tmp_path / "g", tmp_path / "out")
    assert {t: found.ids(t) for t in found.nodes} == {"item": [8, 9], "shop": [100], "user": ["v", "u"]}
    assert found.rows(("user", "has__bought", "item")) == [{"src": "u", "dst": 9, "target": 1}]
    assert found.rows(("item", "like", "item")) == []


TOML = """
name = "shop"
[[nodes]]
type = "a/b"
path = ["people.txt"]
id_column = 1
header = false
[[nodes]]
type = "slot"
count = 3
[[edges]]
src_type = "a/b"
dst_type = "slot"
path = "log/*.parquet"
src_column = "who"
dst_column = "where"
relation_column = "action"
columns = ["cost"]
"""


def test_a_toml_file(tmp_path):
    (tmp_path / "people.txt").write_text("rome,ann\noslo,bob\n")
    save(tmp_path / "log/0.parquet", where=[2, 0], action=["put", "get"], who=["bob", "ann"], cost=[5, 6], junk=[0, 0])
    (source := tmp_path / "g.toml").write_text(TOML)
    found = run(source, tmp_path / "out")
    assert found.nodes["a/b"] == [{"id": "ann", "column_0": "rome"}, {"id": "bob", "column_0": "oslo"}]
    assert found.ids("slot") == [0, 1, 2]
    assert found.edges == {
        ("a/b", "get", "slot"): {0: {"src": "ann", "dst": 0, "cost": 6}},
        ("a/b", "put", "slot"): {0: {"src": "bob", "dst": 2, "cost": 5}},
    }
    for old, new, message in [
        ("src_column", "src_colum", "no key 'src_colum'. Did you mean one of src_column"),
        ('"who"', '"whom"', "has the columns"),
        ('["cost"]', '["price"]', "no column 'price'"),
        ("count = 3", "count = ", "not valid TOML"),
        ('columns = ["cost"]', "header = true", "'header' does not apply"),
    ]:
        source.write_text(TOML.replace(old, new))
        with pytest.raises(InputError, match=message):
            daskpart.read_graph(source)


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (lambda e: save(e / "_temporary/0/x.parquet", a=[1]), [], "has not finished"),
        (lambda e: save(e / "_delta_log/0.json", a=[1]), [], "Delta table"),
        (lambda e: save(e / "1.parquet", src=[1], dst=[1]), [], "1.parquet has the columns"),
        (lambda e: save(e / "1.parquet", src=[1], dst=[1], w=["x"]), [], "Give it one type"),
        (lambda e: save(e / "1.parquet", src=[1], dst=[1], w=[0.5]), [], "Write all its files alike"),
        (lambda e: (e / "1.parquet").write_bytes(b"PAR1 cut short"), [], "1.parquet cannot be read as Parquet"),
        (lambda e: (e / "notes.csv").write_text("1,2"), [], "mixes Parquet"),
        (lambda e: save(e.parent / "edges.parquet", a=[1]), [], "hold the same table"),
        (None, ["--fill-null", "typo=1"], "--fill-null names ['typo']"),
        (None, ["--fill-null", "w=x"], "cannot hold that"),
        (None, ["--header"], "--header does not apply"),
        (None, ["--id-column", "id"], "there is no node table"),
        (None, ["--num-nodes", 1], "the destination is 1, but"),
        (None, ["--node-table", "missing.csv"], "missing.csv does not exist"),
    ],
)
def test_bad_tables_get_one_message(tmp_path, spoil, flags, message):
    save(tmp_path / "g/edges/0.parquet", src=[0], dst=[1], w=[1])
    if spoil:
        spoil(tmp_path / "g/edges")
    done = run_cli("partition", tmp_path / "g", tmp_path / "out", "--parts", 2, "--method", "random", *flags)
    assert done.exit_code == 2 and message in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["g"]


def test_a_url(tmp_path):
    import fsspec

    fsspec.filesystem("memory").pipe({"/urls/g/edges/d=1/a.csv": b"src,dst\na,b\n", "/urls/g/nodes.csv": b"id\nb\na\n"})
    assert run("memory://urls/g", tmp_path / "out").ids() == ["b", "a"]
    assert run("memory://urls/g/edges/*/*.csv", tmp_path / "out").rows() == [{"src": "a", "dst": "b", "d": 1}]
