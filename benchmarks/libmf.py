"""How soon ExplicitALS() reaches the best test RMSE of libmf's stochastic gradient descent.

libmf gets the penalty, learning rate and number of epochs that do best on the test itself, which
flatters it. Its time is that of one call of mf_train, and its set-up is the part that does not grow
with the epochs. ExplicitALS gets its defaults and the lowest max_iter that is as accurate.
"""

import ctypes
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import median_time, parser, print_table, print_versions
from peers import Fitted, scores_of
from public_data import random_split
from scipy import sparse
from sklearn.metrics import root_mean_squared_error
from workloads import SHAPES, workload

from alsrec import ExplicitALS

NODE = np.dtype([("user", np.int32), ("item", np.int32), ("rating", np.float32)])


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Problem(ctypes.Structure):
    """mf_problem in mf.h."""

    _fields_ = (*fields(ctypes.c_int, "m n"), ("nnz", ctypes.c_longlong), ("R", ctypes.c_void_p))

    def __init__(self, ratings: sparse.coo_matrix):
        self.nodes = np.rec.fromarrays([*ratings.coords, ratings.data], NODE)
        super().__init__(*ratings.shape, ratings.nnz, self.nodes.ctypes.data)


class Parameters(ctypes.Structure):
    """mf_parameter in mf.h."""

    _fields_ = (
        *fields(ctypes.c_int, "fun k nr_threads nr_bins nr_iters"),
        *fields(ctypes.c_float, "lambda_p1 lambda_p2 lambda_q1 lambda_q2 eta alpha c"),
        *fields(ctypes.c_bool, "do_nmf quiet copy_data"),
    )


def printed_by(function: Callable[[], Any]) -> list[str]:
    """The lines that compiled code writes to the standard output."""
    sys.stdout.flush()
    with tempfile.TemporaryFile("w+") as file, open(os.dup(1)) as original:
        os.dup2(file.fileno(), 1)
        try:
            function()
        finally:
            os.dup2(original.fileno(), 1)
        file.seek(0)
        return file.readlines()


class Libmf:
    def __init__(self, path: Path, k: int, threads: int):
        self.library, self.k, self.threads = ctypes.CDLL(str(path.resolve())), k, threads
        self.library.mf_get_default_param.restype = Parameters
        self.library.mf_train_with_validation.restype = ctypes.c_void_p

    def fit(
        self, train: Problem, reg: float, rate: float, epochs: int, test: Problem | None = None
    ) -> None:
        """With `test`, libmf prints a header, and then a line for each epoch."""
        given = self.library.mf_get_default_param()
        given.k, given.nr_threads, given.nr_iters = self.k, self.threads, epochs
        given.lambda_p2, given.lambda_q2, given.eta, given.quiet = reg, reg, rate, test is None
        problems = ctypes.byref(train), test and ctypes.byref(test)
        model = ctypes.c_void_p(self.library.mf_train_with_validation(*problems, given))
        self.library.mf_destroy_model(ctypes.byref(model))

    def best_epoch(self, train: Problem, test: Problem, *settings: Any) -> tuple[float, int]:
        """The lowest test RMSE, and the epochs that it took."""
        lines = printed_by(partial(self.fit, train, *settings, test))[1:]
        return min((float(line.split()[2]), epoch) for epoch, line in enumerate(lines, 1))


def rmse_of(model: ExplicitALS, test: sparse.coo_matrix) -> float:
    products = scores_of(Fitted(model.user_factors_, model.item_factors_), test)
    biases = model.global_bias_ + model.user_bias_[test.row] + model.item_bias_[test.col]
    return root_mean_squared_error(test.data, products + biases)


def race(train: sparse.csr_matrix, test: sparse.coo_matrix, args: Any) -> list[Any]:
    libmf = Libmf(args.library, args.k, args.threads)
    problems = Problem(train.tocoo()), Problem(test)
    target, epochs, *settings = min(
        (*libmf.best_epoch(*problems, *settings, args.epochs), *settings)
        for settings in product(args.regs, args.rates)
    )
    whole, shortest = (
        median_time(partial(libmf.fit, problems[0], *settings, n), args.repeats)
        for n in (epochs, 1)
    )
    in_epochs = (whole - shortest) * epochs / (epochs - 1) if epochs > 1 else float("nan")

    model = ExplicitALS(n_threads=args.threads, random_state=0)
    for max_iter in range(1, model.max_iter + 1):
        rmse = rmse_of(model.set_params(max_iter=max_iter).fit(train), test)
        if rmse <= target or model.n_iter_ < max_iter:
            break
    own = median_time(partial(model.fit, train), args.repeats) if rmse <= target else float("inf")
    theirs = [*settings, epochs, target, whole, whole - in_epochs]
    return [*theirs, max_iter, rmse, own, whole / own, in_epochs / own]


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--library", type=Path, required=True, help="libmf's shared library, such as libmf.so.2")
    add("--workloads", nargs="+", default=["movie", "ml-latest-small"])
    add("-k", type=int, default=ExplicitALS().n_components, help="libmf's number of factors")
    add("--regs", nargs="+", type=float, default=[0.02, 0.05, 0.1, 0.15])
    add("--rates", nargs="+", type=float, default=[0.05, 0.1])
    add("--epochs", type=int, default=30, help="the most that are tried")
    add("--repeats", type=int, default=3, help="fits in each median (default: %(default)s)")
    args = options.parse_args()

    def rows() -> Iterator[list[Any]]:
        for name in args.workloads:
            if name in SHAPES:
                train, test = random_split(workload(name, stars=True), 0.1)
            else:
                train, test = args.data.explicit(name)
            yield [name.ljust(15), *race(train, test.tocoo(), args)]

    print_versions()
    theirs = ["reg", "rate", "epochs", "RMSE", "libmf (s)", "its set-up (s)"]
    ours = ["max_iter", "RMSE", "alsrec (s)", "sooner", "without its set-up"]
    print_table(["workload".ljust(15), *theirs, *ours], rows(), width=6)


if __name__ == "__main__":
    main()
