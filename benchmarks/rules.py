"""What business rules cost: in time beside a plain request, and in accuracy.

"by taste" makes groups of items with like factors, so that a user's best items share a few groups.
Boosts are sized by the median gap between the first and the tenth score.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import run_tables, timed
from public_data import PublicData
from serving import N_BATCH, as_table, milliseconds, new_model
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from workloads import workload

from alsrec import ImplicitALS, ItemKNN, ReadOnce, Recommender
from alsrec.model_selection import UserKFold, evaluate

MEASURES = ["ndcg", "intra_list_diversity", "novelty", "gini"]
Rules = dict[str, dict[str, Any]]


def usual_rules(shop: Recommender, groups: dict[str, pd.Series]) -> Rules:
    items, random = shop.item_ids_, np.random.default_rng(0)
    scores = shop.recommend(shop.user_ids_[:1000]).groupby("rank")["score"].median()
    gap, some = scores[1] - scores[10], random.choice(items, len(items) // 100, replace=False)
    margins = pd.Series(gap * random.random(len(items)), items)
    caps = {f"2 a group, {name}": {"groups": g, "max_per_group": 2} for name, g in groups.items()}
    return {
        "none": {},
        "boost 1% by the gap": {"boost": pd.Series(gap, some)},
        "boost all by up to the gap": {"boost": margins},
        **caps,
        "boost all and the first cap": {"boost": margins, **next(iter(caps.values()))},
        "reserve 20% for 1%": {"reserved": some, "reserved_share": 0.2},
        "diversity 0.3": {"diversity": 0.3},
        "diversity 0.6": {"diversity": 0.6},
    }


def read_once(options: dict[str, Any]) -> dict[str, Any]:
    return {name: rule if np.isscalar(rule) else ReadOnce(rule) for name, rule in options.items()}


def time_rows(shop: Recommender, rules: Rules) -> Iterator[list[Any]]:
    users, X, items = shop.user_ids_[:N_BATCH], shop.history_[:N_BATCH], shop.item_ids_

    def by_column(options: dict[str, Any]) -> dict[str, Any]:
        changed = {"reserved": np.isin(items, options["reserved"])} if "reserved" in options else {}
        for name, blank in (("boost", 0), ("groups", -1)):
            if name in options:
                changed[name] = options[name].reindex(items, fill_value=blank).to_numpy()
        return options | changed

    def batch(call: Callable[[], Any]) -> float:
        return 1e3 * timed(call, repeats=5)[0]

    plain = None
    for name, options in rules.items():
        once = read_once(options)
        times = np.array(
            [
                batch(partial(shop.estimator_.recommend, X, **by_column(options))),
                batch(partial(shop.recommend, users, **options)),
                batch(partial(shop.recommend, users, **once)),
            ]
        )
        plain = times if plain is None else plain
        singles = [
            milliseconds(lambda user, given=given: shop.recommend(users[user], **given), 100)
            for given in (options, once)
        ]
        yield [name, times[1], *(times / plain), *singles]


def music(data: PublicData) -> Iterator[list[Any]]:
    """10,000 users among 100,000 items."""
    X = workload("music")
    model, (users, items) = new_model(-1).fit(X), (pd.Series(range(size)) for size in X.shape)
    shop = Recommender.from_model(model, users, items).set_history(*as_table(X))
    tastes = KMeans(20, max_iter=10, random_state=0).fit_predict(normalize(model.item_factors_))
    groups = {"20 at random": np.random.default_rng(0).permutation(tastes), "20 by taste": tastes}
    return time_rows(shop, usual_rules(shop, {name: pd.Series(g) for name, g in groups.items()}))


def read_films(data: PublicData) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    genres = data.films().genres.str.split("|")
    events = data.events("ml-latest-small")[["user", "item"]]
    return events, {"first genre": genres.str[0], "all genres": genres}


def films(data: PublicData) -> Iterator[list[Any]]:
    """The 610 users and 9,724 films of ml-latest-small, by factors and then by links."""
    events, groups = read_films(data)
    for model in (ImplicitALS(random_state=0), ItemKNN()):
        shop = Recommender(model).fit(events)
        yield from time_rows(shop, usual_rules(shop, groups))


def accuracy(data: PublicData) -> Iterator[list[Any]]:
    """A fifth of each user's films in ml-latest-small is held out."""
    events, groups = read_films(data)
    train, test = (events.iloc[rows] for rows in next(UserKFold(random_state=0).split(events)))
    shop = Recommender(ImplicitALS(), random_state=0).fit(train)
    for name, options in usual_rules(shop, groups).items():
        yield [name, *evaluate(shop, test, metrics=MEASURES, **options)["model"].values()]


if __name__ == "__main__":
    rule = "rule".ljust(28)
    times = [rule, "batch ms", "x plain: model", "Recommender", "with ReadOnce"]
    times += ["one user ms", "with ReadOnce"]
    run_tables(__doc__, {music: times, films: times, accuracy: [rule, *MEASURES]})
