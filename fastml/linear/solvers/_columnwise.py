"""Newton steps with an elastic net, by coordinate descent on the active columns themselves.

Where a Gram matrix would be too large, a weight's change is applied to the rows' scores instead.
A step holds only the columns whose weight is not 0, and those that most want to leave it.

Descent crawls where the active columns nearly depend on one another. Once its sweeps have cost as
much as the Hessian of the active unknowns would, that Hessian finishes the step.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from fastml.base._metrics import ratio
from fastml.data._inputs import NumberBlock
from fastml.linear.solvers._cholesky import VANISHING
from fastml.linear.solvers._conjugate import LOOSEST, TIGHTEST
from fastml.linear.solvers._coordinate import Coordinate, ElasticNet, best_weight
from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel, step
from fastml.runtime._threads import checkpoint, slices

_FIRST_COLUMNS = 1000
_LEAST_SWEEPS = 12
_MOST_SWEEPS = 1000
_HISTORY = 6
_MOST_DIRECT_UNKNOWNS = 4000
_PRODUCTS_AN_ENTRY = 40  # BLAS makes so many products while a sweep visits one entry.
_CHUNK_CELLS = 2**21


class RowCurvature(NamedTuple):
    """A row's Hessian by its scores is diag(own) − shared · sharedᵀ. Both are (scores, rows)."""

    own: Floats
    shared: Floats  # Without any rows, where there is just one score.


class FactoredHessian(Protocol):
    """A Hessian that is known by the matrix and the curvature behind it."""

    def columns(self, chosen: Counts) -> tuple[Any, RowCurvature]:
        """The matrix is in CSC form."""


class _Model(NamedTuple):
    """The quadratic model of the active columns. Each field is (scores, columns).

    With one score, the intercept follows every move at once, as if the columns had been centred on
    their `means`. Else those are 0, and the intercepts are columns like any other.
    """

    gradient: Floats  # Where the step starts.
    curvature: Floats
    sums: Floats  # Of the rows' curvature times the column.
    means: Floats
    ridge: Floats
    lasso: Floats


class _State(NamedTuple):
    """The weights, and what their moves have done to the rows. All are views of one array."""

    weights: Floats  # (scores, columns)
    own: Floats  # (scores, rows), each score's move times its own curvature.
    shared: Floats  # (rows,), the moves times the shared curvature; empty for one score.
    total: Floats  # (1,), the sum of `own`.


Matrix = tuple[Array, Array, Floats]  # CSC: starts, rows and values.


@step
def _gradient_change(
    matrix: Matrix, column: int, score: int, curvature: RowCurvature, state: _State
) -> float:
    starts, rows, values = matrix
    total = 0.0
    own = state.own[score]
    for at in range(starts[column], starts[column + 1]):
        total += values[at] * own[rows[at]]
    for at in range(starts[column], starts[column + (len(state.shared) > 0)]):
        total -= values[at] * curvature.shared[score, rows[at]] * state.shared[rows[at]]
    return total


@kernel
def _sweep(matrix: Matrix, curvature: RowCurvature, model: _Model, state: _State) -> float:
    """Returns the sum of the squared changes, each in units of its curvature."""
    starts, rows, values = matrix
    squares = 0.0
    for column in range(len(starts) - 1):
        for score in range(len(state.weights)):
            cell = score, column
            if model.curvature[cell] <= 0:
                continue
            gradient = model.gradient[cell] - model.means[cell] * state.total[0]
            gradient += _gradient_change(matrix, column, score, curvature, state)
            weight = state.weights[cell]
            own = model.curvature[cell]
            change = (
                best_weight(weight, gradient, own, model.ridge[cell], model.lasso[cell]) - weight
            )
            if change == 0:
                continue
            state.weights[cell] = weight + change
            squares = squares + change**2 * own
            state.total[0] += change * model.sums[cell]
            for at in range(starts[column], starts[column + 1]):
                state.own[score, rows[at]] += change * values[at] * curvature.own[score, rows[at]]
            for at in range(starts[column], starts[column + (len(state.shared) > 0)]):
                state.shared[rows[at]] += change * values[at] * curvature.shared[score, rows[at]]
    return squares


class _Descent:
    """One Newton step's. The first column of the `matrix` is the intercept's."""

    def __init__(
        self,
        matrix: NumberBlock,
        curvature: RowCurvature,
        slope: Floats,
        penalty: ElasticNet,
        free: Array,
        start: Floats,
    ) -> None:
        self._matrix = (
            matrix.indptr.astype(np.uint64),
            matrix.indices.astype(np.uint32),
            frozen(matrix.data),
        )
        self._curvature = curvature
        self._start = start
        self._first_gradient = slope[0, 0]
        diagonal = curvature.own - curvature.shared**2 if curvature.shared.size else curvature.own
        sums = diagonal @ matrix
        squares = diagonal @ matrix**2
        self._centres = len(start) == 1 and bool(free[0, 0])
        means = sums / sums[0, 0] * self._centres
        left = np.where(squares - means * sums > VANISHING * squares, squares - means * sums, 0)
        fields = slope - means * slope[0, 0], left * free, sums, means, *penalty
        self._model = _Model(*map(np.ascontiguousarray, fields))
        self._ends = np.cumsum([start.size, curvature.own.size, curvature.shared.shape[1]])
        self._memory = np.append(start, np.zeros(self._ends[-1] + 1 - start.size))

    def _state(self, memory: Floats) -> _State:
        weights, own, shared, total = np.split(memory, self._ends)
        return _State(
            weights.reshape(self._start.shape), own.reshape(len(self._start), -1), shared, total
        )

    def _value(self, memory: Floats) -> float:
        weights, own, shared, total = self._state(memory)
        model = self._model
        curved = np.vdot(own, ratio(own, self._curvature.own)) - shared @ shared
        curved -= self._centres * total[0] ** 2 / model.sums[0, 0]
        penalty = ElasticNet(model.ridge.ravel(), model.lasso.ravel()).value(weights.ravel())
        return float(np.vdot(model.gradient, weights - self._start) + curved / 2 + penalty)

    def _extrapolate(self, history: Floats) -> None:
        """Anderson's: the mix of the last states whose changes cancel best, if it is lower."""
        changes = np.diff(
            history[:, : self._start.size] * np.sqrt(self._model.curvature.ravel()), axis=0
        )
        mix = np.linalg.pinv(changes @ changes.T, hermitian=True).sum(axis=1)
        if mix.sum() > 0 and self._value(mixed := mix / mix.sum() @ history[1:]) < self._value(
            self._memory
        ):
            self._memory[:] = mixed

    def sweeps(self) -> Iterator[float]:
        """The sum of each one's squared changes. The state is always that after a sweep."""
        state = self._state(self._memory)
        history = np.empty((_HISTORY, len(self._memory)))
        for count in range(_MOST_SWEEPS):
            checkpoint()
            yield _sweep(self._matrix, self._curvature, self._model, state)
            history[count % _HISTORY] = self._memory
            if count % _HISTORY == _HISTORY - 1 and count < _MOST_SWEEPS - 1:
                self._extrapolate(history)

    def weights(self) -> Floats:
        weights, _, _, (total,) = self._state(self._memory.copy())
        weights[0, 0] -= self._centres * (self._first_gradient + total) / self._model.sums[0, 0]
        return weights


def _hessian_of(matrix: NumberBlock, curvature: RowCurvature, chosen: Array) -> Floats:
    """Of the `chosen` unknowns, which are (scores, columns)."""
    scores, columns = np.nonzero(chosen)
    by_row = sparse.csr_array(matrix)
    hessian = np.zeros((len(scores), len(scores)))
    ends = np.searchsorted(scores, np.arange(len(chosen) + 1))
    for rows in slices(matrix.shape[0], _CHUNK_CELLS // max(len(scores), matrix.shape[1])):
        checkpoint()
        cells = by_row[rows].toarray()[:, columns]
        for score, own in enumerate(map(slice, ends, ends[1:])):
            hessian[own, own] += (cells[:, own].T * curvature.own[score, rows]) @ cells[:, own]
        if curvature.shared.size:
            cells *= curvature.shared[scores, rows].T
            hessian -= cells.T @ cells
    return hessian


def _affordable_sweeps(matrix: NumberBlock, moving: Array) -> int:
    """Those that cost as much as the Hessian of the `moving` unknowns."""
    size = np.count_nonzero(moving)
    if size > _MOST_DIRECT_UNKNOWNS:
        return _MOST_SWEEPS
    products = (matrix.shape[0] + size) * size**2
    return _LEAST_SWEEPS + int(products // (_PRODUCTS_AN_ENTRY * matrix.nnz * len(moving)))


def _solve_directly(
    hessian: Floats, gradient: Floats, penalty: ElasticNet, chosen: Array, start: Floats
) -> Step:
    """The step of the `chosen` unknowns, from their Hessian. The others stay where they are."""
    intercepts = np.nonzero(chosen)[1] == 0
    solver = Coordinate(penalty.take(chosen), np.ones(len(hessian), bool), intercepts)
    return solver.step(start[chosen], Slope(0.0, gradient[chosen], hessian))


class Columnwise:
    """`free` is (scores, 1 + features), and the `penalty` is flat."""

    def __init__(self, penalty: ElasticNet, free: Array) -> None:
        self._penalty = penalty
        self._free = free
        self._first_norm = 0.0

    def penalty(self, point: Floats) -> float:
        return self._penalty.value(point)

    def _active(self, point: Floats, gradient: Floats) -> Counts:
        shape = self._free.shape
        lasso = self._penalty.lasso
        wishes = self._penalty.violations(point, gradient) / np.where(lasso > 0, lasso, 1)
        wishes = (wishes.reshape(shape) * self._free).max(axis=0)
        is_active = np.count_nonzero(point.reshape(shape), axis=0) > 0
        is_active[0] = True
        waiting = np.flatnonzero((wishes > 0) & ~is_active)
        room = max(_FIRST_COLUMNS, 2 * np.count_nonzero(is_active))
        is_active[waiting[np.argsort(-wishes[waiting], kind="stable")[:room]]] = True
        return np.flatnonzero(is_active)

    def step(self, point: Floats, slope: Slope) -> Step:
        shape = self._free.shape
        active = self._active(point, slope.gradient)
        start, gradient, ridge, lasso = (
            each.reshape(shape)[:, active] for each in (point, slope.gradient, *self._penalty)
        )
        penalty = ElasticNet(ridge, lasso)
        free = self._free[:, active]
        matrix, curvature = slope.hessian.columns(active)
        descent = _Descent(matrix, curvature, gradient, penalty, free, start)
        norm = next(sweeps := descent.sweeps())
        self._first_norm = self._first_norm or norm
        goal = norm * np.clip(math.sqrt(norm / (self._first_norm or 1)), TIGHTEST, LOOSEST) ** 2
        is_wanted = (start != 0) | (np.abs(gradient) > lasso)
        is_wanted[:, 0] = True
        affordable = itertools.islice(sweeps, _affordable_sweeps(matrix, is_wanted & free))
        fell_short = not any(squares <= goal for squares in affordable)
        weights = descent.weights()
        chosen = (is_wanted | (weights != 0)) & free
        if fell_short and np.count_nonzero(chosen) <= _MOST_DIRECT_UNKNOWNS:
            hessian = _hessian_of(matrix, curvature, chosen)
            direct = _solve_directly(hessian, gradient, penalty, chosen, start)
            weights[chosen] = start[chosen] + direct.move
            fell_short = direct.fell_short
        after = point.reshape(shape).copy()
        after[:, active] = weights
        move = after.ravel() - point
        gain = self.penalty(point) - self.penalty(after.ravel()) - slope.gradient @ move
        return Step(move, max(0.0, gain), fell_short=fell_short)
