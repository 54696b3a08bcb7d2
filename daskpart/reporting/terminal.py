"""The report as text."""

import io
import sys

import rich.box
import rich.table
from rich.console import Console

from daskpart.graph.display import counted, printable
from daskpart.reporting import tables
from daskpart.reporting.result import Report


def text(report: Report) -> str:
    random = tables.random_fraction(report)
    facts = (
        f"{printable(report.path)}: {printable(report.graph_name)}\n"
        f"  {tables.description(report)}\n"
        f"  cut:       {counted(report.cut_edges, 'edge')} ({report.cut_fraction:.1%})"
        + ("" if random is None else f"; random owners would cut {random:.1%}")
        + f"\n  imbalance: {report.node_imbalance:.3f} in nodes, {report.edge_imbalance:.3f} in edges\n"
        f"  halo:      {report.halo_ratio:,.2f} nodes for each owned node"
    )
    drawn = (_drawn(table(report)) for table in (tables.parts_table, tables.balance_table, tables.stages_table))
    return "\n\n".join([facts, *drawn, "\n".join(f"- {line}" for line in report.advice)]).rstrip()


def _drawn(table: tables.Table) -> str:
    grid = rich.table.Table(box=rich.box.ASCII2, show_edge=False, pad_edge=False)
    for number, heading in enumerate(table.header):
        grid.add_column(heading, justify="right" if number else "left")
    for rows in (table.rows, table.footer):
        for cells in rows:
            grid.add_row(*cells)
        grid.add_section()
    # As wide as it needs, for a narrower table would cut digits off.
    out = io.StringIO()
    Console(file=out, width=sys.maxsize, markup=False, emoji=False, color_system=None, force_jupyter=False).print(grid)
    return (out.getvalue() + table.note).rstrip()
