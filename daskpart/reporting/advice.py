"""What is off, and what to change: one or two sentences for each."""

import shlex
from collections.abc import Iterator

from daskpart.graph.display import counted, printable
from daskpart.reporting.result import Balance, Report
from daskpart.storage.manifest import NATIVE

_POOR_CUT = 0.75  # Of what random owners cut.
_LARGE_HALO = 3.0  # Halo nodes for each owned node.
_MOST_CONSTRAINTS = 3


def advice(report: Report) -> Iterator[str]:
    yield from _idle_parts(report)
    uneven = sorted((own for own in report.balance if own.parts_over), key=lambda own: -own.imbalance)
    yield from (_uneven(report, own) for own in uneven[:_MOST_CONSTRAINTS])
    if len(uneven) > _MOST_CONSTRAINTS:
        yield f"Also uneven: {counted(len(uneven) - _MOST_CONSTRAINTS, 'more constraint')}."
    if missed := [review for review in report.trainer_balance if review["why"]]:
        worst = max(missed, key=lambda review: review["imbalance"])
        yield (
            f"The busiest trainer has {worst['imbalance']:.2f} times its part's average in {printable(worst['name'])}, "
            f"because {printable(worst['why'])}. Lower --trainers-per-part if it holds the others up."
        )
    yield from _poor_cut(report)
    yield from _large_halo(report)
    if report.cut_between is None:
        yield "This output does not record its training nodes or where its cut edges run. Partition again to see them."


def _idle_parts(report: Report) -> Iterator[str]:
    seeds = report.column("train_nodes")
    if empty := report.column("nodes").count(0):
        way = "Use fewer parts" if report.num_nodes < report.num_parts else "Use fewer parts, or --method mincut"
        yield f"No node is in {empty:,} of the {counted(report.num_parts, 'part')}. {way}."
    elif any(seeds) and (idle := seeds.count(0)):
        way = "Use fewer parts" if sum(seeds) < report.num_parts else _ask_for(report, "mask:train_mask")
        yield f"No training node is in {idle:,} of the {report.num_parts:,} parts, whose trainers will idle. {way}."


def _ask_for(report: Report, constraint: str) -> str:
    if report.method == "mincut":
        return f"Add {printable(shlex.quote(constraint))} to --balance"
    return "Use --method mincut, which balances this"


def _uneven(report: Report, balance: Balance) -> str:
    fullest = balance.counts.index(max(balance.counts))
    found = f"Part {fullest} has {balance.imbalance:.2f} times the average of {printable(balance.name)}"
    if balance.tolerance is None:
        return f"{found}. {_ask_for(report, f'{balance.kind}s' if balance.mask is None else f'mask:{balance.mask}')}."
    because = f", because {printable(balance.why)}" if balance.why else ""
    return f"{found}{because}. Use fewer parts, or list fewer constraints in --balance."


def _poor_cut(report: Report) -> Iterator[str]:
    if not report.random_cut_edges or report.cut_edges < _POOR_CUT * report.random_cut_edges:
        return
    found = f"The cut is {report.cut_edges / report.random_cut_edges:.0%} of what random owners give"
    if report.method == "mincut":
        yield f"{found}, so min-cut found little structure. Try fewer parts, or fewer constraints in --balance."
    else:
        yield f"{found}. Try --method mincut, for less traffic between trainers."


def _large_halo(report: Report) -> Iterator[str]:
    if report.halo_ratio < _LARGE_HALO:
        return
    found = f"The halos hold {report.halo_ratio:,.1f} nodes for each owned one"
    if report.halo_hops > 1:
        yield f"{found}. Lower --halo-hops from {report.halo_hops}, unless sampling must stay inside a part."
    elif report.format in (NATIVE, "glt") and not any(report.column("cached_nodes")):
        yield f"{found}. If trainers wait for remote features, use fewer parts or --cache-ratio."
