"""What the benchmarks share: options, timing and tables."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import distribution
from typing import Any

from public_data import DEFAULT_FOLDER, PublicData

import alsrec


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument(
        "--data",
        type=PublicData,
        default=str(DEFAULT_FOLDER),
        metavar="FOLDER",
        help="the public data sets, laid out as in benchmarks/README.md (default: %(default)s)",
    )
    options.add_argument("--threads", type=int, default=2)
    return options


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest time of some calls, in seconds, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def median_time(function: Callable[[], Any], repeats: int, earlier: Sequence[float] = ()) -> float:
    """The median seconds of `repeats` calls, of which some may have been timed `earlier`."""
    later = [timed(function)[0] for _ in range(repeats - len(earlier))]
    return statistics.median([*earlier, *later])


def build_of(package: str) -> str:
    """Its version and origin. PyPI takes no wheel with the tag of a local Linux build."""
    installed = distribution(package)
    lines = (installed.read_text("WHEEL") or "").splitlines()
    tag = next((line.removeprefix("Tag: ") for line in lines if line.startswith("Tag: ")), "no tag")
    is_local = "-linux_" in tag or "dir_info" in (installed.read_text("direct_url.json") or "")
    return f"{package} {installed.version}: {'built from source' if is_local else 'wheel'} ({tag})"


def print_versions(*peers: str) -> None:
    alsrec.show_versions()
    print(*map(build_of, peers), sep="\n", end="\n\n", flush=True)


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
    """Print the tables asked for. Each is a function from the public data to its rows."""
    options, names = parser(description), [table.__name__ for table in headers]
    options.add_argument("--tables", nargs="+", choices=names, default=names)
    arguments = options.parse_args()
    print_versions()
    for table, header in headers.items():
        if table.__name__ in arguments.tables:
            print_table(header, table(arguments.data), width=15)
