"""Fits with keep_users=False, in which the users stay on the executors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("pyspark")

import alsrec
from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.spark import _id_counts, _resident_sides, fit, predict, recommend, user_vectors

SHORT = {"max_iter": 2, "tol": 0}
PLAIN = {"reg": 1, "alpha": 3, "confidence": "linear"}


def wrap(model, **options):
    return Recommender(model, user="who", item="what", dtype="float64", random_state=0, **options)


def assert_same_scores(found, expected, events, weights=None):
    """For each user's rows as a visitor's, and for a visitor who is new to both."""
    assert len(found.user_ids_) == 0
    assert_array_equal(found.item_ids_, expected.item_ids_, strict=True)
    users = found.user_vectors(history=events, y=events["rating"], sample_weight=weights)
    scores = expected.user_vectors(events["who"].unique()) @ expected.item_vectors().T
    assert_allclose(users @ found.item_vectors().T, scores, atol=1e-7)
    stranger = [fitted.recommend_from_history([7], [1]) for fitted in (found, expected)]
    assert_allclose(stranger[0]["score"], stranger[1]["score"], atol=1e-7)
    for name, value in expected.estimator_.predictor_.attributes.items():
        close = value if isinstance(value, str) else pytest.approx(value, rel=1e-7)
        assert getattr(found.estimator_, name) == close, name


@pytest.mark.parametrize(
    ("model", "n_blocks"),
    [
        (ImplicitALS(**SHORT), None),
        (ImplicitALS(6, **PLAIN, popularity_exponent=0.5, nonnegative=True, damping=1, **SHORT), 1),
        (ExplicitALS(6, reg=0.1, reg_scaling="weight", **SHORT), 3),
    ],
)
def test_equals_a_fit_on_one_machine(frame, events, held, model, n_blocks):
    weights = events["trust"] + 0.5
    expected = wrap(model).fit(events, events["rating"], weights)
    frame = frame.withColumn("trust", frame.trust + 0.5)
    found = fit(wrap(model), frame, weight="trust", keep_users=False, n_blocks=n_blocks)
    assert_same_scores(found, expected, events, weights)
    assert held() == []


def test_items_may_have_features_and_no_users(frame, events):
    few = events[:400]
    items = np.append(few["what"].unique(), 2**62 + 99 + np.arange(400))
    options = {"item_features": (items, np.random.default_rng(0).normal(size=(len(items), 2)))}
    model, frame = ImplicitALS(8, **PLAIN, max_iter=1), frame.sparkSession.createDataFrame(few)
    found = fit(wrap(model, **options), frame, keep_users=False, n_blocks=2)
    assert_same_scores(found, wrap(model, **options).fit(few, few["rating"]), few)


@pytest.mark.oldest_spark
def test_the_result_is_saved_and_serves_from_vectors(frame, events, monkeypatch, tmp_path):
    monkeypatch.setattr(_id_counts, "_SAMPLE", 10)
    model = ImplicitALS(3, **PLAIN, user_shrinkage=1, max_iter=1)
    fitted = pickle.loads(pickle.dumps(fit(wrap(model), frame, keep_users=False)))
    alsrec.save(fitted, tmp_path / "model.npz")
    found, expected = alsrec.load(tmp_path / "model.npz"), wrap(model).fit(events, events["rating"])
    assert_same_scores(found, expected, events)

    pairs = pd.DataFrame({"who": ["a0", "stranger"], "what": 2**62 + 1})
    asked, vectors = frame.sparkSession.createDataFrame(pairs), user_vectors(found, frame)
    scored = predict(found, asked, vectors=vectors).toArrow()
    assert_allclose(scored["prediction"], expected.predict(scored), atol=1e-7)
    for mistake in (predict, recommend):
        with pytest.raises(ValueError, match=r"Pass the result of alsrec.spark.user_vectors"):
            mistake(found, asked)
    with pytest.raises(ValueError, match="holds no users, so it cannot recommend"):
        found.recommend("a0", exclude_seen=False)


@pytest.mark.oldest_spark
def test_a_lost_executors_users_are_solved_again(frame, events, monkeypatch, kill_an_executor):
    solve, depths = _resident_sides.ResidentUsers.solve, []

    def interrupted(self, *arguments):
        depths.append(self.state.depth)
        if self.state.depth == 3:
            kill_an_executor()
        return solve(self, *arguments)

    monkeypatch.setattr(_resident_sides.ResidentUsers, "solve", interrupted)
    monkeypatch.setattr(_resident_sides, "_LONGEST_LINEAGE", 2)
    model = ImplicitALS(6, **PLAIN, max_iter=4, tol=0)
    found = fit(wrap(model), frame, keep_users=False, n_blocks=2)
    assert depths[-5:] == [0, 1, 2, 3, 4]
    assert_same_scores(found, wrap(model).fit(events, events["rating"]), events)


def test_bad_data_gets_a_plain_error(to_frame, held):
    for who, rating, message in [
        (["a", "a "], 1.0, "only by surrounding spaces"),
        (["a", "b"], 0.0, "every count is zero"),
        (["a", "b"], 1e308, "The fit overflowed float64"),
    ]:
        frame = to_frame({"who": who, "what": [1, 2], "rating": [rating] * 2})
        with pytest.raises(ValueError, match=message):
            fit(wrap(ImplicitALS(2, **PLAIN)), frame, keep_users=False, n_blocks=1)
    assert held() == []


def test_what_needs_the_users_on_the_driver_is_refused_before_any_work():
    for recommender, options, name in [
        (wrap(ExplicitALS()), {}, 'reg="auto"'),
        (wrap(ImplicitALS(warm_start=True)), {}, "warm_start"),
        (wrap(ImplicitALS(), time="day"), {}, "time"),
        (wrap(ImplicitALS(), user_features=(["a"], [[1]])), {}, "user_features"),
        (wrap(ImplicitALS()), {"keep_history": True}, "keep_history"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.* does not go with keep_users=False"):
            fit(recommender, None, keep_users=False, **options)
