"""A run removes the scratch of killed runs, and never that of a live or resumable one."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from faults import kept_in
from support import run_cli

import daskpart
from daskpart.storage import files, ownership

# Runs a statement, and blocks on stdin once the named stage has made progress.
_PAUSED_RUN = """
import sys, numpy as np, daskpart
def pause(event):
    if event.stage == sys.argv[1] and event.completed:
        print("paused", flush=True)
        sys.stdin.read()
def create_frame():
    import dask.dataframe as dd
    return dd.from_dict({"src": range(50), "dst": range(1, 51)}, npartitions=2)
exec(sys.argv[2])
"""
RUNS = {
    "verify": ("collect edge IDs", "daskpart.verify('native', progress=pause)"),
    "restore": ("write table", "daskpart.restore('native', [np.arange(30)] * 2, 'result.parquet', progress=pause)"),
    "chunk": ("write chunks", "daskpart.chunk_graph('edges.csv', 'out', 2, progress=pause)"),
    "assign": ("symmetrise edges", "daskpart.assign('edges.csv', 2, progress=pause)"),
    "frames": ("shuffle edges", "daskpart.partition(create_frame(), 'out', 2, method='range', progress=pause)"),
}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """The working directory, with an edge list, its output and the temporary directory."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PYTHONPATH", str(Path(daskpart.__file__).parents[1]))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    np.savetxt("edges.csv", [(i, (i + 1) % 60) for i in range(60)], "%d", ",", header="src,dst", comments="")
    daskpart.partition("edges.csv", "native", 2, method="range", progress=False)
    return tmp_path


@contextmanager
def start_paused_run(stage, statement):
    command = [sys.executable, "-c", _PAUSED_RUN, stage, statement]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            yield process
        finally:
            process.kill()


def list_scratch(directory):
    return sorted(path for pattern in (".daskpart*/**", "tmp/.daskpart*/**") for path in directory.glob(pattern))


@pytest.mark.parametrize("name", RUNS)
def test_scratch_is_kept_while_its_run_lives_and_removed_after_a_kill(directory, name):
    with start_paused_run(*RUNS[name]) as process:
        scratch_paths = list_scratch(directory)
        assert any(path.is_file() for path in scratch_paths)
        process.send_signal(signal.SIGSTOP)
        daskpart.verify("native")
        assert list_scratch(directory) == scratch_paths
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # It stays a zombie.
        daskpart.verify("native")
        assert list_scratch(directory) == []


def test_checkpoints_of_a_killed_job_survive_other_runs(directory):
    with start_paused_run("build graphs", "daskpart.partition('edges.csv', 'out', 2, method='range', progress=pause)"):
        pass
    daskpart.verify("native")
    assert "ingest" in kept_in(run_cli("partition", "edges.csv", "out", "--parts", 2, "--method", "range").stderr)
    assert list(directory.rglob(".daskpart*")) == []


def test_a_rerun_with_another_scratch_option_leaves_nothing(directory):
    stage, statement = RUNS["chunk"]
    with start_paused_run(stage, statement.replace("progress=", "scratch='first', progress=")):
        pass
    daskpart.chunk_graph("edges.csv", "out", 2, scratch="second")
    assert list(directory.rglob(".daskpart*")) == []


def test_a_copy_of_an_unfinished_output_does_not_take_its_checkpoints(directory):
    with start_paused_run("build graphs", "daskpart.partition('edges.csv', 'out', 2, method='range', progress=pause)"):
        pass
    shutil.copytree("out", "copy")
    for name, is_resumed in [("copy", False), ("out", True)]:
        result = run_cli("partition", "edges.csv", name, "--parts", 2, "--method", "range")
        assert result.exit_code == 0 and ("ingest" in kept_in(result.stderr)) == is_resumed
        daskpart.verify(name, "edges.csv")


def test_outputs_at_equal_paths_in_two_containers_do_not_share_scratch(directory, monkeypatch):
    statement = "daskpart.partition('edges.csv', 'out', 2, method='range', scratch='shared', progress=pause)"
    command = "partition", "edges.csv", "other", "--parts", 3, "--method", "range", "--scratch"
    resolve_path = os.path.realpath
    with start_paused_run("build graphs", statement) as process, monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", lambda path, **_: re.sub("/other$", "/out", resolve_path(path)))
        result = run_cli(*command, "shared")
        assert result.exit_code == 2 and "another --scratch" in result.stderr
        assert run_cli(*command, "private").exit_code == 0
        process.communicate()
    assert daskpart.verify("out", "edges.csv").num_edges == 60


def test_entries_that_only_resemble_scratch_are_kept(directory):
    with start_paused_run(*RUNS["verify"]):
        (scratch,) = directory.glob(".daskpart-*")
    names = [f"{scratch.name}.bak", scratch.name[1:], scratch.name.replace("scratch", "saved"), ".daskpart-scratch-1"]
    for name in names:
        shutil.copytree(scratch, name)
    (link := directory / "tmp" / scratch.name).symlink_to(directory / "native")
    (scratch / "link").symlink_to(directory / "native")
    daskpart.verify("native")
    daskpart.verify("native")
    assert not scratch.exists() and link.exists() and all(map(os.path.isdir, names))


def test_a_graph_keeps_its_frame_copies_across_other_runs_and_forks(directory):
    statement = """
import os
graph = daskpart.read_graph(create_frame())
daskpart.partition(graph, 'first', 2, method='range')
if os.fork() == 0:
    sys.exit()
os.wait()
print('paused', flush=True)
sys.stdin.read()
daskpart.partition(graph, 'second', 2, method='range')
"""
    with start_paused_run("", statement) as process:
        assert daskpart.verify("first").num_edges == 50 and list(directory.glob(".daskpart-frame-*"))
        process.communicate()
        assert process.returncode == 0
    assert daskpart.verify("second").num_edges == 50 and list_scratch(directory) == []


def test_no_heartbeat_is_written_while_scratch_is_removed(directory, monkeypatch):
    def remove_after_heartbeats(path, **arguments):
        if ownership.has_owner(os.fspath(path)):
            heartbeat_written.clear()
            heartbeat_written.wait(0.2)
        remove_directory(path, **arguments)

    def write_and_signal(path):
        if is_running.is_set():
            write_heartbeat(path)
            heartbeat_written.set()

    remove_directory, write_heartbeat = os.rmdir, ownership.write_heartbeat
    heartbeat_written, is_running = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "rmdir", remove_after_heartbeats)
    monkeypatch.setattr(ownership, "write_heartbeat", write_and_signal)
    monkeypatch.setattr(ownership, "_HEARTBEAT_INTERVAL_SECONDS", 0.01)
    daskpart.verify("native", progress=lambda _: is_running.set())
    assert list_scratch(directory) == []


def test_a_job_needs_no_temporary_directory(directory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [str(directory / "missing")])
    assert daskpart.partition("edges.csv", "out", 2, method="range").num_edges == 60


def test_scratch_on_s3_is_removed_after_a_kill(directory, s3, url):
    with start_paused_run("collect edge IDs", f"daskpart.verify('native', scratch={url!r}, progress=pause)"):
        contents = s3.contents(url)
        daskpart.verify("native", scratch=url)
        assert s3.contents(url) == contents != {}
    daskpart.verify("native", scratch=url)
    assert s3.contents(url) == {}


def test_scratch_of_another_host_is_removed_once_its_heartbeat_expires(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ownership, "_get_host_id", lambda: "0" * 12)
        patch.setattr(time, "time", lambda: 1000)
        scratch = Path(ownership.add_owner_suffix(f"{tmp_path}/.daskpart-file"))
    monkeypatch.setattr(ownership, "_HEARTBEAT_INTERVAL_SECONDS", 0.01)
    with ownership.manage_directory(str(scratch)):
        while not (scratch / "heartbeat.json").exists():
            time.sleep(0.01)
        ownership.remove_abandoned_directories(str(tmp_path))
        assert scratch.exists()
    expired_scratch = scratch.with_name(scratch.name.replace("file", "frame"))
    files.write_json(str(expired_scratch / "heartbeat.json"), time.time() - 25 * 3600)
    ownership.remove_abandoned_directories(str(tmp_path))
    assert not expired_scratch.exists()
