"""The command line. A command imports its work only when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
from typing import Any

import click

from daskpart.cli.chunk import chunk
from daskpart.cli.dgl_scripts import dispatch_data, random_partition
from daskpart.cli.export import export
from daskpart.cli.generate import generate
from daskpart.cli.partition import assign, partition
from daskpart.cli.report import report
from daskpart.cli.restore import restore
from daskpart.cli.verify import verify
from daskpart.errors import DaskpartError
from daskpart.version import __version__


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (DaskpartError, OSError) as error:
            click.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]), err=True)
            context.exit(getattr(error, "exit_code", 1))
        except (KeyboardInterrupt, SystemExit) as stop:
            for note in getattr(stop, "__notes__", ()):  # How to continue.
                click.echo(f"\n{note}", err=True)
            raise


@click.group(
    cls=_Commands,
    commands=[partition, assign, verify, report, generate, export, random_partition, dispatch_data, chunk, restore],
)
@click.help_option("-h", "--help")
@click.version_option(__version__, prog_name="daskpart")
def commands() -> None:
    """Partition a graph for distributed GNN training, out of core."""


def main() -> None:
    """The program. It owns its process, so it can spare it a second of start-up and shutdown."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and nothing here uses BLAS.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]  # numba would import it, just for BLAS.
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that it ends as after Ctrl-C.
    try:
        commands(prog_name="daskpart")
    finally:
        gc.freeze()
