"""The sampler and the steps of BPR, against plain statements of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from scipy.stats import chisquare

from alsrec._kernels import bpr, dense


def draw(seen, random):
    matrix = sparse.csr_array(seen)
    triples = np.empty((matrix.nnz, 3), np.int32)
    indptr = matrix.indptr.astype(np.int64)
    return triples, bpr.draw_epoch(indptr, matrix.indices, seen.shape[1], random, triples, 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 200), st.integers(1, 600), st.sampled_from([0, 0.01, 0.5, 0.99, 1]))
def test_an_epoch_pairs_each_entry_with_an_unseen_item(n_users, n_items, density):
    random = np.random.default_rng(0)
    seen = random.random((n_users, n_items)) < density
    seen[0, 0] = True
    triples, rounds = draw(seen, random)
    users, liked, other = triples.T
    assert_array_equal(np.sort(users * n_items + liked), np.flatnonzero(seen))
    assert not seen[users, other][other >= 0].any()
    assert np.diff(rounds).sum() == len(triples)


def test_the_blocks_of_a_round_share_no_user_or_item():
    random = np.random.default_rng(0)
    triples, rounds = draw(random.random((500, 600)) < 0.5, random)
    assert rounds.shape == (8, 8, 2)
    assert triples.min() == 0
    for blocks in rounds:
        for columns in (slice(0, 1), slice(1, 3)):
            touched = np.concatenate([np.unique(triples[a:b, columns]) for a, b in blocks])
            assert len(touched) == len(set(touched))


def test_unseen_items_are_drawn_evenly():
    random = np.random.default_rng(0)
    seen = random.random((300, 200)) < 0.2
    drawn = np.concatenate([draw(seen, random)[0] for _ in range(100)])
    counts = np.bincount(drawn[drawn[:, 0] == 0, 2], minlength=200)
    assert chisquare(counts[~seen[0]]).pvalue > 0.001


@pytest.mark.parametrize("k", [1, 5, 19])
def test_steps_follow_the_gradient_of_the_loss(k):
    random = np.random.default_rng(0)
    triples, rounds = draw(random.random((80, 130)) < 0.8, random)
    users, items = random.normal(size=(80, k)), random.normal(size=(130, k))
    bias, rate, reg = random.normal(size=130), 0.01, 0.1
    fast = dense.aligned_copy(users), dense.aligned_copy(items), bias.copy()
    loss, losses = bpr.descend(triples, rounds, *fast, rate, reg, 2), []
    for u, i, j in np.concatenate([triples[a:b] for a, b in rounds.reshape(-1, 2)]):
        x, gap = users[u].copy(), items[i] - items[j]
        margin = x @ gap + bias[i] - bias[j]
        losses.append(np.logaddexp(0, -margin))
        users[u] += rate * (expit(-margin) * gap - reg * x)
        for item, pull in ((i, expit(-margin)), (j, -expit(-margin))):
            items[item] += rate * (pull * x - reg * items[item])
            bias[item] += rate * (pull - reg * bias[item])
    assert loss == pytest.approx(np.mean(losses))
    for found, expected in zip(fast, (users, items, bias), strict=True):
        assert_allclose(found[..., : expected.shape[-1]], expected, atol=1e-9)
