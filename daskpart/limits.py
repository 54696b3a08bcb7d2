"""The stated limits, checked before any work starts."""

from numbers import Integral

from daskpart.errors import InputError

MAX_PARTS = 4096
MAX_TRAINERS = 16384  # In all parts together.
MAX_MINCUT_NODES = 2**31 - 1
MAX_NODE_TYPES = 1024
MAX_EDGE_TYPES = 8192
# Every trainer parses one range per (part, type) from the manifest.
MAX_RANGES = 1 << 22
# Metadata is parsed before the budget is checked, so this has to fit in the smallest one.
MAX_METADATA_PARSE_BYTES = 128 << 20


def check_integer(name: str, value: object, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"from {least:,} to {'2^63 - 1' if most == 2**63 - 1 else format(most, ',')}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_type_counts(node_types: int, edge_types: int, parts: int = 1) -> None:
    for kind, count, limit in (("node", node_types, MAX_NODE_TYPES), ("edge", edge_types, MAX_EDGE_TYPES)):
        if count > limit:
            raise InputError(
                f"The graph has {count:,} {kind} types; the limit is {limit:,}. "
                "Merge types and keep the distinction as a feature."
            )
    if parts * (node_types + edge_types) > MAX_RANGES:
        raise InputError(
            f"{parts:,} parts times {node_types + edge_types:,} types is past the limit of {MAX_RANGES:,}. "
            "Use fewer parts, or merge types."
        )
