"""What ExplicitALS and ImplicitALS share: the start, the sweeps and stopping."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_array

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.alternation import Alternation, Penalty, make_sides
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._core import Dataset, FactorModel, Query, Ranker, Rows, Settings, Validation, measures
from alsrec._core.trials import Trial
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.rows import RowSet
from alsrec._kernels.threads import serial_blas

_QUIET_TRIAL: dict[str, Any] = {"early_stopping": False, "verbose": False, "init": "random"}
_LEAST_GAIN = 1e-4  # A smaller share of the validation score is no improvement.


@dataclass(eq=False, repr=False, kw_only=True)
class BaseALS(FactorModel):
    """A model fitted by alternating least squares. A subclass implements the first four methods."""

    predictor_class: ClassVar[type[ALSPredictor]]
    takes_features = True

    reg: float | str = "auto"
    nonnegative: bool = False
    solver: str = "auto"
    max_iter: int
    #: It may be "auto" where that is the default.
    tol: Any
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 3
    init: Any = "random"
    warm_start: bool = False
    item_features: Any = None
    verbose: bool = False
    random_state: Any = None

    def _weighing(self, settings: Settings) -> Any:
        """How entries become weighted squares."""
        raise NotImplementedError

    def _objective(self, settings: Settings) -> Objective:
        raise NotImplementedError

    def _penalty(self, sides: Sides, objective: Objective, settings: Settings) -> Penalty:
        raise NotImplementedError

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        """The fitted attributes that are this model's own."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("reg", self.reg, 0, auto=True)
        check_option("nonnegative", self.nonnegative, False, True)
        check_option("solver", self.solver, "auto", "cg", "cholesky")
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("tol", self.tol, 0, auto=getattr(type(self), "tol", 0) == "auto")
        check_option("early_stopping", self.early_stopping, False, True)
        check_number("validation_fraction", self.validation_fraction, 0, 0.5, above=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        check_option("warm_start", self.warm_start, False, True)
        if isinstance(self.init, str):
            check_option("init", self.init, "random")

    def resolve(self, data: Dataset) -> Settings:
        settings = super().resolve(data)
        needs_exact = settings.n_components <= 4 or self.reg == 0
        solver = ("cholesky" if needs_exact else "cg") if self.solver == "auto" else self.solver
        seed = int(np.random.default_rng(settings.seed).integers(2**31))
        return settings.replace(solver=solver, seed=seed, features_guide=True)

    def get_resolved_params(self) -> dict[str, Any]:
        is_learned = self.predictor_.objective.noise > 0
        return super().get_resolved_params() | ({"reg": "auto"} if is_learned else {})

    def quick(self, settings: Settings) -> Settings:
        k, n_sweeps = min(settings.n_components, 32), min(self.max_iter, 3)
        return settings.replace(n_components=k, max_iter=n_sweeps, **_QUIET_TRIAL)

    def _with_trials(self, data: Dataset, settings: Settings) -> Settings:
        """End `resolve`: side features guide the rows unless a trial shows that to do harm."""
        if all(features is None for features in data.features):
            return settings
        if not settings.reg:
            raise ValueError("Side features act through the penalty, so they need reg > 0.")
        if (trial := Trial.of(data)) is None:
            return settings
        scores, k = [], min(settings.n_components, 128)
        settings_of_trial = settings.replace(**_QUIET_TRIAL, n_components=k, user_shrinkage=0)
        for guide in (True, False):
            quick = settings_of_trial.replace(features_guide=guide)
            scores.append(trial.score(self.learn(trial.known, quick), settings.n_threads))
        # Guiding also ranks new items better, which the trial does not see, so it wins a tie.
        margin = 0 if data.feedback.is_predicted else 0.01 * scores[1]
        return settings.replace(features_guide=scores[0] >= scores[1] - margin)

    @serial_blas  # The kernels have the threads, and idle BLAS threads would spin against them.
    def learn(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        attributes = settings.as_attributes("solver")
        if settings.early_stopping:
            # An earlier fit has seen what the trial holds out, so both start afresh.
            scores = attributes["validation_scores_"] = self._validation_scores(data, settings)
            settings, start = settings.replace(max_iter=int(scores.argmax()) + 1, tol=0), None
        alternation = self._start(data, settings, start)
        for _ in self._sweeps(alternation, settings):
            if alternation.has_converged(settings.tol):
                break
        if start is not None:
            alternation = self._no_worse_than_cold(alternation, data, settings)
        item_gram = alternation.finish()
        if start is not None:  # So that vectors which were handed out before still work.
            alternation.penalty.align(start.rows[ITEMS])
            item_gram = None
        if not settings.features_guide:
            alternation.add_features(data.features, settings.seed, guide_rows=False)
        predictor = self._snapshot(alternation, settings, item_gram)
        attributes |= {
            "loss_curve_": np.array(alternation.losses),
            "n_iter_": len(alternation.losses),
        }
        for side, name in enumerate(SIDE_NAMES):
            if data.features[side] is not None:
                attributes[f"{name}_feature_trust_"] = predictor.feature_trust(side)
                attributes["features_guide_"] = settings.features_guide
        predictor.attributes = attributes | self._attributes(settings, predictor)
        return predictor

    @serial_blas
    def sketch(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        """Just `max_iter` sweeps, with no features and no closing solve, to compare settings."""
        alternation = self._start(data, settings.replace(features_guide=False), start)
        for _ in range(settings.max_iter):
            alternation.sweep()
        return self._snapshot(alternation, settings)

    def _no_worse_than_cold(
        self, warm: Alternation, data: Dataset, settings: Settings
    ) -> Alternation:
        """Follow a cold start for as long as it may end lower: a warm one can be stuck."""
        cold, margin = self._start(data, settings, None), 3 * np.clip(settings.tol, 1e-4, 2e-3)
        for _ in range(settings.max_iter):
            cold.sweep()
            if cold.has_converged(settings.tol) or cold.lead(warm.losses[-1]) < margin:
                break
        return cold if cold.penalty.improvement(warm.losses[-1], cold.losses[-1]) > margin else warm

    def _terms(self, data: Dataset, settings: Settings) -> tuple[RowSet, RowSet]:
        return data.weigh(self._weighing(settings), settings.n_threads)

    def _start(self, data: Dataset, settings: Settings, start: Any) -> Alternation:
        objective = replace(self._objective(settings), nonnegative=bool(settings.nonnegative))
        make = getattr(data, "make_sides", make_sides)  # A cluster may keep the users' side.
        sides, objective = make(self._terms(data, settings), objective, data.dtype, settings)
        penalty = self._penalty(sides, objective, settings)
        random = np.random.default_rng(settings.seed)
        alternation = Alternation(penalty, settings.solver == "cg")
        if settings.features_guide:
            alternation.add_features(data.features, settings.seed, guide_rows=True)
        shape = data.shape[ITEMS], settings.n_components
        if start is not None:
            before = start.n_users, *start.rows[ITEMS].factors.shape
            if before != (now := (len(sides[USERS].counts), *shape)):
                raise ValueError(
                    f"warm_start needs the same model and n_components, and the last fit's (users, "
                    f"items, n_components), {before}, but got {now}. Set warm_start=False, or "
                    "use Recommender to carry factors over by id."
                )
            alternation.resume(start, random)
        elif isinstance(settings.init, str):
            penalty.start_at_random(random)
        else:
            factors = check_array(settings.init, dtype=data.dtype, input_name="init")
            if factors.shape != shape:
                raise ValueError(
                    f"init has shape {factors.shape}, but needs (n_items, n_components) = {shape}."
                )
            sides[ITEMS].start_at(Rows(factors, np.zeros(len(factors))), with_bias=False)
        for side in sides if objective.nonnegative else ():
            np.abs(side.rows.factors, out=side.rows.factors)
        return alternation

    def _sweeps(self, alternation: Alternation, settings: Settings) -> Iterator[float]:
        if not settings.verbose:
            yield from (alternation.sweep() for _ in range(settings.max_iter))
            return
        from tqdm.auto import tqdm  # Slow to import, and rarely wanted.

        with tqdm(total=settings.max_iter, desc=type(self).__name__, unit="sweep") as bar:
            for _ in range(settings.max_iter):
                loss = alternation.sweep()
                bar.set_postfix(loss=f"{loss:.6g}", refresh=False)
                bar.update()
                yield loss

    def _snapshot(
        self, alternation: Alternation, settings: Settings, item_gram: np.ndarray | None = None
    ) -> ALSPredictor:
        (users, items), objective = alternation.sides, alternation.penalty.objective
        grams = users.gram(), items.gram() if item_gram is None else item_gram
        user, item = users.result(objective), items.result(objective)
        typical: Any = None
        if objective.noise:
            typical = objective.feasible(users.usual_row()), objective.feasible(items.usual_row())
        return self.predictor_class(
            rows=(objective.feasible(user[0]), objective.feasible(item[0])),
            grams=grams,
            typical=typical,
            priors=(user[1], item[1]),
            objective=objective,
            iterative=alternation.iterative,
            weighing=self._weighing(settings),
        )

    def _validation_scores(self, data: Dataset, settings: Settings) -> np.ndarray:
        """The held-out score after each sweep of a trial fit, until it stops improving."""
        users = Query(data.entries, np.arange(data.shape[USERS]))
        test = Validation.hold_out(data.feedback, users, self.validation_fraction, settings.seed)
        if not test.everyone.history.values.size:
            raise ValueError("X has too few entries for early_stopping.")
        known = Dataset(test.everyone.history, data.feedback, data.features)
        alternation, scores = self._start(known, settings, None), []
        for _ in self._sweeps(alternation, settings):
            ranker = Ranker(self._snapshot(alternation, settings), settings.n_threads)
            scores.append(measures.score(ranker, test))
            before, since = np.split(scores, [max(len(scores) - settings.n_iter_no_change, 0)])
            if before.size and since.max() <= before.max() + _LEAST_GAIN * abs(before.max()):
                break
        return np.array(scores)
