"""Time whole fits beside implicit, irspack and cmfrec, at the same loss.

Each peer runs --sweeps sweeps. alsrec then runs the fewest sweeps that come within --margin of that
peer's loss. The ratio shown is the smallest over the peers.
"""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, print_table, print_versions, timed, tool, workload
from peers import PEERS, Case, loss, peers_for, prepare_alsrec
from scipy import sparse

# name: users, items, draws, item skew, spread of row lengths
OTHER_SHAPES = {
    "tall": (300_000, 500, 2_500_000, 0.8, 0.7),
    "wide": (1_000, 200_000, 2_000_000, 0.6, 0.8),
    "dense": (2_000, 1_000, 3_000_000, 0.1, 0.1),
    "hit": (100_000, 20_000, 1_000_000, 0.7, 0.5),
    "singles": (400_000, 20_000, 400_000, 0.8, 0.0),
    "plain": (30_000, 15_000, 1_500_000, 0.8, 0.8),
}


def load(shared: Path, name: str, stars: bool) -> sparse.csr_matrix:
    if name not in OTHER_SHAPES:
        return workload(shared, name, stars)
    workloads = tool(shared, "workloads")
    X = workloads.counts(*OTHER_SHAPES[name], seed=1)
    if name == "hit":  # One item that everyone has.
        X = sparse.hstack([X, np.ones((X.shape[0], 1), np.float32)], format="csr")
    return workloads.stars(X) if stars else X


def compare(
    X: sparse.csr_matrix, case: Case, peers: list[str], margin: float, repeats: int = 1
) -> list[Any]:
    @cache
    def ours(sweeps: int) -> tuple[float, float, np.ndarray]:
        seconds, fitted = timed(prepare_alsrec(X, replace(case, sweeps=sweeps)), repeats)
        return seconds, loss(X, fitted, case.explicit), fitted.loss_curve

    results = []
    for peer in peers:
        with contextlib.redirect_stdout(io.StringIO()):
            seconds, fitted = timed(PEERS[peer](X, case), repeats)
        target = loss(X, fitted, case.explicit) * (1 + margin)
        del fitted
        sweeps = (
            case.sweeps if case.explicit and case.solver == "cholesky" else case.sweeps // 3 + 1
        )
        while ours(sweeps)[1] > target and sweeps < 4 * case.sweeps:
            sweeps += 1
        sweeps = min(sweeps, 1 + np.count_nonzero(ours(sweeps)[2] > target))
        while sweeps > 1 and ours(sweeps - 1)[1] <= target:
            sweeps -= 1
        own_seconds, own_loss, _ = ours(sweeps)
        gap = f"{own_loss / target * (1 + margin) - 1:+.2%}"
        results.append((seconds / own_seconds, peer, seconds, own_seconds, sweeps, gap))
    ratio, *details = min(results)
    per_sweep = details[1] / case.sweeps / (details[2] / details[3])
    return [*details, f"{per_sweep:.1f}x", f"{ratio:.1f}x"]


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--workloads", nargs="+", default=["movie", "music", "shop"], help=f"or {[*OTHER_SHAPES]}")
    add("--models", nargs="+", default=["implicit", "explicit"], choices=["implicit", "explicit"])
    add("--solvers", nargs="+", default=["cg", "cholesky"], choices=["cg", "cholesky"])
    add("--peers", nargs="+", default=list(PEERS), choices=list(PEERS))
    add("-k", nargs="+", type=int, default=[64, 128])
    add("--dtype", default="float32", choices=["float32", "float64"])
    add("--sweeps", type=int, default=10)
    add("--margin", type=float, default=0.001)
    args = options.parse_args()

    def rows() -> Iterator[list[Any]]:
        for model, solver, name in product(args.models, args.solvers, args.workloads):
            X = load(args.shared, name, stars=model == "explicit").astype(args.dtype)
            for k in args.k:
                case = Case(model == "explicit", k, solver, args.sweeps, args.threads)
                peers = [peer for peer in peers_for(case, X.dtype) if peer in args.peers]
                if peers:
                    yield [model, solver, name, k, *compare(X, case, peers, args.margin)]

    print_versions(*args.peers)
    header = ["model", "solver", "workload", "k", "peer", "peer (s)", "alsrec (s)", "sweeps"]
    print_table([*header, "loss", "per sweep", "whole fit"], rows(), width=8)


if __name__ == "__main__":
    main()
