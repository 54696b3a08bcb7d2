"""The memory that min-cut cannot do without."""

from daskpart.assignment.constraints import list_constraints
from daskpart.assignment.mincut import level as levels
from daskpart.assignment.options import AssignOptions
from daskpart.errors import InputError
from daskpart.limits import MAX_MINCUT_NODES
from daskpart.runtime.plan import MIB, MIN_TASK_BYTES, Needs
from daskpart.sources.graph import DenseGraph, Graph

# What numba keeps for good after it has compiled these kernels, on the first run.
KERNEL_BYTES = 48 * MIB
# In a cluster's driver: the labels and loads as last published, their differences, and a round's serialized results.
_BROADCAST_NODE_BYTES = 32


def _coarser_bytes(num_nodes: int, constraints: int) -> int:
    """The weights of the large levels below the finest. Clustering at least halves the nodes where it can."""
    return max(0, num_nodes - levels.SMALL_NODES) * 4 * constraints


def held_bytes(num_nodes: int, constraints: int) -> int:
    """What waits in memory while coarser levels are cut: numbers, degrees, sizes and weights."""
    return num_nodes * (22 + 4 * constraints) + _coarser_bytes(num_nodes, constraints)


def working_bytes(num_nodes: int, constraints: int) -> int:
    """The same, with the labels or ratings of the finest level and the results of one round."""
    return num_nodes * (52 + 4 * constraints) + _coarser_bytes(num_nodes, constraints)


def get_sweep_needs(num_nodes: int, constraints: int) -> Needs:
    """Return what clustering or refining the finest level needs."""
    return Needs(working_bytes(num_nodes, constraints), broadcast_bytes=_BROADCAST_NODE_BYTES * num_nodes)


def get_coarse_sweep_needs(input_nodes: int, coarse_nodes: int, level_nodes: int, constraints: int) -> Needs:
    """Return the same for a level of `level_nodes`. `coarse_nodes` counts all large levels below the finest."""
    state_bytes = input_nodes * (22 + 4 * constraints) + coarse_nodes * (18 + 4 * constraints) + 30 * level_nodes
    return Needs(state_bytes, broadcast_bytes=_BROADCAST_NODE_BYTES * level_nodes)


def get_excess_bytes(input_nodes: int, coarse_nodes: int, constraints: int) -> int:
    """Return what large levels of `coarse_nodes` in all hold beyond levels that each halve the nodes."""
    return max(0, coarse_nodes - input_nodes) * (18 + 4 * constraints)


def small_level_bytes(num_nodes: int, num_entries: int, constraints: int) -> int:
    """A small level with all those below it, and METIS."""
    return 16 * num_entries + min(60 * num_entries, 24 * MIB) + num_nodes * (64 + 10 * constraints)


def reading_needs(graph: Graph, constraints: int) -> Needs:
    """While edges and masks are read: positions, degrees and weights."""
    return graph.reading_needs | Needs(graph.known_nodes * (32 + 4 * constraints))


def mincut_needs(graph: Graph, options: AssignOptions) -> list[Needs]:
    """Of each phase, besides `KERNEL_BYTES`."""
    num_nodes = graph.known_nodes
    if num_nodes > MAX_MINCUT_NODES:
        raise InputError(f"Min-cut takes up to {MAX_MINCUT_NODES:,} nodes. Use --method random or range.")
    # Until a source is ingested, its edges and masks are not known: assume many and one.
    constraints, entries = len(graph.ntypes) + 2, levels.SMALL_ENTRIES
    if isinstance(graph, DenseGraph):
        constraints, entries = (
            len(list_constraints(graph, options.balance_names)),
            min(entries, 2 * graph.total("edge")),
        )
    small = small_level_bytes(min(num_nodes, levels.SMALL_NODES), entries, constraints)
    return [
        reading_needs(graph, constraints),
        get_sweep_needs(num_nodes, constraints),
        Needs(held_bytes(num_nodes, constraints) + small - MIN_TASK_BYTES),
    ]
