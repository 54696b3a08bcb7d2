"""`fused_csc_sampling_graph.pt`: one part as GraphBolt's pickled CSC. Native columns are already sorted by type."""

from typing import Any

import numpy as np

from daskpart.formats import torch_file
from daskpart.formats.dgl_graph import is_homogeneous
from daskpart.formats.native import PartReader
from daskpart.formats.tensor import Tensor
from daskpart.formats.torch_file import Global, Instance
from daskpart.graph.ids import index_dtype
from daskpart.graph.types import type_text
from daskpart.storage.manifest import KINDS

FILE = "fused_csc_sampling_graph.pt"
_VERSION = 6199
_GRAPH = Global("dgl.graphbolt.impl.fused_csc_sampling_graph", "FusedCSCSamplingGraph")
_SCRIPT_CLASS = "__torch__.torch.classes.graphbolt.FusedCSCSamplingGraph"


def write_graph(part: PartReader) -> None:
    tensors = {"version_number": Tensor.of([_VERSION])} | {n: part.graph_array(n) for n in ("indptr", "indices")}
    state: dict[str, Any] = {"independent_tensors": tensors}
    if not is_homogeneous(part):
        manifest = part.export.manifest
        # GraphBolt counts one past a type ID in the same dtype.
        tensors["type_per_edge"] = part.graph_array(
            "type_per_edge", np.int8 if len(manifest.etypes) < 127 else np.int16
        )
        for kind in KINDS:
            names = map(type_text, manifest.types(kind))
            state[f"{kind}_type_to_id"] = {name: Tensor.of(type_id) for type_id, name in enumerate(names)}
    state |= {"node_attributes": _node_attributes(part), "edge_attributes": _edge_attributes(part)}
    script = Instance(Global("torch", "ScriptObject"), (state, _SCRIPT_CLASS))
    with part.publish(FILE) as file:
        torch_file.save(file, Instance(_GRAPH, {"_c_csc_graph": script}))


def _node_attributes(part: PartReader) -> dict[str, Tensor]:
    attributes = {"_ID": part.graph_array("node_ids", np.int64)}
    if part.export.options.store_inner_node:
        attributes["inner_node"] = part.graph_array("inner_node", np.uint8)
    return attributes


def _edge_attributes(part: PartReader) -> dict[str, Tensor]:
    options, attributes = part.export.options, {}
    if options.store_eids:
        attributes["_ID"] = part.graph_array("edge_ids", np.int64)
    if options.store_inner_edge:
        attributes["inner_edge"] = part.graph_array("inner_edge", np.uint8)
    if "coo" in options.graph_formats:  # What `find_edges` looks up.
        attributes["_dgl2gb_eid"] = Tensor.vector(index_dtype(part.num_edges), part.num_edges, part.csc_positions())
        attributes["_gb_dst_id"] = Tensor.vector(part.graph_file("indices").dtype, part.num_edges, part.destinations())
    return attributes
