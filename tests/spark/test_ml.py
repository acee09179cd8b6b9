import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("pyspark")

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from alsrec import ExplicitALS, Recommender
from alsrec.spark import ALS

SMALL = {"n_components": 3, "max_iter": 1, "random_state": 0}


@pytest.mark.filterwarnings("ignore:unclosed running multiprocessing pool:ResourceWarning")
def test_a_pipeline_is_tuned_saved_and_loaded(frame, events, tmp_path):
    als = ALS(userCol="who", itemCol="what", predictionCol="guess", numBlocks=1, **SMALL)
    search = CrossValidator(
        estimator=Pipeline(stages=[als]),
        estimatorParamMaps=ParamGridBuilder().addGrid(als.reg, [0.001, 10.0]).build(),
        evaluator=RegressionEvaluator(labelCol="rating", predictionCol="guess"),
        numFolds=2,
        parallelism=2,
        seed=0,
    ).fit(frame.coalesce(1))
    gc.collect()  # CrossValidator leaves its thread pool open.
    assert search.avgMetrics[1] < search.avgMetrics[0]

    search.bestModel.save(str(tmp_path / "best"))
    found = PipelineModel.load(str(tmp_path / "best")).transform(frame).toArrow()
    expected = Recommender(ExplicitALS(reg=10.0, **SMALL)).fit(events, events["rating"])
    assert_allclose(found["guess"], expected.predict(found), atol=1e-4)


@pytest.mark.oldest_spark
def test_a_grid_of_numpy_numbers_is_saved(spark, tmp_path):
    als = ALS(implicitPrefs=np.True_, reg=np.float32(0.5))
    grid = ParamGridBuilder().addGrid(als.n_components, 2 ** np.arange(2, 4)).build()
    search = CrossValidator(estimator=als, estimatorParamMaps=grid, evaluator=RegressionEvaluator())
    search.save(str(tmp_path / "search"))
    loaded = CrossValidator.load(str(tmp_path / "search"))
    als = loaded.getEstimator()
    assert [params[als.n_components] for params in loaded.getEstimatorParamMaps()] == [4, 8]
    assert (als.getOrDefault("implicitPrefs"), als.getOrDefault("reg")) == (True, 0.5)


def test_a_parameter_of_mllib_is_refused_by_name():
    with pytest.raises(TypeError, match=r"no parameter regParam. It has .*n_components"):
        ALS(regParam=0.1)


def test_a_parameter_of_the_other_model_is_refused(frame):
    with pytest.raises(ValueError, match="Invalid parameter 'alpha'"):
        ALS(userCol="who", itemCol="what", alpha=40).fit(frame)
