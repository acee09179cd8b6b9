"""Tasks that hold out the future of a public data set, and one-line baselines for them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from measures import table_ndcg
from public_data import PublicData

TASKS = "retail-all", "retail-new", "movietweetings", "tafeng", "amazon-beauty", "foursquare-nyc"
WITH_REPEATS = "retail-all", "tafeng", "foursquare-nyc"
#: As shares of the time that the training events span.
HALF_LIVES = np.inf, 0.3, 0.1, 0.03, 0.01
PAIR = ["user", "item"]


class Task(NamedTuple):
    train: pd.DataFrame
    #: It has only users who are in `train`.
    test: pd.DataFrame
    #: Whether a list may hold, and score with, items that its user already has.
    repeats: bool


def new_pairs(table: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    return table[~table.set_index(PAIR).index.isin(known.set_index(PAIR).index)]


def cut(events: pd.DataFrame, start: float, repeats: bool, stop: float = np.inf) -> Task:
    """Train on what precedes `start`, and test on what follows, up to `stop`."""
    train, test = events[events.time < start], events[events.time.between(start, stop, "left")]
    test = test[test.user.isin(train.user)]
    return Task(train, test if repeats else new_pairs(test, train), repeats)


def retail_days(data: PublicData) -> pd.DataFrame:
    """The sales of online-retail, with times in days from 1 November 2011."""
    sales = data.events("online-retail")
    return sales[PAIR].assign(time=(sales.time - pd.Timestamp(2011, 11, 1)) / pd.Timedelta(days=1))


def future_task(data: PublicData, name: str) -> Task:
    """The test is November, each user's last step if times are positions, or the last tenth."""
    repeats = name in WITH_REPEATS
    if name.startswith("retail"):
        return cut(retail_days(data), 0, repeats, stop=30)
    events = data.events(name)
    if "split" not in events:
        return cut(events, events.time.quantile(0.9), repeats)
    last_steps = events.groupby("user").time.transform("max")
    return cut(events[PAIR].assign(time=events.time - last_steps), 0, repeats)


def best_baseline(task: Task) -> float:
    """The best NDCG@10 of the most popular items, or of each user's own most frequent ones.

    Events fade with the half-life that does best on the test itself, which flatters the baselines.
    """
    train, users = task.train, task.test[["user"]].drop_duplicates()
    ages = (train.time.max() - train.time) / (train.time.max() - train.time.min())
    scores = []
    for half_life in HALF_LIVES:
        weights = 0.5 ** (ages / half_life)
        popular = weights.groupby(train.item).sum().nlargest(10 if task.repeats else 200)
        lists = users.merge(popular.index.to_frame(), how="cross")
        scores.append(table_ndcg(lists if task.repeats else new_pairs(lists, train), task.test))
        if task.repeats:
            own = weights.groupby([train.user, train.item]).sum()
            own = own.sort_values(ascending=False, kind="stable").index.to_frame(index=False)
            scores.append(table_ndcg(pd.concat([own, lists]).drop_duplicates(), task.test))
    return max(scores)
