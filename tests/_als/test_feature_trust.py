"""Features that say much, features that say nothing, and features with a bad cell."""

import numpy as np
import pandas as pd
import pytest

from alsrec import ExplicitALS, ImplicitALS, Recommender

RNG = np.random.default_rng(0)
IDS = np.arange(150)
GENRES, NOISE, QUALITY = np.eye(3)[IDS % 3], RNG.normal(size=(151, 4)), RNG.normal(size=150)
YEARS = 1990 + 10 * QUALITY[:, None]
each_model = pytest.mark.parametrize("model", [ExplicitALS, ImplicitALS])


def fit(model, features):
    """Each user likes the genre of their own number, modulo 3."""
    rng = np.random.default_rng(1)
    likes = np.arange(240)[:, None] % 3 == IDS % 3
    chance = 0.15 if model is ExplicitALS else 0.01 + 0.25 * likes
    users, items = np.nonzero(rng.random(likes.shape) < chance)
    ratings = 2.5 + likes[users, items] + 0.6 * QUALITY[items] + rng.normal(0, 0.3, len(users))
    rec = Recommender(model(8), item_features=(IDS, features), random_state=0)
    events = pd.DataFrame({"user": users, "item": items})
    return rec.fit(events, ratings if model is ExplicitALS else None)


def scores_of(rec, item):
    return rec.predict([(user, item) for user in range(240)])


@each_model
def test_trust_tells_useful_features_from_noise(model):
    useful, useless = (fit(model, f).estimator_ for f in (np.c_[GENRES, YEARS], NOISE[:150]))
    assert 0.2 < useful.item_feature_trust_ <= 1
    assert 0 <= useless.item_feature_trust_ < 0.02
    assert not hasattr(useful, "user_feature_trust_")


def assert_new_item_is_typical(rec, features):
    usual = np.mean([scores_of(rec, item) for item in IDS], axis=0)
    rec.add_items(([900], features))
    np.testing.assert_allclose(scores_of(rec, 900), usual, atol=0.15 * usual.mean())


@each_model
def test_distrusted_features_give_a_typical_item(model):
    noise = np.random.default_rng(2).normal(size=(151, 4))
    rec = fit(model, noise[:150])
    assert rec.estimator_.item_feature_trust_ == 0
    assert_new_item_is_typical(rec, noise[150:])


@each_model
def test_noise_that_wins_a_little_trust_by_chance_gives_a_typical_item_too(model):
    assert_new_item_is_typical(fit(model, NOISE[:150]), NOISE[150:])


@each_model
def test_a_new_item_with_features_has_neighbours_of_its_genre(model):
    rec = fit(model, GENRES).add_items(([900], GENRES[1:2]))
    for metric in ("model", "cosine"):
        assert (rec.similar_items(900, metric=metric).similar_item % 3).tolist() == [1] * 10


@pytest.mark.parametrize("year", [19, 19900])
def test_a_new_item_with_a_feature_far_out_of_range_is_rated_within_the_range(year):
    rec = fit(ExplicitALS, YEARS)
    rec.add_items(([900, 901, 902], np.array([[1975], [2005], [year]])))
    old, recent, stray = (scores_of(rec, item).mean() for item in (900, 901, 902))
    assert recent - old == pytest.approx(3 * 0.6, rel=0.25)
    assert old < stray < recent


def test_a_feature_far_out_of_range_in_the_fit_does_not_hide_what_the_others_say():
    rec = fit(ExplicitALS, np.where(IDS[:, None] == 7, 19900, YEARS))
    rec.add_items(([900, 901], np.array([[1975], [2005]])))
    assert np.mean(scores_of(rec, 901) - scores_of(rec, 900)) == pytest.approx(3 * 0.6, rel=0.25)
