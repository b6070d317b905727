"""Solve symmetric positive systems by Cholesky factorisation, A = UᵀU.

Right-hand sides ride along as extra columns, so factorising also does the forward substitution:

    | A  b |   →   | U  z |   with Uᵀz = b; back substitution then solves Uw = z.

U's diagonal is kept apart. A row is zero up to and with its diagonal, and is padded with zeros, so
every loop is whole vectors, and a column of U can serve as a right-hand side.

A column's `share` is its pivot relative to the sums of squares that cancelled to give it: about
16 + log10(share) digits of the pivot are right. If none are, the column depends on earlier ones.
It gets a diagonal of zero, and with that a weight of zero.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml.runtime._blas import LOWER, PLAIN, dsyrk, serial_blas
from fastml.runtime._jit import Counts, Floats, kernel, step
from fastml.runtime._threads import checkpoint, slices, thread_count
from fastml.runtime._vectors import load, multiply, multiply_add, splat, store, sum_lanes

VANISHING = 256 * np.finfo(float).eps
_SUSPECT = 1e-3
_ROW_NOISE = 1e-11
_LANES = 32
_PANEL = 64
_FEW_SIDES = 32
_WIDEST_UNBLOCKED = 192
_WIDEST_SERIAL = 2048  # Up to here, waking BLAS's threads for each panel costs more than they save.


class Penalty(NamedTuple):
    """The matrix `alpha`·I + `more`, where `more` is semi-definite: (n,) a diagonal, or (n, n)."""

    alpha: float
    more: Floats | None = None

    @classmethod
    def diagonal(cls, values: Floats) -> "Penalty":
        least = float(values.min()) if len(values) else 0.0
        return cls(least, values - least)


class Factor(NamedTuple):
    """`scale` is each column's sum of squares before any centring: the size of its rounding."""

    upper: Floats
    diagonal: Floats
    shares: Floats
    scale: Floats


def _unpack(memory: Floats, size: int) -> Factor:
    """A factor is one array to Python, because calls and allocations outweigh a small solve."""
    return Factor(memory[:-3], memory[-3, :size], memory[-2, :size], memory[-1, :size])


_view = step(_unpack)


@step
def _substitute(factor: Factor, size: int, column: int, solution: Floats) -> None:
    """Solve the first `size` rows of U for one of its later columns."""
    upper = factor.upper
    stride = factor.upper.shape[1]
    for at in range(0, stride, 8):
        store(solution, at, splat(0.0, 8))
    for row in range(size - 1, -1, -1):
        if factor.diagonal[row] > 0:
            total = splat(0.0, 8)
            for at in range((size - 1) & -8, (row & -8) - 1, -8):
                total = multiply_add(
                    load(upper, row * stride + at, 8), load(solution, at, 8), total
                )
            solution[row] = (upper[row, column] - sum_lanes(total)) / factor.diagonal[row]


@step
def _eliminate(upper: Floats, first: int, row: int) -> None:
    stride = upper.shape[1]
    for at in range(row & -_LANES, stride - 8, _LANES):
        total = load(upper, row * stride + at, _LANES)
        for above in range(np.uint64(first), np.uint64(row)):
            factor = splat(-upper[above, np.uint64(row)], _LANES)
            total = multiply_add(factor, load(upper, np.int64(above) * stride + at, _LANES), total)
        store(upper, row * stride + at, total)


@kernel
def _factor_panel(
    memory: Floats, size: int, first: int, stop: int, alpha: float, scratch: Floats
) -> None:
    """Finish rows `first:stop` of U, and subtract them from the rows below."""
    factor = _view(memory, size)
    upper = factor.upper
    scale = factor.scale
    stride = factor.upper.shape[1]
    largest = 0.0
    for squares in scale:
        largest = max(largest, squares)
    for row in range(first, stop):
        _eliminate(upper, first, row)
        pivot = upper[row, row] + alpha
        cancelled = scale[row] + alpha
        # Past this alpha no pivot can vanish, whatever the column's coefficients on the others.
        if VANISHING * cancelled < pivot < _SUSPECT * cancelled and alpha < VANISHING * largest:
            _substitute(factor, row, row, scratch)
            for above in range(row):
                cancelled += scratch[above] ** 2 * scale[above]
        sound = pivot > VANISHING * cancelled
        factor.diagonal[row] = math.sqrt(pivot) if sound else 0.0
        factor.shares[row] = pivot / cancelled if sound else 1.0
        inverse = splat(1 / factor.diagonal[row] if sound else 0.0, _LANES)
        for at in range(row * stride + (row & -_LANES), (row + 1) * stride - 8, _LANES):
            store(upper, at, multiply(load(upper, at, _LANES), inverse))
        for at in range(row * stride, row * stride + (row & -_LANES), _LANES):
            store(upper, at, splat(0.0, _LANES))
        for column in range(np.uint64(row & -_LANES), np.uint64(row + 1)):
            upper[row, column] = 0.0
    if stop < len(scale):
        panel = upper[first, stop:]
        rest = upper[stop, stop:]
        height = len(upper) - stop
        dsyrk((LOWER, PLAIN, height, stop - first, -1.0, panel, stride, 1.0, rest, stride))


@kernel
def _back_substitute(memory: Floats, size: int, solutions: Floats) -> None:
    for side in range(len(solutions)):
        _substitute(_view(memory, size), size, size + side, solutions[side])


@kernel
def _rotate_in(factor: Factor, row: Floats, noise: Floats) -> float:
    """Givens rotations that move `row` into U. Returns the product of their cosines."""
    product = 1.0
    for at in range(len(factor.scale)):
        if abs(row[at]) <= (_ROW_NOISE * noise[at] if factor.diagonal[at] == 0 else 0.0):
            continue
        length = math.hypot(factor.diagonal[at], row[at])
        cosine = factor.diagonal[at] / length
        sine = row[at] / length
        factor.diagonal[at] = length
        product = product * cosine
        line = factor.upper[at]
        for column in range(np.uint64(at + 1), np.uint64(len(row))):
            own = line[column]
            line[column] = cosine * own + sine * row[column]
            row[column] = cosine * row[column] - sine * own
        for column in range(np.uint64(at + 1), np.uint64(len(noise))):
            noise[column] = cosine * noise[column] + abs(sine) * math.sqrt(factor.scale[column])
    return product


class Cholesky:
    """The factor of A + penalty, where A is the first `len(scale)` rows and columns of `matrix`.

    `matrix` is (n, n + sides), with at least one side, and `scale` is (n,).
    """

    def __init__(self, matrix: Floats, penalty: float | Penalty, scale: Floats) -> None:
        alpha, more = penalty if isinstance(penalty, Penalty) else (penalty, None)
        size = len(scale)
        width = matrix.shape[1]
        stride = -(-width // _LANES) * _LANES + 8  # One more cache line keeps rows out of one set.
        self._size = size
        self._memory = memory = np.zeros((width + 3, stride))
        memory[: len(matrix), :width] = matrix
        memory[-1, :size] = scale
        if more is not None:
            memory[np.diag_indices(size) if more.ndim == 1 else np.s_[:size, :size]] += more
            memory[-1, :size] += more if more.ndim == 1 else more.diagonal()
        self._solutions = np.empty((width - size, stride))
        if size <= _WIDEST_UNBLOCKED:
            _factor_panel(memory, size, 0, size, float(alpha), self._solutions[0])
            return
        with serial_blas(size <= _WIDEST_SERIAL or thread_count() == 1):
            for rows in slices(size, _PANEL):
                checkpoint()
                _factor_panel(memory, size, rows.start, rows.stop, float(alpha), self._solutions[0])

    @property
    def factor(self) -> Factor:
        return _unpack(self._memory, self._size)

    def add_equation(self, row: Floats) -> Floats:
        """Make this the factor of A + v·vᵀ, where `row` is v and then its right-hand sides.

        Returns the residuals that the solutions will leave in this row, free of cancellation.
        """
        row = row.copy()
        return _rotate_in(self.factor, row, np.abs(row[: self._size])) * row[self._size :]

    @functools.cached_property
    def _triangle(self) -> Floats:
        """U as LAPACK takes it, once no more equations are added. A dependent column has a 1."""
        upper = self._memory[: self._size, : self._size].copy()
        diagonal = self.factor.diagonal
        np.fill_diagonal(upper, np.where(diagonal > 0, diagonal, 1))
        return upper

    def _substitute_columns(self, columns: Counts) -> Floats:
        """U⁻¹ times some of its own columns: (columns, n)."""
        sides = self._memory[: self._size, columns]
        return linalg.solve_triangular(self._triangle, sides, check_finite=False).T

    def solve_for(self, sides: Floats) -> Floats:
        """Other right-hand sides, (sides, n)."""
        with serial_blas(len(sides) <= _FEW_SIDES):
            halfway = linalg.solve_triangular(self._triangle, sides.T, "T", check_finite=False)
            halfway[self.factor.diagonal == 0] = 0
            return linalg.solve_triangular(self._triangle, halfway, check_finite=False).T

    def root(self) -> Floats:
        """U without the rows of the dependent columns: (rank, n)."""
        upper = self._memory[: self._size, : self._size]
        diagonal = self.factor.diagonal
        return (upper + np.diag(diagonal))[diagonal > 0]

    def forward_solutions(self) -> Floats:
        """The z of Uᵀz = b: (sides, n)."""
        return self._memory[: self._size, self._size : len(self._memory) - 3].T

    def inverse_triangle(self) -> Floats:
        """U⁻¹, for a matrix with no dependent column."""
        return (
            linalg.lapack.dtrtri(self._triangle.T, lower=True)[0].T
            if self._size
            else self._triangle
        )

    def null_vectors(self, dependent: Counts) -> Floats:
        """For each of these columns, the combination with the earlier ones that is zero."""
        vectors = -self._substitute_columns(dependent)
        vectors[np.arange(len(dependent)), dependent] = 1
        return vectors

    def solve(self) -> Floats:
        """(sides, n)."""
        if len(self._solutions) > _FEW_SIDES and self._size:
            return self._substitute_columns(self._size + np.arange(len(self._solutions)))
        _back_substitute(self._memory, self._size, self._solutions)
        return self._solutions[:, : self._size]
