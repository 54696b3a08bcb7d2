"""A Dask cluster on hosts that you reach by SSH. Each listens on the name or address given for it, with TLS.

python cluster/ssh.py --scheduler node0 node0 node1 node2 --threads 8 --memory 32GiB
"""

import argparse
import shlex
from pathlib import Path
from typing import Any

import asyncssh
from distributed import Security, SpecCluster
from distributed.deploy.ssh import Scheduler, Worker
from serving import NO_DASHBOARD, serve
from tls import configure_tls

# Reads a PEM file of $0 bytes from stdin into a private directory, and removes it when the connection closes.
RECEIVE_KEY_SCRIPT = """
set -e
umask 077
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
head -c "$0" >"$directory/tls.pem"
echo "$directory/tls.pem"
cat >/dev/null
"""
SECURITY_FILES = [
    "ca_file",
    *(f"{role}_{kind}" for role in ("scheduler", "worker", "client") for kind in ("cert", "key")),
]


class KeyUploadMixin:
    """Sends the key over SSH first. Dask would put it on a command line, which the host's other users can read."""

    address: str
    connect_options: dict
    kwargs: dict

    def __init__(self, *args: Any, pem: str | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pem, self.key_connection = pem, None

    async def start(self) -> None:
        if self.pem is not None:
            self.key_connection = await asyncssh.connect(self.address, **self.connect_options)
            command = shlex.join(["sh", "-c", RECEIVE_KEY_SCRIPT, str(len(self.pem))])
            receiver = await self.key_connection.create_process(command)
            receiver.stdin.write(self.pem)
            while not (line := await receiver.stdout.readline()).endswith("/tls.pem\n"):  # Login scripts may print.
                if not line:
                    raise OSError(f"Cannot store the TLS key on {self.address}: {await receiver.stderr.read()}")
            self.kwargs["security"] = {f"tls_{name}": line.strip() for name in SECURITY_FILES}
        await super().start()

    async def close(self) -> None:
        await super().close()
        if self.key_connection is not None:
            self.key_connection.close()


class TlsScheduler(KeyUploadMixin, Scheduler):
    pass


class TlsWorker(KeyUploadMixin, Worker):
    pass


def create_cluster(arguments: argparse.Namespace, pem: str | None) -> SpecCluster:
    """`pem` is the key and certificate to upload, or None if every host has the files that Dask's config names."""
    shared_options = {"connect_options": {"config": arguments.ssh_config or ()}, "remote_python": arguments.python}

    # Dask's SSHCluster gives all workers the same options, and a worker without its own `host` binds every interface.
    def create_spec(process_class: type, host: str, **options: object) -> dict:
        kwargs = {"host": host, "protocol": "tls", **NO_DASHBOARD, **options}
        return {"cls": process_class, "options": {"address": host, "kwargs": kwargs, "pem": pem, **shared_options}}

    size = {"nthreads": arguments.threads, "memory_limit": arguments.memory}
    workers = {index: create_spec(TlsWorker, host, **size) for index, host in enumerate(arguments.hosts)}
    return SpecCluster(workers, create_spec(TlsScheduler, arguments.scheduler, port=0), security=Security())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="+", help="one worker on each; repeat a host for more")
    parser.add_argument("--scheduler", required=True, help="the scheduler's host")
    parser.add_argument("--threads", type=int, default=4, help="in each worker")
    parser.add_argument("--memory", default="8GiB", help="for each worker")
    parser.add_argument("--python", help="on the hosts, with daskpart installed (default: the path of this one)")
    parser.add_argument("--ssh-config", help="default: ~/.ssh/config")
    arguments = parser.parse_args()
    with configure_tls() as config_file:
        pem = config_file and "".join(Path(config_file.parent, name).read_text() for name in ("key.pem", "cert.pem"))
        serve(create_cluster(arguments, pem), config_file)
