"""alsrec and its peers on the same two objectives, and those objectives computed apart from all.

Each `prepare` function converts the data, untimed, and returns the whole fit as a call. That call
returns a `Fitted`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

ALPHA, IMPLICIT_REG, EXPLICIT_REG = 10.0, 30.0, 10.0


@dataclass(frozen=True)
class Case:
    explicit: bool
    k: int
    solver: str
    sweeps: int
    threads: int


class Fitted(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    user_bias: Any = None
    item_bias: Any = None
    mean: float = 0.0
    loss_curve: Any = None


Fit = Callable[[], Fitted]


def prepare_alsrec(X: sparse.csr_matrix, case: Case) -> Fit:
    from alsrec import ExplicitALS, ImplicitALS

    if case.explicit:
        model = ExplicitALS(case.k, reg=EXPLICIT_REG)
    else:
        model = ImplicitALS(case.k, reg=IMPLICIT_REG, alpha=ALPHA, confidence="linear")
    model.set_params(
        solver=case.solver, max_iter=case.sweeps, tol=0, n_threads=case.threads, random_state=0
    )

    def fit() -> Fitted:
        model.fit(X)
        factors = model.user_factors_, model.item_factors_
        biases = model.user_bias_, model.item_bias_, model.global_bias_
        return Fitted(*factors, *biases, model.loss_curve_)

    return fit


def prepare_implicit(X: sparse.csr_matrix, case: Case) -> Fit:
    from implicit.cpu.als import AlternatingLeastSquares

    confidence = sparse.csr_matrix((1 + ALPHA * X.data, X.indices, X.indptr), shape=X.shape)

    def fit() -> Fitted:
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                case.k,
                regularization=IMPLICIT_REG,
                dtype=X.dtype,
                use_cg=case.solver == "cg",
                iterations=case.sweeps,
                num_threads=case.threads,
                random_state=0,
            )
            model.fit(confidence, show_progress=False)
        return Fitted(model.user_factors, model.item_factors)

    return fit


def prepare_irspack(X: sparse.csr_matrix, case: Case) -> Fit:
    import fastprogress.fastprogress
    from irspack import IALSRecommender

    fastprogress.fastprogress.NO_BAR = True
    weights = ALPHA * X

    def fit() -> Fitted:
        model = IALSRecommender(
            weights,
            case.k,
            alpha0=1,
            reg=IMPLICIT_REG,
            nu=0,
            loss_type="ORIGINAL",
            solver_type=case.solver.upper(),
            train_epochs=case.sweeps,
            n_threads=case.threads,
        ).learn()
        return Fitted(model.get_user_embedding(), model.get_item_embedding())

    return fit


def prepare_cmfrec(X: sparse.csr_matrix, case: Case) -> Fit:
    from cmfrec import CMF, CMF_implicit

    entries = X.tocoo()
    settings = {
        "k": case.k,
        "niter": case.sweeps,
        "use_cg": case.solver == "cg",
        "finalize_chol": False,
        "precompute_for_predictions": False,
        "use_float": X.dtype == np.float32,
        "nthreads": case.threads,
    }

    def fit() -> Fitted:
        with threadpool_limits(1, "blas"):
            if not case.explicit:
                model = CMF_implicit(lambda_=IMPLICIT_REG, alpha=ALPHA, **settings).fit(entries)
                return Fitted(model.A_, model.B_)
            model = CMF(lambda_=EXPLICIT_REG, **settings).fit(entries)
        return Fitted(model.A_, model.B_, model.user_bias_, model.item_bias_, model.glob_mean_)

    return fit


PEERS = {"implicit": prepare_implicit, "irspack": prepare_irspack, "cmfrec": prepare_cmfrec}


def peers_for(case: Case, dtype: np.dtype) -> list[str]:
    """Only cmfrec fits ratings, and irspack has no float64."""
    if case.explicit:
        return ["cmfrec"]
    return [name for name in PEERS if dtype == np.float32 or name != "irspack"]


def loss(X: sparse.csr_matrix, fitted: Fitted, explicit: bool) -> float:
    rows, columns = X.tocoo().coords
    scores = np.empty(X.nnz)
    for start in range(0, X.nnz, 2048):
        part = slice(start, start + 2048)
        scores[part] = np.vecdot(fitted.users[rows[part]], fitted.items[columns[part]])
    users, items = fitted.users.astype(float), fitted.items.astype(float)
    size = np.vdot(users, users) + np.vdot(items, items)
    if explicit:
        scores += fitted.mean + fitted.user_bias[rows] + fitted.item_bias[columns]
        size += np.sum(fitted.user_bias**2) + np.sum(fitted.item_bias**2)
        return float(np.sum((X.data - scores) ** 2) + EXPLICIT_REG * size)
    all_cells = np.vdot(users.T @ users, items.T @ items)
    filled = np.sum((1 + ALPHA * X.data) * (1 - scores) ** 2 - scores**2)
    return float(all_cells + filled + IMPLICIT_REG * size)
