"""What GraphStorm expects beside DistDGL's config: raw-ID mappings, and GSProcessing's own config."""

import json
import posixpath
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.formats.native import Export, PartReader
from daskpart.graph.ids import index_dtype
from daskpart.parts.stored_rows import raw_id_type, stored_raw_ids
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs
from daskpart.runtime.shared import Shared
from daskpart.sources.metadata_files import read_metadata_json
from daskpart.storage import files
from daskpart.storage.arrow import to_arrow
from daskpart.storage.checksum import FileRecords, copy_recorded, merged, publish_recorded
from daskpart.storage.columns import write_parquet

PROCESSING_CONFIG = "data_transform_new.json"
_MAPPINGS = "raw_id_mappings"
_LAUNCH_ARGUMENTS = "launch_arguments.json"
_TRANSFORMED_SUFFIX = "_with_transformations.json"
_HARD_NEGATIVES = "edge_dst_hard_negative"
_OPT_OUT_HINT = "If the graph has no hard negatives, pass --no-graphstorm-files instead."


def source_files(source_folder: str | None) -> list[str]:
    """The files and folders beside a chunked source's metadata that an output may depend on."""
    names = [] if source_folder is None else sorted(files.list_names(source_folder))
    return [files.join(str(source_folder), name) for name in names if name == _MAPPINGS or name.endswith(".json")]


def keep_source_files(job: Job, source_folder: str, has_raw_ids: bool, folder: str) -> FileRecords:
    """Copy what GSProcessing left beside its metadata into native parts, whose export will need it."""
    paths, mappings = {}, files.join(source_folder, _MAPPINGS)
    if (config := _find_processing_config(source_folder)) is not None:
        paths[PROCESSING_CONFIG] = config
    if not has_raw_ids:
        paths |= {f"{_MAPPINGS}/{name}": files.join(mappings, name) for name in _files_under(mappings)}
    return _copy(job, paths, folder)


def validate_processing_config(source_directory: str) -> None:
    """Raise InputError if GSProcessing wrote `source_directory`, and its config is missing or unreadable."""
    if (config := _find_processing_config(source_directory)) is not None:
        _hard_negatives(config)
    elif _list_transformed_configs(source_directory) or files.exists(files.join(source_directory, _LAUNCH_ARGUMENTS)):
        names = _list_declared_configs(source_directory) or [f"exactly one *{_TRANSFORMED_SUFFIX}"]
        raise InputError(
            f"GSProcessing's config is missing: {source_directory} must have {' or '.join(names)}. It says which edge "
            f"features are hard negatives, whose node IDs must be translated. Copy it there. {_OPT_OUT_HINT}"
        )


def _find_processing_config(source_directory: str) -> str | None:
    names = _list_declared_configs(source_directory)
    if not names and len(transformed := _list_transformed_configs(source_directory)) == 1:
        names = transformed
    return next(filter(files.exists, (files.join(source_directory, name) for name in names)), None)


def _list_declared_configs(source_directory: str) -> list[str]:
    """Return the names that the config may have according to the launch arguments, in order of preference."""
    if not files.exists(path := files.join(source_directory, _LAUNCH_ARGUMENTS)):
        return []
    arguments = read_metadata_json(path)
    name = posixpath.basename(str(arguments.get("config_filename", ""))) if isinstance(arguments, dict) else ""
    return [name.replace(".json", _TRANSFORMED_SUFFIX), name] if name else []


def _list_transformed_configs(source_directory: str) -> list[str]:
    return [name for name in files.list_names(source_directory) if name.endswith(_TRANSFORMED_SUFFIX)]


def _files_under(folder: str) -> list[str]:
    """Without Spark's checksums and markers."""
    return [name for name in files.listing(folder) if not posixpath.basename(name).startswith((".", "_"))]


def _copy(job: Job, paths: dict[str, str], folder: str) -> FileRecords:
    return merged(job.map("copy GraphStorm files", partial(_copy_file, folder), list(paths.items()), job.plan(Needs())))


def _copy_file(folder: str, item: tuple[str, str]) -> FileRecords:
    records: FileRecords = {}
    copy_recorded(item[1], folder, item[0], records)
    return records


def write(job: Job, export: Export, native_files: FileRecords) -> tuple[Export, FileRecords]:
    """Returns `export` with the features marked whose values are node IDs, and the files written."""
    name = export.options.graph_name or export.manifest.graph_name
    if not re.sub(r"^\d+", "", name).replace("-", "_").isidentifier():
        job.progress.warn(f"DistDGL takes the graph name {name!r}, but GraphStorm does not. --graph-name sets another.")
    kept = [name for name in native_files if name.partition("/")[0] in (PROCESSING_CONFIG, _MAPPINGS)]
    records = _copy(job, {name: files.join(export.native_folder, name) for name in kept}, export.folder)
    if export.manifest.raw_ids:
        records |= export.map_parts(job, "write raw IDs", _write_mappings)
    if PROCESSING_CONFIG not in kept:
        return export, records
    keys = _hard_negatives(files.join(export.native_folder, PROCESSING_CONFIG))
    fields = [own for own in export.fields["edge"] if own.key in keys]
    tables = {ntype: _new_ids(job, export, ntype) for ntype in {own.type_name[2] for own in fields}}
    for own in fields:
        job.progress.say(f"hard negatives: translating {own.key} to the new node IDs")
    return replace(export, new_ids={own.key: tables[own.type_name[2]] for own in fields}), records


def _write_mappings(part: PartReader) -> None:
    """GraphStorm's `new` is our input ID: it goes on from there through `orig_nids.dgl`."""
    export = part.export
    for type_id, ntype in enumerate(export.manifest.ntypes):
        schema = pa.schema([("orig", raw_id_type(export.manifest, type_id)), ("new", pa.int64())])
        name = f"{_MAPPINGS}/{ntype}/part-{part.number:05}.parquet"
        with publish_recorded(export.folder, name, part.records) as file:
            write_parquet(file, schema, _mapping_rows(part, type_id, schema))


def _mapping_rows(part: PartReader, type_id: int, schema: Any) -> Any:
    input_ids, start = part.input_ids("node", type_id), 0
    for raw_ids in stored_raw_ids(part.export.native_folder, part.export.manifest, part.number, type_id, part.step):
        ids = to_arrow(input_ids.read(start, start + len(raw_ids)).astype(np.int64))
        yield pa.RecordBatch.from_arrays([raw_ids, ids], schema=schema)
        start += len(raw_ids)


def _hard_negatives(path: str) -> set[str]:
    """The keys of the edge features that list nodes of their edge's destination type."""
    config = read_metadata_json(path)
    try:
        # GSProcessing also accepts GConstruct's configs, which have no "graph" and name their features differently.
        graph = config["graph"] if _HARD_NEGATIVES in json.dumps(config) else config.get("graph", {})
        return {
            f"{edges['source']['type']}:{edges['relation']['type']}:{edges['dest']['type']}/"
            + (feature.get("name") or feature["column"])
            for edges in graph.get("edges", [])
            for feature in edges.get("features") or []
            if (feature.get("transformation") or {}).get("name") == _HARD_NEGATIVES
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a GSProcessing config: {error!r}. Copy the *{_TRANSFORMED_SUFFIX} that GSProcessing wrote "
            f"into the source's directory. {_OPT_OUT_HINT}"
        ) from error


def _new_ids(job: Job, export: Export, ntype: str) -> Shared:
    """The per-type ID of each input ID."""
    type_id = export.manifest.ntypes.index(ntype)
    total, next_id = int(export.manifest.input_counts("node")[type_id]), 0
    new_ids = np.empty(total, index_dtype(total))
    for part in export.parts():
        for input_ids in part.input_ids("node", type_id).batches(part.step):
            new_ids[input_ids] = np.arange(next_id, next_id + len(input_ids))
            next_id += len(input_ids)
    return job.share(new_ids, export.scratch)
