"""Degree bucketing: any reduction over a node's messages, as a few calls on dense tensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from daskpart.book.base import EtypeArg
from daskpart.errors import DamagedOutputError, IdError, InputError
from daskpart.graph.ids import INT32_MAX
from daskpart.graph.masks import EVALUATION_MASKS
from daskpart.limits import check_integer
from daskpart.loader import Partition, load_partitions
from daskpart.loader.store import FileStore
from daskpart.training.graph import PartitionedGraph
from daskpart.training.hidden_edges import MaskNames, resolve_mask_names

type Tensors = Tensor | Mapping[str, Tensor]


class DegreeBuckets:
    """Receiving nodes grouped by in-degree. Build it once for a graph, and use it in every layer and epoch.

    Node v receives the edges `indptr[v]:indptr[v + 1]`, which come from `indices`. `nodes` (IDs or a mask; default:
    all) chooses the receivers. Results have a row for each of `self.nodes`, which is ascending and has no repeats.
    """

    def __init__(self, indptr: Any, indices: Any = None, nodes: Any = None) -> None:
        indptr = _integers(indptr, "indptr")
        if not len(indptr) or indptr[0] != 0 or (indptr.diff() < 0).any():
            raise InputError("indptr must start at 0 and never fall.")
        self._plan(indptr, _receivers(nodes, len(indptr) - 1, indptr.device))
        self._set_edges(int(indptr[-1]), indices)

    @classmethod
    def from_edges(cls, src: Any, dst: Any, num_nodes: int, nodes: Any = None) -> Self:
        """For a sampled batch, with edges in any order. `num_nodes` counts the nodes that `dst` refers to."""
        dst, num_nodes = _integers(dst, "dst"), check_integer("num_nodes", num_nodes, 0)
        _check_range(dst, num_nodes, "dst")
        indptr = torch.nn.functional.pad(torch.bincount(dst, minlength=num_nodes).cumsum(0), (1, 0))
        buckets = cls(indptr, src, nodes)
        keys = dst.int() if num_nodes <= INT32_MAX else dst  # A radix sort takes half the passes.
        buckets._edges = keys.sort(stable=True).indices[buckets._edges]
        return buckets

    @classmethod
    def from_partition(
        cls,
        part: Partition,
        nodes: Any = None,
        etype: EtypeArg = None,
        hidden_masks: MaskNames = EVALUATION_MASKS,
        graph: PartitionedGraph | None = None,
    ) -> Self:
        """Over a part's local IDs, with edges in the order of `part.graph`.

        The receivers default to the owned nodes; with `etype`, to those of its destination type, and only edges of
        that type are delivered. A mask has an entry for each of those defaults, as a stored `train_mask` does.

        Edges that `hidden_masks` hides are not delivered. Finding them takes the whole `graph`, which by default is
        opened from the output directory of `part`.
        """
        csc, type_id = part.graph, part.book._etype_id(etype)
        offsets = part.book.local_ntype_offset
        first = 0 if type_id is None else part.manifest.ntypes.index(part.manifest.etypes[type_id][2])
        owned = torch.arange(offsets[first], offsets[-1 if type_id is None else first + 1])
        if nodes is None:
            nodes = owned
        elif _is_mask(torch.as_tensor(nodes), len(owned)):
            nodes = owned[_receivers(nodes, len(owned), owned.device)]
        else:
            nodes = _integers(nodes, "nodes").long().unique()
            _check_receivers(part, nodes, owned, offsets[-1])
        is_delivered = None if type_id is None else torch.as_tensor(csc.type_per_edge) == type_id
        if resolve_mask_names([part], hidden_masks):
            is_visible = ~(graph or _open_graph(part)).is_hidden(csc.edge_ids, hidden_masks=hidden_masks)
            is_delivered = is_visible if is_delivered is None else is_delivered & is_visible
        if is_delivered is None:
            return cls(csc.indptr, csc.indices, nodes)
        edges = is_delivered.nonzero().squeeze(1)
        buckets = cls(torch.searchsorted(edges, torch.as_tensor(csc.indptr).long()), None, nodes)
        buckets._edges = edges[buckets._edges]
        buckets._set_edges(len(csc.indices), csc.indices)
        return buckets

    def _plan(self, indptr: Tensor, nodes: Tensor) -> None:
        starts = indptr[nodes].long()
        degrees, order = (indptr[nodes + 1] - starts).sort(stable=True)
        distinct, counts = degrees.unique_consecutive(return_counts=True)
        shapes = list(zip(counts.tolist(), distinct.tolist(), strict=True))
        self.nodes = nodes
        self._shapes = [(count, degree) for count, degree in shapes if degree]  # Of each bucket's mailbox.
        self._num_idle = len(nodes) - sum(count for count, _ in self._shapes)  # They come first in `order`.
        self._order = order
        self._row_of_node = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
        # Bucket by bucket and node by node, the edges that are delivered.
        self._edges = (starts[order] - (degrees.cumsum(0) - degrees)).repeat_interleave(degrees)
        self._edges += torch.arange(len(self._edges), device=order.device)

    def _set_edges(self, num_edges: int, sources: Any) -> None:
        self._num_edges = num_edges
        self._all_sources = None if sources is None else _integers(sources, "src")
        if self._all_sources is not None and len(self._all_sources) != num_edges:
            raise InputError(f"There are {num_edges:,} edges but {len(self._all_sources):,} sources.")

    @cached_property
    def _sources(self) -> tuple[Tensor, int]:
        """The source of each delivered edge, and the number of rows that they need."""
        if self._all_sources is None:
            raise InputError("aggregate needs the edges' sources. Give them when building the buckets, or use reduce.")
        sources = self._all_sources.to(self._edges.device).index_select(0, self._edges)
        _check_range(sources, 2**63, "src")
        return sources, int(sources.max()) + 1 if len(sources) else 0

    @property
    def degrees(self) -> list[int]:
        """The degree of each bucket, ascending. Nodes without edges are in none."""
        return [degree for _, degree in self._shapes]

    def __repr__(self) -> str:
        return f"DegreeBuckets({len(self.nodes):,} nodes, {len(self._edges):,} edges, {len(self._shapes):,} buckets)"

    def reduce(
        self, function: Callable[..., Tensors], messages: Tensors, node_data: Tensors | None = None, fill: Any = 0
    ) -> Any:
        """Reduce `messages`, which has a row for each edge.

        `function` gets one bucket's `[nodes, degree, ...]` mailbox, in edge order, and returns `[nodes, ...]`. With
        `node_data`, which is indexed by node ID, it also gets those nodes' rows. Each of these may be a dict of
        tensors. Nodes without edges get `fill`: a number, or a tensor that broadcasts to the result.
        """
        _check_rows(messages, "messages", self._num_edges, exactly=True)
        return self._run(function, messages, self._edges, node_data, fill)

    def aggregate(
        self, function: Callable[..., Tensors], features: Tensors, node_data: Tensors | None = None, fill: Any = 0
    ) -> Any:
        """`reduce`, where each edge's message is its source's row of `features`."""
        sources, needed = self._sources
        _check_rows(features, "features", needed)
        return self._run(function, features, sources, node_data, fill)

    def _run(
        self, function: Callable[..., Tensors], values: Tensors, rows: Tensor, node_data: Tensors | None, fill: Any
    ) -> Tensors:
        shapes = self._shapes or [(0, 1)]  # With no edges at all, an empty mailbox still tells the result's shape.
        arguments = [_gather(values, rows, shapes)]
        if node_data is not None:
            _check_rows(node_data, "node_data", int(self.nodes[-1]) + 1 if len(self.nodes) else 0)
            arguments.append(_gather(node_data, self.nodes[self._order[self._num_idle :]], [s[:1] for s in shapes]))
        results = [function(*bucket) for bucket in zip(*arguments, strict=True)]
        if not isinstance(results[0], Mapping):
            return self._merge(results, shapes, fill)
        if isinstance(fill, Mapping) and (missing := set(results[0]) - set(fill)):
            raise InputError(f"fill has no value for {sorted(missing)}.")
        return {
            key: self._merge([r.get(key) for r in results], shapes, fill[key] if isinstance(fill, Mapping) else fill)
            for key in results[0]
        }

    def _merge(self, results: list[Any], shapes: list[tuple[int, int]], fill: Any) -> Tensor:
        for result, (count, degree) in zip(results, shapes, strict=True):
            if not isinstance(result, Tensor) or result.shape != (count, *results[0].shape[1:]):
                found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
                raise InputError(
                    f"For the {count:,} nodes of degree {degree}, the reduce function returned {found}. "
                    "It must return a tensor with a row for each node, of one shape for all degrees."
                )
        if self._num_idle:
            results = [self._idle_rows(fill, results[0]), *results]
        return torch.cat(results).index_select(0, self._row_of_node.to(results[0].device))

    def _idle_rows(self, fill: Any, result: Tensor) -> Tensor:
        if not (result.is_floating_point() or result.is_complex()) and (torch.as_tensor(fill).double() % 1 != 0).any():
            raise InputError(f"The results are {result.dtype}, so fill must be a whole number.")
        fill = torch.as_tensor(fill, dtype=result.dtype, device=result.device)
        shape = (len(self.nodes), *result.shape[1:])
        try:
            rows = fill.broadcast_to(shape)
        except RuntimeError:
            raise InputError(f"fill has shape {tuple(fill.shape)}, which does not broadcast to {shape}.") from None
        return rows.index_select(0, self._order[: self._num_idle].to(result.device))


def _open_graph(part: Partition) -> PartitionedGraph:
    """Return the graph of `part` and the other parts in its local output directory."""
    other_ids = [part_id for part_id in range(part.manifest.num_parts) if part_id != part.part_id]
    if not other_ids:
        return PartitionedGraph(part)
    error = InputError(
        f"Other parts' masks decide which edges of part {part.part_id} are hidden, but those parts cannot be opened "
        "here. Pass graph=PartitionedGraph(...), which may be distributed, or hidden_masks=() to deliver every edge."
    )
    if not isinstance(part._store, FileStore):
        raise error
    try:
        return PartitionedGraph([part, *load_partitions(part._store.output.folder, other_ids, "numpy")])
    except DamagedOutputError as cause:
        raise error from cause


def _gather(values: Tensors, rows: Tensor, shapes: Sequence[tuple[int, ...]]) -> Iterator[Any]:
    """Cuts `values[rows]` into consecutive pieces whose leading dimensions are `shapes`."""
    if isinstance(values, Mapping):
        columns = [_gather(tensor, rows, shapes) for tensor in values.values()]
        return (dict(zip(values, pieces, strict=True)) for pieces in zip(*columns, strict=True))
    sizes, rows = [torch.Size(shape).numel() for shape in shapes], rows.to(values.device)
    if values.requires_grad and torch.is_grad_enabled():
        # One gather for all: the gradient of each would be as large as the whole of `values`.
        pieces = iter(values.index_select(0, rows).split(sizes))
    else:
        # One at a time, so that a mailbox is still in the cache when it is reduced, and only one exists.
        pieces = (values.index_select(0, piece) for piece in rows.split(sizes))
    return (piece.view(*shape, *values.shape[1:]) for piece, shape in zip(pieces, shapes, strict=True))


def _integers(values: Any, what: str) -> Tensor:
    tensor = torch.as_tensor(values)
    is_integer = not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)
    if tensor.ndim != 1 or (len(tensor) and not is_integer):
        raise InputError(f"{what} must be a vector of integers, not {tensor.dtype} of shape {tuple(tensor.shape)}.")
    return tensor if tensor.dtype == torch.int32 else tensor.long()


def _check_range(ids: Tensor, count: int, what: str) -> None:
    for extreme in map(int, ids.aminmax()) if len(ids) else ():
        if not 0 <= extreme < count:
            problem = "which is negative" if extreme < 0 else f"but there are {count:,} nodes"
            raise IdError(f"{what} has the ID {extreme}, {problem}.")


def _is_mask(nodes: Tensor, count: int) -> bool:
    """Stored masks may be integers. As IDs, a 0 or a 1 for each of more than two nodes would be absurd."""
    is_flags = nodes.shape in ((count,), (count, 1)) and bool(((nodes == 0) | (nodes == 1)).all())
    return nodes.dtype == torch.bool or (is_flags and (count > 2 or nodes.element_size() == 1))


def _check_receivers(part: Partition, nodes: Tensor, owned: Tensor, num_owned: int) -> None:
    if len(stray := nodes[(nodes >= 0) & (nodes < num_owned) & ~torch.isin(nodes, owned)]):
        raise IdError(f"The local node {int(stray[0])} is not of the edge type's destination type.")
    if part.manifest.options["output"].get("halo_out_edges") and len(halo := nodes[nodes >= num_owned]):
        raise IdError(f"The local node {int(halo[0])} is not owned, so this part may hold only some of its edges.")


def _receivers(nodes: Any, count: int, device: torch.device) -> Tensor:
    if nodes is None:
        return torch.arange(count, device=device)
    nodes = torch.as_tensor(nodes, device=device)
    if _is_mask(nodes, count):
        if nodes.shape not in ((count,), (count, 1)):
            raise InputError(f"The mask of nodes has shape {tuple(nodes.shape)}, but there are {count:,} nodes.")
        return nodes.reshape(-1).nonzero().squeeze(1)
    nodes = _integers(nodes, "nodes").long()
    _check_range(nodes, count, "nodes")
    return nodes if (nodes.diff() > 0).all() else nodes.unique()


def _check_rows(values: Tensors, what: str, needed: int, exactly: bool = False) -> None:
    tensors = list(values.values()) if isinstance(values, Mapping) else [values]
    for tensor in tensors or [None]:
        if not isinstance(tensor, Tensor) or tensor.ndim == 0:
            raise InputError(f"{what} must be a tensor with rows, or a dict of such tensors.")
        if len(tensor) < needed or (exactly and len(tensor) > needed):
            raise InputError(f"{what} has {len(tensor):,} rows, but the graph needs {needed:,}.")
