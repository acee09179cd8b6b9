import numpy as np
import pytest
from scipy import sparse

from alsrec._recommender.history import History
from alsrec._recommender.journal import Journal


@pytest.mark.parametrize("n_asked", [0, 5, 200])
def test_rows_equal_those_of_the_summed_matrix(n_asked):
    rng = np.random.default_rng(0)
    dense = np.zeros((101, 12))  # The last row stays empty, like row -1.
    dense[:90, :9] = rng.poisson(0.5, (90, 9))
    history = History(sparse.csr_array(dense[:90, :9]))
    for _ in range(3):
        rows, added = rng.choice(100, 20, replace=False), rng.poisson(0.3, (20, 12))
        dense[rows] += added
        merged = history.add(rows, sparse.csr_array(added), Journal())
        np.testing.assert_array_equal(merged.toarray(), dense[rows])
    asked = rng.integers(-1, 100, n_asked)
    np.testing.assert_array_equal(history.rows(asked, 12).toarray(), dense[asked])
    np.testing.assert_array_equal(history.lists(asked, 12).indices, dense[asked].nonzero()[1])
    by_column = history.transposed((100, 12)).whole((12, 100))
    np.testing.assert_array_equal(by_column.toarray(), dense[:100].T)
