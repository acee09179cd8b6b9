"""How many threads the kernels use, and how BLAS and Ctrl-C fit around them."""

import os
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from alsrec._kernels import _cpu

#: Multiply-adds that one thread may do between two looks at Ctrl-C: a fraction of a second.
BATCH_WORK = 2e9

_forked = False


@cache
def _cores() -> int:
    return joblib.cpu_count()  # Unlike OpenMP, this knows a container's CPU quota.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count(n_threads: int | None) -> int:
    """The number of threads to run for an estimator's `n_threads`."""
    # libgomp hangs in a forked child that starts threads after its parent has.
    if _forked or not _cpu.openmp_version():
        return 1
    if n_threads is None or n_threads == -1:
        n_threads = _cpu.max_threads()
    return min(n_threads, _cores())


def batches(n_rows: int, work_per_row: float, n_threads: int, step: int = 1) -> Iterator[slice]:
    """Cut rows into kernel calls so short that Python sees Ctrl-C between them.

    Every batch but the last holds a multiple of `step` rows.
    """
    size = n_threads * step * max(1, int(BATCH_WORK / max(work_per_row * step, 1)))
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


class _SerialBlas(ContextDecorator):
    """A re-entrant context, or decorator, that holds BLAS to one thread.

    The setting belongs to the whole process, so the first caller in makes it and the last one out
    restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas().limit(limits=1)
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()

    def forget_callers(self) -> None:
        """Start afresh in a forked child, where the threads that were inside do not exist."""
        if self._callers:
            self._limit.restore_original_limits()
        self._lock, self._callers = threading.Lock(), 0


serial_blas = _SerialBlas()


def _after_fork() -> None:
    global _forked
    _forked = True
    serial_blas.forget_callers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
