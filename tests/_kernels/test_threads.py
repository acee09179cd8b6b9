import ctypes
import os
import platform
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from alsrec._kernels import _cpu
from alsrec._kernels._guards import BlasLimit, SerialBlas
from alsrec._kernels.threads import serial_blas, thread_count

with_libgomp = pytest.mark.skipif(
    sys.platform != "linux"
    or "GCC" not in platform.python_compiler()
    or not any(pool["prefix"] == "libgomp" for pool in threadpool_info())
    or thread_count(None) < 2,
    reason="needs Linux, GCC's OpenMP and two cores",
)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@contextmanager
def another_thread_in(context):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(context.__enter__).result()
        try:
            yield pool
        finally:
            pool.submit(context.__exit__).result()


def test_the_users_limit_holds_after_a_worker_has_been_inside():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(serial_blas(blas_threads)).result()
        for limit in (1, 2):
            with threadpool_limits(limit, "blas"):
                assert blas_threads() == {limit}


def test_a_worker_gets_one_thread_while_the_main_thread_holds_a_limit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(serial_blas(blas_threads)).result() == {1}
        assert blas_threads() == {2}


def test_the_last_thread_out_restores_the_limit_though_it_was_not_the_first_in():
    with threadpool_limits(2, "blas"):
        with another_thread_in(serial_blas):
            serial_blas.__enter__()
        inside = blas_threads()
        serial_blas.__exit__()
        assert (inside, blas_threads()) == ({1}, {2})


def test_a_limit_that_the_user_sets_meanwhile_is_kept():
    with threadpool_limits(3, "blas"):
        with another_thread_in(serial_blas):
            threadpool_limits(2, "blas")
        assert blas_threads() == {2}


def test_each_thread_restores_a_limit_that_is_its_own():
    own = threading.local()
    functions = (
        ctypes.CFUNCTYPE(ctypes.c_int)(lambda: getattr(own, "limit", 4)),
        ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda limit: setattr(own, "limit", limit)),
    )
    addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
    context, own.limit = SerialBlas(lambda: [BlasLimit(*addresses, True)]), 3
    with another_thread_in(context) as pool:
        with context:
            assert own.limit == 1
        assert (own.limit, pool.submit(functions[0]).result()) == (3, 1)


def test_kernels_keep_their_threads_when_blas_lowers_the_limit_of_openmp():
    before = thread_count(None)
    with serial_blas, threadpool_limits(1, "openmp"), serial_blas:
        assert thread_count(None) == before
    with threadpool_limits(1, "openmp"), serial_blas:
        assert thread_count(None) == 1


def run(script, **environment):
    prelude = """
        import ctypes, os, signal, time

        def fit(n_threads=2):
            from alsrec import ImplicitALS
            from alsrec.datasets import make_interactions
            model = ImplicitALS(16, max_iter=2, n_threads=n_threads, random_state=0)
            return model.fit(make_interactions(1500, 600, random_state=0)).user_factors_.tobytes()

        def use_openmp():
            body = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
            ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)

        def become_child():
            if os.fork():
                os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
            signal.alarm(120)  # A hang must not outlive the test.

        def count_threads():
            return len(os.listdir("/proc/self/task"))
    """
    command = [sys.executable, "-P", "-c", textwrap.dedent(prelude) + textwrap.dedent(script)]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    environment = inherited | {"OPENBLAS_NUM_THREADS": "1"} | environment
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stderr


@with_libgomp
@pytest.mark.parametrize("in_parent", ["fit()", "import alsrec; use_openmp()", "pass"])
def test_a_child_and_a_grandchild_fit_on_two_threads(in_parent):
    run(f"""
        {in_parent}
        for _ in range(2):
            become_child()
            expected, before = fit(1), count_threads()
            assert fit(2) == expected
            assert count_threads() > before
    """)


@with_libgomp
def test_a_child_that_imports_late_does_not_wait_for_its_parents_workers():
    run("""
        use_openmp()
        for _ in range(2):
            become_child()
            assert fit(2) == fit(1)
    """)


@with_libgomp
@pytest.mark.skipif(
    any(pool["prefix"] == "libomp" for pool in threadpool_info()), reason="built by Clang"
)
@pytest.mark.parametrize(("setting", "spins"), [({}, "2000"), ({"GOMP_SPINCOUNT": "9"}, "9")])
def test_spinning_is_cut_short_unless_the_user_chose_and_the_environment_is_left(setting, spins):
    script = """
        before = dict(os.environ)
        import alsrec._kernels
        assert os.environ.get("GOMP_SPINCOUNT") == before.get("GOMP_SPINCOUNT")
    """
    assert f"GOMP_SPINCOUNT = '{spins}'" in run(script, OMP_DISPLAY_ENV="verbose", **setting)


@pytest.mark.skipif(_cpu.openmp_version() > 0, reason="built with OpenMP")
def test_without_openmp_there_is_one_thread():
    assert thread_count(2) == 1
