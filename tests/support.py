"""Ways to run daskpart and look at what it wrote."""

import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from daskpart.cli import commands


def run_cli(*arguments):
    """In this process. The result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def run_python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


_REPORT_PEAK = """
import atexit
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]))
from daskpart.cli import main
main()
"""


def peak_memory(*arguments):
    """Run a command in a new process, and return its peak resident bytes."""
    return int(run_python(_REPORT_PEAK, *arguments).split()[-1]) << 10


def part_bytes(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in sorted(Path(out).glob("part*/**/*.*"))}


def local_cluster(n_workers, threads_per_worker=1, memory_limit="2GiB"):
    """Real worker processes, with every listener on loopback."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
