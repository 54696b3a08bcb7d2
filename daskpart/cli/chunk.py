from typing import Any

import click

import daskpart
from daskpart.cli.run_options import overwrite_option, run_options
from daskpart.cli.source_options import source_options


@click.command()
@click.argument("source")
@click.argument("dest")
@click.option("--chunks", type=int, required=True, metavar="C", help="Files for each array.")
@click.option("--file-format", type=click.Choice(["parquet", "numpy", "csv"]), default="parquet", show_default=True)
@click.option("--name", help="The graph's name in the metadata. Default: the source's.")
@source_options
@overwrite_option
@run_options
def chunk(source: str, dest: str, **options: Any) -> None:
    """Write the graph at SOURCE to the folder DEST, in DGL's chunked format."""
    click.echo(f"{daskpart.chunk_graph(source, dest, **options)}: {options['chunks']:,} chunks for each array")
