"""
From purchases to recommendations
=================================

Fit a model to a shop's order lines, recommend products, and see why each was chosen.
"""

# %%
# The orders are made up: each customer shops mostly in two aisles. Yours need only a column of
# customers and one of products. A pair may come up many times.
import matplotlib.pyplot as plt
import numpy as np

from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_interactions

AISLES = {
    "baking": "flour yeast sugar butter cocoa vanilla raisins icing treacle marzipan",
    "camping": "tent stove lantern compass rope tarp flask hammock mallet matches",
    "garden": "spade seeds compost hose gloves shears trowel bulbs rake twine",
    "office": "paper stapler pens folders tape toner labels envelopes clips ruler",
    "pets": "kibble leash collar litter catnip birdseed brush treats bowl kennel",
    "sewing": "needles thread buttons zips thimble pins ribbon felt bobbins elastic",
}
lines, truth = make_interactions(
    2000, 60, n_per_user=12, n_components=6, as_frame=True, return_truth=True, random_state=0
)
names = np.empty(60, dtype=object)
names[np.argsort(truth.topic, kind="stable")] = " ".join(AISLES.values()).split()
orders = lines.assign(customer="C" + lines["user"].astype(str), product=names[lines["item"]])
orders = orders[["customer", "product", "count"]]
print(orders.head())

# %%
# :class:`~alsrec.Recommender` maps the ids and adds up repeated pairs. Its lists leave out what a
# customer has already bought.
shop = Recommender(ImplicitALS(6), user="customer", item="product", random_state=0)
shop.fit(orders, orders["count"])
print(shop.recommend(["C1", "C2"], n=3))

# %%
# Filters apply before the list is cut, so it stays full while enough products remain.
in_stock = (AISLES["garden"] + " " + AISLES["pets"]).split()
print(shop.recommend("C1", n=3, allowed=in_stock))

# %%
# A visitor needs no account: the basket is enough. A product page can show similar products.
print(shop.recommend_from_history(["tent", "stove"], n=3))
print(shop.similar_items("flour", n=3))

# %%
# Each purchase adds a share to a recommendation's score, and the product's popularity may add one
# too. The shares add up to the score.
best = shop.recommend("C1", n=1).iloc[0]
reasons = shop.explain("C1", best["item"])
labels = reasons["item"].where(reasons["source"] == "history", "(popularity)")

figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.barh(labels[::-1], reasons["contribution"][::-1])
ax.axvline(0, color="black", linewidth=0.8)
ax.set_xlabel(f"Contribution to the score of {best['score']:.2f}")
ax.set_title(f"Why C1 is offered: {best['item']}")
plt.show()
