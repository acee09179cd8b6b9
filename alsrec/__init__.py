"""Fast matrix-factorisation recommenders for scikit-learn."""

from importlib.metadata import version as _version

from alsrec._data.item_values import ReadOnce
from alsrec._models.blend import Blend
from alsrec._models.bpr import BPR
from alsrec._models.ease import EASE
from alsrec._models.explicit import ExplicitALS
from alsrec._models.exposure import ExposureALS
from alsrec._models.implicit import ImplicitALS
from alsrec._models.implicit_cv import ImplicitALSCV
from alsrec._models.item_knn import ItemKNN
from alsrec._models.popular import Popular
from alsrec._models.sequential import SequentialALS
from alsrec._models.svd import ImputedSVD
from alsrec._recommender.recency import recency_weights
from alsrec._recommender.recommender import Recommender
from alsrec._saving.format import load, save
from alsrec._versions import show_versions

__version__ = _version("alsrec")
__all__ = [
    "BPR",
    "EASE",
    "Blend",
    "ExplicitALS",
    "ExposureALS",
    "ImplicitALS",
    "ImplicitALSCV",
    "ImputedSVD",
    "ItemKNN",
    "Popular",
    "ReadOnce",
    "Recommender",
    "SequentialALS",
    "load",
    "recency_weights",
    "save",
    "show_versions",
]
