import numpy as np
import pytest
from scipy.special import expit

from alsrec.datasets import make_impressions, make_interactions, make_orders, make_ratings


def test_ratings_are_the_planted_model_plus_noise():
    ratings, truth = make_ratings(noise=0.2, stars=False, return_truth=True, random_state=0)
    signal = truth.user_factors @ truth.item_factors.T
    full = signal + truth.global_bias + truth.user_bias[:, None] + truth.item_bias
    assert np.std(ratings.data - full[ratings.nonzero()]) == pytest.approx(0.2, rel=0.03)
    assert signal.std() == pytest.approx(0.8, rel=0.1)


def test_stars_are_whole_numbers_from_one_to_five():
    assert set(make_ratings(random_state=0).data) == {1, 2, 3, 4, 5}


def test_counts_follow_the_planted_chances():
    counts, truth = make_interactions(5, 20, n_per_user=50_000, return_truth=True, random_state=0)
    shares = counts.toarray() / counts.sum(axis=1)[:, None]
    np.testing.assert_allclose(shares, truth.user_factors @ truth.item_factors.T, atol=0.01)
    np.testing.assert_array_equal(truth.topic, truth.item_factors.argmax(axis=1))


@pytest.mark.parametrize("make", [make_ratings, make_interactions])
def test_frame_holds_the_same_entries_as_the_matrix(make):
    matrix, frame = make(random_state=1), make(as_frame=True, random_state=1)
    assert len(frame) == matrix.nnz
    assert frame["user"].nunique() == matrix.shape[0]
    np.testing.assert_array_equal(matrix[frame["user"], frame["item"]], frame.iloc[:, 2])


@pytest.mark.parametrize("make", [make_ratings, make_interactions])
@pytest.mark.parametrize("name", ["n_users", "n_items", "n_per_user", "n_components", "noise"])
@pytest.mark.parametrize("value", [-1, np.nan])
def test_impossible_sizes_are_refused(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value})


def test_clicks_are_examination_times_relevance_in_lists_without_repeats():
    log, truth = make_impressions(3000, n_positions=4, return_truth=True, random_state=0)
    relevance = expit(truth.user_factors @ truth.item_factors.T)[log.user, log.item]
    sums = log.assign(relevance=relevance).groupby("position").sum()
    np.testing.assert_allclose(sums.clicked / sums.relevance, truth.examination, rtol=0.04)
    lists = log.item.to_numpy().reshape(-1, 4)
    assert (np.diff(np.sort(lists)) > 0).all()
    assert (np.diff(lists) < 0).any(axis=1).mean() == pytest.approx(0.2 * 23 / 24, abs=0.01)


def test_orders_have_the_planted_repeats_sequels_and_trends():
    def orders(**options):
        return make_orders(**{"repeats": 0, "sequels": 0, "random_state": 0} | options)

    plain = orders()
    assert plain.equals(orders())
    assert plain.time.is_monotonic_increasing
    steps = orders(sequels=0.4).groupby("user").item.diff().dropna() % 500
    assert (steps == 1).mean() == pytest.approx(0.4, abs=0.02)
    assert (orders(repeats=1).groupby("user").item.nunique() == 1).all()
    spread = plain.groupby("item").time.std().median()
    assert spread < 0.8 * plain.time.std()
    with pytest.raises(ValueError, match="add up"):
        orders(repeats=0.6, sequels=0.6)
