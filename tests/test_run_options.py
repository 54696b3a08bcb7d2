"""The Python forms of `scheduler`, `workers`, `memory` and `progress`, and clusters that start without workers."""

import dataclasses
import shutil
import subprocess
import sys
import threading
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from faults import stages_in
from support import local_cluster, part_bytes, run_cli
from test_workers import extra_worker

import daskpart
from daskpart.runtime import worker_wait
from daskpart.runtime.code_version import CODE_VERSION
from daskpart.runtime.job import Job


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return daskpart.generate(tmp_path_factory.mktemp("source") / "graph", 60, 300, feature_dim=2, progress=False)


@pytest.fixture(scope="module")
def expected(source):
    return part_bytes(daskpart.partition(source, Path(source).with_name("expected"), 2, method="range").path)


@pytest.fixture(scope="module")
def tls_cluster():
    """One thread, and a temporary key that only the cluster object knows."""
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    options |= {"n_workers": 1, "threads_per_worker": 1, "memory_limit": "2GiB"}
    with LocalCluster(host="127.0.0.1", security=True, **options) as cluster:
        yield cluster


def count_started_tasks(cluster):
    return cluster.scheduler.n_tasks


@pytest.mark.parametrize("form", ["client", "cluster", "delayed on threads", "delayed on the cluster"])
def test_scheduler_may_be_a_client_or_a_cluster(tmp_path, source, expected, tls_cluster, form):
    task_count = count_started_tasks(tls_cluster)
    with Client(tls_cluster, set_as_default=False) as client:
        options = {"method": "range", "scheduler": tls_cluster if form == "cluster" else client}
        result = daskpart.partition(source, tmp_path / "out", 2, compute="delayed" not in form, **options)
        if "delayed" in form:
            result.compute(scheduler="threads" if "threads" in form else client)
        assert client.submit(abs, -1).result() == 1
    assert part_bytes(tmp_path / "out") == expected and count_started_tasks(tls_cluster) > task_count + 3


def test_other_scheduler_values_are_refused(tmp_path, source, tls_cluster):
    with Client(tls_cluster, set_as_default=False) as closed_client:
        pass
    for scheduler, message in [(8786, "must be an address"), (closed_client, "closed Client")]:
        with pytest.raises(daskpart.InputError, match=message):
            daskpart.partition(source, tmp_path / "out", 2, scheduler=scheduler)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_numpy_integers_are_accepted(tmp_path, source, expected, tls_cluster, on_cluster):
    options = {"workers": np.int64(1), "memory": np.int64(1 << 30), "scheduler": tls_cluster if on_cluster else None}
    daskpart.partition(source, tmp_path / "out", 2, method="range", **options)
    assert part_bytes(tmp_path / "out") == expected


def test_a_progress_callback_receives_every_stage(tmp_path, source, capsys):
    events = []
    daskpart.partition(source, tmp_path / "out", 2, progress=events.append)
    assert capsys.readouterr().err == ""
    stages = [list(group) for _, group in groupby(events, lambda event: event.stage)]
    printed_stages = stages_in(run_cli("partition", source, tmp_path / "other", "--parts", 2).stderr)
    assert [stage[0].stage for stage in stages] == printed_stages
    for stage in stages:
        assert [event.completed for event in stage] == list(range(len(stage)))
        assert stage[-1].total in (None, stage[-1].completed)
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].completed = 1


@pytest.mark.parametrize("worker_count", [None, 2])
def test_an_adaptive_cluster_scales_up_from_zero(tmp_path, source, expected, worker_count):
    with local_cluster(0, threads_per_worker=2) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=100)
        daskpart.partition(source, tmp_path / "out", 2, method="range", scheduler=cluster, workers=worker_count)
        assert not cluster.scheduler.unrunnable
    assert part_bytes(tmp_path / "out") == expected


def test_queued_workers_are_awaited_without_a_timeout(tmp_path, source, expected, monkeypatch, capsys):
    class FastClock:
        """Each poll takes an hour. The second worker is started after a day."""

        seconds = 0

        def monotonic(self):
            return self.seconds

        def sleep(self, seconds):
            threading.Event().wait(seconds)
            self.seconds += 3600
            if self.seconds == 24 * 3600:
                cluster.scale(2)

    monkeypatch.setattr(worker_wait, "time", FastClock())
    with local_cluster(1) as cluster:
        daskpart.partition(source, tmp_path / "out", 2, method="range", scheduler=cluster, workers=2)
    assert part_bytes(tmp_path / "out") == expected and capsys.readouterr().err.count("1 of --workers 2") == 1


def test_the_code_version_ignores_files_that_are_not_modules(tmp_path):
    package = shutil.copytree(
        Path(daskpart.__file__).parent, tmp_path / "daskpart", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / ".#api.py").symlink_to("user@host.1234")
    (package / "._api.py").write_text("extended attributes")
    (package / ".ipynb_checkpoints").mkdir()
    shutil.copy(package / "api.py", package / ".ipynb_checkpoints")
    program = "from daskpart.runtime.code_version import CODE_VERSION; print(CODE_VERSION, end='')"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == CODE_VERSION


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_commit_of_this_version_is_refused(tmp_path, source, monkeypatch, joins_late):
    def map_on_other_worker(*arguments):
        first_worker.kill()
        with extra_worker(cluster, **other_environment):
            return real_map(*arguments)

    package = tmp_path / "lib/daskpart"
    shutil.copytree(Path(daskpart.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    with open(package / "limits.py", "a") as file:
        file.write("MAX_PARTS = 8\n")
    real_map, other_environment = Job.map, {"PYTHONPATH": str(package.parent)}
    monkeypatch.setattr(Job, "map", map_on_other_worker)
    with (
        local_cluster(0) as cluster,
        extra_worker(cluster, **({} if joins_late else other_environment)) as first_worker,
        pytest.raises(daskpart.DaskpartError, match="same version and commit") as raised,
    ):
        daskpart.partition(source, tmp_path / "out", 2, method="range", scheduler=cluster)
    assert ("joined late" in str(raised.value)) == joins_late and not list(tmp_path.glob("out/part*"))
