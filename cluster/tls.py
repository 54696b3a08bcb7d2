"""TLS for the recipes that listen on a network."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Security


@contextmanager
def configure_tls(parent_directory: Path | None = None) -> Iterator[Path | None]:
    """Make Dask require TLS. Yield the config file of a new temporary key, or None if Dask has a certificate."""
    dask.config.set({"distributed.comm.require-encryption": True, "distributed.comm.default-scheme": "tls"})
    if Security().tls_scheduler_cert:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix=".daskpart-tls-", dir=parent_directory) as directory:
        key_directory = Path(directory, "keys").absolute()
        subprocess.run(["bash", Path(__file__).with_name("tls.sh"), key_directory], check=True)
        config_file = key_directory / "dask.yaml"
        dask.config.update(dask.config.config, *dask.config.collect_yaml([str(config_file)]))
        yield config_file
