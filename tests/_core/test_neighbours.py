"""similar_items, by default and by cosine."""

import numpy as np
import pandas as pd
import pytest

from alsrec import BPR, ExposureALS, ImplicitALS, Recommender
from alsrec.datasets import make_interactions

EVENTS = make_interactions(800, 1500, n_per_user=20, as_frame=True, random_state=0)
KNOWN, HELD = EVENTS[EVENTS.user < 500], EVENTS[EVENTS.user >= 500]
N_USERS = KNOWN.item.value_counts()
ASKED = N_USERS.index[20:120].to_numpy()


@pytest.fixture(scope="module", params=[ImplicitALS, BPR, ExposureALS])
def rec(request):
    model = request.param(16, max_iter=60 if request.param is BPR else 8)
    return Recommender(model, random_state=0).fit(KNOWN)


def test_default_neighbours_have_evidence(rec):
    def rare_share(**options):
        return (N_USERS[rec.similar_items(ASKED, **options).similar_item] <= 2).mean()

    assert rare_share() < rare_share(metric="cosine") / 3


def test_default_neighbours_go_together_among_other_users_more_than_by_cosine(rec):
    pairs = HELD.merge(HELD.rename(columns={"item": "similar_item"}), on="user")
    default, cosine = (
        len(rec.similar_items(ASKED, metric=metric).merge(pairs)) for metric in ("model", "cosine")
    )
    assert default > 1.2 * cosine


def test_the_cosine_metric_is_the_cosine_of_the_factors(rec):
    factors = pd.DataFrame(rec.estimator_.item_factors_, rec.item_ids_)
    unit = factors.div(np.linalg.norm(factors, axis=1), axis=0)
    expected = (unit @ unit.loc[ASKED[0]]).drop(ASKED[0])
    found = rec.similar_items(ASKED[0], metric="cosine")
    np.testing.assert_allclose(found.score, expected.nlargest(10), atol=1e-5)
    np.testing.assert_allclose(found.score, expected[found.similar_item], atol=1e-5)


def test_an_unknown_metric_is_refused(rec):
    with pytest.raises(ValueError, match=r"metric.*cosine"):
        rec.similar_items(ASKED[0], metric="euclidean")
