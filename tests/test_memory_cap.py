"""Real peak memory stays within `--memory`, and a budget that an error names is enough."""

import pickle
import re
import resource
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import peak_memory, run_cli

import daskpart
from daskpart.assignment.mincut import level as levels
from daskpart.assignment.mincut.hierarchy import Hierarchy
from daskpart.runtime.threads import ThreadRunner
from daskpart.sources.spill import spilled_table, spilling
from daskpart.storage.manifest import read_manifest

MIB = 1 << 20
RANDOM_PARTS = ("--parts", 2, "--method", "random", "--workers", 2, "--quiet")


def make_edges(row_count, **columns):
    endpoints = np.random.default_rng(0).integers(0, 1000, (2, row_count))
    return pa.table({"src": endpoints[0], "dst": endpoints[1], **columns})


def get_required_bytes(command, memory_bytes, cause=""):
    """Return the budget that the error names, when `command` is refused for `cause`."""
    result = run_cli(*command, "--memory", memory_bytes)
    assert result.exit_code == 2 and re.search(cause, result.stderr), result.stderr
    return int(re.search(r"--memory (\d+)MiB", result.stderr)[1]) * MIB


def count_output_rows(output_directory):
    return sum(pq.read_metadata(path).num_rows for path in output_directory.glob("part*/edge_column_0.parquet"))


def write_skewed_edges(path, rng, kind, encoding):
    """Write null or short values, then a run of long ones that decodes to 200 MB. Return the row count."""
    value_bytes = int(rng.choice([2_000, 20_000]))
    long_count, short_count = 200_000_000 // value_bytes, int(rng.choice([20_000, 100_000]))
    indexes = np.repeat([0, 1], [short_count, long_count]).astype(np.int32)
    is_null = (indexes == 0) & (kind != "ID") & (rng.random() < 0.5)
    text = pa.array(["short", "x" * value_bytes]).take(pa.array(indexes, mask=is_null))
    offsets = np.arange(len(text) + 1, dtype=np.int32)
    name, leaf, column = {
        "string": ("value", "value", text),
        "list": ("value", "value.list.element", pa.ListArray.from_arrays(offsets, text)),
        "struct": ("value", "value.text", pa.StructArray.from_arrays([text], ["text"])),
        "ID": ("src", "src", text),
    }[kind]
    pq.write_table(
        make_edges(len(text), **{"value": pa.repeat("a", len(text)), name: column}),
        path,
        use_dictionary=encoding == "RLE_DICTIONARY",
        column_encoding=None if encoding == "RLE_DICTIONARY" else {leaf: encoding},
        compression=str(rng.choice(["snappy", "zstd", "lz4"])),
        data_page_version=str(rng.choice(["1.0", "2.0"])),
        data_page_size=int(rng.choice([64 << 10, 1 << 20, 16 << 20])),
        write_batch_size=int(rng.choice([16, 1024])),
        row_group_size=int(rng.choice([60_000, 1 << 20])),
    )
    return len(text)


@pytest.mark.parametrize("seed", range(6))
def test_the_cap_holds_for_any_writer_settings_and_skew(tmp_path, seed):
    kind = ["string", "list", "struct", "ID"][seed % 4]
    encoding = ["RLE_DICTIONARY", "DELTA_BYTE_ARRAY", "PLAIN"][seed % 3]
    row_count = write_skewed_edges(tmp_path / "edges.parquet", np.random.default_rng(seed), kind, encoding)
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 335 * MIB)
    assert peak_memory(*command, "--memory", budget) <= budget
    assert count_output_rows(tmp_path / "out") == row_count


def make_random_text(row_count, value_bytes):
    content = np.random.default_rng(0).integers(48, 122, row_count * value_bytes, np.uint8)
    offsets = np.arange(row_count + 1, dtype=np.int32) * value_bytes
    return pa.StringArray.from_buffers(row_count, pa.py_buffer(offsets), pa.py_buffer(content))


@pytest.mark.parametrize("writer", ["Arrow", "DuckDB"])
def test_large_pages_are_refused_with_a_budget_that_is_enough(tmp_path, writer):
    table, path = make_edges(2500, text=make_random_text(2500, 50_000)), tmp_path / "edges.parquet"
    if writer == "Arrow":
        pq.write_table(table, path)
    else:
        duckdb.from_arrow(table).write_parquet(str(path))
    command = ["partition", path, tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 470 * MIB, r"column 'text', has a page of .*The least")
    assert get_required_bytes([*command, "--dry-run"], 470 * MIB) == budget < 700 * MIB
    assert peak_memory(*command, "--memory", budget) <= budget
    assert count_output_rows(tmp_path / "out") == 2500


def test_a_page_too_large_to_inspect_is_assumed_to_be_one_row(tmp_path):
    text = pa.array(["short"] * 99 + ["x" * (20 * MIB)])
    pq.write_table(make_edges(100, text=text), tmp_path / "edges.parquet")
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 280 * MIB, "allows for one row as large as the page")
    assert peak_memory(*command, "--memory", budget) <= budget


def test_oversized_rows_reduce_the_threads_or_are_refused(tmp_path, monkeypatch):
    """The rows compress to a few bytes, so no page header reveals them. The largest is in the last file."""
    (source := tmp_path / "edges").mkdir()
    for index, length in enumerate([1 << 20, 2 << 20]):
        lists = pa.array([np.zeros(3)] * 9 + [np.zeros(length)])
        pq.write_table(make_edges(10, values=lists), source / f"{index}.parquet")
    command = ["partition", source, tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 380 * MIB, r"1\.parquet, column 'values', has a row of 16\.0 MiB")
    thread_counts, run = [], ThreadRunner.run

    def record_threads(runner, name, task, items, threads, advance):
        thread_counts.append(threads)
        return run(runner, name, task, items, threads, advance)

    monkeypatch.setattr(ThreadRunner, "run", record_threads)
    assert run_cli(*command, "--memory", budget).exit_code == 0
    assert (thread_counts[0], thread_counts[-1]) == (2, 1) and count_output_rows(tmp_path / "out") == 20
    assert peak_memory(*command, "--overwrite", "--memory", budget) <= budget


def test_many_row_groups_need_no_larger_budget(tmp_path):
    pq.write_table(make_edges(50_000), tmp_path / "edges.parquet", row_group_size=1)
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    assert peak_memory(*command, "--memory", 337 * MIB) <= 337 * MIB


def test_a_footer_that_cannot_be_split_is_refused_before_it_is_parsed(tmp_path):
    table = make_edges(10).replace_schema_metadata({"note": "x" * (2 * MIB)})
    pq.write_table(table, tmp_path / "edges.parquet")
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 340 * MIB, "reading its footer")
    assert peak_memory(*command, "--memory", budget) <= budget


def test_the_budget_allows_for_the_records_of_many_output_files(tmp_path):
    features = {f"feature_{index}": np.zeros(100, np.float32) for index in range(40)}
    pq.write_table(make_edges(100, **features), tmp_path / "edges.parquet")
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", "--parts", 4096, "--method", "random"]
    budget = get_required_bytes(command, 340 * MIB)
    assert get_required_bytes(command, 1) == budget > 340 * MIB + 4096 * 40 * 1800
    assert run_cli(*command, "--memory", budget, "--dry-run").exit_code == 0


def test_stalled_coarsening_is_refused_with_a_budget_that_is_enough(tmp_path, monkeypatch):
    """No known graph stalls, so clustering is replaced by one that merges nothing."""
    daskpart.generate(tmp_path / "graph", num_nodes=5000, num_edges=450_000, uniform=True, progress=False)
    cluster = Hierarchy.cluster

    def merge_nothing(hierarchy, level, *arguments):
        if isinstance(level, levels.SmallLevel):
            return cluster(hierarchy, level, *arguments)
        return np.arange(level.num_nodes, dtype=np.int32), level.num_nodes

    monkeypatch.setattr(Hierarchy, "cluster", merge_nothing)
    monkeypatch.setattr("daskpart.assignment.mincut.contraction.most_coarse_entries", lambda *counts: 1 << 30)
    monkeypatch.setattr(levels, "SMALL_ENTRIES", 1000)
    command = ["assign", tmp_path / "graph", tmp_path / "out", "--parts", 2, "--quiet"]
    budget = get_required_bytes(command, get_required_bytes(command, 1), "coarsening has stalled at 5,000 nodes")
    assert run_cli(*command, "--memory", budget).exit_code == 0


def test_a_clusters_driver_is_capped_by_half_of_its_own_memory(tmp_path, scheduler):
    pq.write_table(make_edges(1000), tmp_path / "edges.parquet")
    arguments = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS, "--scheduler", scheduler]
    command, limits = [sys.executable, "-m", "daskpart", *map(str, arguments)], resource.getrlimit(resource.RLIMIT_RSS)
    resource.setrlimit(resource.RLIMIT_RSS, (600 * MIB, limits[1]))
    try:
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 2 and re.search("The driver.* has a budget of 300.0 MiB", result.stderr)
        budget = int(re.search(r"--memory (\d+)MiB", result.stderr)[1]) * MIB
        assert peak_memory(*arguments, "--memory", budget) <= budget
    finally:
        resource.setrlimit(resource.RLIMIT_RSS, limits)


def write_long_ids(path, id_count):
    ids = pa.array([str(index) + "x" * 50_000 for index in range(id_count)])
    pq.write_table(pa.table({"src": ids, "dst": pa.repeat("a", id_count)}), path, write_batch_size=8)


def test_many_long_ids_without_a_node_table_stay_within_the_budget(tmp_path):
    write_long_ids(tmp_path / "edges.parquet", 4000)
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 1)
    assert peak_memory(*command, "--memory", budget) <= budget
    assert read_manifest(str(tmp_path / "out")).input_counts("node").tolist() == [4001]


def test_an_id_sample_that_cannot_fit_is_refused_with_a_budget_that_is_enough(tmp_path, monkeypatch):
    """Without thinning, 100 MB of IDs reach the limit that otherwise takes eight times as much."""
    monkeypatch.setattr("daskpart.sources.raw_ids.inference._MIN_SAMPLE_FRACTION", 1)
    write_long_ids(tmp_path / "edges.parquet", 2000)
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, get_required_bytes(command, 1), "node IDs are too long")
    assert run_cli(*command, "--memory", budget).exit_code == 0


def test_the_record_of_a_spilled_segment_does_not_grow_with_its_columns(tmp_path):
    table = pa.record_batch({str(index): [index, -index] for index in range(1000)})
    with spilling(path := str(tmp_path / "spill")) as spill:
        segments = [spill.write(table.columns) for _ in range(2)]
    assert len(pickle.dumps(segments[1])) < len(path) + 100
    (columns,) = spilled_table("table", table.schema, segments).read(["999", "1"], 0, 4, 4)
    assert [column.to_pylist() for column in columns] == [[999, -999] * 2, [1, -1] * 2]


def test_one_very_long_id_stays_within_the_budget(tmp_path):
    ids = [f"node {index}" for index in range(100)]
    pq.write_table(pa.table({"src": [*ids[1:], "x" * (12 * MIB)], "dst": ids}), tmp_path / "edges.parquet")
    command = ["partition", tmp_path / "edges.parquet", tmp_path / "out", *RANDOM_PARTS]
    budget = get_required_bytes(command, 400 * MIB, "has a row of 12.0 MiB")
    assert peak_memory(*command, "--memory", budget) <= budget
