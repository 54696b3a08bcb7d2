"""The join when every node's ID fits in memory: one look-up table for all tasks, and one pass over the edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.ids import index_dtype, offsets_of
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.runtime.shared import Shared
from daskpart.sources.chunks import rows_between
from daskpart.sources.raw_ids.index import KeyIndex, index_bytes
from daskpart.sources.raw_ids.integer_index import SLOT_BYTES, empty_slots, find_rows, num_slots
from daskpart.sources.raw_ids.keys import KEY_BYTES
from daskpart.sources.raw_ids.nodes import NodeKeys, distances
from daskpart.storage.arrow import is_bytes, null_mask


class _Method(NamedTuple):
    flat_ids: range
    least: int
    span: int
    table_start: int | None  # Where its direct table starts, if it has one.
    is_text: bool
    integer_slots: range  # Its share of them, if its IDs are sparse integers.


@dataclass(frozen=True)
class Lookup:
    methods: tuple[_Method, ...]  # By node type.
    direct: Shared
    slots: Shared
    arena: Shared
    integer_slots: Shared

    def input_ids(self, ntype: int, keys: Any) -> np.ndarray:
        """-1 for a key that is null or no node's."""
        method = self.methods[ntype]
        if method.is_text:
            ids = KeyIndex(self.slots.get(), self.arena.get()).find(keys, method.flat_ids)
        elif own := method.integer_slots:
            ids = find_rows(keys, self.integer_slots.get()[own.start : own.stop])
        else:
            # Everything out of range lands one past the end, where a direct table has its -1.
            ids = np.minimum(distances(keys, method.least), np.uint64(method.span)).view(np.int64)
            if method.table_start is None:
                ids[ids == method.span] = -1
            else:
                ids = self.direct.get()[method.table_start :].take(ids)
        if keys.null_count:
            ids[null_mask(keys)] = -1
        return ids


def _is_text(nodes: NodeKeys) -> bool:
    return is_bytes(nodes.column.arrow_type)


def _is_direct(nodes: NodeKeys) -> bool:
    return nodes.are_compact and not nodes.are_consecutive


def _integer_slots(nodes: NodeKeys) -> int:
    return 0 if _is_text(nodes) or nodes.are_compact else num_slots(len(nodes.flat_ids))


def _index_size(node_keys: Sequence[NodeKeys]) -> tuple[int, int]:
    text = list(filter(_is_text, node_keys))
    return sum(len(nodes.flat_ids) for nodes in text), sum(nodes.survey.num_words for nodes in text)


def _direct_size(node_keys: Sequence[NodeKeys]) -> tuple[int, np.dtype]:
    dtype = index_dtype(max((len(nodes.flat_ids) for nodes in node_keys), default=0))
    return sum(nodes.span + 1 for nodes in node_keys if _is_direct(nodes)), dtype


def lookup_bytes(node_keys: Sequence[NodeKeys]) -> int:
    length, dtype = _direct_size(node_keys)
    return (
        index_bytes(*_index_size(node_keys))
        + length * dtype.itemsize
        + SLOT_BYTES * sum(map(_integer_slots, node_keys))
    )


def _batches(nodes: NodeKeys, plan: Plan) -> Iterator[tuple[int, Any]]:
    row = 0
    for keys in rows_between(nodes.column.chunks, 0, len(nodes.flat_ids), plan.batch_rows(KEY_BYTES)):
        yield row, keys
        row += len(keys)


def _fill_direct(nodes: NodeKeys, plan: Plan, table: np.ndarray) -> None:
    for row, keys in _batches(nodes, plan):
        places, rows = distances(keys, nodes.survey.least).view(np.int64), np.arange(row, row + len(keys))
        earlier = table[places]
        table[places] = rows
        for other in (earlier, table[places]):
            if (repeats := np.flatnonzero((other >= 0) & (other != rows))).size:
                raise nodes.repeated(*sorted((int(other[repeats[0]]), row + int(repeats[0]))))


def _fill_hashed(nodes: NodeKeys, plan: Plan, index: KeyIndex, integer_slots: np.ndarray) -> None:
    for row, keys in _batches(nodes, plan):
        try:
            if _is_text(nodes):
                earlier = index.add(keys, nodes.flat_ids, nodes.flat_ids.start + row)
            else:
                earlier = find_rows(keys, integer_slots, row)
        except OverflowError:
            raise InputError(f"{nodes.column.chunks[0].origin} changed while it was being read. Run again.") from None
        if (repeats := np.flatnonzero(earlier >= 0)).size:
            raise nodes.repeated(int(earlier[repeats[0]]), row + int(repeats[0]))


def build_lookup(job: Job, plan: Plan, node_keys: Sequence[NodeKeys], folder: str) -> Lookup:
    """Raises if a node's ID is repeated."""
    length, dtype = _direct_size(node_keys)
    index, direct = KeyIndex.with_room(*_index_size(node_keys)), np.full(length, -1, dtype)
    slot_bounds = offsets_of(list(map(_integer_slots, node_keys))).tolist()
    integer_slots, methods, used = empty_slots(slot_bounds[-1]), [], 0
    for nodes, (first_slot, stop_slot) in zip(node_keys, pairwise(slot_bounds), strict=True):
        table_start = used if _is_direct(nodes) else None
        if not nodes.are_compact:
            _fill_hashed(nodes, plan, index, integer_slots[first_slot:stop_slot])
        elif table_start is not None:
            _fill_direct(nodes, plan, direct[used:])
            used += nodes.span + 1
        methods.append(
            _Method(
                nodes.flat_ids,
                nodes.survey.least,
                nodes.span,
                table_start,
                _is_text(nodes),
                range(first_slot, stop_slot),
            )
        )
    return Lookup(
        tuple(methods), *(job.share(array, folder) for array in (direct, index.slots, index.arena, integer_slots))
    )
