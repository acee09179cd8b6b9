"""What ExplicitALS learns from who rated what, and the lists that it makes of that."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from events import shares_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import alsrec
from alsrec import Blend, ExplicitALS, Recommender
from alsrec.model_selection import evaluate

N_USERS, N_ITEMS, N_GENRES = 300, 200, 4
GENRES = np.arange(N_ITEMS) % N_GENRES


def viewers(n_per_user=14):
    """Each user mostly picks one genre, and likes it. The fans of genre 0 are kinder, too."""
    rng = np.random.default_rng(0)
    favourites, rows = np.arange(N_USERS) % N_GENRES, []
    for user, favourite in enumerate(favourites):
        odds = np.where(favourite == GENRES, 8, 1) / (10 + np.arange(N_ITEMS))
        rows += [(user, i) for i in rng.choice(N_ITEMS, n_per_user, False, odds / odds.sum())]
    table = pd.DataFrame(rows, columns=["user", "item"])
    own = favourites[table.user]
    stars = 2.5 + (own == GENRES[table.item]) + (own == 0) + rng.normal(0, 0.7, len(table))
    return table.assign(stars=stars).sample(frac=1, random_state=0)


TABLE = viewers()
TRAIN, TEST = TABLE[600:], TABLE[:600]
X = TABLE.pivot(index="user", columns="item", values="stars").to_numpy()
NEW = 1000 + np.arange(N_GENRES)  # An item of each genre that nobody has rated.
OLD_GENRES, NEW_GENRES = (np.arange(N_ITEMS), np.eye(N_GENRES)[GENRES]), (NEW, np.eye(N_GENRES))
ALL_GENRES = tuple(map(np.concatenate, zip(OLD_GENRES, NEW_GENRES, strict=True)))


def fit(table=TABLE, context=None, item_features=None, **parameters):
    model = ExplicitALS(8, random_state=0, **parameters)
    options = {"context": context, "item_features": item_features}
    options |= {"dtype": "float64", "refit_after": None}
    return Recommender(model, user="user", item="item", **options).fit(table, table.stars)


@pytest.fixture(scope="module")
def model():
    return ExplicitALS(8, random_state=0).fit(X)


def choice_factors(pattern, rated, targets):
    """One user's implicit ALS solution, by the dense normal equations."""
    Y, confidence = pattern.rows[1].factors, 1 + 5 * rated
    system = (Y.T * confidence) @ Y + pattern.objective.reg * np.eye(Y.shape[1])
    return np.linalg.solve(system, (confidence * targets) @ Y)


def test_a_user_is_drawn_towards_what_their_choices_predict(model):
    predictor, rated = model.predictor_, ~np.isnan(X[0])
    pattern, items = predictor.pattern, predictor.rows[1].take(rated)
    choices = choice_factors(pattern, rated, rated)
    softening = 0.5 * np.mean(np.sum(pattern.rows[0].factors ** 2, axis=1))
    mean = choices / np.sqrt(choices @ choices + softening) @ pattern.coefficients[0]

    design = np.column_stack([np.ones(rated.sum()), items.factors])
    precision, doubt = predictor.priors[0].precision, np.append(0, items.variances.sum(axis=0)[1:])
    targets = (X[0, rated] - model.global_bias_ - items.bias) @ design + precision * mean
    expected = np.linalg.solve(design.T @ design + np.diag(precision + doubt), targets)
    assert np.abs(mean).max() > 0.05
    assert_allclose(model.transform(X[:1])[0], expected[1:], atol=1e-7)
    assert_allclose(model.user_factors_[0], expected[1:], atol=1e-7)


@pytest.mark.parametrize("user", [0, 7])
def test_a_lists_score_is_the_rating_plus_the_documented_appeal(model, user):
    pattern, rated = model.predictor_.pattern, ~np.isnan(X)
    liking = np.nan_to_num(expit(1 + 2 * (X[user] - np.nanmean(X)) / np.nanstd(X)))
    taste = choice_factors(pattern, rated[user], liking)
    appeal = pattern.rows[1].factors @ (taste + pattern.rows[0].factors.sum(axis=0) / rated.sum())
    appeal *= 1.5 * np.nanstd(X) / np.sqrt(np.average(appeal**2, weights=rated.sum(axis=0)))
    expected = np.where(rated[user], -np.inf, model.decision_function(X[[user]])[0] + appeal)
    items, scores = model.recommend(X[[user]], 20)
    assert_array_equal(items[0], np.argsort(-expected)[:20])
    assert_allclose(scores[0], expected[items[0]], atol=1e-7)


def test_choices_improve_on_the_best_textbook_model():
    textbook = max(fit(TRAIN, reg=reg).score(TEST, TEST.stars) for reg in (2, 5, 12))
    assert -fit(TRAIN).score(TEST, TEST.stars) < 0.95 * -textbook


def test_liked_items_bring_up_their_genre_and_hated_ones_do_not():
    rec, five = fit(), np.flatnonzero(GENRES == 2)[5:10]
    liked, hated = (
        np.mean(GENRES[rec.recommend_from_history(five, [stars] * 5).item] == 2) for stars in (5, 0)
    )
    assert liked >= 0.9
    assert hated <= 0.4


@pytest.mark.parametrize("comes_later", [False, True])
def test_a_new_item_appeals_to_those_who_choose_its_genre(comes_later, tmp_path):
    # The stars say nothing of anyone's taste, and only that genre 0 is the best.
    noise = np.random.default_rng(1).normal(0, 0.7, len(TABLE))
    table = TABLE.assign(stars=3 + 0.3 * (GENRES[TABLE.item] == 0) + noise)
    alsrec.save(fit(table, None, OLD_GENRES if comes_later else ALL_GENRES), tmp_path / "model")
    rec = alsrec.load(tmp_path / "model", mmap=True)
    if comes_later:
        rec.add_items(NEW_GENRES)
    for genre, new in enumerate(NEW):
        five = np.flatnonzero(genre == GENRES)[:5]
        assert rec.recommend_from_history(five, [4] * 5, n=1, allowed=NEW).item.item() == new
    assert rec.recommend(np.arange(N_USERS), 5).item.isin(NEW).mean() < 0.02


def test_the_appeal_of_new_items_changes_no_prediction(monkeypatch):
    pairs, usual = pd.concat([TEST, TEST.assign(item=NEW[0])]), fit(TRAIN, None, ALL_GENRES)
    monkeypatch.setattr("alsrec._als.side.LEAST_TRUST", np.inf)  # Ratings do not use it.
    without = fit(TRAIN, None, ALL_GENRES)
    assert not usual.recommend(0, allowed=NEW).equals(without.recommend(0, allowed=NEW))
    assert_array_equal(usual.predict(pairs), without.predict(pairs))


def test_neighbours_are_the_list_of_a_user_who_has_chosen_just_that_item(model):
    pattern, factors = model.predictor_.pattern, model.item_factors_
    only = np.arange(X.shape[1]) == 5
    appeal = pattern.rows[1].factors @ choice_factors(pattern, only, only)
    appeal *= 1.5 * np.nanstd(X) / np.sqrt(np.average(appeal**2, weights=(~np.isnan(X)).sum(0)))
    expected = np.where(only, -np.inf, factors @ factors[5] + model.item_bias_ + appeal)
    items, scores = model.similar_items(5, 20)
    assert_array_equal(items[0], np.argsort(-expected)[:20])
    assert_allclose(scores[0], expected[items[0]], atol=1e-7)


@pytest.mark.parametrize("in_blend", [False, True])
def test_neighbours_are_chosen_by_the_same_people_even_if_the_stars_are_noise(in_blend):
    noise = np.where(np.isnan(X), np.nan, np.random.default_rng(1).normal(3, 1, X.shape))
    model = ExplicitALS(8, random_state=0)
    if in_blend:
        model = Blend([("usual", model), ("textbook", ExplicitALS(4, reg=30))], weights=[2, 1])
    neighbours, _ = model.fit(noise).similar_items(np.arange(20), 3)
    assert np.mean(GENRES[neighbours] == GENRES[:20, None]) > 0.8


def test_a_new_items_neighbours_are_rated_items_of_its_genre():
    rec = fit(item_features=OLD_GENRES)
    rec.similar_items(0)  # The search index now exists, and must be kept current.
    rec.add_items((1000 + np.arange(40), np.eye(N_GENRES)[GENRES[:40]]))
    found = rec.similar_items(NEW, 5)
    assert (found.similar_item < N_ITEMS).all()
    assert (found.similar_item % N_GENRES == found.item % N_GENRES).all()


def test_lists_and_auc_find_more_liked_items_while_predictions_stay_the_same():
    usual, by_rating = fit(TRAIN), fit(TRAIN, rank_by="rating")
    assert_array_equal(usual.predict(TEST), by_rating.predict(TEST))
    found, other = (
        evaluate(rec, TEST, TEST.stars, metrics=["ndcg", "auc"]) for rec in (usual, by_rating)
    )
    assert found["model"]["ndcg@10"] > 1.3 * max(other[of]["ndcg@10"] for of in other)
    assert found["model"]["auc"] > other["model"]["auc"]


@pytest.mark.parametrize("parameters", [{"rank_by": "rating"}, {"reg": 3}])
def test_lists_can_go_by_the_predicted_rating(parameters):
    rec = fit(**parameters)
    lists = rec.recommend([1, 2, -1])
    assert_allclose(lists.score, rec.predict(lists))


def test_an_unknown_order_is_refused():
    with pytest.raises(ValueError, match=r"rank_by.*rating"):
        ExplicitALS(rank_by="stars").fit(X)


def test_a_rating_of_no_weight_is_no_choice(model):
    weights, fewer = np.ones_like(X[:1]), X[:1].copy()
    dropped = np.flatnonzero(~np.isnan(X[0]))[:6]
    weights[0, dropped], fewer[0, dropped] = 0, np.nan
    found = model.recommend(X[:1], entry_weight=weights, exclude_seen=False)
    assert_allclose(found, model.recommend(fewer, exclude_seen=False), atol=1e-7)


def test_lists_follow_updates_and_survive_copies_and_files(tmp_path):
    rec, users = fit(), [0, 1, 900, -1]
    rec.recommend(users)  # The search index now exists, and must be kept current.
    fans = np.arange(1, N_USERS, N_GENRES)[1:]
    news = pd.DataFrame({"user": [*fans, 900, 900, 900], "item": [777] * len(fans) + [1, 5, 9]})
    rec.partial_fit(news, np.full(len(news), 5))
    assert rec.recommend([1, 900], 3).query("item == 777").user.tolist() == [1, 900]
    visitor = rec.recommend_from_history([1, 5, 9], [5, 5, 5])
    pd.testing.assert_frame_equal(rec.recommend(900).drop(columns="user"), visitor)

    for change in (
        lambda: rec.remove_events(news[:-3]),
        lambda: rec.remove_items(3).remove_users(2),
    ):
        alsrec.save(rec, tmp_path / "model.npz")
        for twin in (alsrec.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(rec))):
            pd.testing.assert_frame_equal(twin.recommend(users), rec.recommend(users))
        change()
        assert 777 not in rec.recommend(users).item.tolist()
    assert (GENRES[rec.recommend(900, 5).item] == 1).all()


def test_a_failed_update_leaves_the_lists_as_they_were(monkeypatch):
    rec = fit()
    before, predictor = rec.recommend([0, 1], 50), rec.estimator_.predictor_
    monkeypatch.setattr(type(predictor), "_list_factors", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rec.partial_fit(TEST.assign(user=TEST.user % 2)[:20], np.ones(20))
    monkeypatch.undo()
    pd.testing.assert_frame_equal(rec.recommend([0, 1], 50), before)


def test_a_context_adds_to_a_list_what_it_adds_to_a_prediction():
    table = viewers(30)
    table["late"] = np.random.default_rng(1).integers(2, size=len(table))
    table["stars"] += table.late * (1 + 2 * (GENRES[table.item] == 1))
    rec = fit(table, ["late"])
    assert rec.context_weights_["late"]["shift"] > 0
    plain, late = (rec.recommend(5, N_ITEMS, context={"late": value}) for value in (None, 1))
    pairs = plain.merge(late, on=["user", "item"])
    added = rec.predict(pairs.assign(stars=0, late=1))
    added -= rec.predict(pairs.assign(stars=0, late=None))
    assert_allclose(pairs.score_y - pairs.score_x, added, atol=1e-7)
    assert_allclose(plain.score, rec.recommend(5, N_ITEMS).score)
    parts = rec.explain(5, late.item[0], context={"late": 1})
    assert parts.contribution.sum() == pytest.approx(late.score[0])


def test_an_explanation_credits_the_pattern_with_what_the_ratings_cannot_give():
    rec = fit(rank_by="rating")
    parts = rec.explain(0, 4).groupby("source").contribution.sum()
    assert parts.sum() == pytest.approx(rec.predict([(0, 4)])[0])
    assert parts["pattern"] > 0.1  # A fan of genre 0, and one of its items.
    assert parts["baseline"] == pytest.approx(
        rec.estimator_.global_bias_ + rec.estimator_.item_bias_[4]
    )


def test_an_explanation_credits_each_rating_with_its_share_of_the_appeal():
    rec, by_rating, rated = fit(), fit(rank_by="rating"), ~np.isnan(X)
    pattern = rec.estimator_.predictor_.pattern
    Y, usual = pattern.rows[1].factors, pattern.rows[0].factors.sum(axis=0) / rated.sum()
    liking = np.nan_to_num(expit(1 + 2 * (X[0] - np.nanmean(X)) / np.nanstd(X)))
    tastes = np.array([choice_factors(pattern, rated[0], one) for one in np.diag(liking)[rated[0]]])
    appeal = Y @ (tastes.sum(axis=0) + usual)
    scale = 1.5 * np.nanstd(X) / np.sqrt(np.average(appeal**2, weights=rated.sum(axis=0)))
    added = shares_of(rec, 0, 4) - shares_of(by_rating, 0, 4)
    assert_allclose(added, scale * tastes @ Y[4], atol=1e-7)


@pytest.mark.parametrize("in_blend", [False, True])
def test_an_explanation_adds_up_to_the_lists_score_and_updates_add_only_drift(in_blend):
    model = ExplicitALS(8, random_state=0)
    if in_blend:
        model = Blend([("usual", model), ("textbook", ExplicitALS(4, reg=3))], weights=[2, 1])
    rec = Recommender(model, user="user", item="item", dtype="float64", refit_after=None)
    rec.fit(TRAIN, TRAIN.stars)
    assert "drift" not in set(rec.explain(0, 4).source)
    others = TEST[TEST.user != 0]
    rec.partial_fit(others, others.stars)
    for user, item, _, score in rec.recommend([0, -1], 2).itertuples(index=False):
        assert rec.explain(user, item).contribution.sum() == pytest.approx(score)
    stale = rec.explain(0, 4).groupby("source").contribution.sum()
    history = TRAIN[TRAIN.user == 0]
    fresh = rec.recommend_from_history(history.item, history.stars, allowed=[4], exclude_seen=False)
    assert stale.drop("drift").sum() == pytest.approx(fresh.score.item())


@pytest.mark.parametrize("part", ["pattern", "appeal"])
def test_a_file_whose_parts_disagree_is_refused(model, part, tmp_path):
    broken = copy.deepcopy(model)
    smaller = broken.predictor_.select(np.arange(9), np.arange(X.shape[1]), 1)
    setattr(broken.predictor_, part, getattr(smaller, part))
    alsrec.save(broken, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not match the model"):
        alsrec.load(tmp_path / "model.npz")
