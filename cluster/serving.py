"""What the recipes share."""

import shlex
import signal
import threading
from pathlib import Path
from typing import Any

# Dask runs whatever code reaches its scheduler, and its HTTP server binds every interface unless told otherwise.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def serve(cluster: Any, config_file: Path | None = None) -> None:
    """Until Ctrl-C or SIGTERM, and then close the cluster. `config_file` names the TLS key that clients need."""
    stopped = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopped.set())
    with cluster:
        environment = "" if config_file is None else f", with DASK_CONFIG={shlex.quote(str(config_file))} set"
        print(f"Pass --scheduler {cluster.scheduler_address} to daskpart{environment}.", flush=True)
        print("Ctrl-C stops the cluster.", flush=True)
        stopped.wait()
