"""Where GLT looks for each type's files."""

from collections import Counter

from daskpart.errors import InputError
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, EdgeType, type_label
from daskpart.storage.manifest import Kind, Manifest

_MAX_NAME_BYTES = 250


def _folder_name(name: str | EdgeType) -> str:
    return name if isinstance(name, str) else "__".join(name)


def is_homogeneous(manifest: Manifest) -> bool:
    return (manifest.ntypes, manifest.etypes) == ((DEFAULT_NTYPE,), (DEFAULT_ETYPE,))


def place(manifest: Manifest, folder: str, kind: Kind, type_id: int) -> str:
    return folder if is_homogeneous(manifest) else f"{folder}/{_folder_name(manifest.types(kind)[type_id])}"


def check_names(ntypes: tuple[str, ...], etypes: tuple[EdgeType, ...]) -> None:
    for names in (ntypes, etypes):
        uses = Counter(map(_folder_name, names))
        for name in names:
            text = _folder_name(name)
            is_path = "/" in text or "\0" in text or text in ("", ".", "..") or len(text.encode()) > _MAX_NAME_BYTES
            if is_path or uses[text] > 1:
                raise InputError(
                    f"GLT names a folder after each type, and {text!r} cannot be that of the {type_label(name)}"
                    f"{'' if is_path else ' alone'}. Rename it in the source, or keep the native format."
                )
