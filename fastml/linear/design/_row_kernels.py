"""Scores of rows of features, and sums of the rows: X·w and Xᵀ·g, with no X built."""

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


class CellsAndLevels(NamedTuple):
    cells: Floats  # (rows, numbers)
    levels: Codes  # (categories, rows), numbered in one run over all categories.


class Coefficients(NamedTuple):
    """Weights, or the sums of a gradient. These and the centre have room for whole vectors."""

    of_numbers: Floats  # (scores, numbers and then zeros)
    of_levels: Floats  # (scores, levels)


def padded(numbers: Floats) -> Floats:
    """With zeros up to a whole number of vectors in each line."""
    width = numbers.shape[-1]
    lines = np.zeros((*numbers.shape[:-1], (width + 7) & -8))
    lines[..., :width] = numbers
    return lines


@step
def _width_in_vectors(cells: Floats, band: Band) -> int:
    """A row's last vector reads on into the next row, unless the cells end too soon for that."""
    width = cells.shape[1]
    return (width + 7) & -8 if np.int64(band[1]) * width + 8 <= cells.size else width & -8


@step
def _score_band(
    rows: CellsAndLevels,
    band: Band,
    centre: Floats,
    weights: Coefficients,
    scores: Floats,
    score: int,
) -> None:
    cells = rows.cells
    width = rows.cells.shape[1]
    own = weights.of_numbers[score]
    in_vectors = _width_in_vectors(cells, band)
    for row in range(band[0], band[1] if in_vectors else band[0]):
        lanes = splat(0.0, 8)
        start = np.int64(row) * width
        for column in range(0, in_vectors, 8):
            prefetch(cells, start + _BAND * width + column)
            shifted = subtract(load(cells, start + column, 8), load(centre, column, 8))
            lanes = multiply_add(shifted, load(own, column, 8), lanes)
        scores[score, row] += sum_lanes(lanes)
    for column in range(in_vectors, width):
        middle, weight = centre[column], own[column]
        for row in range(band[0], band[1]):
            scores[score, row] += (cells[row, column] - middle) * weight
    for levels in rows.levels:
        for row in range(band[0], band[1]):
            scores[score, row] += weights.of_levels[score, np.uint32(levels[row])]


@step
def _sum_band(
    rows: CellsAndLevels,
    band: Band,
    centre: Floats,
    factors: Floats,
    sums: Coefficients,
    score: int,
) -> None:
    cells = rows.cells
    width = rows.cells.shape[1]
    own = sums.of_numbers[score]
    in_vectors = _width_in_vectors(cells, band)
    for column in range(0, in_vectors, 8):
        lanes = splat(0.0, 8)
        middles = load(centre, column, 8)
        for row in range(band[0], band[1]):
            shifted = subtract(load(cells, np.int64(row) * width + column, 8), middles)
            lanes = multiply_add(shifted, splat(factors[score, row], 8), lanes)
        store(own, column, add(lanes, load(own, column, 8)))
    for column in range(in_vectors, width):
        middle = centre[column]
        total = 0.0
        for row in range(band[0], band[1]):
            total += (cells[row, column] - middle) * factors[score, row]
        own[column] += total
    for levels in rows.levels:
        for row in range(band[0], band[1]):
            sums.of_levels[score, np.uint32(levels[row])] += factors[score, row]


@kernel
def add_scores(rows: CellsAndLevels, centre: Floats, weights: Coefficients, scores: Floats) -> None:
    """`scores` is (scores, rows)."""
    for start in range(0, scores.shape[1], _BAND):
        band = np.uint64(start), np.uint64(min(start + _BAND, scores.shape[1]))
        for score in range(len(scores)):
            _score_band(rows, band, centre, weights, scores, score)


@kernel
def add_rows(rows: CellsAndLevels, centre: Floats, factors: Floats, sums: Coefficients) -> None:
    """Add up the rows, each times its factor. `factors` is (scores, rows)."""
    for start in range(0, factors.shape[1], _BAND):
        band = np.uint64(start), np.uint64(min(start + _BAND, factors.shape[1]))
        for score in range(len(factors)):
            _sum_band(rows, band, centre, factors, sums, score)
