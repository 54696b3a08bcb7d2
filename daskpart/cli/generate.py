from typing import Any

import click

import daskpart
from daskpart.cli.run_options import overwrite_option, run_options


@click.command(context_settings={"show_default": True})
@click.argument("dest")
@click.option("--num-nodes", type=int, required=True)
@click.option("--num-edges", type=int, required=True)
@click.option("--feature-dim", default=64, help="Random float32 values for each node; 0 for none.")
@click.option("--classes", default=0, help="Add a label with this many classes, and a train_mask.")
@click.option("--mixing", default=0.2, help="The share of edges that leave their community.")
@click.option("--uniform", is_flag=True, help="No communities and no skew.")
@click.option("--chunks", default=8, help="Files for each array.")
@click.option("--seed", default=0)
@overwrite_option
@run_options
def generate(dest: str, **options: Any) -> None:
    """Write a synthetic graph to DEST, in DGL's chunked format."""
    path = daskpart.generate(dest, **options)
    click.echo(f"{path}: {options['num_nodes']:,} nodes and {options['num_edges']:,} edges")
