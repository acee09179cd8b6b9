"""Fit a Recommender to a Spark DataFrame."""

import numpy as np
from pyspark.sql import DataFrame

from alsrec._core import BaseModel
from alsrec._data.ids import Ids
from alsrec._data.parameters import check_number, check_option
from alsrec._models.explicit import ExplicitALS
from alsrec._models.implicit import ImplicitALS
from alsrec._recommender.layout import Layout
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.training import Training
from alsrec.spark._blocks import Merge, plan_blocks, shuffle_into_blocks
from alsrec.spark._chunks import count_ids, read_chunks, weight_scale
from alsrec.spark._cluster import Resources, task_slots
from alsrec.spark._columns import Columns
from alsrec.spark._distributed import SparkDataset
from alsrec.spark._memory import check_fits, half_step_traffic


def fit(
    recommender: Recommender,
    interactions: DataFrame,
    value: str | None = "rating",
    weight: str | None = None,
    *,
    keep_history: bool = False,
    n_blocks: int | None = None,
) -> Recommender:
    """Fit `recommender` on a cluster, to the model that its own `fit` would give.

    After an error the recommender is as it was, and Spark holds nothing of the fit.

    Parameters
    ----------
    recommender : Recommender
        Around `ExplicitALS` or `ImplicitALS`. Its `user` and `item` name the id columns, and its
        side features are tables in the driver's memory. The estimator's `n_threads` applies to
        the driver: each task uses the ``spark.task.cpus`` cores that it is given.
    interactions : pyspark.sql.DataFrame
        A row for each rating, click or purchase. Repeated pairs merge as in `Recommender.fit`.
    value : str or None, default="rating"
        The column of ratings or counts. With None, each row counts once.
    weight : str, default=None
        The column that says how many times each row counts.
    keep_history : bool, default=False
        Whether to gather every user's history on the driver, at 8 to 20 bytes a pair. Without
        histories the result refuses to leave out seen items, to explain and to be updated, until
        it is given them.
    n_blocks : int, default=None
        How many blocks to cut the users into, and the items. The default fills the cluster's task
        slots with blocks of at most about 8 million entries.

    Returns
    -------
    recommender : Recommender
        The same object, fitted. It needs no Spark to predict, save or serve.

    Examples
    --------
    >>> import alsrec.spark
    >>> from alsrec import ImplicitALS, Recommender
    >>> from pyspark.sql import SparkSession
    >>> baskets = SparkSession.builder.getOrCreate().createDataFrame(
    ...     [("ann", "tea"), ("ann", "milk"), ("bob", "tea")], "customer string, product string"
    ... )
    >>> shop = Recommender(ImplicitALS(2, max_iter=2), user="customer", item="product")
    >>> alsrec.spark.fit(shop, baskets, value=None).item_ids_.tolist()
    ['milk', 'tea']
    """
    if not isinstance(recommender, Recommender):
        raise TypeError(
            f"recommender is a {type(recommender).__name__}. Wrap the model, as in "
            'Recommender(ImplicitALS(), user="customer", item="product").'
        )
    training = Training(recommender)
    model, dtype, feedback = training.model, training.dtype, training.model.feedback
    _check_supported(model, value)
    if recommender.time is not None:
        raise ValueError("time does not run on Spark. Fit on one machine, or set it to None.")
    if recommender.context is not None:
        raise ValueError("context does not run on Spark. Fit on one machine, or set it to None.")
    check_option("keep_history", keep_history, False, True)
    if n_blocks is not None:
        check_number("n_blocks", n_blocks, 1, whole=True)
    layout, events, names = _select(recommender, interactions, value, weight)
    features = recommender.user_features, recommender.item_features
    if any(isinstance(table, DataFrame) for table in features):
        raise TypeError("Side features stay on the driver. Pass their DataFrame's toPandas().")

    context = interactions.sparkSession.sparkContext
    with training.turn, Resources(context) as resources:
        chunks = resources.cache(read_chunks(events, names, feedback, dtype))
        id_counts = count_ids(chunks)
        users, items = (Ids(np.empty(0, int), c.ids, c.type, "interactions") for c in id_counts)
        shape, n_events = training.index_ids(layout, users, items), int(id_counts[0].counts.sum())
        k = model.most_components(shape, n_events)
        has_features = features[0] is not None, features[1] is not None
        has_variances = feedback.is_predicted and model.reg == "auto"
        check_fits(
            dict(context.getConf().getAll()),
            half_step_traffic(shape, k, dtype, has_variances, has_features),
            f"A fit of {shape[0]:,} users and {shape[1]:,} items with n_components={k}",
        )
        spans = plan_blocks(id_counts, shape, k, task_slots(context), n_blocks)
        known = resources.broadcast((users.distinct, items.distinct))
        feedback = feedback.for_weights(*((1, True) if weight is None else weight_scale(chunks)))
        merge = Merge(feedback, shape, dtype)
        blocks = resources.cache(shuffle_into_blocks(chunks, known, spans, merge))
        data = SparkDataset(blocks, spans, merge, training.features)
        chunks.unpersist()
        history = data.history() if keep_history else None
        training.finish(data, history, n_events)
    return recommender


def _check_supported(model: BaseModel, value: str | None) -> None:
    # A subclass may have a loop of its own, which would not run here.
    if type(model) not in (ExplicitALS, ImplicitALS):
        raise TypeError(f"Spark fits ExplicitALS and ImplicitALS, but not {type(model).__name__}.")
    if model.early_stopping:
        raise ValueError(
            "early_stopping does not run on Spark. Set it to False, and stop by tol or max_iter."
        )
    if value is None and model.feedback.is_predicted:
        raise ValueError("ExplicitALS learns from ratings: pass the name of their column as value.")


def _select(
    recommender: Recommender, interactions: DataFrame, value: str | None, weight: str | None
) -> tuple[Layout, DataFrame, dict[str, str]]:
    """The layout, the columns that `read_chunks` takes, and what errors call those."""
    columns = Columns(interactions, "interactions")
    layout = Layout.of(columns.header, recommender.user, recommender.item)
    ids = {"user": recommender.user, "item": recommender.item}
    if value == "rating" and value not in interactions.columns:
        raise ValueError(
            f"interactions has no column 'rating' among {interactions.columns}. Name the ratings "
            "or counts as value, or pass value=None to count each row once."
        )
    numbers = {name: key for name, key in (("value", value), ("weight", weight)) if key is not None}
    events = interactions.select(
        *(columns.ids(key, name) for name, key in ids.items()),
        *(columns.numbers(key, name) for name, key in numbers.items()),
    )
    names = {name: columns.describe(key, name) for name, key in (ids | numbers).items()}
    return layout, events, names
