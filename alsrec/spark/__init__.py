"""Fit and serve a Recommender on Apache Spark. It needs the ``spark`` extra."""

from alsrec.spark._fit import fit
from alsrec.spark._ml import ALS, ALSModel
from alsrec.spark._scoring import predict, recommend
from alsrec.spark._vectors import user_vectors

__all__ = ["ALS", "ALSModel", "fit", "predict", "recommend", "user_vectors"]
