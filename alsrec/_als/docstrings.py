"""The parameters and attributes that both ALS models document."""

import inspect
from typing import TypeVar

Model = TypeVar("Model", bound=type)

_COMMON = """\
nonnegative : bool, default=False
    Whether to keep every factor at zero or above, so that factors read as parts of a taste. The
    biases stay free.
solver : {"auto", "cg", "cholesky"}, default="auto"
    "cholesky" solves every row exactly. "cg" takes a few conjugate-gradient steps a row, which is
    several times faster. "auto" is "cg" unless `n_components` is at most 4 or `reg` is 0. Either
    way, the fit ends with an exact solve of the users.
max_iter : int
    The most sweeps. A sweep solves all users and then all items.
tol : float or "auto"
    Stop when a sweep lowers the loss by less than this share of it (for ``ExplicitALS`` with
    ``reg="auto"``, by less than this amount). 0 runs all `max_iter` sweeps. For ``ImplicitALS``,
    "auto" is 0.005 while `reg` is "auto", as the lists settle before the loss, and otherwise 0.002.
early_stopping : bool, default=False
    Choose the number of sweeps by a trial fit that holds out some entries, and then fit all
    entries for that many. The trial is judged as in `score`, and `tol` is not used.
validation_fraction : float, default=0.1
    The share of entries that the trial holds out, up to 0.5.
n_iter_no_change : int, default=3
    End the trial after this many sweeps without a better score.
init : "random" or array-like of shape (n_items, n_components), default="random"
    The item factors to start from. For counts, "random" is noise after a little power iteration.
warm_start : bool, default=False
    Start from the last fit, which must have had the same users and items. A few sweeps from a cold
    start check the result, and take over if they do better. `early_stopping` always starts cold.
item_features : array-like or sparse matrix of shape (n_items, n_features), default=None
    Side features of the items. The model learns how far to trust them.
n_threads : int, default=None
    None uses every core that OpenMP allows. The result does not depend on it.
verbose : bool, default=False
    Whether to show a progress bar.
random_state : int or RandomState, default=None
    The seed of the random start."""

_ATTRIBUTES = """\
user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
    Read-only. A score is ``global_bias_`` plus both biases plus the factors' dot product.
user_bias_, item_bias_ : ndarray of shape (n_users,) or (n_items,)
    Read-only, and zero in a model without biases.
global_bias_ : float
    mu, or zero in a model without biases.
loss_curve_ : ndarray of shape (n_iter,)
    The objective after each sweep. The last value is that of the finished model.
n_iter_ : int
    The number of sweeps run.
solver_ : str
    The solver used.
validation_scores_ : ndarray
    With `early_stopping`, the held-out score after each sweep of the trial.
user_feature_trust_, item_feature_trust_ : float
    With such features, the share of the variance among held-out rows that they explain. At 0 they
    are ignored.
features_guide_ : bool
    With features, whether they also shape the rows that have entries. If that did harm in a trial,
    they only place the rows that have none.
n_features_in_ : int
    The number of items."""


def with_shared_docs(model: Model) -> Model:
    """Fill in ``{common}`` and ``{attributes}`` in a model's docstring."""
    text = inspect.cleandoc(model.__doc__ or "")
    model.__doc__ = text.replace("{common}", _COMMON).replace("{attributes}", _ATTRIBUTES)
    return model
