"""The row solver, the sparse helpers and the dense helpers against NumPy, on odd shapes."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from alsrec._kernels import dense, sparse
from alsrec._kernels.rows import RowProblem, Solver, Terms, solve_rows

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds, dtypes = st.integers(0, 2**31), st.sampled_from([np.float32, np.float64])
widths = st.sampled_from([1, 2, 7, 8, 15, 16, 17, 31, 32, 33, 64, 65, 112, 128, 150, 300])


def pattern(rng, n, m):
    observed = rng.random((n, m)) < rng.choice([0, 0.05, 0.3, 1], (n, 1))
    rows = csr_array(observed)
    return observed, rows.indptr.astype(np.int64), rows.indices.astype(np.int32)


@quick
@given(seeds, dtypes, widths, st.integers(1, 200), *[st.booleans()] * 4)
def test_each_row_is_the_solution_of_its_system(seed, dtype, k, m, biased, empties, unsure, cg):
    rng, n = np.random.default_rng(seed), 11

    def draw(*shape, low=0.5):
        return rng.uniform(low, 1, shape).astype(dtype)

    observed, indptr, indices = pattern(rng, n, m)
    confidence = draw(n, m, low=0) * (rng.random((n, m)) < 0.8)
    targets, y = draw(n, m, low=-1), draw(m, k, low=-1)
    terms = Terms(indptr, indices, m, confidence[observed], targets[observed], 1.0 * empties, 2.0)
    problem = RowProblem(
        fixed=dense.aligned_copy(y),
        spread=draw(1 + k),
        reg=draw(n),
        precision=draw(1 + k),
        mean=draw(1 + k),
        activity=draw(n),
        slope=draw(1 + k),
        means=draw(n, 1 + k),
        offset=0.25,
        fixed_bias=draw(m) if biased else None,
        weight=draw(n) * observed.any(axis=1) if empties else None,
        fixed_weight=draw(m) if empties else None,
        eigenvalues=draw(k) if empties else None,
        fixed_variances=draw(m, 1 + k) if unsure else None,
        noise=0.5,
    )
    factors, bias = dense.aligned_copy(draw(n, k)), draw(n) if biased else None
    variances = np.zeros((n, 1 + k), dtype) if unsure else None
    solver = Solver(200, 10 * np.finfo(dtype).eps) if cg else Solver()
    solve_rows(terms, problem, solver, factors, bias, variances, 2)

    used = slice(1 - biased, None)
    design = np.column_stack([np.ones(m), y])[:, used]
    for i in range(n):
        c = observed[i] * (terms.shift + 2.0 * confidence[i])
        w = c - observed[i] * problem.weight[i] * problem.fixed_weight if empties else c
        d = (problem.reg[i] * problem.precision).astype(float)
        h = d * (problem.mean + problem.activity[i] * problem.slope + problem.means[i])
        d[1:] += problem.weight[i] * problem.eigenvalues if empties else 0
        d[1:] += w @ problem.fixed_variances[:, 1:] if unsure else 0
        a = np.diag(d[used]) + design.T * w @ design
        p = targets[i] - 0.25 - (problem.fixed_bias if biased else 0)
        x = np.append(bias[i] if biased else [], factors[i, :k])
        expected = np.linalg.solve(a, c * p @ design + h[used])
        assert_allclose(x, expected, atol=2e-3 if dtype is np.float32 else 1e-9)
        if unsure:
            assert_allclose(variances[i, used], 0.5 / np.diag(a), rtol=1e-4)
    assert not factors[:, k:].any()


@quick
@given(seeds, dtypes, widths, st.integers(1, 300))
def test_a_projection_is_a_scaled_product(seed, dtype, k, m):
    rng, n, ones = np.random.default_rng(seed), 20, np.ones(1 + k, dtype)
    observed, indptr, indices = pattern(rng, n, m)
    confidence, targets = (rng.uniform(low, 1, (n, m)).astype(dtype) for low in (0, -1))
    y = rng.normal(size=(m, k)).astype(dtype)
    terms = Terms(indptr, indices, m, confidence[observed], targets[observed], 1.0, 2.0)
    problem = RowProblem(dense.aligned_copy(y), ones, np.ones(n, dtype), ones, ones)
    factors = dense.aligned_copy(np.ones((n, k), dtype))
    solve_rows(terms, problem, Solver(1, exact=False, projects=True), factors, None, None, 2)
    weights = observed * (1 + 2 * confidence) * targets
    sizes = np.sqrt(np.abs(weights).sum(axis=1, keepdims=True))
    assert_allclose(factors[:, :k] * sizes, weights @ y, atol=1e-3)
    assert not factors[~observed.any(axis=1)].any()


@quick
@given(seeds, dtypes, widths, st.integers(1, 300), st.integers(1, 3), st.sampled_from([1, 1.6]))
def test_a_few_steps_report_their_loss_and_ignore_the_other_rows(seed, dtype, k, m, steps, stretch):
    rng, n, ones = np.random.default_rng(seed), 20, np.ones(1 + k, dtype)
    observed, indptr, indices = pattern(rng, n, m)
    targets, y, start = (rng.normal(size=shape).astype(dtype) for shape in [(n, m), (m, k), (n, k)])
    terms = Terms(indptr, indices, m, None, targets[observed])
    problem = RowProblem(dense.aligned_copy(y), ones, np.ones(n, dtype), ones, 0 * ones)
    solver = Solver(steps, 0, stretch, exact=False)

    def loss(x):
        return (observed * (targets - x @ y.T) ** 2).sum(axis=1) + (x**2).sum(axis=1)

    together, alone = dense.aligned_copy(start), dense.aligned_copy(start)
    losses = solve_rows(terms, problem, solver, together, None, None, 2).sum(axis=1)
    assert_allclose(losses, loss(together[:, :k]), atol=1e-5 * loss(start).max())
    assert (losses < loss(start)).all()
    for i in range(n):
        row, entries = slice(i, i + 1), slice(indptr[i], indptr[i + 1])
        cells = indptr[i : i + 2] - indptr[i], indices[entries], m
        own = Terms(*cells, None, terms.targets[entries])
        solve_rows(own, problem.for_rows(row), solver, alone[row], None, None, 1)
    assert_array_equal(alone, together)


def test_an_array_of_the_wrong_size_never_reaches_the_loop():
    ones, fixed = np.ones(3), dense.aligned(4, 2, float)
    terms = Terms(np.array([0, 1]), np.int32([0]), 4, None, None)
    problem = RowProblem(fixed, ones, reg=ones, precision=ones, mean=ones)
    with pytest.raises(ValueError, match="Expected 1 contiguous"):
        solve_rows(terms, problem, Solver(), dense.aligned(1, 2, float), None, None, 1)


@quick
@given(seeds, dtypes, st.sampled_from([1, 5, 700]), st.sampled_from([1, 9, 400]))
def test_transposing_and_summing_match_scipy(seed, dtype, n, m):
    rng = np.random.default_rng(seed)
    _, indptr, indices = pattern(rng, n, m)
    values = rng.random(len(indices)).astype(dtype)
    matrix = csr_array((values, indices, indptr), (n, m))
    expected = matrix.T.tocsr()
    with mock.patch.object(sparse, "_ENTRIES_PER_PART", 9000):
        offsets, rows, nothing, moved = sparse.transpose(indptr, indices, m, None, values, 2)
    assert nothing is None
    assert_array_equal(offsets, expected.indptr)
    assert_array_equal(rows, expected.indices)
    assert_array_equal(moved, expected.data)
    assert sparse.is_canonical(offsets, rows, 2)
    assert_allclose(sparse.sum_rows(indptr, values, 2), matrix.sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("n", [0, 3, 120_000])
def test_cells_in_any_order_are_sorted_with_their_repeats_in_order(n):
    rng = np.random.default_rng(0)
    rows, columns, values = *rng.integers(0, [[300], [200]], (2, n), np.int32), rng.random(n)
    indptr, found, moved = sparse.by_row(rows, columns, values, (300, 200), 2)
    order = np.lexsort((columns, rows))
    assert_array_equal(np.diff(indptr), np.bincount(rows, minlength=300))
    assert_array_equal(found, columns[order])
    assert_array_equal(moved, values[order])


@quick
@given(seeds, dtypes, widths, st.sampled_from([1, 511, 512, 1300]))
def test_dense_helpers_match_numpy(seed, dtype, k, n):
    rng = np.random.default_rng(seed)
    x, variances = rng.normal(size=(n, k)).astype(dtype), rng.random((n, 1 + k)).astype(dtype)
    weights, bias = (rng.random((2, n)) * (rng.random(n) < 0.7)).astype(dtype)
    rows, matrix = dense.aligned_copy(x), rng.normal(size=(k, k))
    assert_allclose(dense.gram(rows, weights, 2)[:k, :k], x.T * weights @ x, atol=1e-3)

    z, v = (np.column_stack([bias, x]) - variances)[weights > 0], variances[weights > 0]
    sums = np.sum([z**2, v, np.log(v)], axis=1, dtype=float)
    assert_allclose(dense.moments(rows, bias, variances, variances, weights, 2), sums, atol=1e-3)

    dense.multiply_in_place(rows, matrix, 2)
    assert_allclose(rows[:, :k], x @ matrix, atol=1e-3)


def test_random_factors_are_independent_and_of_the_size_asked_for():
    deviations = np.linspace(1, 2, 20_000)
    one, two = dense.aligned(20_000, 20, np.float32), dense.aligned(20_000, 20, np.float32)
    for rows, n_threads in ((one, 1), (two, 2)):
        dense.fill_at_random(rows, 20, np.random.default_rng(0), deviations, n_threads)
    assert_array_equal(one, two)
    assert not one[:, 20:].any()
    draws = one[:, :20] / deviations[:, None]
    neighbours = np.hstack([draws[1:], draws[:-1]])
    assert_allclose(neighbours.T @ neighbours / 20_000, np.eye(40), atol=0.04)


@pytest.mark.parametrize("m", [65_536, 300_001])
def test_threads_that_share_one_huge_row_get_the_same_right_answer(m):
    rng, ones = np.random.default_rng(0), np.ones(6)
    y, targets = rng.normal(size=(m, 5)), rng.normal(size=m + 1)
    terms = Terms(np.array([0, m, m + 1]), np.int32(np.arange(m + 1) % m), m, None, targets)
    problem = RowProblem(dense.aligned_copy(y), ones, ones[:2], ones, 0 * ones)
    one, two = dense.aligned(2, 5, float), dense.aligned(2, 5, float)
    for factors, n_threads in ((one, 1), (two, 2)):
        solve_rows(terms, problem, Solver(8, 1e-12), factors, None, None, n_threads)
    assert_array_equal(one, two)
    assert_allclose(one[0, :5], np.linalg.solve(y.T @ y + np.eye(5), targets[:m] @ y))
