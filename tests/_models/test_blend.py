import numpy as np
import pandas as pd
import pytest
from events import make_events, shares_of
from files import rewritten
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from timed import shop

from alsrec import (
    BPR,
    EASE,
    Blend,
    ExplicitALS,
    ImplicitALS,
    ImputedSVD,
    ItemKNN,
    Popular,
    Recommender,
    SequentialALS,
    load,
    save,
)
from alsrec.datasets import make_interactions, make_ratings

X = make_interactions(120, 60, n_per_user=12, random_state=0).astype(float)
EVENTS = make_events()


def of_counts(**options):
    als, ease = ImplicitALS(4, max_iter=3), EASE(15, reg=10.0, popularity_weight=0)
    members = [("als", als), ("ease", ease), ("knn", ItemKNN(5)), ("popular", Popular())]
    return Blend(members, **{"weights": [3, 2, 1, 2], "random_state": 0} | options)


def of_ratings(**options):
    members = [("als", ExplicitALS(3, max_iter=5)), ("svd", ImputedSVD(2))]
    return Blend(members, **{"weights": [3, 1], "random_state": 0} | options)


def recommender(blend, **options):
    rec = Recommender(blend, user="who", item="what", dtype="float64", refit_after=None, **options)
    return rec.fit(EVENTS, EVENTS.y)


def test_each_members_scores_count_by_their_weight_over_their_spread():
    blend, expected = of_counts().set_params(knn="drop").fit(X), 0
    assert_allclose(blend.weights_, np.array([3, 2, 0, 2]) / 7)
    for name, weight in (("als", 3), ("ease", 2), ("popular", 2)):
        scores = blend.named_estimators_[name].decision_function(X)
        # Sparse scores spread about zero, which most items have.
        spreads = np.sqrt((scores**2).mean(axis=1)) if name == "ease" else scores.std(axis=1)
        expected += weight / 7 * scores / spreads[:, None]
    assert_allclose(blend.decision_function(X), expected, atol=1e-9)


def test_the_links_of_several_members_add_up():
    parts = [of_counts(weights=weights).fit(X).decision_function(X) for weights in np.eye(4)]
    expected = np.average(parts, axis=0, weights=[3, 2, 1, 2])
    assert_allclose(of_counts().fit(X).decision_function(X), expected, atol=1e-9)


def test_a_predicted_rating_is_the_weighted_mean_even_of_an_unknown_item():
    rec = recommender(of_ratings())
    pairs = pd.concat([EVENTS[:50], EVENTS[:3].assign(what=999), EVENTS[:3].assign(who="new")])
    als, svd = (recommender(clone(model)).predict(pairs) for model in rec.estimator_.estimators_)
    assert_allclose(rec.predict(pairs), 0.75 * als + 0.25 * svd)


def test_lists_of_ratings_go_by_the_members_own_orders():
    ratings = make_ratings(150, 40, n_per_user=12, random_state=0).astype(float)
    blend, expected = of_ratings().fit(ratings), np.zeros(ratings.shape)
    for model, weight in zip(blend.estimators_, (0.75, 0.25), strict=True):
        items, scores = model.recommend(ratings, 40, exclude_seen=False)
        expected[np.arange(150)[:, None], items] += weight * scores
    items, scores = blend.recommend(ratings, 5, exclude_seen=False)
    assert_array_equal(items, np.argsort(-expected)[:, :5])
    assert_allclose(scores, np.take_along_axis(expected, items, axis=1))


def test_a_member_that_has_learned_nothing_gets_little_weight():
    counts = make_interactions(800, 200, n_per_user=15, random_state=0)
    noise = BPR(8, max_iter=1, learning_rate=1e-9, user_shrinkage=0)
    blend = Blend([("noise", noise), ("ease", EASE(reg=100.0))], random_state=0).fit(counts)
    assert blend.weights_[0] < 0.2
    again = clone(blend).set_params(weights=blend.weights_).fit(counts)
    assert_array_equal(again.recommend(counts)[0], blend.recommend(counts)[0])


def test_the_weights_of_ratings_go_by_held_out_error_and_not_by_training_error():
    ratings = make_ratings(300, 40, n_per_user=15, random_state=0)
    blend = of_ratings(weights="auto").set_params(svd__n_components=40).fit(ratings)
    assert blend.weights_[0] > 0.8


def test_too_little_data_gives_equal_weights():
    assert_array_equal(of_counts(weights="auto").fit(X[:20]).weights_, [0.25] * 4)


def test_a_member_that_reads_order_is_judged_by_the_latest_events():
    """Each user walks up the items, so only the order says which way to look."""
    starts = np.random.default_rng(0).integers(100, size=400)
    walks = [(u, (start + t) % 100, t) for u, start in enumerate(starts) for t in range(6)]
    members = [("popular", Popular()), ("order", SequentialALS(32, alpha=10))]
    rec = Recommender(Blend(members), time=2, random_state=0).fit(walks)
    assert rec.estimator_.weights_[1] > 0.7
    assert np.mean(rec.recommend(range(400), 1)["item"] == (starts + 6) % 100) > 0.9


def test_side_features_reach_the_members_that_take_them():
    ids = np.arange(100, 151)
    rec = recommender(of_counts(), item_features=(ids, np.eye(2)[ids % 2]))
    rec.add_items(([200], [[1.0, 0.0]]))
    assert rec.estimator_.named_estimators_.als.item_factors_[-2:].any(axis=1).all()
    assert np.isfinite(rec.predict([("u00", 200, 0)])).all()


@pytest.mark.parametrize("make", [of_counts, of_ratings])
def test_it_follows_its_members_through_updates_removal_and_a_file(make, tmp_path):
    def change(rec):
        rec.recommend("u00")  # So that whatever a list builds is there to go stale.
        news = make_events(30, seed=1).assign(what=lambda events: events.what + 20)
        return rec.remove_users("u03").remove_items(104).partial_fit(news, news.y)

    rec = recommender(make())
    members = [change(recommender(clone(model))) for model in rec.estimator_.estimators_]
    save(rec, tmp_path / "model")
    rec = change(load(tmp_path / "model"))
    pairs = pd.DataFrame({"who": "u00", "what": rec.item_ids_, "y": 0})
    # The sum is of the members' scores, with whatever scales this user has.
    parts = np.column_stack([member.predict(pairs) for member in members])
    scales = np.linalg.lstsq(parts, scores := rec.predict(pairs))[0]
    assert_allclose(parts @ scales, scores, atol=1e-8)
    assert (scales > 0).all()


def test_an_explanation_is_the_sum_of_the_members_own():
    rec = recommender(of_counts())
    pairs = pd.DataFrame({"who": "u00", "what": rec.item_ids_, "y": 0})
    members = [recommender(clone(model)) for model in rec.estimator_.estimators_]
    parts = np.column_stack([member.predict(pairs) for member in members])
    scales = np.linalg.lstsq(parts, rec.predict(pairs))[0]
    expected = scales @ [shares_of(member, "u00", 107) for member in members]
    assert_allclose(shares_of(rec, "u00", 107), expected, atol=1e-8)


@pytest.mark.parametrize("weights", [[1, 0, 0, 0], [0, 1, 0, 0]])
def test_similar_items_are_those_of_the_only_member_with_weight(weights):
    blend = of_counts(weights=weights).fit(X)
    member = blend.estimators_[np.argmax(weights)]
    assert_array_equal(blend.similar_items([0, 5], 3)[0], member.similar_items([0, 5], 3)[0])


def test_several_members_with_links_work_with_time():
    rec = Recommender(of_counts(), user="user", item="item", time="day").fit(shop())
    best = rec.recommend(7, 5, exclude_seen=False)
    scores = rec.predict(pd.DataFrame({"user": 7, "item": rec.item_ids_}))
    assert_allclose(best["score"], np.sort(scores)[:-6:-1], rtol=1e-4)


def test_members_are_reached_by_name_and_never_fitted_in_place():
    blend = of_counts().set_params(ease=EASE(3), ease__reg=2.0, als__n_components=2)
    assert blend.get_params()["ease__reg"] == blend.estimators[1][1].reg == 2
    search = GridSearchCV(blend, {"als__n_components": [3], "knn": ["drop"]}, cv=2).fit(X)
    members = search.best_estimator_.named_estimators_
    assert [*members] == ["als", "ease", "popular"]
    assert members.als.item_factors_.shape == (60, 3)
    assert not hasattr(blend.fit(X).estimators[0][1], "item_factors_")


def test_a_blend_of_blends_is_saved_with_its_parameters(tmp_path):
    inner = of_counts().set_params(knn="drop")
    blend = Blend([("inner", inner), ("knn", ItemKNN(3))], weights=[2, 1]).fit(X)
    save(blend, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(blend)
    assert_array_equal(loaded.recommend(X), blend.recommend(X))


def test_a_file_whose_members_do_not_match_is_refused(tmp_path):
    def spoil(_, arrays):
        [name] = (name for name in arrays if name.endswith("/table"))
        arrays[name] = arrays[name][:-1]

    save(of_counts().fit(X), tmp_path / "model")
    with pytest.raises(ValueError, match=r"damaged.*members"):
        load(rewritten(tmp_path / "model", spoil))


@pytest.mark.parametrize(
    ("estimators", "weights", "message"),
    [
        ([], "auto", r"list of \(name, model\)"),
        ([EASE(), Popular()], "auto", r"list of \(name, model\)"),
        ([("a", EASE()), ("a", Popular())], "auto", "must differ"),
        ([("a__b", EASE())], "auto", "must differ"),
        ([("weights", EASE())], "auto", "must differ"),
        ([("a", Ridge())], "auto", "a must be an alsrec model"),
        ([("a", "drop")], "auto", "Keep at least one"),
        ([("a", EASE(reg=-1))], "auto", "In a: reg must be"),
        ([("a", EASE()), ("b", ExplicitALS())], "auto", "b is a model of ratings and a is one of"),
        ([("a", EASE()), ("b", ImplicitALS(allow_negative=True))], "auto", "allow_negative"),
        ([("a", ImputedSVD()), ("b", ExplicitALS(missing_values=-1))], "auto", "missing_values"),
        ([("a", ImplicitALS(warm_start=True))], "auto", "a__warm_start=False"),
        ([("a", ImplicitALS(item_features=np.eye(60)))], "auto", "item_features of its own"),
        ([("a", EASE()), ("b", Popular())], [1], "each of the 2 estimators"),
        ([("a", EASE()), ("b", Popular())], [1, -1], "Each of weights"),
        ([("a", EASE()), ("b", "drop")], [0, 1], "weight is zero"),
    ],
)
def test_a_mix_that_makes_no_sense_is_refused(estimators, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Blend(estimators, weights=weights).fit(X)
