"""A small shop in which trends, order and repeats all matter, for the tests of `time`."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from events import ALL_MODELS, small

from alsrec import ExplicitALS, ImplicitALS, Recommender, SequentialALS

N_USERS, N_ITEMS, DAYS = 150, 60, 128
TIMED_MODELS = [*ALL_MODELS, SequentialALS]
COUNT_MODELS = [model for model in TIMED_MODELS if not small(model).feedback.is_predicted]
RATING_MODELS = [model for model in ALL_MODELS if model not in COUNT_MODELS]
every_model = pytest.mark.parametrize("model", TIMED_MODELS)
count_models = pytest.mark.parametrize("model", COUNT_MODELS)
rating_models = pytest.mark.parametrize("model", RATING_MODELS)
both_kinds = pytest.mark.parametrize("model", [ImplicitALS, ExplicitALS])
both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])


@cache
def _shop():
    rng, rows = np.random.default_rng(0), []
    for user in range(N_USERS):
        had = []
        for day in np.sort(rng.choice(DAYS + 1, 20, replace=False)):
            chance = rng.random()
            if had and chance < 0.3:
                item = rng.choice(had[-3:])
            elif had and chance < 0.65:  # Another of the last item's group of six.
                item = had[-1] // 6 * 6 + rng.integers(6)
            else:  # One that is in season.
                item = 7 * int(day / DAYS * N_ITEMS + rng.normal(0, 3)) % N_ITEMS
            had.append(item)
            rows.append((user, item, float(day), 1 + 3 * ((user + item) % 2) + rng.integers(2)))
    return pd.DataFrame(rows, columns=["user", "item", "day", "y"])


def shop():
    return _shop().copy()


def table(users, items, days, y=1):
    columns = map(np.ravel, np.broadcast_arrays(users, items, days, y))
    return pd.DataFrame(dict(zip(["user", "item", "day", "y"], columns, strict=True)))


def unfitted(model=ImplicitALS, **options):
    defaults = {"user": "user", "item": "item", "time": "day", "refit_after": None}
    return Recommender(small(model), random_state=0, **defaults | options)


def fit(model, events, **options):
    return unfitted(model, **options).fit(events, events["y"])


@cache
def _fitted(model, dtype):
    return fit(model, shop(), dtype=dtype, half_life=40)


def fitted(model=ImplicitALS, dtype="float64"):
    """A private copy of a recommender of the whole shop."""
    return copy.deepcopy(_fitted(model, dtype))


def update(rec, events):
    return rec.partial_fit(events, events["y"])


def scores(rec, users=None):
    """A row for each user and a column for each item, in the order of the sorted ids."""
    users = np.sort(rec.user_ids_) if users is None else np.asarray(users)
    pairs = table(users[:, None], np.sort(rec.item_ids_), 0)[["user", "item"]]
    return rec.predict(pairs).reshape(len(users), -1)


def trending(rec, n=10):
    return rec.recommend(-1, n)["item"].tolist()
