import numpy as np
import pandas as pd
import polars as pl
import pytest
from events import each_model, fitted, listing_predictions, make_events
from sklearn.metrics.pairwise import cosine_similarity

from alsrec import ExplicitALS, ImplicitALS

EVENTS = make_events()


@each_model
@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"allowed": {100, 120, 121, 140, 9}, "banned": [120, 9]},
        {"allowed": []},
        {"candidates": {"u01": [130, 131, 131, 100, 9], "u39": [140]}, "banned": 131},
        {"exclude": {"u01": range(100, 140), "stranger": [100]}, "allowed": range(100, 145)},
    ],
)
def test_lists_equal_a_sort_of_the_predictions(model, exclude_seen, filters):
    rec, expected = fitted(listing_predictions(model), EVENTS, dtype="float64"), []
    users = ["u02", "stranger", "u01", "u02"]
    for user in users:
        items = set(rec.item_ids_) & set(filters.get("allowed", rec.item_ids_))
        items &= set(filters["candidates"].get(user, [])) if "candidates" in filters else items
        items -= {*np.ravel(filters.get("banned", [])), *filters.get("exclude", {}).get(user, [])}
        items -= set(EVENTS.what[EVENTS.who == user]) if exclude_seen else set()
        scored = sorted((-rec.predict([(user, item)])[0], item) for item in items)[:4]
        expected += [(user, i, r, pytest.approx(-s)) for r, (s, i) in enumerate(scored, 1)]
    found = rec.recommend(users, 4, exclude_seen=exclude_seen, **filters)
    assert list(found.itertuples(index=False)) == expected


def test_an_answer_can_be_the_candidates_or_exclusions_of_the_next():
    rec = fitted(ImplicitALS, EVENTS)
    six, three = rec.recommend("u01", 6), rec.recommend("u01", 3)
    assert rec.recommend("u01", 10**12, candidates=six).equals(six)
    assert rec.recommend("u01", 3, exclude=three)["item"].tolist() == six["item"][3:].tolist()


def test_a_series_is_answered_in_its_own_library():
    rec = fitted(ImplicitALS, EVENTS)
    assert isinstance(rec.recommend(pl.Series(["u01"])), pl.DataFrame)
    assert rec.recommend([]).shape == (0, 4)


@each_model
def test_a_visitor_gets_what_a_user_with_that_history_gets(model):
    rec = fitted(model, EVENTS, dtype="float64")
    events = EVENTS[EVENTS.who.isin(["u01", "u02"])]
    expected = rec.recommend(["u01", "u02"])
    pd.testing.assert_frame_equal(rec.recommend_from_history(events, events.y), expected)
    own = events[events.who == "u01"]
    found = rec.recommend_from_history([*own.what, 9], [*own.y, 5])
    pd.testing.assert_frame_equal(found, expected[:10].drop(columns="user"))


@each_model
@pytest.mark.parametrize("history", [[], [9]])
def test_a_visitor_with_no_known_item_is_an_unknown_user(model, history):
    rec = fitted(model, EVENTS)
    found = rec.recommend_from_history(history, [3] * len(history))
    assert found.equals(rec.recommend("stranger").drop(columns="user"))


@pytest.mark.parametrize("name", ["user", "item"])
def test_neighbours_are_the_highest_cosines(name):
    rec = fitted(ImplicitALS, EVENTS, dtype="float64")
    ids, similar = getattr(rec, f"{name}_ids_"), getattr(rec, f"similar_{name}s")
    cosines = pd.Series(cosine_similarity(getattr(rec.estimator_, f"{name}_factors_"))[3], ids)
    expected = cosines.drop(ids[[3, 5]]).nlargest(60)
    found = similar(ids[3], 60, banned=[ids[5]], **({"metric": "cosine"} if name == "item" else {}))
    assert found[f"similar_{name}"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(found["score"], expected)
    with pytest.raises(ValueError, match="does not know"):
        similar(ids[3] * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("model", "others"),
    [
        (ImplicitALS, []),
        (listing_predictions(ExplicitALS), ["baseline", "pattern"]),
        (lambda k: ExplicitALS(k, reg=1, fit_bias=False), []),
    ],
)
def test_contributions_add_up_to_the_score(model, others, dtype):
    rec = fitted(model, EVENTS, dtype=dtype)
    parts = rec.explain("u01", 120)
    history = parts[parts.source == "history"]
    assert parts.contribution.sum() == pytest.approx(rec.predict([("u01", 120)])[0], rel=1e-4)
    assert set(history["item"]) == set(EVENTS.what[EVENTS.who == "u01"])
    assert history.contribution.is_monotonic_decreasing
    assert parts.source[len(history) :].tolist() == others


@each_model
def test_explanations_still_add_up_when_others_have_moved_the_items(model):
    rec, others = fitted(model, EVENTS, refit_after=None), make_events(seed=1).query("who != 'u01'")
    rec.partial_fit(others, others.y)
    for user, last in (("u01", "drift"), ("stranger", "baseline")):
        parts = rec.explain(user, 120)
        assert parts.source.iloc[-1] == last
        listed = rec.recommend(user, allowed=[120], exclude_seen=False)
        assert parts.contribution.sum() == pytest.approx(listed.score[0], rel=1e-4)


def test_an_id_of_the_wrong_type_is_not_taken_for_a_new_one():
    with pytest.raises(TypeError, match="banned holds strings"):
        fitted(ImplicitALS, EVENTS).recommend("u01", banned=["100"])
