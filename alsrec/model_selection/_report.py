"""The result of an evaluation, and how it prints."""

import math
from datetime import timedelta
from typing import Any

_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


class Evaluation(dict[str, dict[str, float]]):
    """What :func:`evaluate` returns: a dict with the measures of ``"model"`` and ``"baseline"``.

    That baseline is popularity for lists, and biases for ratings. The attributes hold every
    baseline, and printing shows them all. ``pandas.DataFrame`` makes a table of the dict itself, of
    ``scores`` or of ``standard_errors``.

    Attributes
    ----------
    scores : dict
        The measures of ``"model"`` and of each baseline, as in ``scores["trending"]["ndcg@10"]``.
    standard_errors : dict
        Likewise, the standard error of each over users. It is NaN for coverage and Gini, which
        are not means, and where there is only one user.
    best_baseline : dict
        The name of the best baseline by each measure of accuracy.
    difference, difference_error : dict
        By each of those measures, the model's score minus the best baseline's, and the standard
        error of that, paired by user.
    half_lives : dict
        The half-life chosen for each baseline that has one, or None where no decay was best.
    n_users : int
        The users measured: for rankings alone, those who have a relevant item.
    groups : dict
        With ``by``, an ``Evaluation`` of each part of the test that has anything to measure.
    """

    def __init__(self, *arguments: Any, **columns: dict[str, float]) -> None:
        super().__init__(*arguments, **columns)
        self.scores: dict[str, dict[str, float]] = dict(self)
        self.standard_errors: dict[str, dict[str, float]] = {}
        self.best_baseline: dict[str, str] = {}
        self.difference: dict[str, float] = {}
        self.difference_error: dict[str, float] = {}
        self.half_lives: dict[str, Any] = {}
        self.n_users = 0
        self.groups: dict[str, Evaluation] = {}

    def __repr__(self) -> str:
        rows = [["", *self.scores, *["model - best"] * bool(self.difference)], *_rows(self)]
        titles = {}
        for name, group in self.groups.items():
            titles[len(rows)] = f"\n{name} ({_users(group.n_users)})\n"
            rows += _rows(group)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            titles.get(number, "") + "  ".join(map(str.ljust, row, widths)).rstrip()
            for number, row in enumerate(rows)
        ]
        if self.n_users:
            lines.append(f"\n{_users(self.n_users)}. Standard errors are in brackets.")
        if self.half_lives:
            chosen = ", ".join(f"{name} {_length(h)}" for name, h in self.half_lives.items())
            lines.append(f"Half-lives: {chosen}.")
            lines.append("They were chosen on this test, which flatters the baselines.")
        return "\n".join(lines)


def _rows(result: Evaluation) -> list[list[str]]:
    rows = []
    for key in next(iter(result.scores.values()), ()):
        row = [key]
        for name, own in result.scores.items():
            error = result.standard_errors.get(name, {}).get(key, math.nan)
            row.append(f"{own[key]:.4f}{_bracket(error)}" if key in own else "")
        if key in result.difference:
            row.append(f"{result.difference[key]:+.4f}{_bracket(result.difference_error[key])}")
        elif result.difference:
            row.append("")
        rows.append(row)
    return rows


def _bracket(error: float) -> str:
    return "" if math.isnan(error) else f" ({error:.4f})"


def _users(n: int) -> str:
    return f"{n:,} user{'s' * (n != 1)}"


def _length(half_life: timedelta | float | None) -> str:
    if half_life is None:
        return "infinite"
    if not isinstance(half_life, timedelta):
        return f"{half_life:,.0f}" if half_life >= 100 else f"{half_life:.3g}"
    seconds = half_life.total_seconds()
    unit = next((name for name, size in _UNITS.items() if seconds >= size), "seconds")
    return f"{seconds / _UNITS[unit]:.1f} {unit}"
