"""alsrec and its peers on the same objectives, and those objectives computed apart from all.

Each `prepare` function converts the data, untimed, and returns the whole fit as a call. That call
returns a `Fitted`.
"""

import contextlib
import io
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

ALPHA, IMPLICIT_REG, EXPLICIT_REG = 10.0, 30.0, 10.0


@dataclass(frozen=True)
class Case:
    explicit: bool
    k: int
    solver: str
    sweeps: int
    threads: int
    nonnegative: bool = False

    @property
    def has_biases(self) -> bool:
        """cmfrec would hold biases above zero too, and alsrec would not, so neither fits them."""
        return self.explicit and not self.nonnegative


class Fitted(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    user_bias: Any = None
    item_bias: Any = None
    mean: float = 0.0
    loss_curve: Any = None


Fit = Callable[[], Fitted]


def alsrec_model(case: Case) -> Any:
    from alsrec import ExplicitALS, ImplicitALS

    if case.explicit:
        model = ExplicitALS(case.k, reg=EXPLICIT_REG, fit_bias=case.has_biases)
    else:
        model = ImplicitALS(case.k, reg=IMPLICIT_REG, alpha=ALPHA, confidence="linear")
    model.set_params(solver=case.solver, nonnegative=case.nonnegative, max_iter=case.sweeps)
    return model.set_params(tol=0, n_threads=case.threads, random_state=0)


def prepare_alsrec(X: sparse.csr_matrix, case: Case) -> Fit:
    def fit() -> Fitted:
        model = alsrec_model(case).fit(X)
        factors = model.user_factors_, model.item_factors_
        biases = model.user_bias_, model.item_bias_, model.global_bias_
        return Fitted(*factors, *biases, model.loss_curve_)

    return fit


def prepare_implicit(X: sparse.csr_matrix, case: Case, cg_steps: int = 3) -> Fit:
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
            model.cg_steps = cg_steps
            model.fit(confidence, show_progress=False)
        return Fitted(model.user_factors, model.item_factors)

    return fit


def prepare_irspack(X: sparse.csr_matrix, case: Case, cg_steps: int = 3, block: int = 0) -> Fit:
    """With `block`, the solver is iALS++, which updates so many factors at a time."""
    import fastprogress.fastprogress
    from irspack import IALSRecommender

    fastprogress.fastprogress.NO_BAR = True
    weights = ALPHA * X

    def fit() -> Fitted:
        with contextlib.redirect_stdout(io.StringIO()):
            model = IALSRecommender(
                weights,
                case.k,
                alpha0=1,
                reg=IMPLICIT_REG,
                nu=0,
                loss_type="ORIGINAL",
                solver_type="IALSPP" if block else case.solver.upper(),
                max_cg_steps=cg_steps,
                ialspp_subspace_dimension=block or case.k,
                train_epochs=case.sweeps,
                n_threads=case.threads,
            ).learn()
        return Fitted(model.get_user_embedding(), model.get_item_embedding())

    return fit


def prepare_cmfrec(X: sparse.csr_matrix, case: Case, cg_steps: int = 3, cd_steps: int = 100) -> Fit:
    """`cd_steps` limits the passes of coordinate descent, which solves the non-negative rows."""
    from cmfrec import CMF, CMF_implicit

    entries = X.tocoo()
    settings = {
        "k": case.k,
        "niter": case.sweeps,
        "use_cg": case.solver == "cg" and not case.nonnegative,
        "max_cg_steps": cg_steps,
        "nonneg": case.nonnegative,
        "max_cd_steps": cd_steps,
        "finalize_chol": False,
        "precompute_for_predictions": False,
        "use_float": X.dtype == np.float32,
        "nthreads": case.threads,
    }
    biases = dict.fromkeys(("center", "user_bias", "item_bias"), case.has_biases)

    def fit() -> Fitted:
        with threadpool_limits(1, "blas"):
            if not case.explicit:
                model = CMF_implicit(lambda_=IMPLICIT_REG, alpha=ALPHA, **settings).fit(entries)
                return Fitted(model.A_, model.B_)
            model = CMF(lambda_=EXPLICIT_REG, **biases, **settings).fit(entries)
        return Fitted(model.A_, model.B_, model.user_bias_, model.item_bias_, model.glob_mean_)

    return fit


def prepare_rusket(
    X: sparse.csr_matrix, case: Case, cg_steps: int = 3, anderson: int = 0, eals: bool = False
) -> Fit:
    """`anderson` extrapolates from so many sweeps, and `eals` updates one factor at a time."""
    os.environ["RAYON_NUM_THREADS"] = str(case.threads)  # Read once, when its pool starts.
    from rusket import ALS

    def fit() -> Fitted:
        model = ALS(
            case.k,
            IMPLICIT_REG,
            ALPHA,
            case.sweeps,
            cg_iters=cg_steps,
            use_cholesky=case.solver == "cholesky",
            use_eals=eals,
            anderson_m=anderson,
            use_cuda=False,
        ).fit(X)
        return Fitted(model.user_factors, model.item_factors)

    return fit


PEERS = {
    "irspack": prepare_irspack,
    "implicit": prepare_implicit,
    "cmfrec": prepare_cmfrec,
    "rusket": prepare_rusket,
}


def installed(peers: Iterable[str]) -> list[str]:
    """Those of `peers` that can be imported. The others get a line each."""
    found = []
    for peer in peers:
        if find_spec(peer):
            found.append(peer)
        else:
            print(f"{peer} is not installed.")
    return found


def scores_of(fitted: Fitted, cells: sparse.coo_matrix) -> np.ndarray:
    """The product of each cell's factors."""
    scores = np.empty(cells.nnz)
    for part in gen_batches(cells.nnz, 2048):
        scores[part] = np.vecdot(fitted.users[cells.row[part]], fitted.items[cells.col[part]])
    return scores


def loss(X: sparse.csr_matrix, fitted: Fitted, case: Case) -> float:
    """A row without entries counts as zeros. cmfrec leaves such a row as it started."""
    cells, has_items, has_users = X.tocoo(), X.getnnz(axis=1) > 0, X.getnnz(axis=0) > 0
    scores = scores_of(fitted, cells)
    users, items = fitted.users[has_items].astype(float), fitted.items[has_users].astype(float)
    size = np.vdot(users, users) + np.vdot(items, items)
    if case.has_biases:
        scores += fitted.mean + fitted.user_bias[cells.row] + fitted.item_bias[cells.col]
        size += np.sum(fitted.user_bias[has_items] ** 2) + np.sum(fitted.item_bias[has_users] ** 2)
    if case.explicit:
        return float(np.sum((X.data - scores) ** 2) + EXPLICIT_REG * size)
    with threadpool_limits(1, "blas"):  # Idle BLAS threads would spin into the next timed fit.
        all_cells = np.vdot(users.T @ users, items.T @ items)
    filled = np.sum((1 + ALPHA * X.data) * (1 - scores) ** 2 - scores**2)
    return float(all_cells + filled + IMPLICIT_REG * size)
