"""ALS for ratings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.alternation import Alternation, Penalty
from alsrec._als.appeal import Appeal
from alsrec._als.docstrings import with_shared_docs
from alsrec._als.estimator import BaseALS
from alsrec._als.fixed_penalty import FixedPenalty
from alsrec._als.learned_penalty import LearnedPenalty
from alsrec._als.objective import Objective
from alsrec._als.pattern import Pattern
from alsrec._als.side import Sides, check_finite
from alsrec._als.weighing import RatingWeights
from alsrec._core import Dataset, Settings
from alsrec._data.entries import Entries
from alsrec._data.feedback import Ratings
from alsrec._data.parameters import check_missing_values, check_option
from alsrec._kernels.sparse import sum_rows
from alsrec._kernels.threads import serial_blas
from alsrec._models.explicit_predictor import ExplicitPredictor

_CLICKS = 100  # So many ratings of one value are not ratings.


@with_shared_docs
@dataclass(eq=False, repr=False)
class ExplicitALS(BaseALS):
    """Predict ratings by alternating least squares.

    It minimises ``w (r - mu - b_u - b_i - x.y)^2`` over the observed ratings, plus each row's
    lambda times its squared factors and bias. mu is the weighted mean rating.

    With ``reg="auto"`` it also learns from who rated what: each user and item is drawn towards
    those with the same choices, and not towards zero.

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
    rank_by : {"auto", "rating"}, default="auto"
        The order of the lists. With ``reg="auto"``, "auto" finds what a user would both choose and
        like: a list's score is the predicted rating plus the item's appeal to that user. With
        "rating", or a numeric `reg`, it is the predicted rating. Predictions are the same for both.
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

    predictor_class = ExplicitPredictor

    n_components: int = 32
    _: KW_ONLY
    reg_scaling: str = "none"
    fit_bias: bool = True
    rank_by: str = "auto"
    missing_values: float | str = "auto"
    max_iter: int = 50
    tol: float = 3e-4

    @property
    def feedback(self) -> Ratings:
        return Ratings(self.missing_values)

    def check_parameters(self) -> None:
        super().check_parameters()
        check_option("reg_scaling", self.reg_scaling, "none", "count", "weight")
        check_option("fit_bias", self.fit_bias, False, True)
        check_option("rank_by", self.rank_by, "auto", "rating")
        check_missing_values(self.missing_values)

    @serial_blas
    def resolve(self, data: Dataset) -> Settings:
        n, weight, mean, squares, lowest, highest = np.array(data.summarize(_summary)).T
        if n.sum() >= _CLICKS and lowest.min() == highest.max():
            raise ValueError(
                f"All {n.sum():,.0f} ratings are {lowest[0]:g}, so there is nothing to predict. "
                "For clicks or purchases, use ImplicitALS."
            )
        overall, squares = (
            float(np.average(mean, weights=weight)),
            check_finite(squares, data.dtype),
        )
        global_bias = overall if self.fit_bias else 0.0

        def deviation(centre: float) -> float:
            total = (squares + weight * (mean - centre) ** 2).sum()
            return float(np.sqrt(total / weight.sum())) or 1.0

        settings, learned = super().resolve(data), self.reg == "auto"
        if learned:
            settings = settings.replace(reg=1, reg_scaling="none")
        settings = settings.replace(
            learn_penalty=learned,
            rank_by="appeal" if learned and self.rank_by == "auto" else "rating",
            global_bias=global_bias,
            rating_range=np.array([lowest.min(), highest.max()]),
            rating_deviation=deviation(global_bias),
            rating_scale=(overall, deviation(overall)),
            weight_scale=float(weight.sum() / n.sum()) if learned else 1.0,
        )
        return self._with_trials(data, settings)

    @serial_blas
    def learn(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        predictor: Any = super().learn(data, settings, start)
        if settings.rank_by == "appeal":
            scale = settings.rating_scale
            predictor.appeal = Appeal.of(predictor.pattern, data, scale, self.n_threads)
        return predictor

    def _start(self, data: Dataset, settings: Settings, start: Any) -> Alternation:
        alternation = super()._start(data, settings, start)
        if isinstance(alternation.penalty, LearnedPenalty):
            user_means = np.concatenate(data.summarize(_user_means))
            pattern = Pattern.of(data, settings, start and start.pattern)
            alternation.penalty.follow(pattern, user_means)
        return alternation

    def _snapshot(
        self, alternation: Alternation, settings: Settings, item_gram: np.ndarray | None = None
    ) -> ALSPredictor:
        if not isinstance(penalty := alternation.penalty, LearnedPenalty):
            return super()._snapshot(alternation, settings, item_gram)
        penalty.place_new_items()
        predictor: Any = super()._snapshot(alternation, settings, item_gram)
        predictor.pattern = penalty.fitted_pattern()
        return predictor

    def _weighing(self, settings: Settings) -> RatingWeights:
        return RatingWeights(settings.weight_scale)

    def _objective(self, settings: Settings) -> Objective:
        return Objective(
            float(settings.reg), settings.reg_scaling, bool(settings.fit_bias), settings.global_bias
        )

    def _penalty(self, sides: Sides, objective: Objective, settings: Settings) -> Penalty:
        if settings.learn_penalty:
            return LearnedPenalty(sides, objective, settings.rating_deviation)
        size = 0.3 * np.sqrt(settings.rating_deviation / np.sqrt(settings.n_components))
        return FixedPenalty(sides, objective, size)

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        learned = np.exp(np.log([prior.precision[1:] for prior in predictor.priors]).mean())
        return settings.as_attributes("rating_range", "weight_scale", "reg_scaling") | {
            "reg_": float(settings.reg * learned),
            "noise_variance_": predictor.objective.noise,
        }


def _user_means(entries: Entries) -> np.ndarray:
    """Each user's weighted mean rating, or 0 for one with no weight."""
    weights = np.asarray(entries.weighted().weights, float)
    sums, totals = (sum_rows(entries.indptr, a, 1) for a in (weights * entries.values, weights))
    return sums / np.where(totals > 0, totals, 1)


@np.errstate(over="ignore", invalid="ignore")  # The caller reports that.
def _summary(entries: Entries) -> tuple[float, ...]:
    """The count, weight, mean, weighted squares about it, and range of some ratings."""
    ratings = entries.values.astype(float)
    weights = entries.weights
    total = len(ratings) if weights is None else weights.sum(dtype=float)
    mean = (ratings.sum() if weights is None else weights @ ratings) / (total or 1)
    ratings -= mean
    squares = ratings @ (ratings if weights is None else weights * ratings)
    lowest, highest = entries.values.min(initial=np.inf), entries.values.max(initial=-np.inf)
    return len(ratings), total, mean, squares, lowest, highest
