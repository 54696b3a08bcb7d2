"""A real S3 server for tests: SeaweedFS, on loopback, with made-up keys."""

import json
import os
import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

KEY_ID, SECRET = "DUMMYKEYID", "dummy-secret-for-tests"
BUCKET = "tests"  # One for all tests: SeaweedFS sets volumes aside for each bucket.
_START_SECONDS = 120
_PORTS = [f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@dataclass(frozen=True)
class ObjectStore:
    endpoint: str
    pid: int

    @property
    def environment(self):
        """What a process needs to reach this server, and no other."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    @property
    def fs(self):
        """Plain s3fs, to look at the store without daskpart."""
        import s3fs

        return s3fs.S3FileSystem(endpoint_url=self.endpoint, key=KEY_ID, secret=SECRET, use_listings_cache=False)

    def new_folder(self):
        return f"s3://{BUCKET}/{os.urandom(6).hex()}"

    def upload(self, path, url):
        """Copy a file, or all that is in a folder. Returns `url`."""
        path = Path(path)
        found = [path] if path.is_file() else [own for own in path.rglob("*") if own.is_file()]
        self.fs.pipe({url + str(own)[len(str(path)) :]: own.read_bytes() for own in found})
        return url

    def contents(self, url):
        """The bytes of every object under `url`, by relative name."""
        prefix = url.removeprefix("s3://") + "/"
        keys = sorted(key for key in self.fs.find(url) if key.startswith(prefix))  # An emptied folder finds itself.
        contents = self.fs.cat_ranges(keys, None, None, on_error="raise")
        return {key.removeprefix(prefix): content for key, content in zip(keys, contents, strict=True)}

    def part_bytes(self, url):
        """Like `support.part_bytes`."""
        return {name: data for name, data in self.contents(url).items() if name.startswith("part") and "/" in name}

    def open_uploads(self, url):
        """The keys of the multipart uploads under `url` that were neither completed nor aborted."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        uploads = self.fs.call_s3("list_multipart_uploads", Bucket=bucket).get("Uploads", [])
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(prefix)]


def listeners(pid):
    """The addresses on which a process and its children listen."""
    processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in processes
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    }


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in sockets]


@contextmanager
def running_store(folder, host="127.0.0.1"):
    """A server with its data in `folder`. Only its S3 port is on `host`; its inner servers stay on loopback."""
    if not os.environ.get("DASKPART_WEED"):
        pytest.skip("DASKPART_WEED is not set")
    folder = Path(folder)
    user = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "keys.json").write_text(json.dumps({"identities": [user]}))
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    flags = {
        **ports,
        "dir": ".",
        "ip": "127.0.0.1",  # The default is the machine's outward address.
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",  # Or it waits for an election.
        "master.volumeSizeLimitMB": 4096,
        "volume.max": 64,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.ip.bind": host,
        "s3.config": "keys.json",
        "s3.iam": "false",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
    }
    command = [os.environ["DASKPART_WEED"], "server", *(f"-{name}={value}" for name, value in flags.items())]
    # One volume at a time: a new server would wait before it makes a second.
    environment = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=environment)
    try:
        store = ObjectStore(f"http://{host}:{ports['s3.port']}", server.pid)
        wait_for_port(host, ports["s3.port"], server)
        assert listeners(server.pid) <= {"127.0.0.1", host}
        store.fs.mkdir(BUCKET)
        store.fs.pipe_file(f"{BUCKET}/first", b"The first write makes the volumes.")
        yield store
    finally:
        server.kill()
        server.wait()
        for name in ("master", "volume", "filer", "s3"):  # No flag moves these sockets.
            Path(f"/tmp/seaweedfs-{name}-grpc-{ports[f'{name}.port.grpc']}.sock").unlink(missing_ok=True)


def wait_for_port(host, port, server):
    deadline = time.monotonic() + _START_SECONDS
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((host, port)) == 0:
                return
        assert server.poll() is None and time.monotonic() < deadline, f"{server.args[0]} did not start"
        time.sleep(0.05)


@contextmanager
def recorded_requests():
    """The (method, key) of each request that daskpart makes in this process."""
    from daskpart.storage.s3.client import client

    requests, call = [], client().fs._call_s3

    def record(method, **arguments):
        requests.append((method, arguments["Key"]))
        return call(method, **arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client().fs, "_call_s3", record)
        yield requests


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a store as a bad network. Each of `faults` is called and cuts a connection, after 1 MiB."""

    daemon_threads = True

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), None)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.faults = []
        self._store_port = int(store.endpoint.rpartition(":")[2])
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self._store_port)) as far, suppress(OSError):
            carried = 0
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if (carried := carried + len(data)) > 1 << 20 and self.faults:
                    return self.faults.pop(0)()
                (far if source is near else near).sendall(data)
