"""DGL's chunked format, read and written."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from raw_graphs import read_back, run
from reference import DTYPES, assert_partitioned, citations, homogeneous
from support import part_bytes, run_cli

import daskpart
from daskpart import InputError


def edit(source, change):
    metadata = json.loads((source / "metadata.json").read_text())
    change(metadata)
    (source / "metadata.json").write_text(json.dumps(metadata))


def with_features(folder, tables):
    source = homogeneous(4, [(0, 1)]).write(folder)
    for name, table in tables.items():
        pq.write_table(table, source / f"{name}.parquet")
    specs = {name: {"format": {"name": "parquet"}, "data": [f"{name}.parquet"]} for name in tables}
    edit(source, lambda metadata: metadata.update(node_data={"_N": specs}))
    return source


def features_of(source, out, **options):
    daskpart.partition(source, out, 1, method="random", **options)
    return daskpart.load_partition(out, 0, "numpy").node_feats["_N"]


def test_every_dtype_and_list_kind(tmp_path):
    expected, tables = {}, {}
    for dtype in DTYPES:
        values = np.arange(8).astype(dtype)
        kinds = {
            "list": (pa.ListArray.from_arrays([0, 2, 4, 6, 8], values), values.reshape(4, 2)),
            "large": (pa.LargeListArray.from_arrays([0, 2, 4, 6, 8], values), values.reshape(4, 2)),
            "fixed": (pa.FixedSizeListArray.from_arrays(values, 2), values.reshape(4, 2)),
            "narrow": (pa.ListArray.from_arrays(range(5), values[:4]), values[:4, None]),
            "scalar": (values[:4], values[:4, None]),
        }
        for kind, (column, array) in kinds.items():
            tables[f"{dtype}-{kind}"], expected[f"{dtype}-{kind}"] = pa.table({"x": column}), array
    tables["wide"], expected["wide"] = (
        pa.table({"a": [1, 2, 3, 4], "b": [5] * 4}),
        np.int64([[i, 5] for i in (1, 2, 3, 4)]),
    )
    tables["flat"], expected["flat"] = pa.table({"x": range(4)}, metadata={"shape": "(4,)"}), np.arange(4)
    expected["cube"] = np.arange(24.0).reshape(4, 2, 3)
    tables["cube"] = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(expected["cube"])})
    found = features_of(with_features(tmp_path / "g", tables), tmp_path / "out")
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True, err_msg=name)


def test_nulls(tmp_path):
    tables = {"label": pa.table({"y": [1, None, 3, 4]}), "score": pa.table({"s": [None, 1.0, 2.0, 3.0]})}
    source = with_features(tmp_path / "g", tables)
    with pytest.raises(InputError, match=r"label.parquet, row 1: column 'y' is null.*--fill-null y=VALUE"):
        features_of(source, tmp_path / "out")
    found = features_of(source, tmp_path / "out", fill_null={"label": -1})
    assert found["label"].tolist() == [[1], [-1], [3], [4]] and np.isnan(found["score"][0, 0])


@pytest.mark.parametrize("shape", ["open('evaluated', 'w')", "[4, 1]", "(4.0,)", "(4, -1)", "(5,)", "(4, 2)"])
def test_shape_metadata_is_checked_and_never_evaluated(tmp_path, monkeypatch, shape):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="'shape' metadata"):
        daskpart.read_graph(with_features(tmp_path / "g", {"x": pa.table({"x": range(4)}, metadata={"shape": shape})}))
    assert not (tmp_path / "evaluated").exists()


@pytest.mark.parametrize("edge_format", ["parquet", "csv", "numpy"])
@pytest.mark.parametrize("value", [-1, 12])
def test_an_endpoint_outside_its_type(tmp_path, edge_format, value):
    example, etype = citations(), ("paper", "in", "venue")
    example.edges[etype][33, 1] = value
    source = example.write(tmp_path / "g", edge_format=edge_format)
    with pytest.raises(InputError, match=rf"g/5\.\w+, row 3: the destination is {value}, but .*'venue' has 12 nodes"):
        run(source, tmp_path / "out")
    with pytest.raises(InputError, match=f"row 3: the destination is {value}"):
        daskpart.chunk_graph(source, tmp_path / "chunks", 2)
    kept = run(source, tmp_path / "out", drop_dangling=True).edges[etype]
    assert sorted(kept) == [*range(33), *range(34, 60)]
    assert all(row["code"] == [2, row["src"], row["dst"], input_id] for input_id, row in kept.items())


def paper_x(metadata):
    return metadata["node_data"]["paper"]["x"]["data"]


@pytest.mark.parametrize("old_counts", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: paper_x(m).pop(), "'x' has 30 rows .*'paper' has 60 nodes"),
        (lambda m: paper_x(m).append(paper_x(m)[0]), "'x' has 90 rows .*'paper' has 60 nodes"),
        (lambda m: m["edges"]["paper:in:venue"]["data"].pop(), "'paper:in:venue' 60 edges, but there are 30"),
        (lambda m: paper_x(m).append("gone.parquet"), "lists 'gone.parquet', but there is no file"),
        (lambda m: m["node_type"].pop(), "has 3 entries for 2 node types"),
        (lambda m: m["node_data"].update(editor={}), "'editor', which is not in the list of types"),
        (lambda m: m.update(num_nodes_per_type=[60, 40, 12], num_nodes_per_chunk=[[1]] * 3), "gives .* but .* gives"),
    ],
)
def test_metadata_that_disagrees_with_the_files(tmp_path, change, message, old_counts):
    source = citations().write(tmp_path / "g", edge_format="csv", old_counts=old_counts)
    edit(source, change)
    with pytest.raises(InputError, match=message):
        run(source, tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1\n", "has 2 owners, but the node type '_N' has 3 nodes"),
        ("0\n1\n1\n0\n", "has 4 owners, but the node type '_N' has 3 nodes"),
        ("0\n2\n1\n", "row 1: .* part 2, but there are 2 parts"),
        ("0\n1\n0.5\n", "row 2: the part is '0.5'"),
    ],
)
def test_a_bad_assignment_folder(tmp_path, text, message):
    (tmp_path / "_N.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        daskpart.dispatch(homogeneous(3, [(0, 1)]).write(tmp_path / "g"), tmp_path, tmp_path / "out", parts=2)


@pytest.mark.usefixtures("tiny_buffers")
@pytest.mark.parametrize(("file_format", "chunks"), [("parquet", 7), ("numpy", 1), ("csv", 13)])
def test_chunk_keeps_the_graph_in_even_chunks(tmp_path, file_format, chunks):
    example, dest = citations(), tmp_path / "chunks"
    source = example.write(tmp_path / "g", 3)
    assert run_cli("chunk", source, dest, "--chunks", chunks, "--file-format", file_format).exit_code == 0
    metadata = json.loads((dest / "metadata.json").read_text())
    assert metadata["num_nodes_per_type"] == [sum(own) for own in metadata["num_nodes_per_chunk"]] == [60, 40, 12]
    assert all(len(own) == chunks and max(own) - min(own) <= 1 for own in metadata["num_edges_per_chunk"])
    paths = [dest / name for name in paper_x(metadata)]
    rows = [len(pq.read_table(path) if file_format == "parquet" else np.load(path)) for path in paths]
    assert rows == metadata["num_nodes_per_chunk"][0]
    assert_partitioned(daskpart.partition(dest, tmp_path / "out", 3, method="random"), example)


def test_chunk_writes_raw_ids_and_columns_beside(tmp_path, scheduler):
    edges = {("../u", "r", "v"): {"src": ["b", "a", "c"], "dst": [7, 9, 7], "note": ["x", None, "z"], "w": [1, 2, 3]}}
    dest = daskpart.chunk_graph({"edges": edges}, tmp_path / "chunks", 2, scheduler=scheduler)
    mapping = json.loads((tmp_path / "chunks/metadata.json").read_text())["raw_id_mappings"]["../u"]["data"]
    assert pq.read_table([f"{dest}/{name}" for name in mapping]).to_pydict() == {"orig": list("abc"), "new": [0, 1, 2]}
    run({"edges": edges}, tmp_path / "direct")
    assert run(dest, tmp_path / "out") == read_back(tmp_path / "direct")
    assert part_bytes(tmp_path / "out") == part_bytes(tmp_path / "direct")
