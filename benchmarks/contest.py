"""Find the peer and settings that reach a loss soonest, and the sweeps that alsrec needs for it.

The loss to reach is that of the quickest peer and solver, with its usual number of inner steps,
after `case.sweeps` sweeps.
"""

import statistics
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from common import timed
from peers import PEERS, Case, Fitted, loss, prepare_alsrec
from scipy import sparse

#: Contenders are screened on a sample with about so many entries times factors.
SAMPLE_SIZE = 10_000_000
FEWEST_SAMPLED_ROWS = 1500
SCREENING_SWEEPS = 2
#: A contender whose sweep takes so many times as long as the quickest peer's is not run in full.
FAR_BEHIND = 1.7
#: Set-up weighs more in a screening run than in a whole fit, so it cannot decide a closer race.
TOO_CLOSE = 1.4


class Contender(NamedTuple):
    library: str
    #: Arguments of its function in peers.py, where they differ from the usual ones.
    settings: dict[str, Any]

    @property
    def is_usual(self) -> bool:
        return not {"cg_steps", "cd_steps"} & self.settings.keys()

    def __str__(self) -> str:
        return " ".join([self.library, *(f"{name}={x}" for name, x in self.settings.items())])


def contenders(case: Case, dtype: np.dtype, peers: list[str]) -> list[Contender]:
    """Each way in which one of `peers` can fit the case."""
    ways: list[tuple[str, dict[str, Any]]] = [(peer, {}) for peer in peers]
    if case.nonnegative:
        ways += [("cmfrec", {"cd_steps": steps}) for steps in (5, 20)]
    elif case.solver == "cg":
        ways += [(peer, {"cg_steps": 2}) for peer in ("irspack", "cmfrec")]
        ways += [("irspack", {"block": size}) for size in (32, 64, 128) if size < case.k]
        ways += [("rusket", {"anderson": 5}), ("rusket", {"eals": True})]
    able = set(peers)
    if case.explicit or case.nonnegative:
        able &= {"cmfrec"}
    if dtype == np.float64:
        able &= {"cmfrec", "implicit"}
    return [Contender(*way) for way in ways if way[0] in able]


@dataclass(eq=False)
class Runs:
    """The fits of one contender on one matrix. None is run twice unless its time is wanted."""

    contender: Contender
    X: sparse.csr_matrix
    case: Case
    seconds: dict[int, list[float]] = field(default_factory=dict)
    losses: dict[int, float] = field(default_factory=dict)
    latest: dict[int, Fitted] = field(default_factory=dict)
    loss_curve: Any = None

    def run(self, sweeps: int) -> Fitted:
        self.latest.clear()
        prepare = {"alsrec": prepare_alsrec, **PEERS}[self.contender.library]
        fit = prepare(self.X, replace(self.case, sweeps=sweeps), **self.contender.settings)
        seconds, fitted = timed(fit)
        self.seconds.setdefault(sweeps, []).append(seconds)
        self.latest[sweeps] = fitted
        return fitted

    def loss(self, sweeps: int) -> float:
        if sweeps not in self.losses:
            fitted = self.latest.get(sweeps) or self.run(sweeps)
            self.losses[sweeps], self.loss_curve = (
                loss(self.X, fitted, self.case),
                fitted.loss_curve,
            )
        return self.losses[sweeps]

    def time(self, sweeps: int, repeats: int = 1, patience: float = np.inf) -> float:
        """The median of `repeats` fits, or of as many as end within `patience` seconds in all."""
        seconds = self.seconds.setdefault(sweeps, [])
        while not seconds or (len(seconds) < repeats and sum(seconds) + seconds[-1] < patience):
            self.run(sweeps)
        return statistics.median(seconds)

    def pace(self) -> float:
        return self.time(SCREENING_SWEEPS, repeats=3, patience=0.5)


class Outcome(NamedTuple):
    target: float
    #: The quickest with its usual number of inner steps, which set the target.
    usual: Runs
    #: What reached the target soonest, and in how many sweeps.
    best: Runs
    sweeps: int


def fewest_sweeps(runs: Runs, target: float, guess: int, most: int) -> int | None:
    """None if `most` miss the target. Each try is a whole fit, so the likeliest come first."""
    too_few, enough, n = 0, most + 1, min(guess, most)
    while enough - too_few > 1:
        too_few, enough = (too_few, n) if runs.loss(n) <= target else (n, enough)
        tries = guess - 1, guess + 1, most, (too_few + enough) // 2
        n = next((n for n in tries if too_few < n < enough), n)
    return enough if enough <= most else None


def quickest(entrants: list[Runs]) -> Runs:
    if len(entrants) > 1:
        limit = TOO_CLOSE * min(map(Runs.pace, entrants))
        entrants = [runs for runs in entrants if runs.pace() < limit]
    return min(entrants, key=lambda runs: runs.time(runs.case.sweeps))


def hold_contest(usual: Runs, entrants: list[Runs], guess: int) -> Outcome:
    """`usual` sets the target. Each other entrant gets the sweeps that would still let it win."""
    sweeps = usual.case.sweeps
    outcome = Outcome(target := usual.loss(sweeps), usual, usual, sweeps)
    for runs in sorted(set(entrants) - {usual}, key=Runs.pace):
        to_beat = outcome.best.time(outcome.sweeps)
        affordable = int(sweeps * usual.pace() / runs.pace() * to_beat / usual.time(sweeps))
        if affordable < sweeps / FAR_BEHIND:
            continue
        needed = fewest_sweeps(runs, target, guess, min(affordable, 2 * sweeps))
        if needed and runs.time(needed) < to_beat:
            outcome = Outcome(target, usual, runs, needed)
    return outcome


def sample_of(X: sparse.csr_matrix, k: int) -> sparse.csr_matrix:
    """Some of the users, with the items merged so that columns keep their length too."""
    step = max(1, min(X.nnz * k // SAMPLE_SIZE, X.shape[0] // FEWEST_SAMPLED_ROWS))
    cells = X[::step].tocoo()
    shape = cells.shape[0], min(max(X.shape[1] // step, FEWEST_SAMPLED_ROWS), X.shape[1])
    places = np.ravel_multi_index(cells.coords, shape, mode="wrap")
    places, first = np.unique(places, return_index=True)
    return sparse.csr_matrix((cells.data[first], np.unravel_index(places, shape)), shape)


def best_peer(X: sparse.csr_matrix, case: Case, entrants: list[Contender]) -> Outcome:
    """Hold the contest on a sample, and then on all of X with its winner as the one challenger.

    A sample can misjudge the libraries' speeds, so those not far behind are screened again.
    """
    sample = sample_of(X, case.k)
    on_all = {Runs(one, sample, case): Runs(one, X, case) for one in entrants}
    leader = quickest([runs for runs in on_all if runs.contender.is_usual])
    heat = hold_contest(leader, list(on_all), case.sweeps)
    if sample.shape == X.shape:
        return heat
    plain = {leader, *(runs for runs in on_all if not runs.contender.settings)}
    close = [on_all[runs] for runs in plain if runs.pace() < FAR_BEHIND * leader.pace()]
    challengers = [] if heat.best is leader else [on_all[heat.best]]
    return hold_contest(quickest(close), challengers, heat.sweeps)


def own_sweeps(ours: Runs, target: float) -> int | None:
    """The fewest sweeps with which a whole fit of alsrec has at most the loss `target`."""
    ours.loss(ours.case.sweeps)
    # The curve lacks the closing solve, which is worth about a sweep.
    guess = max(1, int(np.count_nonzero(np.array(ours.loss_curve) > target)))
    return fewest_sweeps(ours, target, guess, 3 * ours.case.sweeps)
