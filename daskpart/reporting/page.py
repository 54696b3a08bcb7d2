"""The report as one page that needs no other file, no script and no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from daskpart.graph.display import counted, printable, spread
from daskpart.reporting import charts, tables
from daskpart.reporting.result import Report

SIGNATURE = "<!doctype html><!-- daskpart report -->"
_MOST_BALANCE_CHARTS = 6


def page(report: Report) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"counted": counted, "printable": printable, "spread": spread}
    charted = [own for own in report.balance if any(own.counts) and report.num_parts > 1]
    if len(charted) > _MOST_BALANCE_CHARTS:
        charted = [own for own in tables.worst_first(report) if any(own.counts)][:_MOST_BALANCE_CHARTS]
    template = environment.get_template("page.html")
    return SIGNATURE + template.render(report=report, charts=charts, tables=tables, charted=charted)
