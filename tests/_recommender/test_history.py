import numpy as np
import pytest
from scipy import sparse

from alsrec._core.journal import Journal
from alsrec._data.entries import Entries
from alsrec._recommender.history import History


def entries_of(dense):
    return Entries.from_csr(sparse.csr_array(dense))


@pytest.mark.parametrize("n_asked", [0, 5, 200])
def test_rows_equal_those_of_the_edited_matrix(n_asked):
    rng = np.random.default_rng(0)
    dense = np.zeros((101, 12))  # The last row stays empty, like row -1.
    dense[:90, :9] = rng.poisson(0.5, (90, 9))
    history = History(entries_of(dense[:90, :9]))
    for _ in range(3):
        rows = rng.choice(100, 20, replace=False)
        dense[rows] = rng.poisson(0.3, (20, 12))
        history.replace_rows(rows, entries_of(dense[rows]), Journal())
    asked = rng.integers(-1, 100, n_asked)
    np.testing.assert_array_equal(history.rows(asked, 12).to_csr().toarray(), dense[asked])
    np.testing.assert_array_equal(history.whole((100, 12)).to_csr().toarray(), dense[:100])
