"""What one pass over a node type's raw IDs tells, and so how they are best looked up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.graph.types import type_label
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.blocks import Block, even_blocks, read_piece
from daskpart.sources.chunks import place_of, rows_between
from daskpart.sources.features import Column
from daskpart.sources.raw_ids.index import key_words
from daskpart.sources.raw_ids.keys import KEY_BYTES, CountedKeys, get_storage_type, shown
from daskpart.storage.arrow import is_bytes, to_numpy

# A table with an entry for every integer in the range is then no larger than a hash table.
_COMPACT_RATIO = 8


class Survey(NamedTuple):
    num_words: int = 0
    least: int = 0
    greatest: int = -1
    shift: int | None = 0  # Each ID less its flat row number, if that is the same for all.

    def joined(self, other: Survey) -> Survey:
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        return Survey(
            self.num_words + other.num_words, least, greatest, self.shift if self.shift == other.shift else None
        )


@dataclass(frozen=True)
class NodeKeys:
    ntype: str
    column: Column
    flat_ids: range
    survey: Survey

    @property
    def are_consecutive(self) -> bool:
        return self.survey.shift is not None

    @property
    def are_row_numbers(self) -> bool:
        return self.are_consecutive and self.survey.least == 0 and not is_bytes(self.column.arrow_type)

    @property
    def span(self) -> int:
        return self.survey.greatest - self.survey.least + 1

    @property
    def are_compact(self) -> bool:
        return not is_bytes(self.column.arrow_type) and self.span <= _COMPACT_RATIO * len(self.flat_ids)

    def key_at(self, row: int) -> Any:
        return next(rows_between(self.column.chunks, row, row + 1, 1 << 16))[0]

    def repeated(self, first_row: int, second_row: int) -> InputError:
        return InputError(
            f"{place_of(self.column.chunks, second_row)}: the ID {shown(self.key_at(second_row))} of the "
            f"{type_label(self.ntype)} is also in {place_of(self.column.chunks, first_row)}. Keep one row for each "
            "node or, if these are not the IDs, name their column with --id-column."
        )


def _survey(keys: Any, flat_id: int) -> Survey:
    if is_bytes(keys.type):
        return Survey(key_words(keys), shift=None)
    ids = to_numpy(keys)
    least, greatest = int(ids.min()), int(ids.max())
    is_run = greatest - least + 1 == len(ids) and bool((np.diff(ids) == 1).all())
    return Survey(len(ids), least, greatest, least - flat_id if is_run else None)


def _survey_block(plan: Plan, block: Block) -> list[tuple[int, Survey]]:
    return [
        (piece.type_id, reduce(Survey.joined, (_survey(keys, flat_id) for flat_id, keys in batches)))
        for piece in block.pieces
        for batches in [read_piece(piece, plan.batch_rows(KEY_BYTES))]
    ]


def _is_counted(column: Column) -> bool:
    return all(isinstance(chunk, CountedKeys) for chunk in column.chunks) and not is_bytes(column.arrow_type)


def survey_nodes(job: Job, plan: Plan, ntypes: Sequence[str], columns: Sequence[Column]) -> list[NodeKeys]:
    columns = [Column(get_storage_type(column.arrow_type), column.chunks) for column in columns]
    offsets = offsets_of([column.num_rows for column in columns]).tolist()
    unknown = {t: column.chunks for t, column in enumerate(columns) if not _is_counted(column)}
    surveys: dict[int, Survey] = {}
    for found in job.map("read node IDs", partial(_survey_block, plan), even_blocks(plan, unknown, KEY_BYTES), plan):
        for t, survey in found:
            surveys[t] = surveys[t].joined(survey) if t in surveys else survey
    return [
        NodeKeys(
            ntype, column, range(*offsets[t : t + 2]), surveys.get(t, Survey(column.num_rows, 0, column.num_rows - 1))
        )
        for t, (ntype, column) in enumerate(zip(ntypes, columns, strict=True))
    ]


def distances(keys: Any, least: int) -> np.ndarray:
    """From `least` to each integer key. Those below it wrap round to huge numbers."""
    return to_numpy(keys).view(np.uint64) - np.uint64(least % 2**64)
