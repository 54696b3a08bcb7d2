"""Flags that say how to read a source."""

from typing import Any

import click

from daskpart.cli.run_options import option_group


def _pairs(context: click.Context, parameter: Any, values: tuple[str, ...]) -> dict[str, str]:
    if wrong := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"{wrong[0]!r} is not COLUMN=VALUE.")
    return {column: value for column, _, value in (text.rpartition("=") for text in values)}


source_options = option_group(
    click.option("--node-table", metavar="TABLE", help="For an edge table: the nodes, as a file, folder or glob."),
    click.option("--num-nodes", type=int, help="For edges without a node table: the nodes are 0 to N-1."),
    click.option("--add-reverse", is_flag=True, help="Add the reverse of every edge, with its features."),
    click.option("--drop-dangling", is_flag=True, help="Drop the edges with an endpoint that is not a node."),
    click.option(
        "--fill-null", metavar="COLUMN=VALUE", multiple=True, callback=_pairs, help="What a null in COLUMN becomes."
    ),
    click.option("--src-column", metavar="COLUMN", help="The edges' sources: a name, or a position from 0."),
    click.option("--dst-column", metavar="COLUMN", help="The edges' destinations."),
    click.option("--src-type", metavar="TYPE", help="For one edge table: the node type of the sources."),
    click.option("--dst-type", metavar="TYPE", help="That of the destinations. The same TYPE means one ID space."),
    click.option("--relation-column", metavar="COLUMN", help="Split the edges into types by this column, or 'none'."),
    click.option("--id-column", metavar="COLUMN", help="The nodes' IDs, or 'none' for their row numbers."),
    click.option("--header/--no-header", default=None, help="Whether text starts with the names of its columns."),
    click.option("--separator", metavar="MARK", help="In text: a character, or comma, tab, semicolon, pipe, space."),
    click.option("--comment", metavar="MARKS", help="The characters that start a comment line in text, or 'none'."),
    click.option("--quote", metavar="MARK", help="In text: '\"' for RFC 4180 quoting, or 'none' to turn quoting off."),
    click.option("--skip-lines", type=int, metavar="N", help="Skip this many lines at the start of each text file."),
    click.option("--skip-footer", type=int, metavar="N", help="Likewise at the end, not counting blank lines."),
)
