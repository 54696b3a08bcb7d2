"""An owner for every node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskpart.assignment.trainer_ids import with_trainer_ids
from daskpart.errors import InputError
from daskpart.graph.display import counted, html_table, spread
from daskpart.graph.ids import offsets_of, owner_dtype
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.sources.graph import DenseGraph


@dataclass(frozen=True, eq=False, repr=False)
class Assignment(Mapping[str, np.ndarray]):
    """`assignment[ntype][i]` is the part that owns the node with input ID i."""

    ntypes: tuple[str, ...]
    num_nodes: tuple[int, ...]
    num_parts: int
    owner: np.ndarray  # By flat ID.
    options: dict[str, Any] = field(default_factory=dict)  # How it was made, for the manifest.
    statistics: dict[str, Any] = field(default_factory=dict)
    trainer: np.ndarray | None = None  # By flat ID: part * trainers per part + the trainer within the part.
    raw_id_checksums: dict[str, str] = field(default_factory=dict)  # By node type. Empty if the nodes are unknown.
    input_description: tuple[str, ...] = ()  # How the source was read.

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, ntype: str) -> np.ndarray:
        if ntype not in self.ntypes:
            raise KeyError(ntype)
        index = self.ntypes.index(ntype)
        return self.owner[slice(*offsets_of(self.num_nodes)[index : index + 2])]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ntypes)

    def __len__(self) -> int:
        return len(self.ntypes)

    def __repr__(self) -> str:
        return (
            f"Assignment({counted(len(self.owner), 'node')} in {counted(self.num_parts, 'part')} "
            f"of {self._part_sizes(self.owner)}, {self.options.get('method')})"
        )

    def _repr_html_(self) -> str:
        rows = ((ntype, len(owners), self._part_sizes(owners)) for ntype, owners in self.items())
        return html_table(repr(self), ("type", "nodes", "in a part"), rows)

    def _part_sizes(self, owners: np.ndarray) -> str:
        """Unlike `bincount`, a histogram makes no wide copy, and bears an edited owner that names no part."""
        return spread(np.histogram(owners, self.num_parts, (-0.5, self.num_parts - 0.5))[0].tolist())

    def annotate(self, job: Job, graph: DenseGraph) -> DenseGraph:
        """`graph` with the features that this assignment adds to it."""
        return graph if self.trainer is None else with_trainer_ids(job, graph, self.trainer)

    def check_fits(self, graph: DenseGraph) -> None:
        """The arrays are the user's to edit, and kernels index by them unchecked."""
        if self.owner.dtype != owner_dtype(self.num_parts) or self.owner.shape != (sum(self.num_nodes),):
            raise InputError("This Assignment was not made by daskpart. Pass your owners as an array or a dict.")
        if (highest := int(self.owner.max(initial=0))) >= self.num_parts:
            raise InputError(f"The assignment names part {highest}, but has {self.num_parts} parts, numbered from 0.")
        if self.trainer is not None and (self.trainer // self.options["trainers_per_part"] != self.owner).any():
            raise InputError(
                "Owners were changed after their trainers were cut. Assign without trainers_per_part, "
                "edit the owners, and give that option to dispatch."
            )
        if self.ntypes != graph.ntypes:
            raise InputError(f"The assignment has the node types {self.ntypes}, but the graph has {graph.ntypes}.")
        for ntype, assigned, count in zip(self.ntypes, self.num_nodes, graph.num_nodes, strict=True):
            if assigned != count:
                raise InputError(f"The assignment has {assigned:,} owners for {count:,} nodes of {type_label(ntype)}.")
