"""Batches stay within their byte limit, and hold the file's values, whatever the writer's settings and the skew."""

import struct
from base64 import b64encode

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest
from support import run_cli

from daskpart import InputError
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.parquet_format.pages import decompress_page, get_byte_range
from daskpart.storage import files
from daskpart.storage.arrow import BATCH_BYTES, cast, plain_type
from daskpart.storage.s3 import reading

ROW_COUNT = 3000
LONG_BYTES = 40_000


def make_skewed_text(rng):
    """Return nulls and short strings, with a run of long ones and a single longer one."""
    values = [None if draw < 0.3 else f"v{int(draw * 5000)}" for draw in rng.random(ROW_COUNT)]
    start = int(rng.integers(ROW_COUNT - 400))
    values[start : start + 400] = ["x" * LONG_BYTES + str(index % 3) for index in range(400)]
    values[rng.integers(ROW_COUNT)] = "y" * 3_000_001
    return values


COLUMN_BUILDERS = {
    "string": pa.array,
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "list": lambda values: pa.array([value and [value, None, "a"][: len(value) % 4] for value in values]),
    "struct": lambda values: pa.array([{"number": 1, "text": value} for value in values]),
    "map": lambda values: pa.array([[("key", value)] for value in values], pa.map_(pa.string(), pa.string())),
    "numbers": lambda values: pa.array([value and np.zeros(len(value) // 8) for value in values]),
}


def assert_bounded_batches(path, expected, max_batch_count=30):
    chunk = ParquetChunk.open(str(path))
    batches = [array for (array,) in chunk.read(["value"], 0, chunk.num_rows, 1 << 20, BATCH_BYTES)]
    # A page of at most BATCH_BYTES is not decoded, and a batch may end inside it.
    assert max(array.get_total_buffer_size() for array in batches) <= 2.5 * BATCH_BYTES
    assert len(batches) <= max_batch_count
    arrow_type = plain_type(expected.type)
    assert pa.concat_arrays([cast(array, arrow_type) for array in batches]).equals(cast(expected, arrow_type))


@pytest.mark.parametrize("encoding", ["RLE_DICTIONARY", "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("kind", COLUMN_BUILDERS)
def test_skewed_rows_are_read_in_bounded_batches(tmp_path, kind, encoding):
    rng = np.random.default_rng(list((kind + encoding).encode()))
    column, path = COLUMN_BUILDERS[kind](make_skewed_text(rng)), tmp_path / "table.parquet"
    pq.write_table(pa.table({"value": column[:0]}), path)
    text_leaves = [leaf.path for leaf in pq.read_metadata(path).schema if leaf.physical_type == "BYTE_ARRAY"]
    for page_version in ("1.0", "2.0"):
        pq.write_table(
            pa.table({"value": column}),
            path,
            use_dictionary=encoding == "RLE_DICTIONARY",
            column_encoding=None if encoding == "RLE_DICTIONARY" else dict.fromkeys(text_leaves, encoding),
            data_page_version=page_version,
            compression=str(rng.choice(["none", "snappy", "gzip", "zstd", "lz4", "brotli"])),
            row_group_size=int(rng.choice([700, ROW_COUNT])),
            data_page_size=int(rng.choice([1 << 10, 1 << 20, 1 << 30])),
            write_batch_size=int(rng.choice([7, 1024])),
            write_page_checksum=True,
        )
        assert_bounded_batches(path, column)
        assert ParquetChunk.open(str(path)).measure_max_row_bytes("value") == pytest.approx(3e6, rel=0.05)


@pytest.mark.parametrize("kind", ["string", "list", "numbers"])
@pytest.mark.parametrize("writer", ["duckdb V1", "duckdb V2", "polars"])
def test_files_of_other_writers_are_read_in_bounded_batches(tmp_path, writer, kind):
    table = pa.table({"value": COLUMN_BUILDERS[kind](make_skewed_text(np.random.default_rng(0)))})
    path = tmp_path / "table.parquet"
    if writer == "polars":
        pl.from_arrow(table).write_parquet(path)
    else:
        duckdb.sql(f"""COPY (FROM "table") TO '{path}' (PARQUET_VERSION {writer[-2:]})""")
    assert_bounded_batches(path, table["value"].combine_chunks())


def test_lz4_pages_are_decompressed_with_and_without_hadoop_frames():
    blocks = [b"abc" * 1000, b"de" * 700]
    compressed = [pa.compress(block, "lz4_raw", asbytes=True) for block in blocks]
    frames = [struct.pack(">II", len(a), len(b)) + b for a, b in zip(blocks, compressed, strict=True)]
    assert decompress_page(memoryview(b"".join(frames)), 4400, "UNKNOWN") == b"".join(blocks)
    assert decompress_page(memoryview(compressed[0]), 3000, "UNKNOWN").tobytes() == blocks[0]


def test_a_large_footer_is_parsed_in_segments(tmp_path):
    numbers = np.arange(6000)
    names = pa.array(numbers.astype(str)).dictionary_encode()
    table = pa.table({"number": numbers, "time": pa.array(numbers, pa.timestamp("us", "Asia/Tokyo")), "name": names})
    with pq.ParquetWriter(tmp_path / "table.parquet", table.schema, use_dictionary=False) as writer:
        writer.write_table(table, row_group_size=2)
        writer.write_table(table[:0])
    chunk = ParquetChunk.open(str(tmp_path / "table.parquet"))
    assert len(chunk.footer_segments) > 3 and chunk.extremes == {"number": (0, 5999)} and chunk.schema == table.schema
    for start, stop in [(0, 6000), (1234, 4444), (5998, 6000)]:
        batches = list(chunk.read(table.column_names, start, stop, 1000, BATCH_BYTES))
        for name, arrays in zip(table.column_names, zip(*batches, strict=True), strict=True):
            assert pa.concat_arrays(arrays).to_pylist() == table[name][start:stop].to_pylist()


def test_corrupt_pages_and_footers_raise_input_error(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "table.parquet"
    values = pa.array([[f"{index % 50:0200}"] * (index % 5) for index in range(2000)])
    pq.write_table(pa.table({"value": values}), path, compression="none", write_page_checksum=True, data_page_size=64)
    content, error_count = np.fromfile(path, np.uint8), 0
    for _ in range(100):
        corrupt = content.copy()
        corrupt[rng.integers(10_000, len(content), 3)] = rng.integers(256, size=3)
        corrupt.tofile(path)
        try:
            chunk = ParquetChunk.open(str(path))
            list(chunk.read(chunk.schema.names, 0, chunk.num_rows, 1000, BATCH_BYTES))
        except InputError:
            error_count += 1
    assert error_count > 80


def test_zeroed_pages_are_refused_at_their_first_header(tmp_path):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({"value": np.arange(500_000)}), path, use_dictionary=False, compression="none")
    content = np.fromfile(path, np.uint8)
    content[get_byte_range(pq.read_metadata(path).row_group(0).column(0))] = 0
    content.tofile(path)
    with pytest.raises(InputError, match="The page at byte 5 has an invalid size"):
        ParquetChunk.open(str(path))


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_encrypted_files_are_refused(tmp_path, plaintext_footer):
    class Base64Kms(encryption.KmsClient):
        def wrap_key(self, key, master_key_id):
            return b64encode(key)

    configuration = encryption.EncryptionConfiguration(
        "a", column_keys={"b": ["dst"]}, plaintext_footer=plaintext_footer
    )
    factory = encryption.CryptoFactory(lambda connection: Base64Kms())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), configuration)
    pq.write_table(pa.table({"src": [1], "dst": [2]}), tmp_path / "edges.parquet", encryption_properties=properties)
    result = run_cli("partition", tmp_path / "edges.parquet", tmp_path / "out", "--parts", 2)
    assert result.exit_code == 2 and "encrypted" in result.stderr.replace(str(tmp_path), "")


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_empty_row_groups_and_nested_lists_keep_their_values(tmp_path, page_version):
    column = pa.array([None, [], [[]], [None, [1.0] * 300], [[2.0, None]] * 200] * 1000)
    table, path = pa.table({"value": column}), tmp_path / "table.parquet"
    with pq.ParquetWriter(path, table.schema, data_page_version=page_version, use_dictionary=False) as writer:
        for rows in (table[:0], table[:3001], table[:0], table[3001:], table[:0]):
            writer.write_table(rows)
    assert_bounded_batches(path, column)


def test_a_remote_text_column_is_fetched_once(tmp_path, url, monkeypatch):
    column = pa.array(np.random.default_rng(0).integers(1 << 60, size=300_000).astype(str))
    pq.write_table(pa.table({"value": column}), local_path := tmp_path / "table.parquet")
    with files.publish(path := f"{url}/table.parquet") as file:
        file.write(local_path.read_bytes())
    request_sizes, fetch = [], reading._fetch

    def record_request(ranges):
        request_sizes.append(ranges[-1].stop - ranges[0].offset)
        return fetch(ranges)

    monkeypatch.setattr(reading, "_fetch", record_request)
    assert_bounded_batches(path, column)
    assert 1 <= sum(request_sizes) / local_path.stat().st_size < 1.1


def test_a_remote_file_has_its_pages_inspected_and_bounded_batches(tmp_path, url):
    column = pa.array(make_skewed_text(np.random.default_rng(0)) * 4)
    options = {"use_dictionary": False, "compression": "none", "row_group_size": 2 * ROW_COUNT}
    pq.write_table(pa.table({"value": column}), tmp_path / "table.parquet", **options)
    with files.publish(path := f"{url}/table.parquet") as file:
        file.write((tmp_path / "table.parquet").read_bytes())
    assert ParquetChunk.open(path).layouts["value"].page_bytes > 3_000_000
    assert_bounded_batches(path, column, max_batch_count=60)
