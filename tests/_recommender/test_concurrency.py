"""Copies, fits and removals that overlap with changes on another thread."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from events import fitted, make_events

from alsrec import ImplicitALS
from alsrec._recommender import updates

EVENTS = make_events()


def overlap(owner, name, first, second):
    """Hold `first` as it calls ``owner.name``, and give `second` time to run. Return its result."""
    arrived, released, original = threading.Event(), threading.Event(), getattr(owner, name)

    def held(*arguments):
        if not arrived.is_set():
            arrived.set()
            assert released.wait(30)
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(owner, name, held)
        try:
            earlier = pool.submit(first)
            assert arrived.wait(30)
            wait([later := pool.submit(second)], 0.3)
        finally:
            released.set()
        earlier.result(30)
        return later.result(30)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda rec: pickle.loads(pickle.dumps(rec))])
def test_a_copy_made_during_an_update_holds_all_of_it_or_none(duplicate):
    def answers(rec):
        return rec.user_ids_.tolist(), rec.history_.nnz, rec.estimator_.user_factors_.tolist()

    rec, news = fitted(ImplicitALS, EVENTS), [("new", 100), ("new", 101)]
    before = answers(rec)
    twin = overlap(
        updates, "_update_predictor", lambda: rec.partial_fit(news), lambda: duplicate(rec)
    )
    assert answers(twin) in (before, answers(rec))
    assert "newer" in twin.partial_fit([("newer", 100)]).user_ids_
    assert "newer" not in rec.user_ids_


def test_readers_are_served_while_an_update_fits_afresh():
    rec = fitted(ImplicitALS, EVENTS[:300])
    before = rec.recommend("u01")
    meanwhile = overlap(
        ImplicitALS, "train", lambda: rec.partial_fit(EVENTS[300:]), lambda: rec.recommend("u01")
    )
    assert meanwhile.equals(before)
    assert not rec.recommend("u01").equals(before)


def test_a_removal_under_way_does_not_undo_a_fit():
    rec, others = fitted(ImplicitALS, EVENTS), EVENTS.assign(who="x" + EVENTS.who)
    overlap(updates, "without", lambda: rec.remove_users("u01"), lambda: rec.fit(others))
    assert set(rec.user_ids_) == set(others.who)


def test_a_fit_under_way_does_not_bring_back_a_removed_user():
    """The user has only features, so they are gone whichever of the two calls counts as first."""
    features = ([*EVENTS.who.unique(), "leaver"], np.arange(41.0)[:, None])
    rec = fitted(ImplicitALS, EVENTS, user_features=features)
    overlap(ImplicitALS, "train", lambda: rec.fit(EVENTS), lambda: rec.remove_users("leaver"))
    assert "leaver" not in rec.user_ids_
