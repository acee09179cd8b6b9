import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from alsrec import metrics

TREC_NAMES = {
    metrics.precision_at_n: "P_5",
    metrics.recall_at_n: "recall_5",
    metrics.ndcg_at_n: "ndcg_cut_5",
    metrics.map_at_n: "map_cut_5",
    metrics.mrr_at_n: "recip_rank",
    metrics.hit_rate_at_n: "success_5",
}
each_measure = pytest.mark.parametrize("measure", TREC_NAMES)


@pytest.fixture
def case():
    """Users with no, few and many relevant items, and full and short lists of five."""
    rng = np.random.default_rng(0)
    relevant = (rng.random((80, 20)) < rng.random((80, 1)) ** 2) * rng.integers(1, 6, (80, 20))
    lists = rng.random((80, 20)).argsort(axis=1)[:, :5]
    lists[np.arange(5) >= rng.integers(1, 9, (80, 1))] = -1
    return relevant, lists


@each_measure
def test_agrees_with_trec_eval(measure, case):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    relevant, lists = case
    truth = {str(u): {str(i): 1 for i in np.flatnonzero(row)} for u, row in enumerate(relevant)}
    run = {
        str(u): {str(i): -float(rank) for rank, i in enumerate(row) if i >= 0}
        for u, row in enumerate(lists)
    }
    name = TREC_NAMES[measure]
    found = pytrec_eval.RelevanceEvaluator({u: t for u, t in truth.items() if t}, {name})
    found = found.evaluate(run)
    expected = [found[user][name] if user in found else np.nan for user in truth]
    assert np.isnan(expected).any()
    np.testing.assert_allclose(measure(relevant, lists, per_user=True), expected)
    assert measure(sparse.coo_matrix(relevant), lists) == pytest.approx(np.nanmean(expected))


@each_measure
def test_n_cuts_the_lists_and_equal_weights_change_nothing(measure, case):
    relevant, lists = case
    weights = sparse.csr_matrix(7.0 * (relevant > 0))
    expected = measure(relevant, lists[:, :3])
    assert measure(relevant, lists, n=3, entry_weight=weights) == pytest.approx(expected)


@each_measure
def test_measures_pickle_for_parallel_searches(measure):
    assert pickle.loads(pickle.dumps(measure)) is measure


@each_measure
def test_inverse_propensities_undo_biased_observation(measure):
    rng = np.random.default_rng(0)
    liked = rng.integers(10, size=40_000)
    propensity = np.linspace(0.9, 0.1, 10)
    observed = rng.random(liked.size) < propensity[liked]
    full = np.eye(10)[liked]
    lists = np.tile([0, 1, 2], (liked.size, 1))
    truth, logged = measure(full, lists), full * observed[:, None]
    assert measure(logged, lists) > 1.4 * truth
    assert measure(logged, lists, entry_weight=full / propensity) == pytest.approx(truth, rel=0.03)


def test_weighted_recall_and_average_precision_by_hand():
    relevant, lists = [[1, 1, 1], [0, 1, 0]], [[0, 1], [0, 2]]
    weights = np.array([[2, 4, 12], [np.nan, 2, 0]])  # users' means are 6 and 2, so divide by 4
    assert metrics.recall_at_n(relevant, lists, entry_weight=weights) == pytest.approx(1.5 / 3 / 2)
    expected = (0.5 + 1 * (0.5 + 1) / 2) / 3 / 2
    assert metrics.map_at_n(relevant, lists, entry_weight=weights) == pytest.approx(expected)


def test_zeros_dislikes_and_nan_are_not_relevant_and_input_is_untouched():
    relevant = sparse.csr_array(([1.0, 0.0, -1.0, np.nan, 1.0], [3, 0, 1, 2, 3], [0, 5]))
    assert metrics.precision_at_n(relevant, [[0, 1, 2, 3]]) == 0.25
    assert metrics.recall_at_n(relevant, [[3]]) == 1
    assert relevant.indices.tolist() == [3, 0, 1, 2, 3]


def test_auc_agrees_with_scikit_learn_under_ties_and_exclusions(case):
    relevant, _ = case
    rng = np.random.default_rng(1)
    scores, exclude = rng.integers(4, size=relevant.shape), rng.random(relevant.shape) < 0.3
    expected = [
        roc_auc_score(truth[keep], row[keep]) if len(set(truth[keep])) == 2 else np.nan
        for truth, row, keep in zip(relevant > 0, scores, ~exclude, strict=True)
    ]
    found = metrics.auc(relevant, scores, exclude=sparse.csr_array(exclude), per_user=True)
    np.testing.assert_allclose(found, expected)


def test_weighted_auc_agrees_with_scikit_learn():
    relevant, scores, weights = [1, 0, 1, 0, 1], [3, 3, 1, 2, 5], [4, 1, 9, 1, 2]
    expected = roc_auc_score(relevant, scores, sample_weight=weights)
    assert metrics.auc([relevant], [scores], entry_weight=[weights]) == pytest.approx(expected)


def test_coverage_and_popularity_ignore_padding():
    seen, lists = [[1, 5, 0, 0], [1, 0, 0, 1], [1, 0, 0, 0]], [[0, 2], [1, -1]]
    assert metrics.catalogue_coverage(lists, 4) == 0.75
    assert metrics.catalogue_coverage(lists, 4, n=1) == 0.5
    assert metrics.popularity_bias(seen, lists) == pytest.approx((4 / 3) / (11 / 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"recommended": [[0.5, 0.2]]}, "item indices"),
        ({"recommended": [0, 1]}, "one row a user"),
        ({"recommended": [[0, 3]]}, "below 3"),
        ({"recommended": [[0, -2]]}, "below 3"),
        ({"recommended": [[1, 1]]}, "repeats an item in row 0"),
        ({"recommended": [[0], [1]]}, "2 rows"),
        ({"relevant": [[0, 0, 0]]}, "no positive value"),
        ({"n": 3}, "n == 3"),
        ({"entry_weight": [[1, 1]]}, "entry_weight has shape"),
        ({"entry_weight": [[0, 1, 1]]}, "positive and finite"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        metrics.ndcg_at_n(**{"relevant": [[1, 0, 0]], "recommended": [[0, 1]]} | change)


@pytest.mark.parametrize("scores", [[[np.nan, 1, 2]], [[1, np.nan, 2]]])
def test_auc_refuses_nan(scores):
    with pytest.raises(ValueError, match="NaN in row 0"):
        metrics.auc([[1, 0, 0]], scores)
