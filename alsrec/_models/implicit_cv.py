"""ImplicitALS that tunes itself."""

import time
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._core import Dataset, Settings
from alsrec._core.trials import Trial
from alsrec._data.parameters import check_number
from alsrec._models.implicit import ImplicitALS
from alsrec._models.implicit_search import SEARCHED, Search
from alsrec._time.backtest import Backtest

_TESTED_ENTRIES = 500_000  # Users with about so many entries in all take part in the test.


@dataclass(eq=False, repr=False)
class ImplicitALSCV(ImplicitALS):
    """`ImplicitALS` that searches for its best settings on a validation part, and then refits.

    The search starts at the defaults of `ImplicitALS`, and moves one setting at a time for as long
    as NDCG@20 rises. Each fit shares the prepared data, and starts from the best one so far. The
    defaults stay unless the search beats them by more than chance.

    The validation part is drawn at random. In a `Recommender` with `time`, it is the latest tenth
    of the events. With fewer than 1,000 entries there is no search.

    Parameters
    ----------
    n_components, reg, alpha, damping : "auto", a number or a list of numbers, default="auto"
        "auto" is searched freely, a list gives the only candidates, and a number is fixed.
    time_budget : float, default=None
        Seconds for the whole fit. No candidate is started unless it and the refit look set to end
        within them. The defaults are always fitted, and the result depends on the machine's speed.
    validation_fraction : float, default=0.1
        The share of the tested users' entries that is held out, up to 0.5.
    verbose : bool, default=False
        Whether to show a progress bar.
    **others
        The other parameters and attributes of `ImplicitALS`.

    Attributes
    ----------
    best_params_ : dict
        The values chosen. `get_resolved_params` adds all else that a plain `ImplicitALS` needs.
    best_score_ : float
        Their NDCG@20 on the validation part, or NaN if there was no search.
    cv_results_ : dict of lists and arrays
        An entry for each candidate, in the order tried, to pass to ``pandas.DataFrame``:
        ``params``, ``param_<name>``, ``mean_test_score``, ``rank_test_score`` and
        ``mean_fit_time``, as in ``GridSearchCV``.

    Examples
    --------
    >>> from alsrec import ImplicitALSCV
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> model = ImplicitALSCV([8, 32], random_state=0).fit(plays)
    >>> sorted(model.best_params_)
    ['alpha', 'damping', 'n_components', 'reg']
    """

    _: KW_ONLY
    time_budget: float | None = None

    def check_parameters(self) -> None:
        self._plain().check_parameters()
        for name, candidates in self._lists().items():
            if not candidates:
                raise ValueError(f'{name} is an empty list. Give some candidates, or "auto".')
            for candidate in candidates:
                check_number(f"Each candidate for {name}", candidate, 0)
                self._plain().set_params(**{name: candidate}).check_parameters()
        if self.time_budget is not None:
            check_number("time_budget, if not None,", self.time_budget, 0, above=True)

    def resolve(self, data: Dataset) -> Settings:
        deadline = time.monotonic() + (self.time_budget or np.inf)
        model, candidates = self._plain(), self._lists()
        settings = model.resolve(data)
        search = Search(model, settings, candidates)
        if (trial := self._trial(data)) is not None:
            search.run(replace(trial, test=replace(trial.test, n=20)), deadline, self.verbose)
        return search.chosen().replace(results=search.results(), verbose=False)

    def get_resolved_params(self) -> dict[str, Any]:
        """The parameters of a plain `ImplicitALS` that repeats the refit."""
        resolved = super().get_resolved_params() | self.predictor_.attributes["best_params_"]
        return {name: resolved[name] for name in ImplicitALS().get_params()}

    def _trial(self, data: Dataset) -> Trial | None:
        if data.log is not None:
            backtest = Backtest.of(data.log, data.seen, data.feedback, data.features)
            if backtest is not None:
                return backtest.trial()
        return Trial.of(data, _TESTED_ENTRIES, self.validation_fraction)

    def _lists(self) -> dict[str, list[Any]]:
        given = {name: getattr(self, name) for name in SEARCHED}
        return {name: list(values) for name, values in given.items() if np.ndim(values)}

    def _plain(self) -> ImplicitALS:
        """The model whose defaults the search starts from. It has "auto" for each list."""
        parameters = {name: getattr(self, name) for name in ImplicitALS().get_params()}
        if "reg" in self._lists() and self.reg_scaling == "auto":
            parameters["reg_scaling"] = "none"
        parameters.update(dict.fromkeys(self._lists(), "auto"))
        return ImplicitALS(**parameters)

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        return super()._attributes(settings, predictor) | settings.results
