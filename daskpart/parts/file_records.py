"""The memory that the driver spends on an output's files: each has a record until the manifest is committed."""

from dataclasses import replace

from daskpart.parts.columns import stored_columns, stored_raw_id_files
from daskpart.parts.options import OutputOptions
from daskpart.parts.rows import stored_features
from daskpart.runtime.plan import Needs
from daskpart.sources.features import Column, Feature
from daskpart.sources.graph import DenseGraph, Graph
from daskpart.sources.tables.table import Table
from daskpart.storage.manifest import GRAPH_ARRAYS, KINDS, ORIG_IDS

# A file's name, size and checksum, in the task results, the journal, the manifest and the listings of the commit.
_FILE_BYTES = 2048
# A task's minimum allows for this many.
_FREE_FILE_COUNT = 4096


def get_record_bytes(file_count: int) -> int:
    return _FILE_BYTES * max(0, file_count - _FREE_FILE_COUNT)


def estimate_record_bytes(graph: Graph, part_count: int, options: OutputOptions) -> int:
    if isinstance(graph, DenseGraph):
        array_count = sum(len(stored_features(graph, kind)) + len(stored_columns(graph, kind)) for kind in KINDS)
        array_count += len(stored_raw_id_files(graph))
    else:  # Before ingest, assume that no two types share a file.
        records = list(graph.records())
        array_count = len(graph.ntypes) + sum(isinstance(record, Feature | Column) for record in records)
        array_count += sum(len(record.carried) for record in records if isinstance(record, Table))
    files_per_part = len(GRAPH_ARRAYS) + len(ORIG_IDS) + array_count
    files_per_part += (2 + array_count) * bool(options.cache_ratio)  # Its IDs, counts and copied features.
    return get_record_bytes(part_count * files_per_part)


def add_file_records(needs: Needs, graph: Graph, part_count: int, options: OutputOptions) -> Needs:
    return replace(needs, driver_bytes=needs.driver_bytes + estimate_record_bytes(graph, part_count, options))
