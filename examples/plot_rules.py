"""
What a business rule costs
==========================

Boost products by their margin, cap each aisle, and measure what the lists lose and gain.
"""

# %%
# The orders and the margins are made up. Each customer shops mostly in two of twelve aisles.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_interactions
from alsrec.model_selection import UserKFold, evaluate

orders, truth = make_interactions(
    3000, 400, n_per_user=25, n_components=12, as_frame=True, return_truth=True, random_state=0
)
products = pd.DataFrame({"aisle": truth.topic, "margin": np.random.default_rng(0).random(400)})
train, test = (orders.iloc[rows] for rows in next(UserKFold(random_state=0).split(orders)))
shop = Recommender(ImplicitALS(12), random_state=0).fit(train)

# %%
# A boost is added to the score. The usual gap between the first and the tenth score gives it a
# scale: a product that gains so much goes from the end of a list to its top.
scores = shop.recommend(shop.user_ids_).groupby("rank")["score"].median()
gap = scores[1] - scores[10]
rules = {"boost": gap * products["margin"], "groups": products["aisle"], "max_per_group": 3}
print(shop.recommend(0, **rules).join(products, on="item"))

# %%
# :func:`~alsrec.model_selection.evaluate` takes the same rules, and so shows their price.
figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
for label, cap in {"no cap": {}, "at most 3 of an aisle": rules}.items():
    points = {}
    for size in (0, 0.25, 0.5, 1, 2):
        options = cap | {"boost": size * rules["boost"]}
        margin = shop.recommend(shop.user_ids_, **options)["item"].map(products["margin"]).mean()
        points[size] = margin, evaluate(shop, test, metrics="ndcg", **options)["model"]["ndcg@10"]
        ax.annotate(f"{size:g}", points[size], (4, 4), textcoords="offset points")
    ax.plot(*zip(*points.values(), strict=True), marker="o", label=label)
ax.set(xlabel="Mean margin of the listed products", ylabel="NDCG@10")
ax.set_title("Margin against accuracy, by the boost's size in gaps")
ax.margins(0.1)
ax.legend()
plt.show()
