"""
Fit on Spark
============

Fit a recommender to a Spark DataFrame, recommend to every user on the executors, and check that
one machine gives the same model. It needs the ``spark`` extra and Java.
"""

# %%
# Start Spark on this machine. On a cluster, use the session that you have.
import os
import sys

import matplotlib.pyplot as plt
import pyarrow as pa
from pyspark.sql import SparkSession
from sklearn.base import clone

import alsrec.spark
from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_interactions

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()

table = make_interactions(2000, 1000, as_frame=True, random_state=0)
plays = spark.createDataFrame(pa.table(table))
plays.show(3)

# %%
# The recommender is the one you would use without Spark. Only the call to ``fit`` differs.
model = ImplicitALS(16, reg=10, max_iter=8)
recommender = Recommender(model, user="user", item="item", random_state=0)
alsrec.spark.fit(recommender, plays, value="count")

# %%
# The histories stayed on the cluster, so say which pairs have been seen.
alsrec.spark.recommend(recommender, plays, n=3, seen=plays).orderBy("user", "rank").show(6)

# %%
# Where the users are too many for the driver, fit with ``keep_users=False`` and work from a table
# of their vectors. Any fitted recommender can give one.
vectors = alsrec.spark.user_vectors(recommender, plays, value="count")
lists = alsrec.spark.recommend(recommender, vectors, n=3, seen=plays, vectors=vectors)
lists.orderBy("user", "rank").show(6)
spark.stop()

# %%
# The fitted recommender needs no Spark. It agrees with a fit on one machine at every sweep.
local = clone(recommender).fit(table, table["count"])
gap = abs(recommender.predict(table) - local.predict(table)).max()

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for fitted, style, label in ((local, "-", "One machine"), (recommender, "o", "Spark")):
    losses = fitted.estimator_.loss_curve_
    ax.plot(range(1, len(losses) + 1), losses, style, label=label)
ax.set(xlabel="Sweep", ylabel="Loss", title=f"Largest difference in a score: {gap:.1g}")
ax.legend()
plt.show()
