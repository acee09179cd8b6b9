import numpy as np
import pandas as pd
import pytest
from events import ALL_MODELS, fitted, make_events
from sklearn.metrics import ndcg_score

from alsrec import ImplicitALS, ItemKNN, Recommender
from alsrec._core import Ranker
from alsrec._data.entries import Entries
from alsrec.model_selection import Scorer, evaluate

EVENTS = make_events()


def table(matrix):
    cells = matrix.tocoo()
    return pd.DataFrame({"user": cells.row, "item": cells.col}), cells.data


@pytest.mark.parametrize("model", ALL_MODELS)
def test_score_scorer_and_recommender_agree_on_one_split(model):
    whole = fitted(model, EVENTS, dtype="float64")
    X, entries = whole.history_, Entries.from_csr(whole.history_)
    known, held = (entries.where(entries.held_out(0.2) == b).to_csr() for b in (False, True))
    bare = whole.estimator_.fit(known)
    rec = Recommender.from_model(bare, *map(np.arange, X.shape)).set_history(*table(known))
    scores, tested = bare.decision_function(known), held.sum(axis=1) > 0
    if bare.feedback.is_predicted:
        name, expected = "rmse", -np.sqrt(np.mean((scores[held.nonzero()] - held.data) ** 2))
    else:
        order = np.argsort(np.where(known.toarray(), np.inf, -scores), kind="stable")
        name, expected = (
            "ndcg",
            ndcg_score(held.toarray()[tested] > 0, -order.argsort()[tested], k=10),
        )
    scorer, test = Scorer(name), table(held)
    found = bare.score(X), scorer(bare, X), rec.score(*test), scorer(rec, *test)
    assert found == pytest.approx([expected] * 4)


def test_all_score_zero_where_no_pair_is_relevant():
    rec = fitted(lambda k: ImplicitALS(k, allow_negative=True), EVENTS)
    model, dislikes, scorer = rec.estimator_, -rec.history_, Scorer("ndcg")
    assert model.score(dislikes) == scorer(model, dislikes) == 0
    other = make_events(seed=1)
    for test in ((other, -other.y), (EVENTS, EVENTS.y)):  # Dislikes, and pairs that were seen.
        assert rec.score(*test) == scorer(rec, *test) == 0


@pytest.mark.parametrize("model", [ImplicitALS, ItemKNN])
def test_evaluation_measures_the_lists_of_the_ranker(model, monkeypatch):
    rec, test = fitted(model, EVENTS[99:]), EVENTS[:99]

    def measures():
        bare, X = rec.estimator_, rec.history_
        result = evaluate(rec, test)["model"]["ndcg@10"]
        return [result, rec.score(test), Scorer()(rec, test), bare.score(X), Scorer()(bare, X)]

    def nothing(self, query, n, *_):
        return np.full((len(query), n), -1), np.full((len(query), n), -np.inf)

    assert min(measures()) > 0
    monkeypatch.setattr(Ranker, "top", nothing)
    assert measures() == [0] * 5
