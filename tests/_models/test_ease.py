import numpy as np
import pandas as pd
import pytest
from events import shares_of
from files import rewritten
from numpy.testing import assert_allclose, assert_array_equal
from reference import small_counts
from scipy import sparse

from alsrec import EASE, Popular, Recommender, load, save
from alsrec.datasets import make_interactions
from alsrec.metrics import ndcg_at_n

X = small_counts()
CLICKS = 1.0 * (X > 0)
FIXED = {"reg": 3.0, "damping": 0.2, "sharpness": 1.25, "popularity_weight": 0, "use_counts": False}


def regressions(inputs, fitted_on=None, reg=3.0, damping=0.2):
    """Column j is from a ridge regression of item j on the others, solved by itself."""
    seen, first = inputs > 0, (inputs if fitted_on is None else fitted_on) > 0
    lengths, n_items = first.sum(axis=1), inputs.shape[1]
    mean_weight = np.average(np.maximum(lengths, 1) ** -0.5, weights=lengths)
    users = np.maximum(seen.sum(axis=1), 1) ** -0.5 / mean_weight
    relative = np.maximum(seen.sum(axis=0), 1) / (first.sum() / first.any(axis=0).sum())
    weights = np.zeros((n_items, n_items))
    for item in range(n_items):
        rest = np.arange(n_items) != item
        weighted = inputs[:, rest].T * users
        system = weighted @ inputs[:, rest] + np.diag(reg * np.sqrt(relative[rest]))
        weights[rest, item] = np.linalg.solve(system, weighted @ inputs[:, item])
    return np.sign(weights) * np.abs(weights) ** 1.25 * relative**-damping


def learned(model):
    """The scores of one-item histories, which are the weights that were kept."""
    model = getattr(model, "estimator_", model)
    return model.decision_function(np.eye(model.n_features_in_))


def events_of(counts):
    return pd.DataFrame(np.argwhere(counts), columns=["user", "item"])


def recommender(clicks, n_neighbors=1000):
    model = EASE(n_neighbors, **FIXED).fit(clicks)
    rec = Recommender.from_model(model, *(pd.Series(range(size)) for size in clicks.shape))
    return rec.set_params(refit_after=None).set_history(events_of(clicks))


def towns(n_towns, n_items, seed=0):
    """Each user keeps to one town, and the towns' items are shuffled."""
    rng = np.random.default_rng(seed)
    clicks = sparse.block_diag([rng.random((40, n_items)) < 0.3 for _ in range(n_towns)])
    return 1.0 * clicks.toarray()[:, rng.permutation(n_towns * n_items)]


@pytest.mark.parametrize("use_counts", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_are_those_of_one_ridge_regression_for_each_item(use_counts, weighted):
    weights = np.random.default_rng(0).uniform(0.5, 2, X.shape) if weighted else np.ones(X.shape)
    inputs = np.log1p((np.e - 1) * X / np.median(X[X > 0])) if use_counts else CLICKS
    inputs = inputs * (relative := weights / weights[X > 0].mean())
    model = EASE(**FIXED | {"use_counts": use_counts, "popularity_weight": 0.5})
    shares = (CLICKS * relative).sum(axis=0) / X.any(axis=1).sum()
    scores = model.fit(X, entry_weight=weights).decision_function(X, entry_weight=weights)
    assert_allclose(scores, inputs @ regressions(inputs) + 0.5 * shares, atol=1e-10)


def test_an_item_keeps_its_largest_weights_of_either_sign_and_explains_by_them():
    rec, kept = recommender(CLICKS, 8), regressions(CLICKS)
    kept *= np.abs(kept) >= np.sort(np.abs(kept))[:, [-8]]
    assert kept.min() < 0
    assert_allclose(learned(rec), kept, atol=1e-10)
    assert_allclose(shares_of(rec, 0, 5), kept[X[0] > 0, 5], atol=1e-10)
    assert rec.similar_items(2, 2)["similar_item"].tolist() == np.argsort(-kept[2])[:2].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_blocks_are_exact_where_they_can_hold_all_the_related_items(seed):
    clicks = towns(16, 12, seed)
    model = EASE(block_size=96, **FIXED).fit(clicks)
    assert_allclose(learned(model), regressions(clicks), atol=1e-10)


def held_out_ndcg(model):
    counts = make_interactions(600, 300, n_per_user=20, random_state=0).toarray()
    is_held = np.random.default_rng(0).random(counts.shape) < 0.2
    known = counts * ~is_held
    return ndcg_at_n(counts * is_held, model.fit(known).recommend(known, 20)[0])


def test_blocks_of_a_third_of_the_catalogue_rank_about_as_well_as_the_whole():
    whole, blocks = (EASE(block_size=n, **FIXED | {"reg": 100}) for n in (300, 100))
    assert held_out_ndcg(blocks) > 0.95 * held_out_ndcg(whole) > held_out_ndcg(Popular())


def test_the_chosen_settings_are_about_the_best_and_can_be_passed_back():
    chosen = held_out_ndcg(model := EASE())
    others = [held_out_ndcg(EASE(**FIXED | {"reg": reg})) for reg in (1, 10, 100, 1e3, 1e4)]
    assert chosen > 0.97 * max(others) > min(others)
    assert held_out_ndcg(EASE(**{name: getattr(model, f"{name}_") for name in FIXED})) == chosen


@pytest.mark.parametrize("telling", [False, True])
def test_counts_are_used_only_where_they_tell_a_taste_from_a_slip(telling):
    rng, liked = np.random.default_rng(0), towns(10, 20)
    slips = (rng.random(liked.shape) < 0.06) & (liked == 0)
    counts = 50 * liked + slips if telling else liked + 50 * slips
    assert EASE().fit(counts).use_counts_ is telling


def test_an_update_of_every_item_equals_the_formula_on_the_scale_of_the_fit():
    """With so many items, the update takes them in several groups."""
    clicks = towns(3, 50)
    first = clicks * (np.arange(len(clicks)) % 2)[:, None]
    first[:, (clicks - first).sum(axis=0) <= 0.2 * first.sum(axis=0) + 1] = 0
    rec = recommender(first).partial_fit(events_of(clicks - first))
    assert_allclose(learned(rec), regressions(clicks, first), atol=1e-10)


def test_a_new_item_gets_and_gives_weights():
    clicks = np.column_stack([CLICKS, CLICKS[:, 2]])
    rec = recommender(CLICKS).partial_fit(events_of(CLICKS[:, [2]]).assign(item=24))
    expected = regressions(clicks, CLICKS)
    assert_allclose(learned(rec)[24], expected[24], atol=1e-10)
    assert_allclose(learned(rec)[:, 24], expected[:, 24], atol=1e-10)
    assert rec.recommend_from_history([2], n=1)["item"].tolist() == [24]


def test_one_more_user_of_a_popular_item_changes_a_list_but_no_weight():
    clicks = np.tile(CLICKS, (20, 1))
    rec, item = recommender(clicks), int((X[0] == 0).argmax())
    before = learned(rec)
    assert_array_equal(learned(rec.partial_fit([(0, item)])), before)
    assert rec.predict([(0, 3)]) == pytest.approx(clicks[0] @ before[:, 3] + before[item, 3])


def test_the_weights_to_and_from_a_removed_users_items_are_those_of_the_rest():
    found, had = learned(recommender(CLICKS).remove_users(0)), X[0] > 0
    expected = regressions(CLICKS[1:], CLICKS)
    assert_allclose(found[had], expected[had], atol=1e-10)
    assert_allclose(found[:, had], expected[:, had], atol=1e-10)


def test_items_that_only_a_removed_user_had_lose_their_weights():
    rec = recommender(CLICKS).partial_fit([(30, 24), (30, 25), (30, 3)])
    assert learned(rec)[24, 25] > 0 < learned(rec)[3, 24]
    found = learned(rec.remove_users(30))
    assert not found[24:].any()
    assert not found[:, 24:].any()


def test_a_penalty_too_small_for_twin_items_is_refused():
    with pytest.raises(ValueError, match="reg is too small"):
        EASE(reg=1e-20).fit(np.ones((4, 3), np.float32))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_neighbors", 0),
        ("reg", 0),
        ("damping", -1),
        ("sharpness", 0.5),
        ("popularity_weight", np.nan),
        ("use_counts", "log"),
        ("block_size", 10**6),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        EASE(**{name: value}).fit(X)


def test_a_model_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="n_neighbors"):
        EASE(10**12).fit(X)


def test_a_file_with_a_negative_count_is_refused(tmp_path):
    def spoil(_, arrays):
        [name] = (name for name in arrays if name.endswith("/counts"))
        arrays[name][3] = -1

    save(EASE(4).fit(X), tmp_path / "model")
    with pytest.raises(ValueError, match="damaged"):
        load(rewritten(tmp_path / "model", spoil))
