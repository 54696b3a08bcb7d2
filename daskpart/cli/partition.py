from typing import Any

import click

import daskpart
from daskpart.cli.assign_options import assign_options
from daskpart.cli.output_options import output_options
from daskpart.cli.run_options import dry_run_option, overwrite_option, run_options
from daskpart.cli.source_options import source_options
from daskpart.parts.options import FORMATS


@click.command()
@click.argument("source")
@click.argument("out")
@assign_options
@click.option("--format", type=click.Choice(FORMATS), default="native", show_default=True, help="Whose files to write.")
@output_options
@source_options
@overwrite_option
@dry_run_option
@run_options
def partition(source: str, out: str, **options: Any) -> None:
    """Partition the graph at SOURCE into the folder OUT."""
    click.echo(daskpart.partition(source, out, **options))


@click.command()
@click.argument("source")
@click.argument("folder", metavar="DIR")
@assign_options
@source_options
@overwrite_option
@dry_run_option
@run_options
def assign(source: str, folder: str, **options: Any) -> None:
    """Write only the owners, as DGL's assignment folder."""
    from daskpart.summary import format_input_description  # Late, so that `--help` is quick.

    result = daskpart.assign(source, out=folder, **options)
    if not options["dry_run"]:
        counts = f"{len(result.owner):,} nodes assigned to {result.num_parts:,} parts"
        result = f"{folder}: {counts}{format_input_description(result.input_description)}"
    click.echo(result)
