"""Load the OpenMP runtime so that it neither wastes a busy machine nor hangs after a fork.

GCC's runtime keeps a pool of workers for each thread. The one thread that survives a fork would
wait for ever on workers that did not. LLVM's runtime starts afresh in a child, unless told not to.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_info

# By default a waiting thread spins for milliseconds, even on the core that the awaited one needs.
# This many turns bridge the gap between two kernels, and no more.
_SPINS = "2000"
_FORKED_WITHOUT_EXEC = 0x40  # Among the flags in Linux's /proc/self/stat.


def _was_forked() -> bool:
    stat = Path("/proc/self/stat")
    flags = stat.read_bytes().rpartition(b")")[2].split()[6] if stat.exists() else 0
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


def _count_runtimes() -> int:
    return sum(pool["prefix"] == "libgomp" for pool in threadpool_info())


@contextmanager
def _setting(variable: str, value: str) -> Iterator[None]:
    previous, os.environ[variable] = os.environ.get(variable), value
    try:
        yield
    finally:
        del os.environ[variable]
        if previous is not None:
            os.environ[variable] = previous


def _load() -> bool:
    """Return whether the runtime may hold a pool from before a fork."""
    before = _count_runtimes() if _was_forked() else 0
    is_ours_to_set = not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}.intersection(os.environ)
    # GCC's runtime reads its settings as it is loaded, and LLVM's when it is first called.
    with _setting("GOMP_SPINCOUNT", _SPINS) if is_ours_to_set else nullcontext():
        cpu = import_module("alsrec._kernels._cpu")
    may_hold_pool = before > 0 and before == _count_runtimes()
    # scikit-learn lets several copies of LLVM's runtime start, but turns off their fork handlers.
    import_module("sklearn")
    with _setting("KMP_INIT_AT_FORK", "TRUE"):
        cpu.max_threads()
    return may_hold_pool


_has_dead_pool = _load()
_forking = threading.local()


def can_start_threads() -> bool:
    """False only on the thread that survived a fork with a pool that could not be ended first."""
    return not _has_dead_pool or threading.current_thread() is not threading.main_thread()


def _before_fork() -> None:
    _forking.pool_ended = can_start_threads() and import_module("alsrec._kernels._cpu").end_pool()


def _in_child() -> None:
    global _has_dead_pool
    _has_dead_pool = not getattr(_forking, "pool_ended", False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
