"""Where fixed costs show: a tiny fit, and the share of a fit outside the parallel loops."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import median_time, parser, print_table, print_versions
from contest import contenders
from fit import HEADER, SYNTHETIC, compare, load
from peers import PEERS, Case, alsrec_model, installed
from scipy import sparse

from alsrec import Recommender

KERNELS = Path(__file__).parents[1] / "alsrec" / "_kernels"


def tiny(args: Any) -> Iterator[list[Any]]:
    random = np.random.default_rng(0)
    stars = random.integers(1, 6, (100, 100)) * (random.random((100, 100)) < 0.2)
    X = sparse.csr_matrix(stars, dtype=np.float32)
    for model, k in product(args.models, (10, 32)):
        case = Case(model == "explicit", k, "cg", 10, args.threads)
        if contenders(case, X.dtype, args.peers):
            yield [model, k, *compare(X, case, args.peers, repeats=31, patience=np.inf)]


def parallel_kernels() -> Iterator[tuple[Any, str]]:
    """The module and name of each loaded kernel whose source has a ``prange`` loop."""
    for source in KERNELS.glob("*.pyx"):
        functions = re.findall(r"^def (\w+)(.*?)(?=^c?def |\Z)", source.read_text(), re.M | re.S)
        for path, module in sys.modules.items():
            if re.fullmatch(rf"alsrec\._kernels\.{source.stem}(_baseline|_x86\w+)?", path):
                yield from ((module, name) for name, body in functions if "prange(" in body)


@dataclass
class Clocked:
    """A kernel that notes the processor time of each call."""

    kernel: Any
    seconds: list[float]

    def __getitem__(self, types: Any) -> "Clocked":
        return Clocked(self.kernel[types], self.seconds)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        result = self.kernel(*arguments, **options)
        self.seconds.append(time.process_time() - start)
        return result


def serial_share(fit: Callable[[], Any]) -> float:
    """The share of a one-thread fit's processor time that is outside those kernels."""
    inside: list[float] = []
    with ExitStack() as stack:
        for module, name in set(parallel_kernels()):
            stack.enter_context(patch.object(module, name, Clocked(getattr(module, name), inside)))
        start = time.process_time()
        fit()
        return 1 - sum(inside) / (time.process_time() - start)


def fit_of(X: sparse.csr_matrix, case: Case, source: str) -> Callable[[], Any]:
    """A table has a row for each entry, in random order, with ids that are not positions."""
    if source == "matrix":
        return partial(alsrec_model(case).fit, X)
    cells = X.tocoo()
    ids = 7 * np.array(cells.coords, np.int64) + 1000
    table = pd.DataFrame({"user": ids[0], "item": ids[1], "value": cells.data})
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    return partial(Recommender(alsrec_model(case)).fit, table[["user", "item"]], table.value)


def serial(args: Any) -> Iterator[list[Any]]:
    for model, name, source in product(args.models, args.workloads, ("matrix", "table")):
        X = load(args.data, name, explicit := model == "explicit")
        alone, together = (
            fit_of(X, Case(explicit, 64, "cg", args.sweeps, n), source) for n in (1, args.threads)
        )
        many, one = (median_time(fit, args.repeats) for fit in (together, alone))
        yield [model, name, source, one, many, one / many, f"{serial_share(alone):.1%}"]


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--tables", nargs="+", default=["tiny", "serial"], choices=["tiny", "serial"])
    add("--models", nargs="+", default=["implicit", "explicit"], choices=["implicit", "explicit"])
    add("--workloads", nargs="+", default=SYNTHETIC)
    add("--sweeps", type=int, default=5, help='of each fit in "serial", at k=64')
    add("--repeats", type=int, default=1, help='fits in each median of "serial"')
    args = options.parse_args()
    args.peers = installed(PEERS)
    print_versions(*args.peers)
    if "tiny" in args.tables:
        print_table(["100 x 100", *HEADER[1:]], tiny(args), width=9)
    if "serial" in args.tables:
        times = ["1 thread (s)", f"{args.threads} threads (s)", "gain"]
        print_table(["model", "workload", "input", *times, "serial share"], serial(args), width=8)


if __name__ == "__main__":
    main()
