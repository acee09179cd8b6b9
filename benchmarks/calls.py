"""Time each public call on a shop of one size, and on one with ten times the users and items.

Times are CPU milliseconds on one thread. A call about one user should not grow. A fit should grow
about tenfold, and lists for all users up to a hundredfold.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, print_table, print_versions
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import alsrec
from alsrec import EASE, Blend, ExplicitALS, ImplicitALS, ItemKNN, Recommender, SequentialALS
from alsrec.datasets import make_orders
from alsrec.model_selection import evaluate, evaluate_sessions

N_USERS, N_ITEMS = 2000, 1000
ALS, TIME = ImplicitALS(64), {"time": "time"}
KINDS = {
    "ImplicitALS": (ALS, {}),
    "ExplicitALS": (ExplicitALS(), {}),
    "time": (ALS, TIME),
    "context": (ALS, {"context": ["slot"]}),
    "SequentialALS": (SequentialALS(64), TIME),
    "ItemKNN": (ItemKNN(), {}),
    "EASE": (EASE(), {}),
    "Blend": (Blend([("als", ALS), ("ease", EASE(reg=100, damping=0.1))]), {}),
    "ItemKNN, time": (ItemKNN(), TIME),
}


def milliseconds(call: Callable[[], Any]) -> float:
    """The least of up to 20 calls, or of as many as start within a third of a second."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < 0.3:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def calls(kind: str, size: int, path: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    events = make_orders(size * N_USERS, size * N_ITEMS, random_state=0)
    events["slot"] = pd.factorize(events["item"])[0] % 4
    events["y"] = 1 + events["slot"] if kind == "ExplicitALS" else 1
    is_late = events["time"] > events["time"].quantile(0.9)
    train, test, (model, columns) = events[~is_late], events[is_late], KINDS[kind]
    shop = Recommender(clone(model), user="user", item="item", refit_after=None, **columns)
    yield "fit", partial(shop.set_params(random_state=0).fit, train, train["y"])

    users, items, few = shop.user_ids_, shop.item_ids_, test[:10]
    ask = partial(shop.recommend, context={"slot": 1} if shop.context else None)
    groups = pd.Series(np.arange(len(items)) % 20, items)
    rules = {"boost": groups / 1e3, "groups": groups, "max_per_group": 2, "reserved": items[::100]}
    yield "one list", partial(ask, users[0])
    yield "with repeats", partial(ask, users[0], exclude_seen=False)
    yield "a visitor", partial(shop.recommend_from_history, items[:10], np.ones(10))
    yield "similar_items", partial(shop.similar_items, items[0])
    yield "explain", partial(shop.explain, users[0], items[0])
    yield "1,000 lists", partial(ask, users[:1000])
    yield "with rules", partial(ask, users[:1000], reserved_share=0.2, **rules)
    yield "with diversity", partial(ask, users[:1000], diversity=0.5)
    yield "one audience", partial(shop.recommend_users, items[0])
    yield "predict", partial(shop.predict, test)
    yield "evaluate", partial(evaluate, shop, test, test["y"])
    if shop.time:
        yield "evaluate_sessions", partial(evaluate_sessions, shop, test)
        session = test[: size * 500].assign(user=-1, time=np.sort(test["time"])[: size * 500])
        yield "of one session", partial(evaluate_sessions, shop, session, exclude_seen=False)
    yield "save", partial(alsrec.save, shop, path)
    yield "load", partial(alsrec.load, path)
    yield "add 10 events", partial(shop.partial_fit, few, few["y"])
    yield "and list", lambda: ask(users[0]) if shop.partial_fit(few, few["y"]) else None
    yield "and remove them", lambda: shop.partial_fit(few, few["y"]).remove_events(few)


def rows(kinds: list[str], path: Path) -> Iterator[list[Any]]:
    for kind in kinds:
        small, large = (
            {name: milliseconds(call) for name, call in calls(kind, size, path)} for size in (1, 10)
        )
        for name in small:
            yield [kind, name, small[name], large[name], large[name] / small[name]]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=KINDS, default=[*KINDS])
    kinds = options.parse_args().only
    print_versions()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        header = ["model", "call", "1x, ms", "10x, ms", "growth"]
        print_table(header, rows(kinds, Path(folder, "shop.npz")), 18)
