"""INT96 times, as Spark and Impala write them, are exact or refused."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskpart
from daskpart.sources.int96 import open_parquet_files

EXTREME_DATES = np.array(["9999-12-31T23:59:59.999999", "0001-01-01", "NaT"], "M8[us]")
NANOSECOND_TIMES = np.array(["2024-01-01T00:00:00.000000001", "1700-01-01", "2262-01-01"], "M8[ns]")


def write_int96(path, metadata=None, **columns):
    table = pa.table(columns)
    with pq.ParquetWriter(path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})
    return str(path)


def read_column(chunk, name):
    return pa.concat_arrays([array for (array,) in chunk.read([name], 0, chunk.num_rows, 100)])


def test_each_column_gets_the_finest_unit_that_holds_its_dates(tmp_path):
    path = write_int96(tmp_path / "0.parquet", until=EXTREME_DATES, since=NANOSECOND_TIMES)
    (chunk,) = open_parquet_files([path])
    ((until, since),) = chunk.read(["until", "since"], 0, 3, 100)
    assert until.equals(pa.array(EXTREME_DATES)) and since.equals(pa.array(NANOSECOND_TIMES))
    assert chunk.schema.types == [until.type, since.type]


def test_nested_times_are_exact(tmp_path):
    times = pa.array(EXTREME_DATES)
    columns = {
        "list": pa.ListArray.from_arrays([0, 2, 2, 3], times),
        "struct": pa.StructArray.from_arrays([pa.array(["a"] * 3), times], ["name", "time"]),
        "map": pa.MapArray.from_arrays([0, 1, 3, 3], pa.array(["a", "b", "c"]), times),
    }
    (chunk,) = open_parquet_files([write_int96(tmp_path / "0.parquet", **columns)])
    for name, expected in columns.items():
        assert read_column(chunk, name).to_pylist() == expected.to_pylist()


def test_nanoseconds_beside_extreme_dates_are_refused_until_rounded(tmp_path):
    paths = [write_int96(tmp_path / f"{n}.parquet", time=t) for n, t in enumerate([EXTREME_DATES, NANOSECOND_TIMES])]
    with pytest.raises(daskpart.InputError, match=r"1\.parquet.*has nanoseconds.*Round"):
        open_parquet_files(paths)
    write_int96(paths[1], time=NANOSECOND_TIMES.astype("M8[us]"))
    assert read_column(open_parquet_files(paths)[1], "time").equals(pa.array(NANOSECOND_TIMES.astype("M8[us]")))


def test_ancient_dates_in_sparks_julian_calendar_are_refused(tmp_path):
    legacy, path = {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyINT96": ""}, tmp_path / "0.parquet"
    with pytest.raises(daskpart.InputError, match="int96RebaseModeInWrite=CORRECTED"):
        open_parquet_files([write_int96(path, legacy, time=EXTREME_DATES)])
    for metadata, times in [(legacy, EXTREME_DATES[:1]), ({"org.apache.spark.version": "3.5.1"}, EXTREME_DATES)]:
        (chunk,) = open_parquet_files([write_int96(path, metadata, time=times)])
        assert read_column(chunk, "time").equals(pa.array(times))


@pytest.mark.parametrize("form", ["tables", "DGL chunked"])
def test_a_feature_has_its_dates_in_the_output(tmp_path, form):
    """Only the second file has dates that nanoseconds cannot hold."""
    times = [NANOSECOND_TIMES.astype("M8[us]"), EXTREME_DATES]
    (source := tmp_path / "graph").mkdir()
    (source / "nodes").mkdir()
    pq.write_table(pa.table({"src": [0, 5], "dst": [5, 1]}), source / "edges.parquet")
    for index, values in enumerate(times):
        ids = {"id": np.arange(3) + 3 * index} if form == "tables" else {}
        write_int96(source / f"nodes/{index}.parquet", **ids, time=values)
    if form == "DGL chunked":
        parquet = {"format": {"name": "parquet"}}
        metadata = {
            "graph_name": "graph",
            "node_type": ["_N"],
            "num_nodes_per_type": [6],
            "edge_type": ["_N:_E:_N"],
            "num_edges_per_type": [2],
            "edges": {"_N:_E:_N": {**parquet, "data": ["edges.parquet"]}},
            "node_data": {"_N": {"time": {**parquet, "data": ["nodes/0.parquet", "nodes/1.parquet"]}}},
        }
        (source / "metadata.json").write_text(json.dumps(metadata))
    daskpart.partition(source, tmp_path / "out", parts=1, progress=False)
    actual = daskpart.load_partition(tmp_path / "out", 0, "numpy").node_feats["_N"]["time"]
    np.testing.assert_array_equal(actual.reshape(-1), np.concatenate(times), strict=True)
