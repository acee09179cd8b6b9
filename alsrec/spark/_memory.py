"""Work out what a broadcast needs of each process, and refuse what Spark's settings cannot hold."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

_MIB = 2**20
_RESERVED = 300 * _MIB  # The part of a Java heap that Spark keeps for itself.


class Traffic(NamedTuple):
    """The bytes of a job's broadcast and of its result, and those that one task gathers besides."""

    broadcast: int
    result: int
    gathered: int = 0


def row_bytes(k: int, dtype: np.dtype) -> int:
    """The size of a row of factors, which fills whole cache lines."""
    return -(-k * dtype.itemsize // 64) * 64


def half_step_traffic(
    shape: tuple[int, int],
    k: int,
    dtype: np.dtype,
    variational: bool,
    has_features: tuple[bool, bool],
) -> list[Traffic]:
    """Upper bounds for the users' and the items' half-step, as doc/spark.rst states them."""
    factors = row_bytes(k, dtype)
    wide, single = (1 + k) * dtype.itemsize, dtype.itemsize
    variances = wide * variational
    return [
        Traffic(
            shape[1 - side] * (factors + variances + single)
            + shape[side] * (factors + wide * (variational or has_features[side]) + 3 * single),
            shape[side] * (factors + variances + single),
        )
        for side in (0, 1)
    ]


def check_fits(
    settings: Mapping[str, str], traffic: list[Traffic], what: str, advice: str = ""
) -> None:
    """Raise a MemoryError that names every setting that is too low for `traffic`."""
    broadcast, result, gathered = map(max, zip(*traffic, strict=True))
    master = settings["spark.master"]
    needs = {"spark.driver.memory": (_RESERVED + broadcast + 2 * result, "1g")}
    if _size(settings.get("spark.driver.maxResultSize", "1g"), 1):
        needs["spark.driver.maxResultSize"] = result, "1g"
    if not re.fullmatch(r"local(\[.*\])?", master):
        needs["spark.executor.memory"] = _RESERVED + broadcast, "1g"

    # Each running task has its own Python worker, which holds two copies while it unpickles.
    cores, worker = int(settings.get("spark.executor.cores", 1)), 2 * (broadcast + gathered)
    python = worker * max(int(cores / float(settings.get("spark.task.cpus", 1))), 1)
    if "spark.executor.pyspark.memory" in settings:
        # Spark 4.0 limits a worker to one core's share of this, however many cores its task has.
        needs["spark.executor.pyspark.memory"] = worker * cores, "0"
    elif master.startswith(("yarn", "k8s")):  # These end a container that outgrows its share.
        share = settings.get(
            "spark.executor.memoryOverheadFactor", 0.1 if "yarn" in master else 0.4
        )
        overhead = float(share) * _size(settings.get("spark.executor.memory", "1g"), _MIB)
        needs["spark.executor.memoryOverhead"] = python, f"{max(overhead / _MIB, 384):.0f}m"

    lacking = [
        f"{name} from {settings.get(name, default)} to at least {-(-needed // _MIB)}m"
        for name, (needed, default) in needs.items()
        if needed > _size(settings.get(name, default), 1 if name.endswith("Size") else _MIB)
    ]
    if lacking:
        raise MemoryError(
            f"{what} broadcasts {broadcast / 1e9:,.2f} GB, which must fit in the driver and in "
            f"each executor. Lower n_components, {advice}or restart Spark and raise "
            f"{'; '.join(lacking)}."
        )


def _size(text: str, default_unit: int) -> int:
    """The bytes in a size as Spark writes it."""
    text = text.strip().lower()
    unit = text.lstrip("-0123456789")
    number = max(int(text.removesuffix(unit)), 0)
    return number * (1024 ** "bkmgtp".index(unit[0]) if unit else default_unit)
