"""
Feed user factors to a classifier
=================================

A model is a scikit-learn transformer that turns each user's history into a few dense features. Here
they predict who will subscribe.
"""

# %%
# The plays are made up, and each track belongs to one of ten genres. Listeners who favour one of
# the first three subscribe. The classifier sees only the plays.
import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from alsrec import ImplicitALS
from alsrec.datasets import make_interactions

plays, truth = make_interactions(600, 3000, n_per_user=30, return_truth=True, random_state=0)
subscribes = truth.user_factors[:, :3].sum(axis=1) > 0.4

# %%
# In each fold, the model learns the tracks' factors from the training listeners. ``transform`` then
# works out the factors of the test listeners, whom it has not seen.
accuracy = {}
for k in (2, 4, 8, 16, 32):
    pipeline = make_pipeline(ImplicitALS(k, random_state=0), StandardScaler(), LogisticRegression())
    accuracy[k] = cross_val_score(pipeline, plays, subscribes, cv=3).mean()
    print(f"{k:4} factors: {accuracy[k]:.1%}")

raw = cross_val_score(LogisticRegression(), plays, subscribes, cv=3).mean()
print(f"3,000 counts: {raw:.1%}")

# %%
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.semilogx(accuracy.keys(), accuracy.values(), "o-", label="On user factors")
ax.axhline(raw, color="grey", linestyle="--", label="On the 3,000 raw counts")
ax.set_xticks(list(accuracy), list(accuracy))
ax.minorticks_off()
ax.set(xlabel="Factors", ylabel="Accuracy on unseen listeners", title="Logistic regression")
ax.legend()
plt.show()
