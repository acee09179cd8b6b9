"""Interrupts, forks, threads, memory limits and leaks."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
from _thread import interrupt_main
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec._kernels import rows
from alsrec.datasets import make_interactions

CLICKS = make_interactions(1500, 600, random_state=0)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def fit_and_serve(_=None):
    return ImplicitALS(16, max_iter=3, random_state=0).fit(CLICKS).recommend(CLICKS)[1]


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def run(script, **environment):
    command = [sys.executable, "-P", "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_ctrl_c_leaves_the_last_fit_and_the_blas_settings():
    model = ImplicitALS(16, max_iter=2, random_state=0).fit(CLICKS)
    before, threads = model.recommend(CLICKS)[1], blas_threads()
    threading.Timer(0.1, interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9, tol=0).fit(CLICKS[:900])
    assert_array_equal(model.recommend(CLICKS)[1], before)
    assert blas_threads() == threads


def test_a_large_half_step_returns_to_python_often_and_covers_every_row_once():
    indptr = np.arange(0, 10**8 + 1, 20)
    batches = list(rows._batches(indptr, *rows._work(64, rows.Solver(3, exact=False)), 2))
    assert max(np.diff(indptr[batch]).sum() for batch in batches) < 4e6
    ranges = np.sort(np.concatenate(batches), axis=0)
    assert_array_equal(np.append(ranges[:, 0], len(indptr) - 1), np.append(0, ranges[:, 1]))


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_after_a_fit_can_fit_and_serve():
    expected = fit_and_serve()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_serve).get(timeout=120), expected)


def test_many_threads_fit_and_serve_at_once_and_restore_blas():
    expected = fit_and_serve()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as pool:
        before = blas_threads()
        for result in pool.map(fit_and_serve, range(16)):
            assert_array_equal(result, expected)
        assert blas_threads() == before


@on_linux
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer needs the address space")
def test_under_a_memory_cap_kernels_and_large_requests_raise_memory_error():
    result = run("""
        import resource, numpy as np
        from scipy import sparse
        from alsrec import ImplicitALS
        from alsrec._kernels import dense, rows

        k = 8000
        ones, factors = np.ones(k + 1), dense.aligned(1, k, float)
        terms = rows.Terms(np.array([0, 1]), np.int32([0]), 1, None, None)
        problem = rows.RowProblem(factors, ones, ones[:1], ones, ones)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
        for call in (
            lambda: rows.solve_rows(terms, problem, rows.Solver(), factors, None, None, 1),
            lambda: ImplicitALS(1000).fit(sparse.eye_array(10**6)),
        ):
            try:
                call()
            except MemoryError as error:
                print(error)
    """)
    assert "No memory is left to solve rows" in result.stdout, result.stderr
    assert "n_components=1000 needs 16.2 GB" in result.stdout


def test_an_unknown_cpu_level_is_refused():
    assert "offer only baseline" in run("import alsrec", ALSREC_CPU_LEVEL="avx9").stderr


@on_linux
@pytest.mark.slow
def test_ten_thousand_rounds_of_fit_update_and_recommend_leak_nothing():
    events = np.random.default_rng(0).integers(1, 9, (40, 3))

    def resident_after(rounds):
        for i in range(rounds):
            model = (ExplicitALS, ImplicitALS)[i % 2](5, reg=1.0, max_iter=1, n_threads=1)
            recommender = Recommender(model).fit(events[:, :2], events[:, 2])
            recommender.partial_fit([[99, 1]], [3]).recommend([99, 1], n=3)
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    first = resident_after(500)
    assert resident_after(10_000) - first < 1e6
