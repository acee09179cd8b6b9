"""What is learned by a model that scores ``global bias + both biases + the factors' product``."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from alsrec._core.dataset import Dataset, Query
from alsrec._core.journal import Journal
from alsrec._core.predictor import Predictor, Profiles, Search, Update
from alsrec._core.shrinkage import Shrinkage
from alsrec._core.state import require, saved
from alsrec._data.entries import ITEMS, SIDE_NAMES, SIDES, USERS, Entries
from alsrec._kernels import dense
from alsrec._kernels.ranking import Catalogue, RankingIndex
from alsrec._kernels.threads import serial_blas

_MOST_POPULAR = 4000  # The items that the typical user is fitted to.


@dataclass
class Rows:
    """The arrays that have a row for each user, or for each item. A subclass may add more."""

    factors: np.ndarray = saved("factors", "n k")
    #: Zeros, in a model without biases.
    bias: np.ndarray = saved("bias", "n")

    def __len__(self) -> int:
        return len(self.bias)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are present, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    def have_entries(self) -> np.ndarray:
        return np.asarray(self.factors.any(axis=1))

    def gram(self, n_threads: int) -> np.ndarray:
        """In float64 throughout, so that updates can add and subtract it without drift."""
        return dense.gram(self.factors.astype(np.float64), None, n_threads)


@dataclass(eq=False)
class FactorPredictor(Predictor):
    """A subclass writes `fold_in` and `split_score`."""

    #: Whether scores are ratings. A user with zero factors then still has a meaningful one.
    predicts_ratings: ClassVar[bool] = False

    rows: tuple[Rows, Rows] = saved("rows")
    #: Each side's `Rows.gram`, if `fold_in` needs it. Replace one; never edit it.
    grams: tuple[np.ndarray, np.ndarray] | None = saved("grams", "k k", np.float64, default=None)
    #: One row a side, which stands in for an unknown user or item. By default it is computed.
    typical: tuple[Rows, Rows] = saved("typical", default=None)
    #: Draws users of little evidence towards the typical one. `rows` are as they were before that.
    shrinkage: Shrinkage | None = saved("shrinkage", default=None)

    def __post_init__(self) -> None:
        if self.typical is None:
            self.typical = self._typical_row(USERS), self._typical_row(ITEMS)

    def fold_in(self, side: int, query: Query, n_threads: int) -> Rows:
        """Solve some users, or some items, with the other side held fixed."""
        raise NotImplementedError

    def split_score(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """The `contributions` to the score of the user that `fold_in` gives."""
        raise NotImplementedError

    def with_shrinkage(self, data: Dataset, strength: float) -> Self:
        """End a fit to `data` by setting `user_shrinkage`."""
        self.attributes["user_shrinkage_"] = float(strength)
        if strength and data.counts(ITEMS).max() > 1:  # Or no item is popular.
            trusted = self.feature_trust(USERS) > 0, self.feature_trust(ITEMS) > 0
            self.shrinkage = Shrinkage.of(data, strength, trusted)
            if not data.feedback.allow_negative:
                self._aim_at_popularity(data.counts(ITEMS))
        return self

    @serial_blas
    def _aim_at_popularity(self, counts: np.ndarray) -> None:
        """Move the typical user, so that the same scores go to the items in order of their counts.

        The penalty flattens the mean user's scores just where it matters, at the top.
        """
        items, typical = self.rows[ITEMS], self.typical[USERS]
        scores = items.factors @ typical.factors[0] + items.bias
        targets = np.empty_like(scores)
        targets[np.lexsort((scores, counts))] = np.sort(scores)
        top = np.argsort(-counts, kind="stable")[:_MOST_POPULAR]
        factors, weights = items.factors[top].astype(float), counts[top] / counts.max()
        gram = dense.gram(factors, weights, 1)
        gram += (1e-6 * gram.trace() or 1) * np.eye(len(gram))
        typical.factors += np.linalg.solve(gram, (weights * (targets - scores)[top]) @ factors)

    def feature_trust(self, side: int) -> float:
        return 0.0

    @property
    def global_bias(self) -> float:
        return 0.0

    @property
    def n_users(self) -> int:
        return len(self.rows[USERS])

    def catalogue(self) -> Catalogue:
        return Catalogue(self.rows[ITEMS].factors, self.rows[ITEMS].bias)

    def unknown_item(self) -> Catalogue:
        return Catalogue(self.typical[ITEMS].factors, self.typical[ITEMS].bias)

    def stored_users(self, positions: np.ndarray | slice) -> Rows:
        """The rows by which these users are scored."""
        users = Rows(self.rows[USERS].factors[positions], self.rows[USERS].bias[positions])
        if self.shrinkage is None:
            return users
        return self._shrunk(users, self.shrinkage.shares(self.shrinkage.user_evidence[positions]))

    def solved_users(self, query: Query, n_threads: int) -> Rows:
        """The same, worked out from their histories."""
        users = self.fold_in(USERS, query, n_threads)
        if self.shrinkage is None:
            return users
        return self._shrunk(users, self.shrinkage.shares(self.shrinkage.evidence(query.history)))

    def _shrunk(self, users: Rows, shares: np.ndarray) -> Rows:
        typical, rest = self.typical[USERS], 1 - shares
        factors = shares[:, None] * users.factors
        factors += rest[:, None] * typical.factors
        return Rows(factors, shares * users.bias + rest * typical.bias)

    def contributions(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        parts, shrinkage = self.split_score(history, item, n_threads), self.shrinkage
        return parts if shrinkage is None else parts * shrinkage.shares(shrinkage.evidence(history))

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        if query.rows is None:
            return self._profiles(self.solved_users(query, n_threads), False)
        return self._profiles(self.stored_users(query.rows), query.rows < 0)

    def _profiles(self, users: Rows, unknown: Any) -> Profiles:
        if not self.predicts_ratings:
            unknown = unknown | ~users.factors.any(axis=1)
        if np.count_nonzero(unknown):
            typical = self.typical[USERS]
            users.factors[unknown], users.bias[unknown] = typical.factors, typical.bias
        return Profiles(users.factors, users.bias + self.global_bias)

    def named_parts(self, query: Query, item: int, n_threads: int) -> dict[str, float]:
        """The drift is the gap between a user's stored factors and a fresh solve."""
        if not query.history.values.size:
            return {}
        pair = np.array([0]), np.array([item])
        fresh = self._profiles(self.solved_users(query, n_threads), False)
        scores = [self.pair_scores(p, *pair, 1).item() for p in (self.profiles(query, 1), fresh)]
        return {"drift": scores[0] - scores[1]}

    def neighbour_search(self, items: np.ndarray, n_threads: int) -> Search:
        """The list of a user whose factors are the item's. Little evidence leaves factors short."""
        factors = self.rows[ITEMS].factors
        if self.predicts_ratings:  # A high mean rating goes with every item, and so with none.
            index = self._index("unbiased", lambda: RankingIndex(Catalogue(factors)))
        else:
            index = self.index()
        return Search(index, Profiles.of_directions(factors[items]))

    def cosine_search(self, side: int, rows: np.ndarray) -> Search:
        catalogue = Catalogue(self.rows[side].factors)
        index = self._index(side, lambda: RankingIndex(catalogue, by_cosine=True))
        return Search(index, Profiles.of_directions(index.unit_rows(rows)))

    def update(self, update: Update) -> None:
        (users, items), journal = update.touched, update.journal
        new_users = users[users >= self.n_users]
        for side, rows in enumerate(update.touched):
            if len(new := rows[rows >= len(self.rows[side])]):
                self._write(side, new, self._blank_rows(side, len(new)), journal)
        # Items cannot learn from users who are still blank. Users come last, as they do in a fit.
        steps = [(USERS, new_users), (ITEMS, items)] if len(items) else []
        for side, rows in [*steps, (USERS, users)]:
            if len(rows):
                query = Query(update.history(side, rows), rows, update.features[side])
                self._write(side, rows, self.fold_in(side, query, update.n_threads), journal)
                if self.shrinkage is not None and rows is not new_users:
                    self.shrinkage.write(side, rows, query.history, update)

    def _write(self, side: int, positions: np.ndarray, solved: Rows, journal: Journal) -> None:
        """Replace or append distinct rows, and keep the Gram matrix and the searches current."""
        rows = self.rows[side]
        if self.grams is not None:
            grams, replaced = list(self.grams), rows.take(positions[positions < len(rows)])
            grams[side] = grams[side] + (solved.gram(1) - replaced.gram(1))
            journal.set(self, "grams", tuple(grams))
        for name in rows.arrays():
            journal.write(rows, name, positions, getattr(solved, name))
        self._reindex(side, Catalogue(rows.factors), positions, journal)
        if side == ITEMS:
            self._reindex(None, self.catalogue(), positions, journal)
            self._reindex("unbiased", Catalogue(rows.factors), positions, journal)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        """Position -1 gives a row that has no entries yet."""
        rows, grams = (self.rows[USERS].take(users), self.rows[ITEMS].take(items)), []
        for side, positions in enumerate((users, items)):
            for name, array in self._blank_rows(side, 1).arrays().items():
                getattr(rows[side], name)[positions < 0] = array
            if self.grams is not None:
                dropped = np.delete(np.arange(len(self.rows[side])), positions[positions >= 0])
                grams.append(self.grams[side] - self.rows[side].take(dropped).gram(n_threads))
        pair, shrinkage = self.grams and (grams[USERS], grams[ITEMS]), self.shrinkage
        return replace(
            self, rows=rows, grams=pair, shrinkage=shrinkage and shrinkage.select(users, items)
        )

    def check(self) -> None:
        for side in SIDES:
            # A trial solve meets every field that later ones need.
            expected = self._blank_rows(side, 1).arrays().keys()
            found = self.rows[side].arrays().keys()
            require(found == expected, f"an array of the {SIDE_NAMES[side]}s is lost")
            require(len(self.typical[side]) == 1, "a typical row is not one row")
        if self.shrinkage is not None:
            self.shrinkage.check(self.n_users, self.n_items)

    def _blank_rows(self, side: int, n_rows: int) -> Rows:
        """What the model makes of rows with neither entries nor features."""
        nothing = Entries.empty((1, len(self.rows[1 - side])), self.dtype)
        blank = self.fold_in(side, Query(nothing, features=self.no_features(side, 1)), 1)
        return blank.take(np.zeros(n_rows, np.intp))

    @serial_blas
    def _typical_row(self, side: int) -> Rows:
        """For ratings, the prior. For counts the mean row, which scores by popularity."""
        if self.predicts_ratings:
            blank = self._blank_rows(side, 1)
            return Rows(blank.factors, blank.bias)
        rows = self.rows[side]
        shares = rows.have_entries().astype(self.dtype)[None]
        shares /= max(np.count_nonzero(shares), 1)
        return Rows(shares @ rows.factors, shares @ rows.bias)
