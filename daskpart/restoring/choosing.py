"""The type that a call is about."""

from typing import Any

from daskpart.errors import InputError
from daskpart.graph.types import type_text
from daskpart.storage.manifest import ORIG_IDS, Kind, Manifest, part_file


def chosen_type(manifest: Manifest, name: Any, edges: bool = False) -> tuple[Kind, int]:
    """An edge type is a tuple, `source:relation:destination`, or a relation that only one type has."""
    if name is None:
        kind: Kind = "edge" if edges else "node"
        if len(manifest.types(kind)) == 1:
            return kind, 0
    elif name in manifest.ntypes and not edges:
        return "node", manifest.ntypes.index(name)
    elif len(found := [t for t, e in enumerate(manifest.etypes) if name in (e, type_text(e), e[1])]) == 1:
        return "edge", found[0]
    etypes = list(map(type_text, manifest.etypes))
    choices = etypes if edges else [*manifest.ntypes, *etypes]
    problem = "The graph has several types" if name is None else f"{name!r} does not name one type"
    raise InputError(f"{problem}. Give --type, one of {', '.join(choices[:20])}{', ...' * (len(choices) > 20)}.")


def require_id_files(folder: str, manifest: Manifest, kind: Kind) -> None:
    names = [ORIG_IDS["node"], *(stored.file for stored in manifest.raw_ids)]
    names += [ORIG_IDS["edge"], "indices.npy"] if kind == "edge" else []
    if not all(part_file(0, name) in manifest.files for name in names):
        raise InputError(
            f"{folder} is in the {manifest.layout} format, whose {kind} IDs daskpart does not read back. Give a native "
            "output of the same graph, options and seed: it numbers everything alike."
        )
