"""How many threads the kernels use, and how BLAS and Ctrl-C fit around them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ContextDecorator
from functools import cache

import joblib
from threadpoolctl import LibController, ThreadpoolController

from alsrec._kernels import _cpu
from alsrec._kernels._guards import BlasLimit, SerialBlas
from alsrec._kernels.openmp import can_start_threads

#: Multiply-adds that one thread may do between two looks at Ctrl-C: a fraction of a second.
BATCH_WORK = 2e9

#: The C functions that get and set each library's limit, and whether each thread has its own.
#: FlexiBLAS needs none, since the library behind it is found too.
_LIMITS = {
    "openblas": ("openblas_get_num_threads", "openblas_set_num_threads", False),
    "openblas on openmp": ("omp_get_max_threads", "omp_set_num_threads", True),
    "mkl": ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads_Local", True),
    "blis": ("bli_thread_get_num_threads", "bli_thread_set_num_threads", False),
}


@cache
def _cores() -> int:
    return joblib.cpu_count()  # Unlike OpenMP, this knows a container's CPU quota.


def thread_count(n_threads: int | None) -> int:
    """The number of threads to run for an estimator's `n_threads`."""
    if not (_cpu.openmp_version() and can_start_threads()):
        return 1
    if n_threads is None or n_threads == -1:
        n_threads = serial_blas.openmp_limit()
    return min(n_threads, _cores())


def batches(n_rows: int, work_per_row: float, n_threads: int, step: int = 1) -> Iterator[slice]:
    """Cut rows into kernel calls so short that Python sees Ctrl-C between them.

    Every batch but the last holds a multiple of `step` rows.
    """
    size = n_threads * step * max(1, int(BATCH_WORK / max(work_per_row * step, 1)))
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


def _address(library: LibController, function: str) -> int | None:
    """Where a function is, under any of the names that builds of OpenBLAS give it."""
    for prefix in ("", "scipy_"):
        for suffix in ("", "64_", "_64"):
            if found := getattr(library.dynlib, prefix + function + suffix, None):
                return ctypes.cast(found, ctypes.c_void_p).value
    return None


def _blas_limits() -> list[BlasLimit]:
    """The limit of each BLAS that is loaded.

    threadpoolctl only finds them. Its own setters can be interrupted, and from version 3.8 they
    obey one thread and ignore the others.
    """
    limits = []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        kind = library.internal_api
        if kind == "openblas" and library.threading_layer == "openmp":
            kind = "openblas on openmp"
        if kind in _LIMITS:
            *functions, per_thread = _LIMITS[kind]
            getter, setter = (_address(library, function) for function in functions)
            if getter and setter:
                limits.append(BlasLimit(getter, setter, per_thread))
    return limits


class _SerialBlas(SerialBlas, ContextDecorator):
    """A context, or decorator, that holds BLAS to one thread. Each thread must enter for itself."""


serial_blas = _SerialBlas(_blas_limits)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_other_threads)
