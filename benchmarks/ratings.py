"""How well ExplicitALS predicts ratings, and what its lists hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import run_tables, timed
from public_data import PublicData

from alsrec import ExplicitALS, Recommender
from alsrec.model_selection import evaluate

NAMES = "ml-latest-small", "filmtrust"
HORROR = [
    "Halloween (1978)",
    "Nightmare on Elm Street, A (1984)",
    "Friday the 13th (1980)",
    "Texas Chainsaw Massacre, The (1974)",
    "Evil Dead, The (1981)",
]
LITTLE_RATED = 20  # An item with fewer ratings.

Rows = Iterator[list[Any]]


def errors(data: PublicData) -> Rows:
    """A random tenth is held out."""
    for name in NAMES:
        train, test = data.explicit(name)
        seconds, model = timed(lambda X=train: ExplicitALS(random_state=0).fit(X), 3)
        result = evaluate(model, test, train=train, metrics="rmse")
        yield [name, result["model"]["rmse"], result["baseline"]["rmse"], seconds]


def lists(data: PublicData) -> Rows:
    """Lists should find the held-out items that were rated at least as high as the mean."""
    for name in NAMES:
        train, test = data.explicit(name)
        for rank_by in ("auto", "rating"):
            model = ExplicitALS(rank_by=rank_by, random_state=0).fit(train)
            result = evaluate(model, test, train=train, metrics="ndcg")
            found, popular = (result[of]["ndcg@10"] for of in ("model", "baseline"))
            listed = np.bincount(model.recommend(train)[0].ravel(), minlength=train.shape[1])
            share = listed[train.getnnz(axis=0) < LITTLE_RATED].max() / train.shape[0]
            yield [name, rank_by, found, popular, found / popular, share]


def newcomers(data: PublicData) -> Rows:
    """Every fifth user or item keeps only its first few ratings, and is tested on the rest."""
    for name in ("ml-latest-small", "movietweetings"):
        table = data.events(name).sort_values("time", kind="stable")
        for side in ("item", "user"):
            for n_known in (2, 8):
                later = (table[side] % 5 == 0) & (table.groupby(side).cumcount() >= n_known)
                train, test = table[~later], table[later]
                model = Recommender(ExplicitALS(), user="user", item="item", random_state=0)
                result = evaluate(model.fit(train, train.value), test, test.value, metrics="rmse")
                yield [name, side, n_known, result["model"]["rmse"], result["baseline"]["rmse"]]


def horror(data: PublicData) -> Rows:
    """The first films for a visitor who gave five horror films five stars, or one."""
    table = data.events("ml-latest-small").join(data.films(), on="item")
    model = Recommender(ExplicitALS(), user="user", item="title", random_state=0)
    model.fit(table, table.value)
    genres = dict(zip(table.title, table.genres, strict=True))
    for stars in (5, 1):
        titles = model.recommend_from_history(HORROR, [stars] * len(HORROR)).item
        yield [stars, sum("Horror" in genres[title] for title in titles), "; ".join(titles[:4])]


TABLES = {
    errors: ["RMSE", "ExplicitALS()", "biases", "fit (s)"],
    lists: ["NDCG@10", "rank_by", "model", "popular", "ratio", "most lists of a rare item"],
    newcomers: ["RMSE", "new", "known ratings", "ExplicitALS()", "biases"],
    horror: ["stars", "horror of 10", "the first four"],
}

if __name__ == "__main__":
    run_tables(__doc__, TABLES)
