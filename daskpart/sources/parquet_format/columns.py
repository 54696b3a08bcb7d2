"""What a footer and the page headers say about each top-level column."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import pyarrow as pa

from daskpart.sources.parquet_format.pages import PageMemory
from daskpart.storage.arrow import is_bytes, is_list, plain_type

# An open leaf holds a page as stored, the same decompressed, and a dictionary; writers aim at 1 MiB for each.
LEAF_BYTES = 4 << 20
_OFFSET_BYTES, _LEVEL_BYTES = 8, 4


class Leaf(NamedTuple):
    """One of Parquet's own columns. Its names for them are ambiguous where ours have dots."""

    column_index: int
    value_bytes: int  # Decoded, without the content of a byte array.
    values_per_row: int | None  # None if the size of a row depends on the data.
    is_int96: bool


class ColumnLayout(NamedTuple):
    leaves: tuple[Leaf, ...]
    reader_bytes: int = 0  # What Arrow holds to decode the column, in the row group where that is greatest.
    page_bytes: int = 0  # The largest page whose header was read.
    stored_bytes: int = 0  # Of all pages, uncompressed.

    @property
    def has_variable_rows(self) -> bool:
        return any(leaf.values_per_row is None for leaf in self.leaves)


def _list_leaf_sizes(arrow_type: Any, values_per_row: int | None = 1) -> Iterator[tuple[int, int | None]]:
    if isinstance(arrow_type, pa.BaseExtensionType):
        yield from _list_leaf_sizes(arrow_type.storage_type, values_per_row)
    elif pa.types.is_fixed_size_list(arrow_type):
        yield from _list_leaf_sizes(arrow_type.value_type, values_per_row and values_per_row * arrow_type.list_size)
    elif is_list(arrow_type) or pa.types.is_map(arrow_type):
        yield from _list_leaf_sizes(arrow_type.field(0).type, None)
    elif pa.types.is_struct(arrow_type):
        for field in arrow_type:
            yield from _list_leaf_sizes(field.type, values_per_row)
    elif is_bytes(value_type := plain_type(arrow_type)):
        yield _OFFSET_BYTES, None
    else:
        yield max(_LEVEL_BYTES, 0 if value_type == pa.null() else value_type.bit_width // 8), values_per_row


def describe_columns(schema: Any, parquet_schema: Any) -> dict[str, ColumnLayout]:
    """Return each column's layout, before any row group is counted."""
    layouts, leaf_count = {}, 0
    for field in schema:
        leaves = tuple(
            Leaf(index, *sizes, parquet_schema.column(index).physical_type == "INT96")
            for index, sizes in enumerate(_list_leaf_sizes(field.type), leaf_count)
        )
        layouts[field.name], leaf_count = ColumnLayout(leaves), leaf_count + len(leaves)
    return layouts


def add_row_groups(
    layout: ColumnLayout, groups: Sequence[Any], measure_pages: Callable[[list[Any]], list[PageMemory]]
) -> ColumnLayout:
    """Return `layout` updated for `groups`. `measure_pages` takes a list of ColumnChunkMetaData."""
    columns = [group.column(leaf.column_index) for group in groups for leaf in layout.leaves]
    memories = measure_pages(columns)
    leaf_bytes = (
        max(memory.decoder_bytes, min(LEAF_BYTES, 4 * max(column.total_uncompressed_size, 4 * column.num_values)))
        for column, memory in zip(columns, memories, strict=True)
    )
    return ColumnLayout(
        layout.leaves,
        max([layout.reader_bytes, *map(sum, batched(leaf_bytes, max(1, len(layout.leaves)), strict=True))]),
        max([layout.page_bytes, *(memory.page_bytes for memory in memories)]),
        layout.stored_bytes + sum(column.total_uncompressed_size for column in columns),
    )
