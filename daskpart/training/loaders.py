"""Epochs of batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

from daskpart.errors import InputError
from daskpart.graph.types import EdgeType
from daskpart.limits import check_integer
from daskpart.training.batch import Batch
from daskpart.training.graph import PartitionedGraph
from daskpart.training.sampler import NeighborSampler

# `Steps` and the loader's own arguments take the place of these.
BATCHING_OPTIONS = ("batch_sampler", "sampler", "drop_last", "dataset")


def validate_options(options: Mapping[str, Any], unsupported: Sequence[str], hint: str) -> None:
    """Raise InputError if `options` sets one of `unsupported` to anything but None or False."""
    for name in unsupported:
        if options.get(name) is not None and options[name] is not False:
            raise InputError(
                f"This loader sets {name} itself, and cannot use the value given. Leave it out, or {hint}."
            )


class Steps:
    """A batch sampler over `count` items.

    With `lockstep`, every rank must create it, and all get as many batches as the busiest, which is what DDP needs.
    A rank with fewer items gets smaller batches, or empty ones. No item is dropped or repeated.
    """

    def __init__(
        self,
        graph: PartitionedGraph,
        count: int,
        batch_size: int,
        shuffle: bool = False,
        lockstep: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        self._order = partial(torch.randperm, generator=generator) if shuffle else torch.arange
        self._count, self._batch_size = count, check_integer("batch_size", batch_size, 1)
        self._own_steps = -(-count // batch_size)
        self._steps = graph.most(self._own_steps) if lockstep else self._own_steps

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[list[int]]:
        if self._steps:
            order = self._order(self._count, device="cpu")
            is_busiest = self._steps == self._own_steps
            for batch in order.split(self._batch_size) if is_busiest else order.tensor_split(self._steps):
                yield batch.tolist()


@dataclass(frozen=True)
class _Batches:
    sample: Callable[[Any], Batch]
    items: Any  # Along the last axis.

    def __getitem__(self, positions: list[int]) -> Batch:
        input_ids = torch.tensor(positions, dtype=torch.int64, device="cpu")
        batch = self.sample(self.items[..., input_ids])
        batch.input_ids = input_ids
        return batch


def node_loader(
    sampler: NeighborSampler,
    seeds: Any,
    batch_size: int,
    ntype: str | None = None,
    shuffle: bool = False,
    lockstep: bool = True,
    **options: Any,
) -> DataLoader:
    """A `Batch` around every `batch_size` of this rank's `seeds`. Other options go to the `DataLoader`."""
    sampler.graph.type_id("node", ntype)  # Without their type, `graph.seeds` would pass for global IDs.
    ids = torch.from_numpy(sampler.graph.checked_ids("node", seeds, ntype))
    batches = _Batches(partial(sampler.sample, ntype=ntype), ids)
    return _create_loader(sampler.graph, batches, batch_size, shuffle, lockstep, options)


def link_loader(
    sampler: NeighborSampler,
    links: Any,
    batch_size: int,
    etype: EdgeType | str | None = None,
    negatives: int = 1,
    shuffle: bool = False,
    lockstep: bool = True,
    **options: Any,
) -> DataLoader:
    """The same around `links`, which is (2, links), with `negatives` drawn for each."""
    pairs = torch.from_numpy(sampler.graph.checked_links(links, etype))
    sample = partial(sampler.sample_links, etype=etype, negatives=check_integer("negatives", negatives, 0))
    return _create_loader(sampler.graph, _Batches(sample, pairs), batch_size, shuffle, lockstep, options)


def _create_loader(
    graph: PartitionedGraph, batches: Any, batch_size: int, shuffle: bool, lockstep: bool, options: dict[str, Any]
) -> DataLoader:
    validate_options(options, BATCHING_OPTIONS, "call the sampler's sample or sample_links on your own batches")
    steps = Steps(graph, batches.items.shape[-1], batch_size, shuffle, lockstep, options.get("generator"))
    return DataLoader(**options | {"dataset": batches, "batch_size": None, "sampler": steps})
