"""Several models, whose scores are put on one scale and added."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from alsrec._core import BaseModel, Dataset, Settings
from alsrec._data.feedback import Counts, Feedback
from alsrec._data.parameters import check_number
from alsrec._models.blend_predictor import BlendPredictor
from alsrec._models.blend_weights import best_weights, hide_some


@dataclass(eq=False, repr=False)
class Blend(BaseModel):
    """Add up the scores of several models, with weights that are learned on held-out entries.

    For models of counts, each member's scores for a user are divided by their spread over all
    items, and the weights are those that rank best. For models of ratings, a prediction is the
    weighted mean of the members', with the least squared error. One exact search serves the sum.

    Parameters
    ----------
    estimators : list of (str, model)
        Names and unfitted alsrec models, all of counts or all of ratings. As in scikit-learn's
        ``VotingRegressor``, ``set_params`` takes ``name`` to replace one, ``name="drop"`` to leave
        it out, and ``name__parameter``.
    weights : "auto" or array-like of shape (n_estimators,), default="auto"
        Non-negative numbers, of which only the proportions matter. "auto" fits each member a second
        time, with some entries hidden: the latest, if there are times. Too few entries to
        judge by leave the weights equal.
    n_threads : int, default=None
        For the search, and for each member that has None.
    random_state : int or RandomState, default=None
        Seeds each member that has None.

    Attributes
    ----------
    named_estimators_ : Bunch
        The fitted members, by name.
    estimators_ : list
        The same, in order.
    weights_ : ndarray of shape (n_estimators,)
        They add up to 1, with 0 for a member that was dropped. Pass them as `weights` to halve the
        time of a later fit.
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> from alsrec import EASE, Blend, ImplicitALS
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> blend = Blend([("als", ImplicitALS(16)), ("ease", EASE())], random_state=0).fit(plays)
    >>> items, scores = blend.recommend(plays[:2], n=5)
    >>> blend.named_estimators_.als.item_factors_.shape
    (300, 16)
    """

    predictor_class = BlendPredictor

    estimators: Any
    _: KW_ONLY
    weights: Any = "auto"
    random_state: Any = None

    def _named(self) -> dict[str, Any]:
        """Empty while `estimators` is malformed, which only a fit may complain of."""
        is_list = isinstance(self.estimators, list | tuple)
        return dict(self.estimators) if is_list and all(map(_is_named, self.estimators)) else {}

    def _members(self) -> dict[str, BaseModel]:
        return {name: m for name, m in self._named().items() if isinstance(m, BaseModel)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, each member by its name and as ``name__parameter``."""
        parameters = super().get_params(deep=False)
        if not deep:
            return parameters
        for name, model in self._members().items():
            parameters |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return self._named() | parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set any of what `get_params` gives."""
        self.estimators = parameters.pop("estimators", self.estimators)
        if self._named().keys() & parameters:
            self.estimators = [(name, parameters.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**parameters)

    @property
    def takes_features(self) -> bool:  # type: ignore[override]
        return any(model.takes_features for model in self._members().values())

    @property
    def reads_order(self) -> bool:  # type: ignore[override]
        return any(model.reads_order for model in self._members().values())

    @property
    def feedback(self) -> Feedback:
        """That of a member which heeds the size of a count, if any does."""
        kinds = [model.feedback for model in self._members().values()]
        return max(kinds, key=lambda kind: getattr(kind, "heeds_size", True), default=Counts())

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members, by name."""
        return Bunch(**dict(self.predictor_.members))

    @property
    def estimators_(self) -> list[BaseModel]:
        """The fitted members."""
        return [model for _, model in self.predictor_.members]

    def check_parameters(self) -> None:
        super().check_parameters()
        named, members = self._named(), self._members()
        if not named:
            raise ValueError(
                'estimators must be a list of (name, model), such as [("als", ImplicitALS()), '
                f'("ease", EASE())], but is {self.estimators!r}.'
            )
        reserved = self.get_params(deep=False)
        if len(named) < len(self.estimators) or any("__" in n or n in reserved for n in named):
            raise ValueError(
                f'The names in estimators must differ, have no "__" and be none of {[*reserved]}, '
                f"but are {[name for name, _ in self.estimators]}."
            )
        for name, model in named.items():
            _check_member(name, model)
        if not members:
            raise ValueError('Every one of the estimators is "drop". Keep at least one.')
        _check_feedback(members)
        self._fixed_weights()

    def _fixed_weights(self) -> np.ndarray | None:
        """Those of the members that are not dropped."""
        if isinstance(self.weights, str) and self.weights == "auto":
            return None
        named, members = self._named(), self._members()
        if np.shape(self.weights) != (len(named),):
            raise ValueError(
                f'weights must be "auto" or a number for each of the {len(named)} estimators, but '
                f"is {self.weights!r}."
            )
        for weight in self.weights:
            check_number("Each of weights", weight, 0)
        weights = np.array(self.weights, float)[[name in members for name in named]]
        if not weights.any():
            raise ValueError("Every member's weight is zero. Make at least one positive.")
        return weights

    def resolve(self, data: Dataset) -> Settings:
        settings, members = super().resolve(data), dict[str, tuple[BaseModel, Settings]]()
        for number, (name, model) in enumerate(self._members().items()):
            model, shared = clone(model), {"n_threads": self.n_threads}
            shared["random_state"] = settings.seed + number
            model.set_params(**{k: v for k, v in shared.items() if getattr(model, k, 0) is None})
            members[name] = model, model.settle(_for_member(model, data))
        weights = self._fixed_weights()
        if weights is None and len(members) > 1 and (trial := hide_some(data)):
            parts = [m.learn(_for_member(m, trial.known), own) for m, own in members.values()]
            weights = best_weights(parts, trial.test, settings.n_threads)
        weights = np.ones(len(members)) if weights is None else weights
        return settings.replace(members=members, weights=weights / weights.sum())

    def quick(self, settings: Settings) -> Settings:
        members = {
            name: (model, model.quick(own)) for name, (model, own) in settings.members.items()
        }
        return settings.replace(members=members)

    def learn(self, data: Dataset, settings: Settings, start: None = None) -> BlendPredictor:
        # A backtest turns off what only the final fit needs, and that goes for the members too.
        changes = {k: v for k, v in vars(settings).items() if k in ("verbose", "early_stopping")}
        members = {
            name: copy.copy(model).set_predictor(
                model.learn(_for_member(model, data), own.replace(**changes))
            )
            for name, (model, own) in settings.members.items()
        }
        parts = [model.predictor_ for model in members.values()]
        standardise = not data.feedback.is_predicted
        blend = BlendPredictor.of(parts, settings.weights, standardise, members=[*members.items()])
        weights = dict(zip(members, settings.weights, strict=True))
        blend.attributes["weights_"] = np.array([weights.get(name, 0) for name in self._named()])
        if data.feedback.is_predicted:
            blend.attributes["rating_range_"] = parts[0].attributes["rating_range_"]
        return blend


def _is_named(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def _check_member(name: str, model: Any) -> None:
    if isinstance(model, str) and model == "drop":
        return
    if not isinstance(model, BaseModel):
        raise TypeError(
            f'{name} must be an alsrec model, such as EASE(), or "drop", but is {model!r}. For a '
            "table of ids, put the Blend in a Recommender."
        )
    try:
        model.check_parameters()
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    if getattr(model, "warm_start", False):
        raise ValueError(f"A Blend fits its members afresh. Set {name}__warm_start=False.")
    if getattr(model, "item_features", None) is not None:
        raise ValueError(
            f"{name} has item_features of its own. Pass them to all members at once, as "
            "Recommender(Blend(...), item_features=(ids, features))."
        )


def _check_feedback(members: dict[str, BaseModel]) -> None:
    """X is read once, so the members must agree on what its values mean."""
    (first, kind), *others = ((name, model.feedback) for name, model in members.items())
    for name, other in others:
        if other.is_predicted != kind.is_predicted:
            ratings, counts = (name, first) if other.is_predicted else (first, name)
            raise ValueError(
                f"{ratings} is a model of ratings and {counts} is one of counts, so they read X "
                "differently. Blend models of one kind."
            )
        for parameter in ("allow_negative", "missing_values"):
            ours, theirs = (getattr(each, parameter, None) for each in (kind, other))
            if ours != theirs and str(ours) != str(theirs):  # NaN is not equal to itself.
                raise ValueError(
                    f"{first} has {parameter}={ours!r} and {name} has {theirs!r}, so they read X "
                    "differently. Blend models that agree on it."
                )


def _for_member(model: BaseModel, data: Dataset) -> Dataset:
    """Side features go only to the members that take them."""
    if model.takes_features:
        return data
    plain = copy.copy(data)
    plain.features = None, None
    return plain
