"""Newton's method for a convex loss with a penalty. Everything here is arrays.

    minimise  loss(x) + penalty(x)

Each step asks an inner solver for the minimum of the loss's quadratic model plus the penalty, and
is halved until the objective falls. Where a Hessian costs much more than a gradient, an earlier one
is used again, corrected as in BFGS, for as long as the steps shrink fast.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml.runtime._jit import Floats
from fastml.runtime._limits import FastmlWarning

CONVERGED, UNBOUNDED, UNFINISHED = "converged", "unbounded", "unfinished"
_MOST_HALVINGS = 60
_SLOWEST_RATE = 0.25  # If steps shrink less than this, the old Hessian no longer serves.
_SAFE_SIZE = 1e-4  # A step this short cannot overshoot, though rounding may hide its gain.
# As shares of the objective: its rounding; a fall at which steps have stalled; and one of nothing.
_ROUNDING, _STALLED, _NOTHING = 1e-13, 1e-10, 1e-20
_LEAP = 1024  # Steps. A row whose score moves by 1 in each then has no curvature left at all.


class NotConvergedWarning(FastmlWarning, ConvergenceWarning):
    pass


class Slope(NamedTuple):
    loss: float
    gradient: Floats  # (n,)
    hessian: Any  # In the form that the solver takes, such as (n, n); or None.

    def merge(self, other: "Slope") -> "Slope":
        hessian = None if other.hessian is None else self.hessian + other.hessian
        return Slope(self.loss + other.loss, self.gradient + other.gradient, hessian)


class Step(NamedTuple):
    """`fall` is twice what the model promises to gain, or infinite if the solver cannot say.

    A solver that has chosen to hold some unknowns at 0 lets the objective rise by its `slack`.
    A step that `fell_short` of the model's minimum is progress, but no sign of convergence.
    """

    move: Floats
    fall: float = np.inf
    slack: float = 0.0
    fell_short: bool = False


class Solver(Protocol):
    def penalty(self, point: Floats) -> float: ...

    def step(self, point: Floats, slope: Slope) -> Step: ...


class Objective(NamedTuple):
    slope_at: Callable[[Floats, bool], Slope]  # With the Hessian, or without.
    solver: Solver
    size_of: Callable[[Floats], float]  # Of a step, as the change that it makes to a score.
    row_loss: float  # What one row adds to the loss, roughly.

    def value(self, point: Floats, slope: Slope) -> float:
        return slope.loss + self.solver.penalty(point)


class Stopping(NamedTuple):
    """At a step within `tolerance`, which is then taken. It may need the `exact` Hessian."""

    max_steps: int
    tolerance: float
    exact: bool = True


class Optimum(NamedTuple):
    point: Floats
    hessian: Any  # Of the loss alone, just before the last step.
    last_step: Floats
    n_steps: int
    status: str


def _corrected(hessian: Floats, move: Floats, rise: Floats) -> Floats:
    """BFGS: the Hessian made to agree with the `rise` of the gradient along a `move`."""
    expected = hessian @ move
    if not (move @ rise > 0 and move @ expected > 0):
        return hessian
    return (
        hessian
        + np.outer(rise, rise / (move @ rise))
        - np.outer(expected, expected / (move @ expected))
    )


def _leap(
    objective: Objective, point: Floats, here: Slope, move: Floats, scale: float
) -> Slope | None:
    """The slope far along a stalled step, if the objective is as low there and the way was flat.

    Long steps that gain next to nothing are pushing some rows' scores toward infinity. Either the
    weights have no bound, or a far outlier has hidden the other rows behind its curvature.
    """
    far = objective.slope_at(point + _LEAP * move, True)
    is_low = (
        objective.value(point + _LEAP * move, far)
        <= objective.value(point, here) + _ROUNDING * scale
    )
    is_flat = move @ (far.hessian @ move) < 1e-3 * (move @ (here.hessian @ move))
    return far if is_low and is_flat else None


def minimise(
    objective: Objective,
    start: Floats,
    stopping: Stopping,
    rough: Floats | None = None,
    first: Slope | None = None,
) -> Optimum:
    """A `rough` Hessian spares exact ones. `first` is the slope at the start, if it is known."""
    point, here = start, first or objective.slope_at(start, rough is None)
    hessian: Any = rough
    last_size, tolerance = np.inf, stopping.tolerance
    for n_steps in range(1, stopping.max_steps + 1):
        if exact := here.hessian is not None:
            hessian = here.hessian
        move, fall, slack, fell_short = objective.solver.step(point, here._replace(hessian=hessian))
        size, value = objective.size_of(move), objective.value(point, here)
        scale = max(abs(value), objective.row_loss)
        has_stalled = exact and fall < _STALLED * scale and size > 100 * _SAFE_SIZE
        if has_stalled and (far := _leap(objective, point, here, move, scale)):
            if objective.solver.step(point + _LEAP * move, far).fall < _STALLED * scale:
                return Optimum(point, hessian, move, n_steps, UNBOUNDED)
            point, here = point + _LEAP * move, far
            continue
        is_trusted = (exact or not stopping.exact) and not fell_short
        if is_trusted and (size <= tolerance or fall < _NOTHING * scale):
            return Optimum(point + move, hessian, move, n_steps, CONVERGED)
        rate = 0.0 if exact else size / last_size
        next_size = size * (size if exact else rate or _SLOWEST_RATE)
        may_end = stopping.exact and next_size <= tolerance
        curved = rough is None or rate > _SLOWEST_RATE or next_size >= 1 or may_end
        is_safe = size < _SAFE_SIZE and np.isfinite(fall)
        for halvings in range(_MOST_HALVINGS if exact else 1):
            there = objective.slope_at(trial := point + move / 2**halvings, curved)
            if objective.value(trial, there) <= value + slack + _ROUNDING * scale or is_safe:
                if not curved:
                    hessian = _corrected(hessian, trial - point, there.gradient - here.gradient)
                point, here, last_size = trial, there, size
                break
        else:
            if exact:
                break
            here = objective.slope_at(point, True)
    return Optimum(point, hessian, move, n_steps, UNFINISHED)
