"""
Complete a grid of ratings
==========================

The textbook exercise: read a grid of ratings in which -1 means missing, hide a tenth of the known
ones, run 20 sweeps of plain ALS with k=3 and lambda=0.1, and measure the error on the hidden ones.
"""

# %%
# Make up a file, with a line for each user and a column for each item.
import io

import matplotlib.pyplot as plt
import numpy as np

from alsrec import ExplicitALS
from alsrec.datasets import make_ratings

stars = make_ratings(60, 40, n_per_user=40, n_components=1, random_state=0).toarray()
file = io.StringIO()
np.savetxt(file, np.where(stars > 0, stars, -1), fmt="%2d")
file.seek(0)

# %%
# Read it, and hide a tenth of the known ratings.
ratings = np.loadtxt(file)
known = np.flatnonzero(ratings != -1)
hidden = np.random.default_rng(0).choice(known, len(known) // 10, replace=False)
train = ratings.copy()
train.flat[hidden] = -1
print(train[:4, :12])

# %%
# ``tol=0`` runs every sweep. ``decision_function`` returns the completed grid.
model = ExplicitALS(
    3, reg=0.1, fit_bias=False, missing_values=-1, max_iter=20, tol=0, random_state=0
)
completed = model.fit(train).decision_function(train)

for name, guess in (("the mean rating", train[train != -1].mean()), ("ALS", completed)):
    errors = (guess - ratings).flat[hidden]
    print(f"RMSE of {name} on {len(hidden)} hidden ratings: {np.sqrt(np.mean(errors**2)):.2f}")

# %%
figure, axes = plt.subplots(1, 2, figsize=(7, 4.5), sharey=True, layout="constrained")
grids = {"Given (white is missing)": np.ma.masked_equal(train, -1), "Completed": completed}
for ax, (title, grid) in zip(axes, grids.items(), strict=True):
    image = ax.imshow(grid, vmin=1, vmax=5)
    ax.set(title=title, xlabel="Item")
axes[0].set_ylabel("User")
figure.colorbar(image, ax=axes, label="Stars")
plt.show()
