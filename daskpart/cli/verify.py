from typing import Any

import click

import daskpart
from daskpart.cli.run_options import run_options
from daskpart.cli.source_options import source_options


@click.command()
@click.argument("out")
@click.option("--source", metavar="SOURCE", help="Also prove that OUT holds exactly this graph.")
@source_options
@run_options
def verify(out: str, source: str | None, **options: Any) -> None:
    """Exit 0 only if OUT is whole, and equal to SOURCE."""
    summary = daskpart.verify(out, source, **options)
    checked = "checksums and structure" if summary.format == "native" else "checksums"
    click.echo(f"{summary}\n  verified: {checked}" + ("" if source is None else ", and every row against the source"))
