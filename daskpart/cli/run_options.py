"""Flags that say how a job runs."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def option_group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what daskpart wrote there before.")
dry_run_option = click.option(
    "--dry-run",
    is_flag=True,
    help="Write nothing. Print the stages, and the memory, scratch and output they would take.",
)

run_options = option_group(
    click.option("--memory", metavar="SIZE", help="Cap on resident memory, such as 2GiB. Default: half the machine."),
    click.option("--workers", type=int, help="Threads to use; with --scheduler, workers to wait for."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead of local threads."),
    click.option("--scratch", metavar="DIR", help="Where temporary files go. Default: beside the output."),
    click.option("--progress/--quiet", default=True, help="Show progress on stderr."),
)
