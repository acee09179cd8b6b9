"""Time and peak memory on 10 and 100 million interactions, each fit in a process of its own.

Memory is the peak of the whole process, with the matrix loaded in the form that the library takes.
"""

import contextlib
import io
import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from common import parser, print_table, print_versions, timed
from peers import PEERS, Case, prepare_alsrec
from scipy import sparse
from workloads import CACHE, Shape, make_counts


def make(millions: int) -> Path:
    path = CACHE / f"scale-{millions}.npz"
    if not path.exists():
        shape = 50_000 * millions, 5_000 * millions, 1_030_000 * millions
        CACHE.mkdir(exist_ok=True)
        sparse.save_npz(path, make_counts(Shape(*shape, 0.9, 0.7)), compressed=False)
    return path


def measure(path: Path, library: str, case: Case) -> tuple[str, float, float]:
    X = sparse.load_npz(path)
    entries, fit = f"{X.nnz:,}", {"alsrec": prepare_alsrec, **PEERS}[library](X, case)
    del X
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of loading and converting.
    with contextlib.redirect_stdout(io.StringIO()):
        seconds, _ = timed(fit)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return entries, seconds, int(peak) * 1024 / 1e9


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--millions", nargs="+", type=int, default=[10, 100])
    options.add_argument("--libraries", nargs="+", default=["alsrec", *PEERS])
    options.add_argument("--sweeps", type=int, default=1)
    args = options.parse_args()
    case = Case(False, 64, "cg", args.sweeps, args.threads)

    def rows() -> Iterator[list[Any]]:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            for millions in args.millions:
                path = pool.submit(make, millions).result()
                for library in args.libraries:
                    yield [library, *pool.submit(measure, path, library, case).result()]

    print_versions(*PEERS)
    print_table(["library", "entries", "fit (s)", "peak (GB)"], rows())


if __name__ == "__main__":
    main()
