"""
Compare ALS, BPR and SVD
========================

All models share one interface, so one loop compares them. Each is fitted to some users and judged
on others, whom it folds in from four fifths of their histories.
"""

# %%
import time

import matplotlib.pyplot as plt

from alsrec import BPR, ExplicitALS, ExposureALS, ImplicitALS, ImputedSVD
from alsrec.datasets import make_interactions, make_ratings

ratings = make_ratings(2000, 400, n_components=8, random_state=0)
plays = make_interactions(2000, 400, n_components=16, random_state=0)
sizes = [2, 4, 8, 16, 32]

# %%
# ``score`` gives minus the RMSE for a model of ratings, and NDCG@10 for a model of clicks.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for axes, X, models in (
    (left, ratings, [ExplicitALS, ImputedSVD]),
    (right, plays, [ImplicitALS, BPR, ExposureALS]),
):
    for model in models:
        start = time.perf_counter()
        scores = [abs(model(k, random_state=0).fit(X[:1500]).score(X[1500:])) for k in sizes]
        print(f"{model.__name__}: {time.perf_counter() - start:.1f} s")
        axes.plot(sizes, scores, marker="o", label=model.__name__)
    axes.set_xscale("log")
    axes.set_xticks(sizes, labels=sizes)
    axes.minorticks_off()
    axes.set_xlabel("n_components")
    axes.legend()
left.set(title="Ratings", ylabel="RMSE (lower is better)")
right.set(title="Plays", ylabel="NDCG@10 (higher is better)")
plt.show()

# %%
# The SVD spends its factors on the means that fill the gaps, where ALS fits only the ratings.
# ``ExposureALS`` ranks by relevance alone, so with few factors it trails at predicting what users
# find unaided.
