"""Files on an S3 server: their bytes, what they cost in requests, and how failures are told."""

import asyncio
import io
import os
import subprocess
import sys
import traceback

import numpy as np
import pytest
from botocore.exceptions import ClientError
from hypothesis import given, settings
from hypothesis import strategies as st
from object_store import KEY_ID, SECRET, Relay, free_ports, listeners, recorded_requests
from support import run_cli

from daskpart.errors import StorageError
from daskpart.shuffle.exchange import write_buckets
from daskpart.storage import files, runs
from daskpart.storage.pending import uploading_behind
from daskpart.storage.runs import RunSet
from daskpart.storage.s3 import store, writing
from daskpart.storage.s3.client import client
from daskpart.storage.stores import Range

MIB = 1 << 20
CONTENT = np.random.default_rng(0).bytes(17 * MIB)


def write(path, content):
    with files.publish(path) as file:
        file.write(content)
    return path


@pytest.fixture(scope="module")
def large(s3):
    return write(f"{s3.new_folder()}/large", CONTENT)


def test_the_server_listens_on_loopback_only(s3):
    assert listeners(s3.pid) == {"127.0.0.1"}


@pytest.mark.parametrize(("size", "num_requests"), [(0, 1), (5 * MIB, 1), (5 * MIB + 1, 4), (10 * MIB, 4)])
def test_uploads_around_the_size_of_a_piece(s3, url, size, num_requests):
    with recorded_requests() as requests, files.publish(f"{url}/a b+%é") as file:
        for start in range(0, size, 3 * MIB):
            file.write(CONTENT[start : min(size, start + 3 * MIB)])
        assert s3.contents(url) == {}
    assert s3.contents(url) == {"a b+%é": CONTENT[:size]} and len(requests) == num_requests
    assert list(files.listing(url)) == files.list_names(url) == ["a b+%é"]
    with files.open_read(f"{url}/a b+%é") as file:
        assert file.read(size + 9) == CONTENT[:size]


def test_pieces_grow_to_reach_the_largest_object(s3, url, monkeypatch):
    sizes = [writing.piece_bytes(index) for index in range(10_000)]
    assert sum(sizes) > 5 << 40 and max(sizes) <= 5 << 30
    monkeypatch.setattr(writing, "_SMALL_PIECES", 1)
    assert s3.fs.cat_file(write(f"{url}/a", CONTENT)) == CONTENT
    assert files.stat(f"{url}/a").version.endswith("-3")


@settings(max_examples=15)
@given(st.lists(st.tuples(st.none() | st.integers(0, 18 * MIB), st.sampled_from([0, 7, 70_000, 3 * MIB, 9 * MIB]))))
def test_an_object_reads_like_a_file(large, steps):
    with files.open_read(large) as found, io.BytesIO(CONTENT) as expected:
        for offset, size in steps:
            if offset is not None:
                assert found.seek(offset) == expected.seek(offset)
            assert found.read(size) == expected.read(size) and found.tell() == expected.tell()
        assert found.seek(-3, io.SEEK_END) == len(CONTENT) - 3 and found.read() == CONTENT[-3:]


def test_near_ranges_and_short_reads_share_requests(large):
    ranges = [Range(large, offset, memoryview(bytearray(900))) for offset in [*range(5, 10**6, 10**4), 9 * MIB, 3]]
    with recorded_requests() as requests:
        files.read_ranges(ranges)
    assert len(requests) == 3 and all(own.target == CONTENT[own.offset : own.stop] for own in ranges)
    with recorded_requests() as requests, files.open_read(large) as file:
        assert b"".join(iter(lambda: file.read(8192), b"")) == CONTENT
    assert len(requests) < 15
    for offset in (len(CONTENT) - 1, len(CONTENT) + 1):
        with pytest.raises(EOFError):
            files.read_ranges([Range(large, offset, memoryview(bytearray(2)))])


@pytest.mark.parametrize("ahead_bytes", [1, 3000, 8 * MIB])
def test_run_files_read_as_they_do_from_a_disk(url, tmp_path, monkeypatch, ahead_bytes):
    monkeypatch.setattr(runs, "_AHEAD_BYTES", ahead_bytes)
    rng = np.random.default_rng(0)
    blocks = [
        [(rng.integers(0, 12, n), rng.integers(0, 256, n, np.uint8)) for n in own] for own in ([900, 5], [], [2000])
    ]
    local, remote = (
        RunSet.of([write_buckets(f"{folder}/{i}", 14, block) for i, block in enumerate(blocks)], 14)
        for folder in (tmp_path, url)
    )
    for buckets in [*(range(b, b + 1) for b in range(14)), range(2, 9), range(3, 3), range(14), range(4, 6)]:
        expected = [rows.tobytes() for rows in local.read(buckets, np.empty(500, np.uint8))]
        assert sum(map(len, expected)) == local.counts[buckets].sum()
        assert [rows.tobytes() for rows in remote.read(buckets, np.empty(500, np.uint8))] == expected
        assert b"".join(map(bytes, remote.read_runs(buckets))) == b"".join(expected)


def test_a_thousand_small_buckets_take_a_few_requests(url):
    keys = np.arange(50_000) % 1000
    run_set = RunSet.of([write_buckets(f"{url}/{i}", 1000, [(keys, keys)] * 3) for i in range(2)], 1000)
    with recorded_requests() as requests:
        for bucket in range(1000):
            (rows,) = run_set.read(range(bucket, bucket + 1), np.empty(999, np.int64))
            assert rows.tolist() == [bucket] * 300
    assert len(requests) < 50


def test_large_objects_move_in_pieces(s3, url, monkeypatch):
    monkeypatch.setattr(writing, "_COPY_BYTES", 5 * MIB)
    expected = {"a/large": CONTENT, "empty": b""}
    for name, content in expected.items():
        write(f"{url}/from/{name}", content)
    files.move_all(f"{url}/from", url, {name: len(content) for name, content in expected.items()})
    assert s3.contents(url) == expected and not s3.open_uploads(url)


def test_folders_span_pages_and_stop_at_their_name(s3, url, monkeypatch):
    monkeypatch.setattr(store, "_MAX_DELETES", 400)
    s3.fs.pipe({f"{url}/a/{i}": b"" for i in range(1100)} | {f"{url}/ab": b"kept"})
    assert len(files.listing(f"{url}/a")) == len(files.list_names(f"{url}/a")) == 1100
    assert files.is_dir(f"{url}/a") and not files.is_dir(f"{url}/ab") and files.exists(f"{url}/ab")
    files.remove_tree(f"{url}/a")
    assert s3.contents(url) == {"ab": b"kept"} and not files.exists(f"{url}/a")


def test_no_upload_is_left_open(s3, url):
    with pytest.raises(KeyboardInterrupt), files.publish(f"{url}/failed") as file:
        file.write(CONTENT)
        assert s3.open_uploads(url)
        raise KeyboardInterrupt
    assert not s3.open_uploads(url) and s3.contents(url) == {}
    for name in ("scratch/killed", "scratch2/running"):
        s3.fs.call_s3("create_multipart_upload", Bucket="tests", Key=f"{url.split('/', 3)[3]}/{name}")
    files.remove_tree(f"{url}/scratch")
    assert [key.rpartition("/")[2] for key in s3.open_uploads(url)] == ["running"]


def test_small_uploads_overlap_but_a_task_sees_its_own_and_their_failures(s3, url, monkeypatch):
    call, together = client().fs._call_s3, asyncio.Barrier(4)

    async def in_fours(method, **arguments):
        if method == "put_object":
            await asyncio.wait_for(together.wait(), 60)
        if arguments["Key"].endswith("refused"):
            raise ClientError({"Error": {"Code": "AccessDenied"}, "ResponseMetadata": {"HTTPStatusCode": 403}}, method)
        return await call(method, **arguments)

    monkeypatch.setattr(client().fs, "_call_s3", in_fours)
    with pytest.raises(StorageError, match="refused"), uploading_behind():
        for number in range(40):
            write(f"{url}/{number}", b"%d" % number)
        assert files.read_bytes(f"{url}/39") == b"39"
        for name in ("refused", "a", "b", "c"):
            write(f"{url}/{name}", b"")
    assert len(s3.contents(url)) == 43


def test_transfers_that_break_off_are_made_again(s3, url, monkeypatch):
    with Relay(s3) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        relay.faults += [lambda: None] * 2
        assert s3.fs.cat_file(write(f"{url}/a", CONTENT)) == CONTENT and not relay.faults
        relay.faults += [lambda: None] * 2
        with files.open_read(f"{url}/a") as file:
            assert file.read(len(CONTENT)) == CONTENT and not relay.faults


@pytest.mark.parametrize(
    ("settings", "exit_code", "named"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, 2, "was refused"),
        ({"AWS_ACCESS_KEY_ID": "WRONGKEYID"}, 2, "was refused"),
        ({"AWS_ACCESS_KEY_ID": f"{KEY_ID}\n"}, 2, "Cannot use"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, 2, "no keys"),
        ({"AWS_PROFILE": "absent"}, 2, "ProfileNotFound"),
        ({"AWS_ENDPOINT_URL": f"http://me:{SECRET}@127.0.0.1:PORT"}, 2, "Cannot use"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:PORT"}, 1, "Cannot reach http://127.0.0.1"),
    ],
)
def test_wrong_settings_take_one_line_and_show_no_key(url, monkeypatch, settings, exit_code, named):
    for name, value in {**settings, "AWS_MAX_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value.replace("PORT", str(free_ports(1)[0])))
    results = [run_cli("verify", url), run_cli("generate", url, "--num-nodes", 9, "--num-edges", 9)]
    assert all((own.exit_code, own.stderr.count("\n")) == (exit_code, 1) and named in own.stderr for own in results)
    with pytest.raises(StorageError) as raised:
        files.listing(url)
    shown = "".join([*traceback.format_exception(raised.value), *(own.output for own in results)])
    assert not [key for key in (KEY_ID, SECRET, "wrong-secret", "WRONGKEYID") if key in shown]


def test_a_missing_bucket_is_named_and_not_made(s3, tmp_path):
    size = ("--num-nodes", 9, "--num-edges", 9)
    for arguments in [
        ("verify", "s3://absent/out"),
        ("partition", "s3://absent/graph", tmp_path / "out", "--parts", 2),
        ("generate", "s3://absent/graph", *size),
        ("generate", tmp_path / "graph", *size, "--scratch", "s3://absent/scratch"),
    ]:
        result = run_cli(*arguments)
        assert result.exit_code == 2 and "The bucket of s3://absent/" in result.stderr, arguments
    assert s3.fs.ls("") == ["tests"]


@pytest.mark.parametrize(
    "path",
    [
        "s3://ID:hush@tests/a",
        "s3://ID:hush/more@tests/a",
        "s3://ID:12/hush@tests/a",
        "s3://hush@tests/a",
        "simplecache::s3://ID:hush@tests/a",
        "s3://tests/a?X-Amz-Signature=hush",
    ],
)
def test_a_url_with_a_secret_is_refused_unprinted(s3, path, tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    (tmp_path / "graph.toml").write_text(f'[[edges]]\npath = "{path}"')
    edges, out = tmp_path / "edges.csv", tmp_path / "out"
    flags = [(edges, out, flag, path) for flag in ("--scratch", "--node-table", "--assignment")]
    for arguments in [(path, out), (edges, path), (tmp_path / "graph.toml", out), *flags]:
        result = run_cli("partition", *arguments, "--parts", 1)
        assert result.exit_code == 2 and "holds credentials" in result.stderr and "hush" not in result.output, arguments


def test_a_missing_extra_is_named(url):
    code = "import sys; sys.modules['s3fs'] = None; from daskpart.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "verify", url], capture_output=True, text=True, env=os.environ)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "daskpart[s3]" in done.stderr
