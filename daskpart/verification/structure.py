"""Each part is a well-formed CSC that agrees with the manifest."""

from functools import partial
from itertools import chain

import numpy as np

from daskpart.graph.ids import index_dtype
from daskpart.parts.cut_tally import PartCut
from daskpart.parts.options import PLAIN_HALO, HaloShape
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.storage.manifest import KINDS, ORIG_IDS, Manifest
from daskpart.verification.csc import WORKING_BYTES
from daskpart.verification.owned_edges import check_owned_edges
from daskpart.verification.stored import StoredOutput


def structure_needs(manifest: Manifest) -> Needs:
    """A task holds the global ID of each of one part's local nodes, its type, and whether an edge mentions it."""
    nodes = manifest.ranges["node"]
    local_nodes = int((nodes.counts.sum(axis=1) + manifest.statistics["halo_nodes"]).max())
    return Needs(reader_bytes=local_nodes * (index_dtype(nodes.total).itemsize + 3))


def check_structure(job: Job, plan: Plan, output: StoredOutput) -> list[PartCut]:
    """Return each part's cut edges and self-loops, which the same pass counts."""
    task = partial(_check_parts, output, plan, job.folder("sort"))
    return list(chain.from_iterable(job.map("check structure", task, output.part_groups(plan), plan)))


def _check_parts(output: StoredOutput, plan: Plan, scratch: str, parts: range) -> list[PartCut]:
    cuts, batch_rows = [], plan.batch_rows(WORKING_BYTES)
    for part in parts:
        _check_shapes(output, part)
        _check_pointers(output, part, batch_rows)
        edges = check_owned_edges(output, part, _checked_node_types(output, part, batch_rows), plan, scratch)
        if _has_plain_halo(output):
            num_owned, problem = len(output.graphs.owned("node", part)), "no edge mentions this halo node"
            output.require(edges.is_mentioned[num_owned:], part, "node_ids.npy", problem, num_owned)
        cuts.append(edges.cut)
    return cuts


def _has_plain_halo(output: StoredOutput) -> bool:
    """Any other halo is `check_halo_edges`' to judge."""
    return HaloShape.recorded(output.manifest.options["output"]) == PLAIN_HALO


def _halo_edges(output: StoredOutput, part: int) -> int:
    return 0 if _has_plain_halo(output) else output.manifest.statistics["halo_edges"][part]


def _check_shapes(output: StoredOutput, part: int) -> None:
    manifest = output.manifest
    owned = {kind: len(manifest.ranges[kind].part_range(part)) for kind in KINDS}
    nodes, edges = owned["node"] + manifest.statistics["halo_nodes"][part], owned["edge"] + _halo_edges(output, part)
    expected = {
        "indptr.npy": (nodes + 1, "i"),
        "node_ids.npy": (nodes, "i"),
        "inner_node.npy": (nodes, "b"),
        "indices.npy": (edges, "i"),
        "edge_ids.npy": (edges, "i"),
        "type_per_edge.npy": (edges, "i"),
        "inner_edge.npy": (edges, "b"),
        **{ORIG_IDS[kind]: (owned[kind], "i") for kind in KINDS},
    }
    for name, (length, dtype_kind) in expected.items():
        file = output.array(part, name)
        fits = file.shape == (length,) and file.dtype.kind == dtype_kind
        output.require(fits, part, name, f"it is {file.dtype} of shape {file.shape}, where {length:,} entries belong")
    for kind in KINDS:
        for stored in manifest.features[kind]:
            file = output.array(part, stored.file)
            shape = (int(manifest.ranges[kind].counts[part, list(stored.types)].sum()), *stored.row_shape)
            problem = f"it is {file.dtype} of shape {file.shape}, not {stored.dtype} of shape {shape}"
            output.require((file.dtype, file.shape) == (stored.dtype, shape), part, stored.file, problem)


def _check_pointers(output: StoredOutput, part: int, batch_rows: int) -> None:
    indptr, num_edges = output.array(part, "indptr.npy"), len(output.array(part, "indices.npy"))
    num_owned = len(output.manifest.ranges["node"].part_range(part))
    for start in range(0, len(indptr) - 1, batch_rows):
        pointers = indptr.read(start, min(len(indptr), start + batch_rows + 1))
        output.require(pointers[1:] >= pointers[:-1], part, "indptr.npy", "the next pointer is smaller", start)
    ends = [int(indptr.read(row, row + 1)[0]) for row in (0, num_owned, len(indptr) - 1)]
    spans = ends == [0, num_edges - _halo_edges(output, part), num_edges]
    output.require(spans, part, "indptr.npy", "the owned columns do not span the edges")


def _checked_node_types(output: StoredOutput, part: int, batch_rows: int) -> np.ndarray:
    nodes = output.manifest.ranges["node"]
    owned, node_ids = nodes.part_range(part), output.array(part, "node_ids.npy")
    node_types, last_halo_id = np.empty(len(node_ids), np.int16), -1
    for start in range(0, len(node_ids), batch_rows):
        stop = min(len(node_ids), start + batch_rows)
        ids, rows = node_ids.read(start, stop), np.arange(start, stop)
        flags = output.array(part, "inner_node.npy").read(start, stop)
        output.require(flags == (rows < len(owned)), part, "inner_node.npy", "the flag is wrong", start)
        in_place = np.where(flags, ids == owned.start + rows, (ids < owned.start) | (ids >= owned.stop))
        output.require(in_place & (ids < nodes.total), part, "node_ids.npy", "this ID does not belong here", start)
        halo = np.concatenate([[last_halo_id], ids[~flags]])
        output.require(bool((np.diff(halo) > 0).all()), part, "node_ids.npy", "the halo IDs do not ascend from 0")
        last_halo_id, node_types[start:stop] = halo[-1], nodes.types_of(ids)
    return node_types
