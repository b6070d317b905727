"""One term's turn in a sweep, as one kernel. On a small table, Python would take longer than it."""

import math
from typing import NamedTuple

from fastml.additive._smoothing import (
    LEAST_EVIDENCE,
    Limits,
    Prior,
    SmoothedSolution,
    solve_system,
    update_strengths,
)
from fastml.additive.terms._slots import Slots, add_residual_sides, add_scores
from fastml.runtime._jit import Floats, long_kernel, step
from fastml.runtime._vectors import load, multiply_add, splat, sum_lanes


class Equations(NamedTuple):
    """A term's normal equations in its components, with the intercept eliminated, and its room."""

    basis: Floats  # (coefficients, components), or empty where they are the same.
    products: Floats  # (components, components), or one line for a diagonal.
    masses: Floats  # (components,), each one's product with the intercept.
    total: float  # The intercept's with itself.
    line: int  # The component that is a straight line, or -1.
    sums: Floats  # (coefficients + 1,)
    lines: Floats  # (3, components): the right-hand sides, the noise, and the weights' change.


class Visit(NamedTuple):
    noise: float
    n_updates: int  # Of the smoothing. The last one shows at the next visit.
    limits: Limits
    bar: float  # Unless the term's support reaches it, the term is just its shared line.
    reach: float  # The most by which a kept term's value may move.


@step
def _dot(first: Floats, second: Floats) -> float:
    lanes = splat(0.0, 8)
    for at in range(0, len(first) - 7, 8):
        lanes = multiply_add(load(first, at, 8), load(second, at, 8), lanes)
    total = sum_lanes(lanes)
    for at in range(len(first) & -8, len(first)):
        total += first[at] * second[at]
    return total


@step
def _fill_sides(equations: Equations, weights: Floats, shift: float) -> None:
    """From the sums of the residuals, with what the term's present weights explain put back."""
    basis = equations.basis
    products = equations.products
    sides = equations.lines[0]
    for at in range(len(sides)):
        is_dense = len(products) == len(sides)
        own = _dot(products[at], weights) if is_dense else products[0, at] * weights[at]
        sides[at] = own - shift * equations.masses[at] + (0 if len(basis) else equations.sums[at])
    for cell in range(len(basis)):
        line = basis[cell]
        total = equations.sums[cell]
        for at in range(len(sides)):
            sides[at] += total * line[at]


@step
def _fill_moves(equations: Equations, change: Floats, shift: float) -> float:
    """Put the move of each coefficient in the `sums`, and return the largest."""
    sums = equations.sums
    largest = 0.0
    for cell in range(len(sums) - 1):
        own = _dot(equations.basis[cell], change) if len(equations.basis) else change[cell]
        sums[cell] = own + shift
        largest = max(largest, abs(sums[cell]))
    sums[len(sums) - 1] = 0.0
    return largest


@step
def _fit_line(equations: Equations, prior: Prior, line: int, noise: float) -> tuple[float, ...]:
    """The weight, support and degrees of freedom of a term that is just its shared line."""
    if line < 0:
        return 0.0, 0.0, 0.0
    variance = min(prior.floors[line], prior.ceilings[line])
    evidence = variance * equations.products[line, line]
    if evidence <= LEAST_EVIDENCE:
        return 0.0, 0.0, 0.0
    side = equations.lines[0, line]
    weight = variance * side / (1 + evidence)
    return weight, weight * side / noise - math.log1p(evidence), evidence / (1 + evidence)


@long_kernel
def visit_term(
    slots: Slots,
    model: tuple[Floats, Floats, Floats],
    equations: Equations,
    smoother: tuple[Prior, SmoothedSolution, Floats],
    weights: Floats,
    visit: Visit,
) -> tuple[float, float, float, float]:
    """Solve for a term on the quadratic `model`, and move its `weights` and the model's scores.

    Returns the intercept's move; the term's support, beyond that of its shared line; its degrees of
    freedom; and the fall of the loss that all its components would give.
    """
    prior, solution, scratch = smoother
    sums = equations.sums
    lines = equations.lines
    sides = lines[0]
    noises = lines[1]
    change = lines[2]
    for cell in range(len(sums)):
        sums[cell] = 0.0
    shift = add_residual_sides(slots, model, sums) / equations.total
    _fill_sides(equations, weights, shift)
    for at in range(len(sides)):
        noises[at] = visit.noise
    system = equations.products, sides, noises
    for _ in range(max(1, visit.n_updates)):
        count = solve_system(system, prior, LEAST_EVIDENCE, solution, scratch)
        if visit.n_updates:
            update_strengths(system, prior, count, solution, scratch, visit.limits)
    line_weight, line_support, line_freedom = _fit_line(
        equations, prior, equations.line, visit.noise
    )
    support = -line_support
    freedom = 0.0
    for at in range(len(sides)):
        support += solution.support[at]
        freedom += solution.freedom[at]
    is_kept = support >= visit.bar
    has_changed = False
    for at in range(len(sides)):
        weight = line_weight if at == equations.line else 0.0
        if is_kept:
            weight = solution.weights[at]
        change[at] = weight - weights[at]
        weights[at] = weight
        has_changed |= change[at] != 0
    shift = shift - _dot(equations.masses, change) / equations.total if has_changed else 0.0
    if has_changed:
        largest = _fill_moves(equations, change, shift)
        if largest > visit.reach and is_kept:
            share = visit.reach / largest
            shift *= share
            for at in range(len(sides)):
                weights[at] -= (1 - share) * change[at]
            for cell in range(len(sums)):
                sums[cell] *= share
        add_scores(slots, sums, model[2])
    return shift, support, freedom if is_kept else line_freedom, _dot(solution.weights, sides)
