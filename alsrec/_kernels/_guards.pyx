"""What must be undone whatever happens: locks, the limit on BLAS, and half an update.

Python can raise Ctrl-C, or switch threads, between any two bytecodes. Compiled code has none, so
here either can happen only while it waits for a lock or calls back into Python.
"""

import threading

from cpython.pythread cimport PyThread_get_thread_ident as this_thread

from alsrec._kernels._cpu import max_threads

ctypedef int (*Getter)() noexcept
ctypedef void (*Setter)(int) noexcept


cdef class Reading:
    """A context that any number of threads can be in. They come in through `door`."""

    cdef readonly object door
    cdef object occupied  # Held from the first reader in to the last one out.
    cdef Py_ssize_t n_readers

    def __init__(self):
        self.door, self.occupied = threading.Lock(), threading.Lock()

    def __enter__(self):
        with self.door:
            if not self.n_readers:
                self.occupied.acquire()
            self.n_readers += 1

    def __exit__(self, *exception):
        self.n_readers -= 1
        if not self.n_readers:
            self.occupied.release()


cdef class Writing:
    """A context that shuts the readers' door, and then waits for them to leave."""

    cdef Reading readers

    def __init__(self, Reading readers):
        self.readers = readers

    def __enter__(self):
        self.readers.door.acquire()
        try:
            with self.readers.occupied:
                pass
        except BaseException:
            self.readers.door.release()
            raise

    def __exit__(self, *exception):
        self.readers.door.release()


cdef class HeldLocks:
    """Locks that a thread takes in one call and gives back in another."""

    cdef dict by_thread

    def __init__(self):
        self.by_thread = {}

    def acquire(self, locks):
        held = self.by_thread[this_thread()] = []
        for lock in locks:
            lock.acquire()
            held.append(lock)

    def release(self):
        for lock in self.by_thread.pop(this_thread(), ()):
            lock.release()


cdef class BlasLimit:
    """A library's thread limit, given by the addresses of the C functions that get and set it."""

    cdef Getter get
    cdef Setter set
    cdef bint per_thread
    cdef dict replaced  # The limit to restore, by thread, or under None for the whole process.

    def __init__(self, size_t getter, size_t setter, bint per_thread):
        self.get, self.set = <Getter> getter, <Setter> setter
        self.per_thread, self.replaced = per_thread, {}

    cdef lower(self):
        cdef int limit = self.get()
        if limit > 1:
            self.replaced[this_thread() if self.per_thread else None] = limit
            self.set(1)

    cdef restore(self):
        limit = self.replaced.pop(this_thread() if self.per_thread else None, None)
        if limit is not None and self.get() == 1:  # Or the user has set another since.
            self.set(limit)


cdef class SerialBlas:
    """A re-entrant context that holds each limit of ``find_limits()`` at one thread.

    A thread restores its own limits when it leaves. The last one out restores those of the process.
    """

    cdef object find_limits
    cdef list limits
    cdef dict inside  # For each thread, OpenMP's limit at each of its entries.

    def __init__(self, find_limits):
        self.find_limits, self.inside = find_limits, {}

    def __enter__(self):
        cdef BlasLimit limit
        if self.limits is None:
            found = self.find_limits()
            if self.limits is None:  # Or another thread was quicker.
                self.limits = found
        entries = [max_threads()]
        self.inside[this_thread()] = self.inside.get(this_thread(), []) + entries
        for limit in self.limits:
            limit.lower()

    def __exit__(self, *exception):
        entries = self.inside[this_thread()]
        entries.pop()
        if not entries:
            del self.inside[this_thread()]
            self.restore()

    cdef restore(self):
        cdef BlasLimit limit
        for limit in self.limits or ():
            if limit.per_thread or not self.inside:
                limit.restore()

    def openmp_limit(self):
        """OpenMP's limit outside this context. A BLAS built on OpenMP has no other to lower."""
        entries = self.inside.get(this_thread())
        return entries[0] if entries else max_threads()

    def forget_other_threads(self):
        """For a forked child, in which they do not exist."""
        entries = self.inside.get(this_thread())
        self.inside = {this_thread(): entries} if entries else {}
        if not entries:
            self.restore()


def run_or_undo(change, argument, list undo):
    """Call ``change(argument)``. If it raises, call all that is then in `undo`, last first."""
    try:
        change(argument)
    except BaseException:
        while undo:
            try:
                undo[len(undo) - 1]()
            except (KeyboardInterrupt, SystemExit):  # A second signal must not leave half.
                continue
            undo.pop()
        raise
