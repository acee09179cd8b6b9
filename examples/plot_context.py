"""
Lists for the time of day
=========================

Turn a timestamp into an hour and a weekday, and let the lists follow them.
"""

# %%
# In these made-up orders each kind of dish has its hour, and at weekends brunch replaces lunch. The
# device has nothing to do with what is ordered.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from alsrec import ImplicitALS, Recommender

random, n_orders = np.random.default_rng(0), 60_000
kinds, peaks = np.array(["breakfast", "brunch", "lunch", "dinner"]), np.array([8, 11, 13, 19])
users, days = random.integers(3000, size=n_orders), random.integers(140, size=n_orders)
kind = random.integers(4, size=n_orders)
is_weekend = days % 7 >= 5
kind[(kind == 1) & ~is_weekend], kind[(kind == 2) & is_weekend] = 2, 1
hours = 24 * days + random.normal(peaks[kind] + 0.5, 1.5)
orders = pd.DataFrame(
    {
        "user": users,
        "item": 100 * kind + 5 * (users % 4) + random.integers(10, size=n_orders),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h"),
        "device": random.choice(["phone", "laptop"], n_orders),
    }
)

# %%
# Context is made of categories. If the times are in UTC, first convert them to the customer's
# zone with ``.dt.tz_convert``.
orders["hour"], orders["weekday"] = orders.time.dt.hour, orders.time.dt.day_name()
shop = Recommender(ImplicitALS(16), context=["hour", "weekday", "device"], random_state=0)
shop.fit(orders)

# %%
# The hour and the weekday are trusted, and the device is not.
print(pd.DataFrame(shop.context_weights_).round(2))

# %%
# One request takes a dict.
print(shop.recommend(7, n=3, context={"hour": 8, "weekday": "Monday"}, exclude_seen=False))

# %%
# A table asks for many lists at once: here for 100 users, at each hour of two days.
levels = {"user": range(100), "hour": range(6, 23), "weekday": ["Tuesday", "Sunday"]}
asked = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
lists = shop.recommend(asked.user, context=asked.assign(device=None), exclude_seen=False)
lists = lists.join(asked[["hour", "weekday"]], on="query").assign(kind=kinds[lists.item // 100])

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, day in zip(axes, levels["weekday"], strict=True):
    today = lists[lists.weekday == day]
    shares = pd.crosstab(today.hour, today.kind, normalize="index")
    shares.reindex(columns=kinds, fill_value=0).plot(ax=ax, title=day, legend=ax is axes[0])
axes[0].set(ylabel="Share of the listed dishes")
plt.show()
