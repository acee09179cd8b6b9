"""Many readers or one writer."""

import os
import threading
import weakref
from typing import Any

from alsrec._kernels._guards import HeldLocks, Reading, Writing


class ReadWriteLock:
    """A lock that readers share. A waiting writer goes before later readers. Not re-entrant.

    Ctrl-C ends a wait for it, and never leaves it held.

    Attributes
    ----------
    unchanging : threading.Lock
        Keeps writers out without ever making a reader wait: for long reads, such as saving.
    """

    def __init__(self) -> None:
        self.reset()
        _locks.add(weakref.ref(self, _locks.discard))

    def reset(self) -> None:
        self.unchanging, self._readers = threading.Lock(), Reading()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def reading(self) -> Reading:
        return self._readers

    def writing(self) -> Writing:
        """Wait for the readers to leave, and keep them out. The caller holds `unchanging`."""
        return Writing(self._readers)


# Unlike a WeakSet, this can be copied while another thread adds to it.
_locks: set[weakref.ref[ReadWriteLock]] = set()
_doors = HeldLocks()


def _living_locks() -> list[ReadWriteLock]:
    return [lock for reference in _locks.copy() if (lock := reference())]


def _before_fork() -> None:
    """Let updates end, since a child has none of the threads that would finish them."""
    _doors.acquire(sorted((lock.reading().door for lock in _living_locks()), key=id))


def _in_child() -> None:
    _doors.release()
    for lock in _living_locks():
        lock.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_doors.release, after_in_child=_in_child
    )
