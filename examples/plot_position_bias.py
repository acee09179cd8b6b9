"""
Correct clicks for position bias
================================

Items at the top of a list get clicks for being there. Estimate that effect from a log in which some
lists were shuffled, and weight the clicks to undo it.
"""

# %%
# This shop orders its lists by item number, whatever users like. A fifth of the lists are shuffled.
import matplotlib.pyplot as plt
from scipy.special import expit

from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_impressions
from alsrec.propensity import (
    effective_sample_size,
    estimate_position_bias,
    inverse_propensity_weights,
)

log, truth = make_impressions(2000, 200, n_lists=50, return_truth=True, random_state=0)
bias = estimate_position_bias(log, user="user", item="item", position="position", clicked="clicked")

# %%
# A click at a position that few people examine stands for many that did not happen.
clicks = log[log["clicked"]]
weights = inverse_propensity_weights(bias.propensity(clicks["position"]))
print(f"{len(clicks):,} clicks are worth {effective_sample_size(weights):,.0f} once weighted")

# %%
# The log is simulated, so each model's lists can be judged by the true relevance of their items.
relevance = expit(truth.user_factors @ truth.item_factors.T)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(bias.positions, truth.examination, color="gray", label="True")
errors = abs(bias.interval - bias.examination)
left.errorbar(bias.positions, bias.examination, errors, fmt=".", label="Estimate, 95% interval")
left.set(xlabel="Position", ylabel="Chance of being examined", ylim=(0, None))
left.legend()

# Linear confidence lets repeated clicks count in full. A logarithm would flatten them.
model = ImplicitALS(8, reg=30, alpha=3, confidence="linear")
for label, sample_weight in (("Unweighted", None), ("Weighted", weights)):
    shop = Recommender(model, random_state=0).fit(clicks, sample_weight=sample_weight)
    top = shop.recommend(shop.user_ids_, n=10)
    top["relevance"] = relevance[top["user"], top["item"]]
    right.plot(top.groupby("rank")["relevance"].mean(), marker=".", label=label)
right.set(xlabel="Rank in the recommendations", ylabel="Mean true relevance")
right.legend()
plt.show()
