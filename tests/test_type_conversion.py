"""IDs and values whose type differs between columns or files are converted exactly, or refused."""

import hashlib
import json
import uuid
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import torch
from raw_graphs import run

import daskpart
from daskpart import InputError

UUIDS = [uuid.UUID(int=1), uuid.UUID(bytes=hashlib.sha256(b"a").digest()[:16]), uuid.UUID(int=2**128 - 1)]
UUID_BYTES = pa.array([value.bytes for value in UUIDS], pa.binary(16))
UUID_TEXT = list(map(str, UUIDS))


def write_table(directory, *files):
    directory.mkdir()
    for number, columns in enumerate(files):
        pq.write_table(pa.table(columns), directory / f"{number}.parquet")
    return directory


def write_weights(directory, *arrays):
    return write_table(directory, *({"src": [0] * len(w), "dst": [1] * len(w), "w": w} for w in arrays))


def create_decimals(values, precision=20):
    return pa.array(map(Decimal, values), pa.decimal128(precision, 0))


@pytest.mark.parametrize(
    ("binary", "format_text"),
    [
        (UUID_BYTES.cast(pa.uuid()), str),
        (UUID_BYTES.cast(pa.uuid()), lambda value: f"{{{value}}}".upper()),
        (UUID_BYTES, lambda value: value.hex),
        (UUID_BYTES.cast(pa.binary()), str),
        (UUID_BYTES.cast(pa.large_binary()).dictionary_encode(), lambda value: value.urn),
    ],
)
def test_binary_uuids_are_joined_to_their_text(tmp_path, binary, format_text):
    source = write_table(tmp_path / "edges", {"src": binary, "dst": [format_text(value) for value in UUIDS[::-1]]})
    graph = run(source, tmp_path / "out")
    assert graph.ids() == sorted(UUID_TEXT)
    assert graph.pairs() == list(zip(UUID_TEXT, UUID_TEXT[::-1], strict=True))


def test_a_node_table_of_uuids_is_joined_to_edges_of_text_and_null_uuids(tmp_path):
    edges = {"src": [*UUID_TEXT[:2], None], "dst": pa.array([None, *UUID_BYTES[:2].to_pylist()], pa.binary(16))}
    graph = run(edges, tmp_path / "out", node_table={"id": UUID_BYTES.cast(pa.uuid())}, drop_dangling=True)
    assert (graph.ids(), graph.pairs()) == (UUID_TEXT, [(UUID_TEXT[1], UUID_TEXT[0])])
    assert run({"src": UUID_BYTES, "dst": UUID_BYTES}, tmp_path / "out").ids() == sorted(UUID_BYTES.to_pylist())


@pytest.mark.parametrize(
    ("src", "dst", "message"),
    [
        (UUID_BYTES, [*UUID_TEXT[:2], "guest"], "'guest' in column 'dst' is not a UUID"),
        (UUID_BYTES, [1, 2, 3], "'1' in column 'dst' is not a UUID"),
        ([hashlib.sha256(b"a").digest()], [hashlib.sha256(b"a").hexdigest()], "neither text nor UUIDs"),
        ([(7).to_bytes(8)], [7], "neither text nor UUIDs"),
    ],
)
def test_bytes_that_cannot_match_the_other_ids_are_refused(tmp_path, src, dst, message):
    with pytest.raises(InputError, match=message):
        run({"src": src, "dst": dst}, tmp_path / "out")


@pytest.mark.parametrize(
    ("src", "dst", "expected"),
    [
        ([b"7", b"8"], pa.array([8, 7]).dictionary_encode(), [b"7", b"8"]),
        ([b"7", b"8"], create_decimals([8, 7]), [b"7", b"8"]),
        (pa.array([b"sixteen letters."], pa.binary(16)), ["sixteen letters."], [b"sixteen letters."]),
        (pa.array(["7", "8"]).dictionary_encode(), create_decimals([8, 7]), ["7", "8"]),
        (create_decimals([-1, 7], 38), [7, -1], [-1, 7]),
        (create_decimals([2**63, 2**64 - 1]), [0, 0], [0, 2**63, 2**64 - 1]),
        (create_decimals([2**63, -1]), [-1, -1], ["-1", str(2**63)]),
        (create_decimals([10**30], 38), [7], [str(10**30), "7"]),
    ],
)
def test_ids_of_different_types_name_each_node_once(tmp_path, src, dst, expected):
    columns = {"src": src, "dst": dst}
    for source in (columns, write_table(tmp_path / "edges", columns)):
        assert run(source, tmp_path / "out").ids() == expected


def test_files_of_different_time_units_give_the_finer_one(tmp_path):
    microseconds, nanoseconds = pa.array([5, None, -5], pa.timestamp("us")), pa.array([7], pa.timestamp("ns"))
    source = write_weights(tmp_path / "edges", microseconds, nanoseconds)
    assert [row["w"] for row in run(source, tmp_path / "out").rows()] == [5000, None, -5000, 7]
    daskpart.verify(tmp_path / "out", source)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (pa.array([datetime(9999, 12, 31)]), pa.array([7], pa.timestamp("ns")), r"9999-12-31.* as datetime64\[us\]"),
        (pa.array([datetime(1, 1, 1).date()]), pa.array([7], pa.timestamp("ns")), "0001-01-01, which does not fit"),
        ([2**53 + 1], [0.5], "Write all its files alike"),
        (np.uint64([2**63]), [-1], "Write all its files alike"),
        ([[2**53 + 1], []], [[0.5]], "cannot be read as list"),
        ([Decimal("0.12345678901234567890")], [0.5], "a float would round the decimals"),
        ([{"price": Decimal("0.1")}], [{"price": 0.5}], "a float would round the decimals"),
    ],
)
def test_lossy_promotion_between_files_is_refused(tmp_path, first, second, message):
    with pytest.raises(InputError, match=message):
        run(write_weights(tmp_path / "edges", first, second), tmp_path / "out")


def test_a_frame_is_a_matrix_only_if_its_integers_stay_exact(tmp_path):
    frame = pd.DataFrame({"count": [2**53, 1], "score": [0.5, 1.5]})
    assert run(([0], [1]), tmp_path / "out", node_features={"x": frame}).nodes["_N"][0]["x"] == [2**53, 0.5]
    with pytest.raises(InputError, match=r"column 'count' has integers beyond 2\^53"):
        run(([0], [1]), tmp_path / "out", node_features={"x": frame + 1})


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize(
    ("create_values", "method"),
    [
        (lambda: torch.eye(2).bfloat16(), "float"),
        (lambda: torch.eye(2).to(torch.float8_e4m3fn), "float"),
        (lambda: torch.eye(2).to_sparse(), "to_dense"),
        (lambda: torch.eye(2).to_sparse_csr(), "to_dense"),
        (lambda: scipy.sparse.csr_array(np.eye(2)), "toarray"),
    ],
)
def test_arrays_without_a_numpy_form_are_refused(tmp_path, create_values, method):
    with pytest.raises(InputError, match=rf"\.{method}\(\)"):
        run(([0], [1]), tmp_path / "out", node_features={"x": create_values()})
    graph = run(([0], [1]), tmp_path / "out", node_features={"x": getattr(create_values(), method)()})
    assert [row["x"] for row in graph.nodes["_N"]] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("values", [torch.tensor(1.0), 1.0, torch.empty(2, device="meta"), torch.ones(2).cfloat()])
def test_values_that_are_not_columns_are_refused(tmp_path, values):
    with pytest.raises(InputError, match="'x'"):
        run(([0], [1]), tmp_path / "out", node_features={"x": values})


@pytest.mark.parametrize("src", [create_decimals([2**63, 2**64 - 1, 0]), UUID_BYTES.cast(pa.uuid())])
def test_a_dry_run_accepts_converted_ids(tmp_path, src):
    files = [{"src": src, "dst": src}, {"src": UUID_TEXT, "dst": UUID_TEXT}][: 1 + (src.type == pa.uuid())]
    source = write_table(tmp_path / "edges", *files)
    assert "in 2 parts" in str(daskpart.partition(source, tmp_path / "out", 2, dry_run=True))
    assert len(run(source, tmp_path / "out").ids()) == 3


def test_an_index_of_uuids_is_joined_to_their_text(tmp_path):
    values = pd.Series([0, 1, 2], index=UUIDS)[::-1]
    graph = run((UUID_TEXT, UUID_TEXT), tmp_path / "out", node_features={"y": values})
    assert {row["id"]: row["y"] for row in graph.nodes["_N"]} == dict(zip(UUID_TEXT, range(3), strict=True))


@pytest.mark.parametrize("is_nested", [False, True])
def test_times_with_and_without_a_zone_are_refused(tmp_path, is_nested):
    def create_times(zone):
        times = pa.array([1], pa.timestamp("us", zone))
        return pa.FixedSizeListArray.from_arrays(times, 1) if is_nested else times

    mixed = write_weights(tmp_path / "mixed", create_times(None), create_times("Asia/Tokyo"))
    with pytest.raises(InputError, match=r"a time zone in .*1\.parquet but none in .*0\.parquet"):
        run(mixed, tmp_path / "out")
    zoned = write_weights(tmp_path / "zoned", create_times("UTC"), create_times("Asia/Tokyo"))
    first, second = run(zoned, tmp_path / "out").rows()
    assert first["w"] == second["w"]


def test_chunked_times_with_and_without_a_zone_are_refused(tmp_path):
    daskpart.chunk_graph(([0, 1], [1, 0]), tmp_path / "chunks", 2, edge_features={"w": [1, 2]})
    (features,) = json.loads((tmp_path / "chunks/metadata.json").read_text())["edge_data"].values()
    for path, zone in zip(features["w"]["data"], (None, "UTC"), strict=True):
        pq.write_table(pa.table({"w": pa.array([1], pa.timestamp("us", zone))}), tmp_path / "chunks" / path)
    with pytest.raises(InputError, match="has a time zone in"):
        daskpart.read_graph(tmp_path / "chunks")
