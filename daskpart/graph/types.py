"""Node and edge type names."""

from daskpart.errors import InputError

EdgeType = tuple[str, str, str]

DEFAULT_NTYPE = "_N"
DEFAULT_ETYPE: EdgeType = ("_N", "_E", "_N")
REVERSE_PREFIX = "rev_"  # The edge type `(b, rev_r, a)` holds the reverses of `(a, r, b)`.


def type_text(name: str | EdgeType) -> str:
    """How DGL's files and the command line spell a type."""
    return name if isinstance(name, str) else ":".join(name)


def type_label(name: str | EdgeType) -> str:
    """How messages spell a type."""
    return f"{'node' if isinstance(name, str) else 'edge'} type {type_text(name)!r}"


def endpoint_types(ntypes: tuple[str, ...], etypes: tuple[EdgeType, ...]) -> list[tuple[int, int]]:
    """The source and destination type IDs of each edge type."""
    type_id = {name: index for index, name in enumerate(ntypes)}
    for etype in etypes:
        for name in (etype[0], etype[2]):
            if name not in type_id:
                raise InputError(
                    f"The {type_label(etype)} uses the {type_label(name)}, which the graph does not have. "
                    f"Its node types are {', '.join(map(repr, ntypes))}."
                )
    return [(type_id[src], type_id[dst]) for src, _, dst in etypes]
