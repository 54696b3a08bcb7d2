"""Any source to DGL's chunked format."""

from typing import Any

from daskpart.chunking.chunk_files import FILE_FORMATS, GROUP_NEEDS, write_files
from daskpart.chunking.metadata import Dataset
from daskpart.errors import InputError
from daskpart.limits import check_integer
from daskpart.options import split_options
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.read_limits import limit_opening_memory
from daskpart.sources.opening import open_source
from daskpart.sources.options import SourceOptions
from daskpart.storage.files import PathArg
from daskpart.storage.output import staged_output

_MAX_CHUNKS = 99_999


@deferrable
def chunk_graph(
    source: Any,
    dest: PathArg,
    chunks: int,
    file_format: str = "parquet",
    name: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write `source` to `dest`, each array in `chunks` even files, and return that folder's path."""
    chunks = check_integer("--chunks", chunks, 1, _MAX_CHUNKS)
    if file_format not in FILE_FORMATS:
        raise InputError(f"--file-format must be one of {', '.join(FILE_FORMATS)}, not {file_format!r}.")
    reading, running = split_options(options, SourceOptions, RunOptions)
    with limit_opening_memory(running.memory_bytes):
        graph = open_source(source, reading)
    with staged_output(dest, "metadata.json", overwrite) as output, start_job(running, output, graph.bulk_paths) as job:
        job.plan(graph.reading_needs | GROUP_NEEDS)
        dense = graph.prepare(job)
        dataset = Dataset(dense, chunks, file_format)
        metadata = dataset.metadata(graph.name if name is None else name)
        for note in dataset.notes:
            job.progress.warn(note)
        plan = job.plan(dense.reading_needs | GROUP_NEEDS)
        output.commit(metadata, write_files(job, plan, dataset.files, output.staging))
    return output.path
