"""What columns of context gain, what columns of noise lose, and what both cost."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import run_tables, timed
from measures import table_ndcg
from public_data import PublicData
from time_splits import future_task

from alsrec import ExplicitALS, ImplicitALS, Recommender

WHEN = ["hour", "weekday"]
#: The number of values of each column.
NOISE = {"noise_1": 3, "noise_2": 24, "noise_3": 2000}


def with_noise(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    return table.assign(**{name: random.integers(n, size=len(table)) for name, n in NOISE.items()})


def recommender(model: Any, time: str | None, context: Any) -> Recommender:
    return Recommender(model, user="user", item="item", time=time, context=context, random_state=0)


def ndcg(task: Any, time: str | None, context: list[str] | None) -> float:
    """Each test event is a query."""
    fitted = recommender(ImplicitALS(), time, context).fit(with_noise(task.train, 0))
    test = with_noise(task.test, 1).assign(query=np.arange(len(task.test)))
    options = {"exclude_seen": not task.repeats}
    if context:
        lists = fitted.recommend(test.user, context=test, **options)
    else:
        lists = test[["query", "user"]].merge(fitted.recommend(test.user.unique(), **options))
    return table_ndcg(lists, test, by="query")


def checkins(data: PublicData) -> Iterator[list[Any]]:
    task = future_task(data, "foursquare-nyc")
    for time in ("time", None):
        contexts = None, WHEN, list(NOISE), [*WHEN, *NOISE]
        yield [f"time={time}", *(ndcg(task, time, context) for context in contexts)]


def noise(data: PublicData) -> Iterator[list[Any]]:
    for name in ("retail-new", "movietweetings", "amazon-beauty"):
        task = future_task(data, name)
        yield [name, *(ndcg(task, "time", context) for context in (None, list(NOISE)))]


def ratings(data: PublicData) -> Iterator[list[Any]]:
    """Real ratings, to which a made-up column adds one kind of effect at a time."""
    random, genres = np.random.default_rng(0), data.films().genres
    for name in ("ml-latest-small", "movietweetings"):
        table = data.events(name)
        table = with_noise(table, 0).assign(mood=(mood := random.integers(4, size=len(table))))
        effects = {"offset": np.array([-0.45, -0.15, 0.15, 0.45])[mood]}
        for side in ("user", "item"):
            codes, ids = table[side].factorize()
            biases = random.normal(0, 0.5, (len(ids), 4))
            effects[f"{side} bias"] = (biases - biases.mean(axis=1, keepdims=True))[codes, mood]
        if name == "ml-latest-small":
            is_comedy = genres[table.item].str.contains("Comedy").to_numpy()
            effects["comedies"] = np.array([-1, -0.5, 0.5, 1])[mood] * is_comedy
        held = random.random(len(table)) < 0.1

        def error(y: pd.Series, context: Any, X: Any = table, held: Any = held) -> float:
            fitted = recommender(ExplicitALS(), None, context).fit(X[~held], y[~held])
            return -fitted.score(X[held], y[held])

        plain = error(table.value, None)
        yield [name, "noise alone", plain, error(table.value, list(NOISE)), ""]
        for kind, effect in effects.items():
            without, found = (error(table.value + effect, c) for c in (None, ["mood", *NOISE]))
            yield [name, kind, without, found, (without**2 - found**2) / (without**2 - plain**2)]


def costs(data: PublicData) -> Iterator[list[Any]]:
    train = future_task(data, "foursquare-nyc").train
    users, now = train.user.unique()[:1000], {"hour": 8, "weekday": 1}
    for columns, context in ((None, None), (WHEN, None), (WHEN, now)):
        fit, fitted = timed(lambda c=columns: recommender(ImplicitALS(), "time", c).fit(train))
        one, _ = timed(lambda f=fitted, c=context: [f.recommend(u, context=c) for u in users], 3)
        many, _ = timed(lambda f=fitted, c=context: f.recommend(users, context=c), 3)
        yield [bool(columns), bool(context), fit, 1e3 * one / len(users), 1e3 * many]


TABLES = {
    checkins: ["NDCG@10", "without", "hour, weekday", "noise", "all five"],
    noise: ["NDCG@10", "without", "noise"],
    ratings: ["RMSE", "planted", "without", "with", "recovered"],
    costs: ["in the fit", "in the call", "fit (s)", "one (ms)", "1000 (ms)"],
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
