"""The commands that take the flags of DGL's own scripts."""

import logging
import posixpath
from typing import Any

import click

import daskpart
from daskpart.cli.output_options import drop_feature_option, graph_formats_option, halo_options
from daskpart.cli.run_options import run_options
from daskpart.errors import flag
from daskpart.parts.options import STORE_SWITCHES

_LAUNCHER_FLAGS = ("ip_config", "master_port", "ssh_port", "python_path", "process_group_timeout")
_LOG_LEVELS = logging.getLevelNamesMapping()


@click.command("random-partition")
@click.option("--in_dir", required=True, help="A dataset in DGL's chunked format.")
@click.option("--out_dir", required=True, help="The assignment folder to write.")
@click.option("--num_partitions", type=int, required=True)
@click.option("--seed", type=int, default=0, show_default=True)
@run_options
def random_partition(in_dir: str, out_dir: str, num_partitions: int, **options: Any) -> None:
    """Take the place of DGL's random_partition.py."""
    # DGL's scripts write into a folder that exists. Still, only what daskpart wrote is ever replaced.
    assignment = daskpart.assign(in_dir, num_partitions, out_dir, overwrite=True, method="random", **options)
    click.echo(f"{out_dir}: {len(assignment.owner):,} nodes assigned to {assignment.num_parts:,} parts")


@click.command("dispatch-data")
@click.option("--in-dir", required=True, help="A dataset in DGL's chunked format.")
@click.option("--metadata-filename", default="metadata.json", show_default=True)
@click.option("--partitions-dir", required=True, help="An assignment folder.")
@click.option("--out-dir", required=True)
@click.option("--save-orig-nids", is_flag=True, expose_value=False, help="They are always saved.")
@click.option("--save-orig-eids", is_flag=True, expose_value=False, help="They are always saved.")
@graph_formats_option
@click.option("--use-graphbolt", is_flag=True)
@click.option("--store-eids", is_flag=True, help="With --use-graphbolt; graph.dgl always has them.")
@click.option("--store-inner-node", is_flag=True, help="Likewise.")
@click.option("--store-inner-edge", is_flag=True, help="Likewise.")
@click.option(
    "--log-level", type=click.Choice(list(_LOG_LEVELS), False), default="INFO", help="Above INFO: no progress."
)
@click.option("--ip-config", help="This and the next four set up ssh and gloo, which Dask replaces.")
@click.option("--master-port", type=int)
@click.option("--ssh-port", type=int)
@click.option("--python-path")
@click.option("--process-group-timeout", type=int)
@halo_options
@drop_feature_option
@run_options
def dispatch_data(in_dir: str, metadata_filename: str, partitions_dir: str, out_dir: str, **options: Any) -> None:
    """Take the place of DGL's dispatch_data.py."""
    if unused := [flag(name) for name in _LAUNCHER_FLAGS if options.pop(name) is not None]:
        note = "Dask starts and connects the workers, here unless --scheduler names a cluster"
        click.echo(f"Not needed: {', '.join(unused)}. {note}.", err=True)
    options["progress"] &= _LOG_LEVELS[options.pop("log_level")] <= logging.INFO
    stored = {name: options.pop(name) for name in STORE_SWITCHES}
    options |= {"format": "graphbolt", **stored} if options.pop("use_graphbolt") else {"format": "dgl"}
    if options["format"] == "graphbolt" and "csr" in (options["graph_formats"] or "").lower():
        click.echo("Not needed: csr. GraphBolt's file is always a CSC.", err=True)
        options["graph_formats"] = options["graph_formats"].lower().replace("csr", "csc")
    # GraphStorm's driver follows this script with steps of its own, which would translate hard negatives twice.
    source, options["graphstorm_files"] = posixpath.join(in_dir, metadata_filename), False
    click.echo(daskpart.dispatch(source, partitions_dir, out_dir, overwrite=True, **options))
