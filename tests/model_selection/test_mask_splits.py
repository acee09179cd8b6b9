import numpy as np
import pytest
from scipy import sparse

from alsrec.datasets import make_ratings
from alsrec.model_selection import mask_folds, mask_split


@pytest.fixture
def ratings():
    return make_ratings(2000, 40, n_per_user=6, random_state=0)


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_split_hides_a_share_of_each_user_but_never_everything(ratings, share):
    train, test = mask_split(ratings, share, random_state=0)
    assert train.nnz + test.nnz == ratings.nnz
    np.testing.assert_array_equal((train + test).toarray(), ratings.toarray())
    assert np.diff(train.indptr).min() == 1
    assert np.abs(np.diff(test.indptr) - share * np.diff(ratings.indptr)).max() < 1


def test_split_favours_no_column_and_treats_dense_as_sparse(ratings):
    _, test = mask_split(ratings, random_state=0)
    for columns in (slice(0, 10), slice(30, 40)):
        assert test[:, columns].nnz / ratings[:, columns].nnz == pytest.approx(0.2, abs=0.025)
    assert (mask_split(ratings.toarray(), random_state=0)[1] != test).nnz == 0


def test_folds_hide_each_entry_once_unless_it_is_a_users_only_one(ratings):
    folds = list(mask_folds(ratings, 3, random_state=0))
    expected = ratings.toarray() * (np.diff(ratings.indptr) > 1)[:, None]
    np.testing.assert_array_equal(sum(test for _, test in folds).toarray(), expected)
    assert all((train + test != ratings).nnz == 0 for train, test in folds)


def test_ratings_of_zero_stay_ratings():
    stored = sparse.csr_array(([0.0, 0.0], [0, 2], [0, 2]))
    for train, test in (
        mask_split(stored, 0.5),
        mask_split([[0, np.nan, 0]], 0.5, missing_values=np.nan),
    ):
        assert sorted([*train.indices, *test.indices]) == [0, 2]


def test_nothing_to_hide_is_an_error():
    with pytest.raises(ValueError, match="too few entries"):
        mask_split(np.eye(3))
    with pytest.raises(ValueError, match="test_size"):
        mask_split(np.ones((3, 3)), 20)
