import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem

from alsrec import ExplicitALS, ImplicitALS, Popular, Recommender, metrics
from alsrec.datasets import make_interactions, make_orders, make_ratings
from alsrec.model_selection import evaluate, mask_split

KEY = "ndcg@10"


@pytest.fixture(scope="module")
def shop():
    orders = make_orders(150, 80, n_per_user=15, random_state=0)
    orders["time"] = (orders.time - orders.time.min()) / pd.Timedelta("1D")
    train = orders.query("time < 150 and user != 3 and item != 7")
    recommender = Recommender(ImplicitALS(4, reg=3), time="time", random_state=0).fit(train)
    return recommender, train, orders.query("time >= 150")


def sets(table):
    return table.groupby("user").item.agg(set).to_dict()


def ndcgs(lists, wanted):
    """That of each user who wants anything."""
    gains = 1 / np.log2(np.arange(10) + 2)
    return pd.Series(
        {
            user: sum(g for g, item in zip(gains, lists[user], strict=False) if item in items)
            / gains[: len(items)].sum()
            for user, items in wanted.items()
            if items
        }
    )


def served(recommender, test, **options):
    return recommender.recommend(test.user.unique(), **options).groupby("user").item.agg(list)


def decayed(train, half_life, by):
    weights = 0.5 ** ((train.time.max() - train.time) / (half_life or np.inf))
    return train.assign(weight=weights).groupby(by).weight.sum()


def ranked(recommender, scores):
    return list(scores[recommender.item_ids_].sort_values(ascending=False, kind="stable").index)


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("excluding", [False, True])
def test_baselines_errors_and_differences_match_pandas(shop, exclude_seen, excluding):
    recommender, train, test = shop
    exclude = pd.concat([test[::3], train[::5], test.query("item == 7")]) if excluding else None
    options = {"exclude_seen": exclude_seen, "exclude": exclude}
    result = evaluate(recommender, test, **options)
    out = sets(pd.concat([train if exclude_seen else train[:0], exclude]))
    wanted = {user: items - out.get(user, set()) for user, items in sets(test).items()}

    def of(order):
        lists = {u: [i for i in order(u) if i not in out.get(u, ())] for u in wanted}
        return ndcgs(lists, wanted)

    popular = ranked(recommender, train.groupby("item").user.nunique())
    half_lives = list(recommender.trend_half_lives_.values())
    orders = [ranked(recommender, decayed(train, h, "item")) for h in half_lives]
    trending = max(orders, key=lambda order: of(lambda _: order).mean())
    expected = {
        "model": ndcgs(served(recommender, test, **options), wanted),
        "popular": of(lambda _: popular),
        "trending": of(lambda _: trending),
    }
    assert result.half_lives["trending"] == pytest.approx(half_lives[orders.index(trending)])
    if not exclude_seen:
        own = [decayed(train, h, ["user", "item"]).to_dict() for h in (None, *half_lives)]
        tried = [of(lambda u, w=w: sorted(trending, key=lambda i: -w.get((u, i), 0))) for w in own]
        expected["own history"] = max(tried, key=np.mean)
    assert list(result.scores) == list(expected)
    for name, values in expected.items():
        assert result.scores[name][KEY] == pytest.approx(values.mean())
        assert result.standard_errors[name][KEY] == pytest.approx(sem(values))
    best = max(list(expected)[1:], key=lambda name: expected[name].mean())
    lead = expected["model"] - expected[best]
    assert (result.best_baseline[KEY], result.n_users) == (best, len(lead))
    assert result.difference[KEY] == pytest.approx(lead.mean())
    assert result.difference_error[KEY] == pytest.approx(sem(lead))
    assert result == {"model": result.scores["model"], "baseline": result.scores["popular"]}


def test_without_times_own_history_goes_by_total_count_and_then_popularity(shop):
    _, train, test = shop
    train = train.assign(count=np.arange(len(train)) % 4)
    recommender = Recommender(Popular()).fit(train, train["count"])
    result = evaluate(recommender, test, exclude_seen=False)
    users = train.query("count > 0").groupby("item").user.nunique().reindex(range(80), fill_value=0)
    popular, own = ranked(recommender, users), train.groupby(["user", "item"])["count"].sum()
    lists = {u: sorted(popular, key=lambda i, u=u: -own.get((u, i), 0)) for u in sets(test)}
    assert list(result.scores) == ["model", "popular", "own history"]
    assert result.scores["own history"][KEY] == pytest.approx(ndcgs(lists, sets(test)).mean())


def test_groups_measure_the_same_lists_on_parts_of_the_test(shop):
    recommender, train, test = shop
    result = evaluate(recommender, test, exclude_seen=False, by=["repeat", "history"])
    lists, had = served(recommender, test, exclude_seen=False), sets(train)
    is_repeat = np.array([i in had.get(u, ()) for u, i in zip(test.user, test.item, strict=True)])
    lengths = test.user.map(lambda user: len(had.get(user, ())))
    parts = {"new": ~is_repeat, "repeat": is_repeat, "no history": lengths == 0}
    parts |= {f"history {a}-{b}": lengths.between(a, b) for a, b in ((1, 4), (5, 19), (20, 99))}
    assert list(result.groups) == [name for name, kept in parts.items() if kept.any()]
    for name, group in result.groups.items():
        expected = ndcgs(lists, sets(test[parts[name]]))
        assert group["model"][KEY] == pytest.approx(expected.mean())
        assert group.n_users == len(expected)
        listed = set(lists[expected.index].sum())
        assert group["model"]["coverage@10"] == len(listed) / train.item.nunique()
    text = repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == text
    assert f"{result.difference[KEY]:+.4f} ({result.difference_error[KEY]:.4f})" in text
    assert all(part in text for part in ("own history", "\nrepeat (", "flatters"))


def jackknife(function, users):
    return sem([function(users != user) for user in np.unique(users)]) * (users.nunique() - 1)


def test_rating_errors_are_clustered_by_user():
    events = make_ratings(200, 40, as_frame=True, random_state=0)
    train, test = events.query("time < 3000"), events.query("time >= 3000")
    recommender = Recommender(ExplicitALS(3, reg=3), time="time", random_state=0)
    recommender.fit(train, train.rating)
    options = {"metrics": ["rmse", "mae", "ndcg"], "test_weight": test.item + 1, "by": "history"}
    result = evaluate(recommender, test, test.rating, **options)
    errors, weights = (recommender.predict(test) - test.rating).abs(), test.item + 1
    for name, power in (("mae", 1), ("rmse", 2)):
        expected = jackknife(
            lambda kept, p=power: np.average(errors[kept] ** p, weights=weights[kept]) ** (1 / p),
            test.user,
        )
        assert result.standard_errors["model"][name] == pytest.approx(expected, rel=0.03)
        assert result.difference[name] == result["model"][name] - result["baseline"][name]
    assert list(result.scores) == ["model", "popular", "trending", "biases"]
    # A group's ratings are relevant by the mean of the whole test.
    fixed = evaluate(recommender, test, test.rating, relevant_from=test.rating.mean(), **options)
    assert result.groups == fixed.groups


def test_errors_of_weighted_lists_match_a_jackknife():
    train, test = mask_split(make_interactions(150, 40, random_state=0), random_state=0)
    model, weights = Popular().fit(train), np.tile(1.0 + np.arange(150)[:, None] % 5, 40)
    result, lists = (
        evaluate(model, test, train=train, test_weight=weights),
        model.recommend(train)[0],
    )

    def recall(kept):
        rows = np.flatnonzero(kept)
        return metrics.recall_at_n(test[rows], lists[rows], entry_weight=weights[rows])

    expected = jackknife(recall, pd.Series(range(150)))
    assert result.standard_errors["model"]["recall@10"] == pytest.approx(expected, rel=0.03)
    assert result.difference_error["recall@10"] == 0


def test_a_matrix_model_takes_exclude_as_recommend_does():
    counts = make_interactions(60, 40, n_per_user=6, random_state=0)
    train, test = mask_split(counts, random_state=0)
    model = ImplicitALS(4, reg=3, random_state=0).fit(train)
    exclude = np.random.default_rng(0).random(test.shape) < 0.3
    result = evaluate(model, test, train=train, exclude=exclude, metrics=["ndcg", "auc"])
    wanted, lists = test.toarray() * ~exclude, model.recommend(train, exclude=exclude)[0]
    auc = metrics.auc(wanted, model.decision_function(train), exclude=train.toarray() + exclude)
    assert result["model"] == pytest.approx({KEY: metrics.ndcg_at_n(wanted, lists), "auc": auc})


def test_misuse_is_explained(shop):
    recommender, _, test = shop
    for options, message in [
        ({"by": "age"}, "'age'"),
        ({"by": "repeat"}, "exclude_seen=False"),
        ({"exclude": test}, "every relevant pair"),
        ({"exclude": [1, 2]}, "table of"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(recommender, test, **options)
    assert evaluate(recommender, test, exclude={}) == evaluate(recommender, test)
