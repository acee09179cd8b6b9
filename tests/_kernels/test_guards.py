import itertools
import random
import signal
import sys
import threading

import pytest
from threadpoolctl import ThreadpoolController

from alsrec._core import Journal
from alsrec._kernels.threads import serial_blas
from alsrec._recommender.locking import ReadWriteLock


@pytest.fixture
def interrupt_soon():
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs setitimer")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def is_free(lock):
    def write():
        with lock.unchanging, lock.writing():
            pass

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    writer.join(60)
    return not writer.is_alive()


def test_a_storm_of_interrupts_leaves_no_lock_held_and_blas_as_it_was(interrupt_soon):
    lock, blas = ReadWriteLock(), ThreadpoolController().select(user_api="blas")

    @serial_blas
    def use_all():
        with lock.reading(), lock.reading():
            pass
        with lock.unchanging, serial_blas, lock.writing():
            pass

    def use_until_interrupted():
        interrupt_soon(random.uniform(1e-6, 5e-5))
        while True:
            use_all()

    use_all()  # The first use searches for libraries, which would take every interrupt.
    with blas.limit(limits=2):
        before = blas.info()
        for _ in range(1000):
            with pytest.raises(KeyboardInterrupt):
                use_until_interrupted()
            assert is_free(lock)
            assert blas.info() == before


@pytest.mark.parametrize(
    ("held", "wanted"), [("reading", "writing"), ("writing", "reading"), ("writing", "writing")]
)
def test_an_interrupt_ends_a_wait_and_leaves_nothing_held(interrupt_soon, held, wanted):
    lock = ReadWriteLock()

    def wait():
        interrupt_soon(0.02)
        with getattr(lock, wanted)():
            pass

    with getattr(lock, held)(), pytest.raises(KeyboardInterrupt):
        wait()
    assert is_free(lock)


@pytest.mark.parametrize("step", range(60))
def test_a_second_interrupt_at_any_bytecode_does_not_stop_the_undoing(step):
    state, steps, outer = {"a": 0, "b": 0}, itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if not frame.f_globals["__name__"].startswith("alsrec."):  # Such as the collector's hooks.
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    def change(journal):
        journal.put(state, {"a": 1})
        journal.put(state, {"b": 1, "c": 1})
        sys.settrace(trace)
        sys._getframe(1).f_trace, sys._getframe(1).f_trace_opcodes = trace, True
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        try:
            Journal().run(change)
        finally:
            sys.settrace(outer)
    assert state == {"a": 0, "b": 0}
