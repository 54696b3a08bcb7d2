"""Three hosts whose workers share nothing but the object store give the bytes of a local run."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import three_hosts
from reference import citations
from support import part_bytes, run_cli

# When the first process of these ends, so do all the others.
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_workers_that_share_only_the_object_store(tmp_path):
    if os.geteuid() != 0 or not all(map(shutil.which, ["ip", "unshare"])):
        pytest.skip("making hosts needs root, ip and unshare")
    if subprocess.run([*UNSHARE, "ip", "link", "add", "type", "veth"], capture_output=True).returncode:
        pytest.skip("this machine or container does not allow network namespaces")
    if not os.environ.get("DASKPART_WEED"):
        pytest.skip("DASKPART_WEED is not set")
    source = citations(10).write(tmp_path / "source", chunks=4)
    flags = ["--parts", "4"]
    assert run_cli("partition", source, tmp_path / "local", *flags).exit_code == 0
    command = [*UNSHARE, sys.executable, three_hosts.__file__, tmp_path, source, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]

    assert part_bytes(tmp_path / "fetched") == part_bytes(tmp_path / "local")
    found = json.loads((tmp_path / "found.json").read_text())
    assert sorted(worker["host"] for worker in found["workers"]) == three_hosts.HOSTS
    for worker in found["workers"]:
        assert worker["tasks"] > 0 and worker["listeners"] == [worker["host"]]
        assert not worker["sees_the_drivers_files"] and not worker["routes_to_other_hosts"]
    assert set(found["hub"]) == {three_hosts.HUB, "127.0.0.1"}
