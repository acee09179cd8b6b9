"""Find a fitted model's ids in a DataFrame, and share its users out among tasks."""

from pyspark.sql import Column, DataFrame

from alsrec._data.entries import SIDE_NAMES, USERS
from alsrec._data.ids import holds_text
from alsrec._recommender.fitted import Fitted
from alsrec.spark._cluster import context_of, task_slots
from alsrec.spark._columns import Columns

_USERS_PER_TASK = 2**18
_EVENTS_PER_USER = 16  # A guess, for a model that holds no users.


def id_column(fitted: Fitted, frame: DataFrame, name: str, side: int) -> Column:
    """A side's id column, named "user" or "item". Errors call the frame `name`."""
    columns, argument = Columns(frame, name), SIDE_NAMES[side]
    if name == "users" and len(frame.columns) == 1:
        key: int | str = 0
    elif side == USERS and frame.columns == ["user", "vector"]:
        key = "user"
    else:
        key = fitted.layout.keys(columns.header)[side]
    ids, known = columns.ids(key, argument), fitted.ids[side].first()
    if len(known) and columns.holds_text(key, argument) != holds_text(known):
        kind = "strings" if holds_text(known) else "numbers"
        raise TypeError(
            f"The known {argument} ids are {kind}, such as {known.item(0)!r}, but "
            f"{columns.describe(key, argument)} holds none. Cast it to {kind}."
        )
    return ids


def by_user(frame: DataFrame, fitted: Fitted) -> DataFrame:
    """Partition by the column "user".

    Dealt out in turn, rows would go by their order, and a stage that is run again in another order
    could lose or repeat users (SPARK-23207).
    """
    if (context := context_of(frame)) is None:
        return frame.repartition("user")
    # Spark would size the tasks by their bytes, and a few bytes of ids are a lot of work.
    n_users, slots = fitted.shape[USERS] or fitted.n_fitted // _EVENTS_PER_USER, task_slots(context)
    return frame.repartition(slots * (n_users // (slots * _USERS_PER_TASK) + 1), "user")
