import copy
import linecache
import multiprocessing
import os
import pickle
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from events import ALL_MODELS, each_model, fitted, listing_predictions, make_events

from alsrec import ExplicitALS, ImplicitALS, ItemKNN, Recommender
from alsrec._core import Journal
from alsrec._core.state import to_state
from alsrec._kernels.threads import serial_blas

NEWS = pd.DataFrame(
    {
        "who": ["u01", "u01", "new", "new", "u02"],
        "what": [100, 7, 101, 7, 149],
        "y": [5, 4, 2, 1, 3],
    }
)


def state(rec):
    """Everything that an update changes, as seen from outside and in the Gram matrices."""
    model, users = rec.estimator_, [*rec.user_ids_[:5], "new"]
    return [
        rec.user_ids_.tolist(),
        rec.item_ids_.tolist(),
        rec.history_.toarray(),
        rec.recommend(users, 60).to_dict("list"),
        model.n_features_in_,
        copy.deepcopy(to_state(model.predictor_)),
    ]


def history_table(rec):
    frame = pd.DataFrame(rec.history_.toarray(), rec.user_ids_, rec.item_ids_)
    return frame.sort_index().sort_index(axis=1)


def assert_grams_are_current(rec):
    predictor = rec.estimator_.predictor_
    for side, kept in enumerate(getattr(predictor, "grams", None) or ()):
        factors = predictor.rows[side].factors.astype(float)
        gram = (factors.T * getattr(predictor.rows[side], "gram_weight", 1)) @ factors
        np.testing.assert_allclose(kept, gram, atol=1e-5 * gram.max())


@each_model
@pytest.mark.parametrize("refit_after", [None, 0.25])
def test_counts_add_up_and_the_latest_batch_of_ratings_stands(model, refit_after):
    events = make_events()
    weights = np.random.default_rng(0).random(len(events))
    rec = fitted(model, events[:60], weights[:60], refit_after=refit_after)
    batch = pd.Series(0, events.index)
    for part in np.array_split(np.arange(60, len(events)), 7):
        batch[part] = part[0]
        rec.partial_fit(events.iloc[part], events.y[part], weights[part])
    is_latest = batch == batch.groupby([events.who, events.what]).transform("max")
    kept = is_latest.to_numpy() | (model is ImplicitALS)
    whole = fitted(model, events[kept], weights[kept])
    pd.testing.assert_frame_equal(history_table(rec), history_table(whole), rtol=1e-5)
    assert_grams_are_current(rec)


@each_model
def test_only_touched_rows_change_and_touched_users_are_solved_exactly(model):
    rec = fitted(model, make_events(), dtype="float64")
    before = copy.deepcopy(rec.estimator_)
    after = rec.partial_fit(NEWS, NEWS.y).estimator_
    moved_users = (after.user_factors_[:-1] != before.user_factors_).any(axis=1)
    moved_items = (after.item_factors_[:-1] != before.item_factors_).any(axis=1)
    assert rec.user_ids_[:-1][moved_users].tolist() == ["u01", "u02"]
    assert rec.item_ids_[:-1][moved_items].tolist() == [100, 101, 149]
    assert after.item_factors_[-1].any()
    history = rec.history_[[-1]]
    solved = after.transform(history, entry_weight=history.astype(bool))
    np.testing.assert_allclose(after.user_factors_[-1:], solved)


def test_a_new_item_meets_the_textbook_equation():
    rec = fitted(
        lambda k: ImplicitALS(k, reg=2, alpha=3, confidence="linear"),
        make_events(),
        dtype="float64",
    )
    users = rec.estimator_.user_factors_.copy()
    rec.partial_fit([("u01", 7), ("u04", 7)], [1, 2])
    confidence, liked = np.ones(40), np.zeros(40)
    confidence[[1, 4]], liked[[1, 4]] = [4, 7], 1
    expected = np.linalg.solve(
        users.T @ (confidence[:, None] * users) + 2 * np.eye(4), users.T @ (confidence * liked)
    )
    np.testing.assert_allclose(rec.estimator_.item_factors_[-1], expected, atol=1e-9)


@each_model
def test_searches_follow_an_update(model):
    rec = fitted(model, make_events())
    rec.recommend("u01"), rec.similar_items(100)
    rec.partial_fit(NEWS[:2], NEWS.y[:2])
    fresh = pickle.loads(pickle.dumps(rec))
    assert rec.recommend(rec.user_ids_, 60).equals(fresh.recommend(rec.user_ids_, 60))
    assert rec.similar_items([100, 7], 60).equals(fresh.similar_items([100, 7], 60))
    assert 7 not in rec.recommend("u01", 60)["item"].tolist()


def test_a_new_user_of_only_new_items_gets_popular_items():
    rec = fitted(ImplicitALS, make_events()).partial_fit([("new", 7)])
    assert rec.recommend("new", 5)["item"].equals(rec.recommend("stranger", 5)["item"])


@each_model
@pytest.mark.parametrize(
    ("pairs", "y"), [([("new", "7")], [1]), ([("new", 7)] * 2, [3e38] * 2), ([("new", 7)], [None])]
)
def test_a_refused_update_changes_nothing(model, pairs, y):
    rec = fitted(model, make_events())
    before = state(rec)
    with pytest.raises((TypeError, ValueError)):
        rec.partial_fit(pairs, y)
    np.testing.assert_equal(state(rec), before)


def is_with(frame):
    """A tracer can raise between a block's end and its ``__exit__``, where no signal arrives."""
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith("with ")


def traced_update(rec, stop=None):
    """Update, with Ctrl-C at step `stop` of the change. Return the line of alsrec at each step."""
    lines, outer, guards = [], sys.gettrace(), (serial_blas, rec.fitted_.lock)
    change, running = None, False

    def on_call(frame, *_):
        nonlocal change, running
        if frame.f_code is Journal.run.__code__:
            change, running = frame.f_locals["change"].__code__, True
        is_ours = frame.f_globals.get("__name__", "").partition(".")[0] == "alsrec"
        if running and is_ours and not any(frame.f_locals.get("self") is g for g in guards):
            return on_step

    def on_step(frame, event, _):
        nonlocal running
        if event == "return" and frame.f_code is change:
            running = False
        elif event == "line" and running and not is_with(frame):
            if len(lines) == stop:
                raise KeyboardInterrupt
            lines.append((frame.f_code, frame.f_lineno))
        return on_step

    sys.settrace(on_call)
    try:
        rec.partial_fit(NEWS, NEWS.y)
    finally:
        sys.settrace(outer)
    return lines


@pytest.mark.parametrize("model", [ExplicitALS, ItemKNN])
def test_ctrl_c_anywhere_leaves_the_model_as_it_was(model):
    original = fitted(model, make_events())

    def in_service():
        rec = copy.deepcopy(original)
        rec.estimator_.predictor_.index()
        return rec

    before, expected = state(original), state(in_service().partial_fit(NEWS, NEWS.y))
    lines = traced_update(in_service())
    # The last visit to a line has the most to undo. A stride adds earlier ones.
    stops = {*{line: step for step, line in enumerate(lines)}.values(), *range(0, len(lines), 29)}
    assert len(stops) > 200
    for stop in sorted(stops):
        with pytest.raises(KeyboardInterrupt):
            traced_update(rec := in_service(), stop)
        np.testing.assert_equal(state(rec), before, err_msg=str(lines[stop]))
        if stop % 10 == 0:
            np.testing.assert_equal(state(rec.partial_fit(NEWS, NEWS.y)), expected)


def test_readers_see_only_whole_updates():
    events = make_events()
    rec, batches = fitted(ImplicitALS, events[:300]), np.array_split(np.arange(300, 700), 20)

    def answer(rec):
        return tuple(rec.recommend(["u01", "u02", "u03"], 60)["score"])

    twin = copy.deepcopy(rec)
    whole = {answer(twin), *(answer(twin.partial_fit(events.iloc[rows])) for rows in batches)}
    seen, done = set(), threading.Event()

    def read():
        while not done.is_set():
            seen.add(answer(rec))

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        for rows in batches:
            rec.partial_fit(events.iloc[rows])
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert len(seen) > 1
    assert seen <= whole


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_read_can_update():
    rec = fitted(ImplicitALS, make_events())
    child = multiprocessing.get_context("fork").Process(target=rec.partial_fit, args=[[("u01", 7)]])
    with rec.fitted_.lock.reading():
        child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


@each_model
def test_removal_forgets_ids_and_histories_and_updates_go_on(model):
    events = make_events()
    rec = fitted(model, events).partial_fit(NEWS, NEWS.y)
    expected = history_table(rec).drop(index=["u01", "new"], columns=100)
    rec.remove_users(["u01", "new"]).remove_items(100)
    pd.testing.assert_frame_equal(history_table(rec), expected)
    assert_grams_are_current(rec)
    assert b"u01" not in pickle.dumps(rec)
    assert 100 not in rec.recommend(rec.user_ids_, 60, exclude_seen=False)["item"].tolist()
    rec.partial_fit([("u01", 101)], [3])
    assert history_table(rec).loc["u01"].sum() == 3


def test_an_item_that_only_a_removed_user_had_keeps_no_trace_of_them():
    rec = fitted(ImplicitALS, make_events()).partial_fit([("u01", 7)])
    assert not rec.remove_users("u01").estimator_.item_factors_[-1].any()


def test_removing_an_unknown_id_removes_nothing():
    rec = fitted(ImplicitALS, make_events())
    with pytest.raises(ValueError, match="such as 'typo'"):
        rec.remove_users(["u01", "typo"])
    assert "u01" in rec.user_ids_


@pytest.mark.parametrize("model", [ExplicitALS(4, reg=1), ImplicitALS(4, reg=1, alpha=1)])
def test_warm_start_carries_factors_by_id_when_the_catalogue_changes(model):
    events = make_events()
    later = pd.concat([events[(events.who != "u00") & (events.what != 149)], NEWS[:4]])
    rec = Recommender(copy.copy(model), random_state=0).fit(events, events.y)
    converged = copy.deepcopy(rec).fit(later, later.y).estimator_.loss_curve_[-1]
    cold = copy.deepcopy(rec).set_params(estimator__max_iter=1).fit(later, later.y)
    rec.set_params(estimator__max_iter=1, estimator__warm_start=True).fit(later, later.y)
    warm_gap, cold_gap = (fit.estimator_.loss_curve_[-1] / converged - 1 for fit in (rec, cold))
    assert warm_gap < min(0.03, cold_gap / 2)
    assert "u00" not in rec.user_ids_
    with pytest.raises(ValueError, match="same model and n_components"):
        rec.set_params(estimator__n_components=5).fit(later, later.y)


def test_warm_start_learns_ids_that_share_nothing_with_the_old():
    events = make_events()
    rec = fitted(lambda k: ImplicitALS(k, reg=1, alpha=2, warm_start=True), events)
    others = events.assign(who="x" + events.who, what=events.what + 100)
    assert rec.fit(others).predict(others).mean() > 0.3


@pytest.mark.parametrize("model", ALL_MODELS)
def test_every_model_is_updated_pruned_and_explained(model):
    rec = fitted(listing_predictions(model), make_events()).partial_fit(NEWS, NEWS.y)
    rec.remove_users("u02").remove_items(101).partial_fit([("newer", 7), ("u01", 8)], [5, 1])
    assert_grams_are_current(rec)
    for user in ("u01", "u05", "newer", "stranger"):
        best = rec.recommend(user, 1)
        score = pytest.approx(best["score"][0], rel=1e-3)
        assert rec.predict(best)[0] == score
        assert rec.explain(user, best["item"][0]).contribution.sum() == score
