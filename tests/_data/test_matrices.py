"""Matrices as people hold them give the right entries or a clear error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from alsrec import ExplicitALS, ImplicitALS
from alsrec._data.matrices import read_counts, read_ratings, with_weights

NAN = np.nan


def cells(entries, values=None):
    values = entries.values if values is None else values
    return dict(zip(zip(entries.row_numbers(), entries.indices, strict=True), values, strict=True))


def ratings(X, missing_values="auto"):
    return cells(read_ratings(X, missing_values, None, 1))


@pytest.mark.parametrize(
    ("X", "missing_values"),
    [
        ([[4, 0], [0, 2]], "auto"),
        ([[4, NAN], [NAN, 2]], "auto"),
        ([[4, -1], [NAN, 2]], -1),
        (np.ma.masked_equal([[4, 9], [9, 2]], 9), "auto"),
        (pd.DataFrame([[4, None], [None, 2]], dtype="Int64"), "auto"),
        (pd.DataFrame([[4, NAN], [NAN, 2]], dtype=pd.SparseDtype(float, NAN)), "auto"),
        (sparse.csr_array([[4, NAN], [0, 2]]), "auto"),
        (sparse.csr_array([[4, -1], [0, 2]]), -1),
        (sparse.dok_array(np.array([[4, 0], [0, 2]])), "auto"),
        (sparse.dia_array(np.array([[4, 0], [0, 2]])), "auto"),
    ],
)
def test_every_way_to_mark_a_gap(X, missing_values):
    assert ratings(X, missing_values) == {(0, 0): 4, (1, 1): 2}


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_a_stored_zero_is_kept_as_a_rating_and_as_a_count(form):
    X = sparse.csr_array(([0.0, 3.0], ([0, 1], [1, 0]))).asformat(form)
    assert ratings(X) == {(0, 1): 0, (1, 0): 3}
    assert cells(read_counts(X, False, None, 1)) == {(0, 1): 0, (1, 0): 3}


def test_a_dense_zero_is_a_rating_once_something_else_marks_gaps():
    assert ratings([[0, NAN]], NAN) == ratings([[0, -1]], -1) == {(0, 0): 0}


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[4, 0], [NAN, 2]], "both NaN and 0.*missing_values"),
        ([[4, -1], [-1, 2]], "-1 among.*missing_values"),
        ([[4, 1], [np.inf, 2]], "infinity.*row 1, column 0"),
        (sparse.bsr_array(np.eye(4), blocksize=(2, 2)), "BSR"),
        (sparse.dia_array(np.diag([1.0, 0, 2])), "DIA"),
        (sparse.coo_array(([4, 4], ([0, 0], [1, 1]))), "1 repeated"),
        (sparse.csr_array(([4, 4], [1, 1], [0, 2])), "1 repeated"),
        (sparse.csc_array(([4, 4], [1, 1], [0, 2])), "1 repeated"),
        (sparse.coo_array([1, 2]), "two dimensions"),
        (sparse.coo_array(([1], ([0], [2**31]))), "limit"),
    ],
)
def test_unclear_ratings_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        ratings(X)


def test_minus_one_is_a_rating_on_a_scale_that_goes_below_zero():
    model = ExplicitALS(2, random_state=0).fit([[-8, 3, 0], [-1, 0, 9]])
    assert model.transform([[-1, 3, 0]]).shape == (1, 2)


def test_repeated_counts_add_up_without_overflow():
    for X in (
        sparse.coo_array((np.uint8([200, 200]), ([0, 0], [1, 1]))),
        sparse.csr_array((np.uint8([200, 200]), [1, 1], [0, 2])),
    ):
        assert cells(read_counts(X, False, None, 1)) == {(0, 1): 400}


@pytest.mark.parametrize(
    ("X", "message"), [([[1, -2]], "allow_negative"), ([[1, NAN]], "NaN.*column 1")]
)
def test_impossible_counts_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        ImplicitALS().fit(X)


@pytest.mark.parametrize(
    ("form", "part", "value"),
    [
        ("csr", "indices", 3),
        ("csr", "indices", -1),
        ("csc", "indices", 99),
        ("csr", "indptr", 99),
        ("csc", "indptr", -1),
        ("coo", "row", -1),
        ("coo", "col", 3),
    ],
)
def test_corrupt_indices_never_reach_a_kernel(form, part, value):
    X = sparse.csr_array(np.arange(1.0, 10).reshape(3, 3)).asformat(form)
    getattr(X, part)[1] = value
    for model in (ExplicitALS(), ImplicitALS()):
        with pytest.raises(ValueError, match="corrupt"):
            model.fit(X)


def test_weights_are_looked_up_by_cell():
    entries = read_ratings([[4, 0, 1], [0, 2, 0]], "auto", None, 1)
    weights = np.array([[0.5, 9, 2], [NAN, 3, 9]])
    for form in (weights, sparse.csc_array(np.nan_to_num(weights))):
        assert_array_equal(with_weights(entries, form, 1).weights, [0.5, 2, 3])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], "shape"),
        ([[1, 0], [0, -1]], "negative.*row 1, column 1"),
        ([[NAN, 0], [0, 1]], "NaN"),
        ([[0, 0], [0, 0]], "Every weight is zero"),
        (sparse.csr_array([[0, 1], [0, 1]]), "does not line up"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        ExplicitALS().fit([[4, 0], [0, 2]], entry_weight=weights)


def test_a_rating_model_sends_clicks_to_the_implicit_one():
    with pytest.raises(ValueError, match="use ImplicitALS"):
        ExplicitALS().fit(sparse.eye_array(500))
