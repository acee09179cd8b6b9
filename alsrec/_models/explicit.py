"""ALS for ratings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from alsrec._als.alternation import Alternation, check_finite
from alsrec._als.interactions import Interactions
from alsrec._als.objective import Objective
from alsrec._als.variational import VariationalAlternation
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_missing_values, check_option
from alsrec._kernels.rows import Terms
from alsrec._models.als import ALSModel
from alsrec._models.als_docs import with_shared_docs

_CLICKS = 100  # So many ratings of one value are not ratings.


@with_shared_docs
class ExplicitALS(ALSModel):
    """Predict ratings by alternating least squares.

    It minimises ``w (r - mu - b_u - b_i - x.y)^2`` over the observed ratings, plus each row's
    lambda times its squared factors and bias. mu is the weighted mean rating.

    Parameters
    ----------
    n_components : int, default=32
        The number of factors, k. With ``reg="auto"``, too many cost time but not accuracy.
    reg : float or "auto", default="auto"
        The penalty, lambda. "auto" learns one for each factor by variational Bayes, and does not
        depend on the scale of the ratings or of the weights.
    reg_scaling : {"none", "count", "weight"}, default="none"
        Multiply a numeric `reg` by nothing, by the row's number of ratings (as Spark does), or by
        the sum of their weights.
    fit_bias : bool, default=True
        Whether to fit mu and the biases.
    missing_values : float or "auto", default="auto"
        The value that marks a missing rating, besides NaN. "auto" takes every stored entry of a
        sparse matrix as a rating, and NaN or 0 in a dense one as missing. It refuses a dense matrix
        that holds both, or that holds -1 among positive ratings.
    {common}

    Attributes
    ----------
    {attributes}
    reg_ : float
        `reg`, or for "auto" the geometric mean of the learned penalties on the factors.
    noise_variance_ : float
        The learned variance of the ratings about their predictions, or 0 with a numeric `reg`.
    weight_scale_ : float
        What weights are divided by: their mean in `fit` for "auto", and otherwise 1.
    rating_range_ : ndarray of shape (2,)
        The lowest and highest rating in `fit`, for clipping predictions.

    Examples
    --------
    >>> from alsrec import ExplicitALS
    >>> from alsrec.datasets import make_ratings
    >>> ratings = make_ratings(500, 200, random_state=0)
    >>> model = ExplicitALS(random_state=0).fit(ratings[:400])
    >>> model.decision_function(ratings[400:]).shape
    (100, 200)
    """

    _takes_ratings = True

    def __init__(
        self,
        n_components: int = 32,
        *,
        reg: float | str = "auto",
        reg_scaling: str = "none",
        fit_bias: bool = True,
        missing_values: float | str = "auto",
        solver: str = "auto",
        max_iter: int = 50,
        tol: float = 3e-4,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        init: Any = "random",
        warm_start: bool = False,
        item_features: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.reg = reg
        self.reg_scaling = reg_scaling
        self.fit_bias = fit_bias
        self.missing_values = missing_values
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.init = init
        self.warm_start = warm_start
        self.item_features = item_features
        self.n_threads = n_threads
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("reg_scaling", self.reg_scaling, "none", "count", "weight")
        check_option("fit_bias", self.fit_bias, False, True)
        check_missing_values(self.missing_values)

    def _begin(self, data: Interactions) -> tuple[Alternation, float]:
        n, weight, mean, squares, lowest, highest = np.array(data.summarize(_summary)).T
        if not weight.any():
            raise ValueError("Every weight is zero, so there is nothing to learn from.")
        if n.sum() >= _CLICKS and lowest.min() == highest.max():
            raise ValueError(
                f"All {n.sum():,.0f} ratings are {lowest[0]:g}, so there is nothing to predict. "
                "For clicks or purchases, use ImplicitALS."
            )
        automatic = self.reg == "auto"
        self.global_bias_ = float(np.average(mean, weights=weight)) if self.fit_bias else 0.0
        self.rating_range_ = np.array([lowest.min(), highest.max()])
        self.weight_scale_ = float(weight.sum() / n.sum()) if automatic else 1.0
        self.reg_, self.noise_variance_ = 1.0 if automatic else float(self.reg), 0.0
        self.reg_scaling_ = "none" if automatic else self.reg_scaling
        self.fit_bias_ = bool(self.fit_bias)
        check_finite(squares, data.dtype)
        squares += weight * (mean - self.global_bias_) ** 2
        scale = float(np.sqrt(squares.sum() / weight.sum())) or 1.0

        arguments = (
            data.weigh(self._weigher(), self._n_threads),
            self._objective(),
            self.n_components,
            data.dtype,
            self.solver_ == "cg",
            self._n_threads,
        )
        size = 0.3 * np.sqrt(scale / np.sqrt(self.n_components))
        if automatic:
            return VariationalAlternation(*arguments, scale), size
        return Alternation(*arguments), size

    def _conclude(self, alternation: Alternation) -> None:
        self.noise_variance_ = float(alternation.objective.noise)
        if self.noise_variance_:
            penalties = [prior.precision[1:] for prior in alternation.priors]
            self.reg_ = float(np.exp(np.log(penalties).mean()))

    def _weigher(self) -> Callable[[Entries], Terms]:
        return partial(_terms, weight_scale=self.weight_scale_)

    def _objective(self) -> Objective:
        return Objective(
            reg=1.0 if self.noise_variance_ else self.reg_,
            reg_scaling=self.reg_scaling_,
            fit_bias=self.fit_bias_,
            global_bias=self.global_bias_,
            noise=self.noise_variance_,
        )


def _terms(entries: Entries, weight_scale: float) -> Terms:
    scale = 1.0 if entries.weights is None else 1 / weight_scale
    return Terms(
        entries.indptr,
        entries.indices,
        entries.n_columns,
        confidence=entries.weights,
        targets=entries.values,
        scale=scale,
    )


@np.errstate(over="ignore", invalid="ignore")  # The caller reports that.
def _summary(entries: Entries) -> tuple[float, ...]:
    """The count, weight, mean, weighted squares about it, and range of some ratings."""
    ratings = entries.values.astype(float)
    weights = entries.weights
    total = len(ratings) if weights is None else weights.sum(dtype=float)
    mean = (ratings.sum() if weights is None else weights @ ratings) / (total or 1)
    ratings -= mean
    squares = ratings @ (ratings if weights is None else weights * ratings)
    return len(ratings), total, mean, squares, entries.values.min(), entries.values.max()
