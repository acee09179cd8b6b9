"""
Backtest beside the baselines
=============================

Fit to the past and test on the next two weeks, at five cuts. One split can be lucky, so look for a
lead that holds at every cut.
"""

# %%
# These made-up orders have tastes, trends and repeat purchases.
from datetime import timedelta

import matplotlib.pyplot as plt

from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_orders
from alsrec.model_selection import TimeSplit, backtest
from alsrec.plot import BacktestDisplay

orders = make_orders(random_state=0)
shop = Recommender(ImplicitALS(), time="time", random_state=0)
cuts = TimeSplit(time="time", n_splits=5, test_length=timedelta(days=14))

# %%
# Lists of new items compete with popular and trending ones. Lists that may hold repeats also
# compete with each customer's own history. The bars are one standard error.
of_new = backtest(shop, orders, cv=cuts, metrics="ndcg")
of_all = backtest(shop, orders, cv=cuts, metrics="ndcg", exclude_seen=False, by="repeat")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
BacktestDisplay.from_results(of_new, ax=left)
BacktestDisplay.from_results(of_all, ax=right)
left.set(title="New items only", ylim=(0, None))
right.set(title="New items and repeats", ylim=(0, None))
plt.show()

# %%
# Each cut has a full evaluation. The last column is the model's lead over the best baseline, and
# the two parts show where it comes from.
print(of_all[max(of_all)])
