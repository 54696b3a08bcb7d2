"""No command deletes or writes through a symlink inside its output."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from faults import kept_in, striking
from support import part_bytes, run_cli

import daskpart
from daskpart.runtime.progress import Progress

COMMANDS = ["partition", "assign", "export", "chunk", "generate"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    daskpart.generate(directory / "source", 60, 300, feature_dim=2, progress=False)
    daskpart.partition(directory / "source", directory / "native", 3, method="range", progress=False)
    return directory


def run_command(inputs, command, output_directory, count, *flags):
    """`count` is the number of parts or chunks, so that two runs write different files."""
    arguments = {
        "partition": [inputs / "source", output_directory, "--parts", count, "--method", "range"],
        "assign": [inputs / "source", output_directory, "--parts", count, "--method", "range"],
        "export": [inputs / "native", output_directory, "--format", "dgl", "--halo-hops", count - 1],
        "chunk": [inputs / "source", output_directory, "--chunks", count],
        "generate": [output_directory, "--num-nodes", 10 * count, "--num-edges", 50],
    }
    return run_cli(command, *arguments[command], *flags)


def take_snapshot(directory):
    paths = [directory, *directory.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def list_entries(directory):
    return sorted((str(path.relative_to(directory)), path.is_symlink()) for path in directory.rglob("*"))


def link_top_level_entries(other, output_directory):
    output_directory.mkdir()
    for path in other.iterdir():
        (output_directory / path.name).symlink_to(path)


def link_directories(other, output_directory):
    output_directory.mkdir()
    for path in other.iterdir():
        (os.symlink if path.is_dir() else shutil.copy)(path, output_directory / path.name)


def link_files(other, output_directory):
    shutil.copytree(other, output_directory, copy_function=os.symlink)


@pytest.mark.parametrize("create_links", [link_top_level_entries, link_directories, link_files])
@pytest.mark.parametrize("command", COMMANDS)
def test_overwrite_removes_only_the_links(inputs, tmp_path, command, create_links):
    other, output_directory, expected = (tmp_path / name for name in ("other", "out", "expected"))
    assert run_command(inputs, command, other, 3).exit_code == run_command(inputs, command, expected, 2).exit_code == 0
    create_links(other, output_directory)
    snapshot = take_snapshot(other)
    assert run_command(inputs, command, output_directory, 2).exit_code == 2
    assert run_command(inputs, command, output_directory, 2, "--overwrite").exit_code == 0
    assert take_snapshot(other) == snapshot
    assert list_entries(output_directory) == list_entries(expected)
    assert part_bytes(output_directory) == part_bytes(expected)


@pytest.mark.parametrize("target", ["other", "other/notes.txt", "other/missing"])
@pytest.mark.parametrize(
    "name",
    [
        "part0",
        "part1/indptr.npy",
        ".daskpart-lock",
        ".daskpart-unfinished",
        ".daskpart-unfinished/.daskpart-staging",
        ".daskpart-unfinished/.daskpart-staging/part0",
        ".daskpart-unfinished/swap.json",
        ".daskpart-unfinished/run.json",
    ],
)
def test_a_link_at_a_name_that_the_run_writes_is_replaced(inputs, tmp_path, name, target):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").write_text("mine")
    (link := tmp_path / "out" / name).parent.mkdir(parents=True)
    link.symlink_to(tmp_path / target)
    snapshot = take_snapshot(tmp_path / "other")
    assert run_command(inputs, "partition", tmp_path / "out", 3, "--overwrite").exit_code == 0
    assert take_snapshot(tmp_path / "other") == snapshot
    assert list_entries(tmp_path / "out") == list_entries(inputs / "native")


@pytest.mark.parametrize("pattern", [".daskpart-scratch-*", ".daskpart-scratch-*/*/", "out/*/.daskpart-staging/part1"])
def test_a_resumed_job_follows_no_link_in_its_checkpoints(inputs, tmp_path, monkeypatch, pattern):
    def interrupt(_):
        if list(tmp_path.glob("out/*/*/part1/node_feat*")):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "stage", striking(interrupt))
        assert "same command" in run_command(inputs, "partition", tmp_path / "out", 3).stderr
    link = Path(max(tmp_path.glob(pattern)))
    link.symlink_to(link.rename(tmp_path / "other"))
    snapshot = take_snapshot(tmp_path / "other")
    result = run_command(inputs, "partition", tmp_path / "out", 3)
    assert result.exit_code == 0 and "graphs" not in kept_in(result.stderr)
    assert take_snapshot(tmp_path / "other") == snapshot
    assert part_bytes(tmp_path / "out") == part_bytes(inputs / "native")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_directory_itself_may_be_a_link(inputs, tmp_path, command):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    assert run_command(inputs, command, tmp_path / "link", 3).exit_code == 0
    assert run_command(inputs, command, tmp_path / "link", 2, "--overwrite").exit_code == 0
    run_command(inputs, command, tmp_path / "expected", 2)
    assert (tmp_path / "link").is_symlink() and list_entries(tmp_path / "real") == list_entries(tmp_path / "expected")


@pytest.mark.parametrize("command", ["restore", "report"])
def test_a_linked_output_file_is_replaced_as_a_link(inputs, tmp_path, command):
    def write_file(path):
        if command == "report":
            daskpart.report(inputs / "native").write_html(path)
        else:
            daskpart.restore(inputs / "native", [np.arange(20)] * 3, path, overwrite=True)

    (tmp_path / "other").mkdir()
    write_file(tmp_path / "other/result")
    (tmp_path / "link").symlink_to("other/result")
    snapshot = take_snapshot(tmp_path / "other")
    write_file(tmp_path / "link")
    assert take_snapshot(tmp_path / "other") == snapshot and not (tmp_path / "link").is_symlink()
