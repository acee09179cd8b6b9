"""Pairwise ranking from clicks, plays and purchases."""

from typing import Any

import numpy as np
from scipy.special import expit

from alsrec._als.side import USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_number
from alsrec._kernels import bpr, dense
from alsrec._models.base import FactorModel
from alsrec._models.plain import refuse_features, refuse_weights, side_of

_FIRST_RATE = 0.2
_DIVERGED = 1.5  # A mean loss. Guessing costs ln 2.
_FOLD_IN_RATE = 3.0
# A logistic loss pulls harder than the pairwise one that it stands in for, so its penalty must too.
# At this multiple, items folded in have about the norms of trained ones.
_ITEM_PENALTY = 5.0


class BPR(FactorModel):
    """Rank each user's seen items above the unseen ones (Rendle et al. 2009).

    Stochastic gradient descent maximises the sum of ``ln sigmoid(score of a seen item - score of an
    unseen one)``, less an L2 penalty. Only whether a count is positive matters, not its size. The
    model takes neither entry weights nor side features.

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
    learning_rate_, reg_ : float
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

    _takes_ratings = False

    def __init__(
        self,
        n_components: int = 128,
        *,
        learning_rate: float | str = "auto",
        reg: float = 0.01,
        max_iter: int = 200,
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.reg = reg
        self.max_iter = max_iter
        self.n_threads = n_threads
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("learning_rate", self.learning_rate, 0, above=True, auto=True)
        check_number("reg", self.reg, 0)
        check_number("max_iter", self.max_iter, 1, whole=True)

    def _learn(self, entries: Entries, features: Any, start: Any) -> tuple[Side, Side]:
        refuse_features(self, features)
        refuse_weights(self, entries)
        self.reg_, self.n_entries_ = float(self.reg), len(entries.indices)
        automatic = self.learning_rate == "auto"
        rate = _FIRST_RATE / max(self.reg_, 1) if automatic else float(self.learning_rate)
        while (learned := self._descend(entries, rate)) is None:
            if not automatic:
                raise ValueError(
                    f"BPR diverged: learning_rate={self.learning_rate} is too high for this data "
                    f'and reg={self.reg}. Lower it, or use "auto".'
                )
            rate /= 2
        self.learning_rate_, (factors, bias) = rate, learned
        seen = np.bincount(entries.indices, minlength=entries.n_columns) > 0
        items = Rows(factors, bias, seen.astype(bias.dtype))
        return side_of(self._solve(USERS, entries, items)), side_of(items)

    def _descend(self, entries: Entries, first_rate: float) -> tuple[np.ndarray, ...] | None:
        """Run the epochs, and return the items' factors and biases, or None on divergence."""
        k, dtype, n_threads = self.n_components, entries.values.dtype, self._n_threads
        random = self._generator()
        users, items = (dense.aligned(n, k, dtype) for n in entries.shape)
        for factors in (users, items):
            dense.fill_at_random(factors[:, :k], random, 0.3 / np.sqrt(k))
        bias, triples = np.zeros(len(items), dtype), np.empty((self.n_entries_, 3), np.int32)
        losses = []
        for epoch in range(self.max_iter):
            rate = first_rate * (1 - epoch / self.max_iter)
            rounds = bpr.draw_epoch(
                entries.indptr, entries.indices, len(items), random, triples, n_threads
            )
            loss = bpr.descend(triples, rounds, users, items, bias, rate, self.reg_, n_threads)
            if not loss < _DIVERGED or rate * self.reg_ >= 1:
                return None
            losses.append(loss)
        self.loss_curve_, self.n_iter_ = np.array(losses), len(losses)
        return np.ascontiguousarray(items[:, :k]), bias

    def _fold_in(self, side: int, entries: Entries, means: np.ndarray | None = None) -> Rows:
        refuse_weights(self, entries)
        return self._solve(side, entries, self._sides[1 - side].rows)

    def _solve(self, side: int, entries: Entries, fixed: Rows) -> Rows:
        """A user's weight is the number of entries, which is how often that user draws an item."""
        counts, n_fixed = entries.counts, len(fixed)
        if side == USERS:
            rankable = (counts > 0) & (counts < n_fixed)
            n_steps, shares = (32 + counts // 2) * rankable, np.ones((len(counts), 2))
            weight, draws, reg = counts, None, self.reg_
        else:
            n_steps = 64 + counts // 2
            shares = np.column_stack([counts, (n_fixed - counts) / self.n_features_in_])
            shares /= (counts + shares[:, 1] * self.n_entries_ / n_fixed)[:, None]
            weight, draws, reg = counts > 0, fixed.weight, _ITEM_PENALTY * self.reg_
        factors, bias = bpr.fold_in(
            entries.indptr,
            entries.indices,
            n_steps,
            shares,
            (fixed.factors, fixed.bias, draws),
            _FOLD_IN_RATE,
            reg,
            self._n_threads,
        )
        return Rows(factors, bias, weight.astype(bias.dtype))

    def _contributions(self, entries: Entries, item: int) -> np.ndarray:
        """Near its optimum the user's loss is a least-squares problem, whose answer is a sum."""
        factors, bias, seen = self.item_factors_, self.item_bias_, entries.indices
        unseen = np.delete(np.arange(len(bias)), seen)
        unseen = unseen[:: len(unseen) * max(len(seen), 256) // 2**22 + 1]
        user = self._fold_in(USERS, entries).factors[0].astype(float)
        liked, other = factors[seen].astype(float), factors[unseen].astype(float)

        def leads(direction: np.ndarray) -> np.ndarray:
            return np.subtract.outer(liked @ direction, other @ direction)

        errors = expit(-leads(user) - np.subtract.outer(bias[seen], bias[unseen]))
        weights = errors * (1 - errors)
        cross = liked.T @ weights @ other
        hessian = (liked.T * weights.sum(1)) @ liked + (other.T * weights.sum(0)) @ other
        hessian += self.reg_ * weights.size * np.eye(len(user)) - cross - cross.T
        reach = leads(np.linalg.lstsq(hessian, factors[item])[0])
        return np.sum((weights * leads(user) + errors) * reach, axis=1)
