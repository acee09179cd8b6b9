"""The estimates for each value of a column."""

import numpy as np
from numpy.testing import assert_allclose

from alsrec._context import estimates


def test_a_lift_is_the_log_ratio_of_smoothed_shares_at_the_likeliest_strength():
    random = np.random.default_rng(0)
    items = random.integers(30, size=900)
    codes = (random.random((900, 1)) > random.dirichlet([2] * 4, 30).cumsum(1)[items]).sum(1)
    counts = np.zeros((4, 30))
    np.add.at(counts, (codes, items), 1)
    shares = counts.sum(axis=1, keepdims=True) / 900

    def smoothed(strength, left_out=0):
        return (counts - left_out + strength * shares) / (counts.sum(axis=0) - left_out + strength)

    best = max(2.0 ** np.arange(-1, 12), key=lambda s: np.log(smoothed(s, 1)[codes, items]).sum())
    rows = estimates.lifts(codes, items, np.dtype(float)).rows(np.arange(5), 30).to_csr().toarray()
    assert_allclose(rows[0] + rows[1:], np.log(smoothed(best) / shares))


def test_values_that_are_spread_evenly_have_no_lift():
    assert estimates.lifts(np.arange(900) % 3, np.arange(900) // 30, np.dtype(float)) is None


def test_means_are_shrunk_by_the_ratio_of_the_variances():
    random, groups = np.random.default_rng(0), np.arange(40_000) // 4
    values = random.normal(0, 0.5, 10_000)[groups] + random.normal(size=40_000)
    expected = values.reshape(-1, 4).sum(axis=1) / (4 + 1 / 0.5**2)
    assert_allclose(estimates.means(groups, values, np.full(40_000, 7.0)), expected, rtol=0.05)


def test_shifts_find_each_values_slope():
    random = np.random.default_rng(0)
    factors = 1 + random.normal(size=(200, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 2]]
    codes, items = random.integers(2, size=40_000), random.integers(200, size=40_000)
    slopes = random.normal(size=(2, 3))
    values = np.vecdot(slopes[codes], factors[items] - factors.mean(axis=0))
    found = estimates.shifts(codes, items, values, np.ones(40_000), factors, 3)
    assert_allclose(found[:2, :3], slopes, atol=0.05)
    assert_allclose(found[:2, 3], -slopes @ factors.mean(axis=0), atol=0.1)
    assert not found[2].any()
