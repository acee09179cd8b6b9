"""Fit a Recommender to a Spark DataFrame."""

import numpy as np
from pyspark import RDD
from pyspark.sql import DataFrame

from alsrec._core import BaseModel
from alsrec._data.entries import ITEMS, USERS
from alsrec._data.ids import Ids
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table
from alsrec._models.explicit import ExplicitALS
from alsrec._models.implicit import ImplicitALS
from alsrec._recommender.layout import Layout
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.timed_events import time_position
from alsrec._recommender.timeline import Timeline
from alsrec._recommender.training import Training
from alsrec._time.clock import Clock, Times
from alsrec.spark._blocks import BLOCK_ENTRIES, Merge, Span, plan_blocks, shuffle_into_blocks
from alsrec.spark._chunks import read_chunks, weight_scale
from alsrec.spark._cluster import Resources, context_of, task_slots
from alsrec.spark._columns import Columns
from alsrec.spark._distributed import BroadcastDataset
from alsrec.spark._id_counts import IdCounts, count_ids
from alsrec.spark._memory import check_fits, half_step_traffic, row_bytes
from alsrec.spark._resident import ResidentDataset

_BLOCK_BYTES = 2**30  # Of the users' factors in one task, should every entry have its own user.


def fit(
    recommender: Recommender,
    interactions: DataFrame,
    value: str | None = "rating",
    weight: str | None = None,
    *,
    keep_history: bool = False,
    keep_users: bool = True,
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
        it is given them. A recommender with `time` needs them.
    keep_users : bool, default=True
        Whether the result holds the users' ids and factors. With False they never come to the
        driver, so their number is not limited by its memory. Get their vectors from
        `user_vectors`, or serve them by ``recommend_from_history``.
    n_blocks : int, default=None
        How many blocks to cut the users into, and the items. The default fills the cluster's task
        slots with blocks of at most about 8 million entries, or fewer with ``keep_users=False``.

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
    _check_supported(recommender, model, keep_history, keep_users)
    if n_blocks is not None:
        check_number("n_blocks", n_blocks, 1, whole=True)
    columns = Columns(interactions, "interactions")
    if (context := context_of(interactions)) is None:
        raise TypeError(
            "fit needs a classic Spark session: Spark Connect has no broadcasts and no cached "
            "blocks that a task can keep. user_vectors, recommend and predict do run there."
        )
    layout = Layout.of(columns.header, recommender.user, recommender.item)
    events, names = _select(recommender, interactions, value, weight)
    timeline = None if recommender.time is None else _timeline(recommender, columns, layout, events)

    with training.turn, Resources(context) as resources:
        chunks = resources.cache(read_chunks(events, names, feedback, dtype))
        users, items = count_ids(chunks, all_users=keep_users)
        kept = users if keep_users else users._replace(ids=users.ids[:0])
        ids = (Ids(np.empty(0, int), part.ids, part.type, "interactions") for part in (kept, items))
        n_users, n_items = training.index_ids(layout, *ids)
        shape, n_events = (max(n_users, users.n_ids), n_items), int(users.counts.sum())
        spans = _plan(chunks, training, (users, items), shape, n_blocks)
        feedback = feedback.for_weights(*((1, True) if weight is None else weight_scale(chunks)))
        merge = Merge(feedback, shape, dtype, timeline.clock if timeline else None)
        known = resources.broadcast((users.ids, items.ids))
        cached = [span for span in spans if keep_users or span.side == USERS]
        blocks = resources.cache(shuffle_into_blocks(chunks, known, cached, merge))
        if not keep_users:
            item_spans = [span.rows for span in spans[len(cached) :]]
            resident = ResidentDataset(resources, blocks, item_spans, merge, training.features)
            chunks.unpersist()
            training.finish(resident, None, n_events)
            return recommender
        data = BroadcastDataset(resources, blocks, spans, merge, training.features)
        chunks.unpersist()
        history = data.collect("entries") if keep_history else None
        if timeline is not None:
            timeline = timeline.with_log(log := data.collect("log"))
            n_events = len(log.values) if feedback.is_predicted else n_events  # Those that stand.
        training.finish(data, history, n_events, timeline)
    return recommender


def _check_supported(
    recommender: Recommender, model: BaseModel, keep_history: bool, keep_users: bool
) -> None:
    # A subclass may have a loop of its own, which would not run here.
    if type(model) not in (ExplicitALS, ImplicitALS):
        raise TypeError(f"Spark fits ExplicitALS and ImplicitALS, but not {type(model).__name__}.")
    if model.early_stopping:
        raise ValueError(
            "early_stopping does not run on Spark. Set it to False, and stop by tol or max_iter."
        )
    if recommender.context is not None:
        raise ValueError("context does not run on Spark. Fit on one machine, or set it to None.")
    features = recommender.user_features, recommender.item_features
    if any(isinstance(table, DataFrame) for table in features):
        raise TypeError("Side features stay on the driver. Pass their DataFrame's toPandas().")
    check_option("keep_history", keep_history, False, True)
    check_option("keep_users", keep_users, False, True)
    on_driver = {
        "time": recommender.time is not None,
        "keep_history=True": keep_history,
        "user_features": features[USERS] is not None,
        "warm_start=True": model.warm_start,
        'ExplicitALS(reg="auto")': isinstance(model, ExplicitALS) and model.reg == "auto",
    }
    if not keep_users and (found := [name for name, is_used in on_driver.items() if is_used]):
        raise ValueError(
            f"{found[0]} needs the users on the driver, so it does not go with keep_users=False. "
            "Change one of the two."
        )
    if recommender.time is not None and not keep_history:
        raise ValueError(
            "With time, each list comes from the user's own events, so the recommender must hold "
            "them. Pass keep_history=True, or set time to None."
        )


def _select(
    recommender: Recommender, interactions: DataFrame, value: str | None, weight: str | None
) -> tuple[DataFrame, dict[str, str]]:
    """The columns that `read_chunks` takes, and what errors call those."""
    columns = Columns(interactions, "interactions")
    ids = {"user": recommender.user, "item": recommender.item}
    amounts = columns.amounts(value, weight, recommender.estimator.feedback.is_predicted)
    times = {} if recommender.time is None else {"time": recommender.time}
    events = interactions.select(
        *(columns.ids(key, name) for name, key in ids.items()),
        *(columns.numbers(key, name) for name, key in amounts.items()),
        *map(columns.times, times.values()),
    )
    return events, {
        name: columns.describe(key, name) for name, key in (ids | amounts | times).items()
    }


def _timeline(
    recommender: Recommender, columns: Columns, layout: Layout, events: DataFrame
) -> Timeline:
    """The clock looks for stray times among all of them, so they come to the driver."""
    position = time_position(columns.header, layout, recommender.time)
    column = events.select("time").toArrow().rename_columns([columns.names[position]])
    times = Times.read(Table(column, "interactions"), 0)
    return Timeline.unfitted(Clock.of(columns.header, position, times), recommender.half_life)


def _plan(
    chunks: RDD,
    training: Training,
    ids: tuple[IdCounts, IdCounts],
    shape: tuple[int, int],
    n_blocks: int | None,
) -> list[Span]:
    """The blocks of the users and then of the items, if Spark's settings have room for them."""
    model, dtype, context = training.model, training.dtype, chunks.context
    k, are_kept = (
        model.most_components(shape, int(ids[USERS].counts.sum())),
        ids[USERS].sizes is None,
    )
    most = BLOCK_ENTRIES if are_kept else min(BLOCK_ENTRIES, _BLOCK_BYTES // row_bytes(k, dtype))
    users, items = (
        plan_blocks(side, ids[side], shape[side], k, task_slots(context), n_blocks, most)
        for side in (USERS, ITEMS)
    )
    has_features = training.features[USERS] is not None, training.features[ITEMS] is not None
    has_variances = model.feedback.is_predicted and model.reg == "auto"
    on_driver = shape[USERS] * are_kept, shape[ITEMS]
    traffic = half_step_traffic(on_driver, k, dtype, has_variances, has_features)
    if not are_kept:
        n_sent = min(max(ids[ITEMS].counts[span.rows].sum() for span in items), shape[USERS])
        traffic[ITEMS] = traffic[ITEMS]._replace(gathered=int(n_sent) * row_bytes(k, dtype))
    check_fits(
        dict(context.getConf().getAll()),
        traffic,
        f"A fit of {shape[USERS]:,} users and {shape[ITEMS]:,} items with n_components={k}",
        "pass keep_users=False, " if are_kept else "raise n_blocks, ",
    )
    return users + items
