"""The figures of a report."""

import html
import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from daskpart.errors import InputError
from daskpart.graph.display import counted
from daskpart.storage import files

# For what nobody asked to balance: a trainer with a tenth more work than the others is worth a word.
_UNASKED_TOLERANCE = 0.1


def imbalance_of(counts: list[int]) -> float:
    """The most in a part, over the average."""
    return max(counts) * len(counts) / sum(counts) if any(counts) else 1.0


class PartFigures(NamedTuple):
    """None stands for what the graph does not have, or the output does not record."""

    part: int
    nodes: int
    edges: int
    cut_edges: int | None
    halo_nodes: int
    halo_edges: int
    train_nodes: int | None
    cached_nodes: int | None
    bytes: int


@dataclass(frozen=True)
class Balance:
    """How the parts share one constraint."""

    name: str
    kind: str
    mask: str | None
    counts: list[int]
    tolerance: float | None  # None unless min-cut balanced it.
    why: str | None  # Min-cut's reason for missing the tolerance.

    @property
    def average(self) -> float:
        return sum(self.counts) / len(self.counts)

    @property
    def imbalance(self) -> float:
        return imbalance_of(self.counts)

    @cached_property
    def limit(self) -> int:
        """The most that a part should hold. Whole items may leave no choice but to pass the tolerance."""
        tolerance = _UNASKED_TOLERANCE if self.tolerance is None else self.tolerance
        return max(math.floor(self.average * (1 + tolerance + 1e-12)), math.ceil(self.average))

    @cached_property
    def parts_over(self) -> int:
        return sum(count > self.limit for count in self.counts)

    def to_json(self) -> dict[str, Any]:
        names = ("name", "kind", "mask", "imbalance", "tolerance", "limit", "parts_over", "why", "counts")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, repr=False)
class Report:
    """`print` gives the table, and a notebook shows the page. Its attributes are the keys of `to_json`."""

    path: str
    graph_name: str
    format: str
    method: str
    halo_hops: int
    num_parts: int
    num_nodes: int
    num_edges: int
    num_bytes: int
    cut_edges: int
    random_cut_edges: float | None
    parts: list[PartFigures]
    balance: list[Balance]
    trainer_balance: list[dict[str, Any]]
    parts_per_group: int | None
    cut_between: list[list[int]] | None  # By the group of the source, then of the destination.
    stage_seconds: dict[str, float]

    def column(self, name: str) -> list[Any]:
        """One figure of every part."""
        return [getattr(part, name) for part in self.parts]

    @property
    def cut_fraction(self) -> float:
        return self.cut_edges / max(1, self.num_edges)

    @property
    def node_imbalance(self) -> float:
        return imbalance_of(self.column("nodes"))

    @property
    def edge_imbalance(self) -> float:
        return imbalance_of(self.column("edges"))

    @property
    def halo_ratio(self) -> float:
        """Halo nodes for each owned node."""
        return sum(self.column("halo_nodes")) / max(1, self.num_nodes)

    @property
    def advice(self) -> list[str]:
        from daskpart.reporting.advice import advice

        return list(advice(self))

    def to_json(self) -> dict[str, Any]:
        derived = ("cut_fraction", "node_imbalance", "edge_imbalance", "halo_ratio", "advice")
        return {
            **vars(self),
            "parts": [part._asdict() for part in self.parts],
            "balance": [balance.to_json() for balance in self.balance],
            **{name: getattr(self, name) for name in derived},
        }

    def to_html(self) -> str:
        from daskpart.reporting.page import page  # Late: matplotlib takes longer to import than the rest to run.

        return page(self)

    def write_html(self, path: files.PathArg) -> None:
        """Replaces only an earlier report."""
        from daskpart.reporting.page import SIGNATURE

        target = files.resolve(path)
        if files.exists(target):
            if files.is_dir(target) or not (files.is_remote(target) or os.path.isfile(target)):
                raise InputError(f"{target} is not a plain file. Name the page's file, such as report.html.")
            with files.open_read(target) as old:
                if old.read(len(SIGNATURE)) not in (b"", SIGNATURE.encode()):
                    raise InputError(f"{target} is not a report of daskpart's. Move it, or choose another name.")
        with files.publish(target) as file:
            file.write(self.to_html().encode())

    def __str__(self) -> str:
        from daskpart.reporting.terminal import text

        return text(self)

    def __repr__(self) -> str:
        return (
            f"Report({self.path!r}, {counted(self.num_parts, 'part')}, cut {self.cut_fraction:.1%}, "
            f"imbalance {self.node_imbalance:.3f} in nodes and {self.edge_imbalance:.3f} in edges)"
        )

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        style = "width: 100%; height: 44rem; border: 0"
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
