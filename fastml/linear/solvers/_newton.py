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


class _Iterate:
    """Where the method stands: a point, the slope there, and the Hessian that steps use."""

    def __init__(
        self, objective: Objective, point: Floats, slope: Slope, rough: Floats | None
    ) -> None:
        self._objective = objective
        self.hessian: Any = rough
        self._may_reuse_hessian = rough is not None
        self._last_size = np.inf
        self._stand_at(point, slope)

    def _stand_at(self, point: Floats, slope: Slope) -> None:
        self.point = point
        self._slope = slope
        self.hessian_is_exact = slope.hessian is not None

    def newton_step(self) -> Step:
        """The s that minimises gᵀs + sᵀHs / 2 + penalty(x + s)."""
        if self.hessian_is_exact:
            self.hessian = self._slope.hessian
        step = self._objective.solver.step(self.point, self._slope._replace(hessian=self.hessian))
        self._value = self._objective.value(self.point, self._slope)  # A step may tune the penalty.
        self._scale = max(abs(self._value), self._objective.row_loss)
        return step

    def has_stalled(self, step: Step) -> bool:
        return step.fall < _STALLED * self._scale

    def slope_far_along(self, step: Step, size: float) -> Slope | None:
        """Of a long step that has stalled, if the objective is as low there and the way was flat.

        Such steps are pushing some rows' scores toward infinity. Either the weights have no bound,
        or a far outlier has hidden the other rows behind its curvature.
        """
        if not (self.hessian_is_exact and size > 100 * _SAFE_SIZE and self.has_stalled(step)):
            return None
        move = step.move
        far_point = self.point + _LEAP * move
        far = self._objective.slope_at(far_point, True)
        is_low = self._objective.value(far_point, far) <= self._value + _ROUNDING * self._scale
        is_flat = move @ (far.hessian @ move) < 1e-3 * (move @ (self._slope.hessian @ move))
        return far if is_low and is_flat else None

    def leap(self, step: Step, far: Slope) -> bool:
        """Move far along the step, unless the next one would stall there too."""
        far_point = self.point + _LEAP * step.move
        if self.has_stalled(self._objective.solver.step(far_point, far)):
            return False
        self._stand_at(far_point, far)
        return True

    def has_converged(self, step: Step, size: float, stopping: Stopping) -> bool:
        if step.fell_short or (stopping.exact and not self.hessian_is_exact):
            return False
        return size <= stopping.tolerance or step.fall < _NOTHING * self._scale

    def _needs_new_hessian(self, size: float, stopping: Stopping) -> bool:
        """At the next point: if steps shrink slowly, are still long, or may end there."""
        if not self._may_reuse_hessian:
            return True
        if self.hessian_is_exact:
            next_size = size * size  # Quadratic convergence.
        else:
            rate = size / self._last_size
            if rate > _SLOWEST_RATE:
                return True
            next_size = size * (rate or _SLOWEST_RATE)  # Linear convergence.
        return next_size >= 1 or (stopping.exact and next_size <= stopping.tolerance)

    def line_search(self, step: Step, size: float, stopping: Stopping) -> bool:
        """Move to x + s / 2ᵏ, for the first k at which the objective does not rise.

        A step by an old Hessian is not halved, since the exact one will do better.
        """
        with_hessian = self._needs_new_hessian(size, stopping)
        highest = self._value + step.slack + _ROUNDING * self._scale
        is_safe = size < _SAFE_SIZE and np.isfinite(step.fall)
        for halvings in range(_MOST_HALVINGS if self.hessian_is_exact else 1):
            trial = self.point + step.move / 2**halvings
            slope = self._objective.slope_at(trial, with_hessian)
            if is_safe or self._objective.value(trial, slope) <= highest:
                if not with_hessian:
                    rise = slope.gradient - self._slope.gradient
                    self.hessian = _corrected(self.hessian, trial - self.point, rise)
                self._stand_at(trial, slope)
                self._last_size = size
                return True
        return False

    def renew_hessian(self) -> None:
        self._stand_at(self.point, self._objective.slope_at(self.point, True))


def minimise(
    objective: Objective,
    start: Floats,
    stopping: Stopping,
    rough: Floats | None = None,
    first: Slope | None = None,
) -> Optimum:
    """A `rough` Hessian spares exact ones. `first` is the slope at the start, if it is known."""
    here = _Iterate(objective, start, first or objective.slope_at(start, rough is None), rough)
    for n_steps in range(1, stopping.max_steps + 1):
        step = here.newton_step()
        size = objective.size_of(step.move)
        if far := here.slope_far_along(step, size):
            if not here.leap(step, far):
                return Optimum(here.point, here.hessian, step.move, n_steps, UNBOUNDED)
        elif here.has_converged(step, size, stopping):
            return Optimum(here.point + step.move, here.hessian, step.move, n_steps, CONVERGED)
        elif not here.line_search(step, size, stopping):
            if here.hessian_is_exact:
                break
            here.renew_hessian()
    return Optimum(here.point, here.hessian, step.move, n_steps, UNFINISHED)
