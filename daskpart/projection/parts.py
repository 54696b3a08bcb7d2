"""The size of the parts, which are taken to be alike, with cut edges that fall evenly on the other parts' nodes."""

import math
from dataclasses import dataclass, replace

from daskpart.graph.ids import Ranges, index_dtype, type_dtype
from daskpart.parts.options import HaloShape
from daskpart.parts.stored import StoredGraphs
from daskpart.storage.manifest import Kind

GRAPH_FILES = 7  # The arrays of one part's graph.


@dataclass(frozen=True)
class Parts:
    """Counts are those of one part."""

    ranges: dict[Kind, Ranges]
    cut_share: float  # Of the edges.
    halo: HaloShape = HaloShape()  # noqa: RUF009

    def with_halo(self, halo: HaloShape) -> Parts:
        return replace(self, halo=halo)

    @property
    def count(self) -> int:
        return self.ranges["node"].num_parts

    def total(self, kind: Kind) -> int:
        return self.ranges[kind].total

    def owned(self, kind: Kind) -> int:
        return -(-self.total(kind) // self.count)

    def id_bytes(self, kind: Kind) -> int:
        return index_dtype(self.total(kind)).itemsize

    @property
    def cut_edges(self) -> int:
        return int(self.cut_share * self.owned("edge"))

    def _reached(self, mentions: float) -> int:
        foreign = self.total("node") - self.owned("node")
        return int(foreign * -math.expm1(-mentions / max(1, foreign)))

    def hop_edges(self) -> list[int]:
        """What each hop after the first adds: the in-edges of the nodes that the one before has newly reached."""
        added, mentions, expanded = list[int](), self.cut_edges, 0
        for _ in range(self.halo.hops - 1):
            reached = self._reached(mentions)
            added.append((reached - expanded) * self.total("edge") // max(1, self.total("node")))
            mentions, expanded = mentions + added[-1], reached
        return added

    @property
    def halo_edges(self) -> int:
        wanted = sum(self.hop_edges()) + self.cut_edges * self.halo.out_edges
        return max(0, min(wanted, self.total("edge") - self.owned("edge")))

    @property
    def halo_nodes(self) -> int:
        return self._reached(self.cut_edges + self.halo_edges)

    @property
    def local_nodes(self) -> int:
        return self.owned("node") + self.halo_nodes

    @property
    def local_edges(self) -> int:
        return self.owned("edge") + self.halo_edges

    @property
    def type_bytes(self) -> int:
        return type_dtype(self.ranges["edge"].num_types).itemsize

    @property
    def graph_bytes(self) -> int:
        """Of all parts' native graph arrays."""
        pointer, local = index_dtype(self.local_edges).itemsize, index_dtype(self.local_nodes).itemsize
        per_node, per_edge = pointer + self.id_bytes("node") + 1, local + self.id_bytes("edge") + self.type_bytes + 1
        return self.count * (self.local_nodes * per_node + self.local_edges * per_edge)

    @property
    def graphs(self) -> StoredGraphs:
        return StoredGraphs("", self.ranges, [self.halo_nodes] * self.count)
