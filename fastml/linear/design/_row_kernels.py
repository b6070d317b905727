"""The log loss of some rows and its gradient, in one read of the rows.

Class 0 is the reference and scores 0, so K classes have K − 1 scores.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Floats, kernel, step
from fastml.runtime._vectors import (
    add,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    subtract,
    sum_lanes,
)

_BAND = 32

Band = tuple[np.uint64, np.uint64]  # Rows, from and up to.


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
def _score_band(
    rows: Rows, band: Band, centre: Floats, weights: Coefficients, scores: Floats, score: int
) -> None:
    """Past whole vectors, rows are the inner loop, so that no sum waits for the one before."""
    cells, width, own, at = rows.cells, rows.cells.shape[1], weights.of_numbers[score], score + 1
    for row in range(band[0], band[1] if width >= 8 else band[0]):
        lanes, start = splat(0.0, 8), np.int64(row) * width
        for column in range(0, width - 7, 8):
            prefetch(cells, start + _BAND * width + column)
            shifted = subtract(load(cells, start + column, 8), load(centre, column, 8))
            lanes = multiply_add(shifted, load(own, column, 8), lanes)
        scores[row, at] += sum_lanes(lanes)
    for column in range(width & -8, width):
        middle, weight = centre[column], own[column]
        for row in range(band[0], band[1]):
            scores[row, at] += (cells[row, column] - middle) * weight
    for levels in rows.levels:
        for row in range(band[0], band[1]):
            scores[row, at] += weights.of_levels[score, np.uint32(levels[row])]


@step
def _sum_band(
    rows: Rows, band: Band, centre: Floats, residuals: Floats, sums: Coefficients, score: int
) -> None:
    cells, width, own = rows.cells, rows.cells.shape[1], sums.of_numbers[score]
    for column in range(0, width - 7, 8):
        lanes, middles = splat(0.0, 8), load(centre, column, 8)
        for row in range(band[0], band[1]):
            shifted = subtract(load(cells, np.int64(row) * width + column, 8), middles)
            lanes = multiply_add(shifted, splat(residuals[row, score], 8), lanes)
        store(own, column, add(lanes, load(own, column, 8)))
    for column in range(width & -8, width):
        middle, total = centre[column], 0.0
        for row in range(band[0], band[1]):
            total += (cells[row, column] - middle) * residuals[row, score]
        own[column] += total
    for levels in rows.levels:
        for row in range(band[0], band[1]):
            sums.of_levels[score, np.uint32(levels[row])] += residuals[row, score]


@step
def _log1p(small: float) -> float:
    """Twice as fast as the library's, and right to twelve digits."""
    return math.log(1 + small) if small > 1e-4 else small * (1 - small * (0.5 - small / 3))


@step
def _softmax(scores: Floats, own: int, residuals: Floats) -> float:
    """Turn `scores` into probabilities, and return the loss. Neither loses digits near 0 or 1."""
    if len(scores) == 2:
        margin = scores[1] * (2 * own - 1)
        odds = math.exp(-abs(margin))
        likely, ahead = 1 / (1 + odds), 1.0 * (margin > 0)  # Arithmetic, as a branch would miss.
        right, wrong = likely * max(ahead, odds), likely * max(1 - ahead, odds)
        scores[own], scores[1 - own], residuals[0] = right, wrong, wrong * (1 - 2 * own)
        return _log1p(odds) + (abs(margin) - margin) / 2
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
    return loss + _log1p(others)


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
        band = np.uint64(start), np.uint64(min(start + _BAND, len(scores)))
        for score in range(residuals.shape[1]):
            _score_band(rows, band, centre, weights, scores, score)
        for row in range(band[0], band[1]):
            weight = rows.weights[row] if len(rows.weights) else 1.0
            loss += weight * _softmax(scores[row], rows.classes[row], residuals[row])
            for score in range(residuals.shape[1] if len(rows.weights) else 0):
                residuals[row, score] *= weight
        for score in range(residuals.shape[1]):
            _sum_band(rows, band, centre, residuals, gradient, score)
    return loss
