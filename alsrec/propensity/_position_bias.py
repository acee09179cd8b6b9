"""The chance that each position in a list is examined, from an impression log.

The model is P(click) = examination[position] * appeal[group], where a *group* is a set of
impressions that are alike but for their position. Given a group's total, its clicks fall on the
positions in proportion to impressions * examination. Maximising that likelihood needs no estimate
of any appeal, so it stays consistent however small the groups are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, stats
from scipy.sparse.csgraph import connected_components

from alsrec._data.ids import read_id_column
from alsrec._data.tables import Table, read_numbers
from alsrec.propensity._ranker import choose_comparison

MAX_POSITIONS = 1000  # The covariance is a dense positions x positions matrix.


@dataclass(frozen=True, eq=False)
class PositionBias:
    """What :func:`estimate_position_bias` found.

    Attributes
    ----------
    positions : ndarray of shape (n_positions,)
        The positions in the log, ascending.
    examination : ndarray of shape (n_positions,)
        The chance that each is examined. Clicks reveal only ratios, so the largest is set to 1.
    std_error : ndarray of shape (n_positions,)
        The standard error of each, which allows for the likeness of one user's clicks.
    interval : ndarray of shape (2, n_positions)
        The lower and upper ends of a 95% confidence interval.
    compare : {"item", "pair", "planned_position"}
        What the impressions that were compared had in common.
    """

    positions: NDArray
    examination: NDArray
    std_error: NDArray
    interval: NDArray
    compare: str

    def propensity(self, positions: Any) -> NDArray:
        """Look up the chance of examination for a column of positions.

        Parameters
        ----------
        positions : array-like of shape (n_rows,)
            Positions, numbered as in the log.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        asked = read_numbers(positions, "positions")
        if (unknown := np.setdiff1d(asked, self.positions)).size:
            raise ValueError(f"There is no estimate for {_listing(unknown)}: the log had none.")
        return self.examination[self.positions.searchsorted(asked)]


def estimate_position_bias(
    log: Any,
    *,
    user: Any = 0,
    item: Any = 1,
    position: Any = 2,
    clicked: Any = 3,
    planned_position: Any = None,
    compare: str = "auto",
) -> PositionBias:
    """Estimate the chance that each position is examined, from a randomised or swap experiment.

    Parameters
    ----------
    log : table
        A pandas, polars or Arrow table, or an array, with a row for each item shown, whether it
        was clicked or not. It may hold up to 1,000 different positions.
    user, item, position, clicked : str or int, default=0, 1, 2, 3
        The names or positions of those columns. Positions are whole numbers from any origin, and
        ``clicked`` is boolean, or 0 and 1.
    planned_position : str or int, default=None
        The column that says where the ranker had put the item before the experiment moved it.
        Impressions are then compared by that, which is right for any ranker.
    compare : {"auto", "item", "pair"}, default="auto"
        Without ``planned_position``, compare impressions of the same ``"item"``, which is right
        if its position did not depend on the user's taste, or of the same user-item ``"pair"``,
        which needs pairs that were shown again. ``"auto"`` takes pairs if repeated pairs show that
        positions depend on the user. It takes items if they show the opposite, or if the lists are
        shuffled or follow one order for everyone. Otherwise it refuses.

    Returns
    -------
    PositionBias

    Raises
    ------
    ValueError
        If the log cannot identify the bias of every position in it, or if ``"auto"`` cannot rule
        out that a personalised ranker put the items where they were.

    Examples
    --------
    >>> from alsrec.datasets import make_impressions
    >>> from alsrec.propensity import estimate_position_bias
    >>> log = make_impressions(n_positions=3, random_state=0)
    >>> estimate_position_bias(log).examination.round(1)
    array([1. , 0.5, 0.3])
    """
    if compare not in ("auto", "item", "pair"):
        raise ValueError(f"compare must be 'auto', 'item' or 'pair', but is {compare!r}.")
    table = Table(log, "log")
    clicks = _read_clicks(table, clicked)
    positions, places = _read_positions(table, position, "position")
    users = _read_ids(table, user, "user")
    if planned_position is not None:
        if compare != "auto":
            raise ValueError(f"Give planned_position or compare={compare!r}, not both.")
        compare = "planned_position"
        groups = _read_positions(table, planned_position, compare)[1]
    else:
        items = _read_ids(table, item, "item")
        pairs = np.unique(items * (int(users.max()) + 1) + users, return_inverse=True)[1]
        if compare == "auto":
            compare = choose_comparison(users, items, pairs, places, clicks)
        groups = pairs if compare == "pair" else items

    shown, hit = _sum_by(groups, places, np.ones(clicks.size)), _sum_by(groups, places, clicks)
    _check_identified(shown, hit, positions, compare)
    likelihood = _Likelihood(shown, hit)
    examination = likelihood.maximise()
    log_error = likelihood.log_error(examination, users, groups, places, clicks)
    interval = examination * np.exp(np.outer(stats.norm.ppf([0.025, 0.975]), log_error))
    return PositionBias(positions, examination, examination * log_error, interval, compare)


def _read_ids(table: Table, key: Any, argument: str) -> NDArray:
    ids = read_id_column(table, key, argument)
    ids.refuse_lookalikes()
    return ids.codes.astype(np.int64)


def _read_clicks(table: Table, key: Any) -> NDArray:
    clicks = read_numbers(table.column(key, "clicked"), "clicked").astype(np.float64)
    if (others := clicks[(clicks != 0) & (clicks != 1)]).size:
        raise ValueError(f"clicked must hold 0 and 1, or booleans, but holds {others[0]:g}.")
    if not clicks.any():
        raise ValueError("The log has no clicks, so it cannot identify position bias.")
    if clicks.all():
        raise ValueError(
            "The log holds clicks only, so it cannot identify position bias. "
            "It needs the items that were shown and not clicked too."
        )
    return clicks


def _read_positions(table: Table, key: Any, argument: str) -> tuple[NDArray, NDArray]:
    """Return the distinct positions, and each row's index among them."""
    values = read_numbers(table.column(key, argument), argument)
    positions, places = np.unique(values, return_inverse=True)
    if (positions % 1).any() or positions.size > MAX_POSITIONS:
        raise ValueError(
            f"{argument} must hold at most {MAX_POSITIONS} different whole numbers, but holds "
            f"{positions.size} values from {positions[0]:g} to {positions[-1]:g}. Check that it "
            "is the right column, or group its values."
        )
    return positions.astype(np.int64), places


def _sum_by(rows: NDArray, columns: NDArray, values: NDArray) -> sparse.csr_array:
    return sparse.csr_array((values, (rows, columns)))


def _listing(positions: NDArray) -> str:
    first = ", ".join(f"{position:g}" for position in positions[:10])
    return f"position{'s' * (positions.size > 1)} {first}{', ...' * (positions.size > 10)}"


def _check_identified(
    shown: sparse.csr_array, hit: sparse.csr_array, positions: NDArray, compare: str
) -> None:
    """The maximum is finite just if clicks link every position to every other, both ways."""
    if np.diff(shown.indptr).max() == 1:
        subject = {
            "item": "no item was ever shown",
            "pair": "no item was ever shown to one user",
            "planned_position": "no planned position was ever shown",
        }[compare]
        remedy = " If users were split into arms at random, pass compare='item'."
        raise ValueError(
            f"The log cannot identify position bias: {subject} at two positions. Shuffle or swap "
            f"items in some of the lists.{remedy * (compare == 'pair')}"
        )
    labels = connected_components(hit.T @ shown > 0, connection="strong")[1]
    if labels.any():
        apart = positions[labels != labels[hit.sum(axis=0).argmax()]]
        raise ValueError(
            f"The log cannot identify the bias of {_listing(apart)}: that needs clicks, both there "
            f"and elsewhere, on items that were moved (comparing by {compare}). Log more, or drop "
            "those rows."
        )


class _Likelihood:
    """The likelihood of the positions of each group's clicks. Matrices are groups x positions."""

    def __init__(self, shown: sparse.csr_array, hit: sparse.csr_array) -> None:
        self.shown, self.by_group, self.by_position = shown, hit.sum(axis=1), hit.sum(axis=0)

    def shares(self, examination: NDArray) -> sparse.csr_array:
        """The share of each group's clicks that each position should get."""
        return (self.shown * examination / (self.shown @ examination)[:, None]).tocsr()

    def loss(self, logs: NDArray) -> tuple[float, NDArray]:
        """The negative log-likelihood and its gradient."""
        examined = self.shown @ np.exp(logs)
        expected = np.exp(logs) * ((self.by_group / examined) @ self.shown)
        loss = self.by_group @ np.log(examined) - self.by_position @ logs
        return loss, expected - self.by_position

    def hessian(self, logs: NDArray) -> NDArray:
        shares = self.shares(np.exp(logs))
        expected = shares * self.by_group[:, None]
        return np.diag(expected.sum(axis=0)) - (shares.T @ expected).toarray()

    def maximise(self) -> NDArray:
        # Only ratios matter, so a penalty on the sum of the logs picks one of the equal maxima.
        def loss(logs: NDArray) -> tuple[float, NDArray]:
            value, gradient = self.loss(logs)
            return value + logs.sum() ** 2 / 2, gradient + logs.sum()

        start = np.zeros(self.by_position.size)
        logs = optimize.minimize(
            loss, start, jac=True, hess=lambda x: self.hessian(x) + 1, method="trust-exact"
        ).x
        return np.exp(logs - logs.max())

    def log_error(
        self,
        examination: NDArray,
        users: NDArray,
        groups: NDArray,
        places: NDArray,
        clicks: NDArray,
    ) -> NDArray:
        """The sandwich standard error of each log(examination).

        Taking impressions, users or groups as the independent units understates it in turn when
        users differ, groups are small or groups are few, so the largest of the three is used.
        """
        shares = self.shares(examination)
        appeal = self.by_group / (self.shown @ examination)
        residuals = clicks - appeal[groups] * examination[places]
        # An impression's score is its residual times (its position's indicator - shares[group]).
        by_user = _sum_by(users, places, residuals) - _sum_by(users, groups, residuals) @ shares
        by_group = _sum_by(groups, places, residuals)
        squares = _sum_by(groups, places, residuals**2)
        cross = (shares.T @ (shares * squares.sum(axis=1)[:, None] / 2 - squares)).toarray()
        spreads = [
            np.diag(squares.sum(axis=0)) + cross + cross.T,
            (by_user.T @ by_user).toarray(),
            (by_group.T @ by_group).toarray(),
        ]
        inverse = np.linalg.inv(self.hessian(np.log(examination)) + 1)
        contrasts = inverse - inverse[examination.argmax()]
        variances = [(contrasts @ spread * contrasts).sum(axis=1) for spread in spreads]
        return np.sqrt(np.max(variances, axis=0))
