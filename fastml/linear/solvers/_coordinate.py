"""The lasso by coordinate descent on a Gram matrix. Everything here is arrays.

    minimise  gᵀx + xᵀHx / 2 + α Σ (ridge · x² / 2 + lasso · |x|)

Descent finds the zeros and the signs quickly, and the last digits slowly where columns overlap. So
when it stalls, the non-zero weights are solved for exactly, with their signs held.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.linear.solvers._cholesky import VANISHING
from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Array, Floats, frozen, kernel, step
from fastml.runtime._threads import checkpoint

# Of the optimality conditions, as a share of the largest gradient at 0.
_TOLERANCE = 1e-11
_SWEEPS = 20
_MOST_ROUNDS = 300
_WORK_A_CALL = 2**24  # Multiplications.
_DAMPING = 1e-11  # Where the columns are dependent, a step then runs on until a weight reaches 0.
_DONE, _STALLED, _PAUSED = range(3)


class ElasticNet(NamedTuple):
    """The two penalties on each unknown."""

    ridge: Floats
    lasso: Floats

    def value(self, point: Floats) -> float:
        return float(self.ridge @ point**2 / 2 + self.lasso @ np.abs(point))

    def times(self, alpha: float) -> "ElasticNet":
        return ElasticNet(alpha * self.ridge, alpha * self.lasso)

    def take(self, chosen: Array) -> "ElasticNet":
        return ElasticNet(self.ridge[chosen], self.lasso[chosen])

    def violations(self, point: Floats, gradient: Floats) -> Floats:
        """How far each unknown is from its optimality condition, given the loss's `gradient`."""
        moving = np.abs(gradient + self.ridge * point + self.lasso * np.sign(point))
        return np.where(point != 0, moving, (np.abs(gradient) - self.lasso).clip(0))


@step
def best_weight(
    weight: float, gradient: float, curvature: float, ridge: float, lasso: float
) -> float:
    """The minimum along one coordinate, by soft thresholding."""
    unpenalised = curvature * weight - gradient
    return (
        math.copysign(max(abs(unpenalised) - lasso, 0.0), unpenalised) / (curvature + ridge) + 0.0
    )


@kernel
def _descend(
    hessian: Floats,
    penalty: ElasticNet,
    alphas: Floats,
    tolerance: float,
    state: tuple[Floats, Floats],
    path: Floats,
) -> tuple[int, int]:
    """Fill the `path` for each α in turn. Returns how many are done, and why it stopped.

    `state` is the point and the loss's gradient there, both of which move.
    """
    point, gradient = state
    size = len(hessian)
    work = 0
    for place, alpha in enumerate(alphas):
        has_moved = True
        for _ in range(_SWEEPS):
            has_moved = False
            for at in range(size):
                curvature = hessian[at, at]
                ridge = alpha * penalty.ridge[at]
                if curvature <= 0:
                    continue
                lasso = alpha * penalty.lasso[at]
                weight = point[at]
                change = best_weight(weight, gradient[at], curvature, ridge, lasso) - weight
                is_small = abs(change) * (curvature + ridge) <= tolerance * math.sqrt(curvature)
                if change == 0 or (is_small and change != -weight):
                    continue
                point[at] = weight + change
                line = hessian[at]
                has_moved = True
                work = work + size
                for other in range(size):
                    gradient[other] += change * line[other]
            if not has_moved:
                break
        if has_moved:
            return place, _STALLED
        for at in range(size):
            path[place, at] = point[at]
        if work > _WORK_A_CALL:
            return place + 1, _PAUSED
    return len(alphas), _DONE


def _solve_support(hessian: Floats, gradient: Floats, penalty: ElasticNet, point: Floats) -> Floats:
    """A lower point with no new signs: the minimum, if no weight has to cross 0 to reach it."""
    signs = np.sign(point)
    damping = _DAMPING * hessian.diagonal()
    whole = gradient + penalty.ridge * point + penalty.lasso * signs
    solver = Direct(penalty.ridge + damping, point != 0)
    move = solver.step(np.zeros(len(point)), Slope(0.0, whole, hessian)).move
    crossing = ((point + move) * signs < 0) & (penalty.lasso > 0)
    if not crossing.any():
        return point + move
    shares = np.where(crossing, -point, np.inf) / np.where(crossing, move, 1)
    stopped = np.where(shares == shares.min(), 0, point + shares.min() * move)

    def rise(trial: Floats) -> float:
        change = trial - point
        return float(change @ (gradient + hessian @ change / 2)) + penalty.value(trial)

    return min(stopped, np.where(crossing, 0, point + move), key=rise)


def lasso_path(
    hessian: Floats, gradient: Floats, penalty: ElasticNet, alphas: Floats, start: Floats
) -> tuple[Floats, bool]:
    """The minimum for each α, each from the one before, and whether all were reached.

    `gradient` is that at 0. An unknown that has no curvature stays at its `start`.
    """
    hessian = frozen(hessian)
    alphas = frozen(alphas)
    point = start.copy()
    units = np.sqrt(hessian.diagonal().clip(0))
    tolerance = _TOLERANCE * np.abs(gradient[units > 0] / units[units > 0]).max(initial=0)
    path = np.empty((len(alphas), len(point)))
    n_done = 0
    n_rounds = 0
    is_exact = True
    while n_done < len(alphas):
        checkpoint()
        state = point, gradient + hessian @ point
        count, why = _descend(hessian, penalty, alphas[n_done:], tolerance, state, path[n_done:])
        n_done = n_done + count
        n_rounds = 0 if count else n_rounds + 1
        if why == _STALLED and n_rounds < _MOST_ROUNDS:
            point = _solve_support(hessian, state[1], penalty.times(alphas[n_done]), point)
        elif why == _STALLED:
            path[n_done] = point
            n_done = n_done + 1
            n_rounds = 0
            is_exact = False
    return path, is_exact


class Coordinate:
    """Newton steps with an elastic net. The `intercepts` have none, and are eliminated first."""

    def __init__(self, penalty: ElasticNet, free: Array, intercepts: Array) -> None:
        self._penalty = penalty
        self._weights = free & ~intercepts
        self._intercepts = free & intercepts

    def penalty(self, point: Floats) -> float:
        return self._penalty.value(point)

    def step(self, point: Floats, slope: Slope) -> Step:
        own = self._weights
        others = self._intercepts
        hessian = slope.hessian
        cross = hessian[others][:, own]
        move = np.zeros(len(point))
        inverse = np.linalg.pinv(hessian[others][:, others], hermitian=True)
        centred = hessian[own][:, own] - cross.T @ inverse @ cross
        is_constant = centred.diagonal() <= VANISHING * hessian.diagonal()[own]
        centred[is_constant] = centred[:, is_constant] = 0
        start = np.where(is_constant, 0, point[own])
        gradient = slope.gradient[own] - slope.gradient[others] @ inverse @ cross
        (weights,), is_exact = lasso_path(
            centred, gradient - centred @ start, self._penalty.take(own), np.ones(1), start
        )
        move[own] = weights - point[own]
        move[others] = -inverse @ (slope.gradient[others] + cross @ move[own])
        gain = self.penalty(point) - self.penalty(point + move) - float(slope.gradient @ move)
        return Step(move, max(0.0, gain), fell_short=not is_exact)
