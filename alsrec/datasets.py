"""Synthetic data with planted structure, for examples and tests.

Each takes time and memory in proportion to its entries, not to users x items.
"""

from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.utils import Bunch, check_random_state

from alsrec._data.parameters import check_number

__all__ = ["make_impressions", "make_interactions", "make_orders", "make_ratings"]


def make_ratings(
    n_users: int = 500,
    n_items: int = 200,
    *,
    n_per_user: float = 40,
    n_components: int = 5,
    noise: float = 0.3,
    stars: bool = True,
    as_frame: bool = False,
    return_truth: bool = False,
    random_state: int | RandomState | None = None,
) -> Any:
    """Make ratings from a mean, biases, a low-rank signal and noise.

    Which cells are rated does not depend on the ratings. Some users rate more than others, and
    some items are rated more often.

    Parameters
    ----------
    n_users : int, default=500
        The number of rows. Each has at least one rating.
    n_items : int, default=200
        The number of columns.
    n_per_user : float, default=40
        The mean number of items drawn by a user. Repeats merge, so there are fewer ratings.
    n_components : int, default=5
        The rank of the signal, whose standard deviation is 0.8.
    noise : float, default=0.3
        The standard deviation of the noise.
    stars : bool, default=True
        Round to whole stars from 1 to 5.
    as_frame : bool, default=False
        Return a pandas table with columns ``user``, ``item``, ``rating`` and ``time``. The ids are
        the matrix's indices, and ``time`` numbers the rows, which are in random order.
    return_truth : bool, default=False
        Also return the planted parameters.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data each time.

    Returns
    -------
    ratings : csr_array of shape (n_users, n_items), or DataFrame
        The ratings, in float32.
    truth : Bunch
        Only with ``return_truth``: ``user_factors``, ``item_factors``, ``user_bias``,
        ``item_bias`` and ``global_bias``.

    Examples
    --------
    >>> from alsrec.datasets import make_ratings
    >>> ratings = make_ratings(100, 50, random_state=0)
    >>> ratings.shape, float(ratings.data.min()), float(ratings.data.max())
    ((100, 50), 1.0, 5.0)
    """
    _check_sizes(n_users=n_users, n_items=n_items, n_components=n_components)
    check_number("noise", noise, 0)
    rng = check_random_state(random_state)
    users = _draw_users(n_users, n_per_user, rng)
    items = rng.choice(n_items, users.size, p=_popularity(n_items, 0.5, rng))
    ratings = _count(users, items, (n_users, n_items))

    scale = (0.8**2 / n_components) ** 0.25
    truth = Bunch(
        user_factors=rng.normal(0, scale, (n_users, n_components)),
        item_factors=rng.normal(0, scale, (n_items, n_components)),
        user_bias=rng.normal(0, 0.3, n_users),
        item_bias=rng.normal(0, 0.3, n_items),
        global_bias=3.2,
    )
    users, items = ratings.nonzero()
    values = truth.global_bias + truth.user_bias[users] + truth.item_bias[items]
    for user_factor, item_factor in zip(truth.user_factors.T, truth.item_factors.T, strict=True):
        values += user_factor[users] * item_factor[items]
    values += rng.normal(0, noise, values.size)
    ratings.data[:] = values.round().clip(1, 5) if stars else values
    data = _as_frame(ratings, "rating", rng) if as_frame else ratings
    return (data, truth) if return_truth else data


def make_interactions(
    n_users: int = 500,
    n_items: int = 300,
    *,
    n_per_user: float = 30,
    n_components: int = 10,
    noise: float = 0.1,
    as_frame: bool = False,
    return_truth: bool = False,
    random_state: int | RandomState | None = None,
) -> Any:
    """Make counts, such as plays or purchases, from users' tastes for topics.

    Each item belongs to one topic and has a long-tailed popularity. Each user has two favourite
    topics, which may coincide, and draws popular items from them.

    Parameters
    ----------
    n_users, n_items : int, default=500 and 300
        The numbers of rows and columns. Each user has at least one interaction.
    n_per_user : float, default=30
        The mean sum of a user's counts.
    n_components : int, default=10
        The number of topics, at most ``n_items``.
    noise : float, default=0.1
        The share of draws that come from a random topic.
    as_frame : bool, default=False
        Return a pandas table with columns ``user``, ``item``, ``count`` and ``time``. The ids are
        the matrix's indices, and ``time`` numbers the rows, which are in random order.
    return_truth, random_state
        As in :func:`make_ratings`.

    Returns
    -------
    counts : csr_array of shape (n_users, n_items), or DataFrame
        The counts, in float32.
    truth : Bunch
        Only with ``return_truth``: each item's ``topic``, and ``user_factors`` and
        ``item_factors``, whose product is the chance that a user's draw is that item.

    Examples
    --------
    >>> from alsrec.datasets import make_interactions
    >>> list(make_interactions(as_frame=True, random_state=0).columns)
    ['user', 'item', 'count', 'time']
    """
    _check_sizes(n_users=n_users, n_items=n_items)
    check_number("n_components", n_components, 1, n_items, whole=True)
    check_number("noise", noise, 0, 1)
    rng = check_random_state(random_state)
    users = _draw_users(n_users, n_per_user, rng)
    favourites = rng.randint(n_components, size=(n_users, 2))
    drawn = favourites[users, rng.randint(2, size=users.size)]
    strays = rng.random_sample(users.size) < noise
    drawn[strays] = rng.randint(n_components, size=strays.sum())

    topic = rng.permutation(n_items) % n_components
    item_factors = np.zeros((n_items, n_components))
    items = np.empty_like(users)
    for current in range(n_components):
        members, draws = np.flatnonzero(topic == current), np.flatnonzero(drawn == current)
        item_factors[members, current] = _popularity(members.size, 0.8, rng)
        items[draws] = rng.choice(members, draws.size, p=item_factors[members, current])

    counts = _count(users, items, (n_users, n_items))
    data = _as_frame(counts, "count", rng) if as_frame else counts
    if not return_truth:
        return data
    user_factors = np.full((n_users, n_components), noise / n_components)
    np.add.at(user_factors, (np.arange(n_users)[:, None], favourites), (1 - noise) / 2)
    return data, Bunch(user_factors=user_factors, item_factors=item_factors, topic=topic)


def make_orders(
    n_users: int = 1000,
    n_items: int = 500,
    *,
    n_per_user: float = 30,
    n_components: int = 10,
    n_days: int = 180,
    repeats: float = 0.25,
    sequels: float = 0.2,
    random_state: int | RandomState | None = None,
) -> Any:
    """Make a shop's dated orders, with tastes, trends, repeat purchases and an order of buying.

    An order repeats one of the user's earlier items, or is the sequel of the user's last item, or
    else is drawn from one of the user's two favourite topics. In that draw, each item is many
    times as popular as usual for a few weeks of its own.

    Parameters
    ----------
    n_users, n_items : int, default=1000 and 500
        The numbers of users and items. Each user has at least one order.
    n_per_user : float, default=30
        The mean number of a user's orders.
    n_components : int, default=10
        The number of topics, at most ``n_items``.
    n_days : int, default=180
        The number of days, from 1 January 2024.
    repeats, sequels : float, default=0.25 and 0.2
        The chances of a repeat and of a sequel, which add up to at most 1. The sequel of item
        ``i`` is ``(i + 1) % n_items``.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data each time.

    Returns
    -------
    DataFrame
        A pandas table with columns ``user``, ``item`` and ``time``, earliest first.

    Examples
    --------
    >>> from alsrec.datasets import make_orders
    >>> orders = make_orders(random_state=0)
    >>> list(orders.columns), str(orders["time"].min().date())
    (['user', 'item', 'time'], '2024-01-01')
    """
    import pandas as pd

    _check_sizes(n_users=n_users, n_items=n_items, n_days=n_days)
    check_number("n_components", n_components, 1, n_items, whole=True)
    check_number("repeats", repeats, 0, 1)
    check_number("sequels", sequels, 0, 1)
    if repeats + sequels > 1:
        raise ValueError(f"repeats={repeats} and sequels={sequels} must add up to at most 1.")
    rng = check_random_state(random_state)
    users = _draw_users(n_users, n_per_user, rng)
    days = rng.uniform(0, n_days, users.size)
    days = days[np.lexsort((days, users))]
    topics = rng.randint(n_components, size=(n_users, 2))[users, rng.randint(2, size=users.size)]

    items, weeks = np.empty_like(users), days // 7
    topic_of_item, peaks = rng.permutation(n_items) % n_components, rng.uniform(0, n_days, n_items)
    for topic in range(n_components):
        members, draws = np.flatnonzero(topic_of_item == topic), np.flatnonzero(topics == topic)
        usual = _popularity(members.size, 0.5, rng)
        for week in np.unique(weeks[draws]):
            chances = usual * (1 + 30 * np.exp(-(((7 * week - peaks[members]) / 14) ** 2)))
            now = draws[weeks[draws] == week]
            items[now] = rng.choice(members, now.size, p=chances / chances.sum())

    lengths, kinds = np.bincount(users), rng.random_sample(users.size)
    starts = lengths.cumsum() - lengths
    for step in range(1, lengths.max()):
        now = starts[lengths > step] + step
        again, next_up = now[kinds[now] < repeats], now[kinds[now] > 1 - sequels]
        items[again] = items[again - 1 - rng.randint(step, size=again.size)]
        items[next_up] = (items[next_up - 1] + 1) % n_items

    times = np.datetime64("2024-01-01", "s") + (days * 86_400).astype("m8[s]")
    order = np.argsort(days)
    return pd.DataFrame({"user": users[order], "item": items[order], "time": times[order]})


def make_impressions(
    n_users: int = 500,
    n_items: int = 100,
    *,
    n_lists: int = 20,
    n_positions: int = 10,
    decay: float = 1.0,
    shuffled: float = 0.2,
    return_truth: bool = False,
    random_state: int | RandomState | None = None,
) -> Any:
    """Make a log of lists shown to users, whose clicks depend on taste and on position.

    Each list holds random items in a fixed house order, by item index, that has nothing to do
    with taste. A user clicks on an item that is both examined and relevant.

    Parameters
    ----------
    n_users, n_items : int, default=500 and 100
        The numbers of users and items.
    n_lists : int, default=20
        The number of lists shown to each user.
    n_positions : int, default=10
        The length of each list, at most ``n_items``.
    decay : float, default=1.0
        Position ``p`` is examined with chance ``p ** -decay``.
    shuffled : float, default=0.2
        The share of lists that are shown in random order, as an experiment.
    return_truth, random_state
        As in :func:`make_ratings`.

    Returns
    -------
    log : DataFrame
        A pandas table with columns ``user``, ``item``, ``position`` (from 1) and ``clicked``.
    truth : Bunch
        Only with ``return_truth``: each position's ``examination``, and ``user_factors`` and
        ``item_factors``, whose product is the log-odds that an item is relevant to a user.

    Examples
    --------
    >>> from alsrec.datasets import make_impressions
    >>> make_impressions(n_users=5, n_lists=2, n_positions=3).shape
    (30, 4)
    """
    import pandas as pd

    _check_sizes(n_users=n_users, n_items=n_items, n_lists=n_lists)
    check_number("n_positions", n_positions, 1, n_items, whole=True)
    check_number("decay", decay, 0)
    check_number("shuffled", shuffled, 0, 1)
    rng = check_random_state(random_state)
    # Adding 0, 1, 2, ... to sorted draws makes them distinct.
    draws = rng.randint(n_items - n_positions + 1, size=(n_users * n_lists, n_positions))
    lists = np.sort(draws) + np.arange(n_positions)
    chosen = rng.random_sample(len(lists)) < shuffled
    orders = rng.random_sample(lists[chosen].shape).argsort()
    lists[chosen] = np.take_along_axis(lists[chosen], orders, axis=1)

    # The last factor is a constant that makes most items irrelevant.
    truth = Bunch(
        examination=np.arange(1.0, n_positions + 1) ** -decay,
        user_factors=np.c_[rng.normal(0, 2, (n_users, 3)), np.full(n_users, -2)],
        item_factors=np.c_[rng.normal(0, 1, (n_items, 3)), np.ones(n_items)],
    )
    users, items = np.repeat(np.arange(n_users), n_lists * n_positions), lists.ravel()
    places = np.tile(np.arange(n_positions), len(lists))
    relevance = special.expit(np.vecdot(truth.user_factors[users], truth.item_factors[items]))
    clicked = rng.random_sample(users.size) < truth.examination[places] * relevance
    log = pd.DataFrame({"user": users, "item": items, "position": places + 1, "clicked": clicked})
    return (log, truth) if return_truth else log


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        check_number(name, size, 1, whole=True)


def _draw_users(n_users: int, n_per_user: float, rng: RandomState) -> NDArray:
    """Return the user of each draw, with log-normal activity and one draw at least."""
    check_number("n_per_user", n_per_user, 1)
    activity = rng.lognormal(0, 0.5, n_users)
    lengths = 1 + rng.poisson((n_per_user - 1) * activity / activity.mean())
    return np.repeat(np.arange(n_users), lengths)


def _popularity(n_items: int, skew: float, rng: RandomState) -> NDArray:
    """Return Zipf probabilities in random order."""
    weights = (1.0 + rng.permutation(n_items)) ** -skew
    return weights / weights.sum()


def _count(users: NDArray, items: NDArray, shape: tuple[int, int]) -> sparse.csr_array:
    # A sparse array keeps the index type that it is given, and some libraries take only int32.
    cells = users.astype(np.int32), items.astype(np.int32)
    return sparse.csr_array((np.ones(users.size, np.float32), cells), shape=shape)


def _as_frame(matrix: sparse.csr_array, value: str, rng: RandomState) -> Any:
    import pandas as pd

    entries, order = matrix.tocoo(), rng.permutation(matrix.nnz)
    return pd.DataFrame(
        {
            "user": entries.row[order].astype(np.int64),
            "item": entries.col[order].astype(np.int64),
            value: entries.data[order],
            "time": np.arange(matrix.nnz),
        }
    )
