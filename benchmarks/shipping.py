"""What a worker pays to load a saved Recommender and give its first list.

The model has 500,000 users, 50,000 items, 64 factors and 4 million events. Each figure is the
median of five fresh processes, which have imported alsrec and pandas and find the file in the page
cache. Private memory is the growth of the process's anonymous pages, as Linux reports it.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import run_tables, timed
from public_data import PublicData
from workloads import CACHE

import alsrec

N_USERS, N_ITEMS, N_EVENTS, K = 500_000, 50_000, 4_000_000, 64


def saved_model(ids: str, has_time: bool) -> Path:
    """The file is made once, and then kept on disk."""
    path = CACHE / f"shipping-{ids}{'-time' * has_time}.npz"
    if not path.exists():
        rng = np.random.default_rng(0)
        users = np.append(np.arange(N_USERS), rng.integers(N_USERS, size=N_EVENTS - N_USERS))
        items = (N_ITEMS * rng.random(N_EVENTS) ** 3).astype(int)
        events = pd.DataFrame({"user": users, "item": items, "time": rng.random(N_EVENTS)})
        if ids == "str":
            events = events.assign(user=named(events["user"]), item=named(events["item"]))
        model = alsrec.ImplicitALS(K, reg=10, alpha=5, user_shrinkage=1, max_iter=2, random_state=0)
        options = {"time": "time", "half_life": 0.5} if has_time else {}
        CACHE.mkdir(exist_ok=True)
        alsrec.save(alsrec.Recommender(model, **options).fit(events), path)
    return path


def named(numbers: pd.Series) -> pd.Series:
    return "customer-" + numbers.astype(str)


def private_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def work(path: Path, mmap: bool, users: list[Any]) -> list[float]:
    before, start = private_megabytes(), time.perf_counter()
    model = alsrec.load(path, mmap=mmap)
    model.recommend(users[0])
    first, at_first = time.perf_counter() - start, private_megabytes() - before
    one = np.median([timed(lambda user=user: model.recommend(user))[0] for user in users[:1000]])
    later = private_megabytes() - before
    return [first, at_first, later, 1e3 * one, 1e3 * timed(lambda: model.recommend(users), 3)[0]]


def loading(_: PublicData) -> Iterator[list[Any]]:
    numbers = pd.Series(np.random.default_rng(0).permutation(N_USERS)[:10_000])
    for ids, has_time, mmap in product(("int", "str"), (False, True), (False, True)):
        path, users = saved_model(ids, has_time), named(numbers) if ids == "str" else numbers
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as workers:
            runs = [workers.submit(work, path, mmap, users.tolist()).result() for _ in range(5)]
        yield [ids, has_time, mmap, path.stat().st_size / 1e6, *np.median(runs, axis=0)]


if __name__ == "__main__":
    figures = ["first list, s", "private MB", "after 1,000", "one list, ms", "10,000, ms"]
    run_tables(__doc__, {loading: ["ids", "time", "mmap", "file MB", *figures]})
