"""Check that what a file held fits together, before any kernel trusts its shapes or indices."""

from typing import Any

import numpy as np
from scipy import sparse

from alsrec._als.design import design_width
from alsrec._als.side import ITEMS, USERS, Prior, Rows
from alsrec._data.tables import KINDS
from alsrec._models.base import FactorModel
from alsrec._recommender.fitted import NAMES, Fitted, blank_rows


def check_model(model: FactorModel) -> None:
    model._check_parameters()
    k, dtype = model.item_factors_.shape[1], model.item_factors_.dtype
    _require(k > 0 and dtype in (np.float32, np.float64), "the factors are not floats")
    _require(model.n_features_in_ == len(model.item_factors_), "the number of items is wrong")
    _require(np.isfinite(float(model.global_bias_)), "the global bias is not finite")
    for name, side in zip(NAMES, model._sides, strict=True):
        _require(len(side.rows) > 0, f"there is no {name}")
        _check_rows(side.rows, len(side.rows), k, dtype, name)
        _check_array(side.gram, (k, k), np.float64, f"the {name} Gram matrix")
        _check_prior(side.prior, k, dtype, f"the {name} prior")
    for side_number, side in enumerate(model._sides):
        # A trial solve meets every fitted attribute that later ones need.
        expected = blank_rows(model, side_number, 1).arrays().keys()
        _require(
            side.rows.arrays().keys() == expected, f"an array of {NAMES[side_number]}s is lost"
        )


def check_fitted(fitted: Fitted, sums: sparse.csr_array | None) -> None:
    model = fitted.model
    k, dtype = model.item_factors_.shape[1], model.item_factors_.dtype
    for side in (USERS, ITEMS):
        name, index = NAMES[side], fitted.ids[side]
        _check_rows(fitted.typical[side], 1, k, dtype, f"typical {name}")
        ids = index.ids.tolist()
        types = set(map(type, ids))
        plain = index.ids.dtype in (np.int64, object) and (types <= {int, float} or types == {str})
        _require(plain, f"the {name} ids are not all strings or all numbers")
        n_rows = len(model._sides[side].rows)
        _require(len(set(ids)) == len(ids) == n_rows, f"the {name} ids do not match the factors")
        kinds = "O" if types == {str} else "Oiuf"
        _require(np.dtype(index.type.dtype).kind in kinds, f"the {name} ids have a wrong type")
    _require(fitted.layout.kind in KINDS, "the kind of table is unknown")
    if sums is not None:
        _require(sums.shape == fitted.shape, "the histories do not match the factors")
        _require(sums.has_canonical_format, "the histories are out of order")
        ratings = model._takes_ratings
        wanted = np.result_type(dtype, np.complex64) if ratings else dtype
        _check_array(sums.data, (sums.nnz,), wanted, "the histories' values")
        _require(not ratings or (sums.data.imag > 0).all(), "a rating has no weight")


def _check_prior(prior: Prior, k: int, dtype: np.dtype, name: str) -> None:
    for part in ("precision", "mean", *(["slope"] * (prior.slope is not None))):
        _check_array(getattr(prior, part), (1 + k,), np.float64, f"{name}'s {part}")
    if prior.encoding is not None:
        _check_array(prior.encoding, (3, prior.n_features + 1), np.float64, f"{name}'s encoding")
        shape = (design_width(prior.encoding), 1 + k)
        _check_array(prior.coefficients, shape, dtype, f"{name}'s coefficients")


def _check_rows(rows: Rows, n_rows: int, k: int, dtype: np.dtype, name: str) -> None:
    shapes = {"factors": (n_rows, k), "bias": (n_rows,), "weight": (n_rows,)}
    for part, array in (dict.fromkeys(shapes) | rows.arrays()).items():
        shape = (n_rows,) if part == "level" else shapes.get(part, (n_rows, 1 + k))
        _check_array(array, shape, dtype, f"the {name} {part}")
    _require((rows.weight >= 0).all(), f"a {name} weight is negative")


def _check_array(array: Any, shape: tuple[int, ...], dtype: Any, name: str) -> None:
    fits = isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype
    _require(fits, f"{name} should be {np.dtype(dtype)} of shape {shape}")
    _require(np.isfinite(array).all(), f"{name} should be finite")


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
