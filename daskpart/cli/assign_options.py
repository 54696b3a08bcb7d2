"""Flags that decide an assignment."""

import click

from daskpart.assignment.options import DEFAULT_IMBALANCE, DEFAULT_METHOD, METHODS
from daskpart.cli.run_options import option_group

assign_options = option_group(
    click.option("--parts", type=int, metavar="K", help="How many parts to make."),
    click.option("--method", type=click.Choice(METHODS), help=f"How to assign nodes. Default: {DEFAULT_METHOD}."),
    click.option("--assignment", metavar="DIR", help="Take the owners from this DGL assignment folder."),
    click.option("--seed", type=int, default=0, show_default=True, help="Of mincut and random: it fixes the bytes."),
    click.option(
        "--balance", metavar="LIST", help="Of nodes, edges, mask:NAME. Default: nodes,edges and each train_mask."
    ),
    click.option(
        "--imbalance", type=float, help=f"How far a part may exceed the average. Default: {DEFAULT_IMBALANCE}."
    ),
    click.option(
        "--trainers-per-part", type=int, metavar="T", help="Cut each part again; adds the feature trainer_id."
    ),
)
