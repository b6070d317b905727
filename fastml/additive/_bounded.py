"""Newton steps under linear constraints, which hold exactly. Everything here is arrays.

    minimise  gᵀs + sᵀHs / 2 + (x + s)ᵀP(x + s) / 2    subject to  A (x + s) ≥ 0

The rows of A become unknowns of their own, which are then bounded at 0. Those that lie on their
bound are found by block principal pivoting, as Júdice and Pires describe it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from fastml.linear.solvers._direct import Direct
from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Array, Floats
from fastml.runtime._threads import checkpoint

_PATIENCE = 3  # Exchanges of whole blocks that may fail to leave fewer violations.
_ROUNDING = 1e-10


def solve_bounded(hessian: Floats, gradient: Floats, is_bounded: Array, is_held: Array) -> Floats:
    """The y of least gᵀy + yᵀHy / 2 that is at least 0 where it `is_bounded`.

    `is_held` starts as a guess of the unknowns that end at 0, and becomes the answer.
    """
    size = len(gradient)
    slope = Slope(0.0, gradient, hessian)
    units = np.sqrt(hessian.diagonal())
    fewest = size + 1
    patience = _PATIENCE
    while True:
        checkpoint()
        solution = Direct(np.zeros(size), ~is_held).step(np.zeros(size), slope).move
        noise = _ROUNDING * np.abs(solution * units).max()
        # A held unknown must press against its bound, and any other lie within it.
        margins = np.where(is_held, (gradient + hessian @ solution) / units, solution * units)
        wrong = np.flatnonzero(is_bounded & (margins < -noise))
        if not len(wrong):
            return np.where(is_bounded, solution.clip(0), solution)
        fewest, patience = (
            (len(wrong), _PATIENCE) if len(wrong) < fewest else (fewest, patience - 1)
        )
        # One at a time is slow, but cannot go round in circles.
        is_held[wrong if patience >= 0 else wrong[-1:]] ^= True


class Bounded:
    """`ridge` is the diagonal of P. Each constraint is some unknowns and their rows of A.

    No unknown is in two constraints, and a constraint's rows are independent.
    """

    def __init__(self, ridge: Floats, constraints: Sequence[tuple[slice, Floats]]) -> None:
        self._ridge = ridge
        self._constraints = constraints
        self._changes = []
        self._is_bounded, self._is_held = np.zeros((2, len(ridge)), bool)
        for span, rows in constraints:
            self._changes.append(
                (span, np.linalg.inv(np.vstack([rows, linalg.null_space(rows).T])))
            )
            self._is_bounded[span.start : span.start + len(rows)] = True

    def penalty(self, point: Floats) -> float:
        return float(point @ (self._ridge * point)) / 2

    def _is_feasible(self, point: Floats) -> bool:
        least = -_ROUNDING * np.abs(point).max()
        return all((rows @ point[span] >= least).all() for span, rows in self._constraints)

    def step(self, point: Floats, slope: Slope) -> Step:
        """From a point that breaks a constraint, the step must be taken whatever it costs."""
        hessian = slope.hessian + np.diag(self._ridge)
        gradient = slope.gradient - slope.hessian @ point
        for span, change in self._changes:
            hessian[span] = change.T @ hessian[span]
            gradient[span] = gradient[span] @ change
            hessian[:, span] = hessian[:, span] @ change
        solution = solve_bounded(hessian, gradient, self._is_bounded, self._is_held)
        for span, change in self._changes:
            solution[span] = change @ solution[span]
        move = solution - point
        if not self._is_feasible(point):
            return Step(move, slack=np.inf)
        return Step(move, float(-(slope.gradient + self._ridge * point) @ move))
