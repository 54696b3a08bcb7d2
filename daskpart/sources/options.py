"""The options that say how to read a source. The manifest keeps them, so that `verify` reads it alike."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from daskpart.errors import InputError, flag
from daskpart.limits import check_integer
from daskpart.storage import files

NONE = "none"  # As a column, a comment mark or a quote: there is none, whatever it looks like.
COLUMN_OPTIONS = ("id_column", "src_column", "dst_column", "relation_column")
TYPE_OPTIONS = ("src_type", "dst_type")
TEXT_OPTIONS = ("header", "separator", "comment", "quote", "skip_lines", "skip_footer")
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class TableOptions:
    """What one table leaves open. None means: tell from the table."""

    id_column: str | int | None = None
    src_column: str | int | None = None
    dst_column: str | int | None = None
    relation_column: str | int | None = None
    header: bool | None = None
    separator: str | None = None
    comment: str | None = None
    quote: str | None = None
    skip_lines: int | None = None
    skip_footer: int | None = None

    def __post_init__(self) -> None:
        for name in COLUMN_OPTIONS:
            if isinstance(value := getattr(self, name), Integral):
                object.__setattr__(self, name, check_integer(flag(name), value, 0))
            elif not isinstance(value, str | None):
                raise InputError(f"{flag(name)} must be a name or a position, not {value!r}.")
        if not isinstance(self.header, bool | None):
            raise InputError(f"header must be true or false, not {self.header!r}.")
        for name, line_count in self.given(("skip_lines", "skip_footer")).items():
            object.__setattr__(self, name, check_integer(flag(name), line_count, 0))
        if self.comment not in (None, NONE) and not (isinstance(self.comment, str) and self.comment.isascii()):
            raise InputError(f"--comment must be the characters that start a comment, or {NONE}.")
        if self.quote not in (None, '"', NONE):
            raise InputError(f"--quote must be '\"' or {NONE}, not {self.quote!r}.")
        mark = self.separator_mark
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--separator must be one character or one of {', '.join(SEPARATORS)}, not {mark!r}.")

    @property
    def separator_mark(self) -> str | None:
        names = {**SEPARATORS, "\\t": "\t"}
        return None if self.separator is None else names.get(str(self.separator), str(self.separator))

    def given(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True, eq=False)
class InMemory:
    """A caller's own table or array. It compares by identity, and the manifest cannot keep it."""

    data: Any


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _held(value: Any) -> Any:
    if value is None or isinstance(value, InMemory):
        return value
    return files.resolve(value) if is_path(value) else InMemory(value)


def unwrapped(value: Any) -> Any:
    return value.data if isinstance(value, InMemory) else value


@dataclass(frozen=True)
class SourceOptions(TableOptions):
    src_type: str | None = None
    dst_type: str | None = None
    node_table: Any = None
    num_nodes: int | None = None
    add_reverse: bool = False
    drop_dangling: bool = False
    fill_null: Mapping[str, Any] = field(default_factory=dict)
    # {type: {name: array or .npy path}}, with a row for each input ID. A graph of one type may leave the type out.
    node_features: Mapping[Any, Any] = field(default_factory=dict)
    edge_features: Mapping[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_nodes is not None:
            object.__setattr__(self, "num_nodes", check_integer("--num-nodes", self.num_nodes, 0))
        for name, ntype in (types := self.given(TYPE_OPTIONS)).items():
            if not (isinstance(ntype, str) and ntype):
                raise InputError(f"{flag(name)} must be the name of a node type, not {ntype!r}.")
        if len(types) == 1:
            raise InputError("Give both --src-type and --dst-type. The same name twice means one ID space.")
        for name in ("fill_null", "node_features", "edge_features"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dict, not {type(getattr(self, name)).__name__}.")
        object.__setattr__(self, "node_table", _held(self.node_table))
        object.__setattr__(self, "node_features", _held_features(self.node_features))
        object.__setattr__(self, "edge_features", _held_features(self.edge_features))

    @property
    def endpoint_types(self) -> tuple[str, str] | None:
        return None if self.src_type is None or self.dst_type is None else (self.src_type, self.dst_type)

    @property
    def own_paths(self) -> list[str]:
        return [*_paths(self.node_features), *_paths(self.edge_features)]

    def to_json(self) -> dict[str, Any]:
        content = {option.name: _recorded(getattr(self, option.name)) for option in fields(self)}
        return content | {"fill_null": {column: str(value) for column, value in self.fill_null.items()}}


def _held_features(features: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        ":".join(key) if isinstance(key, tuple) else key: (_held_features if isinstance(value, Mapping) else _held)(
            value
        )
        for key, value in features.items()
    }


def _paths(held: Any) -> list[str]:
    if isinstance(held, Mapping):
        return [path for value in held.values() for path in _paths(value)]
    return [held] if isinstance(held, str) else []


def _recorded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _recorded(item) for key, item in value.items() if not isinstance(item, InMemory)}
    return None if isinstance(value, InMemory) else value
