"""How much signal a matrix holds, read off a path of small fits with some entries hidden.

The penalty removes every component that is weaker than it, so it should lie where taste ends and
chance begins. A model of 32 factors finds about the same place as one of hundreds.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._core import Settings
from alsrec._core.trials import Trial
from alsrec._data.entries import ITEMS, USERS

if TYPE_CHECKING:
    from alsrec._models.implicit import ImplicitALS

_STEP = 2**0.5  # From one penalty on the path to the next.
SHRINKAGES = (0.2, 1.0, 5.0, 25.0)
#: Too high a penalty does harm quickly, and too low a one slowly.
_STEPS_UP, _STEPS_DOWN = range(1, 11), range(-2, -5, -2)
_AS_GOOD = 0.985  # A score within this share of the best cannot be told from it.
_TIED = 0.999
_LAG = 0.75  # Two sweeps leave a fit about so many steps behind its penalty.
_COLLAPSED = 0.12  # With this share left of the middle component, little but popularity remains.


class _Fit(NamedTuple):
    predictor: ALSPredictor
    score: float
    #: Each component's part in the scores, largest first.
    strengths: np.ndarray


class SignalPath:
    """Fits under penalties about that of `settings`, each started from its neighbour."""

    def __init__(self, model: "ImplicitALS", trial: Trial, settings: Settings) -> None:
        self._model, self._trial, self._settings = model, trial, model.quick(settings)
        self._fits = {0: self._fit(0, None)}
        self._walk(_STEPS_UP)
        if self._good_steps() == [0]:
            self._walk(_STEPS_DOWN)
        self._best = max(self._fits.values(), key=lambda fit: fit.score)

    def reg(self) -> float:
        """The middle of the penalties that did about as well as any."""
        steps = self._good_steps()
        return self._settings.reg * _STEP ** ((min(steps) + max(steps)) / 2 - _LAG)

    def most_components(self) -> float:
        """Twice as many as would outlast the penalty, if each doubling lost as much as the last.

        Real spectra flatten, so later doublings lose less.
        """
        strengths = self._best.strengths
        last, middle = strengths[-1], strengths[len(strengths) // 2 - 1]
        doublings = last / (middle - last) if middle > 1.05 * last else 20
        return 2 * len(strengths) * 2.0**doublings

    def shrinkage(self) -> float:
        """The `user_shrinkage` at which the best fit stops improving.

        Long histories cannot tell the small ones apart. The smallest then wins, which keeps a
        visitor's list personal.
        """
        predictor, best, place = self._best.predictor, self._best.score, SHRINKAGES.index(1)
        if (shrinkage := predictor.shrinkage) is None:
            return SHRINKAGES[place]
        for others in (range(place + 1, len(SHRINKAGES)), range(place - 1, -1, -1)):
            for other in others:
                predictor.shrinkage = replace(shrinkage, strength=SHRINKAGES[other])
                score = self._trial.score(predictor, self._settings.n_threads)
                if score <= (_TIED if other < place else 1) * best:
                    break
                best, place = score, other
            if SHRINKAGES[place] != 1:
                break
        return SHRINKAGES[place]

    def _fit(self, step: int, start: ALSPredictor | None) -> _Fit:
        reg, n_sweeps = self._settings.reg * _STEP**step, 3 if start is None else 2
        settings = self._settings.replace(reg=reg, max_iter=n_sweeps, user_shrinkage=1)
        predictor = self._model.sketch(self._trial.known, settings, start)
        squares = predictor.grams[USERS].diagonal() * predictor.grams[ITEMS].diagonal()
        score = self._trial.score(predictor, settings.n_threads)
        return _Fit(predictor, score, np.sqrt(np.sort(squares)[::-1]))

    def _walk(self, steps: range) -> None:
        """Go on until the scores fall, or the model has collapsed."""
        first, middle = self._fits[0], len(self._fits[0].strengths) // 2
        for step in steps:
            fit = self._fits[step] = self._fit(step, self._fits[step - steps.step].predictor)
            has_collapsed = fit.strengths[middle] <= _COLLAPSED * first.strengths[middle]
            if has_collapsed or step not in self._good_steps():
                return

    def _good_steps(self) -> list[int]:
        best = max(fit.score for fit in self._fits.values())
        return [step for step, fit in self._fits.items() if fit.score >= _AS_GOOD * best]
