"""From a manifest to a report. No other file is read, so the size of the graph does not matter."""

from collections import Counter
from typing import Any

from daskpart.errors import DamagedOutputError
from daskpart.graph.masks import TRAIN_MASK, format_mask_name, normalize_name
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, type_text
from daskpart.reporting.result import Balance, PartFigures, Report
from daskpart.storage import files
from daskpart.storage.manifest import KINDS, MANIFEST, Manifest, read_manifest


def report(out: files.PathArg) -> Report:
    """The sizes, cut, halos and balance of the output `out`, in any format."""
    folder = files.resolve(out)
    manifest = read_manifest(folder)
    try:
        statistics = manifest.statistics
        if "constraints" not in statistics:
            from daskpart.reporting.recounting import recounted  # Late: it needs numba.

            statistics = statistics | recounted(folder, manifest)
        return _report(folder, manifest, statistics)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DamagedOutputError(
            f"{files.join(folder, MANIFEST)} does not describe a whole output: {error!r}. Run daskpart verify."
        ) from error


def _report(folder: str, manifest: Manifest, statistics: dict[str, Any]) -> Report:
    num_parts, num_edges = manifest.num_parts, manifest.ranges["edge"].total
    reviews = {review["name"]: review for review in statistics.get("balance", ())}
    balance = [_balance(manifest, entry, reviews.get(entry["label"])) for entry in statistics["constraints"]]
    loops = statistics.get("self_loops")
    return Report(
        path=folder,
        graph_name=manifest.graph_name,
        format=manifest.layout,
        method=manifest.options["assignment"]["method"],
        halo_hops=manifest.options["output"].get("halo_hops") or 1,
        num_parts=num_parts,
        num_nodes=manifest.ranges["node"].total,
        num_edges=num_edges,
        num_bytes=sum(record.size for record in manifest.files.values()),
        cut_edges=statistics["cut_edges"],
        random_cut_edges=None if loops is None else (num_edges - loops) * (num_parts - 1) / num_parts,
        parts=_parts(manifest, statistics),
        balance=balance,
        trainer_balance=statistics.get("trainer_balance", []),
        parts_per_group=statistics.get("parts_per_group"),
        cut_between=statistics.get("cut_between"),
        stage_seconds=statistics["stage_seconds"],
    )


def _parts(manifest: Manifest, statistics: dict[str, Any]) -> list[PartFigures]:
    numbers, unknown = range(manifest.num_parts), [None] * manifest.num_parts
    # The default constraints come first, so each type's first match is its training mask, or that of split 0.
    train_counts = {
        entry["types"][0]: entry["counts"]
        for entry in reversed(statistics["constraints"])
        if entry["kind"] == "node" and normalize_name(entry["mask"] or "") == normalize_name(TRAIN_MASK)
    }
    folder_bytes: Counter[str] = Counter()
    for name, record in manifest.files.items():
        folder_bytes[name.partition("/")[0]] += record.size
    columns = (
        numbers,
        *(manifest.ranges[kind].counts.sum(axis=1).tolist() for kind in KINDS),
        statistics.get("part_cut_edges", unknown),
        statistics["halo_nodes"],
        statistics["halo_edges"],
        [sum(by_type) for by_type in zip(*train_counts.values(), strict=True)] or unknown,
        statistics.get("cached_nodes", unknown),
        [folder_bytes[f"part{part}"] for part in numbers],
    )
    return [PartFigures(*row) for row in zip(*columns, strict=True)]


def _balance(manifest: Manifest, entry: dict[str, Any], review: dict[str, Any] | None) -> Balance:
    kind, types, mask = entry["kind"], list(entry["types"]), entry["mask"]
    owned = manifest.ranges[kind].counts
    counts = entry["counts"] if mask is not None else (owned[:, types] if types else owned).sum(axis=1).tolist()
    name = f"{kind}s" if mask is None else format_mask_name(mask, entry.get("split"))
    if mask is not None and kind == "edge":
        name += " of edges"
    if len(types) == 1 and (own := manifest.types(kind)[types[0]]) not in (DEFAULT_NTYPE, DEFAULT_ETYPE):
        name += f" ({type_text(own)})"
    if review is None:
        return Balance(name, kind, mask, counts, None, None)
    return Balance(name, kind, mask, counts, manifest.options["assignment"]["imbalance"], review["why"])
