import numpy as np

from alsrec._kernels.ranking import SparseRows

def last_rows(
    by_item: SparseRows, by_user: SparseRows, penalties: np.ndarray, rows: np.ndarray
) -> bool: ...
