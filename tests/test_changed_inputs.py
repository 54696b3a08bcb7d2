"""An input that changes during a job is an error, even if it keeps its size and modification time."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskpart
from daskpart.storage import stamps

OPTIONS = {"method": "range", "num_nodes": 100}


@pytest.fixture
def source(tmp_path):
    """A symlink to `old`. The file `new` has other rows, and the same size and modification time."""
    for seed, name in enumerate(["old", "new"]):
        columns = np.random.default_rng(seed).integers(0, 100, (3, 900))
        table = pa.table(list(columns), names=["src", "dst", "w"])
        pq.write_table(table, tmp_path / name, compression=None, use_dictionary=False)
        os.utime(tmp_path / name, (1000, 1000))
    assert (tmp_path / "old").stat().st_size == (tmp_path / "new").stat().st_size
    (tmp_path / "edges.parquet").symlink_to("old")
    return tmp_path / "edges.parquet"


@pytest.fixture(params=["whole", "sampled"])
def checksum_coverage(request, monkeypatch):
    """With "sampled", the input is larger than the bytes that its checksum covers."""
    if request.param == "sampled":
        monkeypatch.setattr(stamps, "_TOTAL_SAMPLE_BYTES", 0)


def rename_over(directory):
    (directory / "new").replace(directory / "old")


def rewrite_in_place(directory):
    shutil.copy2(directory / "new", directory / "old")


def rewrite_with_another_mode(directory):
    (directory / "new").chmod(0o600)
    rewrite_in_place(directory)


def rewrite_one_value(directory):
    with open(directory / "old", "r+b") as file:
        file.seek(17_000)
        file.write(bytes(16))
    os.utime(directory / "old", (1000, 1000))


def rewrite_with_garbage(directory):
    (directory / "old").write_bytes(bytes((directory / "old").stat().st_size))
    os.utime(directory / "old", (1000, 1000))


def retarget_link(directory):
    (directory / "edges.parquet").unlink()
    (directory / "edges.parquet").symlink_to("new")


def create_callback(change, directory):
    """Return a progress callback that calls `change` when the first stage has ended."""
    pending = [change]
    return lambda event: pending and event.completed == event.total and pending.pop()(directory)


@pytest.mark.parametrize(
    "change",
    [rename_over, rewrite_in_place, rewrite_with_another_mode, rewrite_one_value, rewrite_with_garbage, retarget_link],
)
def test_partition_fails_and_keeps_nothing(tmp_path, source, change, checksum_coverage):
    with pytest.raises(daskpart.InputError, match=r"edges\.parquet changed while"):
        daskpart.partition(source, tmp_path / "out", 2, progress=create_callback(change, tmp_path), **OPTIONS)
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob(".daskpart*"))


def test_assign_without_a_directory_fails(tmp_path, source):
    with pytest.raises(daskpart.InputError, match="changed while"):
        daskpart.assign(source, 2, num_nodes=100, progress=create_callback(rewrite_in_place, tmp_path))


def test_restore_fails_and_writes_nothing(tmp_path, source):
    def replace_values(directory):
        np.save(directory / "values0.npy", np.ones(50))

    daskpart.partition(source, tmp_path / "out", 2, **OPTIONS)
    for part in range(2):
        np.save(tmp_path / f"values{part}.npy", np.zeros(50))
    callback = create_callback(replace_values, tmp_path)
    with pytest.raises(daskpart.InputError, match=r"values0\.npy changed while"):
        daskpart.restore(tmp_path / "out", tmp_path / "values{part}.npy", tmp_path / "result", progress=callback)
    assert not (tmp_path / "result").exists()


def assert_job_succeeds(directory, source, change):
    daskpart.partition(source, directory / "out", 2, progress=create_callback(change, directory), **OPTIONS)
    assert daskpart.verify(directory / "out", source).num_edges == 900


@pytest.mark.parametrize(
    "change", [lambda d: (d / "old").chmod(0o400), lambda d: (d / "backup").hardlink_to(d / "old"), os.utime]
)
def test_a_new_mode_hard_link_or_directory_time_is_no_change(tmp_path, source, change, checksum_coverage):
    assert_job_succeeds(tmp_path, source, change)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: (d / "old").chmod((d / "old").stat().st_mode),
        lambda d: ((d / "backup").hardlink_to(d / "old"), (d / "backup").unlink()),
        lambda d: shutil.copy2(d / "old", d / "copy").replace(d / "old"),
    ],
)
def test_a_new_ctime_or_inode_with_equal_content_is_no_change(tmp_path, source, change):
    assert_job_succeeds(tmp_path, source, change)
