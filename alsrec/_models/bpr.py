"""Pairwise ranking from clicks, plays and purchases."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from alsrec._core import Dataset, FactorModel, FactorPredictor, Query, Rows, Settings
from alsrec._core.state import require, saved
from alsrec._core.trials import with_shrinkage
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Counts
from alsrec._data.parameters import check_number
from alsrec._kernels import bpr, dense
from alsrec._kernels.sparse import sum_rows

_FIRST_RATE = 0.2
_DIVERGED = 1.5  # A mean loss. Guessing costs ln 2.
_FOLD_IN_RATE = 3.0
# A logistic loss pulls harder than the pairwise one that it stands in for, so its penalty must too.
# At this multiple, items folded in have about the norms of trained ones.
_ITEM_PENALTY = 5.0
_MOST_PASSES = 32


@dataclass
class BPRRows(Rows):
    n_entries: np.ndarray = saved("n_entries", "n")

    def have_entries(self) -> np.ndarray:
        return self.n_entries > 0


@dataclass(eq=False, kw_only=True)
class BPRPredictor(FactorPredictor):
    rows: tuple[BPRRows, BPRRows] = saved("rows")
    reg: float = saved("reg")
    #: These two are of the fit.
    n_entries: int = saved("n_entries")
    mean_weight: float = saved("mean_weight", default=1.0)

    def fold_in(self, side: int, query: Query, n_threads: int) -> BPRRows:
        entries, users = query.history, self.rows[USERS]
        if side == USERS:
            return _solve_users(entries, self.rows[ITEMS], self.reg, n_threads)
        counts = seen = entries.counts
        if entries.weights is not None:
            seen = sum_rows(entries.indptr, entries.weights, 1) / self.mean_weight
        shares = np.column_stack([seen, (len(users) - counts) / self.n_items])
        shares /= (seen + shares[:, 1] * self.n_entries / len(users))[:, None]
        # A user draws an unseen item once for each entry.
        fixed = users.factors, users.bias, users.n_entries
        problem = 64 + counts // 2, shares, fixed
        return _solve(entries, problem, _ITEM_PENALTY * self.reg, n_threads)

    def split_score(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """Near its optimum the user's loss is a least-squares problem, whose answer is a sum."""
        factors, bias, draws = self.rows[ITEMS].factors, self.rows[ITEMS].bias, _draws(history)
        seen, unseen = history.indices[draws], np.delete(np.arange(len(bias)), history.indices)
        unseen = unseen[:: len(unseen) * max(len(seen), 256) // 2**22 + 1]
        user = self.fold_in(USERS, Query(history), n_threads).factors[0].astype(float)
        liked, other = factors[seen].astype(float), factors[unseen].astype(float)

        def leads(direction: np.ndarray) -> np.ndarray:
            return np.subtract.outer(liked @ direction, other @ direction)

        errors = expit(-leads(user) - np.subtract.outer(bias[seen], bias[unseen]))
        weights = errors * (1 - errors)
        cross = liked.T @ weights @ other
        hessian = (liked.T * weights.sum(1)) @ liked + (other.T * weights.sum(0)) @ other
        hessian += self.reg * weights.size * np.eye(len(user)) - cross - cross.T
        influence = leads(np.linalg.lstsq(hessian, factors[item])[0])
        parts = np.sum((weights * leads(user) + errors) * influence, axis=1)
        return np.bincount(draws, parts, len(draws))

    def check(self) -> None:
        require(all((rows.n_entries >= 0).all() for rows in self.rows), "a count is negative")
        super().check()


@dataclass(eq=False, repr=False)
class BPR(FactorModel):
    """Rank each user's seen items above the unseen ones (Rendle et al. 2009).

    Stochastic gradient descent maximises the sum of ``ln sigmoid(score of a seen item - score of an
    unseen one)``, less an L2 penalty. Only whether a count is positive matters, not its size. An
    entry is drawn as often as its weight says. The model takes no side features.

    Parameters
    ----------
    n_components : int, default=128
        The number of factors, k.
    learning_rate : float or "auto", default="auto"
        The size of the first steps. It falls linearly to zero over the epochs. "auto" is 0.2,
        halved for a fresh start whenever the fit diverges. With a number, that is an error.
    reg : float, default=0.01
        The penalty on the factors and item biases that each step touches.
    max_iter : int, default=200
        The number of epochs. An epoch takes one step for each interaction.
    user_shrinkage : float or "auto", default="auto"
        As in `ImplicitALS`, but always chosen by a trial if "auto".
    n_threads : int, default=None
        None uses every core that OpenMP allows. The result does not depend on it.
    random_state : int or RandomState, default=None
        The seed of the start and of the samples.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
        Read-only. A score is both biases plus the factors' dot product.
    user_bias_, item_bias_ : ndarray of shape (n_users,) or (n_items,)
        Read-only. A user's bias changes no ranking: it puts a score of zero between that user's
        seen and unseen items.
    loss_curve_ : ndarray of shape (n_iter,)
        The mean of minus ``ln sigmoid`` over each epoch's samples, without the penalty.
    n_iter_, n_features_in_, n_entries_ : int
        The numbers of epochs, items and interactions.
    learning_rate_, reg_, user_shrinkage_ : float
        The values used.

    Examples
    --------
    >>> from alsrec import BPR
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> model = BPR(16, random_state=0).fit(plays[:400])
    >>> items, scores = model.recommend(plays[400:], n=5)  # users that fit never saw
    >>> items.shape
    (100, 5)
    """

    predictor_class = BPRPredictor

    n_components: int = 128
    _: KW_ONLY
    learning_rate: float | str = "auto"
    reg: float = 0.01
    max_iter: int = 200
    user_shrinkage: float | str = "auto"
    random_state: Any = None

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("learning_rate", self.learning_rate, 0, above=True, auto=True)
        check_number("reg", self.reg, 0)
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("user_shrinkage", self.user_shrinkage, 0, auto=True)

    @property
    def feedback(self) -> Counts:
        return Counts(heeds_size=False)

    def resolve(self, data: Dataset) -> Settings:
        return with_shrinkage(self, data, super().resolve(data))

    def quick(self, settings: Settings) -> Settings:
        return settings.replace(max_iter=-(-self.max_iter // 4))

    def learn(self, data: Dataset, settings: Settings, start: None = None) -> BPRPredictor:
        entries, reg = data.entries, float(settings.reg)
        automatic = settings.learning_rate == "auto"
        rate = _FIRST_RATE / max(reg, 1) if automatic else float(settings.learning_rate)
        while (learned := _descend(entries, settings, rate)) is None:
            if not automatic:
                raise ValueError(
                    f"BPR diverged: learning_rate={settings.learning_rate} is too high for this "
                    f'data and reg={settings.reg}. Lower it, or use "auto".'
                )
            rate /= 2
        factors, bias, losses = learned
        items = BPRRows(factors, bias, data.counts(ITEMS).astype(data.dtype))
        users = _solve_users(entries, items, reg, settings.n_threads)
        size = len(entries.values)
        attributes: dict[str, Any] = {"reg_": reg, "learning_rate_": rate, "n_entries_": size}
        attributes |= {"loss_curve_": losses, "n_iter_": len(losses)}
        mean = data.mean_weight()
        predictor = BPRPredictor(
            rows=(users, items), reg=reg, n_entries=size, mean_weight=mean, attributes=attributes
        )
        return predictor.with_shrinkage(data, settings.user_shrinkage)


def _descend(
    entries: Entries, settings: Settings, first_rate: float
) -> tuple[np.ndarray, ...] | None:
    """The items' factors and biases and each epoch's loss, or None on divergence."""
    k, dtype, n_threads = settings.n_components, entries.values.dtype, settings.n_threads
    random = np.random.default_rng(settings.seed)
    users, items = (dense.aligned(n, k, dtype) for n in entries.shape)
    for factors in (users, items):
        dense.fill_at_random(factors, k, random, 0.3 / np.sqrt(k), n_threads)
    bias, triples = np.zeros(len(items), dtype), np.empty((len(entries.values), 3), np.int32)
    losses = []
    for epoch, passes in zip(range(settings.max_iter), _epochs(entries, random), strict=False):
        rate, loss = first_rate * (1 - epoch / settings.max_iter), []
        for part in passes:
            drawn = triples[: len(part.indices)]
            rounds = bpr.draw_epoch(part.indptr, part.indices, len(items), random, drawn, n_threads)
            loss.append(
                bpr.descend(drawn, rounds, users, items, bias, rate, settings.reg, n_threads)
            )
        losses.append(np.mean(loss))
        if not losses[-1] < _DIVERGED or rate * settings.reg >= 1:
            return None
    return np.ascontiguousarray(items[:, :k]), bias, np.array(losses)


def _epochs(entries: Entries, random: np.random.Generator) -> Iterator[Iterable[Entries]]:
    """Each epoch's passes. With weights, a pass takes each entry with a chance in proportion."""
    while entries.weights is None:
        yield [entries]
    ends = np.cumsum(entries.weights / entries.weights.max(), dtype=float)
    n_passes = min(round(len(ends) / ends[-1]), _MOST_PASSES)
    while True:
        starts = random.random(n_passes)
        yield (entries.at(np.unique(ends.searchsorted(np.arange(s, ends[-1])))) for s in starts)


def _draws(entries: Entries) -> np.ndarray:
    """As many entries as each row has, each repeated in proportion to its weight."""
    places = np.arange(len(entries.indices))
    if entries.weights is None:
        return places
    rows, weights = entries.row_numbers(), entries.weights + np.float64(1e-100)
    shares = (
        weights * (entries.counts / np.maximum(sum_rows(entries.indptr, weights, 1), 1e-100))[rows]
    )
    return shares.cumsum().searchsorted(places + 0.5)


def _solve_users(entries: Entries, items: BPRRows, reg: float, n_threads: int) -> BPRRows:
    counts = entries.counts
    n_steps = (32 + counts // 2) * ((counts > 0) & (counts < len(items)))
    shares, fixed = np.ones((len(counts), 2)), (items.factors, items.bias, None)
    return _solve(entries, (n_steps, shares, fixed), reg, n_threads)


def _solve(entries: Entries, problem: tuple[Any, Any, Any], reg: float, n_threads: int) -> BPRRows:
    cells, draws = (entries.indptr, entries.indices), entries.indices[_draws(entries)]
    solved = bpr.fold_in(*cells, *problem, _FOLD_IN_RATE, reg, n_threads, draws)
    return BPRRows(*solved, entries.counts.astype(entries.values.dtype))
