"""The interface between the models and everything that uses them."""

from alsrec._core.dataset import Dataset, Query
from alsrec._core.factor_model import FactorModel
from alsrec._core.factor_predictor import FactorPredictor, Rows
from alsrec._core.journal import Journal
from alsrec._core.model import BaseModel, Settings
from alsrec._core.predictor import Predictor, Profiles, Search, Update
from alsrec._core.ranker import Ranked, Ranker
from alsrec._core.state import require, saved
from alsrec._core.validation import Validation
