"""DGL's assignment folder: `<node type>.txt` with one owner a line, and `partition_meta.json`."""

from urllib.parse import quote

import numpy as np
import pyarrow as pa
from pyarrow import csv

from daskpart.assignment.result import Assignment
from daskpart.errors import InputError
from daskpart.graph.ids import owner_dtype
from daskpart.graph.types import type_label
from daskpart.limits import MAX_PARTS, check_integer
from daskpart.sources.graph import DenseGraph
from daskpart.sources.metadata_files import read_metadata_json
from daskpart.sources.text.integers import read_integers
from daskpart.storage import files
from daskpart.storage.arrow import to_arrow
from daskpart.storage.checksum import FileRecords, publish_recorded
from daskpart.storage.output import OutputFolder

META = "partition_meta.json"
CHECKSUMS_KEY = "raw_id_checksums"
_BATCH_ROWS = 1 << 20


def _file_names(ntypes: tuple[str, ...]) -> list[str]:
    """A name that would be a path, which DGL cannot use anyway, is percent-encoded."""
    names = [f"{quote(ntype, safe='') if '/' in ntype or chr(0) in ntype else ntype}.txt" for ntype in ntypes]
    if len(set(names)) < len(names) or any(len(name.encode()) > 255 for name in names):
        raise InputError(f"The node types {ntypes} do not make distinct file names. Rename them.")
    return names


def write_folder(assignment: Assignment, output: OutputFolder) -> None:
    records: FileRecords = {}
    for name, owners in zip(_file_names(assignment.ntypes), assignment.values(), strict=True):
        with publish_recorded(output.staging, name, records) as file:
            for start in range(0, len(owners), _BATCH_ROWS):
                column = to_arrow(owners[start : start + _BATCH_ROWS])
                text = pa.BufferOutputStream()
                csv.write_csv(
                    pa.RecordBatch.from_arrays([column], ["part"]), text, csv.WriteOptions(include_header=False)
                )
                file.write(text.getvalue())
    # DGL rejects any other algorithm name or version.
    algorithm = "random" if assignment.options.get("method") in ("random", "range") else "metis"
    meta = {"version": "1.0.0", "num_parts": assignment.num_parts, "algo_name": algorithm}
    meta |= {"options": assignment.options, "statistics": assignment.statistics}
    output.commit({**meta, CHECKSUMS_KEY: assignment.raw_id_checksums}, records)


def _read_checksums(directory: str) -> dict[str, str]:
    """DGL's own assignment directories have none."""
    path = files.join(directory, META)
    checksums = read_metadata_json(path).get(CHECKSUMS_KEY, {}) if files.exists(path) else {}
    if not isinstance(checksums, dict):
        raise InputError(f"{path}: {CHECKSUMS_KEY!r} must be an object. Run assign again, or remove that key.")
    return checksums


def stated_parts(folder: str) -> int | None:
    """None where the folder has no `partition_meta.json`."""
    if not files.exists(path := files.join(folder, META)):
        return None
    meta = read_metadata_json(path)
    stated = meta.get("num_parts") if isinstance(meta, dict) else None
    return check_integer(f"{path}: 'num_parts'", stated, 1, MAX_PARTS)


def read_folder(folder: str, graph: DenseGraph, num_parts: int | None) -> Assignment:
    """`num_parts` is needed only where the folder has no `partition_meta.json`."""
    if not files.is_dir(folder):
        raise InputError(f"The assignment folder {folder} does not exist.")
    num_parts = stated_parts(folder) or num_parts
    if num_parts is None:
        raise InputError(f"{folder} has no {META}. Say how many parts it has, with --parts.")
    owner = np.empty(graph.total("node"), owner_dtype(num_parts))
    assignment = Assignment(
        graph.ntypes, graph.num_nodes, num_parts, owner, {"method": "given"}, raw_id_checksums=_read_checksums(folder)
    )
    for ntype, name in zip(graph.ntypes, _file_names(graph.ntypes), strict=True):
        _read_owners(files.join(folder, name), ntype, num_parts, assignment[ntype])
    return assignment


def is_assignment_folder(path: str) -> bool:
    """Rather than a table of owners."""
    if not files.is_dir(path):
        return not files.exists(path)
    names = files.list_names(path)
    return META in names or not any(name.endswith((".parquet", ".csv")) for name in names)


def checked_owners(origin: str, first_row: int, ntype: str, parts: np.ndarray, num_parts: int | None) -> np.ndarray:
    if (wrong := np.flatnonzero((parts < 0) | (parts >= (num_parts or MAX_PARTS)))).size:
        count = f"at most {MAX_PARTS:,}" if num_parts is None else num_parts
        raise InputError(
            f"{origin}, row {first_row + wrong[0]}: a node of {type_label(ntype)} is given part {parts[wrong[0]]}, "
            f"but there are {count} parts, numbered from 0."
        )
    return parts


def check_count(origin: str, ntype: str, num_owners: int, num_nodes: int) -> None:
    if num_owners != num_nodes:
        raise InputError(
            f"{origin} has {num_owners:,} owners, but the {type_label(ntype)} has {num_nodes:,} nodes. "
            "Check that the assignment was made for this graph."
        )


def _read_owners(path: str, ntype: str, num_parts: int, owners: np.ndarray) -> None:
    count = 0
    for batch in read_integers(path, ("part",)):
        room = owners[count : count + len(batch)]
        room[:] = checked_owners(path, count, ntype, batch[:, 0], num_parts)[: len(room)]
        count += len(batch)
    check_count(path, ntype, count, len(owners))
