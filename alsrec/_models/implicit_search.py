"""The search of ``ImplicitALSCV``: one setting at a time, each fit started from the best so far."""

import time
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from alsrec._als.als_predictor import ALSPredictor
from alsrec._core import Settings
from alsrec._core.estimate import Estimate
from alsrec._core.trials import Trial
from alsrec._models.implicit import ImplicitALS

SEARCHED = "reg", "alpha", "damping", "n_components"
#: A cold fit must settle, or its neighbours would differ from it by their extra sweeps.
_COLD_SWEEPS, _WARM_SWEEPS = 4, 2
_REFIT_COST = 1  # The refit takes about so many times as long as a candidate's cold start.
#: The share by which a move must raise the score. More factors cost time for ever after.
_LEAST_GAIN, _LEAST_GAIN_OF_FACTORS = 0.002, 0.005
_MOST_COMPONENTS, _MOST_NUMBERS = 1024, 2**28
_ROWS_PER_COMPONENT = 8  # Of the smaller side. With fewer, more factors gain next to nothing.

#: A position in each list of candidates, in the order of SEARCHED.
Point = tuple[int, ...]


class _Result(NamedTuple):
    score: Estimate
    seconds: float


class Search:
    """Looks near `defaults`, at those settings of `model` that are "auto" and have no `lists`."""

    def __init__(self, model: ImplicitALS, defaults: Settings, lists: dict[str, list[Any]]) -> None:
        self._model, self._defaults = model, defaults
        #: A free penalty keeps its place among the singular values when alpha moves them.
        self._reg_follows = model.reg == "auto" and "reg" not in lists
        self._candidates = {name: sorted(lists.get(name) or self._near(name)) for name in SEARCHED}
        self._first = self._best = tuple(
            int(np.abs(np.subtract(candidates, getattr(defaults, name))).argmin())
            for name, candidates in self._candidates.items()
        )
        self._results: dict[Point, _Result] = {}
        self._predictor: ALSPredictor | None = None

    def run(self, trial: Trial, deadline: float, verbose: bool) -> None:
        """Tune the cheap settings, then the number of factors, and again if that changed."""
        from tqdm.auto import tqdm  # Slow to import, and rarely wanted.

        self._trial, self._deadline = trial, deadline
        with tqdm(desc="ImplicitALSCV", unit="fit", disable=not verbose) as self._bar:
            self._predictor = self._fit(self._best)
            while sum(self._climb(name) for name in SEARCHED[:-1]):
                continue
            if self._climb("n_components"):
                self._climb("reg"), self._climb("alpha")
        self._predictor = None
        gain = self._results[self._best].score - self._results[self._first].score
        if not gain.value > 2 * gain.standard_error:
            self._best = self._first

    def chosen(self) -> Settings:
        return self._settings(self._best)

    def results(self) -> dict[str, Any]:
        """The fitted attributes that tell of the search."""
        tried = [self._parameters(point) for point in self._results]
        scores = np.array([result.score.value for result in self._results.values()])
        table = {f"param_{name}": np.array([one[name] for one in tried]) for name in SEARCHED} | {
            "params": tried,
            "mean_test_score": scores,
            "rank_test_score": rankdata(-scores, "min").astype(int),
            "mean_fit_time": np.array([result.seconds for result in self._results.values()]),
        }
        best = self._results[self._best].score.value if self._results else np.nan
        parameters = self._parameters(self._best)
        return {"cv_results_": table, "best_params_": parameters, "best_score_": best}

    def _near(self, name: str) -> list[Any]:
        value, shape = getattr(self._defaults, name), self._defaults.shape
        is_given = name == "n_components" and not isinstance(self._model.init, str)
        if getattr(self._model, name) != "auto" or is_given:
            return [value]
        if name == "damping":
            return [value, *(other for other in (0.0, 0.15, 0.45, 0.6, 0.75) if other != value)]
        if name == "n_components":
            most = min(min(shape) // _ROWS_PER_COMPONENT, _MOST_NUMBERS // sum(shape))
            doubled = {min(value * 2**step, _MOST_COMPONENTS) for step in range(1, 6)}
            return [value, *(k for k in doubled if value < k <= most)]
        return [value * (1.3 if name == "reg" else 2) ** step for step in range(-12, 13)]

    def _parameters(self, point: Point) -> dict[str, Any]:
        found = {n: self._candidates[n][place] for n, place in zip(SEARCHED, point, strict=True)}
        found = {n: (int if n == "n_components" else float)(value) for n, value in found.items()}
        if self._reg_follows:
            moved, rule = self._defaults.replace(alpha=found["alpha"]), self._model.reg_by_rule
            found["reg"] *= rule(moved) / rule(self._defaults)
        return found

    def _settings(self, point: Point) -> Settings:
        return self._defaults.replace(**self._parameters(point))

    def _climb(self, name: str) -> bool:
        """Move one setting up or else down for as long as that helps. Return whether it moved."""
        axis, start = SEARCHED.index(name), self._best
        least = _LEAST_GAIN_OF_FACTORS if name == "n_components" else _LEAST_GAIN
        for step in (1, -1):
            while 0 <= (place := self._best[axis] + step) < len(self._candidates[name]):
                point = (*self._best[:axis], place, *self._best[axis + 1 :])
                if point in self._results or not self._has_time_for(point):
                    break
                predictor = self._fit(point)
                new, old = (self._results[at].score.value for at in (point, self._best))
                if new <= (1 + step * least if name == "n_components" else 1 + least) * old:
                    break
                self._best, self._predictor = point, predictor
        return self._best != start

    def _has_time_for(self, point: Point) -> bool:
        growth = (
            self._settings(point).n_components / self._settings(self._first).n_components
        ) ** 2
        seconds = (1 + _REFIT_COST) * growth * self._results[self._first].seconds
        return time.monotonic() + seconds < self._deadline

    def _fit(self, point: Point) -> ALSPredictor:
        began, settings = time.monotonic(), self._settings(point)
        start = self._predictor if point[-1] == self._best[-1] else None
        n_sweeps = min(settings.max_iter, _WARM_SWEEPS if start else _COLD_SWEEPS)
        predictor = self._model.sketch(
            self._trial.known, settings.replace(max_iter=n_sweeps), start
        )
        score = self._trial.estimate(predictor, settings.n_threads)
        self._results[point] = _Result(score, time.monotonic() - began)
        best = max(result.score.value for result in self._results.values())
        self._bar.set_postfix(ndcg=f"{best:.4f}", refresh=False)
        self._bar.update()
        return predictor
