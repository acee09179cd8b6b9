import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from alsrec import ExplicitALS, ImplicitALS, Recommender, metrics
from alsrec._core import measures
from alsrec.datasets import make_interactions, make_ratings
from alsrec.model_selection import Scorer, UserKFold, evaluate, mask_split

RANKING = ["precision", "recall", "ndcg", "map", "mrr", "hit_rate"]


def implicit():
    return ImplicitALS(8, reg=5, alpha=3, max_iter=5, tol=0, random_state=0)


def explicit():
    return ExplicitALS(5, reg=3, max_iter=5, tol=0, random_state=0)


@pytest.fixture(scope="module")
def counts():
    train, test = mask_split(
        make_interactions(200, 80, n_per_user=10, random_state=0), 0.2, random_state=0
    )
    return implicit().fit(train), train, test


@pytest.mark.parametrize("weighted", [False, True])
def test_model_and_popularity_match_a_dense_sort(counts, weighted, monkeypatch):
    monkeypatch.setattr(measures, "_BLOCK_CELLS", 1000)
    model, train, test = counts
    weights = np.random.default_rng(0).lognormal(size=test.shape) if weighted else None
    names = [*RANKING, "auc", "coverage", "popularity_bias"]
    result = evaluate(model, test, train=train, metrics=names, n=5, test_weight=weights)
    seen, tested = train.toarray() > 0, test.sum(axis=1) > 0
    assert not tested.all()
    popularity = np.tile(seen.sum(axis=0), (len(seen), 1))
    for column, scores in (("model", model.decision_function(train)), ("baseline", popularity)):
        lists = np.argsort(np.where(seen, np.inf, -scores), kind="stable")[:, :5]
        expected = {
            f"{name}@5": getattr(metrics, f"{name}_at_n")(test, lists, entry_weight=weights)
            for name in RANKING
        }
        expected["auc"] = metrics.auc(test, scores, exclude=train, entry_weight=weights)
        expected["coverage@5"] = np.unique(lists[tested]).size / 80
        expected["popularity_bias@5"] = metrics.popularity_bias(train, lists[tested])
        assert result[column] == pytest.approx(expected, rel=1e-4)
    assert pd.DataFrame(result).shape == (9, 2)
    assert repr(result).splitlines()[1].split()[1] == f"{result['model']['precision@5']:.4f}"


def test_seen_pairs_are_not_wanted_unless_repeats_count(counts):
    model, train, test = counts
    assert evaluate(model, test + train, train=train, metrics=RANKING) == evaluate(
        model, test, train=train, metrics=RANKING
    )
    with pytest.raises(ValueError, match="not the training set"):
        evaluate(model, train, train=train)
    lists = model.recommend(train, exclude_seen=False)[0]
    result = evaluate(model, train, train=train, exclude_seen=False)
    assert result["model"]["recall@10"] == pytest.approx(metrics.recall_at_n(train, lists))


def test_rating_errors_match_the_completed_matrix_and_ridge_on_ids():
    train, test = mask_split(make_ratings(100, 40, random_state=0), random_state=0)
    model = explicit().fit(train)
    result = evaluate(model, test, train=train)
    errors = model.decision_function(train)[test.nonzero()] - test.data
    expected = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    assert result["model"] == pytest.approx(expected, rel=1e-5)

    def one_hot(matrix):
        users, items = matrix.nonzero()
        return np.c_[np.eye(100)[users], np.eye(40)[items]]

    mean = train.data.mean()
    ridge = Ridge(5, fit_intercept=False).fit(one_hot(train), train.data - mean)
    expected = np.abs(mean + ridge.predict(one_hot(test)) - test.data).mean()
    assert result["baseline"]["mae"] == pytest.approx(expected, rel=1e-3)

    lists = model.recommend(train)[0]
    for least, used in ((5, 5), (None, test.data.mean())):
        found = evaluate(model, test, train=train, metrics="ndcg", relevant_from=least)
        assert found["model"]["ndcg@10"] == pytest.approx(metrics.ndcg_at_n(test >= used, lists))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_table_counts_unknown_ids_and_repeats_as_they_would_be_served(convert):
    events = make_interactions(100, 60, as_frame=True, random_state=0).astype({"user": str})
    train = events.query("time % 4 > 0 and user != '7' and item != 3")
    test = pd.concat([events.drop(train.index), events[:50]])
    recommender = Recommender(implicit()).fit(convert(train))
    result = evaluate(recommender, convert(test), metrics=["recall", "ndcg"])

    def sets(table):
        return table.groupby("user").item.agg(set)

    served = sets(recommender.recommend(pd.Series(test.user.unique())))
    wanted = {user: items - sets(train).get(user, set()) for user, items in sets(test).items()}
    recalls = [len(items & served[user]) / len(items) for user, items in wanted.items() if items]
    assert result["model"]["recall@10"] == pytest.approx(np.mean(recalls))
    assert result["model"]["ndcg@10"] == pytest.approx(recommender.score(convert(test)))
    equal = evaluate(recommender, test, metrics=["recall", "ndcg"], test_weight=[3] * len(test))
    assert equal["model"] == pytest.approx(result["model"])


def test_a_rating_table_with_unknown_ids_matches_predict():
    events = make_ratings(100, 40, as_frame=True, random_state=0)
    train = events.query("time % 4 > 0 and user != 7 and item != 3")
    test = events.drop(train.index)
    recommender = Recommender(explicit()).fit(train, train.rating)
    result = evaluate(recommender, test, test.rating, test_weight=test.time)
    expected = np.average(np.abs(recommender.predict(test) - test.rating), weights=test.time)
    assert result["model"]["mae"] == pytest.approx(expected)
    stranger = evaluate(recommender, [[7, 3]], [5.0])
    assert stranger["baseline"]["mae"] == pytest.approx(5 - train.rating.mean())


@pytest.mark.parametrize(
    ("model", "make", "name"),
    [(implicit(), make_interactions, "ndcg"), (explicit(), make_ratings, "rmse")],
)
def test_scorers_agree_with_score_on_matrices_and_tables(model, make, name):
    table = make(100, 40, as_frame=True, random_state=0)
    for arguments, cv in (
        ((model, make(100, 40, random_state=0)), KFold(2)),
        ((Recommender(model), table, table.iloc[:, 2]), UserKFold(2, random_state=0)),
    ):
        found = cross_val_score(*arguments, cv=cv, scoring=Scorer(name))
        np.testing.assert_allclose(found, cross_val_score(*arguments, cv=cv), rtol=1e-6)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_passes_sample_weight_to_several_scorers(routing):
    events = make_interactions(100, 60, as_frame=True, random_state=0)
    weights, recommender = 1.0 + events.item.to_numpy(), Recommender(implicit())
    train, test = next(UserKFold(random_state=0).split(events))
    scoring = {"recall": Scorer("recall", n=5), "auc": Scorer("auc")}
    with config_context(enable_metadata_routing=routing):
        if routing:
            recommender.set_fit_request(sample_weight=True)
        search = GridSearchCV(recommender, {}, cv=[(train, test)], scoring=scoring, refit=False)
        search.fit(events, sample_weight=weights)
    fitted = clone(recommender).fit(events.iloc[train], sample_weight=weights[train])
    expected = evaluate(fitted, events.iloc[test], n=5, test_weight=weights[test])["model"]
    assert search.cv_results_["mean_test_recall"][0] == pytest.approx(expected["recall@5"])


def test_routing_brings_entry_weight_to_the_scorer():
    ratings = make_ratings(100, 40, random_state=0)
    weights = sparse.csr_array(ratings.power(2))
    with config_context(enable_metadata_routing=True):
        model = explicit().set_fit_request(entry_weight=True).set_score_request(entry_weight=True)
        found, expected = (
            cross_val_score(model, ratings, cv=2, scoring=scoring, params={"entry_weight": weights})
            for scoring in (Scorer("rmse"), None)
        )
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_misuse_is_explained(counts):
    model, train, test = counts
    for options, message in [
        ({"train": None}, "train=train"),
        ({"train": train[:5]}, "has shape"),
        ({"metrics": "rmse"}, "predicts no ratings"),
        ({"metrics": ["ndgc"]}, "'ndgc'"),
        ({"n": 0}, "n must"),
        ({"test_weight": np.zeros(test.shape)}, "positive weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, test, **{"train": train} | options)
    with pytest.raises(ValueError, match="no entries"):
        evaluate(model, sparse.csr_array(test.shape), train=train)
    with pytest.raises(NotFittedError):
        evaluate(implicit(), test, train=train)
    with pytest.raises(TypeError, match="alsrec model"):
        evaluate(Ridge(), test)


def test_lists_with_seen_items_are_not_judged_by_a_test_without_repeats():
    pairs = make_interactions(200, 100, as_frame=True, random_state=0)[["user", "item"]]
    events, scorer = pd.concat([pairs, pairs[::2]]), Scorer(exclude_seen=False)

    def fold(**options):
        train, test = next(UserKFold(3, random_state=0, **options).split(events))
        return Recommender(implicit()).fit(events.iloc[train]), events.iloc[test]

    rec, test = fold()
    for judge in (scorer, lambda *both: evaluate(*both, exclude_seen=False)):
        with pytest.raises(ValueError, match=r"UserKFold\(repeats=True\)"):
            judge(rec, test)
    assert Scorer()(rec, test) > 0
    assert scorer(*fold(repeats=True)) > 0
    # Where nobody repeats anything, such a test is the natural one.
    assert scorer(Recommender(implicit()).fit(pairs[::2]), pairs[1::2]) > 0
