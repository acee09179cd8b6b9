"""The base of the estimators that learn a vector for each user and item."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from alsrec._core.dataset import Dataset
from alsrec._core.model import BaseModel, Settings
from alsrec._core.ranker import Ranked
from alsrec._core.reading import read_query
from alsrec._data.entries import ITEMS, USERS
from alsrec._data.parameters import check_memory, check_number
from alsrec._kernels.threads import thread_count

_MAX_COMPONENTS = 8192


def _learned(side: int, name: str, doc: str) -> property:
    """A read-only view, since the Gram matrices and the search indices follow these arrays."""

    def get(self: BaseModel) -> np.ndarray:
        predictor = self.predictor_
        rows = predictor.stored_users(slice(None)) if side == USERS else predictor.rows[ITEMS]
        view = getattr(rows, name).view()
        view.flags.writeable = False
        return view

    return property(get, doc=doc)


class FactorModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseModel):
    """A model whose predictor is a `FactorPredictor`. It is also a transformer."""

    #: It may be "auto" where that is the default.
    n_components: Any

    user_factors_ = _learned(USERS, "factors", "Array of shape (n_users, n_components).")
    item_factors_ = _learned(ITEMS, "factors", "Array of shape (n_items, n_components).")
    user_bias_ = _learned(USERS, "bias", "Array of shape (n_users,).")
    item_bias_ = _learned(ITEMS, "bias", "Array of shape (n_items,).")

    @property
    def global_bias_(self) -> float:
        """What is added to every score."""
        return self.predictor_.global_bias

    def check_parameters(self) -> None:
        k, auto = self.n_components, type(self).n_components == "auto"
        check_number("n_components", k, 1, _MAX_COMPONENTS, whole=True, auto=auto)
        super().check_parameters()

    def most_components(self, shape: tuple[int, int], n_entries: int) -> int:
        """The most factors that a fit of such a matrix can have."""
        return int(self.n_components)

    def resolve(self, data: Dataset) -> Settings:
        n_users, n_items = len(data.counts(USERS)), data.shape[ITEMS]  # Those in this process.
        k = self.most_components(data.shape, int(data.counts(USERS).sum()))
        check_memory(
            (n_users + n_items) * (k + 8) * data.dtype.itemsize + 100 * k**2,
            f"A model of {n_users:,} users, {n_items:,} items and n_components={k}",
            "Lower n_components, or use Recommender if the rows and columns are sparse raw ids.",
        )
        return super().resolve(data).replace(n_components=k, shape=data.shape)

    def get_resolved_params(self) -> dict[str, Any]:
        """The parameters, with each "auto" replaced by the value that the fit chose.

        The values belong together: `reg_` alone means something else without `reg_scaling_`.

        Returns
        -------
        params : dict
            Pass it to the constructor to repeat the fit without its trials, or to vary one setting.
            A penalty that is learned for each factor stays "auto".
        """
        chosen, given = self.predictor_.attributes, self.get_params(deep=False)
        is_open = {name for name, value in given.items() if isinstance(value, str)}
        return given | {
            name: chosen[f"{name}_"]
            for name in is_open
            if given[name] == "auto" and f"{name}_" in chosen
        }

    def fit_transform(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Fit as `fit` does, and return a copy of the users' factors."""
        self.fit(X, entry_weight=entry_weight, user_features=user_features)
        return self.user_factors_.copy()

    def transform(
        self, X: Any, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Work out the factors of any users, seen in `fit` or not, with the items held fixed.

        Parameters
        ----------
        X, entry_weight, user_features
            As in `fit`, for these users.

        Returns
        -------
        factors : ndarray of shape (n_users, n_components)
            The exact solution for each user, after any ``user_shrinkage``.
        """
        query = read_query(self, X, entry_weight, user_features)
        return self.predictor_.solved_users(query, thread_count(self.n_threads)).factors

    def similar_users(
        self, users: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> Ranked:
        """Find the users of `fit` whose factors have the highest cosine with each of `users`.

        It is like `similar_items`, for row indices in the matrix given to `fit`.
        """
        return self._similar(USERS, self.predictor_.n_users, users, n, (allowed, banned), "cosine")

    @property
    def _n_features_out(self) -> int:
        return self.item_factors_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
