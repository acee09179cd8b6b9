"""The start of a fit: power iteration draws random factors towards the matrix's main patterns.

A step of it costs about a quarter of a sweep, and the first few do almost as much good.
"""

import numpy as np

from alsrec._als.basis import whitening
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._kernels.rows import Solver

_STEPS = 4
_PROJECTION = Solver(1, exact=False, projects=True)


def iterate_powers(sides: Sides, objective: Objective, length: float) -> None:
    """Leave the items' factors as orthogonal columns of this length, and the users' at zero."""
    users, items = sides
    for _ in range(_STEPS):
        for own, fixed in ((users, items), (items, users)):
            own.solve(fixed, objective, _PROJECTION, np.zeros(own.k))
        items.rotate(whitening(items.gram()) * length)
    users.clear()
