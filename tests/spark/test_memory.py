import pickle

import numpy as np
import pytest

pytest.importorskip("pyspark")

from alsrec import ExplicitALS, ImplicitALS
from alsrec._kernels.rows import Terms
from alsrec.datasets import make_interactions
from alsrec.spark._half_step import HalfStep
from alsrec.spark._memory import Traffic, check_fits, half_step_traffic

GB = 2**30
ROOMY = {"spark.driver.memory": "9G", "spark.executor.memory": "4096", "spark.executor.cores": "4"}


@pytest.mark.parametrize("model", [ExplicitALS(40, max_iter=2), ImplicitALS(40, reg=1, max_iter=2)])
def test_the_formulas_bound_the_bytes_closely(model, monkeypatch):
    solve, sizes, variational = Terms.solve, [], isinstance(model, ExplicitALS)

    def measuring(self, problem, solver, result, n_threads):
        step = HalfStep(problem, solver, *result[:2], result[2] is not None)
        if (result[2] is not None) == variational:  # The steps of a pattern are smaller.
            sizes.append([len(pickle.dumps(sent)) for sent in (step, result)])
        return solve(self, problem, solver, result, n_threads)

    monkeypatch.setattr(Terms, "solve", measuring)
    model.fit(make_interactions(3000, 1000, random_state=0).astype(np.float32))
    stated = half_step_traffic((3000, 1000), 40, np.dtype("float32"), variational, (False, False))
    assert np.ravel(sizes[:2]) == pytest.approx(np.array(stated)[:, :2].ravel(), rel=0.03)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"spark.driver.memory": "2g"}, "spark.driver.memory from 2g to at least 3372m"),
        ({"spark.executor.memory": "1g"}, "spark.executor.memory from 1g to at least 1324m"),
        ({"spark.driver.maxResultSize": "900mb"}, "maxResultSize from 900mb to at least 1024m"),
        ({"spark.executor.pyspark.memory": "7g"}, "pyspark.memory from 7g to at least 8192m"),
        ({"spark.master": "yarn"}, "memoryOverhead from 410m to at least 8192m"),
    ],
)
def test_the_error_names_the_setting_to_raise(settings, advice):
    with pytest.raises(MemoryError, match=f"and raise (spark[a-z.]*)?{advice}.$"):
        check_fits(ROOMY | {"spark.master": "spark://head"} | settings, [Traffic(GB, GB)], "It")


def test_fewer_tasks_at_once_need_less_overhead():
    settings = ROOMY | {"spark.master": "yarn", "spark.executor.memoryOverhead": "2g"}
    check_fits(settings | {"spark.task.cpus": "4"}, [Traffic(GB, GB)], "It")
    with pytest.raises(MemoryError, match="at least 4096m"):
        check_fits(settings | {"spark.task.cpus": "2"}, [Traffic(GB, GB)], "It")
    with pytest.raises(MemoryError, match="at least 8192m"):
        check_fits(settings | {"spark.task.cpus": "4"}, [Traffic(GB, GB, 3 * GB)], "It")


def test_a_task_with_all_cores_gets_only_one_cores_share_of_the_python_limit():
    settings = ROOMY | {"spark.master": "yarn", "spark.task.cpus": "4"}
    check_fits(settings | {"spark.executor.pyspark.memory": "8g"}, [Traffic(GB, GB)], "It")
    with pytest.raises(MemoryError, match=r"pyspark.memory from 2g to at least 8192m"):
        check_fits(settings | {"spark.executor.pyspark.memory": "2g"}, [Traffic(GB, GB)], "It")
