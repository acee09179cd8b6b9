import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from events import each_model, fitted, make_events
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import estimator_html_repr

from alsrec import ExplicitALS, Recommender, load, save

# Users deal only in items of their own parity, or like them, which is what "odd" tells.
EVENTS = make_events(1500)
IDS = np.arange(153, 101, -1)  # 100 and 101 have no features, and 150 to 153 no events.
ITEMS = pd.DataFrame({"odd": IDS % 2, "what": IDS, "even": 1 - IDS % 2})
USERS = pd.DataFrame({"who": [f"u{u:02}" for u in range(42)], "sign": [-1, 1] * 21})


def with_features(model, **features):
    events = EVENTS if model is ExplicitALS else EVENTS[EVENTS.y > 3]
    return fitted(model, events, **features)


@pytest.mark.parametrize(
    "features",
    [
        ITEMS.sort_values("what"),
        ITEMS.set_index("what"),
        pl.from_pandas(ITEMS),
        (ITEMS.what, ITEMS[["odd", "even"]]),
        (IDS.tolist(), sparse.csr_matrix(ITEMS[["odd", "even"]])),
    ],
)
def test_features_go_by_id_in_any_form(features):
    expected = with_features(ExplicitALS, item_features=ITEMS, dtype="float64").predict(EVENTS)
    found = with_features(ExplicitALS, item_features=features, dtype="float64").predict(EVENTS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@each_model
def test_ids_with_only_features_are_scored_recommended_and_compared(model):
    rec = with_features(model, item_features=ITEMS, user_features=USERS)
    rec.add_items(pd.DataFrame({"what": [7], "odd": [1], "even": [0]}))
    rec.add_users((["new"], [[1]]))
    for user in ("u01", "u41", "new"):
        best = rec.recommend(user, 3, allowed=[7, 150, 151, 152, 153])["item"]
        assert set(best) == {7, 151, 153}
    assert (rec.similar_items(7, 5)["similar_item"] % 2 == 1).all()


@each_model
def test_a_loaded_model_keeps_its_features_for_updates_and_retraining(model, tmp_path):
    rec = with_features(model, item_features=ITEMS, user_features=USERS)
    save(rec, tmp_path / "model")
    loaded, pairs = load(tmp_path / "model"), [("u41", 151), ("new", 7), ("u01", 153)]
    for both in (rec, loaded):
        both.partial_fit(pairs[:2], [5, 4])
    np.testing.assert_array_equal(loaded.predict(pairs), rec.predict(pairs))
    refits = [clone(both).fit(EVENTS, EVENTS.y).predict(pairs) for both in (rec, loaded)]
    np.testing.assert_array_equal(*refits)


@each_model
def test_warm_start_takes_other_features_than_the_last_fit(model):
    rec = with_features(model).set_params(estimator__warm_start=True)
    for features in (ITEMS, ITEMS[["what", "odd"]], None):
        rec.set_params(item_features=features).fit(EVENTS, EVENTS.y)
        assert (153 in rec.item_ids_) == (features is not None)


def test_removing_a_user_removes_their_features():
    rec = with_features(ExplicitALS, user_features=USERS).remove_users("u01")
    assert b"u01" not in pickle.dumps(rec)
    assert len(USERS) == len(rec.user_features[0]) + 1


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (pd.concat([ITEMS, ITEMS[:1]]), "repeats the id 153"),
        (ITEMS.assign(odd=ITEMS.odd.shift()), "column 'odd' has 1 missing"),
        (ITEMS.assign(title="Up"), "column 'title' holds text.*ColumnTransformer"),
        (ITEMS.rename(columns={"what": "id"}), "no column 'what'"),
        (ITEMS.assign(what=ITEMS.what + 1000), "shares no id"),
        (ITEMS.astype({"what": str}), "holds strings"),
        (ITEMS.to_numpy(), "does not say whose each row is"),
        ((IDS[1:], np.ones((52, 1))), "51 ids, but 52 rows"),
        ((IDS, np.full((52, 1), np.inf)), "finite"),
    ],
)
def test_features_that_do_not_line_up_are_refused(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        with_features(ExplicitALS, item_features=features)


def test_added_features_must_have_the_columns_of_the_fit():
    with pytest.raises(ValueError, match="columns of item_features differ"):
        with_features(ExplicitALS, item_features=ITEMS).add_items(ITEMS[["what", "even", "odd"]])
    with pytest.raises(ValueError, match="fitted without item_features"):
        with_features(ExplicitALS).add_items(ITEMS)


def test_features_by_position_are_refused():
    with pytest.raises(ValueError, match="have no ids"):
        Recommender(ExplicitALS(item_features=np.ones((50, 2)))).fit(EVENTS, EVENTS.y)


def test_feature_names_are_checked_after_a_load_and_a_further_fit(tmp_path):
    save(with_features(ExplicitALS, item_features=ITEMS), tmp_path / "model")
    for rec in (load(tmp_path / "model"), load(tmp_path / "model").fit(EVENTS, EVENTS.y)):
        with pytest.raises(ValueError, match="columns of item_features differ"):
            rec.add_items(ITEMS[["what", "even", "odd"]])
        assert 7 in rec.add_items(ITEMS[:1].assign(what=7)).item_ids_


@pytest.mark.parametrize("show", [repr, str, estimator_html_repr])
@pytest.mark.parametrize("side", ["user_features", "item_features"])
def test_printing_a_recommender_shows_no_features(show, side):
    features = pd.DataFrame({"id": ["ann@example.org"], "income": [73519]})
    rec = Recommender(ExplicitALS(), **{side: features})
    text = show(rec)
    assert side in text
    assert "ann@" not in text
    assert "73519" not in text
    assert getattr(rec, side) is features
