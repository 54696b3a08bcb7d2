"""A killed job continues from its finished stages, and from nothing else."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from faults import SMALL_ENTRIES, kept_in, kill_drivers, stages_in, striking
from reference import assert_partitioned, citations
from support import part_bytes, run_cli

import daskpart
from daskpart.assignment.mincut import level
from daskpart.runtime import journal, scratch
from daskpart.runtime.progress import Progress
from daskpart.storage import files
from daskpart.storage.plain import NotPlainError, from_plain


@pytest.fixture(autouse=True)
def sharded_levels(monkeypatch):
    monkeypatch.setattr(level, "SMALL_ENTRIES", SMALL_ENTRIES)


@pytest.fixture
def source(tmp_path):
    return citations(10).write(tmp_path / "source", 3, "csv")


@pytest.fixture
def tables(tmp_path):
    """String IDs, a text column, a Hive partition and a dangling edge."""
    rng, folder = np.random.default_rng(0), tmp_path / "tables"
    (folder / "edges" / "day=7").mkdir(parents=True)
    names = np.array([f"user {n}" for n in range(601)])
    pd.DataFrame({"id": names[:600], "bio": names[1:], "x": rng.random(600)}).to_csv(folder / "nodes.csv", index=False)
    pairs = names[rng.integers(0, 601, (4000, 2))]
    pd.DataFrame(pairs, columns=["src", "dst"]).to_parquet(folder / "edges" / "day=7" / "0.parquet")
    return folder


def interrupted(monkeypatch, stage, *arguments):
    """In this process. `stage` is the name of the last stage to finish."""

    def interrupt(number):
        if stage in stages:
            raise KeyboardInterrupt

    stages, add_seconds = [], Progress.add_seconds
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "add_seconds", lambda self, name, s: (stages.append(name), add_seconds(self, name, s)))
        patch.setattr(Progress, "stage", striking(interrupt))
        result = run_cli(*arguments)
    assert result.exit_code == 1 and "run the same command to continue" in result.stderr
    return result


def hidden(folder):
    return sorted(path.name for path in Path(folder).rglob(".*"))


@pytest.mark.parametrize(
    ("graph", "flags"),
    [
        ("source", ["--trainers-per-part", 2, "--halo-hops", 2, "--cache-ratio", 0.2]),
        ("tables", ["--method", "random", "--drop-dangling", "--add-reverse"]),
        ("source", ["--method", "range", "--format", "graphbolt"]),
    ],
)
def test_a_driver_killed_in_each_stage_ends_in_the_same_bytes(tmp_path, request, graph, flags):
    def command(name):
        return "partition", request.getfixturevalue(graph), tmp_path / f"out-{name}", "--parts", 3, *flags

    whole = run_cli(*command("whole"))
    stages, repeated = stages_in(whole.stderr), []
    for number, (code, _) in enumerate(kill_drivers([(n, command(n)) for n in range(len(stages) - 1)])):
        assert code == -signal.SIGKILL and not (tmp_path / f"out-{number}" / "manifest.json").exists()
        # Another budget and worker count must not matter.
        rerun = run_cli(*command(number), "--memory", "600MiB", "--workers", 1)
        assert rerun.exit_code == 0 and part_bytes(command(number)[2]) == part_bytes(tmp_path / "out-whole")
        assert set(warnings_in(rerun.stderr)) == set(warnings_in(whole.stderr))
        repeated.append(len(stages_in(rerun.stderr)) - (len(stages) - number))
    assert hidden(tmp_path) == []
    assert repeated[-1] <= 4 and max(repeated) < len(stages) / 2 + 1
    if "--method" not in flags:
        assert {"contract", "cut small levels"} < set(stages) and max(repeated) <= 3


def warnings_in(log):
    return [line for line in log.splitlines() if line.startswith("warning")]


def test_a_job_killed_again_and_again_gets_done(tmp_path, source):
    daskpart.partition(source, tmp_path / "whole", 3)
    command = "partition", source, tmp_path / "out", "--parts", 3
    codes = [code for code, _ in kill_drivers([(3, command)] * 8)]
    assert codes[:3] == [-signal.SIGKILL] * 3 and 0 in codes
    assert part_bytes(tmp_path / "out") == part_bytes(tmp_path / "whole") and hidden(tmp_path) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_how_to_continue(tmp_path, source, stop):
    command = "partition", source, tmp_path / "out", "--parts", 3, "--quiet"
    (early_code, early), (code, log) = kill_drivers([(0, command), (3, command)], stop)
    assert early_code > 0 and "starts from the beginning" in early
    assert code > 0 and "run the same command to continue" in log and "Traceback" not in log
    assert kept_in(run_cli(*command[:-1]).stderr) == ["ingest", "finest level"]


@pytest.mark.parametrize("first_on_cluster", [True, False])
def test_threads_and_a_cluster_continue_each_other(tmp_path, source, scheduler, monkeypatch, first_on_cluster):
    command = "partition", source, tmp_path / "out", "--parts", 3, "--method", "random"
    first, second = [("--scheduler", scheduler), ()][:: 1 if first_on_cluster else -1]
    interrupted(monkeypatch, "move features", *command, *first)
    assert "graphs" in kept_in(run_cli(*command, *second).stderr)
    assert_partitioned(tmp_path / "out", citations(10))


def _rewrite_keeping_size_and_time(source):
    path = source / "0.csv"
    before = path.stat()
    path.write_text("".join(reversed(path.read_text().splitlines(keepends=True))))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", [_rewrite_keeping_size_and_time, "--seed=1", "--parts=2", "--add-reverse"])
def test_changed_input_or_options_reuse_nothing(tmp_path, source, monkeypatch, change):
    flags = ["--parts", 3, "--method", "random"]
    interrupted(monkeypatch, "move features", "partition", source, tmp_path / "out", *flags)
    change(source) if callable(change) else flags.append(change)
    assert kept_in(run_cli("partition", source, tmp_path / "out", *flags).stderr) == []
    run_cli("partition", source, tmp_path / "fresh", *flags)
    assert part_bytes(tmp_path / "out") == part_bytes(tmp_path / "fresh") and hidden(tmp_path) == []


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_given_assignment_counts_as_input(tmp_path, source, monkeypatch, is_changed):
    owners = daskpart.assign(source, 3, tmp_path / "owners", method="random")
    command = "partition", source, tmp_path / "out", "--assignment", tmp_path / "owners"
    interrupted(monkeypatch, "build graphs", *command)
    if is_changed:
        owners["venue"][:] = owners["venue"][::-1]
        np.savetxt(tmp_path / "owners" / "venue.txt", owners["venue"], fmt="%d")
    assert ("graphs" in kept_in(run_cli(*command).stderr)) != is_changed
    assert_partitioned(tmp_path / "out", citations(10), owners)


def test_a_file_behind_a_linked_folder_counts_as_input(tmp_path, monkeypatch):
    source = daskpart.generate(tmp_path / "source", 100, 900)
    for name in ("owners", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "owners" / "link").symlink_to("../elsewhere")
    owners = pd.DataFrame({"id": range(100), "part": np.arange(100) % 2})
    owners[:50].to_parquet(tmp_path / "owners" / "0.parquet")
    owners[50:].to_parquet(tmp_path / "elsewhere" / "1.parquet")
    command = "partition", source, tmp_path / "out", "--assignment", tmp_path / "owners"
    interrupted(monkeypatch, "build graphs", *command)
    owners[50:].assign(part=1 - owners.part).to_parquet(tmp_path / "elsewhere" / "1.parquet")
    assert kept_in(run_cli(*command).stderr) == []
    daskpart.verify(tmp_path / "out", source)


def test_every_file_that_is_read_counts_as_input(tmp_path, tables):
    def files_in(folder):
        return sorted(str(path) for path in folder.rglob("*.*") if path.suffix != ".json")

    for edge_format, feature_format in [("csv", "numpy"), ("numpy", "parquet"), ("parquet", "parquet")]:
        folder = citations().write(tmp_path / edge_format, 2, edge_format, feature_format)
        assert daskpart.read_graph(folder, add_reverse=True).bulk_paths == files_in(folder)
    np.save(extra := tmp_path / "y.npy", np.zeros(600))
    assert daskpart.read_graph(tables, node_features={"y": extra}).bulk_paths == [*files_in(tables), str(extra)]


def test_text_that_looks_like_a_path_is_not_one(tmp_path):
    (source := tmp_path / "edges.csv").write_text("src,dst,nosuch://column\n/a,nosuch://b,nosuch://c\n/a,/a,x\n")
    assert daskpart.read_graph(source).bulk_paths == [str(source)]
    assert daskpart.partition(source, tmp_path / "out", 2).num_edges == 2


def test_damaged_scratch_and_staging_are_made_again(tmp_path, source, monkeypatch):
    daskpart.partition(source, tmp_path / "whole", 3)
    command = "partition", source, tmp_path / "out", "--parts", 3
    for pattern in ["finished.json", "finished.arrays", "edge-owners*/*", "indices.npy"]:
        interrupted(monkeypatch, "count rows", *command)
        for path in (found := [p for p in tmp_path.rglob(pattern) if "whole" not in p.parts]):
            path.write_bytes(bytes(path.stat().st_size))
        assert found and "graphs" not in kept_in(run_cli(*command).stderr)
        assert part_bytes(tmp_path / "out") == part_bytes(tmp_path / "whole")
        shutil.rmtree(tmp_path / "out")


@pytest.mark.parametrize(("flush_seconds", "kept"), [(0, ["ingest", "assignment", "graphs"]), (3600, [])])
def test_after_a_restart_only_flushed_work_counts(tmp_path, source, monkeypatch, flush_seconds, kept):
    command = "partition", source, tmp_path / "out", "--parts", 3
    monkeypatch.setattr(journal, "FLUSH_SECONDS", flush_seconds)
    interrupted(monkeypatch, "count rows", *command)
    monkeypatch.setattr(journal, "_this_boot", lambda: "another")
    assert [name for name in kept_in(run_cli(*command).stderr) if name != "GraphStorm files"] == kept


def test_a_wrong_call_keeps_the_finished_work(tmp_path, source, monkeypatch):
    command = "partition", source, tmp_path / "out", "--parts", 3
    run_cli(*command, "--seed", 1)
    interrupted(monkeypatch, "count rows", *command, "--overwrite")
    daskpart.verify(tmp_path / "out", source)
    assert run_cli(*command).exit_code == run_cli(*command, "--overwrite", "--memory", "1MB").exit_code == 2
    assert "graphs" in kept_in(run_cli(*command, "--overwrite").stderr)
    assert (
        "cut small levels"
        in json.loads((tmp_path / "out" / "manifest.json").read_text())["statistics"]["stage_seconds"]
    )


def test_costly_work_is_dropped_only_with_overwrite(tmp_path, source, monkeypatch):
    command = "partition", source, tmp_path / "out", "--parts", 3
    monkeypatch.setattr(scratch, "FLUSH_SECONDS", 0)
    interrupted(monkeypatch, "symmetrise edges", *command)
    slip = run_cli(*command, "--seed", 1)
    assert slip.exit_code == 2 and "unfinished run with other input" in slip.stderr
    assert "ingest" in kept_in(interrupted(monkeypatch, "count rows", *command).stderr)
    meant = run_cli(*command, "--seed", 1, "--overwrite")
    assert meant.exit_code == 0 and "its work is dropped" in meant.stderr and hidden(tmp_path) == []


@pytest.mark.parametrize("is_replaced", [True, False])
def test_an_input_replaced_while_the_job_runs_is_an_error(tmp_path, monkeypatch, is_replaced):
    def meddle(number):
        if number == 2:
            (tmp_path / "new").replace(source) if is_replaced else source.chmod(0o444)

    source = tmp_path / "edges.parquet"
    for seed, path in enumerate([source, tmp_path / "new"]):
        rows = np.random.default_rng(seed).integers(0, 100, (900, 3))
        pd.DataFrame(rows, columns=["src", "dst", "w"]).to_parquet(path, compression=None, use_dictionary=False)
    os.utime(tmp_path / "new", (0, 0))
    monkeypatch.setattr(Progress, "stage", striking(meddle))
    result = run_cli("partition", source, tmp_path / "out", "--parts", 2, "--method", "range", "--num-nodes", 100)
    assert ("edges.parquet changed while" in result.stderr) == is_replaced != (tmp_path / "out").exists()


def test_an_output_inside_a_table_is_refused(tmp_path, tables):
    result = run_cli("partition", tables, tables / "edges" / "out", "--parts", 2, "--drop-dangling")
    assert result.exit_code == 2 and "inside the table" in result.stderr
    assert run_cli("partition", tables, tables / "out", "--parts", 2, "--drop-dangling").exit_code == 0


def test_another_path_to_the_same_output_leaves_no_scratch(tmp_path, source, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    interrupted(monkeypatch, "symmetrise edges", "partition", source, tmp_path / "link" / "out", "--parts", 3)
    assert run_cli("partition", source, tmp_path / "real" / "out", "--parts", 3).exit_code == 0
    assert hidden(tmp_path) == []


def test_the_old_scratch_goes_when_another_is_chosen(tmp_path, source, monkeypatch):
    command = "partition", source, tmp_path / "out", "--parts", 3
    interrupted(monkeypatch, "count rows", *command)
    assert run_cli(*command, "--scratch", tmp_path / "elsewhere").exit_code == 0 and hidden(tmp_path) == []


@pytest.mark.parametrize("command", ["assign", "export"])
def test_other_commands_resume(tmp_path, source, monkeypatch, command):
    if command == "assign":
        arguments, stage = (source, tmp_path / "out", "--parts", 3), "contract"
    else:
        native = daskpart.partition(source, tmp_path / "native", 3)
        arguments, stage = (native.path, tmp_path / "out", "--format", "dgl"), "build halos"
    interrupted(monkeypatch, stage, command, *arguments)
    rerun = run_cli(command, *arguments)
    assert rerun.exit_code == 0 and kept_in(rerun.stderr) and hidden(tmp_path) == []


def test_a_graph_in_memory_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(number):
        if number == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "stage", striking(interrupt))
    with pytest.raises(KeyboardInterrupt):
        daskpart.partition(np.random.default_rng(0).integers(0, 500, (4000, 2)), tmp_path / "out", 3)
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_full_disk_is_named_and_the_run_continues(tmp_path, scheduler, on_cluster):
    source, disk = daskpart.generate(tmp_path / "source", 5000, 20_000, feature_dim=256), tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk]).returncode:
        pytest.skip("this machine does not allow mounts")
    try:
        command = ["partition", source, disk / "out", "--parts", 3, *["--scheduler", scheduler] * on_cluster]
        full = run_cli(*command)
        assert full.exit_code == 1 and "disk is full" in full.stderr and "same command" in full.stderr
        subprocess.run(["mount", "-o", "remount,size=30m", disk], check=True)
        assert {"assignment", "graphs"} <= set(kept_in(run_cli(*command).stderr))
        daskpart.verify(disk / "out", source)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_data_reaches_the_disk_before_the_manifest_is_in_place(tmp_path, source, monkeypatch):
    out, flushed, fsync = tmp_path / "out", set(), os.fsync

    def record(descriptor):
        if not (out / "manifest.json").exists():
            flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    daskpart.partition(source, out, 3)
    assert {path.stat().st_ino for path in [out, *out.rglob("*")]} <= flushed


def test_a_kill_after_the_swap_is_completed_by_the_same_command(tmp_path, source, monkeypatch):
    command = "partition", source, tmp_path / "out", "--parts", 3
    last = len(stages_in(run_cli("partition", source, tmp_path / "whole", "--parts", 3).stderr)) - 1
    assert kill_drivers([(last, command)])[0][0] == -signal.SIGKILL and hidden(tmp_path)
    rerun = run_cli(*command)
    assert rerun.exit_code == 0 and stages_in(rerun.stderr) == [] and hidden(tmp_path) == []
    assert part_bytes(tmp_path / "out") == part_bytes(tmp_path / "whole")
    assert run_cli(*command).exit_code == 2


@pytest.mark.parametrize("kind", ["os:system", "daskpart.__main__:main", "daskpart.storage.files:remove_tree"])
def test_a_record_builds_nothing_but_records(tmp_path, kind):
    with pytest.raises(NotPlainError):
        from_plain([kind, str(tmp_path)], np.array)
    assert files.exists(str(tmp_path))
