"""Each quick path gives what the general one does."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskpart import InputError
from daskpart.runtime.plan import Plan
from daskpart.shuffle.sorting import Sorter, UnevenKeysError
from daskpart.sources.raw_ids.index import KeyIndex, key_words
from daskpart.sources.raw_ids.integer_index import empty_slots, find_rows, num_slots
from daskpart.sources.text import values
from daskpart.sources.text.layout import Dialect, Line
from daskpart.sources.text.reader import TextRows
from daskpart.storage.plain import from_plain, to_plain

CELLS = st.one_of(
    st.integers(0, 99).map(str),
    st.integers(0, 2**64).map(str),
    st.sampled_from(["007", "-3", "", " 4", "5 ", '"6"', "7.0", "x", "#1", "1,2"]),
)
LINES = st.tuples(CELLS, CELLS, st.sampled_from(["\n", "\n", "\r\n", "\r", "\n\n"]))


@given(st.lists(LINES, max_size=12), st.sampled_from(", \t"), st.integers(1, 60))
def test_lines_of_numbers_read_as_any_other_text(tmp_path_factory, lines, separator, block_bytes):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    path.write_bytes(f"1{separator}2\n{''.join(a + separator + b + end for a, b, end in lines)}".encode())

    def read():
        rows = TextRows(str(path), Dialect(separator, 2, "#", b""), Line(number=1, offset=0, text=""))
        try:
            batches = [[own.cast(pa.string()).to_pylist() for own in batch] for batch in rows.read(block_bytes, 999)]
        except InputError as error:
            return str(error)
        return [row for batch in batches for row in zip(*batch, strict=True)]

    quick = read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextRows, "_numbers", lambda self, text: None)
        assert quick == read()


DECIMALS = st.one_of(
    st.floats().map(repr), st.from_regex(r"-?[0-9]{0,21}\.?[0-9]{0,2}(e-?[0-9]{0,3})?", fullmatch=True)
)


@given(st.lists(DECIMALS | st.sampled_from(["NA", "1.5", "-0.25"]), min_size=1, max_size=3))
def test_plain_decimals_read_as_any_other_floats(cells):
    strings = pa.array([cell or None for cell in cells], pa.string())

    def read():
        kinds, kept = values.kinds_in(strings, is_key=False)
        return kinds, repr(values.converted(kept, values.type_for(kinds)).to_pylist())

    quick = read()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "_are_plain_decimals", lambda strings: False)
        assert quick == read()


@given(st.lists(st.binary(max_size=20), max_size=300), st.lists(st.binary(max_size=20), max_size=20))
def test_the_key_index_is_a_dict(keys, others):
    keys = keys + keys[::3]
    stored, everything = pa.array(keys, pa.binary()), range(len(keys))
    index = KeyIndex.with_room(len(keys), key_words(stored))
    earlier = index.add(stored, everything, 0).tolist()
    assert earlier == [-1 if keys.index(key) == row else keys.index(key) for row, key in enumerate(keys)]
    found = index.find(pa.array(others + keys, pa.binary()), everything).tolist()
    assert found == [keys.index(key) if key in keys else -1 for key in others + keys]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2), max_size=100), st.integers(0, 100))
def test_the_integer_index_is_a_dict(keys, count):
    stored = keys[:count]
    slots = empty_slots(num_slots(len(stored)))
    earlier = find_rows(pa.array(stored, pa.int64()), slots, 0).tolist()
    assert earlier == [-1 if stored.index(key) == row else stored.index(key) for row, key in enumerate(stored)]
    found = find_rows(pa.array(keys, pa.int64()), slots).tolist()
    assert found == [stored.index(key) if key in stored else -1 for key in keys]


@pytest.mark.parametrize("task_bytes", [1 << 10, 1 << 20])
def test_ordering_takes_each_key_exactly_once(tmp_path, task_bytes):
    sorter = Sorter(np.dtype(np.int32), 2, Plan(1, 1, task_bytes), str(tmp_path))
    keys = np.random.default_rng(0).permutation(500).astype(np.int32) + 70

    def ordered(keys):
        batches = [(own, np.column_stack((own, -own))) for own in np.array_split(keys, 7)]
        return [row for rows in sorter.order(lambda: iter(batches), range(70, 570)) for row in rows.tolist()]

    assert ordered(keys) == [[key, -key] for key in range(70, 570)]
    for wrong in ([], [keys[1]], [69], [570], keys[:2]):
        with pytest.raises(UnevenKeysError):
            ordered(np.concatenate([np.array(wrong, np.int32), keys[1:]]))


def test_a_shared_record_is_saved_once():
    shared, other = Plan(1, 2, 3), Plan(4, 5, 6)
    plain = to_plain([shared, other, shared, other], list)
    assert str(plain).count("Plan") == 2
    assert from_plain(plain, np.array) == [shared, other, shared, other]
