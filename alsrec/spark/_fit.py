"""Fit a Recommender to a Spark DataFrame."""

import numpy as np
from pyspark.sql import DataFrame

from alsrec._data.ids import Ids
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.threads import serial_blas
from alsrec._models.als import ALSModel
from alsrec._models.explicit import ExplicitALS
from alsrec._models.implicit import ImplicitALS
from alsrec._recommender.events import Layout
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.training import Setup, set_up
from alsrec.spark._blocks import plan_blocks, shuffle_into_blocks
from alsrec.spark._chunks import read_chunks, take_census
from alsrec.spark._cluster import Resources, task_slots
from alsrec.spark._columns import Columns
from alsrec.spark._interactions import SparkInteractions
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
    model, dtype = _checked_model(recommender, value), np.dtype(recommender.dtype)
    check_option("dtype", dtype.name, "float32", "float64")
    check_option("keep_history", keep_history, False, True)
    if n_blocks is not None:
        check_number("n_blocks", n_blocks, 1, whole=True)
    layout, events, names = _select(recommender, interactions, value, weight)
    features = recommender.user_features, recommender.item_features
    if any(isinstance(table, DataFrame) for table in features):
        raise TypeError("Side features stay on the driver. Pass their DataFrame's toPandas().")
    previous = getattr(recommender, "_fitted", None) if model.get_params()["warm_start"] else None

    context = interactions.sparkSession.sparkContext
    with Resources(context) as resources:
        chunks = resources.cache(read_chunks(events, names, model, dtype))
        censuses = take_census(chunks)
        users, items = (Ids(np.empty(0, int), c.ids, c.type, "interactions") for c in censuses)
        setup = set_up(model, (users, items), layout, features, previous)
        _check_memory(dict(context.getConf().getAll()), model, setup, dtype)
        model._prepare(setup.shape, dtype)

        k = model.n_components
        spans = plan_blocks(censuses, setup.shape, k, task_slots(context), n_blocks)
        known = resources.broadcast((users.distinct, items.distinct))
        sums = shuffle_into_blocks(chunks, known, spans, setup.shape, dtype)
        data = SparkInteractions(sums, spans, setup.shape, dtype, resources)
        chunks.unpersist()
        history = data.history() if keep_history else None
        with serial_blas:
            model._sides = model._alternate(
                data, setup.features, setup.start, model._seed(), model.max_iter, model.tol
            )
    recommender._fitted = setup.around(model, layout, history)
    return recommender


def _checked_model(recommender: Recommender, value: str | None) -> ALSModel:
    if not isinstance(recommender, Recommender):
        raise TypeError(
            f"recommender is a {type(recommender).__name__}. Wrap the model, as in "
            'Recommender(ImplicitALS(), user="customer", item="product").'
        )
    model = recommender._new_model()
    # A subclass may have a loop of its own, which would not run here.
    if type(model) not in (ExplicitALS, ImplicitALS):
        raise TypeError(f"Spark fits ExplicitALS and ImplicitALS, but not {type(model).__name__}.")
    assert isinstance(model, ALSModel)
    if model.early_stopping:
        raise ValueError(
            "early_stopping does not run on Spark. Set it to False, and stop by tol or max_iter."
        )
    if value is None and model._takes_ratings:
        raise ValueError("ExplicitALS learns from ratings: pass the name of their column as value.")
    return model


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


def _check_memory(settings: dict[str, str], model: ALSModel, setup: Setup, dtype: np.dtype) -> None:
    (n_users, n_items), k = setup.shape, int(model.n_components)
    variational = model._takes_ratings and model.reg == "auto"
    has_features = setup.features[0] is not None, setup.features[1] is not None
    check_fits(
        settings,
        half_step_traffic(setup.shape, k, dtype, variational, has_features),
        f"A fit of {n_users:,} users and {n_items:,} items with n_components={k}",
    )
