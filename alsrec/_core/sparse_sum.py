"""Several sparse parts of a score as one, without multiplying any of them out."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from alsrec._data.entries import Entries

#: Amounts, and what fetches some rows of their links. With None, their columns are the items.
SparsePart = tuple[Entries, Callable[[np.ndarray], Entries] | None]


def summed(parts: list[SparsePart], n_items: int) -> tuple[Entries, Entries]:
    """The amounts side by side and the links one above another, with only the rows in use."""
    blocks, all_links = [], []
    for amounts, fetch in parts:
        is_used = np.zeros(amounts.n_columns, bool)
        is_used[amounts.indices] = True
        used, places = np.flatnonzero(is_used), np.empty(amounts.n_columns, np.int32)
        places[used] = np.arange(len(used))
        indices = places[amounts.indices]
        blocks.append(Entries(amounts.indptr, indices, amounts.values, len(used)).to_csr())
        if fetch is None:
            ones = np.ones(len(used), amounts.values.dtype)
            all_links.append(Entries(np.arange(len(used) + 1), used.astype("i4"), ones, n_items))
        else:
            all_links.append(fetch(used))
    return Entries.from_csr(sparse.hstack(blocks, format="csr")), Entries.stack(all_links)
