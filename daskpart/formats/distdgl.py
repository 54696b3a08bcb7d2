"""DistDGL's partition folder, with either kind of graph file."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskpart.errors import InputError
from daskpart.formats import dgl_graph, graphbolt
from daskpart.formats.dgl_file import DglWriter
from daskpart.formats.fields import Fields, drop_flags, refuse_empty_blocks
from daskpart.formats.native import Export, PartReader
from daskpart.formats.tensor import Tensor
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_label, type_text
from daskpart.parts.options import STORE_SWITCHES, OutputOptions
from daskpart.runtime.job import Job
from daskpart.storage.checksum import FileRecords, publish_recorded
from daskpart.storage.layout import DGL_CONFIG
from daskpart.storage.manifest import KINDS, Kind, Manifest, part_file

_FEATURES: dict[Kind, str] = {"node": "node_feat.dgl", "edge": "edge_feat.dgl"}
_ORIG_IDS: dict[Kind, str] = {"node": "orig_nids.dgl", "edge": "orig_eids.dgl"}
_GRAPHS = {"dgl": ("part_graph", dgl_graph), "graphbolt": ("part_graph_graphbolt", graphbolt)}
# DistDGL joins names with these, and splits them again.
_SEPARATORS = "/~\0"
# A server names shared memory after each feature and after the graph, and adds up to 30 bytes of its own.
_MAX_NAME_BYTES = 225
_RENAME = "Rename it in the source, or keep the native format."


def check_names(ntypes: tuple[str, ...], etypes: tuple[EdgeType, ...]) -> None:
    """`etypes` may still lack those that a relation column will give."""
    # The book reads a default name as "all types", which is right only for the one type of its kind.
    words: list[tuple[Any, str, bool]] = [(n, n, n == DEFAULT_NTYPE and len(ntypes) > 1) for n in ntypes]
    words += [(e, e[1], e[1] == DEFAULT_ETYPE[1] and len(etypes) > 1) for e in etypes]
    for name, word, is_reserved in words:
        if found := [mark for mark in _SEPARATORS + ":" if mark in word]:
            raise InputError(f"DistDGL cannot load the {type_label(name)}: its name has {found[0]!r}. {_RENAME}")
        if word in ("", ".", "..") or is_reserved:
            raise InputError(f"DistDGL cannot load the {type_label(name)}: the name {word!r} is reserved. {_RENAME}")


def settle(manifest: Manifest, fields: Fields, options: OutputOptions) -> OutputOptions:
    if not manifest.etypes:
        raise InputError("DistDGL needs at least one edge type, and this graph has none. Keep the native format.")
    name = manifest.graph_name if options.graph_name is None else options.graph_name
    every = fields["node"] + fields["edge"]
    if not isinstance(name, str) or not name or _is_unfit(name):
        raise InputError(f"DistDGL cannot serve a graph named {name!r}. Give it another name, with --graph-name.")
    if unfit := [own for own in every if _is_unfit(own.stored.name, len(type_text(own.type_name).encode()))]:
        raise InputError(
            f"DistDGL cannot load the {unfit[0].label}: the name has '/' or '~', or with its type's is longer than "
            f"{_MAX_NAME_BYTES} bytes. Rename it, or pass {drop_flags(unfit)}."
        )
    refuse_empty_blocks(manifest, every, "DGL's server crashes on such a part")
    if options.format == "dgl":
        _refuse_edgeless(np.flatnonzero(~manifest.ranges["node"].counts.any(axis=1)).tolist(), manifest)
        return replace(options, graph_formats=options.graph_formats or "coo")
    switches = {name: getattr(options, name) is not False for name in STORE_SWITCHES}
    return replace(options, graph_formats=options.graph_formats or "coo", **switches)  # type: ignore[arg-type]


def _is_unfit(name: str, prefix_bytes: int = 0) -> bool:
    return any(mark in name for mark in _SEPARATORS) or prefix_bytes + len(name.encode()) > _MAX_NAME_BYTES


def _refuse_edgeless(parts: list[int], manifest: Manifest) -> None:
    if parts:
        raise InputError(
            f"{len(parts):,} of the {manifest.num_parts:,} parts would have no edges at all, and DGL's server crashes "
            "on such a graph.dgl. Use fewer parts, or --format graphbolt."
        )


def write(job: Job, export: Export) -> FileRecords:
    if export.options.format == "dgl":  # Only now is it known which parts have halo edges.
        _refuse_edgeless([p.number for p in export.parts() if not p.owned_edges and not p.num_edges], export.manifest)
    # Plain copies go first, so that the disk has work while the graphs are computed.
    writers = [*(partial(_write_rows, kind) for kind in KINDS), _GRAPHS[export.options.format][1].write_graph]
    records = export.map_parts(job, f"write {export.options.format}", *writers)
    with publish_recorded(export.folder, DGL_CONFIG, records) as file:
        file.write(json.dumps(_config(export)).encode() + b"\n")
    return records


def _write_rows(kind: Kind, part: PartReader) -> None:
    with part.publish(_FEATURES[kind]) as file:
        DglWriter(file).tensor_file({own.key: part.feature(own) for own in part.export.fields[kind]})
    ids = {type_text(name): part.input_ids(kind, t) for t, name in enumerate(part.export.manifest.types(kind))}
    with part.publish(_ORIG_IDS[kind]) as file:
        DglWriter(file).tensor_file(
            {key: Tensor.vector(np.int64, len(i), i.batches(part.step)) for key, i in ids.items()}
        )


def _config(export: Export) -> dict[str, Any]:
    manifest, options = export.manifest, export.options
    graph_key, graph_module = _GRAPHS[options.format]
    config = {
        "graph_name": options.graph_name or manifest.graph_name,
        "part_method": manifest.options["assignment"].get("method", "given"),
        "num_parts": manifest.num_parts,
        "halo_hops": options.halo_hops,
    }
    for kind in KINDS:
        ranges, names = manifest.ranges[kind], list(map(type_text, manifest.types(kind)))
        bounds = np.column_stack((ranges.offsets[:-1], ranges.offsets[1:])).reshape(*ranges.counts.shape, 2)
        config |= {
            f"num_{kind}s": ranges.total,
            f"{kind[0]}types": {name: type_id for type_id, name in enumerate(names)},
            f"{kind}_map": {name: bounds[:, type_id].tolist() for type_id, name in enumerate(names)},
            f"{kind}_map_dtype": "int64",
        }
    for part in range(manifest.num_parts):
        paths = {f"{kind}_feats": part_file(part, _FEATURES[kind]) for kind in KINDS}
        config[f"part-{part}"] = {**paths, graph_key: part_file(part, graph_module.FILE)}
    return config
