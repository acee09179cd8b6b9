"""Many readers or one writer."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class ReadWriteLock:
    """A lock that readers share. A waiting writer goes before later readers. Not re-entrant.

    Attributes
    ----------
    unchanging : threading.Lock
        Keeps writers out without ever making a reader wait: for long reads, such as saving.
    """

    def __init__(self) -> None:
        self.reset()
        _locks.add(self)

    def reset(self) -> None:
        self.unchanging = threading.Lock()
        self.door = threading.Lock()
        self._left = threading.Condition(threading.Lock())
        # A set, not a count: leaving is then right even if Ctrl-C came before entering.
        self._readers: set[object] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    @contextmanager
    def reading(self) -> Iterator[None]:
        reader = object()
        try:
            with self.door:
                self._readers.add(reader)
            yield
        finally:
            self._readers.discard(reader)
            with self._left:
                self._left.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for the readers to leave, and keep them out. The caller holds `unchanging`."""
        with self.door:
            with self._left:
                self._left.wait_for(lambda: not self._readers)
            yield


_locks: weakref.WeakSet[ReadWriteLock] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """Let updates end, since a child has none of the threads that would finish them."""
    _forking.held = ExitStack()
    for lock in sorted(_locks, key=id):
        _forking.held.enter_context(lock.door)


def _in_child() -> None:
    for lock in _locks:
        lock.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.held.close(), after_in_child=_in_child
    )
