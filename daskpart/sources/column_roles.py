"""The rule that assigns roles to the columns of a table, whatever its format.

Options take precedence, then the names of the node types, then the usual column names. Position decides only if no
name, data type or value contradicts it. Otherwise an `InputError` lists the readings, each with its options.

Names and data types are checked when a table is opened. Values are checked by the `validate_` methods of `EdgeRoles`,
which the caller invokes once it has read them.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from daskpart.errors import InputError, flag
from daskpart.graph.masks import normalize_name
from daskpart.graph.types import DEFAULT_NTYPE
from daskpart.sources import key_names
from daskpart.sources.ambiguity import report_ambiguity
from daskpart.sources.key_names import are_counterparts, find, parse_name
from daskpart.sources.options import COLUMN_OPTIONS, NONE, TableOptions
from daskpart.sources.pandas_index import data_names, named_indexes
from daskpart.sources.raw_ids.keys import can_be_key
from daskpart.sources.tables.keys import Keys
from daskpart.sources.text.layout import is_number
from daskpart.storage.arrow import plain_type

_MAX_CANDIDATES = 32  # Bounds the search for pairs of columns in a wide table.
_MIN_SELF_LOOPS = 5  # If chance would give this many, having none is evidence of one ID space.
_MIN_RATED_NODES = 20  # Below this, unequal numbers of sources and destinations are no evidence of two ID spaces.
_RATING = re.compile(r"[1-5](\.0)?|[0-4]\.5")
_ISO_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\d:\d\d.*)?")

# The first non-null values of some columns. Each column is all `int` or all `str`.
Sample = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class TableContext:
    """What a table's position in its source says about it."""

    endpoint_types: tuple[str, str] | None = None  # The declared node types of an edge table.
    may_split: bool = False  # The table has no declared relation, so a column may provide the relations.
    is_toml_entry: bool = False  # Errors name TOML keys instead of flags.
    shares_options: bool = False  # The column options also apply to other tables.

    def format_options(self, **options: str | int) -> str:
        if self.is_toml_entry:
            return ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in options.items())
        return " ".join(f"{flag(name)} {shlex.quote(str(value))}" for name, value in options.items())

    def build_error(self, table_name: str, cause: str, readings: Mapping[str, str]) -> InputError:
        """`readings` maps the options that select each reading to its description."""
        return InputError(
            f"{table_name}: {cause}. It may be read with {', or with '.join(readings.values())}. "
            f"Select the reading with {' or '.join(readings)}."
            + " To set columns for this table alone, describe the graph in a TOML file."
            * self.shares_options
        )


class EndpointOverlap(NamedTuple):
    """Counts of distinct IDs in the two endpoint columns, and of the rows."""

    source_count: int
    destination_count: int
    shared_count: int
    has_self_loop: bool
    edge_count: int


class TwoSpaceEvidence(IntEnum):
    """How strongly the names of the endpoint columns indicate two ID spaces."""

    NONE = 0  # `src, dst`; `user_id, friend_id`; no names.
    WEAK = 1  # Two different unknown words; no names, but ratings.
    MODERATE = 2  # `user, wine`; `chef_id, dish_id`: at least one names nodes, but not both are known kinds.
    STRONG = 3  # `user, item`.


def is_edge_header(options: TableOptions, cells: list[str]) -> bool:
    is_usual = find(cells, key_names.SOURCE) is not None and find(cells, key_names.DESTINATION) is not None
    return is_usual or key_names.is_triple(cells) or _contains_selected_column(options, cells)


def is_node_header(options: TableOptions, ntype: str, cells: list[str]) -> bool:
    id_names = (*key_names.NODE_ID, *_get_typed_id_names(ntype))
    return find(cells, id_names) is not None or _contains_selected_column(options, cells)


def _contains_selected_column(options: TableOptions, cells: list[str]) -> bool:
    selected_names = map(str, options.given(COLUMN_OPTIONS).values())
    return any(name in cells for name in selected_names if not name.isdigit() and name != NONE)


def _get_typed_id_names(ntype: str) -> tuple[str, ...]:
    name = normalize_name(ntype)
    return () if ntype == DEFAULT_NTYPE else (f"{name}id", f"{key_names.to_singular(name)}id")


def _resolve_option(table_name: str, names: Sequence[str], options: TableOptions, option: str) -> str | None:
    """Return the column that `option` selects by name or by position."""
    value = getattr(options, option)
    if value is None or value in names:
        return value
    if value == NONE and option in ("id_column", "relation_column"):
        return None
    if str(value).isdecimal() and int(value) < len(names):
        return names[int(value)]
    raise InputError(f"{flag(option)} is {value!r}, but {table_name} has the columns {list(names)}.")


def find_type_columns(names: Sequence[str], ntype: str) -> list[str]:
    """Return the columns that are named after `ntype`. Only the best matches count: `user_id` before `user`."""
    type_words = "".join(key_names.split_words(ntype))

    def get_rank(name: str) -> int | None:
        parsed = parse_name(name)
        if "".join(parsed.stem) == type_words or normalize_name(name) in (normalize_name(ntype), f"{type_words}id"):
            return 0 if parsed.has_id_word else 1
        return 2 if parsed.noun == type_words else None

    ranks = {name: rank for name in names if (rank := get_rank(name)) is not None}
    has_name = ntype != DEFAULT_NTYPE and len(type_words) > 0
    return [name for name, rank in ranks.items() if has_name and rank == min(ranks.values())]


def select_node_keys(table_name: str, schema: Any, ntype: str, options: TableOptions, context: TableContext) -> Keys:
    def build_error(cause: str, *columns: str) -> InputError:
        readings = {context.format_options(id_column=name): f"the node IDs in {name!r}" for name in columns}
        return context.build_error(table_name, cause, readings)

    names = data_names(schema)
    if options.id_column is not None:
        name = _resolve_option(table_name, schema.names, options, "id_column")
        return Keys(() if name is None else (name,))
    typed_name, usual_name = find(names, _get_typed_id_names(ntype)), find(names, key_names.NODE_ID)
    if typed_name and usual_name and typed_name != usual_name:
        report_ambiguity(build_error("two columns are named like the node ID", typed_name, usual_name))
    if name := usual_name or typed_name:
        return Keys((name,))
    unnamed = [name for name in schema.names if name not in names]
    # Labels in an unnamed index are IDs. Numbers there are as often what filtering left, unless it comes first.
    labels = [name for name in unnamed if plain_type(schema.field(name).type) == pa.string()]
    indexes = [*named_indexes(schema), *labels]
    first = next((name for name in (*indexes, *names[:1], *unnamed) if can_be_key(schema.field(name).type)), None)
    if first is not None and (first in indexes or first in find_type_columns([first], ntype)):
        return Keys((first,), are_guessed=True)
    candidates = [name for name in names[:_MAX_CANDIDATES] if name != first and can_be_key(schema.field(name).type)]
    references = [name for name in candidates if parse_name(name).has_id_word and parse_name(name).is_reference]
    alternatives = find_type_columns(candidates, ntype) or references
    if first is not None and alternatives and parse_name(first).is_attribute:
        report_ambiguity(build_error(f"the first column, {first!r}, is not named like an ID", alternatives[0], first))
    return Keys(() if first is None else (first,), are_guessed=True)


@dataclass(frozen=True)
class EdgeRoles:
    """The roles of an edge table's columns, and the evidence against them that only its values can provide."""

    table_name: str
    context: TableContext
    names: tuple[str, ...]  # The schema's, in order.
    keys: Keys
    positional_columns: tuple[str, ...] = ()  # The endpoint columns that position selected.
    other_columns: tuple[str, ...] = ()  # The remaining columns whose data type can hold IDs.
    may_be_period: bool = False  # The endpoints are called `from` and `to`, and no option selected them.
    # From a file name such as `user__buys__item.csv`, or a comment such as `# user item`.
    suggested_types: tuple[str, str] | None = None
    has_ratings: bool = False  # The unnamed columns after the endpoints hold ratings and times, as in MovieLens.

    def get_option_value(self, name: str) -> str | int:
        return self.names.index(name) if parse_name(name).is_placeholder and not name.isdecimal() else name

    def build_endpoint_error(self, cause: str, *pairs: Sequence[str]) -> InputError:
        readings = {
            self.context.format_options(
                src_column=self.get_option_value(source), dst_column=self.get_option_value(destination)
            ): f"edges from {source!r} to {destination!r}"
            for source, destination in pairs
        }
        return self.context.build_error(self.table_name, cause, readings)

    def build_triple_error(self, cause: str) -> InputError:
        (first, second), third = self.keys.ids, self.other_columns[0]
        if not self.context.may_split or self.keys.relation is not None:
            return self.build_endpoint_error(cause, (first, third), (first, second))
        value, format_options = self.get_option_value(second), self.context.format_options
        readings = {
            format_options(relation_column=value): f"edges from {first!r} to {third!r} and relations in {second!r}",
            format_options(dst_column=value): f"edges from {first!r} to {second!r}",
        }
        return self.context.build_error(self.table_name, cause, readings)

    @property
    def sampled_columns(self) -> tuple[str, ...]:
        """The columns whose first values `validate_sample` needs. Empty if the names are conclusive."""
        is_open = self.positional_columns or self.may_be_period
        return (*self.keys.ids, *self.other_columns) if is_open and self.other_columns else ()

    @property
    def _has_open_order(self) -> bool:
        """Whether position selected both endpoints, their names do not confirm it, and a third column follows."""
        return len(self.positional_columns) == 2 and bool(self.other_columns) and not _is_pair(self.keys.ids)

    def is_triple_sample(self, sample: Sample) -> bool:
        """Return whether the first three columns hold (head, relation, tail), with the relations as words."""
        if not self._has_open_order or parse_name(self.keys.ids[1]).is_reference:
            return False
        first, second, third = (set(map(str, sample[name])) for name in self.sampled_columns[:3])
        if (
            not (second and third)
            or _are_numbers(second)
            or not first.isdisjoint(second)
            or not second.isdisjoint(third)
        ):
            return False
        if _are_numbers(third) and not _are_numbers(first):
            return False
        if len(second) <= len(third) and not first.isdisjoint(third):
            return True
        if not parse_name(self.keys.ids[1]).is_placeholder:
            return False
        if 2 * len(second) <= min(len(first), len(third)):
            return True
        if len(third) < len(second) and first.isdisjoint(third):
            return False
        report_ambiguity(self.build_triple_error("the second column may hold relations or destinations"))
        return False

    def validate_sample(self, sample: Sample) -> None:
        """Raise `InputError` if the first values of `sampled_columns` contradict the roles."""
        if not self.sampled_columns:
            return
        times = [name for name in self.sampled_columns if _are_times(name, sample[name])]
        sources, destinations = (sample[name] for name in self.keys.ids)
        are_both_times = set(self.keys.ids) <= set(times) and _are_integers(sources, destinations)
        if are_both_times and any(start > end for start, end in zip(sources, destinations, strict=False)):
            times = []  # Not periods, but IDs with as many digits as a Unix time, such as phone numbers.
        others = [name for name in self.sampled_columns if name not in times]
        for name in self.positional_columns or self.keys.ids:
            if name in times and len(others) >= 2:
                report_ambiguity(self.build_endpoint_error(f"column {name!r} holds times", others[:2], self.keys.ids))
        if self.is_triple_sample(sample):
            report_ambiguity(
                self.build_triple_error(f"column {self.keys.ids[1]!r} has few values, which the others do not share")
            )
        if self._has_open_order and self._is_row_key(sample):
            cause = f"column {self.keys.ids[0]!r} may be a row key or a time, since the next two look like endpoints"
            report_ambiguity(self.build_endpoint_error(cause, self.sampled_columns[1:3], self.keys.ids))

    def _is_row_key(self, sample: Sample) -> bool:
        names = [parse_name(name) for name in self.sampled_columns[:3]]
        first, second, third = (sample[name] for name in self.sampled_columns[:3])
        if len(first) < 3 or not second or not third or names[2].is_attribute:
            return False
        is_unique = len(set(first)) == len(first)
        if names[0].is_reference and names[1].is_reference:
            return is_unique and names[2].is_reference and names[0].entity is None
        shared_count = len(set(first) & set(second))
        is_separate = 4 * shared_count < min(len(set(first)), len(set(second)))
        if is_separate and 2 * len(set(second) & set(third)) >= len({*second, *third}):
            return True
        # In a large graph the first rows share few IDs, but a row counter is evidence enough.
        if len(first) < 20 or not is_unique or not _are_integers(first, second, third):
            return False
        is_counter = all(following == value + 1 for value, following in pairwise(first))
        are_alike = max(second) <= 2 * max(third) <= 4 * max(second) and len(set(second)) <= 2 * len(set(third))
        return is_counter and are_alike and (is_separate or len(set(second)) < len(second))

    def may_be_integer_triples(self, sample: Sample) -> bool:
        """Return whether the second column repeats like relation IDs. If so, call `validate_maxima`."""
        if not self._has_open_order or parse_name(self.keys.ids[1]).is_reference:
            return False
        first, second, third = (sample[name] for name in self.sampled_columns[:3])
        third_name = self.other_columns[0]
        if not _are_integers(first, second, third) or parse_name(third_name).is_attribute or _are_times("", third):
            return False
        return len(second) >= 4 and len(set(second)) < min(len(set(third)), len(second))

    def validate_maxima(self, sample: Sample, maxima: Sequence[int]) -> None:
        """`maxima` are those of the first three `sampled_columns` over all rows, since a sorted sample is biased."""
        first, second, third = (set(sample[name]) for name in self.sampled_columns[:3])
        is_narrow = 2 * maxima[1] <= min(maxima[0], maxima[2])
        is_separate = first.isdisjoint(second) and 2 * len(first & third) >= max(len(first), len(third))
        if is_narrow or is_separate:
            report_ambiguity(
                self.build_triple_error(
                    f"column {self.keys.ids[1]!r} may hold relations, since its range differs from its neighbors'"
                )
            )

    @property
    def two_space_evidence(self) -> TwoSpaceEvidence:
        source, destination = names = [parse_name(name) for name in self.keys.ids]
        if self.context.endpoint_types is not None:
            return TwoSpaceEvidence.NONE
        if self.suggested_types is not None and self.suggested_types[0] != self.suggested_types[1]:
            return TwoSpaceEvidence.STRONG
        if self.has_ratings:
            return TwoSpaceEvidence.WEAK
        if source.is_placeholder or destination.is_placeholder or are_counterparts(source, destination):
            return TwoSpaceEvidence.NONE
        if source.is_attribute and source.noun == destination.noun:  # `from_cluster, to_cluster`
            return TwoSpaceEvidence.NONE
        if not (source.stem and destination.stem):
            return TwoSpaceEvidence.WEAK
        if all(name.entity for name in names):
            return TwoSpaceEvidence.STRONG
        return TwoSpaceEvidence.MODERATE if any(name.is_reference for name in names) else TwoSpaceEvidence.WEAK

    def _is_one_space(self, overlap: EndpointOverlap) -> bool:
        """Return whether the values outweigh the evidence. Two independent counters coincide in some rows."""
        min_count, max_count = sorted((overlap.source_count, overlap.destination_count))
        if self.two_space_evidence == TwoSpaceEvidence.STRONG:
            return False
        if self.has_ratings:
            return not overlap.has_self_loop or 4 * max_count < 5 * min_count or max_count < _MIN_RATED_NODES
        expected_self_loops = overlap.edge_count * overlap.shared_count / (min_count * max_count)
        is_significant = self.two_space_evidence == TwoSpaceEvidence.WEAK or expected_self_loops >= _MIN_SELF_LOOPS
        return is_significant and not overlap.has_self_loop and 2 * overlap.shared_count >= max_count

    def validate_overlap(self, overlap: EndpointOverlap) -> None:
        """Raise `InputError` if one ID space would merge nodes that may be distinct. Disjoint IDs merge nothing."""
        if not overlap.shared_count or self._is_one_space(overlap):
            return
        source, destination = self.keys.ids
        stems = tuple("_".join(parse_name(name).stem) or name for name in self.keys.ids)
        types = self.suggested_types or (("user", "item") if self.has_ratings else stems)
        readings = {
            self.context.format_options(src_type=types[0], dst_type=types[1]): "two node types",
            self.context.format_options(src_type=DEFAULT_NTYPE, dst_type=DEFAULT_NTYPE): "one ID space",
        }
        evidence = "the ratings" if self.has_ratings else "the names"
        cause = f"some IDs occur in both {source!r} and {destination!r}, but {evidence} suggest two kinds of node"
        report_ambiguity(self.context.build_error(self.table_name, cause, readings))


def _are_numbers(values: set[str]) -> bool:
    return all(map(is_number, values))


def _are_integers(*columns: Sequence[Any]) -> bool:
    return all(values and isinstance(values[0], int) for values in columns)


def are_ratings_and_times(ratings: set[str], times: set[str]) -> bool:
    is_unix_time = all(re.fullmatch(r"\d{9,10}", time) for time in times)
    return is_unix_time and len(ratings) > 2 and all(map(_RATING.fullmatch, ratings))


def _parse_caption_types(caption: Sequence[str]) -> tuple[str, str] | None:
    """Return the node types that the first two cells of a comment or title name, if they are known kinds."""
    if len(caption) < 2:
        return None
    source, destination = (parse_name(cell) for cell in caption[:2])
    if source.entity and destination.entity and not are_counterparts(source, destination):
        return source.entity, destination.entity
    return None


def _are_times(name: str, values: Sequence[Any]) -> bool:
    """ISO 8601 times, or Unix times from 2001 to 2033 in any unit. The name of an ID column outweighs the latter."""
    if values and all(_ISO_TIME.fullmatch(str(value)) for value in values):
        return True
    is_unix_time = all(re.fullmatch(r"1\d{9}((\d{3}){1,3}|\.\d+)?", str(value)) for value in values)
    return bool(values) and is_unix_time and not parse_name(name).is_reference


class _EdgeSelector:
    """Selects the endpoint columns from names and data types."""

    def __init__(self, roles: EdgeRoles, schema: Any, columns: list[str], partition_columns: Sequence[str]) -> None:
        """`columns` are those that no option and no relation has taken."""
        self._roles, self._schema, self._columns = roles, schema, columns
        self._partition_columns = [name for name in partition_columns if name in columns]
        self._id_columns = [name for name in columns if can_be_key(schema.field(name).type)]
        # The columns that neither their data type nor their name excludes.
        self._candidates = [
            name
            for name in self._id_columns[:_MAX_CANDIDATES]
            if not parse_name(name).is_attribute and normalize_name(name) not in key_names.EDGE_ID
        ]

    def select(self, source: str | None, destination: str | None) -> EdgeRoles:
        """`source` and `destination` are the columns that options selected."""
        if source is not None and destination is not None:
            return self._build_roles((source, destination))
        has_option = source is not None or destination is not None
        typed_pair = self._find_by_type(source, destination)
        if typed_pair[0] is not None and typed_pair[1] is not None:
            return self._build_roles((typed_pair[0], typed_pair[1]))
        if (pair := self._find_by_usual_names(source, destination)) is not None:
            self._validate_usual_pair(pair, typed_pair)
            roles = self._build_roles(pair)
            may_be_period = not has_option and {*map(normalize_name, pair)} == {"from", "to"}
            return replace(roles, may_be_period=may_be_period)
        return self._select_by_position(*typed_pair)

    def _build_roles(self, pair: Sequence[str], positional_columns: Sequence[str] = ()) -> EdgeRoles:
        others = [name for name in self._id_columns if name not in (*pair, *self._partition_columns)]
        return replace(
            self._roles,
            keys=self._roles.keys._replace(ids=tuple(pair), are_guessed=bool(positional_columns)),
            positional_columns=tuple(positional_columns),
            other_columns=tuple(name for name in others if normalize_name(name) not in key_names.EDGE_ID)[:2],
        )

    def _find_by_type(self, source: str | None, destination: str | None) -> tuple[str | None, str | None]:
        types = self._roles.context.endpoint_types
        if types is None or types[0] == types[1]:
            return source, destination
        matches = [find_type_columns(self._id_columns, ntype) for ntype in types]
        if matches[0] == matches[1]:  # The type names differ only in digits or punctuation.
            return source, destination
        for index, columns in enumerate(matches):
            directed = [name for name in columns if parse_name(name).direction == index]
            matches[index] = directed if len(directed) == 1 else columns
        source_match, destination_match = (columns[0] if len(columns) == 1 else None for columns in matches)
        return source or source_match, destination or destination_match

    def _find_by_usual_names(self, source: str | None, destination: str | None) -> tuple[str, str] | None:
        if source is None and destination is None:
            by_spelling = key_names.index_by_spelling(self._columns)
            for source_name, destination_name in key_names.ENDPOINT_PAIRS:
                if source_name in by_spelling and destination_name in by_spelling:
                    return by_spelling[source_name], by_spelling[destination_name]
        source = source or find(self._columns, key_names.SOURCE)
        destination = destination or find(self._columns, key_names.DESTINATION)
        return None if source is None or destination is None else (source, destination)

    def _validate_usual_pair(self, pair: tuple[str, str], typed_pair: tuple[str | None, str | None]) -> None:
        """A name such as `from` or `target` does not override the ID columns that precede it."""
        named_columns = [name for name in pair if name in self._columns]
        polysemous = [name for name in named_columns if normalize_name(name) in key_names.POLYSEMOUS]
        if not polysemous:
            return
        position = max(map(self._columns.index, polysemous))
        preceding = [name for name in self._candidates if name not in pair and self._columns.index(name) < position]
        if {*map(normalize_name, pair)} != {"from", "to"} and not _is_pair(preceding[:2]):
            preceding = [name for name in preceding if parse_name(name).is_reference]
        if len(preceding) >= len(named_columns):
            remaining = (name for name in preceding if name not in typed_pair)
            alternative = [name or next(remaining) for name in typed_pair]
            report_ambiguity(
                self._roles.build_endpoint_error("two pairs of columns may be the endpoints", alternative, pair)
            )

    def _order_columns(self, missing_count: int) -> list[str]:
        """Return the columns in the order in which position takes them. pandas stores its index last."""
        columns = [name for name in self._columns if normalize_name(name) not in key_names.EDGE_ID]
        columns = columns if len(columns) >= missing_count else self._columns
        index = [name for name in named_indexes(self._schema) if name in columns]
        others = [name for name in columns if name not in index]
        if len(index) == 1 and len(others) >= missing_count == 2:
            cause = f"its index {index[0]!r} may hold the sources or label the edges"
            raise self._roles.build_endpoint_error(cause, (index[0], others[0]), others[:2])
        return index + others

    def _select_by_position(self, source: str | None, destination: str | None) -> EdgeRoles:
        """`source` and `destination` are the columns that options or type names selected; at most one is set."""
        missing_count = (source, destination).count(None)
        if missing_count == 2 and (pair := self._find_qualified_pair()) is not None:
            return self._build_roles(pair)
        ordered = [name for name in self._order_columns(missing_count) if name not in (source, destination)]
        positional = ordered[:missing_count]
        if len(positional) < missing_count:
            raise InputError(
                f"{self._roles.table_name} has the columns {data_names(self._schema)}, but edges need one for the "
                "source and another for the destination. Check the file, or its --separator."
            )
        remaining = iter(_orient_pair(positional) if missing_count == 2 else positional)
        selected = [name or next(remaining) for name in (source, destination)]
        if (cause := self._find_contradiction(positional)) is not None:
            others = [name for name in self._candidates if name not in (source, destination)]
            alternatives: list[Sequence[str]] = [
                [name or other for name in (source, destination)] for other in others[:2]
            ]
            alternatives = self._list_alternatives(positional) if missing_count == 2 else alternatives
            report_ambiguity(self._roles.build_endpoint_error(cause, *alternatives, selected))
        return self._build_roles(selected, positional)

    def _find_qualified_pair(self) -> Sequence[str] | None:
        """Return the only pair like `from_user, to_user`, unless the first two columns are plausible endpoints too."""
        pairs = [pair for pair in combinations(self._candidates, 2) if self._is_qualified_pair(pair)]
        first_two = [name for name in self._columns if normalize_name(name) not in key_names.EDGE_ID][:2]
        if len(pairs) == 1 and not set(first_two) <= set(self._candidates) - set(pairs[0]):
            return _orient_pair(pairs[0])
        return None

    def _is_qualified_pair(self, pair: Sequence[str]) -> bool:
        first, second = map(parse_name, pair)
        is_directed = {first.direction, second.direction} == {0, 1} and first.stem == second.stem
        is_period = not first.stem and not first.has_id_word and "end" in map(normalize_name, pair)
        types = self._roles.context.endpoint_types
        if types is not None and types[0] == types[1] and list(pair) == find_type_columns(self._candidates, types[0]):
            return not _is_pair(self._candidates[:2]) or list(pair) == self._candidates[:2]
        return is_directed and first.is_reference and second.is_reference and not is_period

    def _find_named_pairs(self, positional: Sequence[str]) -> list[Sequence[str]]:
        """Return the pairs of counterparts. Those of unknown words, such as `x, y`, must include a first column."""
        return [
            _orient_pair(pair)
            for pair in combinations(self._candidates, 2)
            if _is_pair(pair)
            and set(pair) != set(positional)
            and (
                all(parse_name(name).is_reference for name in pair)
                or {parse_name(name).direction for name in pair} == {0, 1}
                or not set(pair).isdisjoint(positional)
            )
        ]

    def _list_alternatives(self, positional: Sequence[str]) -> list[Sequence[str]]:
        references = [name for name in self._id_columns if parse_name(name).is_reference]
        # The last two of three ID columns, or the only two.
        by_name = [references[:3][-2:]] if len(references) >= 2 else []
        unexcluded = [self._candidates[:2]] if len(self._candidates) >= 2 else []
        pairs = [*self._find_named_pairs(positional), *by_name, *unexcluded]
        alternative = next((pair for pair in pairs if set(pair) != set(positional)), positional)
        is_unordered = not set(alternative).isdisjoint(self._partition_columns)
        return [alternative[::-1], alternative] if is_unordered else [alternative]

    def _find_contradiction(self, positional: Sequence[str]) -> str | None:
        """Return the evidence against reading the `positional` columns as endpoints, if there is any."""
        names = [parse_name(name) for name in positional]
        later = [name for name in self._candidates if name not in positional]
        later_references = [name for name in later if parse_name(name).is_reference]
        # `origin_port, destination_port` names one kind of node twice, although a port is often an attribute.
        is_one_kind = len(names) == 2 and names[0].noun == names[1].noun and not names[0].is_time and len(later) < 2
        has_one_reading = len(self._schema) == 2 or (is_one_kind and not later_references)
        for name in positional:
            if parse_name(name).is_attribute and not has_one_reading:
                return f"column {name!r} is not named like an endpoint"
            if name not in self._id_columns and len(self._id_columns) >= len(positional):
                return f"column {name!r} is {self._schema.field(name).type}, but IDs are integers or strings"
        if len(positional) == 1:
            is_plausible = not later_references or (names[0].is_reference and not names[0].is_event)
            return None if is_plausible else f"column {later_references[0]!r} may be an endpoint"
        are_references = all(name.is_reference for name in names)
        for name in self._partition_columns:
            is_suspect = name in later_references or (name in later and not (are_references or names[0].is_placeholder))
            if name in positional or (is_suspect and not _is_pair(positional)):
                return f"column {name!r} comes from the Hive directories, so its position is unknown"
        if _is_pair(positional):
            return None
        if _are_one_node(positional) or (later and names[0].direction == names[1].direction is not None):
            return f"columns {positional[0]!r} and {positional[1]!r} may describe the same node"
        for pair in self._find_named_pairs(positional):
            is_directed = {parse_name(name).direction for name in pair} == {0, 1}
            if not are_references or is_directed or set(pair) == {positional[1], later[0]}:
                return f"columns {pair[0]!r} and {pair[1]!r} are named like endpoints"
        if later_references and names[1].is_reference and (names[0].is_event or not names[0].is_reference):
            return f"column {positional[0]!r} may be a row key"
        if len(later_references) >= 2 and not are_references:
            return f"columns {later_references[0]!r} and {later_references[1]!r} are named like endpoints"
        has_skipped_id = normalize_name(self._columns[0]) == "id" and self._columns[0] not in positional
        if has_skipped_id and names[0].is_reference and not names[1].is_reference:
            return f"column {self._columns[0]!r} may be a row key or an endpoint"
        return None


def _is_pair(columns: Sequence[str]) -> bool:
    """Return whether the names of two columns identify them as the two endpoints."""
    if len(columns) != 2 or _are_one_node(columns):
        return False
    first, second = map(parse_name, columns)
    return are_counterparts(first, second) and (first.is_reference == second.is_reference or not first.stem)


def _are_one_node(columns: Sequence[str]) -> bool:
    """Return whether two columns identify the same node in different ways, as `user_id` and `user_name` do."""
    first, second = map(parse_name, columns)
    return (
        (first.stem, first.direction) == (second.stem, second.direction)
        and first.identifier != second.identifier
        and not (first.is_placeholder or second.is_placeholder)
    )


def _get_direction(name: str) -> int | None:
    usual = [
        direction for direction, names in enumerate((key_names.SOURCE, key_names.DESTINATION)) if find([name], names)
    ]
    return usual[0] if usual else parse_name(name).direction


def _orient_pair(pair: Sequence[str]) -> Sequence[str]:
    """Return the two columns as (source, destination): in their order, unless a name such as `to_user` reverses it."""
    first, second = map(_get_direction, pair)
    return pair[::-1] if first != second and (first == 1 or second == 0) else pair


def select_edge_roles(
    table_name: str,
    schema: Any,
    options: TableOptions,
    context: TableContext,
    partition_columns: Sequence[str] = (),
    text_sample: Sample | None = None,
    caption: Sequence[str] = (),
) -> EdgeRoles:
    """Return the roles of an edge table's columns.

    `text_sample` has every column of a text table's first rows, and `caption` is its `TextFile.caption`.
    """
    source, destination, relation = selected = [
        _resolve_option(table_name, schema.names, options, f"{role}_column") for role in ("src", "dst", "relation")
    ]
    if len(set(selected) - {None}) + selected.count(None) < 3:
        raise InputError(
            f"{table_name}: the column options select one column twice, but edges need one for the source and "
            f"another for the destination. Its columns are {data_names(schema)}."
        )
    columns = [name for name in data_names(schema) if name not in selected]
    may_find_relation = context.may_split and options.relation_column is None
    if may_find_relation and len(columns) + bool(source) + bool(destination) > 2:
        relation = find(columns, key_names.RELATION)
    if not (source or destination or relation) and key_names.is_triple(columns):
        source, destination, relation = columns[0], columns[2], columns[1] if may_find_relation else None
    columns = [name for name in columns if name not in (source, destination, relation)]
    types = key_names.parse_endpoint_types(table_name.rpartition("/")[2]) or _parse_caption_types(caption)
    roles = EdgeRoles(table_name, context, tuple(schema.names), Keys((), relation), suggested_types=types)
    roles = _EdgeSelector(roles, schema, columns, partition_columns).select(source, destination)
    if text_sample is None:
        return roles
    has_no_names = all(parse_name(name).is_placeholder for name in roles.keys.ids)
    if may_find_relation and has_no_names and roles.is_triple_sample(text_sample):
        options = replace(options, relation_column=roles.keys.ids[1])
        return select_edge_roles(table_name, schema, options, context, partition_columns, text_sample)
    roles.validate_sample(text_sample)
    if roles.two_space_evidence == TwoSpaceEvidence.STRONG:
        sources, destinations = (set(text_sample.get(name, ())) for name in roles.keys.ids)
        shared_count = len(sources & destinations)
        roles.validate_overlap(EndpointOverlap(len(sources), len(destinations), shared_count, False, 0))
    return roles
