"""Runs the real vineyardd of the package `vineyard-bdist`, on a Unix socket only."""

import subprocess
import time
from contextlib import closing, contextmanager, suppress
from importlib import resources

from daskpart import InputError
from daskpart.vineyard.connection import Connection


def get_memory_usage(socket):
    with closing(Connection(str(socket))) as connection:
        return connection.send_request("instance_status")["meta"]["memory_usage"]


def is_listening(socket):
    with suppress(InputError):
        Connection(str(socket)).close()
        return True
    return False


@contextmanager
def run_vineyardd(socket, size="64Mi"):
    program = resources.files("vineyard.bdist") / "vineyardd"
    command = [program, "--meta=local", "--norpc", f"--socket={socket}", f"--size={size}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not is_listening(socket):
                assert process.poll() is None
                time.sleep(0.01)
            yield socket
        finally:
            process.kill()  # After SIGTERM, a daemon that has just started takes a minute to exit.
    socket.unlink(missing_ok=True)
