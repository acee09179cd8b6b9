import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alsrec._data.ids import IdIndex, read_ids
from alsrec._saving.stored_ids import StoredIdIndex, id_index, id_state

TEXTS = st.text('ab", \\\0é\ud800😀', min_size=1).filter(lambda text: text == text.strip())
INTEGERS = st.integers(-5, 5) | st.sampled_from([-(2**63), 2**63 - 1])
NUMBERS = INTEGERS | st.sampled_from([0.5, -1.5, 1e-7, 2**63, 2**64 - 1, -(10**30)])


def stored(ids):
    index = id_index(id_state(IdIndex.in_order(ids, "ids")), in_place=True)
    assert isinstance(index, StoredIdIndex)
    return index


@pytest.mark.parametrize(
    ("kept", "other"),
    [(TEXTS, TEXTS), (INTEGERS, NUMBERS), (NUMBERS, INTEGERS), (NUMBERS, NUMBERS)],
    ids=["texts", "integers", "asked for integers", "numbers"],
)
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_ids_are_found_where_a_list_has_them(kept, other, data):
    ids = data.draw(st.lists(kept, min_size=1, unique=True))
    asked = data.draw(st.lists(other | st.sampled_from(ids)))
    index = stored(np.array(ids, dtype=object))
    found = index.locate(read_ids(np.array(asked, dtype=object), "asked"))
    assert found.tolist() == [ids.index(one) if one in ids else -1 for one in asked]
    assert index.at(found[found >= 0]).tolist() == [one for one in asked if one in ids]
    assert index.ids.tolist() == ids


def test_ids_with_one_hash_are_told_apart():
    twins = ["plumless", "buckeroo"]
    assert len(set(id_state(IdIndex.in_order(twins, "ids"))["keys"] >> 31)) == 1
    assert stored(twins).locate(read_ids(twins[::-1], "asked")).tolist() == [1, 0]
    assert stored(twins[:1]).locate(read_ids(twins, "asked")).tolist() == [0, -1]


@pytest.mark.parametrize(("known", "asked"), [("ann", " ann"), ("ann ", "ann"), ("é", "e\u0301")])
def test_a_lookalike_of_a_known_id_is_refused(known, asked):
    with pytest.raises(ValueError, match="differs from the known id"):
        stored(["bob", known]).locate(read_ids([asked], "asked"))


def test_ids_of_the_other_kind_are_refused():
    with pytest.raises(TypeError, match="known ids are strings, such as 'bob'"):
        stored(["bob", "ann"]).locate(read_ids([1], "asked"))


def test_damaged_text_is_named_when_it_is_read():
    state = id_state(IdIndex.in_order(["ann", "bob"], "ids"))
    state["ids"] = np.frombuffer(b'["ann", "b"b"]', np.uint8)
    with pytest.raises(ValueError, match="file is damaged"):
        id_index(state, in_place=True).raw(np.array([1]))
