"""Workers die, join and stall; and those that are unfit are found before the work starts."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import pytest
from faults import SMALL_ENTRIES, kept_in, kill_drivers, stages_in, striking
from reference import citations
from support import local_cluster, part_bytes, run_cli

import daskpart
from daskpart.assignment.mincut import level
from daskpart.runtime import cluster as cluster_runner
from daskpart.runtime.job import Job
from daskpart.runtime.progress import Progress

FLAGS = "--parts", 3, "--halo-hops", 2


@pytest.fixture
def source(tmp_path, monkeypatch):
    """With the bytes of an undisturbed run beside it."""
    monkeypatch.setattr(level, "SMALL_ENTRIES", SMALL_ENTRIES)
    monkeypatch.setattr(level, "LIGHT_ENTRIES", 0)
    source = citations(4).write(tmp_path / "source", 3, "csv")
    assert "contract" in stages_in(run_cli("partition", source, tmp_path / "whole", *FLAGS).stderr)
    return source


def assert_undisturbed(result, folder):
    assert result.exit_code == 0, result.stderr
    assert part_bytes(folder / "out") == part_bytes(folder / "whole")
    assert not list(folder.rglob(".daskpart*"))


def sabotage(monkeypatch, folder, fault):
    """In each stage, the first task to have done its work calls `fault` instead of returning. Returns the stages."""
    folder.mkdir()
    real_map, stages = Job.map, []

    def faulty_map(self, stage, task, items, plan, shown=True):
        if not items or (not shown and stages[-1:] == [stage]):  # Rounds in a row count as one stage.
            return real_map(self, stage, task, items, plan, shown)
        stages.append(stage)
        mark = str(folder / str(len(stages)))

        def faulty(item):
            result = task(item)
            try:
                os.close(os.open(mark, os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                return result
            fault()
            return result

        return real_map(self, stage, faulty, items, plan, shown)

    monkeypatch.setattr(Job, "map", faulty_map)
    return stages


@contextmanager
def extra_worker(cluster, prefix=(), **environment):
    command = [*prefix, sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--memory-limit", "2GiB"]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def test_a_worker_killed_in_each_stage_ends_in_the_same_bytes(tmp_path, source, monkeypatch):
    """Each is replaced, so workers join all along. A nanny would give up on one that is killed as it starts."""

    def supervise():
        while not done.is_set():
            with extra_worker(cluster) as worker:
                while worker.poll() is None and not done.wait(0.02):
                    pass

    stages = sabotage(monkeypatch, tmp_path / "marks", lambda: os.kill(os.getpid(), signal.SIGKILL))
    done = threading.Event()
    with local_cluster(0) as cluster, ThreadPoolExecutor(2) as supervisors:
        try:
            supervisors.submit(supervise), supervisors.submit(supervise)
            result = run_cli("partition", source, tmp_path / "out", *FLAGS, "--scheduler", cluster.scheduler_address)
        finally:
            done.set()
    assert "round" in stages and len(os.listdir(tmp_path / "marks")) == len(stages) > 12
    assert_undisturbed(result, tmp_path)


def test_a_job_without_workers_says_so_and_waits(tmp_path, source, monkeypatch):
    real_map, later = Job.map, ExitStack()

    def deserted_map(self, stage, task, items, plan, shown=True):
        if stage == "build graphs":
            first.kill()
            threading.Timer(0.5, later.enter_context, [extra_worker(cluster)]).start()
        return real_map(self, stage, task, items, plan, shown)

    monkeypatch.setattr(Job, "map", deserted_map)
    monkeypatch.setattr(cluster_runner, "_WATCH_SECONDS", 0.1)
    with local_cluster(0) as cluster, extra_worker(cluster) as first, later:
        flags = "--parts", 3, "--method", "range", "--scheduler", cluster.scheduler_address
        result = run_cli("partition", source, tmp_path / "out", *flags)
    assert result.exit_code == 0 and result.stderr.partition("shuffle edges")[2].count("has no workers") == 1


def test_a_worker_that_stalls_is_waited_for(tmp_path, source, scheduler, monkeypatch):
    def freeze():
        with subprocess.Popen(["sh", "-c", f"kill -STOP {os.getpid()}; sleep 0.3; kill -CONT {os.getpid()}"]):
            pass

    sabotage(monkeypatch, tmp_path / "marks", freeze)
    assert_undisturbed(run_cli("partition", source, tmp_path / "out", *FLAGS, "--scheduler", scheduler), tmp_path)


def test_a_frozen_worker_does_not_hold_up_an_interrupt(tmp_path, source, monkeypatch):
    def freeze_and_interrupt(number):
        if number == 2:
            worker.send_signal(signal.SIGSTOP)
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "stage", striking(freeze_and_interrupt))
    with local_cluster(0) as cluster, extra_worker(cluster) as worker:
        result = run_cli("partition", source, tmp_path / "out", *FLAGS, "--scheduler", cluster.scheduler_address)
        assert len(cluster.scheduler.workers) == 1  # So the run did not wait until Dask dropped it.
    assert "same command to continue" in result.stderr


def test_a_task_that_kills_every_worker_is_one_message(tmp_path, source, monkeypatch):
    real_map = Job.map

    def fatal_map(self, stage, task, items, plan, shown=True):
        return real_map(self, stage, (lambda _: os._exit(9)) if stage == "build graphs" else task, items, plan, shown)

    command = "partition", source, tmp_path / "out", *FLAGS
    with monkeypatch.context() as patch, local_cluster(1) as cluster:
        cluster.scheduler.allowed_failures = 0
        patch.setattr(Job, "map", fatal_map)
        result = run_cli(*command, "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 1 and "'build graphs' died" in result.stderr and "same command" in result.stderr
    assert_undisturbed(run_cli(*command), tmp_path)


def test_a_lost_scheduler_is_one_message(tmp_path, source, monkeypatch):
    real_map, command = Job.map, ("partition", source, tmp_path / "out", *FLAGS)

    def losing_map(self, stage, task, items, plan, shown=True):
        if stage == "symmetrise edges":
            threading.Timer(0.3, cluster.close).start()
            task = lambda _: time.sleep(3)  # noqa: E731
        return real_map(self, stage, task, items, plan, shown)

    with monkeypatch.context() as patch, local_cluster(1) as cluster:
        patch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", "2s")
        patch.setattr(Job, "map", losing_map)
        result = run_cli(*command, "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 1 and "scheduler was lost" in result.stderr and "same command" in result.stderr
    assert_undisturbed(run_cli(*command), tmp_path)


def test_a_killed_driver_continues_on_the_same_cluster(tmp_path, source, scheduler):
    command = "partition", source, tmp_path / "out", *FLAGS, "--scheduler", scheduler
    assert [code for code, _ in kill_drivers([(4, command), (4, command)])] == [-signal.SIGKILL] * 2
    result = run_cli(*command)
    assert "assignment" in kept_in(result.stderr)
    assert_undisturbed(result, tmp_path)


def test_running_tasks_stop_when_their_stage_fails(tmp_path, source, scheduler, monkeypatch):
    def task(item):
        from daskpart.runtime.stopping import stop_if_asked

        while item == 0 and not (tmp_path / "started").exists():
            time.sleep(0.01)
        if item == 0:
            raise daskpart.InputError("bad block")
        (tmp_path / "started").touch()
        try:
            while True:
                stop_if_asked()
                time.sleep(0.01)
        finally:
            (tmp_path / "stopped").touch()

    real_map = Job.map
    monkeypatch.setattr(Job, "map", lambda self, stage, _, items, plan: real_map(self, stage, task, [0, 1], plan))
    result = run_cli("partition", source, tmp_path / "out", *FLAGS, "--scheduler", scheduler)
    assert "bad block" in result.stderr and (tmp_path / "stopped").exists()


def another_daskpart(folder, is_broken=False):
    shutil.copytree(Path(daskpart.__file__).parent, folder / "daskpart", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "daskpart" / "version.py").write_text("raise ImportError" if is_broken else '__version__ = "0.0.1"')
    return str(folder)


@pytest.mark.parametrize(("is_missing", "words"), [(False, "has daskpart 0.0.1+"), (True, "has no daskpart")])
def test_a_worker_with_another_version_is_found_first(tmp_path, source, is_missing, words):
    with local_cluster(0) as cluster, extra_worker(cluster, PYTHONPATH=another_daskpart(tmp_path / "lib", is_missing)):
        result = run_cli("partition", source, tmp_path / "out", *FLAGS, "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 2 and words in result.stderr and stages_in(result.stderr) == []
    assert not (tmp_path / "out").exists()


def test_a_late_worker_with_another_version_does_no_work(tmp_path, source, monkeypatch):
    real_map, command = Job.map, ("partition", source, tmp_path / "out", *FLAGS)

    def swapping_map(self, stage, task, items, plan, shown=True):
        if stage != "symmetrise edges":
            return real_map(self, stage, task, items, plan, shown)
        fit.kill()
        with extra_worker(cluster, PYTHONPATH=another_daskpart(tmp_path / "lib")):
            return real_map(self, stage, task, items, plan, shown)

    with monkeypatch.context() as patch, local_cluster(0) as cluster, extra_worker(cluster) as fit:
        patch.setattr(Job, "map", swapping_map)
        result = run_cli(*command, "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 1 and "joined late" in result.stderr and "0.0.1" in result.stderr
    assert_undisturbed(run_cli(*command), tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="hiding a folder from one process needs root")
@pytest.mark.parametrize("name", ["source", "scratch", "outputs"])
def test_a_worker_that_cannot_see_a_path_is_found_first(tmp_path, source, name):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("this machine does not allow mount namespaces")
    (tmp_path / name).mkdir(exist_ok=True)
    hiding = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', tmp_path / name
    command = "partition", source, tmp_path / "outputs" / "out", *FLAGS, "--scratch", tmp_path / "scratch"
    with local_cluster(0) as cluster, extra_worker(cluster, hiding):
        result = run_cli(*command, "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 2 and stages_in(result.stderr) == []
    assert "cannot see" in result.stderr and f" {tmp_path / name}/" in result.stderr
