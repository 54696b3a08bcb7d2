"""An output folder is replaced whole or not at all, and nothing foreign is lost."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from reference import assert_partitioned, citations
from support import part_bytes, run_cli

import daskpart
from daskpart.storage.output import staged_output


@pytest.fixture
def source(tmp_path):
    return citations().write(tmp_path / "source")


def partition(source, out, parts, *flags):
    return run_cli("partition", source, out, "--parts", parts, "--method", "random", *flags)


def test_a_folder_with_anything_in_it_is_refused(source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".notes").write_text("mine")
    result = partition(source, tmp_path / "out", 2)
    assert result.exit_code == 2 and "--overwrite" in result.stderr
    assert os.listdir(tmp_path / "out") == [".notes"]


def test_overwriting_removes_only_what_daskpart_wrote(source, tmp_path):
    out = tmp_path / "out"
    partition(source, out, 4)
    for name in ("notes.txt", "part0/model.pt", "part3/model.pt"):
        (out / name).write_text("mine")
    assert partition(source, out, 2, "--overwrite").exit_code == 0
    assert sorted(os.listdir(out)) == ["manifest.json", "notes.txt", "part0", "part1", "part3"]
    assert os.listdir(out / "part3") == ["model.pt"] and (out / "part0/model.pt").read_text() == "mine"
    daskpart.verify(out, source)


@pytest.mark.parametrize("name", ["manifest.json", "part1/indptr.npy", "part1"])
def test_a_foreign_file_in_the_way_is_kept(source, tmp_path, name):
    mine = tmp_path / "out" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("{}")
    result = partition(source, tmp_path / "out", 2, "--overwrite")
    assert result.exit_code == 2 and "not written by daskpart" in result.stderr
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [mine] and mine.read_text() == "{}"


def test_a_manifest_cannot_direct_deletion_outside_its_folder(source, tmp_path):
    partition(source, tmp_path / "out", 2)
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    manifest["files"]["../source/metadata.json"] = {"size": 0, "crc32": 0}
    (tmp_path / "out" / "manifest.json").write_text(json.dumps(manifest))
    assert partition(source, tmp_path / "out", 2, "--overwrite").exit_code == 2
    assert (source / "metadata.json").exists()


def test_a_failed_overwrite_leaves_the_old_output(source, tmp_path):
    partition(source, tmp_path / "out", 3)
    before, broken = part_bytes(tmp_path / "out"), citations()
    broken.edges["paper", "in", "venue"][-1, 1] = 12
    assert partition(broken.write(tmp_path / "broken"), tmp_path / "out", 2, "--overwrite").exit_code == 2
    assert part_bytes(tmp_path / "out") == before
    daskpart.verify(tmp_path / "out", source)


_KILLED_SWAP = """
import os, sys, daskpart
steps, original = iter(range(int(sys.argv[4]))), getattr(os, sys.argv[3])
def dying(*paths):
    if paths[-1].startswith(sys.argv[2] + "/part") and next(steps, None) is None:
        os._exit(9)
    return original(*paths)
setattr(os, sys.argv[3], dying)
daskpart.partition(sys.argv[1], sys.argv[2], 2, method="random", overwrite=True)
"""


@pytest.mark.parametrize(("operation", "steps"), [("remove", 5), ("rename", 5)])
def test_a_run_killed_while_overwriting_never_leaves_a_mix(source, tmp_path, operation, steps):
    out = tmp_path / "out"
    partition(source, out, 3)
    assert subprocess.run([sys.executable, "-c", _KILLED_SWAP, source, out, operation, str(steps)]).returncode == 9
    with pytest.raises(daskpart.InputError, match="did not finish"):
        daskpart.load_partition(out, 0)
    assert partition(source, out, 2, "--overwrite").exit_code == 0
    assert_partitioned(out, citations())
    assert (sorted(os.listdir(out)), sorted(os.listdir(tmp_path))) == (
        ["manifest.json", "part0", "part1"],
        ["out", "source"],
    )


def test_two_runs_cannot_share_a_folder(source, tmp_path):
    with staged_output(tmp_path / "out", "manifest.json", overwrite=False):
        result = partition(source, tmp_path / "out", 2, "--overwrite")
    assert result.exit_code == 2 and "Another daskpart run" in result.stderr


def test_odd_paths_a_chosen_scratch_and_a_move(source, tmp_path):
    out, scratch = tmp_path / "o [1]*::$x", tmp_path / "scratch"
    scratch.mkdir()
    (scratch / "mine").write_text("")
    assert partition(source, out, 2, "--scratch", scratch).exit_code == 0
    assert os.listdir(scratch) == ["mine"]
    assert_partitioned(shutil.move(out, tmp_path / "moved"), citations())
    assert all(np.load(path, allow_pickle=False) is not None for path in (tmp_path / "moved").glob("part*/*"))


def test_an_assignment_folder_goes_out_and_comes_back(source, tmp_path):
    assert run_cli("assign", source, tmp_path / "owners", "--parts", 3).exit_code == 0
    meta = json.loads((tmp_path / "owners" / "partition_meta.json").read_text())
    assert (meta["version"], meta["num_parts"], meta["algo_name"]) == ("1.0.0", 3, "metis")
    owners = {ntype: np.loadtxt(tmp_path / "owners" / f"{ntype}.txt", int) for ntype in citations().num_nodes}
    assert run_cli("partition", source, tmp_path / "out", "--assignment", tmp_path / "owners").exit_code == 0
    assert_partitioned(tmp_path / "out", citations(), owners)


@pytest.mark.parametrize(
    ("venues", "words"),
    [
        ([0] * 11, ["11", "12"]),
        ([0] * 13, ["13", "12"]),
        ([0] * 11 + [3], ["part 3", "3 parts"]),
        ([-1] * 12, ["part -1"]),
    ],
)
def test_an_assignment_that_does_not_fit(source, tmp_path, venues, words):
    daskpart.assign(source, 3, out=tmp_path / "owners", method="range")
    np.savetxt(tmp_path / "owners" / "venue.txt", venues, fmt="%d")
    result = run_cli("partition", source, tmp_path / "out", "--assignment", tmp_path / "owners")
    assert result.exit_code == 2 and all(word in result.stderr for word in ["'venue'", "venue.txt", *words])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--parts"),
        (["--parts", 0], "from 1 to 4,096"),
        (["--parts", 4097], "from 1 to 4,096"),
        (["--parts", 2, "--memory", "lots"], "such as 512MiB"),
        (["--parts", 2, "--workers", 0], "--workers"),
        (["--parts", 2, "--method", "range", "--assignment", "x"], "not both"),
    ],
)
def test_wrong_calls(source, tmp_path, flags, message):
    result = run_cli("partition", source, tmp_path / "out", *flags)
    assert result.exit_code == 2 and message in result.stderr and os.listdir(tmp_path) == ["source"]


def test_a_misspelt_python_option(source, tmp_path):
    with pytest.raises(daskpart.InputError, match=r"no option 'sed'.*seed"):
        daskpart.partition(source, tmp_path / "out", 2, sed=1)
