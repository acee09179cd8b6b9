"""The candidates of a parameter search, read from its ``cv_results_``."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted


@dataclass
class Candidates:
    """Each array and list has an entry for each time that a candidate was scored."""

    scores: np.ndarray
    score_name: str
    #: The values of each parameter, as numbers or else as text.
    parameters: dict[str, list[Any]]
    #: From 0. Only a halving search has more than one, each with more of its `resource`.
    rounds: np.ndarray
    resource: str | None

    @classmethod
    def of(cls, search: Any, score: str | None) -> Self:
        if not hasattr(search, "cv_results_"):
            check_is_fitted(search)
            raise TypeError(f"A {type(search).__name__} is not a search: it has no cv_results_.")
        results = search.cv_results_
        scorers = [key[len("mean_test_") :] for key in results if key.startswith("mean_test_")]
        score = score or (scorers[0] if len(scorers) == 1 else getattr(search, "refit", None))
        if score not in scorers:
            raise ValueError(f"score must be one of {scorers}, but is {score!r}.")
        names = sorted({name for candidate in results["params"] for name in candidate})
        if not names:
            raise ValueError("This search has no parameters, so there is nothing to draw.")
        parameters = {
            name: [_plain(candidate.get(name, "not set")) for candidate in results["params"]]
            for name in names
        }
        scores, resource = np.asarray(results[f"mean_test_{score}"], float), None
        if "n_resources" in results:
            parameters[resource := search.resource] = list(results["n_resources"])
        rounds = np.asarray(results.get("iter", np.zeros(len(scores), int)))
        return cls(scores, f"Mean test {score}", parameters, rounds, resource)

    def varied(self) -> list[str]:
        """The parameters that took several values, apart from the resource."""
        names = [name for name in self.parameters if name != self.resource]
        return [name for name in names if len(set(self.parameters[name])) > 1] or names[:1]

    def matching(self, name: str) -> list[str]:
        """The parameters that have this name, with or without a prefix."""
        if name in self.parameters:
            return [name]
        return [key for key in self.parameters if key.endswith(f"__{name}")]

    def full_name(self, name: str) -> str:
        if len(keys := self.matching(name)) != 1:
            searched = list(self.parameters)
            raise ValueError(f"{name!r} must name one of the searched parameters: {searched}.")
        return keys[0]

    def short_name(self, key: str) -> str:
        name = key.rpartition("__")[2]
        return name if self.matching(name) == [key] else key

    def fill_grid(self, names: list[str]) -> bool:
        """Whether every combination of these parameters' values was tried."""
        columns = [self.parameters[name] for name in names]
        return len(set(zip(*columns, strict=True))) == math.prod(map(len, map(set, columns)))

    def best(self) -> int | None:
        """The place of the highest score of the last round, unless all its fits failed."""
        places = np.flatnonzero((self.rounds == self.rounds.max()) & ~np.isnan(self.scores))
        return int(places[self.scores[places].argmax()]) if len(places) else None


def _plain(value: Any) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    return value if is_number else str(value)


def numbered(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct values, numbers first, and the place of each of `values` among them."""
    distinct = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    places = {value: place for place, value in enumerate(distinct)}
    return distinct, np.array([places[value] for value in values])


def as_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
