"""The loop that improves the items as things to foretell, and then as things that foretell."""

import numpy as np

from alsrec._als.basis import balance, principal_axes
from alsrec._als.side import check_finite
from alsrec._core import Settings
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver
from alsrec._sequence.item_step import solve_items
from alsrec._sequence.sequences import START, Sequences

_CG_STEPS = 3


class Alternation:
    """`inputs` are V and `outputs` are Y. The events' weights are their w."""

    def __init__(self, sequences: Sequences, n_rows: int, settings: Settings) -> None:
        self._baskets, self._weights = sequences.baskets, sequences.weights
        self._k, self._reg, self._n_threads = (
            settings.n_components,
            settings.reg,
            settings.n_threads,
        )
        by_row, dtype = sequences.by_item(n_rows, self._n_threads), self._weights.dtype
        self._by_item, self._counts = by_row.rows(slice(START + 1, None)), by_row.counts
        self._item_weights = np.bincount(self._baskets.items, self._weights, n_rows).astype(dtype)
        self.inputs, self.outputs = (dense.aligned(n_rows, self._k, dtype) for _ in range(2))
        sizes = 0.3 * np.sqrt(self._counts / self._counts.mean() / self._k)
        random = np.random.default_rng(settings.seed)
        dense.fill_at_random(self.inputs, self._k, random, sizes, self._n_threads)
        #: The Gram matrix of the baskets' vectors is diagonal after `solve_outputs`.
        self.squares = np.zeros(self._k)

    def solve_outputs(self, solver: Solver) -> float:
        """Return the loss."""
        k, ones = self._k, np.ones(self.inputs.shape[1], self.inputs.dtype)
        spread = self._baskets.spread(self.inputs, self.outputs, ones, None, self._n_threads)
        gram = check_finite((self.inputs.T @ spread)[:k, :k].astype(float), ones.dtype)
        self.squares = self._rotate(self.inputs, self.outputs, (gram + gram.T) / 2)
        unknowns = self.inputs, self.squares, self.outputs[START + 1 :]
        loss = solve_items(
            self._baskets, self._by_item, *unknowns, self._reg, solver, self._n_threads
        )
        return loss + self._reg * _dot(self.inputs, self.inputs)

    def solve_inputs(self) -> None:
        """Take a few preconditioned CG steps on the one linear system for all of V."""
        squares = np.zeros(self.inputs.shape[1], self.inputs.dtype)
        squares[: self._k] = self._rotate(self.outputs, self.inputs, self._gram(self.outputs))
        # A row's weights in all windows have squares that sum to about its share of the baskets.
        n_baskets, n_events = len(self._baskets.depth), len(self._weights)
        usual = (
            squares
            + np.einsum("i,ij,ij->j", self._item_weights, self.outputs, self.outputs) / n_baskets
        )
        scales = np.multiply.outer(self._counts * n_baskets / n_events, usual, dtype=squares.dtype)
        scales += self._reg
        residual = self._product(self.inputs, squares, with_targets=True)
        direction = dense.aligned(len(residual), self._k, residual.dtype)
        error = _dot(residual, np.divide(residual, scales, out=direction))
        for step in range(1, _CG_STEPS + 1):
            product = self._product(direction, squares, with_targets=False)
            if not (curvature := _dot(direction, product)) > 0:
                return
            length = error / curvature
            self.inputs -= length * direction
            if step < _CG_STEPS:
                residual -= np.multiply(product, length, out=product)
                scaled, previous = np.divide(residual, scales, out=product), error
                error = _dot(residual, scaled)
                direction *= error / previous
                direction += scaled

    def _product(self, inputs: np.ndarray, squares: np.ndarray, with_targets: bool) -> np.ndarray:
        """The system's matrix times `inputs`. With the targets, that is half the gradient."""
        pulls = self._baskets.scores(inputs, self.outputs, self._n_threads)
        pulls -= with_targets
        pulls *= self._weights
        pulls -= with_targets
        product = self._baskets.spread(inputs, self.outputs, squares, pulls, self._n_threads)
        product += self._reg * inputs
        return product

    def _gram(self, rows: np.ndarray) -> np.ndarray:
        return check_finite(
            dense.gram(rows, None, self._n_threads)[: self._k, : self._k], rows.dtype
        )

    def _rotate(self, fixed: np.ndarray, other: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """Change to a basis in which `gram`, that of `fixed`, is diagonal, and return that."""
        if fixed is self.outputs:
            squares, forward, backward = balance(gram, self._gram(other))
        else:
            squares, forward = principal_axes(gram)
            backward = forward
        dense.multiply_in_place(fixed, forward, self._n_threads)
        dense.multiply_in_place(other, backward, self._n_threads)
        return squares


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vecdot(first, second).sum(dtype=float))
