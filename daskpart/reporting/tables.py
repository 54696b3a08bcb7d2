"""The report's facts and tables as plain text, for the terminal and the page alike."""

from collections.abc import Callable
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from daskpart.graph.display import counted, printable
from daskpart.reporting.result import Balance, Report
from daskpart.runtime.sizes import format_bytes

_MOST_PARTS = 64
_MOST_CONSTRAINTS = 24
_HEADINGS = {
    "nodes": "nodes",
    "edges": "edges",
    "cut_edges": "cut edges",
    "halo_nodes": "halo nodes",
    "halo_edges": "halo edges",
    "train_nodes": "train nodes",
    "cached_nodes": "cached nodes",
    "bytes": "size",
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    footer: list[list[str]]
    note: str = ""


def description(report: Report) -> str:
    owners = "given owners" if report.method == "given" else f"method {printable(report.method)}"
    return (
        f"{counted(report.num_nodes, 'node')} and {counted(report.num_edges, 'edge')} in "
        f"{counted(report.num_parts, 'part')}; {owners}; {printable(report.format)} format, "
        f"{format_bytes(report.num_bytes)}"
    )


def random_fraction(report: Report) -> float | None:
    return None if report.random_cut_edges is None else report.random_cut_edges / max(1, report.num_edges)


def parts_table(report: Report) -> Table:
    """Of many parts, only those that have the least or the most of something."""
    columns = {name: report.column(name) for name in _HEADINGS if report.column(name)[0] is not None}
    if not any(columns["halo_edges"]):
        del columns["halo_edges"]

    def row(label: str, figure: Callable[[list[int]], float]) -> list[str]:
        values = {name: round(figure(column)) for name, column in columns.items()}
        return [label, *(format_bytes(value) if name == "bytes" else f"{value:,}" for name, value in values.items())]

    shown, note = list(range(report.num_parts)), ""
    if report.num_parts > _MOST_PARTS:
        shown = sorted({column.index(pick(column)) for column in columns.values() for pick in (min, max)})
        note = f"Of {report.num_parts:,} parts, those with the least or most in a column. --json lists all."
    rows = [row(str(part), itemgetter(part)) for part in shown]
    footer = [row("least", min), row("mean", fmean), row("most", max), row("total", sum)]
    return Table(["part", *map(_HEADINGS.__getitem__, columns)], rows, footer * (report.num_parts > 1), note)


def worst_first(report: Report) -> list[Balance]:
    return sorted(report.balance, key=lambda own: (not own.parts_over, -own.imbalance))


def _aim(balance: Balance) -> str:
    return "none" if balance.tolerance is None else f"{1 + balance.tolerance:.3f}"


def balance_table(report: Report) -> Table:
    shown, note = report.balance, ""
    if len(shown) > _MOST_CONSTRAINTS:
        shown = worst_first(report)[:_MOST_CONSTRAINTS]
        note = f"The least even {len(shown)} of {len(report.balance):,} constraints. --json lists all."
    rows = [
        [printable(own.name), f"{min(own.counts):,}", f"{max(own.counts):,}", f"{own.imbalance:.3f}", _aim(own)]
        for own in shown
    ]
    return Table(["constraint", "least", "most", "imbalance", "aim"], rows, [], note)


def stages_table(report: Report) -> Table:
    rows = [[printable(stage), f"{seconds:,.2f}"] for stage, seconds in report.stage_seconds.items()]
    return Table(["stage", "seconds"], rows, [["total", f"{sum(report.stage_seconds.values()):,.2f}"]])
