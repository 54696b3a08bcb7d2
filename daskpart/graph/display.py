"""How objects show themselves: names as plain text, counts with their noun, and a table for notebooks."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from daskpart.graph.types import EdgeType, type_text

_MOST_ROWS = 20
_MOST_FEATURES = 8


def printable(name: str | EdgeType) -> str:
    """Control characters are spelt out, since terminals obey them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in type_text(name))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spread(counts: Sequence[int]) -> str:
    least, most = min(counts), max(counts)
    return f"{most:,}" if least == most else f"{least:,} to {most:,}"


def feature_list(features: Mapping[str, Any]) -> str:
    """A value has a `dtype` and a `row_shape`, or is None where only the name is known."""
    shown = [
        name if own is None else f"{name} ({own.dtype}{list(own.row_shape) or ''})"
        for name, own in list(features.items())[:_MOST_FEATURES]
    ]
    return ", ".join(shown) + f" and {len(features) - len(shown):,} more" * (len(features) > len(shown))


def html_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first rows, under a title. The classes stop notebooks from reading `$...$` in a name as mathematics."""

    def text(value: Any) -> str:
        return f"{value:,}" if isinstance(value, int) else html.escape(printable(value))

    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{text(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = list(rows)
    more = [[f"and {len(rows) - _MOST_ROWS:,} more"]] * (len(rows) > _MOST_ROWS)
    body = "".join(line("td", cells) for cells in [*rows[:_MOST_ROWS], *more])
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{text(title)}</code>'
        f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table></div>"
    )
