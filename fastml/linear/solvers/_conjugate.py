"""Newton steps by preconditioned conjugate gradients, for a ridge penalty. All is arrays.

    minimise  gᵀs + sᵀHs / 2 + (x + s)ᵀP(x + s) / 2

H is never formed. The unknowns are (scores, 1 + features), each score's intercept first.
"""

from typing import Protocol

import numpy as np

from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Floats
from fastml.runtime._threads import checkpoint

# The shares of its gradient that a step may leave: at first, and near the optimum.
LOOSEST, TIGHTEST = 0.1, 0.01
# The penalty evens out the weak columns by itself, so the preconditioner scales only strong ones.
_EVENING = 30


class Products(Protocol):
    """A Hessian that is known by what it does."""

    def __matmul__(self, vector: Floats) -> Floats: ...

    def moments(self) -> tuple[Floats, Floats]:
        """Each unknown's entry with its own score's intercept, and with itself."""


class Conjugate:
    """`ridge` and `free` have the shape of the unknowns.

    With several scores, adding the same to all changes no loss, so steps keep their sum at 0. A
    step that takes over `most_steps` products falls short. If the solver `may_give_up`, that step
    is 0 instead, which ends the fit.
    """

    def __init__(self, ridge: Floats, free: Floats, most_steps: int, may_give_up: bool) -> None:
        self._ridge, self._free = ridge, free
        self._most_steps, self._may_give_up = most_steps, may_give_up
        self._first_norm = 0.0
        self.has_given_up = False

    def penalty(self, point: Floats) -> float:
        return float(point @ (self._ridge.ravel() * point)) / 2

    def step(self, point: Floats, slope: Slope) -> Step:
        ridge, free, hessian = self._ridge, self._free, slope.hessian
        sums, squares = hessian.moments()
        means = free[:, :1] * sums / sums[:, :1].clip(np.finfo(float).tiny)
        means[:, 0] = 0
        scales = free / ((squares - means * sums).clip(0) + _EVENING * ridge).clip(1e-300)

        def precondition(residual: Floats) -> Floats:
            """By the diagonal, once each column is centred."""
            solved = scales * (residual - means * residual[:, :1])
            solved[:, 0] -= np.einsum("ij,ij->i", means, solved)
            return solved - solved.mean(axis=0) if len(solved) > 1 else solved

        first = -(slope.gradient.reshape(ridge.shape) + ridge * point.reshape(ridge.shape)) * free
        move, residual = np.zeros(ridge.shape), first.copy()
        direction = precondition(residual)
        norm = float(np.vdot(residual, direction))
        self._first_norm = self._first_norm or norm
        goal = norm * np.clip(np.sqrt(abs(norm) / (self._first_norm or 1)), TIGHTEST, LOOSEST) ** 2
        for _ in range(self._most_steps):
            if norm <= max(goal, 0):
                break
            checkpoint()
            product = (
                (hessian @ direction.ravel()).reshape(ridge.shape) + ridge * direction
            ) * free
            length = norm / np.vdot(direction, product)
            move += length * direction
            residual -= length * product
            solved, before = precondition(residual), norm
            norm = float(np.vdot(residual, solved))
            direction = solved + norm / before * direction
        fell_short = bool(norm > max(goal, 0))
        if fell_short and self._may_give_up:
            self.has_given_up = True
            return Step(np.zeros(len(point)), 0.0)
        return Step(move.ravel(), float(np.vdot(first, move)), fell_short=fell_short)
