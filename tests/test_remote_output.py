"""An output on an S3 server: one run at a time, replaced whole, and continued after a kill."""

import os
import pickle
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from faults import kept_in, kill_drivers, stages_in
from object_store import recorded_requests
from reference import citations
from support import part_bytes, run_cli

import daskpart
from daskpart import DaskpartError, InputError
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Needs
from daskpart.storage import fence, files
from daskpart.storage.checksum import FileRecord
from daskpart.storage.locking import locked
from daskpart.storage.output import staged_output
from daskpart.storage.s3 import lease


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(fence, "TRUST_SECONDS", 0.05)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return citations().write(tmp_path_factory.mktemp("source") / "graph")


@pytest.fixture(scope="module")
def expected(source):
    return part_bytes(daskpart.partition(source, source.parent / "out", 2, method="random").path)


def command(source, out, parts=2, *flags):
    return "partition", source, out, "--parts", parts, "--method", "random", *flags


def assert_just_the_output(s3, url, expected):
    found = s3.contents(url)
    assert found.pop("out/manifest.json") and not s3.open_uploads(url)
    assert found == {f"out/{name}": content for name, content in expected.items()}


def test_overwriting_removes_only_what_daskpart_wrote(s3, url, source, expected):
    assert run_cli(*command(source, f"{url}/out", 3)).exit_code == 0
    assert "--overwrite" in run_cli(*command(source, f"{url}/out")).stderr
    s3.fs.pipe_file(f"{url}/out/part2/model.pt", b"mine")
    assert run_cli(*command(source, f"{url}/out", 2, "--overwrite")).exit_code == 0
    assert_just_the_output(s3, url, expected | {"part2/model.pt": b"mine"})


@pytest.mark.parametrize("name", ["manifest.json", "part1/indptr.npy", "part1", "part1/indptr.npy/mine"])
def test_a_foreign_object_in_the_way_is_kept(s3, url, source, name):
    s3.fs.pipe_file(f"{url}/out/{name}", b"{}")
    result = run_cli(*command(source, f"{url}/out", 2, "--overwrite"))
    assert result.exit_code == 2 and "not written by daskpart" in result.stderr
    assert s3.contents(url) == {f"out/{name}": b"{}"}


def test_a_swap_costs_one_request_a_file(s3, url):
    records = {f"part{part}/a": FileRecord(1) for part in range(80)}
    for content in (b"1", b"2"):
        with staged_output(url, "index.json", overwrite=True) as output:
            s3.fs.pipe({f"{output.staging}/{name}": content for name in records})
            with recorded_requests() as requests:
                output.commit({}, records)
    changes = [
        (method, key.partition("/")[2]) for method, key in requests if method not in ("get_object", "put_object")
    ]
    assert len(changes) < len(records) + 20
    order = [change for change in changes if change[0].startswith(("copy", "delete")) and "daskpart" not in change[1]]
    assert order[0] == ("delete_object", "index.json") and order[-1] == ("copy_object", "index.json")
    assert s3.part_bytes(url) == dict.fromkeys(records, b"2")


def test_a_killed_driver_is_continued_without_clearing_up(s3, url, tmp_path, source, expected):
    stages = stages_in(run_cli(*command(source, tmp_path / "out")).stderr)
    runs = [(stages.index(name), command(source, f"{url}/{name[0]}/out")) for name in ("build graphs", "seal features")]
    for (_, arguments), (code, _) in zip(runs, kill_drivers(runs), strict=True):
        assert code == -signal.SIGKILL and s3.fs.exists(f"{arguments[2]}/.daskpart-lock")
        key = f"{arguments[2].split('/', 3)[3]}/.daskpart-unfinished/.daskpart-staging/part0/large"
        s3.fs.call_s3("create_multipart_upload", Bucket="tests", Key=key)
        rerun = run_cli(*arguments)
        assert rerun.exit_code == 0 and kept_in(rerun.stderr) and "shuffle edges" not in stages_in(rerun.stderr)
        assert_just_the_output(s3, arguments[2].removesuffix("/out"), expected)


_KILLED_SWAP = """
import os, sys, daskpart
from daskpart.storage.s3 import store
steps, copy_object = iter(range(20)), store.copy_object
store.copy_object = lambda *own: os._exit(9) if next(steps, None) is None else copy_object(*own)
daskpart.partition(sys.argv[1], sys.argv[2], 2, method="random", overwrite=True)
"""


def test_a_run_killed_while_overwriting_never_leaves_a_mix(s3, url, source, expected):
    run_cli(*command(source, f"{url}/out", 3))
    assert subprocess.run([sys.executable, "-c", _KILLED_SWAP, source, f"{url}/out"]).returncode == 9
    assert "did not finish" in run_cli("verify", f"{url}/out").stderr
    assert run_cli(*command(source, f"{url}/out", 2, "--overwrite")).exit_code == 0
    assert_just_the_output(s3, url, expected)


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_second_run_is_refused(s3, url, source, tmp_path, monkeypatch, is_elsewhere):
    with locked(url) as held:
        if is_elsewhere:  # All that the runs of one machine share is its temporary folder.
            monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        result = run_cli(*command(source, url, 2, "--overwrite"))
        assert result.exit_code == 2 and "Another daskpart run" in result.stderr
        assert held.token.encode() in s3.contents(url)[".daskpart-lock"]
    assert s3.contents(url) == {}


def test_of_runs_that_start_together_one_gets_the_lease(url):
    tokens = [os.urandom(16).hex() for _ in range(3)]
    for _ in range(2):  # Of a new lease, then of one that has run out.
        holder = lease._holder(f"{url}/lock")
        others = [f"s3://{token}" for token in tokens if holder is None or token != holder.token]
        assert sum(files.each(lambda own, over=holder: lease._write(f"{url}/lock", own[5:], over), others)) == 1


def test_the_lease_of_a_lost_machine_runs_out(s3, url, source, expected, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.5)
    s3.fs.pipe_file(f"{url}/out/.daskpart-lock", b"0" * 32)
    assert run_cli(*command(source, f"{url}/out")).exit_code == 0
    assert_just_the_output(s3, url, expected)


def write_after_a_takeover(url, path):
    """A task, on a worker."""
    import s3fs

    s3fs.S3FileSystem().pipe_file(f"{url}/.daskpart-lock", b"0" * 32)
    files.write_json(path, "late")


def test_the_workers_of_a_run_that_was_taken_over_write_nothing(s3, url, s3_scheduler):
    running = RunOptions(scheduler=s3_scheduler, progress=False)
    with (
        pytest.raises(DaskpartError, match="taken over"),
        staged_output(f"{url}/out", "index.json", False) as output,
        start_job(running, output) as job,
    ):
        paths = [f"{output.staging}/late", f"{job.scratch}/late"]
        time.sleep(fence.TRUST_SECONDS)  # Or the driver would still clear away what a worker wrote.
        job.map("late", partial(write_after_a_takeover, output.path), paths, job.plan(Needs()))
    assert not [name for name in s3.contents(url) if name.endswith("late")]


def test_a_run_that_was_taken_over_changes_nothing_more(s3, url, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 600)
    theirs = {"out/.daskpart-lock": b"0" * 32, "out/.daskpart-unfinished/theirs": b"", "scratch/theirs": b""}
    with pytest.raises(DaskpartError, match="taken over"), staged_output(f"{url}/out", "index.json", False) as output:
        output.note_scratch(f"{url}/scratch")
        s3.fs.pipe({f"{url}/{name}": content for name, content in theirs.items()})
        before, sent = s3.contents(url), pickle.dumps(output.fence)
        time.sleep(fence.TRUST_SECONDS)
        with pytest.raises(DaskpartError, match="taken over"):
            files.remove_tree(f"{url}/scratch")
        output.commit({}, {})
    on_worker = fence.fenced(pickle.loads(sent))
    with pytest.raises(DaskpartError, match="taken over"), on_worker, files.publish(f"{url}/scratch/large") as file:
        file.write(bytes(6 << 20))
    assert s3.contents(url) == before and not s3.open_uploads(url)
    with pytest.raises(InputError, match="has no manifest"):
        daskpart.verify(f"{url}/out")
