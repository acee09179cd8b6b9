"""What ExplicitALS and ImplicitALS share: the start, the sweeps, stopping and fold-in."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_array

from alsrec._als.alternation import Alternation
from alsrec._als.fold_in import FoldIn
from alsrec._als.interactions import Interactions, LocalInteractions
from alsrec._als.objective import Objective
from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.features import Features
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.rows import Terms
from alsrec._models.base import FactorModel
from alsrec._models.scoring import held_out_score

Pair = tuple[Features | None, Features | None]


class ALSModel(FactorModel):
    """A model fitted by alternating least squares.

    A subclass says how entries become weighted squares (`_weigher`), what else the objective holds
    (`_objective`), and how to choose its "auto" values and begin (`_begin`).
    """

    solver: str
    max_iter: int
    tol: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    init: Any
    verbose: bool
    reg: Any

    def _weigher(self) -> Callable[[Entries], Terms]:
        """A function, small enough to send to another machine, from entries to terms."""
        raise NotImplementedError

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _begin(self, data: Interactions) -> tuple[Alternation, float]:
        """Set the fitted attributes that the two above need. Also return a factor's likely size."""
        raise NotImplementedError

    def _conclude(self, alternation: Alternation) -> None:
        """Set the fitted attributes that the sweeps have learned."""

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("reg", self.reg, 0, auto=True)
        check_option("solver", self.solver, "auto", "cg", "cholesky")
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("tol", self.tol, 0)
        check_option("early_stopping", self.early_stopping, False, True)
        check_number("validation_fraction", self.validation_fraction, 0, 0.5, above=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        check_option("warm_start", getattr(self, "warm_start", False), False, True)
        if isinstance(self.init, str):
            check_option("init", self.init, "random")

    def _learn(
        self, entries: Entries, features: Pair, start: tuple[Side, Side] | None
    ) -> tuple[Side, Side]:
        seed, max_iter, tol = self._seed(), self.max_iter, self.tol
        if self.early_stopping:
            self.validation_scores_ = self._validate(entries, features, start, seed)
            max_iter, tol = int(self.validation_scores_.argmax()) + 1, 0
        return self._alternate(LocalInteractions(entries), features, start, seed, max_iter, tol)

    def _seed(self) -> int:
        return int(self._generator().integers(2**31))

    def _started(
        self, data: Interactions, features: Pair, start: tuple[Side, Side] | None, seed: int
    ) -> Alternation:
        textbook = self.n_components <= 4 or self.reg == 0
        self.solver_ = ("cholesky" if textbook else "cg") if self.solver == "auto" else self.solver
        alternation, size = self._begin(data)
        for side, matrix in enumerate(features):
            if matrix is not None:
                alternation.add_features(side, matrix, seed)
        if start is not None:
            alternation.resume(start)
        elif isinstance(self.init, str):
            alternation.start_at_random(np.random.default_rng(seed), size)
        else:
            factors = check_array(self.init, dtype=data.dtype, input_name="init")
            if factors.shape != (data.shape[ITEMS], self.n_components):
                raise ValueError(
                    f"init has shape {factors.shape}, but needs (n_items, n_components) = "
                    f"{data.shape[ITEMS], self.n_components}."
                )
            zeros = np.zeros(len(factors), data.dtype)
            alternation.start_at(ITEMS, Rows(factors, zeros, zeros))
        return alternation

    def _alternate(
        self,
        data: Interactions,
        features: Pair,
        start: tuple[Side, Side] | None,
        seed: int,
        max_iter: int,
        tol: float,
    ) -> tuple[Side, Side]:
        """The whole fit, for data in memory or on a cluster."""
        alternation = self._started(data, features, start, seed)
        losses: list[float] = []
        for loss in self._sweeps(alternation, max_iter):
            losses.append(loss)
            if tol and len(losses) > 1 and alternation.improvement(*losses[-2:]) < tol:
                break
        sides, losses[-1] = alternation.finish()
        self.loss_curve_, self.n_iter_ = np.array(losses), len(losses)
        self._conclude(alternation)
        return sides

    def _sweeps(self, alternation: Alternation, max_iter: int) -> Iterator[float]:
        if not self.verbose:
            yield from (alternation.sweep() for _ in range(max_iter))
            return
        from tqdm.auto import tqdm  # Slow to import, and rarely wanted.

        with tqdm(total=max_iter, desc=type(self).__name__, unit="sweep") as bar:
            for _ in range(max_iter):
                loss = alternation.sweep()
                bar.set_postfix(loss=f"{loss:.6g}", refresh=False)
                bar.update()
                yield loss

    def _validate(
        self, entries: Entries, features: Pair, start: tuple[Side, Side] | None, seed: int
    ) -> np.ndarray:
        """The held-out score after each sweep of a trial fit, until it stops improving."""
        mask = entries.held_out(self.validation_fraction, salt=seed)
        known, held = entries.where(~mask), entries.where(mask)
        if not known.values.size:
            raise ValueError("X has too few entries for early_stopping.")
        alternation = self._started(LocalInteractions(known), features, start, seed)
        scores: list[float] = []
        for _ in self._sweeps(alternation, self.max_iter):
            model = copy.copy(self)
            model._sides = alternation.snapshot()
            users = model._sides[USERS].rows
            scores.append(held_out_score(model, users, known, held, self._takes_ratings))
            if len(scores) - 1 - np.argmax(scores) >= self.n_iter_no_change:
                break
        return np.array(scores)

    def _fold_in(self, side: int, entries: Entries, means: np.ndarray | None = None) -> Rows:
        return self._problem(side, entries, means).solve(self.solver_ == "cg")

    def _contributions(self, entries: Entries, item: int) -> np.ndarray:
        return self._problem(USERS, entries, None).contributions(self.item_factors_[item])

    def _problem(self, side: int, entries: Entries, means: np.ndarray | None) -> FoldIn:
        terms = self._weigher()(entries)
        return FoldIn(self._objective(), self._sides, side, terms, means, self._n_threads)
