"""What the benchmarks share: options, data, timing and tables."""

import argparse
import importlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from scipy import sparse

import alsrec

CACHE = Path(tempfile.gettempdir()) / "alsrec-workloads"


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--shared",
        type=Path,
        default=Path("../shared"),
        help="the folder with tools/splits.py, tools/workloads.py and data/",
    )
    options.add_argument("--threads", type=int, default=2)
    return options


def tool(shared: Path, name: str) -> ModuleType:
    """Import `splits` or `workloads` from the data folder."""
    if not (shared / "tools" / f"{name}.py").exists():
        sys.exit(f"There is no {shared / 'tools' / name}.py. Pass its folder as --shared.")
    sys.path.append(str(shared / "tools"))
    return importlib.import_module(name)


def workload(shared: Path, name: str, stars: bool = False) -> sparse.csr_matrix:
    """A synthetic workload as counts or star ratings, made once and then kept on disk."""
    path = CACHE / f"{name}{'-stars' * stars}.npz"
    if not path.exists():
        workloads = tool(shared, "workloads")
        matrix = workloads.counts(*workloads.SHAPES[name])
        CACHE.mkdir(exist_ok=True)
        sparse.save_npz(path, workloads.stars(matrix) if stars else matrix, compressed=False)
    return sparse.load_npz(path)


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest time of some calls, in seconds, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def print_versions(*peers: str) -> None:
    alsrec.show_versions()
    print(", ".join(f"{peer} {version(peer)}" for peer in peers), end="\n\n", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], width: int = 12) -> None:
    """Print each row as soon as it is measured."""

    def line(cells: Sequence[Any]) -> None:
        texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
        padded = (
            text.ljust(max(width, len(title))) for text, title in zip(texts, header, strict=True)
        )
        print("  ".join(padded).rstrip(), flush=True)

    line(header)
    for row in rows:
        line(row)
    print()


def run_tables(description: str | None, headers: dict[Any, list[str]]) -> None:
    """Print the tables asked for. Each is a function from the data folder to its rows."""
    options, names = parser(description), [table.__name__ for table in headers]
    options.add_argument("--tables", nargs="+", choices=names, default=names)
    arguments = options.parse_args()
    print_versions()
    for table, header in headers.items():
        if table.__name__ in arguments.tables:
            print_table(header, table(arguments.shared), width=15)
