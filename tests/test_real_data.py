"""The defaults keep their accuracy on public data, where it lies beside the checkout."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from alsrec import ExplicitALS, ImplicitALS

SPLITS = Path(__file__).parents[2] / "shared/tools/splits.py"
pytestmark = [
    pytest.mark.realdata,
    pytest.mark.skipif(not SPLITS.exists(), reason="the public data sets are not here"),
]


@pytest.mark.parametrize(("name", "limit"), [("ml-latest-small", 0.805), ("filmtrust", 0.795)])
def test_the_default_rating_error(name, limit):
    train, test = runpy.run_path(SPLITS)["explicit"](name)
    scores = ExplicitALS(random_state=0).fit(train).decision_function(train)
    assert np.sqrt(np.mean((scores[test.nonzero()] - test.data) ** 2)) <= limit


@pytest.mark.parametrize(
    ("name", "floor"), [("lastfm-2k", 0.285), ("citeulike-a", 0.26), ("online-retail", 0.272)]
)
def test_the_default_ranking_quality(name, floor):
    splits = runpy.run_path(SPLITS)
    train, test = splits["implicit"](name)
    model = ImplicitALS(random_state=0).fit(train)
    ndcg, _ = splits["ndcg_and_recall"](model.user_factors_, model.item_factors_, train, test)
    assert ndcg >= floor
