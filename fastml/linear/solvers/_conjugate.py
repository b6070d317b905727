"""Preconditioned conjugate gradients, and Newton steps by them for a ridge penalty.

    minimise  gᵀs + sᵀHs / 2 + (x + s)ᵀP(x + s) / 2

H is never formed. The unknowns are (scores, 1 + features), each score's intercept first.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastml.linear.solvers._newton import Slope, Step
from fastml.runtime._jit import Floats
from fastml.runtime._threads import checkpoint

# The shares of its gradient that a step may leave: at first, and near the optimum.
LOOSEST, TIGHTEST = 0.1, 0.01
# The penalty evens out the weak columns by itself, so the preconditioner scales only strong ones.
_EVENING = 30


def conjugate_gradients(
    multiply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    side: Floats,
    tolerance: float,
    most_steps: int,
) -> tuple[Floats, float]:
    """Solve A·x = `side`, until the share of the residual that is left is within `tolerance`.

    Returns x and that share. `multiply` applies A, and `precondition` a rough inverse of it.
    """
    solution = np.zeros(side.shape)
    residual = side.copy()
    direction = precondition(residual)
    size = first_size = float(np.vdot(residual, direction))
    if first_size <= 0:
        return solution, 0.0
    for _ in range(most_steps):
        if not size > tolerance**2 * first_size:
            break
        checkpoint()
        image = multiply(direction)
        length = size / np.vdot(direction, image)
        solution += length * direction
        residual -= length * image
        preconditioned = precondition(residual)
        last_size = size
        size = float(np.vdot(residual, preconditioned))
        direction = preconditioned + size / last_size * direction
    return solution, float(np.sqrt(np.maximum(size / first_size, 0)))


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
        self._ridge = ridge
        self._free = free
        self._most_steps = most_steps
        self._may_give_up = may_give_up
        self._first_norm = 0.0
        self.has_given_up = False

    def penalty(self, point: Floats) -> float:
        return float(point @ (self._ridge.ravel() * point)) / 2

    def step(self, point: Floats, slope: Slope) -> Step:
        ridge = self._ridge
        free = self._free
        hessian = slope.hessian
        sums, squares = hessian.moments()
        means = free[:, :1] * sums / sums[:, :1].clip(np.finfo(float).tiny)
        means[:, 0] = 0
        scales = free / ((squares - means * sums).clip(0) + _EVENING * ridge).clip(1e-300)

        def precondition(residual: Floats) -> Floats:
            """By the diagonal, once each column is centred."""
            solved = scales * (residual - means * residual[:, :1])
            solved[:, 0] -= np.einsum("ij,ij->i", means, solved)
            return solved - solved.mean(axis=0) if len(solved) > 1 else solved

        def multiply(direction: Floats) -> Floats:
            product = (hessian @ direction.ravel()).reshape(ridge.shape)
            return (product + ridge * direction) * free

        gradient = slope.gradient.reshape(ridge.shape) + ridge * point.reshape(ridge.shape)
        downhill = -gradient * free
        norm = float(np.vdot(downhill, precondition(downhill)))
        self._first_norm = self._first_norm or norm
        tolerance = np.clip(np.sqrt(abs(norm) / (self._first_norm or 1)), TIGHTEST, LOOSEST)
        move, left = conjugate_gradients(
            multiply, precondition, downhill, tolerance, self._most_steps
        )
        fell_short = bool(left > tolerance)
        if fell_short and self._may_give_up:
            self.has_given_up = True
            return Step(np.zeros(len(point)), 0.0)
        return Step(move.ravel(), float(np.vdot(downhill, move)), fell_short=fell_short)
