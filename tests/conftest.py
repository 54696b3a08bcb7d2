import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from object_store import running_store
from support import local_cluster

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Without keys, s3fs would ask the cloud's metadata address for some.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def graphs():
    """The folder of public graphs."""
    if not os.environ.get("DASKPART_GRAPHS"):
        pytest.skip("DASKPART_GRAPHS is not set")
    return Path(os.environ["DASKPART_GRAPHS"])


@pytest.fixture(scope="session")
def scheduler():
    """The address of a cluster of two worker processes. It is nobody's current client."""
    with local_cluster(n_workers=2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with running_store(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="session", autouse=True)
def early_s3_server(request):
    """A new server holds writes back for 15 seconds, which may as well pass during other tests."""
    if os.environ.get("DASKPART_WEED") and any("s3" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("s3_server")


@pytest.fixture(scope="session")
def s3(s3_server):
    """An `ObjectStore`, which this process and those that it starts from now on reach as `s3://`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in s3_server.environment.items():
            patch.setenv(name, value)
        yield s3_server


@pytest.fixture
def url(s3):
    """An empty folder on the object store."""
    return s3.new_folder()


@pytest.fixture(scope="session")
def s3_scheduler(s3):
    """Like `scheduler`, with workers that reach the object store."""
    with local_cluster(n_workers=2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def tiny_buffers(monkeypatch):
    """On threads, makes a graph of a few hundred rows take the paths of one that is far beyond the budget."""
    from daskpart.runtime import plan

    for name, size in {"BATCH": 256, "SORT": 512, "BLOCK": 1024}.items():
        monkeypatch.setattr(plan, f"_MAX_{name}_BYTES", size)
