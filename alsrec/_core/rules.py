"""Lists under boosts, caps and a reserved share, from as few exact searches as they need."""

import math

import numpy as np

from alsrec._core.diversity import LONGEST, POOL, diversified
from alsrec._core.search import Searcher
from alsrec._kernels.ranking import Drafts, Found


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
    n_places = math.ceil(round(rules.reserved_share * n, 6))  # 0.28 * 25 is just over 7.
    if rules.reserved is not None and n_places:
        searcher.limited_to(rules.reserved).top(np.minimum(room, n_places), drafts)
    n_reserved = drafts.lengths.copy()
    searcher.top(room, drafts)
    return diversified(drafts.found, n, rules, n_reserved) if rules.diversity else drafts.found
