"""Rules, audiences and vectors through every kind of score: dense, sparse, timed and in context."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from alsrec import (
    BPR,
    EASE,
    Blend,
    ExplicitALS,
    ImplicitALS,
    ImplicitALSCV,
    ImputedSVD,
    ItemKNN,
    Popular,
    Recommender,
    SequentialALS,
    load,
    save,
)
from alsrec._context import layer
from alsrec.datasets import make_orders

EVENTS = make_orders(150, 60, random_state=0)
# Each event has the slot of its item, so that the context has an effect to learn.
EVENTS["slot"] = pd.factorize(EVENTS["item"], sort=True)[0] % 3
STARS = np.random.default_rng(0).integers(1, 4, len(EVENTS)) + EVENTS["slot"]
LINKS = EASE(15, reg=10.0, sharpness=1)
MIXED = Blend([("als", ImplicitALS(6)), ("ease", LINKS)], weights=[1, 1])
OF_STARS = Blend([("als", ExplicitALS(4)), ("svd", ImputedSVD(3))], weights=[2, 1])
BOTH = {"time": "time", "context": ["slot"]}
KINDS = {
    "counts": (ImplicitALS(6), {}),
    "ratings": (ExplicitALS(4), {}),
    "bpr": (BPR(6, max_iter=5), {}),
    "popular": (Popular(), {}),
    "links": (ItemKNN(10), {}),
    "time": (ImplicitALS(6), {"time": "time"}),
    "links and time": (ItemKNN(10), {"time": "time"}),
    "sequences": (SequentialALS(8, max_iter=2), {"time": "time"}),
    "context": (ImplicitALS(6), {"context": ["slot"]}),
    "links and context": (ItemKNN(10), {"context": ["slot"]}),
    "searched": (ImplicitALSCV(6, reg=[3, 10], alpha=3, damping=0), {}),
    "by rating": (ExplicitALS(4, rank_by="rating"), {}),
    "ratings, time and context": (ExplicitALS(4), BOTH),
    "ease": (LINKS, {}),
    "ease, time and context": (LINKS, BOTH),
    "blend": (MIXED, {}),
    "blend, time and context": (MIXED, BOTH),
    "blend of links": (Blend([("knn", ItemKNN(10)), ("ease", LINKS)], weights=[1, 1]), {}),
    "blend of ratings": (OF_STARS, {}),
    "blend of ratings, time and context": (OF_STARS, BOTH),
}


@pytest.fixture(scope="module", params=KINDS)
def shop(request):
    model, columns = KINDS[request.param]
    shop = Recommender(model, user="user", item="item", random_state=0, dtype="float64", **columns)
    return shop.fit(EVENTS, STARS if model.feedback.is_predicted else None)


@pytest.fixture(params=[True, False], ids=["new", "any"])
def asked(shop, request):
    return {"exclude_seen": request.param, "context": {"slot": 1} if shop.context else None}


@pytest.mark.parametrize("are_visitors", [False, True])
def test_rules_act_on_the_whole_plain_list(shop, asked, are_visitors, monkeypatch):
    monkeypatch.setattr(layer, "_BLOCK_ENTRIES", 100)
    users, items = shop.user_ids_[:20], shop.item_ids_
    ask, own = partial(shop.recommend, users), EVENTS["user"].isin(users)
    if are_visitors:
        ask = partial(shop.recommend_from_history, EVENTS[own], STARS[own])
    plain = ask(n=60, **asked)
    boost = pd.Series(np.random.default_rng(0).normal(0, plain["score"].std(), len(items)), items)
    groups = pd.Series(np.arange(len(items)) % 5, items)
    plain["score"] += plain["item"].map(boost)
    plain = plain.sort_values(["user", "score"], ascending=[True, False])
    expected = plain.groupby(["user", plain["item"].map(groups)]).head(2).groupby("user").head(7)
    found = ask(n=7, boost=boost, groups=groups, max_per_group=2, **asked)
    assert_array_equal(found[["user", "item"]], expected[["user", "item"]])
    assert_allclose(found["score"], expected["score"])


def test_a_varied_list_is_full_starts_with_the_best_and_ignores_its_batch(shop, asked):
    if isinstance(shop.estimator, Popular):
        return
    users = shop.user_ids_[:20]
    plain, varied = (shop.recommend(users, 5, diversity=d, **asked) for d in (0, 0.7))
    assert_array_equal(varied["item"][::5], plain["item"][::5])
    assert len(varied.merge(plain, on=["user", "item"])) < len(plain) == len(varied)
    assert_array_equal(shop.recommend(users[-1], 5, diversity=0.7, **asked).item, varied.item[-5:])


def test_an_audience_has_the_users_with_the_best_scores(shop, asked):
    items, banned = shop.item_ids_[[7, 0, 30]], shop.user_ids_[:9]
    found = shop.recommend_users(items, 8, banned=banned, **asked)
    if shop.fitted_.timeline and shop.fitted_.timeline.mix:
        shop, asked = copy.deepcopy(shop), asked | {"context": None}
        shop.fitted_.timeline = replace(shop.fitted_.timeline, mix=None)
    scores = shop.recommend(shop.user_ids_[9:], 60, **asked).set_index(["item", "user"])["score"]
    assert list(found.columns) == ["item", "user", "rank", "score"]
    assert_array_equal(found["item"], items.repeat(8))
    assert_allclose(found["score"], np.concatenate([scores[item].nlargest(8) for item in items]))
    assert_allclose(found["score"], scores[pd.MultiIndex.from_frame(found[["item", "user"]])])


def test_an_audience_by_row(shop):
    model, X = shop.estimator_, shop.history_
    items, scores = model.recommend(X, X.shape[1])
    expected = np.full((X.shape[0], X.shape[1] + 1), -np.inf)
    np.put_along_axis(expected, items, scores, axis=1)
    users, found = model.recommend_users(X, [4, 2, 4], 6, allowed=range(50))
    assert_allclose(found, -np.sort(-expected[:50, [4, 2, 4]].T)[:, :6])
    assert_allclose(found, expected[users, [[4], [2], [4]]])


def test_faiss_gives_the_lists_of_recommend(shop):
    faiss, model, X = pytest.importorskip("faiss"), shop.estimator_, shop.history_
    members = getattr(model, "estimators_", [model])
    if all(are_flat := [isinstance(member, Popular | ItemKNN | EASE) for member in members]):
        for call in (shop.item_vectors, shop.user_vectors, model.item_vectors):
            with pytest.raises(ValueError, match="has no vectors"):
                call()
    if any(are_flat):
        return

    def check(item_vectors, user_vectors, seen, items, scores):
        index = faiss.IndexFlatIP(item_vectors.shape[1])
        index.add(item_vectors)
        products, columns = index.search(user_vectors, len(item_vectors))
        is_new = ~np.take_along_axis(seen, columns, axis=1)
        kept = is_new & (is_new.cumsum(axis=1) <= 5)
        assert_array_equal(columns[kept], np.ravel(items))
        assert_allclose(products[kept], np.ravel(scores), atol=1e-4)

    def by_column(table):
        return shop.item_ids_.searchsorted(table["item"]), table["score"]

    seen, vectors, rows = X.toarray() != 0, shop.item_vectors(), [9, 2, 5]
    users = shop.user_ids_[rows]
    check(
        model.item_vectors(), model.user_vectors(X[rows]), seen[rows], *model.recommend(X[rows], 5)
    )
    check(vectors, shop.user_vectors(users), seen[rows], *by_column(shop.recommend(users, 5)))
    assert_array_equal(shop.user_vectors()[rows], shop.user_vectors(users))
    check(vectors, shop.user_vectors(-1), seen[:1] & False, *by_column(shop.recommend(-1, 5)))
    visits = pd.concat([EVENTS[EVENTS["user"] == user] for user in users])
    lists = shop.recommend_from_history(visits, y := STARS[visits.index], n=5)
    lists = lists.set_index("user").loc[users]
    check(vectors, shop.user_vectors(history=visits, y=y), seen[rows], *by_column(lists))


def test_the_vectors_of_a_blend_give_all_but_its_links():
    ease = clone(LINKS).set_params(popularity_weight=0)
    shop = Recommender(clone(MIXED).set_params(ease=ease), random_state=0, user="user", item="item")
    blend, X = shop.fit(EVENTS).estimator_, shop.history_
    alone = blend.named_estimators_.als.decision_function(X)
    expected = 0.5 * alone / alone.std(axis=1, keepdims=True)
    assert_allclose(blend.user_vectors(X) @ blend.item_vectors().T, expected, atol=1e-3)
    with pytest.raises(ValueError, match="has no vectors"):
        blend.set_params(weights=[0, 1]).fit(X).item_vectors()


def test_a_mapped_file_serves_explains_and_is_updated_as_the_original(shop, tmp_path):
    save(shop, tmp_path / "shop")
    user, context = shop.user_ids_[3], {"slot": 1} if shop.context else None
    news = EVENTS[-20:].assign(user=user, item=shop.item_ids_[:20])
    answers = []
    for twin in (copy.deepcopy(shop), load(tmp_path / "shop", mmap=True)):
        before = twin.recommend(user, context=context)
        twin.set_params(refit_after=None).partial_fit(news, STARS[-20:]).remove_events(news[:5])
        after = twin.recommend(user, context=context)
        assert not after["item"].isin(news["item"][5:]).any()
        reasons = twin.explain(user, after["item"][0], context=context)
        assert reasons["contribution"].sum() == pytest.approx(after["score"][0])
        answers.append(pd.concat([before, after]))
    pd.testing.assert_frame_equal(*answers)


def test_bad_requests_are_named():
    shop = Recommender(ImplicitALS(2), user="user", item="item").fit(EVENTS)
    with pytest.raises(ValueError, match="Only known items have an audience"):
        shop.recommend_users(-5)
    with pytest.raises(TypeError, match="as a dict"):
        shop.recommend_users(shop.item_ids_[0], context=EVENTS[:1])
    with pytest.raises(ValueError, match="given both"):
        shop.user_vectors(0, history=[0])
    with pytest.raises(ValueError, match="go with a history"):
        shop.user_vectors(0, y=[1])


def test_asking_for_nobody_gives_an_empty_table(shop):
    rules = {"boost": {0: 1}, "groups": {0: "x"}, "max_per_group": 1, "reserved": [0]}
    rules["diversity"] = 0 if isinstance(shop.estimator, Popular) else 0.5
    assert shop.recommend([], reserved_share=0.5, **rules).empty
    assert shop.recommend_users([]).empty
