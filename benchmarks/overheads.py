"""Where fixed costs show: a tiny fit, the share of a fit that is serial, and a second thread."""

import cProfile
import pstats
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, print_table, print_versions, timed, workload
from fit import compare
from peers import PEERS, Case, peers_for, prepare_alsrec
from scipy import sparse

#: The functions of alsrec._kernels that do nothing but call a parallel loop.
PARALLEL = {"solve_rows", "gram", "multiply_in_place", "transpose", "is_canonical", "sum_rows"}


def tiny(threads: int) -> Iterator[list[Any]]:
    rng = np.random.default_rng(0)
    stars = rng.integers(1, 6, (100, 100)) * (rng.random((100, 100)) < 0.2)
    X = sparse.csr_matrix(stars, dtype=np.float32)
    for explicit in (False, True):
        for k in (10, 32):
            case = Case(explicit, k, "cg", 10, threads)
            row = compare(X, case, peers_for(case, X.dtype), 0.001, repeats=30)
            yield ["explicit" if explicit else "implicit", k, *row[:4], row[-1]]


def threading(shared: Path) -> Iterator[list[Any]]:
    for explicit in (False, True):
        for name in ("movie", "music", "shop"):
            X, case = workload(shared, name, explicit), Case(explicit, 64, "cg", 5, 1)
            two, _ = timed(prepare_alsrec(X, replace(case, threads=2)), 2)
            profile = cProfile.Profile()
            one = timed(lambda: profile.runcall(prepare_alsrec(X, case)))[0]  # noqa: B023
            calls = pstats.Stats(profile).get_stats_profile().func_profiles
            parallel = sum(calls[function].tottime for function in PARALLEL & calls.keys())
            model = "explicit" if explicit else "implicit"
            yield [model, name, one, two, f"{one / two:.2f}x", f"{1 - parallel / one:.1%}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["tiny", "threads"])
    args = options.parse_args()
    print_versions(*PEERS)
    if args.only != "threads":
        header = ["100 x 100", "k", "peer", "peer (s)", "alsrec (s)", "sweeps", "whole fit"]
        print_table(header, tiny(args.threads))
    if args.only != "tiny":
        header = ["model", "workload", "1 thread (s)", "2 threads (s)", "gain", "serial share"]
        print_table(header, threading(args.shared))


if __name__ == "__main__":
    main()
