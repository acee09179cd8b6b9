"""What the filters leave decides the work and the memory of a search."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from alsrec import ImplicitALS, ItemKNN
from alsrec._core.reading import read_query
from alsrec._data.filters import Filters, pair_lists
from alsrec._kernels import ranking

N_USERS, N_ITEMS = 500, 10_000
CELLS = np.random.default_rng(0).integers([[N_USERS], [N_ITEMS]], size=(2, 10_000))
X = sparse.csr_array((np.ones(10_000), tuple(CELLS)), shape=(N_USERS, N_ITEMS))


@pytest.fixture(scope="module", params=[ImplicitALS(4, max_iter=1), ItemKNN()])
def model(request):
    return request.param.fit(X)


@pytest.mark.parametrize("allowed", [None, np.arange(0, N_ITEMS)])
def test_the_kernel_is_given_only_the_items_that_a_long_ban_leaves(model, monkeypatch, allowed):
    expected, sizes, top = model.recommend(X, allowed=np.arange(5)), [], ranking._top.top
    monkeypatch.setattr(ranking._top, "top", lambda *a: (sizes.append(len(a[5])), top(*a)))
    found = model.recommend(X, allowed=allowed, banned=np.arange(5, N_ITEMS))
    np.testing.assert_equal(found, expected)
    assert set(sizes) == {5}
    assert found[0].shape == (N_USERS, 10)
    assert (found[0][:, 5:] == -1).all()
    assert np.isneginf(found[1][:, 5:]).all()


# The first user has every item as a candidate, and each of the others has one.
users = np.r_[np.zeros(N_ITEMS, int), 1:N_USERS]
UNEVEN = pair_lists(users, np.r_[:N_ITEMS, 1:N_USERS], X.shape)


@pytest.mark.parametrize(
    ("filters", "n_results"),
    [
        (Filters(allowed=np.arange(5)), 5 * N_USERS),
        (Filters(banned=np.arange(5, N_ITEMS)), 5 * N_USERS),
        (Filters(candidates=UNEVEN), N_ITEMS + N_USERS - 1),
    ],
)
def test_a_huge_n_takes_memory_only_for_what_can_be_listed(model, filters, n_results):
    query = read_query(model, X, None, None)
    tracemalloc.start()
    found = model.ranker().top_lists(query, 10**30, False, filters)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.count_nonzero(found.items >= 0) == n_results
    assert peak < N_USERS * N_ITEMS  # Under a byte for each cell.


def test_lists_of_unequal_lengths_are_padded_or_read_out_in_any_order():
    scores = np.array([9, 8, -np.inf, 7, -np.inf])
    found = ranking.Found(np.array([0, 2, 3, 5]), np.array([4, 6, -1, 5, -1]), scores)
    assert_array_equal(found.padded(3)[0], [[4, 6, -1], [-1, -1, -1], [5, -1, -1]])
    assert_array_equal(
        found.listed(np.array([2, 0, 1, 2])), [[2, 0, 0, 2], [0, 0, 1, 0], [3, 0, 1, 3]]
    )
