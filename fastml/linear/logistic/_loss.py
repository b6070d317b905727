"""The log loss of some rows and its gradient, in one read of the rows.

Class 0 is the reference and scores 0, so K classes have K − 1 scores.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Floats, kernel, step
from fastml.runtime._vectors import load, multiply_add, prefetch, splat, store, subtract, sum_lanes

_BAND = 32


class Rows(NamedTuple):
    """A level without a feature has the place of the line past the features."""

    cells: Floats  # (rows, numbers)
    levels: Codes  # (categories, rows), each row's feature.
    classes: Codes  # (rows,)
    weights: Floats  # (rows,), or empty if all are 1.


class Coefficients(NamedTuple):
    """Weights, or the sums of a gradient."""

    of_numbers: Floats  # (scores, numbers)
    of_levels: Floats  # (scores, features + 1)


@step
def _dot(cells: Floats, row: int, centre: Floats, weights: Floats) -> float:
    width, lanes = cells.shape[1], splat(0.0, 8)
    for at in range(0, width - 7, 8):
        prefetch(cells, (row + _BAND) * width + at)
        shifted = subtract(load(cells, row * width + at, 8), load(centre, at, 8))
        lanes = multiply_add(shifted, load(weights, at, 8), lanes)
    total = sum_lanes(lanes)
    for at in range(np.uint64(width & -8), np.uint64(width)):
        total += (cells[row, at] - centre[at]) * weights[at]
    return total


@step
def _add_row(cells: Floats, row: int, centre: Floats, factor: float, sums: Floats) -> None:
    width, factors = cells.shape[1], splat(factor, 8)
    for at in range(0, width - 7, 8):
        shifted = subtract(load(cells, row * width + at, 8), load(centre, at, 8))
        store(sums, at, multiply_add(shifted, factors, load(sums, at, 8)))
    for at in range(np.uint64(width & -8), np.uint64(width)):
        sums[at] += (cells[row, at] - centre[at]) * factor


@step
def _softmax(scores: Floats, own: int, residuals: Floats) -> float:
    """Turn `scores` into probabilities, and return the loss. Neither loses digits near 0 or 1."""
    if len(scores) == 2:
        margin = scores[1] * (2 * own - 1)
        odds = math.exp(-abs(margin))
        likely = 1 / (1 + odds)
        right, wrong = (likely, odds * likely) if margin > 0 else (odds * likely, likely)
        scores[own], scores[1 - own], residuals[0] = right, wrong, wrong * (1 - 2 * own)
        return math.log1p(odds) + max(-margin, 0.0)
    top, others, wrong = 0, 0.0, 0.0
    for label in range(len(scores)):
        top = label if scores[label] > scores[top] else top
    highest, loss = scores[top], scores[top] - scores[own]
    for label in range(len(scores)):
        scores[label] = math.exp(scores[label] - highest)
        others += scores[label] * (label != top)
    for label in range(len(scores)):
        scores[label] /= 1 + others
        wrong += scores[label] * (label != own)
    for label in range(1, len(scores)):
        residuals[label - 1] = -wrong if label == own else scores[label]
    return loss + math.log1p(others)


@kernel
def add_gradient(
    rows: Rows,
    centre: Floats,
    weights: Coefficients,
    scores: Floats,
    residuals: Floats,
    gradient: Coefficients,
) -> float:
    """Returns the loss.

    `scores`, (rows, classes), comes in holding all but the cells' and the levels' parts, and goes
    out as probabilities. `residuals`, (rows, classes − 1), gets the loss's derivatives by them.
    """
    loss = 0.0
    for start in range(0, len(scores), _BAND):
        stop = min(start + _BAND, len(scores))
        for score in range(residuals.shape[1]):
            for row in range(start, stop):
                total = _dot(rows.cells, row, centre, weights.of_numbers[score])
                for column in range(len(rows.levels)):
                    total += weights.of_levels[score, np.uint32(rows.levels[column, row])]
                scores[row, score + 1] += total
        for row in range(start, stop):
            weight = rows.weights[row] if len(rows.weights) else 1.0
            loss += weight * _softmax(scores[row], rows.classes[row], residuals[row])
            for score in range(residuals.shape[1]):
                residuals[row, score] *= weight
        for score in range(residuals.shape[1]):
            for row in range(start, stop):
                residual = residuals[row, score]
                _add_row(rows.cells, row, centre, residual, gradient.of_numbers[score])
                for column in range(len(rows.levels)):
                    gradient.of_levels[score, np.uint32(rows.levels[column, row])] += residual
    return loss
