"""Read a matrix of side features."""

from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from alsrec._data.labels import check_labels, labels_of
from alsrec._data.sparse_input import check_structure

Features: TypeAlias = np.ndarray | csr_array
FeaturePair: TypeAlias = tuple[Features | None, Features | None]


def read_features(
    features: Any, name: str, n_rows: int, labels: np.ndarray | None = None
) -> Features | None:
    """Finite float64 features for `n_rows` rows. A frame's own index must match `labels`."""
    if features is None:
        return None
    index = labels_of(features, "index")
    if index is not None and not np.array_equal(index, np.arange(len(index))):
        check_labels(index, labels, f"The index of {name} does not line up with X")
    if issparse(features):
        check_structure(features, name)
        features = csr_array(features, dtype=np.float64, copy=True)
        features.sum_duplicates()
        features.eliminate_zeros()
    try:
        features = check_array(features, accept_sparse="csr", dtype=np.float64, input_name=name)
    except ValueError as error:
        raise ValueError(
            f"{name} must be a matrix of finite numbers. Encode text and fill gaps first, as with "
            f"a ColumnTransformer. {str(error).splitlines()[0]}"
        ) from error
    if features.shape[0] != n_rows:
        raise ValueError(
            f"{name} has {features.shape[0]} rows, but there are {n_rows} "
            f"{name.removesuffix('_features')}s. It needs one row for each, in the same order."
        )
    return csr_array(features) if issparse(features) else features
