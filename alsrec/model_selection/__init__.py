"""Splitters, scorers and evaluation beside baselines."""

from alsrec.model_selection._backtest import backtest
from alsrec.model_selection._evaluation import Scorer, evaluate
from alsrec.model_selection._mask_splits import mask_folds, mask_split
from alsrec.model_selection._report import Evaluation
from alsrec.model_selection._sessions import evaluate_sessions
from alsrec.model_selection._table_splits import LeaveLastOut, UserKFold
from alsrec.model_selection._time_split import TimeSplit

__all__ = [
    "Evaluation",
    "LeaveLastOut",
    "Scorer",
    "TimeSplit",
    "UserKFold",
    "backtest",
    "evaluate",
    "evaluate_sessions",
    "mask_folds",
    "mask_split",
]
