"""A Dask cluster of worker processes on this machine, listening on loopback only.

python cluster/local.py --workers 4 --memory 4GiB
"""

import argparse

from distributed import LocalCluster, Security
from serving import NO_DASHBOARD, serve

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="in each worker")
    parser.add_argument("--memory", default="2GiB", help="for each worker")
    arguments = parser.parse_args()
    cluster = LocalCluster(
        n_workers=arguments.workers,
        threads_per_worker=arguments.threads,
        memory_limit=arguments.memory,
        host="127.0.0.1",
        security=Security(),
        dashboard_address=None,
        scheduler_kwargs=NO_DASHBOARD,
    )
    serve(cluster)
