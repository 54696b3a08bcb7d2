"""Which files make up a table, locally and on S3: lake tables, lists of paths, and metadata files."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from raw_graphs import run
from support import run_python

import daskpart
from daskpart import InputError


def write_files(directory, *names):
    for name in names:
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"src": [0], "dst": [1]}), path)
        else:
            path.write_text("src,dst\n0,1\n" if name.endswith(".csv") else "{}")


@pytest.fixture(params=["local", "s3"])
def publish(request):
    """Return a function that gives the path or URL at which a directory's content can be read."""
    if request.param == "local":
        return str
    store = request.getfixturevalue("s3")
    return lambda directory: store.upload(directory, store.new_folder())


@pytest.mark.parametrize(
    ("names", "sources", "message"),
    [
        (
            ["_delta_log/0.json", "y=1/a.parquet", "Xq/b.parquet"],
            ["", "/*/*.parquet", "/**/*.parquet", "/y=1", "/y=1/a*", "/y=1/a.parquet", "/Xq"],
            "Delta table",
        ),
        ([".hoodie/hoodie.properties", "2026/01/a.parquet"], ["", "/2026", "/*/*/*.parquet"], "Hudi table"),
        (["metadata/00001-5f.metadata.json", "data/y=1/a.parquet"], ["", "/data", "/data/*/*"], "Iceberg table"),
        (["metadata/v2.metadata.json", "data/a.parquet"], ["/data"], "Iceberg table"),
        (["snapshot/snapshot-1", "y=1/bucket-0/a.parquet"], ["", "/y=1"], "Paimon table"),
        (["_spark_metadata/0", "y=1/a.csv"], ["", "/y=1", "/*/*.csv"], "Structured Streaming"),
        (
            ["_temporary/0/task/b.parquet", "y=1/a.parquet"],
            ["", "/y=1", "/*/*.parquet", "/*.parquet", "/_temporary/*/*/*", "/_temporary/0"],
            "has not finished",
        ),
        (["y=2/_temporary/0/b.parquet", "y=1/a.parquet"], ["", "/y=*/*.parquet"], "has not finished"),
    ],
)
def test_tables_with_replaced_or_uncommitted_rows_are_refused(tmp_path, publish, names, sources, message):
    write_files(tmp_path / "table", *names)
    root = publish(tmp_path)
    for source in sources:
        with pytest.raises(InputError, match=message):
            daskpart.read_graph(f"{root}/table{source}")


def test_a_symlink_into_a_lake_table_is_refused(tmp_path):
    write_files(tmp_path / "table", "_delta_log/0.json", "y=1/a.parquet")
    (tmp_path / "link").symlink_to(tmp_path / "table/y=1")
    with pytest.raises(InputError, match="Delta table"):
        daskpart.read_graph(tmp_path / "link")


@pytest.mark.parametrize(
    ("names", "source"),
    [
        (["metadata/schema.json", "metadata/a.parquet.metadata.json", "data/a.parquet"], "data"),
        (["lake/_delta_log/0.json", "lake/b.parquet", "export/a.parquet"], "*/a.parquet"),
        (["_temporary/0/b.parquet", "export/a.parquet"], "export"),
        (["_temporary/0/b.parquet", "a.parquet"], "a.parquet"),
        (["_delta_log/0.json", "a.csv"], "*.csv"),
    ],
)
def test_plain_files_near_markers_are_read(tmp_path, publish, names, source):
    write_files(tmp_path / "input", *names)
    assert run(f"{publish(tmp_path / 'input')}/{source}", tmp_path / "out").pairs() == [(0, 1)]


@pytest.mark.parametrize(
    ("paths", "expected_days"),
    [
        (["log/day=03-0[12]/*", "log/day=03-03/*"], ["03-01", "03-02", "03-03"]),
        (["log/day=03-03", "./log/day=03-01/a.parquet"], ["03-03", "03-01"]),
        (["log/day=03-01", "../input/extra.parquet"], [None, None]),
    ],
)
def test_a_list_of_paths_shares_its_hive_keys(tmp_path, publish, paths, expected_days):
    write_files(tmp_path / "input", "extra.parquet", *(f"log/day=03-0{day}/a.parquet" for day in (1, 2, 3)))
    (tmp_path / "input/graph.toml").write_text(f"[[edges]]\npath = {json.dumps(paths)}\n")
    graph = run(f"{publish(tmp_path)}/input/graph.toml", tmp_path / "out")
    assert [row.get("day") for row in graph.rows()] == expected_days


def test_dot_segments_in_dgl_metadata_are_resolved(tmp_path, publish):
    (tmp_path / "graph").mkdir()
    (tmp_path / "graph/a.txt").write_text("0 1\n")
    (tmp_path / "b.txt").write_text("1 2\n")
    edges = {"n:r:n": {"format": {"name": "csv", "delimiter": " "}, "data": ["./a.txt", ".//../b.txt"]}}
    metadata = {"node_type": ["n"], "num_nodes_per_type": [3], "edge_type": ["n:r:n"], "edges": edges}
    (tmp_path / "graph/metadata.json").write_text(json.dumps(metadata))
    assert run(f"{publish(tmp_path)}/graph", tmp_path / "out").pairs(("n", "r", "n")) == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("name", "create_content", "message"),
    [
        ("metadata.json", lambda: "[" + "{}," * 20_000_000 + "{}]", "exceeds the limit of 128 MiB"),
        ("metadata.json", lambda: "[" + "[]," * 1_000_000 + "[]]", "exceeds the limit of 128 MiB"),
        ("metadata.json", lambda: "[" * 100_000, "not valid JSON"),
        ("graph.toml", lambda: "".join(f"[t{number}]\n" for number in range(200_000)), "exceeds the limit of 128 MiB"),
        ("graph.toml", lambda: "a." * 20_000 + "a = 1", "nested too deeply"),
        ("graph.toml", lambda: "a = " + "[" * 20_000, "nested too deeply"),
    ],
)
def test_metadata_that_is_too_large_to_parse_is_refused(tmp_path, name, create_content, message):
    (tmp_path / name).write_text(create_content())
    with pytest.raises(InputError, match=message):
        daskpart.read_graph(tmp_path / name)


MEASURE_PARSING = """
import json, sys
from pathlib import Path
from daskpart.errors import InputError
from daskpart.sources import metadata_files

def read_status(name):
    return int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0]) << 10

metadata_files.MAX_METADATA_PARSE_BYTES = 32 << 20
path, (prefix, item, suffix) = sys.argv[1], json.loads(sys.argv[2])
read = metadata_files.read_metadata_json if path.endswith(".json") else metadata_files.read_metadata_toml
baseline = read_status("VmRSS")
for exponent in range(60, 0, -1):
    with open(path, "w") as file:
        file.write(prefix)
        file.writelines(item.replace("#", str(number)) for number in range(int(1.25**exponent)))
        file.write(suffix)
    try:
        read(path)
        break
    except InputError as error:
        assert "exceeds the limit" in str(error), error
print(read_status("VmHWM") - baseline)
"""


@pytest.mark.parametrize(
    ("name", "template"),
    [("a.json", ["[", '{"#":{}},', "0]"]), ("a.json", ["[", '"#\U0001f600",', "0]"]), ("a.toml", ["", "[t#.a]\n", ""])],
)
def test_the_largest_accepted_metadata_is_parsed_within_the_limit(tmp_path, name, template):
    assert 4 << 20 < int(run_python(MEASURE_PARSING, tmp_path / name, json.dumps(template))) < 32 << 20


def test_a_file_that_several_paths_select_is_read_once(tmp_path):
    write_files(tmp_path, "t/day=1/a.parquet", "t/day=2/a.parquet")
    (tmp_path / "graph.toml").write_text('[[edges]]\npath = ["t/day=*/*.parquet", "t/day=2", "./t/day=1/a.parquet"]\n')
    assert [row["day"] for row in run(tmp_path / "graph.toml", tmp_path / "out").rows()] == [1, 2]
