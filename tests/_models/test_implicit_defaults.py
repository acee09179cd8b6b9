import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from alsrec import ImplicitALS
from alsrec._als.objective import Objective
from alsrec._als.weighing import Confidence
from alsrec._core.dataset import Dataset
from alsrec._data.entries import Entries
from alsrec._data.feedback import Counts
from alsrec._models.implicit_defaults import (
    MatrixSummary,
    default_alpha,
    default_components,
    default_reg,
)
from alsrec.datasets import make_interactions
from alsrec.metrics import ndcg_at_n


def fit(X, **parameters):
    return ImplicitALS(**{"n_threads": 1, "random_state": 0, **parameters}).fit(X)


def split(X):
    entries = X.tocoo()
    held = np.random.default_rng(0).random(entries.nnz) < 0.2
    return [
        sparse.csr_array((entries.data[m], (entries.row[m], entries.col[m])), shape=X.shape)
        for m in (~held, held)
    ]


def quality(train, test, **parameters):
    return ndcg_at_n(test, fit(train, **parameters).recommend(train, 10)[0])


@pytest.fixture(scope="module")
def plays():
    return make_interactions(300, 200, n_components=20, random_state=0)


@pytest.mark.parametrize("confidence", ["log", "linear"])
def test_seconds_and_milliseconds_give_the_same_model(plays, confidence):
    seconds = plays.astype(float)
    seconds.data *= np.random.default_rng(0).lognormal(3, 1.5, plays.nnz)
    first, second = (
        fit(X, n_components=8, confidence=confidence).decision_function(X)
        for X in (seconds, seconds * 1000)
    )
    assert_allclose(first, second, atol=1e-6)


def test_the_scale_of_entry_weights_does_not_matter(plays):
    light, heavy = (
        ImplicitALS(8, random_state=0).fit(plays, entry_weight=plays * scale) for scale in (1, 50)
    )
    assert (heavy.alpha_ * 50, heavy.reg_) == pytest.approx((light.alpha_, light.reg_), rel=1e-5)


def test_the_reported_values_reproduce_the_model(plays):
    first = fit(plays)
    resolved = first.get_resolved_params()
    assert [name for name, value in resolved.items() if value == "auto"] == []
    second = ImplicitALS(**resolved).fit(plays)
    assert_array_equal(first.decision_function(plays), second.decision_function(plays))


def test_unused_ids_leave_the_defaults_alone(plays):
    entries = plays.tocoo()
    gapped = sparse.csr_array((entries.data, (entries.row * 3, entries.col * 20)))
    tight, loose = (fit(X, n_components=8, reg_scaling="none") for X in (plays, gapped))
    assert loose.alpha_ == pytest.approx(tight.alpha_)
    assert 1 / 1.5 < loose.reg_ / tight.reg_ < 1.5  # The trial hides other entries.
    assert quality(*split(gapped)) > 0.95 * quality(*split(plays))


def test_a_summary_adds_up_its_blocks():
    X = make_interactions(20_000, 5_000, random_state=0)
    data = Dataset(Entries.from_csr(X), Counts())
    assert len(data.summarize(lambda block: None)) > 1
    summary = MatrixSummary.of(data, Confidence("linear", 1, 1))
    counts = (X > 0).sum(axis=0)
    assert summary.n_users == 20_000
    assert_allclose(summary.item_counts, counts[counts > 0])
    assert summary.strength == pytest.approx(X.data.mean())


@pytest.mark.parametrize(
    "X",
    [
        np.ones((1, 1)),
        np.ones((1, 30)),
        np.ones((20, 10)),
        np.eye(20),
        make_interactions(20, 10, n_per_user=2, n_components=2, random_state=0),
        make_interactions(20, 10, n_per_user=40, n_components=2, random_state=0),
    ],
    ids=["cell", "row", "full", "diagonal", "sparse", "dense"],
)
@pytest.mark.parametrize(
    "parameters", [{}, {"alpha": 0}, {"reg_scaling": "none"}, {"reg_scaling": "count"}], ids=str
)
def test_a_tiny_matrix_is_not_shrunk_to_zero(X, parameters):
    assert fit(X, **parameters).decision_function(X)[X.nonzero()].mean() > 0.15


@pytest.mark.parametrize(
    "shape", [(300, 200, 30, 20), (200, 50, 90, 5), (600, 1500, 15, 100)], ids=str
)
def test_the_defaults_come_close_to_the_best_of_a_grid(shape):
    n_users, n_items, n_per_user, n_topics = shape
    train, test = split(
        make_interactions(
            n_users, n_items, n_per_user=n_per_user, n_components=n_topics, random_state=0
        )
    )
    grid = itertools.product([1, 5, 25], [1, 4, 16, 64])
    best = max(quality(train, test, n_components=48, alpha=alpha, reg=reg) for alpha, reg in grid)
    assert quality(train, test, n_components=48) > 0.92 * best


@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": 1},
        {"alpha": 40},
        {"reg": 20},
        {"epsilon": 1e-3},
        {"epsilon": 1e3},
        {"confidence": "linear"},
        {"unobserved_weight": 0.05},
        {"popularity_exponent": 0.5},
        {"reg_scaling": "none"},
        {"reg_scaling": "count"},
    ],
    ids=str,
)
def test_setting_one_value_leaves_the_others_sensible(plays, parameters):
    train, test = split(plays)
    assert quality(train, test, **parameters) > 0.85 * quality(train, test)


@pytest.mark.parametrize(
    ("n_users", "n_items", "n_entries", "unobserved_weight", "reg"),
    [
        pytest.param(6_040, 3_706, 994_000, 0.3, 0.007, id="MovieLens-1M"),
        pytest.param(116_677, 20_108, 8_500_000, 0.1, 0.003, id="MovieLens-20M"),
        pytest.param(471_355, 41_140, 27_700_000, 0.02, 0.002, id="Million Song"),
    ],
)
def test_large_matrices_get_values_near_the_published_optima(
    n_users, n_items, n_entries, unobserved_weight, reg
):
    # The settings of Rendle et al. (2022), whose interactions weigh 1 more than an empty cell.
    # The log-normal popularity stands in for the real one.
    popularity = np.random.default_rng(0).lognormal(0, 1.2, n_items)
    counts = np.ceil(popularity * n_entries / popularity.sum())
    summary = MatrixSummary((n_users, n_items), n_users, counts, 1.0)
    objective = Objective(0, "weight", unobserved_weight=1)
    alpha = 1 / unobserved_weight
    assert 1 / 4 < default_alpha(summary, objective) / alpha < 4
    assert 1 / 2 < default_reg(summary, objective, alpha) / (reg * (1 + unobserved_weight)) < 2


def test_the_default_stop_leaves_little_to_gain(plays):
    train, test = split(plays)
    assert fit(train).n_iter_ <= 10
    assert quality(train, test) > 0.99 * quality(train, test, tol=0, max_iter=40)


def test_the_penalty_rises_where_the_same_counts_hold_less_signal(plays):
    entries = plays.tocoo()
    columns = np.random.default_rng(0).permutation(entries.col)
    shuffled = sparse.csr_array((entries.data, (entries.row, columns)), shape=plays.shape)
    tastes, chance = (fit(1.0 * (X > 0)) for X in (plays, shuffled))
    assert chance.reg_ > 1.3 * tastes.reg_


def test_the_number_of_factors_is_bounded_by_the_matrix_and_by_memory():
    assert default_components((20, 7), 50) == 7
    assert default_components((6_000, 17_000), 160_000) >= 256
    for n_users, n_entries in [(10**6, 10**8), (5 * 10**6, 10**8), (5 * 10**5, 4 * 10**6)]:
        k = default_components((n_users, 10**5), n_entries)
        assert k >= 64
        assert 4 * k * (n_users + 10**5) <= max(16 * n_entries, 2**28)


def test_init_and_a_warm_start_decide_the_automatic_number_of_factors(plays):
    model = fit(plays, init=np.random.default_rng(0).random((200, 7)))
    assert model.n_components_ == 7
    assert model.set_params(init="random", warm_start=True).fit(plays).n_components_ == 7


def test_long_histories_leave_a_visitor_with_little_shrinkage():
    plays = make_interactions(300, 400, n_per_user=150, random_state=0)
    plays = plays[np.diff(plays.indptr) >= 50]
    assert ImplicitALS(8, random_state=0).fit(plays).user_shrinkage_ == 0.2
