"""An Estimator and a Model for pyspark.ml's Pipeline and CrossValidator."""

import os
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param
from pyspark.ml.param.shared import HasPredictionCol, HasWeightCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame

from alsrec import ExplicitALS, ImplicitALS, Recommender, load, save
from alsrec._data.parameters import check_option
from alsrec.spark._fit import fit
from alsrec.spark._scoring import predict

_OWN = {
    "implicitPrefs": (False, "whether to fit ImplicitALS, and not ExplicitALS"),
    "userCol": ("user", "the column of user ids"),
    "itemCol": ("item", "the column of item ids"),
    "ratingCol": ("rating", "the column of ratings or counts, or None to count each row once"),
    "numBlocks": (None, "how many blocks to cut each side into, or None to choose"),
}
_OF_MODELS = sorted({*ExplicitALS().get_params(), *ImplicitALS().get_params()})
_PIECE = 2**24  # The bytes of a saved model in one Parquet row.


class ALS(Estimator, HasPredictionCol, HasWeightCol, DefaultParamsReadable, DefaultParamsWritable):
    """`fit` as a stage of a ``pyspark.ml`` pipeline.

    Parameters
    ----------
    **params
        ``implicitPrefs``, ``userCol``, ``itemCol``, ``ratingCol``, ``weightCol`` and
        ``predictionCol``, as Spark names them; ``numBlocks``; and any parameter of `ExplicitALS`
        or, with ``implicitPrefs=True``, of `ImplicitALS`. Each is a ``Param`` that a grid can vary.

    Examples
    --------
    >>> from alsrec.spark import ALS
    >>> from pyspark.ml.tuning import ParamGridBuilder
    >>> als = ALS(userCol="viewer", itemCol="film", n_components=16)
    >>> len(ParamGridBuilder().addGrid(als.reg, ["auto", 10.0]).build())
    2
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        for name in [*_OWN, *_OF_MODELS]:
            doc = _OWN[name][1] if name in _OWN else "as in ExplicitALS or ImplicitALS"
            setattr(self, name, Param(self, name, doc, _plain))
        self._setDefault(**{name: default for name, (default, _) in _OWN.items()})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set parameters by name, and return this estimator."""
        if unknown := [name for name in params if not hasattr(self, name)]:
            raise TypeError(
                f"ALS has no parameter {unknown[0]}. It has "
                f"{', '.join(param.name for param in self.params)}. The manual's page on Spark "
                "translates MLlib's."
            )
        return self._set(**params)

    def _fit(self, dataset: DataFrame) -> "ALSModel":
        params = {param.name: value for param, value in self.extractParamMap().items()}
        check_option("implicitPrefs", params["implicitPrefs"], False, True)
        estimator = ImplicitALS() if params["implicitPrefs"] else ExplicitALS()
        estimator.set_params(**{name: params[name] for name in _OF_MODELS if name in params})
        recommender = fit(
            Recommender(estimator, user=params["userCol"], item=params["itemCol"]),
            dataset,
            params["ratingCol"] or None,
            params.get("weightCol") or None,
            n_blocks=params["numBlocks"],
        )
        return ALSModel(recommender).setPredictionCol(self.getPredictionCol())


def _plain(value: Any) -> Any:
    """Spark saves parameters as JSON, which has none of NumPy's types."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


class ALSModel(Model, HasPredictionCol, DefaultParamsReadable, DefaultParamsWritable):
    """What `ALS` fits. Its ``transform`` is `predict`.

    Parameters
    ----------
    recommender : Recommender
        The fitted recommender, which is also an attribute: pass it to `recommend`.

    Examples
    --------
    >>> from alsrec import ExplicitALS, Recommender
    >>> from alsrec.spark import ALSModel
    >>> critic = Recommender(ExplicitALS(2)).fit([("ann", "Up"), ("bob", "Jaws")], [5, 3])
    >>> ALSModel(critic).getPredictionCol()
    'prediction'
    """

    def __init__(self, recommender: Any = None) -> None:
        super().__init__()
        self.recommender = recommender

    def setPredictionCol(self, value: str) -> Self:
        """Name the column that ``transform`` adds, and return this model."""
        return self._set(predictionCol=value)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return predict(self.recommender, dataset, self.getPredictionCol())

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    """Stores the file of `alsrec.save` as Parquet, which reaches any file system that Spark can."""

    def saveImpl(self, path: str) -> None:
        assert isinstance(self.instance, ALSModel)
        with tempfile.TemporaryDirectory() as folder:
            save(self.instance.recommender, Path(folder, "model"))
            with Path(folder, "model").open("rb") as file:
                pieces = list(enumerate(iter(lambda: file.read(_PIECE), b"")))
        super().saveImpl(path)
        rows = self.sparkSession.sparkContext.parallelize(pieces, len(pieces))
        frame = self.sparkSession.createDataFrame(rows, "number int, piece binary")
        frame.write.parquet(os.path.join(path, "data"))


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> ALSModel:
        model = super().load(path)
        frame = self.sparkSession.read.parquet(os.path.join(path, "data"))
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "model").open("wb") as file:
                for number, piece in frame.toLocalIterator():
                    file.seek(number * _PIECE)
                    file.write(piece)
            model.recommender = load(Path(folder, "model"))
        return model
