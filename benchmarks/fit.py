"""Time whole fits beside the fastest peer at its best, on the same threads and to the same loss.

The quickest peer and solver runs --sweeps sweeps with its usual number of inner steps, and its loss
is the target, with no margin. "Equal sweeps" is that time over alsrec's for as many sweeps. "Peer"
is the library and settings that reach the target soonest, as contest.py finds them, and "To its
loss" is that time over alsrec's. Times are medians, and "Runs" says of how many for the peer.
"""

import statistics
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from common import parser, print_table, print_versions
from contest import Contender, Runs, best_peer, contenders, own_sweeps
from peers import PEERS, Case, installed
from public_data import PublicData
from scipy import sparse
from workloads import SHAPES, workload

SYNTHETIC = ["movie", "music", "shop"]
REAL = ["gowalla", "citeulike-a", "tafeng", "amazon-beauty"]


class Table(NamedTuple):
    workloads: list[str]
    ranks: list[int]
    solver: str = "cg"
    explicit: bool = False
    nonnegative: bool = False


TABLES = {
    "cg": Table(SYNTHETIC + REAL, [64, 128]),
    "cholesky": Table(SYNTHETIC + REAL, [64], solver="cholesky"),
    "large-k": Table(["gowalla"], [1024]),
    "nonnegative": Table(["citeulike-a", "tafeng"], [64], nonnegative=True),
    "nonnegative-explicit": Table(["ml-latest-small"], [64], explicit=True, nonnegative=True),
    "explicit": Table([*SYNTHETIC, "ml-latest-small"], [64], explicit=True),
}
RATIOS = ["To its loss", "Equal sweeps"]
HEADER = [
    "Workload",
    "k",
    "Peer (s)",
    "Peer sweeps",
    "alsrec (s)",
    "Sweeps",
    *RATIOS,
    "Runs",
    "Peer",
]


@cache
def load(data: PublicData, name: str, explicit: bool) -> sparse.csr_matrix:
    """A workload, or the training part of a public data set."""
    if name in SHAPES:
        return workload(name, stars=explicit)
    return (data.explicit if explicit else data.implicit)(name)[0]


def compare(
    X: sparse.csr_matrix, case: Case, peers: list[str], repeats: int, patience: float
) -> list[Any]:
    """The columns of `HEADER` that follow k. alsrec's time is infinite if it misses the loss."""
    target, usual, best, peer_sweeps = best_peer(X, case, contenders(case, X.dtype, peers))
    ours = Runs(Contender("alsrec", {}), X, case)
    sweeps = own_sweeps(ours, target)
    peer_time = best.time(peer_sweeps, repeats, patience)
    own_time = ours.time(sweeps, repeats, patience) if sweeps else float("inf")
    slow, fast = (runs.time(case.sweeps, repeats, patience) for runs in (usual, ours))
    ratios, n_runs = (peer_time / own_time, slow / fast), len(best.seconds[peer_sweeps])
    return [peer_time, peer_sweeps, own_time, sweeps, *ratios, n_runs, str(best.contender)]


def summary(rows: pd.DataFrame) -> Iterator[list[Any]]:
    groups = [*rows.groupby("k"), ("all", rows)] if rows.k.nunique() > 1 else [("all", rows)]
    for k, group in groups:
        ratios = group[RATIOS]
        means = (statistics.geometric_mean(r) if r.all() else 0.0 for _, r in ratios.items())
        yield [k, *means, *ratios.min()]


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    add("--workloads", nargs="+", help=f"instead of a table's own: public sets, or {[*SHAPES]}")
    add("-k", nargs="+", type=int, help="instead of a table's own")
    add("--peers", nargs="+", default=list(PEERS), choices=list(PEERS))
    add("--dtype", default="float32", choices=["float32", "float64"])
    add("--sweeps", type=int, default=10)
    add("--repeats", type=int, default=3, help="fits in each median (default: %(default)s)")
    add("--patience", type=float, default=20, help="the most seconds for one median's repeats")
    add("--csv", type=Path, help="where to write each row as it comes, such as doc/fit_times.csv")
    args = options.parse_args()
    peers, measured = installed(args.peers), []

    def rows(title: str) -> Iterator[list[Any]]:
        table = TABLES[title]
        for name, k in product(args.workloads or table.workloads, args.k or table.ranks):
            case = Case(
                table.explicit, k, table.solver, args.sweeps, args.threads, table.nonnegative
            )
            X = load(args.data, name, case.explicit).astype(args.dtype)
            if not contenders(case, X.dtype, peers):
                return
            row = [name, k, *compare(X, case, peers, args.repeats, args.patience)]
            measured.append({"Table": title, **dict(zip(HEADER, row, strict=True))})
            if args.csv:
                pd.DataFrame(measured).to_csv(args.csv, index=False, float_format="%.3g")
            yield row

    print_versions(*peers)
    for title in args.tables:
        print(title)
        print_table(HEADER, rows(title), width=13)
        if own := [row for row in measured if row["Table"] == title]:
            header = [
                f"{kind}: {r.lower()}" for kind in ("geometric mean", "least") for r in RATIOS
            ]
            print_table(["k", *header], summary(pd.DataFrame(own)), width=4)


if __name__ == "__main__":
    main()
