"""Newton steps by Cholesky factorisation, for a quadratic penalty.

minimise  gᵀs + sᵀHs / 2 + (x + s)ᵀP(x + s) / 2
"""

from typing import NamedTuple

import numpy as np

from fastml.linear.solvers._cholesky import Cholesky, Penalty
from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Array, Floats


class Direct(NamedTuple):
    ridge: Floats  # P: (n, n), or (n,) for a diagonal.
    free: Array  # (n,), the unknowns that may move.

    def penalty_gradient(self, point: Floats) -> Floats:
        return self.ridge * point if self.ridge.ndim == 1 else self.ridge @ point

    def penalty(self, point: Floats) -> float:
        return float(point @ self.penalty_gradient(point)) / 2

    def factor(self, hessian: Floats, side: Floats | None = None) -> Cholesky:
        """Of the free unknowns' Hessian, with the penalty."""
        ridge = self.ridge
        if not self.free.all():
            both = np.ix_(self.free, self.free)
            hessian = hessian[both]
            ridge = ridge[self.free if ridge.ndim == 1 else both]
        padded = np.column_stack([hessian, np.zeros(len(hessian)) if side is None else side])
        return Cholesky(padded, Penalty(0, ridge), hessian.diagonal())

    def step(self, point: Floats, slope: Slope) -> Step:
        gradient = slope.gradient + self.penalty_gradient(point)
        move = np.zeros(len(point))
        move[self.free] = self.factor(slope.hessian, -gradient[self.free]).solve()[0]
        return Step(move, float(-gradient @ move))
