"""A linear model of each item, given the others."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from alsrec._core import BaseModel, Dataset, Settings
from alsrec._core.trials import Trial
from alsrec._data.entries import ITEMS, USERS
from alsrec._data.parameters import check_memory, check_number, check_option
from alsrec._models.ease_predictor import EASEPredictor, Normalisation
from alsrec._models.ease_regressions import OVERLAP, strongest_links
from alsrec._models.popular import count_users

#: For each "auto", the value that a search starts from, and all that it may reach.
_CHOICES: dict[str, tuple[Any, Sequence[Any]]] = {
    "reg": (100.0, [100 * 2.0**power for power in range(-6, 11)]),
    "damping": (0.1, [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]),
    "sharpness": (1.0, [1.0, 1.25, 1.5, 2.0]),
    "popularity_weight": (0.003, [0.003, 0.03, 0.1, 0.3, 1.0]),
    "use_counts": (False, [False, True]),
}
_NEEDED_GAIN = 1.002  # A smaller one is chance, or not worth another fit.
_LARGEST_BLOCK = 32_768  # LAPACK counts a matrix's cells in 32 bits.


@dataclass(eq=False, repr=False)
class EASE(BaseModel):
    """Predict each item from the others by ridge regression (Steck 2019).

    A user's score for an item is the sum of the weights that the items of their history have in
    that item's regression. Unlike a similarity, a weight allows for what the other items already
    say, and may be negative. In the regressions a user weighs ``1 / sqrt(number of items)``.

    A catalogue of up to `block_size` items is solved exactly. In a larger one, each item is
    regressed on a block of related items, so memory grows only in proportion to the catalogue.

    Each "auto" is chosen by quick fits with some entries hidden.

    Parameters
    ----------
    n_neighbors : int, default=400
        How many of its weights an item keeps: the largest, of either sign. Each takes 8 bytes.
    reg : float or "auto", default="auto"
        The penalty on an item's weights is ``reg * sqrt(its users / the mean item's users)``.
    damping : float or "auto", default="auto"
        An item's score is multiplied by ``(its users / the mean item's users) ** -damping``.
    sharpness : float or "auto", default="auto"
        Before that, the size of each weight is raised to this power, from 1 to 4. Above 1, a few
        strong links count for more than many weak ones. The published model has 1.
    popularity_weight : float or "auto", default="auto"
        Each score gains this times the share of all users who have the item, so that popularity
        decides where a history says little.
    use_counts : bool or "auto", default="auto"
        Whether a count goes in on a logarithmic scale on which the median is 1, or just as 1.
        Either is multiplied by the entry's weight over the mean weight.
    block_size : int, default=4096
        The most items in one regression. A fit needs up to ``12 * block_size ** 2`` bytes for each
        thread, or twice that in float64, and its time grows with the square.
    n_threads : int, default=None
        None uses every core that OpenMP allows. The result does not depend on it.

    Attributes
    ----------
    reg_, damping_, sharpness_, popularity_weight_, use_counts_ : float or bool
        The values used, with each "auto" resolved.
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> from alsrec import EASE
    >>> baskets = [[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]]
    >>> EASE().fit(baskets).recommend([[1, 0, 0, 0]], n=2)[0]
    array([[1, 2]])
    """

    predictor_class = EASEPredictor

    n_neighbors: int = 400
    _: KW_ONLY
    reg: float | str = "auto"
    damping: float | str = "auto"
    sharpness: float | str = "auto"
    popularity_weight: float | str = "auto"
    use_counts: bool | str = "auto"
    block_size: int = 4096

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        check_number("reg", self.reg, 0, 1e12, above=True, auto=True)
        check_number("damping", self.damping, 0, 1, auto=True)
        check_number("sharpness", self.sharpness, 1, 4, auto=True)
        check_number("popularity_weight", self.popularity_weight, 0, 1e12, auto=True)
        check_option("use_counts", self.use_counts, "auto", False, True)
        check_number("block_size", self.block_size, OVERLAP, _LARGEST_BLOCK, whole=True)

    def resolve(self, data: Dataset) -> Settings:
        settings, n_items = super().resolve(data), data.shape[ITEMS]
        n, size = int(self.n_neighbors), min(int(self.block_size), n_items)
        n_blocks = 1 if size == n_items else settings.n_threads
        check_memory(
            (2 * n_items * n + 3 * n_blocks * size**2) * data.dtype.itemsize,
            f"A fit of {n_items:,} items with n_neighbors={n:,} and block_size={size:,}",
            "Lower those, or use Recommender if the columns are sparse raw ids.",
        )
        names = [name for name in _CHOICES if getattr(self, name) == "auto"]
        settings = settings.replace(**{name: _CHOICES[name][0] for name in names})
        if "use_counts" in names and not np.ptp(data.entries.values):
            names.remove("use_counts")
        if names and (trial := Trial.of(data)):
            chosen = self._search(trial, self.quick(settings), names)
            return settings.replace(**{name: getattr(chosen, name) for name in names})
        return settings

    def _search(self, trial: Trial, settings: Settings, names: list[str]) -> Settings:
        """Climb along one parameter at a time. Only `reg` and `use_counts` need another fit."""

        @lru_cache(3)
        def fit(reg: float, use_counts: bool) -> EASEPredictor:
            plain = settings.replace(reg=reg, use_counts=use_counts, damping=0, sharpness=1)
            return self.learn(trial.known, plain)

        @cache
        def score(reg: float, use_counts: bool, popularity_weight: float, **shape: Any) -> float:
            plain = fit(reg, use_counts)
            scaling, counts = replace(plain.scaling, **shape), plain.counts[plain.neighbours]
            predictor = replace(plain, similarities=scaling.shaped(plain.similarities, counts))
            predictor.popularity_weight = _per_user(popularity_weight, trial.known)
            return trial.score(predictor, settings.n_threads)

        def best(point: dict[str, Any], names: list[str]) -> dict[str, Any]:
            """The best that the first of `names` can do, if the rest follow it."""
            if not names:
                return point
            name, *rest = names
            return _climb(point, name, lambda point: best(point, rest), score)

        point = {name: getattr(settings, name) for name in _CHOICES}
        # A larger penalty favours popular items, and so needs more damping.
        for together in (["reg", "damping"], ["sharpness"], ["popularity_weight"], ["use_counts"]):
            point = best(point, [name for name in together if name in names])
        return settings.replace(**point)

    def quick(self, settings: Settings) -> Settings:
        size, n = min(settings.block_size, 1024), min(settings.n_neighbors, 200)
        return settings.replace(block_size=size, n_neighbors=n)

    def learn(self, data: Dataset, settings: Settings, start: None = None) -> EASEPredictor:
        counts, lengths = data.counts(ITEMS).astype(data.dtype), data.counts(USERS)
        scaling = Normalisation(
            data.median(),
            data.mean_weight(),
            bool(settings.use_counts),
            usual_length=float(lengths.sum() / np.sqrt(lengths).sum()) ** 2,
            usual_count=int(lengths.sum()) / int(np.count_nonzero(counts)),
            reg=float(settings.reg),
            damping=float(settings.damping),
            sharpness=float(settings.sharpness),
        )
        links = strongest_links(
            scaling.vectors(data.entries),
            scaling.penalties(counts),
            lambda weights, items: scaling.shaped(weights, counts[items]),
            int(settings.block_size),
            int(settings.n_neighbors),
            settings.n_threads,
        )
        share, found = (
            _per_user(settings.popularity_weight, data),
            settings.as_attributes(*_CHOICES),
        )
        return EASEPredictor(count_users(data), *links, scaling, share, counts, attributes=found)


def _per_user(popularity_weight: float, data: Dataset) -> float:
    return float(popularity_weight / (np.count_nonzero(data.counts(USERS)) * data.mean_weight()))


def _climb(
    point: dict[str, Any],
    name: str,
    refine: Callable[[dict[str, Any]], dict[str, Any]],
    score: Callable[..., float],
) -> dict[str, Any]:
    """Step through the larger choices for `name`, or else the smaller, while the score rises."""
    choices, best = _CHOICES[name][1], refine(point)
    place = choices.index(point[name])
    for way in (choices[place + 1 :], choices[:place][::-1]):
        for value in way:
            if score(**(found := refine(best | {name: value}))) <= _NEEDED_GAIN * score(**best):
                break
            best = found
        if best[name] != point[name]:
            break
    return best
