"""Both books and the policies."""

import json
import os
import pickle
import subprocess
import tracemalloc

import dgl_book_answers
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import ETYPE, citations, examples, homogeneous

import daskpart
from daskpart import (
    BasicPartitionBook,
    EdgePartitionPolicy,
    InputError,
    NodePartitionPolicy,
    PartitionBook,
    PartitionPolicy,
    RangePartitionBook,
)
from daskpart.assignment.options import METHODS
from daskpart.errors import IdError
from daskpart.storage.checksum import measure

WRITES = ("author", "writes", "paper")


def partitioned(example, folder, parts, method="random"):
    daskpart.partition(example.write(folder / "source"), folder / "out", parts, method=method)
    return folder / "out"


def range_book(counts, part=0, **options):
    ends = np.cumsum(counts)
    bounds = np.stack([ends - counts, ends], axis=1)
    return RangePartitionBook(part, len(counts), {"_N": bounds}, {ETYPE: bounds}, {"_N": 0}, {ETYPE: 0}, **options)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return partitioned(citations(), tmp_path_factory.mktemp("books"), 3)


@pytest.fixture(params=["range", "basic"])
def book(request, out):
    return (daskpart.load_partition_book if request.param == "range" else BasicPartitionBook.from_output)(out, 1)


@pytest.mark.skipif("DASKPART_DGL_PYTHON" not in os.environ, reason="DASKPART_DGL_PYTHON is not set")
def test_every_method_answers_as_dgl_does(out, tmp_path):
    ring = homogeneous(30, [(i, (i + 1) % 30) for i in range(30)])
    outputs = [out, partitioned(ring, tmp_path / "ring", 4), partitioned(citations(), tmp_path / "gaps", 14)]
    manifests = [folder / "manifest.json" for folder in outputs]
    command = [os.environ["DASKPART_DGL_PYTHON"], dgl_book_answers.__file__, *manifests]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"DGLBACKEND": "pytorch"})
    assert done.returncode == 0, done.stderr
    for manifest, expected in zip(manifests, json.loads(done.stdout.splitlines()[-1]), strict=True):
        built = RangePartitionBook(1, *dgl_book_answers.book_arguments(manifest))
        for ours in (built, daskpart.load_partition_book(manifest.parent, 1)):
            assert dgl_book_answers.answers(ours, NodePartitionPolicy, EdgePartitionPolicy) == expected


NODE_METHODS = "orig_nids ntypes nid2partid partid2nids nid2localnid map_to_homo_nid map_to_per_ntype _num_nodes"
EDGE_METHODS = (
    "orig_eids canonical_etypes eid2partid partid2eids eid2localeid map_to_homo_eid map_to_per_etype _num_edges"
)


def assert_books_agree(parts, basic, methods, policy):
    """Each answer of the basic book, on input IDs, is the range book's on the reshuffled IDs."""
    orig, types, owner, owned, local, to_homo, to_per_type, size = methods.split()
    own, ranged = basic.partid, parts[basic.partid].book

    def both(method, basic_arguments, range_arguments):
        return getattr(basic, method)(*basic_arguments), getattr(ranged, method)(*range_arguments)

    flat_of_global, first_flat = np.empty(getattr(ranged, size)(), int), 0
    scopes = {None: flat_of_global}
    for type_id, name in enumerate(getattr(ranged, types)):
        inputs = scopes[name] = np.concatenate([getattr(part, orig)[name] for part in parts])
        flat, global_ids = both(to_homo, (inputs, name), (np.arange(len(inputs)), name))
        assert flat.tolist() == (first_flat + inputs).tolist()
        (basic_types, basic_ids), (range_types, range_ids) = both(to_per_type, [flat], [global_ids])
        assert basic_types.tolist() == range_types.tolist() == [type_id] * len(inputs)
        assert basic_ids.tolist() == inputs[range_ids].tolist() == inputs.tolist()
        flat_of_global[global_ids], first_flat = flat, first_flat + len(inputs)
    for name, inputs in scopes.items():
        ids = np.arange(len(inputs))
        assert both(size, [name], [name]) == (len(ids), len(ids))
        np.testing.assert_array_equal(*both(owner, (inputs, name), (ids, name)), strict=True)
        for p in range(len(parts)):
            theirs, shuffled = both(owned, (p, name), (p, name))
            assert theirs.tolist() == inputs[shuffled].tolist()
            assert set(getattr(basic, owner)(theirs, name).tolist()) <= {p}
        mine = getattr(ranged, owned)(own, name)
        for rows in both(local, (inputs[mine], own, name), (mine, own, name)):
            assert rows.tolist() == list(range(len(mine)))
        for each, all_ids, own_ids in ((basic, inputs, inputs[mine]), (ranged, ids, mine)):
            spread = policy(each, name)
            assert (spread.get_size(), spread.get_part_size()) == (len(ids), len(mine))
            assert spread.to_local(own_ids).tolist() == list(range(len(mine)))
            assert spread.to_partid(all_ids).tolist() == getattr(ranged, owner)(ids, name).tolist()


@given(example=examples(), count=st.integers(1, 9), method=st.sampled_from(METHODS), data=st.data())
def test_both_books_agree_through_the_original_ids(tmp_path_factory, example, count, method, data):
    out = partitioned(example, tmp_path_factory.mktemp("agree"), count, method)
    parts = daskpart.load_partitions(out, arrays="numpy")
    basic = BasicPartitionBook.from_output(out, data.draw(st.integers(0, count - 1)), arrays="numpy")
    assert_books_agree(parts, basic, NODE_METHODS, NodePartitionPolicy)
    assert_books_agree(parts, basic, EDGE_METHODS, EdgePartitionPolicy)
    ranged = parts[basic.partid].book
    assert basic.metadata() == ranged.metadata()
    for name in ("ntypes", "etypes", "is_homogeneous", "local_ntype_offset", "local_etype_offset", "global_nid_dtype"):
        assert getattr(basic, name) == getattr(ranged, name)


def test_a_basic_book_from_arrays_equals_one_from_the_output(out):
    stored = BasicPartitionBook.from_output(out, 2, arrays="numpy")
    nodes = {t: stored.nid2partid(torch.arange(stored._num_nodes(t)), t) for t in stored.ntypes}
    edges = {e: stored.eid2partid(list(range(stored._num_edges(e))), e) for e in stored.canonical_etypes}
    built, parts = BasicPartitionBook(2, 3, nodes, edges, "numpy"), daskpart.load_partitions(out, arrays="numpy")
    assert_books_agree(parts, built, NODE_METHODS, NodePartitionPolicy)
    assert_books_agree(parts, built, EDGE_METHODS, EdgePartitionPolicy)


@pytest.mark.parametrize("parts", [1, 256, 700])
def test_a_large_basic_book_keeps_its_own_copy_of_the_owners(parts):
    owner = np.random.default_rng(0).integers(0, parts, 1_100_003)
    book, expected = BasicPartitionBook(parts - 1, parts, owner, []), owner.copy()
    owner[:] = 0
    np.testing.assert_array_equal(book[np.arange(len(owner))], expected)
    mine = np.flatnonzero(expected == parts - 1)
    np.testing.assert_array_equal(book.nid2localnid(mine, parts - 1), np.arange(len(mine)))


def test_a_dropped_edge_has_no_owner(tmp_path):
    out = partitioned(homogeneous(4, [(0, 0), (0, 1), (0, 2), (0, 3)]), tmp_path, 2, "range")
    name, manifest = "part1/orig_eids.npy", json.loads((out / "manifest.json").read_text())
    np.save(out / name, np.load(out / name) + 2)
    with pytest.raises(daskpart.DamagedOutputError, match=name):
        BasicPartitionBook.from_output(out, 1)
    manifest["files"][name] = measure(str(out / name))._asdict()
    manifest["dropped_edges"] = [2]
    (out / "manifest.json").write_text(json.dumps(manifest))
    book = BasicPartitionBook.from_output(out, 1)
    assert book.eid2partid([0, 1, 4, 5]) == [0, 0, 1, 1]
    assert book.eid2localeid([5, 4], 1) == [1, 0]
    with pytest.raises(IdError, match=r"ID 3 .* was dropped"):
        book.eid2partid([0, 3])
    with pytest.raises(IdError, match=r"ID 2 .* was dropped"):
        book.eid2localeid([2], 1)


@given(
    counts=st.lists(st.sampled_from([0, 1, 3, 1000, 4096, 10**6, 10**10, 2**55]), min_size=1, max_size=40).filter(any),
    size=st.sampled_from([5, 600, 70_000]),
)
def test_long_and_short_look_ups_are_right_at_every_boundary(counts, size):
    ends = np.cumsum(counts)
    near = np.clip(np.concatenate([ends - 1, ends, ends + 1, [0]]), 0, ends[-1] - 1)
    ids = np.concatenate([np.random.default_rng(0).integers(0, ends[-1], size), near])
    np.testing.assert_array_equal(range_book(counts)[torch.from_numpy(ids)], ends.searchsorted(ids, "right"))


CONTAINERS = {
    "list": list,
    "int64 array": np.array,
    "uint8 array": lambda ids: np.array(ids, np.uint8),
    "uint64 array": lambda ids: np.array(ids, np.uint64),
    "tensor": lambda ids: torch.tensor(ids, dtype=torch.int64),
    "int32 tensor": lambda ids: torch.tensor(ids, dtype=torch.int32),
    "strided tensor": lambda ids: torch.tensor(ids, dtype=torch.int64).repeat_interleave(2)[::2],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("count", [0, 4])
def test_look_ups_answer_in_kind(book, container, count):
    assert isinstance(book, PartitionBook)
    owned = book.partid2nids(1, "paper")[:count].tolist()
    ids, flat = CONTAINERS[container](owned), CONTAINERS[container](book.map_to_homo_nid(owned, "paper"))
    answers = [
        book.nid2partid(ids, "paper"),
        book[flat],
        book.nid2localnid(ids, 1, "paper"),
        *book.map_to_per_ntype(flat),
    ]
    expected = [[1] * count, [1] * count, list(range(count)), [0] * count, owned]
    assert [np.asarray(answer).tolist() for answer in answers] == expected
    for answer in answers:
        assert type(answer) is type(ids)
        assert container == "list" or str(answer.dtype).endswith("int64")


def test_single_ids_and_matrices_keep_their_shape():
    book = range_book([2, 0, 3], part=2)
    assert book[4] == 2 and type(book[4]) is int
    assert isinstance(book[np.int32(1)], np.int64)
    assert book[torch.tensor(2)].shape == ()
    assert book[torch.tensor([[0, 2], [1, 4]]).T].tolist() == [[0, 0], [2, 2]]
    assert book.partid2nids(book[torch.tensor(2)]).tolist() == [2, 3, 4]
    assert book.device == torch.device("cpu")


@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
@pytest.mark.parametrize("padding", [1, 40_000])
def test_a_wrong_id_is_named_with_its_type(book, container, padding):
    calls = [
        (lambda ids: book.nid2partid(ids, "venue"), 12, "venue"),
        (lambda ids: book.map_to_homo_nid(ids, "venue"), 12, "venue"),
        (lambda ids: book.eid2partid(ids, "writes"), 150, "author:writes:paper"),
        (lambda ids: book.map_to_homo_eid(ids, WRITES), 150, "author:writes:paper"),
        (book.__getitem__, 112, "nodes"),
        (book.map_to_per_ntype, 112, "nodes"),
        (book.map_to_per_etype, 510, "edges"),
    ]
    for call, size, label in calls:
        call(container([size - 1]))
        for wrong in (-1, size):
            with pytest.raises(IdError, match=f"ID {wrong} is outside .*{label}"):
                call(container([0] * padding + [wrong]))


@pytest.mark.parametrize("ids", [[0.5], [True], ["7"], [2**70], torch.ones(1), np.array([2**63], np.uint64)])
def test_what_is_not_an_id_is_refused(book, ids):
    with pytest.raises(InputError, match="ID"):
        book[ids]


def test_wrong_types_parts_and_policies_are_named(book):
    foreign = book.partid2nids(0, "paper")[:1]
    calls = {
        "'papers'": lambda: book.nid2partid([0], "papers"),
        "'wrote'": lambda: book.eid2partid([0], "wrote"),
        "'venue', 'writes'": lambda: book.partid2eids(0, ("venue", "writes", "paper")),
        "not 3": lambda: book.partid2nids(3),
        "not -1": lambda: book.for_part(-1),
        "no local IDs for part 0": lambda: book.nid2localnid(foreign, 0, "paper"),
        "no local IDs for part 2": lambda: book.eid2localeid([], 2),
        f"ID {int(foreign)} is outside part 1's share of node type 'paper'": lambda: NodePartitionPolicy(
            book, "paper"
        ).to_local(foreign),
        "'nodes~paper'": lambda: PartitionPolicy("nodes~paper", book),
        "'topic'": lambda: PartitionPolicy("node~topic", book),
        "'a:b:c'": lambda: PartitionPolicy("edge~a:b:c", book),
        "'reads'": lambda: EdgePartitionPolicy(book, "reads"),
    }
    for named, call in calls.items():
        with pytest.raises(InputError, match=named):
            call()
    assert book.for_part(0).nid2localnid(foreign, 0, "paper").tolist() == [0]


def test_policy_names(book):
    sizes = {"node": 112, "node~_N": 112, "node~venue": 12, "edge": 510, "edge~_N:_E:_N": 510, "edge~writes": 150}
    for name, size in sizes.items():
        policy = pickle.loads(pickle.dumps(PartitionPolicy(name, book)))
        assert policy.get_size() == PartitionPolicy(policy.policy_str, book).get_size() == size


def test_names_with_separators_and_a_type_called_by_the_default_name():
    first, second = ("a:b", "r", "~"), ("a", "b:r", "~")
    book = BasicPartitionBook(0, 2, {"~": [0], "_N": [1, 1]}, {first: [0], second: [1, 0], ("~", "r", "~"): []})
    assert PartitionPolicy("node~~", book).get_size() == 1
    assert (book.nid2partid([0]), book.nid2partid([0], "_N")) == ([0], [1])
    assert EdgePartitionPolicy(book, second).get_size() == 2
    for ambiguous in ("edge~a:b:r:~", "edge~r"):
        with pytest.raises(InputError, match="give the tuple"):
            PartitionPolicy(ambiguous, book)


@pytest.mark.parametrize(
    ("nodes", "edges", "named"),
    [
        ([0, 2], [], "ID 1 of node type '_N' has owner 2"),
        ([0], [1, -1], "ID 1 of edge type '_N:_E:_N' has owner -1"),
        ([0.0], [], "float64"),
        ([[0]], [], r"\(1, 1\)"),
        ([0], {"r": [0]}, "'r'"),
        ({3: [0]}, [], "not 3"),
    ],
)
def test_wrong_owners_are_refused(nodes, edges, named):
    with pytest.raises(InputError, match=named):
        BasicPartitionBook(0, 2, nodes, edges)


@pytest.mark.parametrize(
    ("node_map", "ntypes", "named"),
    [
        ({"a": [[0, 2], [3, 4]]}, {"a": 0}, "without gaps"),
        ({"a": [[0, 2]]}, {"a": 0}, "2 .start, end. pairs"),
        ({"a": [[0, 2.5], [2.5, 4]]}, {"a": 0}, "integers"),
        ({"a": [[0, 2], [2, 4]]}, {"a": 1}, "count from 0"),
        ({"a": [[0, 2], [2, 4]], "b": [[4, 4], [4, 4]]}, {"a": 0}, "'b'"),
    ],
)
def test_wrong_ranges_are_refused(node_map, ntypes, named):
    with pytest.raises(InputError, match=named):
        RangePartitionBook(0, 2, node_map, {}, ntypes, {})


def test_a_book_for_ten_billion_edges_is_small():
    tracemalloc.start()
    book = range_book([3, 10**10 - 3], part=1)
    assert book.eid2partid(np.tile([2, 3, 10**10 - 1], 400)).tolist() == [0, 1, 1] * 400
    assert book.eid2localeid([10**10 - 1], 1) == [10**10 - 4]
    assert EdgePartitionPolicy(book).get_part_size() == 10**10 - 3
    assert len(pickle.dumps(book)) < 1000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
