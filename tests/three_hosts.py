"""Run by `test_three_hosts.py`, as the first process of new network and process namespaces.

This namespace has the object store, the scheduler and the driver. Each host is one more, with a link to this one
and to nothing else, and with empty disks of its own. None of them can reach the machine's networks.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from distributed import Client, LocalCluster
from object_store import listeners, running_store

HUB, HOSTS = "10.77.0.1", ["10.77.0.2", "10.77.0.3", "10.77.0.4"]

_HOST = """
set -e
for folder in "$TMPDIR" /dev/shm; do mount -t tmpfs own "$folder"; done
cd "$TMPDIR"
echo isolated
read scheduler
ip link set lo up
ip address add "$1" peer "$2" dev uplink
ip link set uplink up
exec "$3" -m distributed.cli.dask_worker "$scheduler" --host "$1" --nthreads 1 --memory-limit 2GiB --no-nanny \
    --no-dashboard --dashboard-address "$1:0"
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def make_host(number, address):
    """It waits for the scheduler's address on its input."""
    command = ["unshare", "--net", "--mount", "sh", "-c", _HOST, "host", address, HUB, sys.executable]
    host = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    assert host.stdout.readline() == "isolated\n"
    ip(f"link add host{number} type veth peer name uplink netns {host.pid}")
    ip(f"address add {HUB} peer {address} dev host{number}")
    ip(f"link set host{number} up")
    return host


def look_around(dask_worker, folder):
    import socket

    import psutil

    others = [address for address in HOSTS if address != dask_worker.ip]
    with socket.socket(type=socket.SOCK_DGRAM) as probe:  # Only looks for a route.
        routes = [address for address in others if probe.connect_ex((address, 9)) == 0]
    return {
        "host": dask_worker.ip,
        "tasks": dask_worker.state.executed_count,
        "sees_the_drivers_files": os.path.exists(folder),
        "routes_to_other_hosts": routes,
        "listeners": sorted({own.laddr.ip for own in psutil.net_connections() if own.status == psutil.CONN_LISTEN}),
    }


def main(folder, source, flags):
    ip("link set lo up")
    ip("link add first type veth peer name second")  # Gives the store an address before there are hosts.
    ip(f"address add {HUB} dev first")
    (folder / "store").mkdir()
    with running_store(folder / "store", HUB) as store:
        os.environ.update(store.environment, TMPDIR=str(folder))
        hosts = [make_host(*own) for own in enumerate(HOSTS)]
        dashboard = {"dashboard_address": f"{HUB}:0"}
        with LocalCluster(n_workers=0, host=HUB, dashboard_address=None, scheduler_kwargs=dashboard) as cluster:
            for host in hosts:
                print(cluster.scheduler_address, file=host.stdin)
            graph, out = store.upload(source, store.new_folder()), f"{store.new_folder()}/out"
            where = ["--scheduler", cluster.scheduler_address, "--workers", str(len(hosts))]
            subprocess.run([sys.executable, "-m", "daskpart", "partition", graph, out, *flags, *where], check=True)
            with Client(cluster) as client:
                workers = list(client.run(look_around, folder=str(source)).values())
            found = {"workers": workers, "hub": sorted(listeners(os.getpid()))}
        store.fs.get(out, str(folder / "fetched"), recursive=True)
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
