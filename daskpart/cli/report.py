import json

import click

import daskpart


@click.command()
@click.argument("out")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON, in place of the tables.")
@click.option("--html", metavar="FILE", help="Also write a page with charts, which needs no other file.")
def report(out: str, as_json: bool, html: str | None) -> None:
    """Show the sizes, cut, halos and balance of OUT."""
    found = daskpart.report(out)
    if html is not None:
        found.write_html(html)
    click.echo(json.dumps(found.to_json()) if as_json else found)
