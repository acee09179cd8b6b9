"""A small table of events, for the tests of Recommender."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from alsrec import (
    BPR,
    EASE,
    Blend,
    ExplicitALS,
    ExposureALS,
    ImplicitALS,
    ImputedSVD,
    ItemKNN,
    Popular,
    Recommender,
)

MODELS = [ExplicitALS, ImplicitALS]
ALL_MODELS = [*MODELS, BPR, ExposureALS, ImputedSVD, Popular, ItemKNN, EASE, Blend]
each_model = pytest.mark.parametrize("model", MODELS)


def make_events(n_events=700, seed=0):
    """Users "u00" to "u39" rate items 100 to 149, and like those of their own parity."""
    rng = np.random.default_rng(seed)
    users, items = rng.integers(40, size=n_events), (50 * rng.random(n_events) ** 2).astype(int)
    ratings = 1 + 3 * ((users + items) % 2 == 0) + rng.integers(2, size=n_events)
    return pd.DataFrame({"who": [f"u{u:02}" for u in users], "what": 100 + items, "y": ratings})


def small(model):
    """A model for so few events, whatever the rule for an implicit "auto" is."""
    if model is Blend:
        return Blend([("als", small(ImplicitALS)), ("ease", small(EASE))], weights=[2, 1])
    if model is EASE:
        return EASE(20, reg=10, sharpness=1)
    if model is Popular:
        return Popular()
    return ImplicitALS(4, reg=1, alpha=2) if model is ImplicitALS else model(4)


def listing_predictions(model):
    """The model, set so that its lists go by what it predicts."""
    return partial(model, rank_by="rating") if model is ExplicitALS else model


def fitted(model, events, sample_weight=None, **options):
    recommender = Recommender(small(model), user="who", item="what", random_state=0, **options)
    return recommender.fit(events, events["y"], sample_weight)


def shares_of(rec, user, item):
    """What `explain` credits to each item of the user's history, in the order of the ids."""
    parts = rec.explain(user, item)
    return parts[parts.source == "history"].sort_values("item").contribution.to_numpy()
