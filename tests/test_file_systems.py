"""File systems other than a local disk and S3, and those that lack locks or `fsync`."""

import errno
import fcntl
import os
import stat

import fsspec
import numpy as np
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from faults import kill_drivers
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.utils import infer_storage_options
from support import part_bytes, run_cli

import daskpart
from daskpart.storage import files
from daskpart.storage.output import staged_output

FLAGS = "--parts", 2, "--method", "range"


class HostFileSystem(ArrowFSWrapper):
    """fsspec's wrapper for HDFS, over one local directory for each authority."""

    protocol, cachable, root_directory = "hostfs", False, None

    def __init__(self, authority="default", **kwargs):
        directory = str(self.root_directory / authority)
        super().__init__(pyarrow.fs.SubTreeFileSystem(directory, pyarrow.fs.LocalFileSystem()), **kwargs)

    @staticmethod
    def _get_kwargs_from_urls(path):
        return {"authority": path.split("/")[2] or "default"}

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].strip("/")


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    fsspec.register_implementation("hostfs", HostFileSystem, clobber=True)
    monkeypatch.setattr(HostFileSystem, "root_directory", tmp_path)
    for authority, edges in {"default": "0,1\n", "other:8020": "0,1\n1,2\n", "c@account.test": "0,1\n1,2\n"}.items():
        (tmp_path / authority / "edges").mkdir(parents=True)
        (tmp_path / authority / "edges/0.csv").write_text(f"src,dst\n{edges}")
    return tmp_path


@pytest.fixture
def source(tmp_path):
    return daskpart.generate(tmp_path / "source", 60, 300, feature_dim=2, progress=False)


@pytest.mark.parametrize("authority", ["other:8020", "c@account.test"])
@pytest.mark.parametrize("path", ["edges/0.csv", "edges", "edges/*.csv", "e*/?.csv", "e*"])
def test_a_url_is_read_from_its_own_host(hosts, authority, path):
    assert daskpart.partition(f"hostfs://{authority}/{path}", hosts / "out", 2, method="range").num_edges == 2


def test_a_chained_url_is_refused(hosts):
    result = run_cli("partition", "simplecache::hostfs://other:8020/edges", hosts / "out", *FLAGS)
    assert result.exit_code == 2 and "chained" in result.stderr


@pytest.mark.parametrize("has_mtime", [True, False])
def test_an_output_is_written_replaced_and_restored(hosts, source, monkeypatch, has_mtime):
    if not has_mtime:
        make_entry = HostFileSystem._make_entry
        monkeypatch.setattr(HostFileSystem, "_make_entry", lambda self, info: make_entry(self, info) | {"mtime": None})
    url = "hostfs://other:8020/out"
    assert run_cli("partition", source, hosts / "expected", *FLAGS).exit_code == 0
    assert run_cli("partition", source, url, "--parts", 3, "--method", "range").exit_code == 0
    assert run_cli("partition", source, url, *FLAGS, "--overwrite").exit_code == 0
    assert part_bytes(hosts / "other:8020/out") == part_bytes(hosts / "expected")
    daskpart.verify(url, source)
    daskpart.restore(url, [np.arange(30)] * 2, "hostfs://other:8020/result.parquet")
    assert pq.read_table(hosts / "other:8020/result.parquet").num_rows == 60
    assert list(hosts.rglob(".*")) == []


def test_a_failed_write_leaves_the_previous_file(hosts):
    with pytest.raises(ZeroDivisionError), files.publish("hostfs://default/edges/0.csv") as file:
        file.write(b"partial")
        raise ZeroDivisionError
    assert {path.name: path.read_text() for path in (hosts / "default/edges").iterdir()} == {"0.csv": "src,dst\n0,1\n"}


def test_a_read_only_file_system_is_refused_before_any_work(hosts, source, monkeypatch):
    def open_file(self, path, mode="rb", **kwargs):
        raise NotImplementedError

    monkeypatch.setattr(HostFileSystem, "_open", open_file)
    result = run_cli("partition", source, "hostfs://default/out", *FLAGS)
    assert result.exit_code == 2 and result.stderr.startswith("Error: Cannot write to hostfs://default/out")


def create_failing_call(error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, None])
def test_two_runs_exclude_each_other_without_flock(hosts, source, monkeypatch, error_number):
    monkeypatch.setattr(fcntl, "flock", create_failing_call(error_number))
    output_directory = "hostfs://default/out" if error_number is None else hosts / "out"
    with staged_output(output_directory, "manifest.json", overwrite=False):
        for _ in range(2):
            result = run_cli("partition", source, output_directory, *FLAGS)
            assert result.exit_code == 2 and "Another daskpart run" in result.stderr
    assert run_cli("partition", source, output_directory, *FLAGS).exit_code == 0
    assert list(hosts.rglob(".*")) == []


def test_a_killed_run_releases_its_lock_without_flock(tmp_path, source, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import errno, fcntl\ndef flock(*_): raise OSError(errno.ENOSYS, '')\nfcntl.flock = flock\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    monkeypatch.setattr(fcntl, "flock", create_failing_call(errno.ENOSYS))
    command = "partition", source, tmp_path / "out", *FLAGS
    kill_drivers([(0, command)])
    assert list(tmp_path.glob("out/.daskpart-lock-*"))
    assert run_cli(*command).exit_code == 0 and list(tmp_path.rglob(".daskpart*")) == []


def test_an_s3_lease_needs_no_flock(url, source, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", create_failing_call(errno.ENOSYS))
    assert run_cli("partition", source, f"{url}/out", *FLAGS).exit_code == 0


@pytest.mark.parametrize(("error_number", "exit_code"), [(errno.EINVAL, 0), (errno.EIO, 1)])
def test_directory_fsync_may_be_unsupported_but_must_not_fail(tmp_path, source, monkeypatch, error_number, exit_code):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", fsync)
    assert run_cli("partition", source, tmp_path / "out", *FLAGS).exit_code == exit_code
    assert (tmp_path / "out/manifest.json").exists() == (exit_code == 0)


@pytest.mark.parametrize(
    ("code", "failure_count", "expected_requests"),
    [("InternalError", 2, 3), ("SlowDown", 9, 3), ("AccessDenied", 1, 1)],
)
def test_transient_errors_of_a_batch_delete_are_retried(s3, url, monkeypatch, code, failure_count, expected_requests):
    from daskpart.storage.s3 import client

    async def call_with_key_error(method, **arguments):
        if method != "delete_objects":
            return await call_s3(method, **arguments)
        batches.append(objects := arguments["Delete"]["Objects"])
        if len(batches) > failure_count:
            return await call_s3(method, **arguments)
        if objects[1:]:
            await call_s3(method, **arguments | {"Delete": {"Objects": objects[1:]}})
        return {"Errors": [{**objects[0], "Code": code}]}

    s3.fs.pipe(dict.fromkeys(paths := [f"{url}/{name}" for name in "abc"], b"data"))
    batches, call_s3 = [], client.client().fs._call_s3
    monkeypatch.setattr(client, "_RETRY_SECONDS", (0.01, 0.01))
    monkeypatch.setattr(client.client().fs, "_call_s3", call_with_key_error)
    if failure_count < expected_requests:
        files.remove_all(paths)
        assert s3.contents(url) == {}
    else:
        with pytest.raises(daskpart.StorageError, match=f"/a .{code}"):
            files.remove_all(paths)
    assert list(map(len, batches)) == [3, 1, 1][:expected_requests]
