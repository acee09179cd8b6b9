"""What a time column gains on the future, and what it costs."""

import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import run_tables, timed
from measures import table_ndcg
from public_data import PublicData
from time_splits import TASKS, best_baseline, cut, future_task, retail_days
from workloads import workload

from alsrec import ExplicitALS, ImplicitALS, Recommender


def recommender(time: str | None, model: Any = None) -> Recommender:
    return Recommender(model or ImplicitALS(), user="user", item="item", time=time, random_state=0)


def ndcg(fitted: Recommender, task: Any) -> float:
    lists = fitted.recommend(task.test.user.unique(), exclude_seen=not task.repeats)
    return table_ndcg(lists, task.test)


def accuracy(data: PublicData) -> Iterator[list[Any]]:
    for name in TASKS:
        task = future_task(data, name)
        scores = [ndcg(recommender(time).fit(task.train), task) for time in (None, "time")]
        yield [name, best_baseline(task), *scores]


def replay(data: PublicData) -> Iterator[list[Any]]:
    """Each day of November is the test of one model that has had updates, and of a fresh fit."""
    task = future_task(data, "retail-all")
    events = retail_days(data)
    days = events.time
    updated, scores = recommender("time").fit(task.train), {True: [], False: []}
    for day, today in events[days.between(0, 30)].groupby(np.floor(days)):
        fresh = recommender("time").fit(events[days < day])
        for repeats, found in scores.items():
            test = cut(events, day, repeats, stop=day + 1)
            found.append([ndcg(fitted, test) for fitted in (updated, fresh)])
        updated.partial_fit(today)
    for repeats, found in scores.items():
        yield ["all items" if repeats else "new items", *np.mean(found, axis=0).tolist()]


def ratings(data: PublicData) -> Iterator[list[Any]]:
    for name in ("ml-latest-small", "movietweetings"):
        table = data.events(name)
        later = table.time >= table.time.quantile(0.9)
        train, test = table[~later], table[later]
        fits = (recommender(t, ExplicitALS()).fit(train, train.value) for t in (None, "time"))
        yield [name, *(-fitted.score(test, test.value) for fitted in fits)]


def costs_of(events: pd.DataFrame, time: str | None) -> list[float]:
    fit, fitted = timed(lambda: recommender(time).fit(events), 3 if len(events) < 1e6 else 1)
    users = events.user.drop_duplicates().sample(1000, random_state=0).to_numpy()
    serving = []
    for exclude_seen in (True, False):
        options = {"exclude_seen": exclude_seen}
        one, _ = timed(lambda o=options: [fitted.recommend(u, **o) for u in users[:200]], 5)
        serving += [one / 200, timed(lambda o=options: fitted.recommend(users, **o), 5)[0]]
    news = events.sample(200, random_state=0).assign(time=events.time.max())
    rows = [news[i : i + 1] for i in range(len(news))]
    update = np.median([timed(lambda row=row: fitted.partial_fit(row))[0] for row in rows])
    tracemalloc.start()
    fitted = recommender(time).fit(events)
    held, peak = np.array(tracemalloc.get_traced_memory()) / len(events)
    tracemalloc.stop()
    return [fit, *(1e3 * t for t in (*serving, update)), held, peak]


def costs(data: PublicData) -> Iterator[list[Any]]:
    tables = {n: future_task(data, n).train for n in ("retail-all", "amazon-beauty")}
    # Each item of this workload is in fashion for a while, and its events fall around then.
    cells, random = workload("movie").tocoo(), np.random.default_rng(0)
    times = random.random(cells.shape[1])[cells.col] + random.exponential(0.3, cells.nnz)
    events = pd.DataFrame({"user": cells.row, "item": cells.col, "time": times % 1})
    for name, table in (tables | {"movie": events}).items():
        without, with_time = costs_of(table, None), costs_of(table, "time")
        yield [name, *without]
        yield ["  with time", *with_time]


TABLES = {
    accuracy: ["NDCG@10", "best baseline", "without time", "with time"],
    replay: ["NDCG@10", "updated", "refitted"],
    ratings: ["RMSE", "without time", "with time"],
    costs: [
        *("data", "fit (s)", "one (ms)", "1000 (ms)", "one, repeats", "1000, repeats"),
        *("update (ms)", "held B/event", "peak B/event"),
    ],
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
