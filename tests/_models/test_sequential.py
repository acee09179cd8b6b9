"""SequentialALS as a user meets it. The tests of `time` hold what it shares with other models."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from files import rewritten
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from timed import scores, table

import alsrec
from alsrec import Popular, Recommender, SequentialALS
from alsrec.model_selection import TimeSplit, evaluate_sessions

N = 30
ITEMS = np.arange(N)


def walks(n_users=200, seed=0):
    """Four times in five, an item is followed by the next."""
    rng, shape = np.random.default_rng(seed), (n_users, 10)
    steps = np.where(rng.random(shape) < 0.8, 1, rng.integers(N, size=shape))
    items = (rng.integers(N, size=(n_users, 1)) + steps.cumsum(axis=1)) % N
    days = rng.integers(50, size=(n_users, 1)) + np.arange(10)
    return table(np.arange(n_users)[:, None], items, days)


def unfitted(item_features=None, **parameters):
    model = SequentialALS(**{"n_components": 24, "alpha": 3} | parameters)
    return Recommender(
        model, time="day", item_features=item_features, refit_after=None, random_state=0
    )


@cache
def _chain(n_users):
    return unfitted().fit(walks(n_users))


def chain(n_users=200):
    return copy.deepcopy(_chain(n_users))


def after(rec, history, n=1):
    return rec.recommend_from_history(history, n=n)["item"].tolist()


def factors(rec):
    return np.hstack([rec.estimator_.item_factors_, rec.estimator_.history_factors_])


def test_a_planted_chain_is_learned_and_a_history_counts_in_order():
    rec = chain()
    assert [after(rec, [item])[0] for item in ITEMS] == list((ITEMS + 1) % N)
    assert (after(rec, [3, 17]), after(rec, [17, 3])) == ([18], [4])
    assert rec.similar_items(ITEMS, 1).similar_item.tolist() == list((ITEMS + 1) % N)


def test_the_items_of_one_basket_do_not_foretell_each_other():
    users = np.arange(300)[:, None]
    events = table(users, users % 10 + [0, 10, 20], users % 7 + [0, 0, 1])
    model = unfitted().fit(events).estimator_
    links = model.history_factors_[:10] @ model.item_factors_.T
    assert np.diag(links, 20).min() > 0.5 > 3 * np.diag(links, 10).max()


def test_row_order_and_the_unit_and_origin_of_times_do_not_matter():
    events = walks().sample(frac=1, random_state=0)
    for days in (events.day, 1e9 + 3600 * events.day, pd.to_datetime(events.day, unit="D")):
        assert_array_equal(factors(unfitted().fit(events.assign(day=days))), factors(chain()))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_threads_do_not_change_a_bit(dtype):
    one, two = (
        unfitted(n_components=40, alpha="auto", n_threads=n).set_params(dtype=dtype).fit(walks(300))
        for n in (1, 2)
    )
    assert_array_equal(factors(one), factors(two))
    assert_array_equal(scores(one), scores(two))


def test_both_precisions_give_the_same_model():
    rec, X = unfitted().set_params(dtype="float64").fit(walks()), np.eye(N)
    assert_allclose(*(r.estimator_.decision_function(X) for r in (rec, chain())), atol=2e-3)


def test_cosine_neighbours_are_those_of_the_item_factors():
    rec = chain()
    rec.similar_items(0, metric="cosine")
    Y = rec.partial_fit(table(np.arange(20), N, 70)).estimator_.item_factors_
    Y /= np.linalg.norm(Y, axis=1, keepdims=True)
    found = rec.similar_items(0, N, metric="cosine").sort_values("similar_item")
    assert_allclose(found.score, Y[1:] @ Y[0], atol=1e-5)
    with pytest.raises(ValueError, match="no similar users"):
        rec.similar_users(0)


def test_an_update_is_followed_at_once_for_users_and_new_items():
    rec = chain().partial_fit(table(900, [3, 17], [60, 61]))
    assert rec.recommend(900, 1)["item"].item() == 18
    assert rec.partial_fit(table(900, 8, 62)).recommend(900, 1)["item"].item() == 9
    for first, n_users in [(1000, 60), (2000, 300)]:  # The second is learned from a sample.
        users = first + np.arange(n_users)[:, None]
        model = rec.partial_fit(table(users, [5, 99], [58, 59])).estimator_
        assert (model.history_factors_ @ model.item_factors_[N]).argmax() == 5
        assert 99 in after(rec, [5], 2)
        assert model.history_factors_[N].any()


def test_new_items_that_arrive_together_foretell_each_other():
    rec = chain().partial_fit(table(1000 + np.arange(60)[:, None], [98, 99], [58, 59]))
    assert after(rec, [98]) == [99]


def test_an_explanation_credits_the_earlier_items_by_their_age():
    rec = chain().partial_fit(table(900, [20, 3, 17], [60, 61, 62]))
    parts, model = rec.explain(900, 18), rec.estimator_
    assert parts.contribution.sum() == pytest.approx(rec.predict([(900, 18)]).item(), rel=2e-3)
    shares = parts[parts.source == "history"].set_index("item").contribution
    assert shares.index[0] == 17
    expected = model.history_factors_[[17, 3, 20]] @ model.item_factors_[18] * [1, 2**-0.7, 3**-0.7]
    assert_allclose(shares[[17, 3, 20]] / shares[17], expected / expected[0], atol=1e-5)


def grouped(are_noise=False):
    """Users stay within one of six groups of items. Items 120 to 125 have only features."""
    rng, users = np.random.default_rng(0), np.arange(300)[:, None]
    days = rng.integers(50, size=(300, 1)) + np.arange(8)
    events = table(users, 6 * rng.integers(20, size=(300, 8)) + users % 6, days)
    features = rng.normal(size=(126, 6)) if are_noise else np.eye(6)[np.arange(126) % 6]
    return unfitted((np.arange(126), features), n_components=8).fit(events)


def test_features_let_new_items_be_listed_and_foretell_others():
    rec = grouped().add_items((np.arange(126, 132), np.eye(6)))
    assert rec.estimator_.item_feature_trust_ > 0.5
    for group in range(6):
        for new in (np.arange(120, 126), np.arange(126, 132)):
            found = rec.recommend_from_history([group, group + 6], n=1, allowed=new)
            assert found["item"].item() == new[group]
            assert after(rec, [new[group]])[0] % 6 == group


def test_features_that_are_noise_are_not_used():
    rec = grouped(are_noise=True).add_items(([200], np.ones((1, 6))))
    assert rec.estimator_.item_feature_trust_ == 0
    assert not factors(rec)[120:].any()


def test_only_whether_a_count_is_positive_matters():
    events = walks()
    zeros = table(np.arange(200), 0, events.day[::10] + 0.5, 0)
    both = pd.concat([events.assign(y=1 + events.item), zeros])
    rec = unfitted().fit(both, both.y)
    assert_allclose(factors(rec), factors(chain()), atol=1e-4)
    found = rec.recommend_from_history([3, 17, 9], [1, 0, 0], n=N)["item"].tolist()
    assert (found[0], len(found)) == (4, N - 3)


def test_sample_weights_decide_between_two_followers():
    users = np.arange(100)[:, None]
    events = table(users, (1 + users % 2) * [0, 1], users % 9 + [0, 1])
    for heavy in (1, 2):
        rec = unfitted().fit(events, sample_weight=np.where(events.item == heavy, 1, 0.1))
        assert rec.estimator_.recommend([[1, 0, 0]], 1)[0].item() == heavy
    uniform = unfitted().fit(walks(), sample_weight=np.full(2000, 0.5))
    assert_allclose(factors(uniform), factors(chain()), atol=1e-3)


def test_removing_items_keeps_the_others_in_their_places():
    rec = chain().remove_items([0, 7]).remove_users(range(5))
    assert [after(rec, [item])[0] for item in (3, 12, 25)] == [4, 13, 26]


@pytest.mark.parametrize("n_users", [200, 600])
def test_an_item_is_forgotten_with_its_events_and_learned_again(n_users):
    rec, events = chain(n_users), walks(n_users).query("item == 6")
    assert not factors(rec.remove_events(events))[6].any()
    model = rec.partial_fit(events).estimator_
    assert (model.history_factors_ @ model.item_factors_[6]).argmax() == 5
    assert model.history_factors_[6].any()


def test_a_model_that_was_given_histories_without_times_takes_updates():
    whole = chain()
    rec = Recommender.from_model(whole.estimator_, whole.user_ids_, whole.item_ids_)
    rec.set_history(walks()).partial_fit([(900, 3), (901, 99)]).remove_users(0)
    assert rec.recommend(900, 1)["item"].item() == 4
    assert_array_equal(factors(rec)[:N], factors(whole))


def test_a_search_in_time_rejects_a_penalty_that_leaves_nothing():
    grid, cv = {"estimator__reg": [1e9, 5]}, TimeSplit(time="day")
    search = GridSearchCV(unfitted(), grid, cv=cv).fit(walks())
    assert search.best_params_ == {"estimator__reg": 5}
    assert_array_equal(factors(clone(chain()).fit(walks())), factors(chain()))


@pytest.mark.parametrize("model", [SequentialALS(2), Popular()], ids=str)
def test_times_that_count_from_each_users_start_make_no_trends(model):
    rng, lengths = np.random.default_rng(0), 6 + np.arange(400) % 9
    events = table(np.arange(400).repeat(lengths), 0, np.concatenate([*map(np.arange, lengths)]))
    # Some items come only near a user's end, which would look like a rise.
    is_late = events.groupby("user").cumcount(ascending=False) < 3
    events["item"] = np.where(
        is_late, 40 + rng.integers(50, size=len(events)), rng.integers(40, size=len(events))
    )
    rec = Recommender(model, time="day", random_state=0).fit(events)
    for kind in ("new", "seen"):
        assert not any(rec.time_weights_[kind][name] for name in rec.trend_half_lives_)
    assert rec.time_weights_["new_user"] == {"count": 1}


def test_times_that_count_from_each_users_start_cost_no_accuracy():
    events, test = walks(400), walks(100, seed=1).eval("user = user + 1000")
    events = events[np.arange(4000) % 10 < 4 + events.user % 7]
    by_position = unfitted().fit(events.assign(day=events.groupby("user").cumcount()))
    found, expected = (
        evaluate_sessions(rec, test, metrics="ndcg")["model"]["ndcg@10"]
        for rec in (by_position, unfitted().fit(events))
    )
    assert found > 0.98 * expected > 0.6


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    alsrec.save(grouped(), path := tmp_path_factory.mktemp("saved") / "model.npz")
    return path


def test_features_and_attributes_survive_saving(saved):
    loaded, rec = (r.add_items(([200], np.eye(6)[:1])) for r in (alsrec.load(saved), grouped()))
    assert_array_equal(scores(loaded), scores(rec))
    assert_array_equal(loaded.estimator_.loss_curve_, rec.estimator_.loss_curve_)


@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a[..., :-1], lambda a: a * np.nan])
@pytest.mark.parametrize(
    "name", ["inputs", "outputs", "squares", "counts", "likeness", "guesses", "coefficients"]
)
def test_a_file_with_a_damaged_array_is_refused(name, damage, saved):
    def change(header, arrays):
        [key] = [key for key in arrays if key.endswith(f"/{name}") and "timeline" not in key]
        arrays[key] = damage(arrays[key])

    with pytest.raises(ValueError, match="damaged"):
        alsrec.load(rewritten(saved, change))


def holder_of(key, header):
    """The dict in the header that has `key` and is not the model's parameters."""
    if key in header and "max_iter" not in header:
        return header
    parts = (holder_of(key, part) for part in header.values() if isinstance(part, dict))
    return next(filter(None, parts), None)


@pytest.mark.parametrize(
    ("key", "value"), [("reg", 0.0), ("decay", -1e3), ("damping", -1e3), ("feature_map", None)]
)
def test_a_file_with_a_wrong_setting_is_refused(key, value, saved):
    with pytest.raises(ValueError, match="damaged"):
        alsrec.load(rewritten(saved, lambda header, _: holder_of(key, header).update({key: value})))


def test_without_times_it_says_what_it_needs():
    with pytest.raises(ValueError, match="time column"):
        SequentialALS().fit(np.eye(3))
    with pytest.raises(ValueError, match="time column"):
        Recommender(SequentialALS()).fit(walks())
    with pytest.raises(ValueError, match="no user_features"):
        unfitted().set_params(user_features=([0, 1], np.eye(2))).fit(walks())


def test_spark_refuses_it_before_touching_the_data():
    pytest.importorskip("pyspark")
    with pytest.raises(TypeError, match="not SequentialALS"):
        pytest.importorskip("alsrec.spark").fit(unfitted(), None)


@pytest.mark.parametrize("name", ["n_components", "reg", "alpha", "damping", "decay", "max_iter"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "many", None])
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        unfitted(**{name: value}).fit(table(0, 0, 0))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_components": "auto", "alpha": "auto"},
        {"n_components": 70, "reg": 1e-6},
        {"n_components": 1, "alpha": 0, "max_iter": 1},
        {"reg": 1e9, "max_iter": 8},
        {"decay": 10, "damping": 2},
        {"decay": 0, "damping": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "events",
    [
        table(0, 0, 5),
        table(0, ITEMS, ITEMS),
        table(ITEMS, 0, ITEMS),
        table(ITEMS % 3, ITEMS, 0),
        walks(40),
    ],
    ids=["one row", "one user", "one item", "one time", "walks"],
)
def test_tiny_tables_and_extreme_parameters_give_finite_scores(events, parameters, tmp_path):
    rec = unfitted(**parameters).fit(events).partial_fit(table([0, 99], [99, 0], 61))
    alsrec.save(rec, tmp_path / "model.npz")
    assert np.isfinite(scores(alsrec.load(tmp_path / "model.npz"))).all()


def test_asking_about_nobody_gives_no_rows():
    rec = chain()
    assert rec.recommend([]).empty
    assert rec.similar_items([]).empty
    assert rec.recommend_from_history(walks()[:0]).empty


def test_clicks_a_second_apart_keep_their_order_in_a_log_of_years():
    events = walks()
    start = np.random.default_rng(0).integers(10**9, size=events.user.max() + 1)[events.user]
    rec = unfitted().fit(events.assign(day=start + events.day))
    assert_array_equal(
        rec.estimator_.item_factors_, unfitted().fit(events).estimator_.item_factors_
    )


def test_a_repeated_event_weighs_its_own_weight_each_time():
    events = walks()
    events = pd.concat([events, events.assign(day=events.day + 100)[::3]])
    weights = np.where(events.user == 0, 5.0, 1.0)
    rec = unfitted(alpha=5, damping=0).fit(events, sample_weight=weights)
    assert rec.estimator_.predictor_.weights.scale == pytest.approx(5 / weights.mean())
