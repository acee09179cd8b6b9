"""Lists under any mix of rules equal those of a plain sort and a walk down it."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from alsrec import ImplicitALS, ItemKNN, Popular
from alsrec._core import Profiles, rules
from alsrec._core.search import Searcher
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters, Rules, pair_lists
from alsrec._data.item_values import ItemReader
from alsrec._kernels import ranking
from alsrec._kernels.ranking import Boost, Caps, Catalogue, RankingIndex
from alsrec.datasets import make_interactions


def walk(scores, is_open, n, groups=None, most=None, reserved=(), n_reserved=0):
    """One list: the best reserved items that fit, then the best of all that fit."""
    order = [int(item) for item in np.argsort(-scores, kind="stable") if is_open[item]]
    chosen, counts = set(), Counter()
    for items, limit in (([item for item in order if item in reserved], n_reserved), (order, n)):
        for item in items:
            own = groups[item] if groups else ()
            if len(chosen) < limit and item not in chosen and all(counts[g] < most for g in own):
                chosen.add(item)
                counts.update(own)
    return [item for item in order if item in chosen]


def read_only(array):
    array.flags.writeable = False
    return array


@settings(max_examples=250, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    n_items=st.sampled_from([1, 7, 256, 900]),
    n_queries=st.sampled_from([1, 5, 18]),
    n=st.sampled_from([1, 3, 10, 25, 600]),
    n_groups=st.sampled_from([1, 3, 12, 200]),
    groups_per_item=st.sampled_from([0, 1, 1, 3]),
    most=st.integers(1, 3),
    share=st.sampled_from(["0", "0", "0.28", "1"]),
    boosted=st.sampled_from([0, 0.02, 1]),
)
def test_lists_equal_a_walk_down_all_scores(
    seed, n_items, n_queries, n, n_groups, groups_per_item, most, share, boosted
):
    rng, shape = np.random.default_rng(seed), (n_queries, n_items)
    dtype = rng.choice([np.float32, np.float64])

    def whole(*shape):  # Sums of these are exact, and often tie.
        return read_only(rng.integers(-3, 4, shape).astype(dtype))

    def maybe(value):
        return value if rng.random() < 0.4 else None

    factors = read_only(whole(n_items, 3) * whole(n_items, 1) ** 2)
    vectors, bias = whole(n_queries, 3), maybe(whole(n_items))
    extra = maybe(5 * whole(*shape) * (rng.random(shape) < 0.1))
    boost = 8 * whole(n_items) * (rng.random(n_items) < boosted)
    scores = vectors @ factors.T + boost + sum(p for p in (bias, extra) if p is not None)
    masks = [maybe(rng.random(size) < p) for size in (n_items, shape) for p in (0.7, 0.3)]
    is_open = np.ones(shape, bool)
    for mask, keeps in zip(masks, [True, False] * 2, strict=True):
        is_open &= True if mask is None else mask == keeps
    # A group is often one that a query likes as a whole, so that its list must reach far down.
    labels = rng.integers(n_groups, size=(n_items, 3))
    labels[:, 0] = factors[:, 0] % n_groups
    sizes = np.maximum(rng.integers(groups_per_item + 1, size=n_items), rng.integers(2))
    groups = [set(own[:size]) for own, size in zip(labels.tolist(), sizes, strict=True)]
    groups = groups if groups_per_item else None
    reserved = np.flatnonzero(rng.random(n_items) < 0.1)

    filters = Filters(
        *(None if mask is None else np.flatnonzero(mask) for mask in masks[:2]),
        *(None if mask is None else pair_lists(*mask.nonzero(), shape) for mask in masks[2:]),
        Rules(
            Boost(np.flatnonzero(boost), boost[boost != 0]) if boosted else None,
            groups and Caps(ItemReader(n_items).groups(groups, "groups"), most),
            reserved,
            float(share),
        ),
    )
    amounts = None if extra is None else Entries.from_csr(sparse.csr_array(extra))
    index = RankingIndex(Catalogue(factors, bias))
    searcher = Searcher(index, Profiles(vectors, np.zeros(n_queries), amounts), filters, 2)
    items, found = rules.ruled_lists(searcher, n).padded(n)
    n_reserved = math.ceil(Fraction(share) * min(n, n_items))
    for row, own in enumerate(scores):
        expected = walk(own, is_open[row], n, groups, most, set(reserved.tolist()), n_reserved)
        assert items[row].tolist() == expected + [-1] * (n - len(expected))
        assert_array_equal(found[row, : len(expected)], own[expected])


X = sparse.csr_array(make_interactions(40, 700, n_per_user=30, random_state=0), dtype=float)
GENRES = [{item % 7, item % 3} for item in range(700)]
BOOST = np.random.default_rng(0).normal(0, 0.2, 700)


@pytest.fixture(scope="module")
def als():
    return ImplicitALS(8, random_state=0).fit(X)


def test_a_boost_leaves_no_trace_and_is_the_same_for_one_user_with_a_sketch(monkeypatch):
    monkeypatch.setattr(ranking, "_SKETCH_BYTES", 0)
    monkeypatch.setattr(ranking, "_SKETCH_QUERIES", 2)
    single = X.astype(np.float32)
    model = ImplicitALS(8, random_state=0).fit(single)
    before, together = model.recommend(single), model.recommend(single, boost=BOOST)[0]
    alone = [model.recommend(single[[user]], boost=BOOST)[0][0] for user in range(40)]
    assert model.predictor_.index()._sketch is not None
    assert_array_equal(alone, together)
    assert_array_equal(model.recommend(single, boost=BOOST)[0], together)
    np.testing.assert_equal(model.recommend(single), before)


@pytest.mark.parametrize(("n_items", "n_queries"), [(3000, 600), (40_000, 130)])
def test_overlapping_caps_hold_over_many_blocks_whether_or_not_products_are_kept(
    n_items, n_queries
):
    rng = np.random.default_rng(0)
    factors, vectors = (rng.integers(-30, 31, (n, 3)).astype("f4") for n in (n_items, n_queries))
    extra = sparse.random_array((n_queries, n_items), density=0.003, rng=rng, format="csr")
    extra.data = rng.integers(-2000, 2000, extra.nnz).astype("f4")
    genres = [{a // 8 + 4, b // 2 + 25} for a, b, _ in factors.astype(int).tolist()]
    filters = Filters(rules=Rules(caps=Caps(ItemReader(n_items).groups(genres, "groups"), 2)))
    profiles = Profiles(vectors, np.zeros(n_queries), Entries.from_csr(extra))
    searcher = Searcher(RankingIndex(Catalogue(factors)), profiles, filters, 2)
    items = rules.ruled_lists(searcher, 8).padded(8)[0]
    for row in range(0, n_queries, n_queries // 10):
        scores = factors @ vectors[row] + extra[[row]].toarray()[0]
        assert items[row].tolist() == walk(scores, np.ones(n_items, bool), 8, genres, 2)


def varied(pool, scores, similarity, n, diversity, reserved, owed):
    merit = dict(zip(pool, (scores[pool] - scores[pool].min()) / np.ptp(scores[pool]), strict=True))
    chosen = []

    def worth(item):
        nearest = max([0, *(similarity(earlier, pool)[item] for earlier in chosen)])
        return (1 - diversity) * merit[item] - diversity * nearest

    while len(chosen) < min(n, len(pool)):
        is_due = owed - len(reserved.intersection(chosen)) >= n - len(chosen)
        rest = [item for item in pool if item not in chosen and (item in reserved or not is_due)]
        chosen.append(max(rest, key=worth))
    return chosen


@pytest.mark.parametrize("model", [ImplicitALS(8, random_state=0), ItemKNN(50)], ids=str)
@pytest.mark.parametrize("most", [1, 6, 700])
def test_diversity_is_maximal_marginal_relevance_within_the_other_rules(model, most):
    model.fit(X)
    if isinstance(model, ItemKNN):
        links = np.zeros((700, 701))
        neighbours, strengths = model.similar_items(np.arange(700), 50)
        np.put_along_axis(links, neighbours, strengths, axis=1)

        def similarity(item, pool):
            return links[item] / (links[item, pool].max() or 1)
    else:
        lengths = np.linalg.norm(model.item_factors_, axis=1, keepdims=True)
        units = model.item_factors_ / np.maximum(lengths, 1e-18)

        def similarity(item, pool):
            return units @ units[item]

    reserved, users = set(range(0, 700, 50)), X[:8]
    options = {"boost": BOOST / 10, "groups": GENRES, "max_per_group": most, "reserved": reserved}
    items, found = model.recommend(users, 6, diversity=0.6, reserved_share=0.3, **options)
    all_scores = model.decision_function(users) + BOOST / 10
    for row, (scores, is_open) in enumerate(zip(all_scores, users.toarray() == 0, strict=True)):
        pool = walk(scores, is_open, 30, GENRES, most, reserved, 2)
        owed = len(walk(scores, is_open & np.isin(range(700), [*reserved]), 2, GENRES, most))
        expected = varied(pool, scores, similarity, 6, 0.6, reserved, owed)
        assert items[row].tolist() == expected + [-1] * (6 - len(expected))
        assert_allclose(found[row, : len(expected)], scores[expected])


def test_diversity_copes_with_empty_and_short_lists(als):
    candidates = [[], [3], [4, 5]]
    items, _ = als.recommend(X[:3], 2, diversity=1, candidates=candidates, exclude_seen=False)
    assert np.sort(items).tolist() == [[-1, -1], [-1, 3], [4, 5]]


def test_diversity_is_refused_where_it_cannot_be_given():
    with pytest.raises(ValueError, match="does not learn which items are alike"):
        Popular().fit(X).recommend(X, diversity=0.5)
    wide = sparse.hstack([X, X], format="csr")
    with pytest.raises(ValueError, match="at most 1000"):
        ItemKNN().fit(wide).recommend(wide, 1001, diversity=0.5)
