"""ALS for clicks, plays and purchases."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from alsrec._als.alternation import Alternation
from alsrec._als.interactions import Interactions
from alsrec._als.objective import Objective
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.rows import Terms
from alsrec._models.als import ALSModel
from alsrec._models.als_docs import with_shared_docs
from alsrec._models.confidence import confidence_terms
from alsrec._models.implicit_defaults import Census, default_alpha, default_reg


@with_shared_docs
class ImplicitALS(ALSModel):
    """Rank items from implicit feedback by alternating least squares (Hu et al. 2008).

    It minimises ``c (p - x.y)^2`` over all cells, plus each row's lambda times its squared factors.
    An interaction of size r has ``p = 1`` and ``c = 1 + entry_weight * alpha * g(r)``. An empty
    cell has ``p = 0`` and ``c = unobserved_weight``.

    Parameters
    ----------
    n_components : int, default=128
        The number of factors, k. More are usually better, and slower.
    reg : float or "auto", default="auto"
        The penalty, lambda. "auto" is a share of the noise that the matrix's shape, density and
        confidence imply.
    reg_scaling : {"auto", "none", "count", "weight"}, default="auto"
        Multiply `reg` by nothing, by the row's number of entries (as Spark does), or by the sum of
        its weights over all cells. "auto" is "weight" while `reg` is "auto", and otherwise "none".
    alpha : float or "auto", default="auto"
        How much an interaction outweighs an empty cell. "auto" is larger for sparser matrices
        and shorter rows.
    confidence : {"log", "linear"}, default="log"
        Whether g(r) is ``log(1 + r / epsilon)`` or r.
    epsilon : float or "auto", default="auto"
        The unit of r in the log. "auto" is ``median(r) / (e - 1)``, which makes units irrelevant.
    unobserved_weight : float in (0, 1], default=1.0
        The weight of an empty cell.
    popularity_exponent : float, default=0.0
        Multiply that weight by (the item's count / the largest count) to this power (He et al.
        2016), so that passing over a popular item says more than passing over an obscure one.
    allow_negative : bool, default=False
        Whether a negative value is a dislike, with ``p = 0`` and its confidence from ``|r|``.
    {common}

    Attributes
    ----------
    {attributes}
    reg_, reg_scaling_, alpha_, epsilon_ : float or str
        The values used, with each "auto" resolved. To reuse `reg_`, pass `reg_scaling_` with it.

    Examples
    --------
    >>> from alsrec import ImplicitALS
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> model = ImplicitALS(random_state=0).fit(plays)
    >>> items, scores = model.recommend(plays[:2], n=5)
    >>> items.shape
    (2, 5)
    """

    _takes_ratings = False

    def __init__(
        self,
        n_components: int = 128,
        *,
        reg: float | str = "auto",
        reg_scaling: str = "auto",
        alpha: float | str = "auto",
        confidence: str = "log",
        epsilon: float | str = "auto",
        unobserved_weight: float = 1.0,
        popularity_exponent: float = 0.0,
        allow_negative: bool = False,
        solver: str = "auto",
        max_iter: int = 30,
        tol: float = 2e-3,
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
        self.alpha = alpha
        self.confidence = confidence
        self.epsilon = epsilon
        self.unobserved_weight = unobserved_weight
        self.popularity_exponent = popularity_exponent
        self.allow_negative = allow_negative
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
        check_option("reg_scaling", self.reg_scaling, "auto", "none", "count", "weight")
        check_number("alpha", self.alpha, 0, auto=True)
        check_option("confidence", self.confidence, "log", "linear")
        check_number("epsilon", self.epsilon, 0, above=True, auto=True)
        check_number("unobserved_weight", self.unobserved_weight, 0, 1, above=True)
        check_number("popularity_exponent", self.popularity_exponent, 0)
        check_option("allow_negative", self.allow_negative, False, True)

    def _begin(self, data: Interactions) -> tuple[Alternation, float]:
        self.confidence_ = self.confidence
        self.unobserved_weight_ = float(self.unobserved_weight)
        self.popularity_exponent_ = float(self.popularity_exponent)
        if self.epsilon != "auto":
            self.epsilon_ = float(self.epsilon)
        else:
            self.epsilon_ = data.median() / (np.e - 1) if self.confidence == "log" else 1.0
        self.reg_scaling_ = self.reg_scaling
        if self.reg_scaling == "auto":
            self.reg_scaling_ = "weight" if self.reg == "auto" else "none"

        given = self.alpha, self.reg
        self.alpha_, self.reg_ = (0.0 if value == "auto" else float(value) for value in given)
        if "auto" in given:
            self._choose_defaults(data)
        by_user, by_item = data.weigh(self._weigher(), self._n_threads)
        self.largest_count_ = int(by_item.counts.max())
        alternation = Alternation(
            (by_user, by_item),
            self._objective(),
            self.n_components,
            data.dtype,
            self.solver_ == "cg",
            self._n_threads,
        )
        return alternation, 0.3 * self.n_components**-0.5

    def _choose_defaults(self, data: Interactions) -> None:
        unit = partial(confidence_terms, form=self.confidence_, alpha=1, epsilon=self.epsilon_)
        census = Census.of(data, unit)
        self.largest_count_ = int(census.item_counts.max())
        if self.alpha == "auto":
            self.alpha_ = default_alpha(census, self._objective())
        if self.reg == "auto":
            self.reg_ = default_reg(census, self._objective(), self.alpha_)

    def _weigher(self) -> Callable[[Entries], Terms]:
        return partial(
            confidence_terms, form=self.confidence_, alpha=self.alpha_, epsilon=self.epsilon_
        )

    def _objective(self) -> Objective:
        return Objective(
            reg=self.reg_,
            reg_scaling=self.reg_scaling_,
            background=self.unobserved_weight_,
            popularity_exponent=self.popularity_exponent_,
            largest_count=self.largest_count_,
        )
