"""Lists under boosts, caps and a reserved share, from as few exact searches as they need."""

import math

import numpy as np

from alsrec._core.diversity import LONGEST, POOL, diversified
from alsrec._core.search import Searcher
from alsrec._kernels.ranking import Drafts, Found

_FLAG_BYTES = 2**24  # For the full groups of the lists in one search.


def ruled_lists(searcher: Searcher, n: int) -> Found:
    """Reserved places are filled first, then the others, and last a varied choice is made."""
    searcher, rules = searcher.prepared(), searcher.filters.rules
    if rules.caps is None and not rules.reserved_share and not rules.diversity:
        return searcher.top(searcher.room(n))
    n = min(n, searcher.n_items)
    if rules.diversity and n > LONGEST:
        raise ValueError(f"With diversity, n can be at most {LONGEST}. Ask for shorter lists.")
    room = searcher.room(n * POOL if rules.diversity else n)
    drafts = Drafts(room, rules.caps, searcher.among.catalogue)
    if rules.reserved is not None:
        n_places = math.ceil(round(rules.reserved_share * n, 6))  # 0.28 * 25 is just over 7.
        _fill(drafts, np.minimum(room, n_places), searcher.limited_to(rules.reserved))
    n_reserved = drafts.lengths.copy()
    _fill(drafts, room, searcher)
    return diversified(drafts.found, n, rules, n_reserved) if rules.diversity else drafts.found


def _fill(drafts: Drafts, limits: np.ndarray, searcher: Searcher) -> None:
    """Add the best items that fit, until each list has reached its limit or there are no more.

    A search passes over the groups that are full and fetches more items than the list holds so far,
    so it adds at least one. If no item is in several groups, one search fills an empty list.
    """
    caps, pending = searcher.filters.rules.caps, np.flatnonzero(drafts.lengths < limits)
    step = len(limits) if caps is None else max(_FLAG_BYTES // caps.groups.n_groups, 1)
    while len(pending):
        rows, pending = pending[:step], pending[step:]
        found = searcher.for_queries(rows).top(limits[rows], drafts.full_groups(rows))
        drafts.extend(rows, found, limits)
        has_more = found.items[found.indptr[1:] - 1] >= 0
        pending = np.append(pending, rows[has_more & (drafts.lengths[rows] < limits[rows])])
