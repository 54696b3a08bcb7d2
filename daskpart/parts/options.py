"""The options that say what an output holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from daskpart.errors import InputError, flag
from daskpart.limits import check_integer
from daskpart.parts.cache_options import CACHE_OPTIONS, checked_cache_options
from daskpart.storage.cache_files import NO_CACHE, CacheShape

FORMATS = ("native", "dgl", "graphbolt", "glt")
# Each hop is a round of shuffles that rereads those before it.
MAX_HALO_HOPS = 64

_DISTDGL = ("dgl", "graphbolt")
_GRAPH_FORMATS = {"dgl": ("coo", "csc", "csr"), "graphbolt": ("coo", "csc"), "glt": ("coo", "csc")}
STORE_SWITCHES = ("store_eids", "store_inner_node", "store_inner_edge")
_SWITCHES = ("halo_out_edges", "graphstorm_files", *STORE_SWITCHES)
# The formats in which an option means something.
_APPLIES_TO = {
    "halo_hops": ("native", *_DISTDGL),
    "halo_out_edges": FORMATS,
    "graph_formats": tuple(_GRAPH_FORMATS),
    **dict.fromkeys(STORE_SWITCHES, ("graphbolt",)),
    "graph_name": _DISTDGL,
    "graphstorm_files": ("native", *_DISTDGL),
    "drop_feature": tuple(_GRAPH_FORMATS),
    "feature_matrix": ("glt",),
    **dict.fromkeys(CACHE_OPTIONS, ("native", "glt")),
}


class HaloShape(NamedTuple):
    hops: int = 1
    out_edges: bool = False

    @classmethod
    def recorded(cls, output_options: dict[str, Any]) -> HaloShape:
        return cls(output_options["halo_hops"], output_options["halo_out_edges"])

    def to_json(self) -> dict[str, Any]:
        return {"halo_hops": self.hops, "halo_out_edges": self.out_edges}


# Only the sources of owned edges, and so no halo edges.
PLAIN_HALO = HaloShape()


@dataclass(frozen=True)
class OutputOptions:
    """None leaves the choice to the format."""

    overwrite: bool = False
    format: str = "native"
    halo_hops: int | None = None
    halo_out_edges: bool | None = None
    graph_formats: Sequence[str] = ()
    store_eids: bool | None = None
    store_inner_node: bool | None = None
    store_inner_edge: bool | None = None
    graph_name: str | None = None
    graphstorm_files: bool | None = None
    drop_feature: Sequence[str] = ()
    feature_matrix: Sequence[str] = ()
    cache_ratio: float | None = None
    cache_fanouts: Sequence[int] | str | None = None
    cache_batch_size: int | None = None
    cache_mask: str | None = None

    def __post_init__(self) -> None:
        for name in ("graph_formats", "drop_feature", "feature_matrix"):
            object.__setattr__(self, name, _names(name, getattr(self, name)))
        for name in _SWITCHES:
            if getattr(self, name) not in (None, False, True):
                raise InputError(f"{name} is True or False, not {getattr(self, name)!r}.")
            object.__setattr__(self, name, None if getattr(self, name) is None else bool(getattr(self, name)))
        checked = checked_cache_options(*(getattr(self, name) for name in CACHE_OPTIONS))
        for name, value in zip(CACHE_OPTIONS, checked, strict=True):
            object.__setattr__(self, name, value)
        if self.format not in FORMATS:
            raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        for name, formats in _APPLIES_TO.items():
            if getattr(self, name) not in (None, ()) and self.format not in formats:
                raise InputError(f"{flag(name)} is for --format {' or '.join(formats)}, not {self.format}.")
        if self.halo_hops is not None:
            object.__setattr__(self, "halo_hops", check_integer("--halo-hops", self.halo_hops, 1, MAX_HALO_HOPS))
        if self.graph_formats:
            self._check_graph_formats()

    def _check_graph_formats(self) -> None:
        known = _GRAPH_FORMATS[self.format]
        given = {name.strip().lower() for names in self.graph_formats for name in names.split(",")}
        if given - set(known) or (self.format == "glt" and len(given) > 1):
            raise InputError(
                f"With --format {self.format}, --graph-formats takes {'one' if self.format == 'glt' else 'any'} of "
                f"{', '.join(known)}, not {','.join(self.graph_formats)!r}."
            )
        object.__setattr__(self, "graph_formats", tuple(sorted(given)))

    @property
    def has_graphstorm_files(self) -> bool:
        return self.format in _APPLIES_TO["graphstorm_files"] and self.graphstorm_files is not False

    def halo(self, stored: HaloShape = PLAIN_HALO) -> HaloShape:
        """The halo to write, when the parts that it is made from have `stored`."""
        # Without out-edges, out-edge sampling is silently wrong in DistDGL, and in GLT, where it is the default.
        by_default = stored.out_edges or self.format in ("dgl", "glt")
        out_edges = by_default if self.halo_out_edges is None else self.halo_out_edges
        return HaloShape(1 if self.format == "glt" else self.halo_hops or stored.hops, out_edges)

    def cache(self, stored: CacheShape = NO_CACHE) -> CacheShape:
        """The cache to write, when the parts that it is made from have `stored`."""
        if self.format not in _APPLIES_TO["cache_ratio"]:
            return NO_CACHE
        given = {name: getattr(self, name) for name in CACHE_OPTIONS if getattr(self, name) is not None}
        return CacheShape.recorded(stored.to_json() | given)

    def to_json(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _APPLIES_TO if getattr(self, name) not in (None, ())}
        given |= self.cache().to_json()
        return given if self.format == "glt" else given | self.halo().to_json()


def _names(option: str, value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{flag(option)} takes a name or a list of names, not {value!r}.")
    return names
