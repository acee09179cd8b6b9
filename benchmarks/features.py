"""What side features add: cold items on citeulike-a, genres on MovieLens, and pure noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import parser, print_table, print_versions, timed
from measures import ndcg_and_recall
from public_data import PublicData
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from alsrec import ExplicitALS, ImplicitALS


def cold_items(data: PublicData) -> Iterator[list[Any]]:
    """Every fifth item is removed from training, and ranked among its kind by its tags alone."""
    saved = data.lists("citeulike-a", "users.dat")
    tags = data.lists("citeulike-a", "item-tag.dat")
    cold = np.arange(saved.shape[1]) % 5 == 0
    train, test = sparse.csr_matrix(saved.multiply(~cold)), saved[:, cold]
    for name, features in (("raw", tags), ("TF-IDF", TfidfTransformer().fit_transform(tags))):
        model = ImplicitALS(item_features=features, random_state=0)
        seconds, _ = timed(lambda model=model: model.fit(train))
        factors = model.user_factors_, model.item_factors_[cold]
        _, recall = ndcg_and_recall(*factors, sparse.csr_matrix(test.shape), test)
        yield [name, recall, seconds]


def noise(n_rows: int) -> np.ndarray:
    return np.random.default_rng(n_rows).normal(size=(n_rows, 20))


def ratings(data: PublicData) -> Iterator[list[Any]]:
    train, test = data.explicit("ml-latest-small")
    genres = data.films().genres[np.unique(data.events("ml-latest-small").item)]
    test = test.tocoo()
    rare = train.getnnz(axis=0)[test.col] < 5
    for name, of_users, of_items in (
        ("none", None, None),
        ("genres", None, genres.str.get_dummies("|").to_numpy()),
        ("noise", noise(train.shape[0]), noise(train.shape[1])),
    ):
        model = ExplicitALS(item_features=of_items, random_state=0)
        scores = model.fit(train, user_features=of_users).decision_function(
            train, user_features=of_users
        )
        squares = (scores[test.row, test.col] - test.data) ** 2
        yield [name, *(float(np.sqrt(part.mean())) for part in (squares, squares[rare]))]


def noisy_clicks(data: PublicData) -> Iterator[list[Any]]:
    for name in ("lastfm-2k", "citeulike-a", "online-retail"):
        train, test = data.implicit(name)
        row = [name]
        for of_users, of_items in ((None, None), map(noise, train.shape)):
            model = ImplicitALS(item_features=of_items, random_state=0)
            model.fit(train, user_features=of_users)
            factors = model.user_factors_, model.item_factors_
            row.append(ndcg_and_recall(*factors, train, test)[0])
        yield row


def main() -> None:
    data = parser(__doc__).parse_args().data
    print_versions()
    print_table(["tags", "cold Recall@20", "fit (s)"], cold_items(data))
    print_table(["features", "RMSE", "items under 5 ratings"], ratings(data))
    print_table(["data", "NDCG@20", "with noise features"], noisy_clicks(data), width=14)


if __name__ == "__main__":
    main()
