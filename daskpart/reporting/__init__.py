"""What an output holds and how well it is cut: as figures, a terminal table and a page."""

from daskpart.reporting.reading import report
from daskpart.reporting.result import Report

__all__ = ["Report", "report"]
