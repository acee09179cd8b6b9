"""How well SequentialALS foretells the next item, and what it costs."""

import tracemalloc
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from common import run_tables, timed
from measures import table_ndcg
from public_data import PublicData

from alsrec import ImplicitALS, Recommender, SequentialALS

COLUMNS = ["user", "item", "time"]


def sequences(data: PublicData, name: str) -> pd.DataFrame:
    """Events with their position as the time. Each user's last two are "valid" and "test"."""
    events = data.events(name)
    if "split" in events:
        return events
    events = events.sample(frac=1, random_state=0).sort_values(["user", "time"], kind="stable")
    events = events[events.groupby("user").item.transform("size") >= 3]
    left = events.groupby("user").cumcount(ascending=False)
    split = np.select([left == 0, left == 1], ["test", "valid"], "train")
    return events.assign(time=events.groupby("user").cumcount(), split=split)


def fit(model: Any, events: pd.DataFrame) -> Recommender:
    return Recommender(model, time="time", random_state=0).fit(events[COLUMNS])


def ndcg(fitted: Recommender, events: pd.DataFrame, split: str) -> float:
    """All items are ranked, given the user's events before that of `split`."""
    known = ["train"] if split == "valid" else ["train", "valid"]
    lists = fitted.recommend_from_history(events.loc[events.split.isin(known), COLUMNS])
    return table_ndcg(lists, events[events.split == split])


def accuracy(data: PublicData) -> Iterator[list[Any]]:
    for name in ("amazon-beauty", "ml-latest-small", "movietweetings"):
        events = sequences(data, name)
        train = events.query("split == 'train'")
        for model in (ImplicitALS(), SequentialALS()):
            seconds, fitted = timed(lambda m=model, t=train: fit(m, t))
            yield [name, type(model).__name__, ndcg(fitted, events, "test"), seconds]


def tuned(data: PublicData) -> Iterator[list[Any]]:
    """Every setting is scored on "valid", and only the best on "test"."""
    events, best = sequences(data, "amazon-beauty"), (0.0, None)
    for k, alpha, damping in product((512, 1024), (40, 80), (0.4, 0.5)):
        model = SequentialALS(k, alpha=alpha, damping=damping)
        fitted = fit(model, events.query("split == 'train'"))
        score = ndcg(fitted, events, "valid")
        best = max(best, (score, fitted), key=lambda pair: pair[0])
        yield [k, alpha, damping, "valid", score]
    model = best[1].estimator
    yield [
        model.n_components,
        model.alpha,
        model.damping,
        "test",
        ndcg(best[1], events, "test"),
    ]


def walks(n_events: int, n_items: int = 100_000) -> pd.DataFrame:
    """Sessions of 50 events, each near the last among items of falling popularity."""
    random, shape = np.random.default_rng(0), (n_events // 50, 50)
    places = (random.random((shape[0], 1)) + random.normal(0, 3e-4, shape).cumsum(axis=1)) % 1
    users, steps = np.indices(shape, np.int32).reshape(2, -1)
    times = random.random(shape[0])[users] * 1e7 + 60 * steps
    return pd.DataFrame(
        {"user": users, "item": np.int32(n_items * places.ravel() ** 2), "time": times}
    )


def scale(data: PublicData) -> Iterator[list[Any]]:
    for n_events in (2_500_000, 10_000_000):
        events = walks(n_events)
        tracemalloc.start()
        seconds, fitted = timed(lambda e=events: fit(SequentialALS(), e))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sessions = events.item.to_numpy().reshape(-1, 50)[:200, :10]
        one, _ = timed(lambda f=fitted, s=sessions: [*map(f.recommend_from_history, s)], 3)
        yield [n_events, seconds, peak / 1e9, 1e3 * one / len(sessions)]


TABLES = {
    accuracy: ["data", "model", "NDCG@10", "fit (s)"],
    tuned: ["n_components", "alpha", "damping", "split", "NDCG@10"],
    scale: ["events", "fit (s)", "peak (GB)", "one list (ms)"],
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
