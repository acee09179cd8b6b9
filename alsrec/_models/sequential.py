"""ALS that foretells a user's next item from the ones before it."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from alsrec._als.ridge import LEAST_TRUST, REFITS, FeatureRidge
from alsrec._core import BaseModel, Dataset, Query, Ranker, Settings, Validation, measures
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Counts
from alsrec._data.parameters import check_memory, check_number
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver
from alsrec._kernels.threads import serial_blas
from alsrec._sequence.alternation import Alternation
from alsrec._sequence.predictor import SequentialPredictor
from alsrec._sequence.sequences import START, EventWeights, Sequences
from alsrec._time import log as logs

_CG = Solver(3, 1e-6, exact=False)
_TRIAL_EVENTS, _TRIAL_USERS, _FEWEST_USERS = 1_000_000, 4000, 200
# A huge penalty shrinks the factors in every sweep. Below this, float32 cannot hold their squares.
_NEGLIGIBLE = 1e-15


@dataclass(eq=False, repr=False)
class SequentialALS(BaseModel):
    """Foretell a user's next item or basket from the last 20, by least squares over events.

    It needs times, so use it as ``Recommender(SequentialALS(), time=...)``. Only whether a count is
    positive matters, not its size. :doc:`/sequences` states what it minimises.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of factors. "auto" is 256, or 128 past a million events, and at most the number
        of items.
    reg : float or "auto", default="auto"
        The penalty on all factors. "auto" follows `alpha` and the size of the baskets.
    alpha : float or "auto", default="auto"
        The mean weight of an event, beside 1 for an item that was passed over. "auto" follows the
        catalogue and the baskets, and is then tried against a larger and a smaller one on each
        user's last basket.
    damping : float, default=0.4
        An event's weight goes with its item's number of users to the power of minus this.
    decay : float, default=0.7
        An earlier item's weight goes with the number of baskets since to the power of minus this.
    max_iter : int, default=3
        The number of sweeps.
    n_threads : int, default=None
        The threads that fit and rank. None uses every core that OpenMP allows. The result does not
        depend on it.
    random_state : int or RandomState, default=None
        Seeds the start.

    Attributes
    ----------
    item_factors_ : ndarray of shape (n_items, n_components)
        What a user's vector is multiplied by.
    history_factors_ : ndarray of shape (n_items, n_components)
        What an item adds to the vector of a user who has just had it.
    n_components_, reg_, alpha_ : int or float
        The values used, with each "auto" resolved.
    loss_curve_ : ndarray of shape (max_iter,)
        The loss after each sweep.
    item_feature_trust_ : float
        With item features, the share of the variance among held-out items that they explained.
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> from alsrec import Recommender, SequentialALS
    >>> from alsrec.datasets import make_orders
    >>> shop = Recommender(SequentialALS(32), time="time", random_state=0)
    >>> shop.fit(make_orders(random_state=0)).recommend_from_history([12, 30], n=3).shape
    (3, 3)
    """

    predictor_class = SequentialPredictor
    takes_features = reads_order = True

    n_components: int | str = "auto"
    _: KW_ONLY
    reg: float | str = "auto"
    alpha: float | str = "auto"
    damping: float = 0.4
    decay: float = 0.7
    max_iter: int = 3
    random_state: Any = None

    @property
    def feedback(self) -> Counts:
        return Counts(heeds_size=False)

    @property
    def item_factors_(self) -> np.ndarray:
        """Array of shape (n_items, n_components)."""
        return self.predictor_.outputs[:, : len(self.predictor_.squares)].copy()

    @property
    def history_factors_(self) -> np.ndarray:
        """Array of shape (n_items, n_components)."""
        return self.predictor_.inputs[START + 1 :, : len(self.predictor_.squares)].copy()

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("n_components", self.n_components, 1, 8192, whole=True, auto=True)
        check_number("reg", self.reg, 0, above=True, auto=True)
        check_number("alpha", self.alpha, 0, auto=True)
        check_number("damping", self.damping, 0, 2)
        check_number("decay", self.decay, 0, 10)
        check_number("max_iter", self.max_iter, 1, whole=True)

    def resolve(self, data: Dataset) -> Settings:
        if data.log is None:
            raise ValueError(
                "SequentialALS learns from the order of events. Fit it to a table with a time "
                'column, as in Recommender(SequentialALS(), time="time"), or use ImplicitALS.'
            )
        if data.features[USERS] is not None:
            raise ValueError("SequentialALS takes item_features, but no user_features.")
        log, k, n_items = logs.of_chosen(data.log, data.seen), self.n_components, data.shape[ITEMS]
        k = min(256 if len(log.values) <= 1e6 else 128, n_items) if k == "auto" else int(k)
        check_memory(
            8 * n_items * k * data.dtype.itemsize + 100 * k**2,
            f"A model of {n_items:,} items and n_components={k}",
            "Lower n_components.",
        )
        sample = logs.sample_of_rows(log, _TRIAL_EVENTS)
        sizes = np.diff(Sequences.of(sample, 0, data.dtype).baskets.starts)
        basket = float(sizes.sum() - sample.shape[0] + 1) / (len(sizes) - sample.shape[0] + 1)
        # A basket's events share one term for all the items passed over, so each needs less weight.
        alpha = min(0.3 * np.sqrt(n_items), 100) / np.sqrt(basket)
        settings = super().resolve(data).replace(n_components=k, basket=basket)
        if self.alpha != "auto":
            return self._with_alpha(settings, float(self.alpha))
        choices = [self._with_alpha(settings, alpha * multiple) for multiple in (1, 1 / 3, 3)]
        return self._best(choices, sample, data)

    def _with_alpha(self, settings: Settings, alpha: float) -> Settings:
        reg = 1.2 * (1 + alpha) * settings.basket**0.75 if self.reg == "auto" else self.reg
        return settings.replace(alpha=float(alpha), reg=float(reg))

    def _best(self, choices: list[Settings], log: Entries, data: Dataset) -> Settings:
        """The first choice, unless another clearly foretells the users' last baskets better."""
        latest = logs.latest_by_row(log).repeat(log.counts)
        has_past = log.where(log.values < latest).counts > 0
        if len(users := np.flatnonzero(has_past)) < _FEWEST_USERS:
            return choices[0]
        users = users[:: len(users) // _TRIAL_USERS + 1]
        is_held = (log.values == latest) & np.isin(log.row_numbers(), users)
        past, held = log.where(~is_held), _ones(log.where(is_held).take(users), data.dtype)
        known = Dataset(_ones(past, data.dtype), data.feedback, log=past)
        query = Query(known.seen.take(users), events=past.take(users))
        repeats = np.mean(query.seen.find(held.row_numbers(), held.indices) >= 0)
        test = Validation.of_matrices(data.feedback, query, held)
        test, scores = replace(test, n=20, exclude_seen=bool(repeats < 0.5)), list[float]()
        for choice in choices:
            ranker = Ranker(self.learn(known, self.quick(choice)), choice.n_threads)
            scores.append(measures.score(ranker, test) * (1.03 if not scores else 1))
        return choices[int(np.argmax(scores))]

    def quick(self, settings: Settings) -> Settings:
        k, n_sweeps = min(settings.n_components, 64), min(self.max_iter, 2)
        return settings.replace(n_components=k, max_iter=n_sweeps)

    @serial_blas
    def learn(self, data: Dataset, settings: Settings, start: None = None) -> SequentialPredictor:
        assert data.log is not None
        log = logs.of_chosen(data.log, data.seen, with_weights=True)
        sequences, counts = Sequences.of(log, settings.decay, data.dtype), data.counts(ITEMS)
        weights = EventWeights.fit(sequences, counts, settings.alpha, settings.damping)
        alternation, losses = Alternation(sequences, 1 + len(counts), settings), list[float]()
        for _ in range(settings.max_iter):
            if losses:
                alternation.solve_inputs()
            losses.append(alternation.solve_outputs(_CG))
        inputs, outputs = alternation.inputs, alternation.outputs[START + 1 :]
        if max(outputs.max(), -outputs.min()) < _NEGLIGIBLE:
            inputs[:] = outputs[:] = 0
        predictor = SequentialPredictor(
            inputs=inputs,
            outputs=outputs,
            squares=alternation.squares,
            counts=counts.copy(),
            likeness=_ridge_map(outputs, inputs[START + 1 :], settings.n_threads),
            weights=weights,
            decay=float(settings.decay),
            reg=settings.reg,
            attributes=settings.as_attributes("n_components", "reg", "alpha"),
        )
        predictor.attributes["loss_curve_"] = np.array(losses)
        if (features := data.features[ITEMS]) is not None:
            _add_features(predictor, features, settings.seed)
        return predictor


def _ones(log: Entries, dtype: np.dtype) -> Entries:
    pairs = logs.cells_of(log)
    return replace(pairs, values=np.ones(len(pairs.values), dtype))


def _ridge_map(outputs: np.ndarray, inputs: np.ndarray, n_threads: int) -> np.ndarray:
    """The matrix that best predicts an item's V from its Y."""
    gram = dense.gram(outputs, None, n_threads)
    gram += (0.01 * gram.trace() / len(gram) or 1) * np.eye(len(gram))
    return np.linalg.solve(gram, outputs.T @ inputs).astype(outputs.dtype)


def _add_features(predictor: SequentialPredictor, features: Any, seed: int) -> None:
    """Give items that have no events the factors that their features predict."""
    k, seen = len(predictor.squares), predictor.counts > 0
    targets = np.pad(predictor.outputs[:, :k], ((0, 0), (1, 0)))
    ridge, length = FeatureRidge(features, seen.astype(targets.dtype), 1 + k, seed, False), 0.0
    ridge.choose_strength(targets, LEAST_TRUST)
    if ridge.strength is not None:
        for _ in range(REFITS):
            means = ridge.refit(targets)[seen]
        length = float(np.sqrt(np.vecdot(means, means).mean(dtype=float)))
    predictor.feature_map = ridge.feature_map(length)
    predictor.guesses = predictor.guess(features)
    predictor.outputs[~seen] = predictor.guesses[~seen]
    predictor.inputs[START + 1 :][~seen] = predictor.guesses[~seen] @ predictor.likeness
    predictor.attributes["item_feature_trust_"] = predictor.feature_map.trust
