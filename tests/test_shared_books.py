"""Books in shared memory, across real processes."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import numpy as np
import pytest
from support import run_python

from daskpart import BasicPartitionBook, DaskpartError, InputError, RangePartitionBook, get_shared_mem_partition_book
from daskpart.book import segments

ETYPE = ("a", "r/ü", "b")
PUBLISH = """
import sys, daskpart
book = daskpart.BasicPartitionBook(0, 2, [1, 0, 1], [], arrays="numpy")
book.shared_memory(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
"""
READ = """
import sys, daskpart
book = daskpart.get_shared_mem_partition_book(sys.argv[1])
print(repr((type(book).__name__, book.partid, book.canonical_etypes, book.metadata(), book[[0, 1, 2, 3]])))
assert not {"torch", "dask", "numba"} & set(sys.modules)
"""


def make_book(kind):
    if kind == "basic":
        return BasicPartitionBook(1, 2, {"a": [0, 1], "b": [1, 0]}, {ETYPE: np.arange(10**6) % 2}, "numpy")
    nodes = {"a": [[0, 1], [1, 2]], "b": [[1, 1], [2, 4]]}
    return RangePartitionBook(1, 2, nodes, {ETYPE: [[0, 0], [0, 7]]}, {"a": 0, "b": 1}, {ETYPE: 0}, "numpy")


@pytest.fixture
def name():
    """Not fit to be a file name. Nothing may be left under it."""
    name = f"../graph ü/{uuid.uuid4()}" * 10
    yield name
    gc.collect()
    assert not segments._path(name).exists()


@contextmanager
def publisher(name):
    command = [sys.executable, "-c", PUBLISH, name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


@pytest.mark.parametrize("kind", ["range", "basic"])
def test_other_processes_open_the_book_and_leave_it_in_place(kind, name):
    book = make_book(kind)
    assert get_shared_mem_partition_book(name) is None
    book.shared_memory(name)
    book.shared_memory(name)
    expected = repr((type(book).__name__, 1, [ETYPE], book.metadata(), book[[0, 1, 2, 3]]))
    assert [run_python(READ, name).strip() for _ in range(2)] == [expected] * 2
    with pytest.raises(InputError, match="already shared as"):
        make_book(kind).shared_memory(name)
    opened = get_shared_mem_partition_book(name, arrays="torch")
    book.release_shared_memory()
    assert get_shared_mem_partition_book(name) is None
    assert opened.partid2eids(1).numpy().tolist() == book.partid2eids(1).tolist()


def test_the_name_ends_with_the_book_but_not_with_a_fork(name):
    book = make_book("range")
    book.shared_memory(name)
    child = multiprocessing.get_context("fork").Process(target=book.release_shared_memory)
    child.start()
    child.join()
    assert child.exitcode == 0 and get_shared_mem_partition_book(name) is not None
    del book, child
    assert get_shared_mem_partition_book(name) is None


def test_a_publisher_that_exits_leaves_nothing_and_says_nothing(name):
    with publisher(name) as process:
        book = get_shared_mem_partition_book(name)
        assert process.communicate("")[1] == ""
    assert book[[0, 1, 2]] == [1, 0, 1]


def test_a_killed_publisher_leaves_nothing(name):
    with publisher(name) as process:
        process.kill()
    assert get_shared_mem_partition_book(name) is None
    deadline = time.monotonic() + 30
    while segments._path(name).exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def test_what_a_killed_job_leaves_is_never_served_and_frees_its_name(name):
    with publisher(name) as process:
        os.killpg(process.pid, signal.SIGKILL)
    assert get_shared_mem_partition_book(name) is None
    book = make_book("range")
    book.shared_memory(name)
    assert isinstance(get_shared_mem_partition_book(name), RangePartitionBook)


def test_a_shared_basic_book_pickles_as_its_name_while_that_lasts(name):
    book = make_book("basic")
    book.shared_memory(name)
    opened = get_shared_mem_partition_book(name)
    pickles = [pickle.dumps(book), pickle.dumps(opened)]
    for pickled in pickles:
        assert len(pickled) < 1000
        assert pickle.loads(pickled).eid2partid([999_999]) == [1]
    book.release_shared_memory()
    successor = make_book("basic")
    successor.shared_memory(name)
    with pytest.raises(DaskpartError, match="no longer shared"):
        pickle.loads(pickles[0])
    assert pickle.loads(pickle.dumps(opened)).eid2partid([999_999]) == [1]


FILE_TOO_LARGE = """
import resource, sys, daskpart
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    daskpart.BasicPartitionBook(0, 1, [0] * 2000, [], "numpy").shared_memory(sys.argv[1])
except daskpart.DaskpartError as error:
    print(error, daskpart.get_shared_mem_partition_book(sys.argv[1]))
"""


def test_a_book_that_does_not_fit_is_an_error_and_is_not_served(name):
    assert run_python(FILE_TOO_LARGE, name).endswith("Make room there. None\n")
