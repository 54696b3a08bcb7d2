"""What a finished job returns and prints."""

from collections.abc import Sequence
from dataclasses import dataclass

from daskpart.graph.display import counted, html_table, printable, spread
from daskpart.runtime.sizes import format_bytes
from daskpart.storage.layout import how_to_load
from daskpart.storage.manifest import NATIVE, Manifest


def format_input_description(lines: Sequence[str]) -> str:
    """Return the lines that follow a command's result, each after a line break."""
    return "".join(f"\n  {'' if index else 'input:':<10}{printable(line)}" for index, line in enumerate(lines))


@dataclass(frozen=True, repr=False)
class Summary:
    """It stands for the output's path too: pass it to `load_partition` or `verify`."""

    path: str
    num_parts: int
    num_nodes: int
    num_edges: int
    cut_edges: int
    part_nodes: tuple[int, ...]
    part_edges: tuple[int, ...]
    halo_nodes: tuple[int, ...]
    halo_edges: tuple[int, ...]
    num_bytes: int
    format: str
    load_with: str | None  # For a foreign format.
    input_description: tuple[str, ...] = ()  # How the source was read: types, column roles and text dialects.

    @classmethod
    def of(cls, path: str, manifest: Manifest) -> Summary:
        nodes, edges = manifest.ranges["node"], manifest.ranges["edge"]
        return cls(
            path,
            manifest.num_parts,
            nodes.total,
            edges.total,
            manifest.statistics["cut_edges"],
            tuple(nodes.counts.sum(axis=1).tolist()),
            tuple(edges.counts.sum(axis=1).tolist()),
            tuple(manifest.statistics["halo_nodes"]),
            tuple(manifest.statistics["halo_edges"]),
            sum(record.size for record in manifest.files.values()),
            manifest.layout,
            None if manifest.layout == NATIVE else how_to_load(manifest, path),
            manifest.input_description,
        )

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return (
            f"Summary({self.path!r}, {counted(self.num_nodes, 'node')}, {counted(self.num_edges, 'edge')}, "
            f"{counted(self.num_parts, 'part')}, cut {self.cut_edges / max(1, self.num_edges):.1%}, {self.format})"
        )

    def _repr_html_(self) -> str:
        rows = zip(range(self.num_parts), self.part_nodes, self.part_edges, self.halo_nodes, strict=True)
        return html_table(repr(self), ("part", "nodes", "edges", "halo nodes"), rows)

    def __str__(self) -> str:
        return (
            f"{self.path}: {self.num_nodes:,} nodes and {self.num_edges:,} edges in "
            f"{counted(self.num_parts, 'part')}, {format_bytes(self.num_bytes)}\n"
            f"  cut:      {self.cut_edges:,} edges ({self.cut_edges / max(1, self.num_edges):.1%})\n"
            f"  per part: {spread(self.part_nodes)} owned nodes, {spread(self.halo_nodes)} halo nodes, "
            f"{spread(self.part_edges)} edges"
            + (f", {spread(self.halo_edges)} halo edges" if any(self.halo_edges) else "")
            + (f"\n  format:   {self.format}; load it with {self.load_with}" if self.load_with else "")
            + format_input_description(self.input_description)
        )
