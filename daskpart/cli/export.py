from typing import Any

import click

import daskpart
from daskpart.cli.output_options import output_options
from daskpart.cli.run_options import overwrite_option, run_options
from daskpart.parts.options import FORMATS


@click.command()
@click.argument("out")
@click.argument("dest")
@click.option("--format", type=click.Choice(FORMATS[1:]), required=True)
@output_options
@overwrite_option
@run_options
def export(out: str, dest: str, **options: Any) -> None:
    """Write the native output OUT to DEST in another framework's format.

    OUT's halo is kept unless flags say otherwise; dgl and glt add out-edges.
    """
    click.echo(daskpart.export(out, dest, **options))
