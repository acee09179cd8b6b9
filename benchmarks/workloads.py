"""Synthetic matrices with the skew of real ones, made once and then kept on disk."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

CACHE = Path(tempfile.gettempdir()) / "alsrec-workloads"

N_TOPICS, N_FAVOURITES, OFF_TOPIC_SHARE = 50, 3, 0.3
RATING_RANK = 10


class Shape(NamedTuple):
    n_users: int
    n_items: int
    #: Events of one user and item merge into a count, so the matrix has fewer entries.
    n_events: int
    #: Within a topic, an item's popularity is its rank to the power of minus this.
    item_skew: float
    #: The standard deviation of the log of a user's number of events.
    user_spread: float
    seed: int = 0


SHAPES = {
    "small": Shape(2_000, 1_500, 120_000, 0.9, 0.9),
    "movie": Shape(70_000, 10_000, 14_000_000, 1.0, 1.0),
    "music": Shape(120_000, 100_000, 6_000_000, 0.9, 0.3),
    "shop": Shape(500_000, 100_000, 4_000_000, 0.9, 1.0),
    "tall": Shape(300_000, 500, 2_500_000, 0.8, 0.7, seed=1),
    "wide": Shape(1_000, 200_000, 2_000_000, 0.6, 0.8, seed=1),
    "dense": Shape(2_000, 1_000, 3_000_000, 0.1, 0.1, seed=1),
    "hit": Shape(100_000, 20_000, 1_000_000, 0.7, 0.5, seed=1),
    "singles": Shape(400_000, 20_000, 400_000, 0.8, 0.0, seed=1),
    "plain": Shape(30_000, 15_000, 1_500_000, 0.8, 0.8, seed=1),
}


def make_counts(shape: Shape) -> sparse.csr_matrix:
    """Each event takes a topic, mostly one of its user's favourites, and then an item in it."""
    random = np.random.default_rng(shape.seed)
    appetites = random.lognormal(sigma=shape.user_spread, size=shape.n_users)
    per_user = np.rint(appetites * shape.n_events / appetites.sum()).clip(min=1).astype(int)
    users = np.arange(shape.n_users).repeat(per_user)

    favourites = random.integers(N_TOPICS, size=(shape.n_users, N_FAVOURITES))
    topics = favourites[users, random.integers(N_FAVOURITES, size=len(users))]
    off_topic = np.flatnonzero(random.random(len(users)) < OFF_TOPIC_SHARE)
    topics[off_topic] = random.integers(N_TOPICS, size=len(off_topic))

    popularity = np.arange(1, shape.n_items // N_TOPICS + 1) ** -shape.item_skew
    ranks = random.choice(len(popularity), len(users), p=popularity / popularity.sum())
    items_by_rank = random.permutation(shape.n_items)[: len(popularity) * N_TOPICS]
    items = items_by_rank.reshape(-1, N_TOPICS)[ranks, topics]
    return sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)), shape[:2])


def make_stars(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """One to five stars for the same cells, from two biases, a low-rank signal and noise."""
    random, cells = np.random.default_rng(0), counts.tocoo()

    def draw_for_both_sides() -> list[np.ndarray]:
        sides = zip(cells.shape, cells.coords, strict=True)
        return [random.normal(size=size)[ids] for size, ids in sides]

    ratings = 3.5 + 0.4 * sum(draw_for_both_sides())
    for _ in range(RATING_RANK):
        ratings += 0.2 * np.multiply(*draw_for_both_sides())
    ratings += 0.7 * random.normal(size=cells.nnz)
    return sparse.csr_matrix((ratings.round().clip(1, 5), cells.coords), cells.shape, np.float32)


def workload(name: str, stars: bool = False) -> sparse.csr_matrix:
    """The counts or ratings of one of `SHAPES`. "hit" gets one more item, which everyone has."""
    path = CACHE / f"{name}{'-stars' * stars}.npz"
    if not path.exists():
        matrix = make_stars(workload(name)) if stars else make_counts(SHAPES[name])
        if name == "hit" and not stars:
            matrix = sparse.hstack([matrix, np.ones((matrix.shape[0], 1), np.float32)], "csr")
        CACHE.mkdir(exist_ok=True)
        sparse.save_npz(path, matrix, compressed=False)
    return sparse.load_npz(path)
