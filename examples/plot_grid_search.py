"""
Tune a model with a grid search
===============================

Search over the number of factors and the penalty, then measure the winner on later ratings that the
search never saw.
"""

# %%
# Keep the latest fifth of the ratings for the final test.
import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV

from alsrec import ExplicitALS, Recommender
from alsrec.datasets import make_ratings
from alsrec.model_selection import TimeSplit, UserKFold, evaluate
from alsrec.plot import LossCurveDisplay, SearchDisplay

ratings = make_ratings(n_per_user=60, n_components=4, as_frame=True, random_state=0)
earlier, later = next(TimeSplit(time="time").split(ratings))
train, test = ratings.iloc[earlier], ratings.iloc[later]

# %%
# :class:`~alsrec.model_selection.UserKFold` spreads each user's ratings over the folds. The score
# of a rating model is minus its RMSE, so higher is better.
search = GridSearchCV(
    Recommender(ExplicitALS(), user="user", item="item", random_state=0),
    {"estimator__n_components": [1, 2, 4, 8, 16], "estimator__reg": [0.3, 1, 3, 10, 30]},
    cv=UserKFold(3, user="user", item="item", random_state=0),
)
search.fit(train, train["rating"])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
SearchDisplay.from_search(search, ax=left)
LossCurveDisplay.from_estimator(search.best_estimator_, ax=right)
left.set_title("Minus RMSE in cross-validation")
right.set_title("The best model's fit")
plt.show()

# %%
# The baseline predicts from user and item biases alone.
print(evaluate(search, test, test["rating"]))

# %%
# The default, ``reg="auto"``, learns the penalty in a single fit. Compare before you search.
untuned = Recommender(ExplicitALS(), random_state=0).fit(train, train["rating"])
print(evaluate(untuned, test, test["rating"]))
