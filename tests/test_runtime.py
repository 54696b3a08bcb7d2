"""Threads and clusters, composition, progress and the memory cap."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, get_task_stream
from hypothesis import given
from hypothesis import strategies as st
from reference import ETYPE, Example, assert_partitioned, citations, homogeneous
from support import local_cluster, part_bytes, peak_memory, run_cli, run_python

import daskpart
from daskpart.runtime.plan import MIB, PROCESS_BYTES, Budget, Needs, make_plan

ROOT = Path(__file__).parent.parent


def test_a_cluster_writes_the_same_bytes_as_threads(tmp_path, scheduler):
    example = citations(5)
    source = example.write(tmp_path / "source", 3, "csv")
    daskpart.partition(source, tmp_path / "threads", 5)
    assert run_cli("partition", source, tmp_path / "flag", "--parts", 5, "--scheduler", scheduler).exit_code == 0
    with Client(scheduler) as client, get_task_stream(client) as stream:
        daskpart.verify(daskpart.partition(source, tmp_path / "client", 5), source)
        assert client.run(lambda: "torch" in sys.modules) == dict.fromkeys(client.nthreads(), False)
    assert {"shuffle_edges", "move_features", "cut_small_levels"} <= {task["key"].split("-")[0] for task in stream.data}
    assert part_bytes(tmp_path / "threads") == part_bytes(tmp_path / "flag") == part_bytes(tmp_path / "client")
    assert_partitioned(tmp_path / "client", example)
    assert sorted(os.listdir(tmp_path)) == ["client", "flag", "source", "threads"]


def test_bad_input_on_a_worker_is_one_message_and_leaves_nothing(tmp_path, scheduler):
    source = homogeneous(4, [(0, 1), (2, 4)]).write(tmp_path / "source")
    result = run_cli("partition", source, tmp_path / "out", "--parts", 2, "--scheduler", scheduler)
    assert result.exit_code == 2 and "the destination is 4" in result.stderr
    assert os.listdir(tmp_path) == ["source"]


def test_every_call_can_be_delayed_and_take_delayed_inputs(tmp_path):
    example = citations()
    graph = daskpart.read_graph(dask.delayed(example.write)(tmp_path / "source"), compute=False)
    owners = daskpart.assign(graph, parts=dask.delayed(3), compute=False)
    checked = daskpart.verify(daskpart.dispatch(graph, owners, tmp_path / "out", compute=False), graph, compute=False)
    assert os.listdir(tmp_path) == []
    summary, assignment = dask.compute(checked, owners)
    assert_partitioned(summary, example, assignment)
    assert daskpart.partition(dask.delayed(str)(tmp_path / "source"), tmp_path / "now", 2).num_parts == 2


def test_the_pipeline_recipe_does_not_deadlock_on_one_thread(tmp_path):
    def counts(*flags):
        command = [sys.executable, ROOT / "workflows" / "pipeline.py", tmp_path, *flags]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout

    recipe = [sys.executable, ROOT / "cluster" / "local.py", "--workers", "1", "--threads", "1"]
    with subprocess.Popen(recipe, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            address = re.search(r"tcp://\S+", cluster.stdout.readline())[0]
            processes = [psutil.Process(cluster.pid), *psutil.Process(cluster.pid).children(recursive=True)]
            listening = {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}
            on_cluster = counts("--scheduler", address)
        finally:
            cluster.terminate()
    assert listening == {"127.0.0.1"}
    assert on_cluster == counts() and re.fullmatch(r"training nodes in each part:( [45]\d\d){4}\n", on_cluster)


def test_small_workers_are_refused(tmp_path):
    with (
        local_cluster(1, memory_limit="300MiB") as cluster,
        Client(cluster),
        pytest.raises(daskpart.InputError, match="more memory"),
    ):
        daskpart.partition(citations().write(tmp_path / "source"), tmp_path / "out", 2)


def test_importing_is_light_and_threads_need_no_cluster_code(tmp_path):
    code = """
import sys, daskpart
print(*(name in sys.modules for name in ("torch", "dask", "numba")))
daskpart.partition(sys.argv[1], sys.argv[2], 2)
print(*(name in sys.modules for name in ("torch", "distributed")))"""
    assert run_python(code, citations().write(tmp_path / "source"), tmp_path / "out").split() == ["False"] * 5


def test_progress_is_plain_lines_in_a_log_and_bars_on_a_terminal(tmp_path):
    arguments = "partition", citations().write(tmp_path / "source"), tmp_path / "out", "--parts", "2", "--overwrite"
    logged = run_cli(*arguments)
    assert re.search(r"^shuffle edges: 1 of 1 done in", logged.stderr, re.MULTILINE) and "\x1b" not in logged.stderr
    assert "112 nodes and 510 edges in 2 parts" in logged.stdout and "done" not in logged.stdout
    assert run_cli(*arguments, "--quiet").stderr == ""
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "daskpart", *arguments], b""
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"}) as process:
        os.close(terminal)
        with pytest.raises(OSError):  # The terminal closes.
            while True:
                shown += os.read(screen, 4096) or os.read(-1, 1)
    assert process.returncode == 0 and re.search(r"build graphs .*━", shown.decode())


@given(
    budget=st.integers(1, 1 << 40), threads=st.integers(1, 64), needs=st.builds(Needs, *[st.integers(0, 1 << 33)] * 2)
)
def test_a_plan_fits_its_budget_or_names_one_that_does(budget, threads, needs):
    try:
        plan = make_plan(Budget(budget, threads), needs)
    except daskpart.InputError as error:
        budget = int(re.search(r"--memory (\d+)MiB", str(error))[1]) * MIB
        plan = make_plan(Budget(budget, threads), needs)
        with pytest.raises(daskpart.InputError):
            make_plan(Budget(budget - MIB, threads), needs)
    assert PROCESS_BYTES + needs.state_bytes + plan.threads * (plan.task_bytes + needs.reader_bytes) <= budget
    assert plan.sort_bytes + 6 * plan.batch_bytes <= plan.task_bytes


def _hub():
    pairs = np.random.default_rng(0).integers(0, 200_000, (12_000_000, 2), np.int32)
    pairs[::2, 1] = 7
    return Example({"_N": 200_000}, {ETYPE: pairs})


def _lopsided():
    pairs = np.random.default_rng(0).integers(0, [5_000_000, 50_000], (100, 2))
    return Example({"many": 5_000_000, "few": 50_000}, {("many", "to", "few"): pairs})


def least_budget(source, out, *flags):
    refusal = run_cli("partition", source, out, *flags, "--memory", "1MB")
    assert refusal.exit_code == 2 and "done" not in refusal.stderr and not out.exists()
    return int(re.search(r"--memory (\d+)MiB", refusal.stderr)[1]) * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("method", ["random", "mincut"])
@pytest.mark.parametrize("make", [_hub, _lopsided])
def test_skewed_graphs_stay_inside_the_least_budget(tmp_path, make, method):
    source, out, flags = (
        make().write(tmp_path / "source", 1, "numpy"),
        tmp_path / "out",
        ("--parts", 2, "--method", method),
    )
    budget = least_budget(source, out, *flags)
    assert peak_memory("partition", source, out, *flags, "--memory", budget) <= budget
    if method == "random":
        budget += 32 * MIB
        assert peak_memory("verify", out, "--source", source, "--memory", budget) <= budget


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_features_of_four_times_the_budget(tmp_path):
    source, out = (
        homogeneous(320_000, [(0, 1)], x=np.zeros((320_000, 1))).write(tmp_path / "source", 1, "numpy", "numpy"),
        tmp_path / "out",
    )
    (feature,) = (path for path in source.glob("*.npy") if path.stat().st_size > 1000)
    np.lib.format.open_memmap(feature, "w+", np.float32, (320_000, 1000)).flush()  # Sparse on disk.
    budget = least_budget(source, out, "--parts", 2, "--method", "range")
    assert feature.stat().st_size > 4 * budget
    assert peak_memory("partition", source, out, "--parts", 2, "--method", "range", "--memory", budget) <= budget
    for path in out.glob("part*/node_feat*"):
        path.unlink()


def test_a_deferred_call_keeps_the_callers_working_directory(tmp_path, scheduler, monkeypatch):
    citations().write(tmp_path / "source")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        job = daskpart.partition("source", "out", 2, method="range", compute=False)
    with Client(scheduler):
        assert job.compute().path == str(tmp_path / "out")
