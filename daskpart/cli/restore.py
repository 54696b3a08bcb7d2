from typing import Any

import click

import daskpart
from daskpart.cli.run_options import overwrite_option, run_options


@click.command()
@click.argument("out")
@click.argument("values")
@click.argument("dest")
@click.option("--type", metavar="TYPE", help="The node type, or the edge type as source:relation:destination.")
@click.option("--edges", is_flag=True, help="The values are those of edges.")
@overwrite_option
@run_options
def restore(out: str, values: str, dest: str, **options: Any) -> None:
    """Write per-part results to the Parquet file DEST, keyed by raw ID.

    VALUES is a folder of part<i>.npy or part<i>/<name>.npy, or a path with {part} in it.
    """
    click.echo(daskpart.restore(out, values, dest, **options))
