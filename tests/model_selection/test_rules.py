"""An evaluation measures the lists that the same rules would serve."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cosine

from alsrec import ImplicitALS, Popular, Recommender, metrics
from alsrec.datasets import make_interactions, make_orders
from alsrec.model_selection import Scorer, evaluate, evaluate_sessions, mask_split

TRAIN, TEST = mask_split(make_interactions(90, 70, n_per_user=15, random_state=0), random_state=0)
TESTED = np.flatnonzero(TEST.sum(axis=1))
NAMES = ["ndcg", "intra_list_diversity", "novelty", "gini"]
CAPS = {"groups": dict(enumerate(np.arange(70) % 6)), "max_per_group": 2, "banned": [1]}
RULES = CAPS | {"boost": {3: 0.4}, "diversity": 0.4, "reserved": [68, 69], "reserved_share": 0.1}


def as_table(matrix):
    cells = matrix.tocoo()
    return pd.DataFrame({"user": cells.row, "item": cells.col}), cells.data


def measured(lists):
    values = [
        metrics.ndcg_at_n(TEST[TESTED], lists),
        metrics.intra_list_diversity(TRAIN.T > 0, lists),
        metrics.novelty(TRAIN, lists),
        metrics.gini(lists, 70),
    ]
    return pytest.approx({f"{name}@10": value for name, value in zip(NAMES, values, strict=True)})


def test_a_model_is_measured_by_its_lists_under_the_rules():
    model = ImplicitALS(6, random_state=0).fit(TRAIN)
    found = evaluate(model, TEST, train=TRAIN, metrics=NAMES, **RULES)
    assert found["model"] == measured(model.recommend(TRAIN[TESTED], **RULES)[0])
    found = evaluate(model, TEST, train=TRAIN, metrics=NAMES, boost={69: 1e6}, **CAPS)
    assert found["baseline"] == measured(Popular().fit(TRAIN).recommend(TRAIN[TESTED], **CAPS)[0])
    assert Scorer("coverage", allowed=range(7))(model, TRAIN) == pytest.approx(0.1)


def test_a_recommender_and_its_scorers_are_too():
    shop = Recommender(ImplicitALS(6), random_state=0).fit(*as_table(TRAIN))
    lists = shop.recommend(TESTED, **RULES)["item"].to_numpy().reshape(-1, 10)
    assert evaluate(shop, *as_table(TEST), metrics=NAMES, **RULES)["model"] == measured(lists)
    scores = {f"{name}@10": Scorer(name, **RULES)(shop, *as_table(TEST)) for name in NAMES}
    assert scores | {"gini@10": -scores["gini@10"]} == measured(lists)


def test_a_scorer_checks_its_rules_at_once_and_prints_briefly():
    with pytest.raises(ValueError, match="go together"):
        Scorer(max_per_group=2)
    assert "boost" not in repr(Scorer())
    assert len(repr(Scorer(boost=dict.fromkeys(range(9999), 1)))) < 150


def test_sessions_follow_the_rules():
    events = make_orders(60, 40, random_state=0).sort_values("time")
    shop = Recommender(Popular(), time="time").fit(events[:-99])
    options = {"metrics": "coverage", "exclude_seen": False, "allowed": shop.item_ids_[:4]}
    found = evaluate_sessions(shop, events[-99:], **options)
    assert found["model"]["coverage@10"] == pytest.approx(4 / len(shop.item_ids_))


def test_with_context_repeating_each_event_does_not_shrink_the_standard_errors():
    train, test = (as_table(part)[0].assign(slot=lambda t: t["item"] % 2) for part in (TRAIN, TEST))
    shop = Recommender(ImplicitALS(6), context=["slot"], random_state=0).fit(train)
    names = ["hit_rate", "auc", "novelty", "intra_list_diversity", "popularity_bias"]
    once, thrice = (evaluate(shop, pd.concat([test] * k), metrics=names) for k in (1, 3))
    assert thrice.standard_errors["model"] == pytest.approx(once.standard_errors["model"])
    assert thrice.difference_error == pytest.approx(once.difference_error)
    assert once.n_users == thrice.n_users == len(TESTED)

    lists = shop.recommend(test["user"], context=test[["slot"]])["item"].to_numpy().reshape(-1, 10)
    hits = pd.Series((lists == test[["item"]].to_numpy()).any(axis=1))
    terms = (hits - hits.mean()).groupby(test["user"]).sum() / len(hits)
    expected = terms.std() * np.sqrt(len(terms))
    assert once.standard_errors["model"]["hit_rate@10"] == pytest.approx(expected)


LISTS = np.array([[0, 3, 5, 1], [2, 0, -1, -1], [4, -1, -1, -1], [-1, -1, -1, -1]])


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, pd.DataFrame])
def test_intra_list_diversity_is_the_mean_cosine_distance(form, monkeypatch):
    monkeypatch.setattr(metrics, "_BLOCK_PAIRS", 5)
    features = np.random.default_rng(0).normal(size=(7, 3))
    each = [
        np.mean([cosine(*pair) for pair in combinations(features[own[own >= 0]], 2)])
        for own in LISTS[:2]
    ]
    found = metrics.intra_list_diversity(form(features), LISTS, per_user=True)
    np.testing.assert_allclose(found, [*each, np.nan, np.nan])
    assert metrics.intra_list_diversity(form(features), LISTS) == pytest.approx(np.mean(each))
    assert metrics.intra_list_diversity(form(features), LISTS, n=1) == 0


def test_gini_and_novelty_follow_their_definitions():
    counts = np.array([2, 1, 1, 1, 1, 1, 0])
    expected = np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())
    assert metrics.gini(LISTS, 7) == pytest.approx(expected)
    assert metrics.gini(LISTS[3:], 7) == 0
    seen = np.arange(8)[:, None] < [8, 4, 2, 1, 0, 8]
    assert metrics.novelty(seen, LISTS) == pytest.approx((0 + 3 + 0 + 1 + 2 + 0 + 3) / 7)
