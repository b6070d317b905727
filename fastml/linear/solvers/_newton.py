"""Newton's method for a convex loss with a quadratic penalty. Everything here is arrays.

A step is halved until the objective falls. Where a Hessian costs much more than a gradient, one is
used again, corrected as in BFGS, for as long as the steps shrink fast. The last step always has the
exact one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml.linear.solvers._cholesky import Cholesky, Penalty
from fastml.runtime._jit import Array, Floats

CONVERGED, UNBOUNDED, UNFINISHED = "converged", "unbounded", "unfinished"
_ROUNDING = 1e-13
_MOST_HALVINGS = 30
_SLOWEST_RATE = 0.25


class Slope(NamedTuple):
    loss: float
    gradient: Floats  # (n,)
    hessian: Floats | None  # (n, n)

    def merge(self, other: "Slope") -> "Slope":
        hessian = None if other.hessian is None else self.hessian + other.hessian
        return Slope(self.loss + other.loss, self.gradient + other.gradient, hessian)


class Objective(NamedTuple):
    """The loss, plus half of xᵀ·penalty·x."""

    slope_at: Callable[[Floats, bool], Slope]  # With the Hessian, or without.
    penalty: Floats  # (n, n), or (n,) for a diagonal.
    free: Array  # (n,), the unknowns that may move.
    units: Floats  # (n,), by which steps of different unknowns compare.
    row_weight: float  # What one row adds to the loss, roughly.

    def at(self, point: Floats, curved: bool) -> Slope:
        loss, gradient, hessian = self.slope_at(point, curved)
        pull = self.penalty * point if self.penalty.ndim == 1 else self.penalty @ point
        return Slope(loss + point @ pull / 2, gradient + pull, hessian)

    def factor(self, hessian: Floats) -> Cholesky:
        """Of the free unknowns' Hessian, with the penalty."""
        penalty = self.penalty
        if not self.free.all():
            both = np.ix_(self.free, self.free)
            hessian, penalty = hessian[both], penalty[self.free if penalty.ndim == 1 else both]
        padded = np.column_stack([hessian, np.zeros(len(hessian))])
        return Cholesky(padded, Penalty(0, penalty), hessian.diagonal())


class Optimum(NamedTuple):
    point: Floats
    hessian: Floats  # Of the loss alone, just before the last step.
    last_step: Floats
    n_steps: int
    status: str


def _solve(factor: Cholesky, secants: list[tuple[Floats, Floats]], gradient: Floats) -> Floats:
    """With a Hessian that is updated by each earlier move and the rise in the gradient along it."""
    if not secants:
        return factor.solve_for(gradient[None])[0]
    *earlier, (move, rise) = secants
    share = move @ gradient / (move @ rise)
    solution = _solve(factor, earlier, gradient - share * rise)
    return solution + (share - rise @ solution / (move @ rise)) * move


def minimise(
    objective: Objective,
    start: Floats,
    max_steps: int,
    tolerance: float,
    rough: Floats | None = None,
) -> Optimum:
    """Until no step is over `tolerance` units. With a `rough` Hessian, exact ones are spared."""
    point, here, step = start, objective.at(start, rough is None), np.zeros(len(start))
    hessian, last_size, bounded = rough, np.inf, bool(objective.penalty.any())
    factor = None if rough is None else objective.factor(rough)
    free, secants = objective.free, list[tuple[Floats, Floats]]()
    for n_steps in range(1, max_steps + 1):
        if exact := here.hessian is not None:
            factor = objective.factor(hessian := here.hessian)
            secants.clear()
        assert factor is not None
        assert hessian is not None
        step[free] = -_solve(factor, secants, here.gradient[free])
        size, fall = np.abs(step * objective.units).max(), -here.gradient @ step
        scale = max(here.loss, objective.row_weight)
        if exact and not bounded and fall < 1e-10 * scale and size > 0.01:
            return Optimum(point, hessian, step, n_steps, UNBOUNDED)
        if exact and (size <= tolerance or fall < 1e-20 * scale):
            return Optimum(point + step, hessian, step, n_steps, CONVERGED)
        rate = 0.0 if exact else size / last_size
        guess = size * (size if exact else rate or _SLOWEST_RATE)  # Of the next step.
        curved = rough is None or rate > _SLOWEST_RATE or not tolerance < guess < 1
        for halvings in range(_MOST_HALVINGS if exact else 1):
            there = objective.at(trial := point + step / 2**halvings, curved)
            if there.loss <= here.loss + _ROUNDING * scale:
                move, rise = (trial - point)[free], (there.gradient - here.gradient)[free]
                if move @ rise > 0:
                    secants.append((move, rise))
                point, here, last_size = trial, there, size
                break
        else:
            if exact:
                break
            here = objective.at(point, True)
    assert hessian is not None
    return Optimum(point, hessian, step, n_steps, UNFINISHED)
