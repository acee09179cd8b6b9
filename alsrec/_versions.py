"""A report of the build and its surroundings."""

import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info

from alsrec._kernels import _cpu, _levels
from alsrec._kernels.threads import thread_count


def show_versions() -> None:
    """Print the versions, CPU level, OpenMP and BLAS in use, for a bug report or a benchmark.

    Set the environment variable ``ALSREC_CPU_LEVEL`` before the import to force a lower level.

    Examples
    --------
    >>> import alsrec
    >>> alsrec.show_versions()  # doctest: +ELLIPSIS
    alsrec: ...
    """
    for package in ("alsrec", "numpy", "scipy", "scikit-learn", "narwhals"):
        print(f"{package}: {version(package)}")
    print(f"Python: {platform.python_version()} on {platform.platform()}")
    print(f"CPU level: {_levels.LEVEL} (available: {', '.join(_levels.AVAILABLE)})")
    print(f"OpenMP: {_cpu.openmp_version() or 'not built in'}, {thread_count(None)} threads")
    for pool in threadpool_info():
        details = (pool["prefix"], pool["version"], pool.get("architecture"))
        name = "BLAS" if pool["user_api"] == "blas" else "OpenMP runtime"
        print(f"{name}: {' '.join(filter(None, details))}, {pool['num_threads']} threads")
