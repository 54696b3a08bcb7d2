"""A Dask cluster of Slurm jobs, through dask-jobqueue. It listens on --interface, with TLS.

python cluster/slurm.py --interface ib0 --jobs 16 --cores 8 --memory 32GiB --queue batch
"""

import argparse
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security
from serving import NO_DASHBOARD, serve
from tls import configure_tls


def create_cluster(arguments: argparse.Namespace) -> SLURMCluster:
    # Workers leave before Slurm ends them, and not all at once.
    lifetime = ["--lifetime", f"{60 * arguments.hours - 10}m", "--lifetime-stagger", "4m"]
    return SLURMCluster(
        job_name="daskpart",
        queue=arguments.queue,
        account=arguments.account,
        walltime=f"{arguments.hours}:00:00",
        cores=arguments.cores,
        processes=1,  # A process holds the per-node state once, for all its threads.
        memory=arguments.memory,
        interface=arguments.interface,
        security=Security(),
        worker_extra_args=[*lifetime, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        scheduler_options=NO_DASHBOARD,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interface", required=True, help="the network between this node and the compute nodes")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cores", type=int, default=8, help="for each job")
    parser.add_argument("--memory", default="32GiB", help="for each job")
    parser.add_argument("--hours", type=int, default=4, help="each job's time limit")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    key_help = "where the temporary TLS key goes; the compute nodes must see it (default: the home directory)"
    parser.add_argument("--key-directory", type=Path, default=Path.home(), help=key_help)
    parser.add_argument("--show", action="store_true", help="print the job script, and submit nothing")
    arguments = parser.parse_args()
    with configure_tls(arguments.key_directory) as config_file, create_cluster(arguments) as cluster:
        if arguments.show:
            print(cluster.job_script())
        else:
            cluster.adapt(minimum_jobs=arguments.jobs, maximum_jobs=arguments.jobs)  # Replaces the jobs that end.
            serve(cluster, config_file)
