"""Splitters, scorers and evaluation beside a baseline."""

from alsrec.model_selection._evaluation import Evaluation, Scorer, evaluate
from alsrec.model_selection._mask_splits import mask_folds, mask_split
from alsrec.model_selection._table_splits import LeaveLastOut, TimeSplit, UserKFold

__all__ = [
    "Evaluation",
    "LeaveLastOut",
    "Scorer",
    "TimeSplit",
    "UserKFold",
    "evaluate",
    "mask_folds",
    "mask_split",
]
