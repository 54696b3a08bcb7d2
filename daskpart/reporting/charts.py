"""The page's charts, as SVG. They hold no names of the user's: the page sets those as text, in the reader's fonts."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from daskpart.reporting.result import Balance

# These read on a light and on a dark ground. The page recolours text to suit each.
_BLUE, _ORANGE, _GREY = "#2f81e0", "#e8710a", "#8a919c"
_WIDTH_INCHES = 4.4
_MOST_BARS = 64
_MOST_LABELLED_PARTS = 5
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "daskpart",
    "font.size": 10.5,
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _GREY,
    "grid.alpha": 0.25,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
}


def _svg(draw: Callable[..., Axes]) -> Callable[..., str]:
    """Whatever style the caller has set for their own plots."""

    @wraps(draw)
    def chart(*arguments: Any) -> str:
        out = io.StringIO()
        with matplotlib.style.context(["default", _STYLE]):
            figure: Any = draw(*arguments).figure
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(out, format="svg", transparent=True, dpi=200, metadata=metadata)
        return out.getvalue()[out.getvalue().index("<svg") :]

    return chart


def _axes(height: float, left: float = 0.65, right: float = 0.2, bottom: float = 0.5) -> Axes:
    """Sizes are in inches. Fixed margins line the charts up, and spare drawing each twice."""
    box = left / _WIDTH_INCHES, bottom / height, 1 - (left + right) / _WIDTH_INCHES, 1 - (bottom + 0.1) / height
    return Figure((_WIDTH_INCHES, height)).add_axes(box)


def _whole_ticks(most: int = 6) -> MaxNLocator:
    return MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def _by_part(values: Sequence[float] | np.ndarray, colours: Any, height: float) -> Axes:
    """Bars, or dots where a bar would be thinner than a pixel and a lone outlier lost."""
    axes, parts = _axes(height, left=0.75), np.arange(len(values))
    if len(values) <= _MOST_BARS:
        axes.bar(parts, values, color=colours)
    else:
        axes.scatter(parts, values, s=np.clip(6000 / len(values), 4, 12), c=colours, linewidths=0, rasterized=True)
    margin = max(0.6, len(values) / 80)
    axes.set(xlabel="part", xlim=(-margin, len(values) - 1 + margin))
    axes.xaxis.set_major_locator(_whole_ticks(8))
    axes.grid(axis="y")
    return axes


@_svg
def counts_chart(counts: Sequence[int]) -> Axes:
    axes = _by_part(counts, _BLUE, 2.1)
    axes.set_ylim(0, max(1, *counts) * 1.08)
    axes.yaxis.set(major_locator=_whole_ticks(4), major_formatter=EngFormatter(sep=""))
    return axes


@_svg
def balance_chart(balance: Balance) -> Axes:
    counts, limit = np.array(balance.counts), balance.limit / balance.average - 1
    excess = counts / balance.average - 1
    axes = _by_part(excess, np.where(counts > balance.limit, _ORANGE, _BLUE), 1.9)
    axes.axhline(0, color=_GREY, linewidth=0.8, zorder=0.9)
    axes.axhline(limit, color=_ORANGE, linewidth=1, linestyle="--")
    low, high = min(excess.min(), -0.01), max(excess.max(), limit, 0.01)
    axes.set_ylim(low - (high - low) / 10, high + (high - low) / 10)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:+,g}%" if abs(share) > 1e-9 else "0")
    return axes


@_svg
def cut_chart(fraction: float, random_fraction: float) -> Axes:
    axes = _axes(1.15, left=0.75, right=0.7, bottom=0.3)
    bars = axes.barh(["random", "this"], [random_fraction, fraction], color=[_GREY, _BLUE], height=0.7)
    axes.bar_label(bars, fmt="{:.1%}", padding=4)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


@_svg
def heat_map(cut_between: list[list[int]], parts_per_group: int, num_parts: int) -> Axes:
    """More edges are more opaque, which is darker on a light page and brighter on a dark one."""
    counts, axes = np.array(cut_between), _axes(3.6, left=0.75, right=0.65)
    is_labelled = len(counts) <= _MOST_LABELLED_PARTS
    colours = LinearSegmentedColormap.from_list("edges", [(_BLUE, 0.06), (_BLUE, 0.6 if is_labelled else 1)])
    end = len(counts) * parts_per_group - 0.5
    image = axes.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=colours,
        norm=PowerNorm(0.5, 0, counts.max()),
        interpolation="none",
        extent=(-0.5, end, end, -0.5),
    )
    axes.set(xlabel="part of the destination", ylabel="part of the source")
    axes.set(xlim=(-0.5, num_parts - 0.5), ylim=(num_parts - 0.5, -0.5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(_whole_ticks(8 if num_parts < 100 else 6))
    scale = axes.figure.colorbar(
        image, axes.inset_axes((1.03, 0, 0.035, 1)), ticks=_whole_ticks(4), format=EngFormatter(sep="")
    )
    scale.outline.set_visible(False)
    for (row, column), count in np.ndenumerate(counts if is_labelled else []):
        label = EngFormatter(sep="")(float(f"{count:.3g}")) if count else ""
        axes.text(column, row, label, ha="center", va="center", gid=f"cell-{row}-{column}")
    return axes
