"""A count model's lists move from popular to personal as a history grows."""

import numpy as np
import pandas as pd
import pytest

from alsrec import BPR, ExposureALS, ImplicitALS, ItemKNN, Recommender
from alsrec.datasets import make_interactions

COUNTS = make_interactions(400, 200, random_state=0)
EVENTS = make_interactions(400, 200, as_frame=True, random_state=0)[["user", "item"]]
FACTOR_MODELS = [ImplicitALS, BPR, ExposureALS]
each_factor_model = pytest.mark.parametrize("model", FACTOR_MODELS)


def quick(model, **options):
    if model is ItemKNN:
        return ItemKNN()
    return model(16, max_iter=60 if model is BPR else 8, random_state=0, **options)


def most_popular(events, n):
    return events.item.value_counts().index[:n]


@pytest.mark.parametrize("model", [*FACTOR_MODELS, ItemKNN])
@pytest.mark.parametrize("by_update", [False, True])
def test_users_who_share_no_item_get_popular_items(model, by_update):
    loners = pd.DataFrame({"user": 1000 + np.arange(40) // 2, "item": 1000 + np.arange(40)})
    rec = Recommender(quick(model))
    rec.fit(EVENTS).partial_fit(loners) if by_update else rec.fit(pd.concat([EVENTS, loners]))
    assert rec.recommend(loners.user.unique(), 5).item.isin(most_popular(EVENTS, 20)).mean() > 0.75


@pytest.mark.parametrize("model", [*FACTOR_MODELS, ItemKNN])
def test_an_empty_row_gets_popular_items(model):
    items, _ = quick(model).fit(COUNTS).recommend(np.zeros((1, 200)), 5)
    assert np.isin(items, most_popular(EVENTS, 20)).mean() > 0.75


@each_factor_model
def test_scores_move_from_the_typical_to_the_personal_as_a_history_grows(model):
    shrunk, plain = (quick(model, user_shrinkage=s).fit(COUNTS) for s in (3, 0))
    assert (shrunk.user_shrinkage_, plain.user_shrinkage_) == (3, 0)
    histories = np.zeros((6, 200))
    for row, length in enumerate([0, 1, 2, 5, 20, 120]):
        histories[row, most_popular(EVENTS, 150)[::-1][:length]] = 1
    typical, *scores = shrunk.decision_function(histories)
    shares = []
    for found, personal in zip(scores, plain.decision_function(histories)[1:], strict=True):
        way = personal - typical
        shares.append((found - typical) @ way / (way @ way))
        np.testing.assert_allclose(found, typical + shares[-1] * way, atol=1e-3)
    assert (np.diff(shares) > 0).all()
    assert 0 < shares[0] < 0.4
    assert shares[-1] == pytest.approx(1, abs=0.03)


@each_factor_model
def test_three_events_a_user_do_as_well_as_popularity_where_all_share_one_taste(model):
    rng, appeal = np.random.default_rng(0), 1 / np.arange(5, 505)
    items = [rng.choice(500, 13, replace=False, p=appeal / appeal.sum()) for _ in range(1000)]
    events = pd.DataFrame({"user": np.arange(1000).repeat(13), "item": np.ravel(items)})
    is_known = events.groupby("user").cumcount() < 3
    train, test = events[is_known], events[~is_known]
    users = train.user.unique()
    popular = pd.DataFrame({"user": users}).merge(most_popular(train, 13).to_frame(), how="cross")
    popular = popular.merge(train, how="left", indicator=True).query("_merge == 'left_only'")
    expected = len(popular.groupby("user").head(10).merge(test))

    def hits(shrinkage):
        rec = Recommender(quick(model, user_shrinkage=shrinkage)).fit(train)
        return len(rec.recommend(users).merge(test))

    assert hits("auto") > 0.9 * expected > hits(0)


@each_factor_model
def test_long_histories_with_clear_tastes_stay_personal(model):
    train, test = EVENTS[EVENTS.index % 5 > 0], EVENTS[EVENTS.index % 5 == 0]
    automatic, personal, popular = (
        Recommender(quick(model, user_shrinkage=s)).fit(train).score(test) for s in ("auto", 0, 1e6)
    )
    assert automatic > 0.95 * personal > popular


@each_factor_model
def test_a_negative_shrinkage_is_refused(model):
    with pytest.raises(ValueError, match="user_shrinkage"):
        quick(model, user_shrinkage=-1).fit(COUNTS)
