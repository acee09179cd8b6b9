"""Plain dense statements of both objectives, to test the kernels against."""

import numpy as np
from scipy.sparse import csr_array


def small_ratings(n_users=30, n_items=24, density=0.4, seed=0):
    """Ratings with NaN for missing, among them an empty row and column and rows of every length."""
    rng = np.random.default_rng(seed)
    ratings = rng.integers(1, 6, (n_users, n_items)).astype(float)
    ratings[rng.random(ratings.shape) > 2 * density * rng.random((n_users, 1))] = np.nan
    ratings[3] = ratings[:, 5] = np.nan
    return ratings


def small_counts(n_users=30, n_items=24, density=0.4, seed=0):
    return np.nan_to_num(small_ratings(n_users, n_items, density, seed)) ** 2


def sparse_ratings(ratings):
    observed = ~np.isnan(ratings)
    return csr_array((ratings[observed], np.nonzero(observed)), shape=ratings.shape)


class DenseObjective:
    """sum(weights * (targets - scores)^2) + penalties, from a model's parameters alone."""

    def __init__(self, model, X, entry_weight=None):
        entry_weight = np.ones(X.shape) if entry_weight is None else entry_weight
        self.biased = getattr(model, "fit_bias", False)
        if hasattr(model, "fit_bias"):
            observed = ~np.isnan(X)
            self.weights, self.targets = observed * entry_weight, np.nan_to_num(X)
            if self.biased:
                self.targets = self.targets - np.average(self.targets, weights=self.weights)
        else:
            observed, size = X != 0, np.abs(X)
            if model.confidence == "log":
                automatic = np.median(size[observed]) / (np.e - 1)
                size = np.log1p(size / (automatic if model.epsilon == "auto" else model.epsilon))
            popularity = observed.sum(axis=0) / observed.sum(axis=0).max()
            empty = model.unobserved_weight * popularity**model.popularity_exponent
            if getattr(model, "damping", "auto") != "auto":
                counts = observed.sum(axis=0) * np.sqrt(observed.sum(axis=1, keepdims=True))
                damped = np.maximum(counts, 1) ** -model.damping
                entry_weight = entry_weight * damped / damped[observed].mean()
            self.weights = np.where(observed, 1 + entry_weight * model.alpha * size, empty)
            self.targets = 1.0 * (X > 0)
        scaled = {"count": observed, "weight": self.weights}.get(model.reg_scaling)
        self.penalties = [
            model.reg * (np.ones(X.shape[side]) if scaled is None else scaled.sum(axis=1 - side))
            for side in (0, 1)
        ]

    def _errors(self, model):
        scores = model.user_factors_.astype(float) @ model.item_factors_.T
        return scores + model.user_bias_[:, None] + model.item_bias_ - self.targets

    def loss(self, model):
        users = np.column_stack([model.user_bias_, model.user_factors_])
        items = np.column_stack([model.item_bias_, model.item_factors_])
        paid = self.penalties[0] @ (users**2).sum(1) + self.penalties[1] @ (items**2).sum(1)
        return (self.weights * self._errors(model) ** 2).sum() + paid

    def gradient(self, model, side):
        """Half the gradient for the users' (0) or items' (1) biases and factors."""
        pulls = self.weights * self._errors(model)
        biases = model.user_bias_, model.item_bias_
        factors = model.user_factors_, model.item_factors_
        own = np.column_stack([biases[side], factors[side]])
        other = np.column_stack([np.full(len(biases[1 - side]), self.biased), factors[1 - side]])
        return (pulls.T if side else pulls) @ other + self.penalties[side][:, None] * own


def textbook_als(ratings, item_factors, reg, n_sweeps):
    """Users then items, `n_sweeps` times, and the users once more."""

    def solve(matrix, fixed):
        rows = []
        for row in matrix:
            known = fixed[~np.isnan(row)]
            system = known.T @ known + reg * np.eye(fixed.shape[1])
            rows.append(np.linalg.solve(system, known.T @ row[~np.isnan(row)]))
        return np.array(rows)

    for _ in range(n_sweeps):
        item_factors = solve(ratings.T, solve(ratings, item_factors))
    return solve(ratings, item_factors), item_factors
