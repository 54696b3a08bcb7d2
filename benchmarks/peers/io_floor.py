"""The floor: pyarrow decodes the inputs, and as many bytes and files as the output has are written, without flushing.

OUT BYTES FILES INPUT...; an input is a folder or an fsspec URL.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

REQUESTS_AT_ONCE = 8
BLOCK = memoryview(os.urandom(4 << 20))


def read(path: str) -> None:
    with fsspec.open(path) if "://" in path else pa.OSFile(path) as file:
        if path.endswith(".parquet"):
            batches = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20).iter_batches(use_threads=False)
        elif path.endswith((".csv", ".tsv", ".tsv.gz")):
            text = pa.input_stream(file, "gzip" if path.endswith(".gz") else None)
            batches = csv.open_csv(text, parse_options=csv.ParseOptions(delimiter="\t" if ".tsv" in path else ","))
        else:
            batches = iter(lambda: file.read(1 << 20), b"")
        for _ in batches:
            pass


def write(path: str, num_bytes: int) -> None:
    with (fsspec.open if "://" in path else open)(path, "wb") as file:
        for start in range(0, num_bytes, len(BLOCK)):
            file.write(BLOCK[: num_bytes - start])


def files_in(folder: str) -> list[str]:
    filesystem, _ = fsspec.url_to_fs(folder)
    return [filesystem.unstrip_protocol(path).removeprefix("file://") for path in filesystem.find(folder)]


out, total_bytes, num_files, folders = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]
if "://" not in out:
    os.makedirs(out, exist_ok=True)
with ThreadPoolExecutor(REQUESTS_AT_ONCE if "://" in out else os.cpu_count()) as pool:
    tasks = [pool.submit(read, path) for folder in folders for path in files_in(folder)]
    tasks += [pool.submit(write, f"{out}/{number}", total_bytes // num_files) for number in range(num_files)]
    for task in tasks:
        task.result()
