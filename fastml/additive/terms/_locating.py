"""Find each row's place on some axes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle, OnArrays
from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.linear.fitted._axes import Axis, Levels
from fastml.runtime._jit import Codes, Counts, Floats, kernel, step
from fastml.runtime._vectors import lanes_below, load, lowest_bit

_LEAST_GAP = np.finfo(float).tiny


class Positions(NamedTuple):
    cells: Codes  # (axes, rows)
    fractions: Floats  # (axes, rows)


class _Curves(NamedTuple):
    """For each curve: its axis, its place in the block, its gap's cell, and the start of its run.

    A run has one entry for each knot, and is padded to whole vectors.
    """

    axis: Counts
    place: Counts
    gap_cell: Counts
    starts: Counts
    bounds: Floats  # The largest value of the cell; infinite for the last.
    halves: Floats  # Half the knot, so that no difference overflows.
    slopes: Floats  # One over the distance to the next half; 0 for the last.
    eighths: Floats  # Every eighth bound, by which a search first finds its eight cells.


@step
def _count_below(bounds: Floats, first: int, value: float) -> int:
    """Among eight sorted bounds, of which the last is not below the value."""
    return lowest_bit(~lanes_below(load(bounds, first, 8), value))


@kernel
def _locate(values: Floats, curves: _Curves, cells: Codes, fractions: Floats) -> bool:
    """False if a value is infinite."""
    finite = True
    for first in range(0, len(values), 256):
        for curve, axis in enumerate(curves.axis):
            start, place, gap = curves.starts[curve], curves.place[curve], curves.gap_cell[curve]
            for row in range(np.uint64(first), np.uint64(min(first + 256, len(values)))):
                value, at = values[row, place], start >> 3
                while curves.eighths[np.uint64(at + 7)] < value:
                    at += 8
                at = 8 * (at + _count_below(curves.eighths, at, value))
                at += _count_below(curves.bounds, at, value)
                fraction = (value / 2 - curves.halves[np.uint64(at)]) * curves.slopes[np.uint64(at)]
                fractions[axis, row] = fraction if fraction > 0 else 0.0
                cells[axis, row] = at - start if value == value else gap
                finite &= abs(value) != np.inf
    return finite


def _run(knots: Floats) -> Floats:
    """(3, a multiple of 64): bounds, halves and slopes."""
    run, count = np.zeros((3, -(-len(knots) // 64) * 64)), len(knots) - 1
    run[0], run[1, : count + 1] = np.inf, knots / 2
    run[0, :count] = np.nextafter(knots[1:], -np.inf)
    run[2, :count] = 1 / np.maximum(run[1, 1 : count + 1] - run[1, :count], _LEAST_GAP)
    return run


class Locator:
    def __init__(self, axes: Sequence[Axis], schema: Schema) -> None:
        self._schema, self._n_axes = schema, len(axes)
        self._levels = {at: axis for at, axis in enumerate(axes) if isinstance(axis, Levels)}
        curves = {at: axis for at, axis in enumerate(axes) if isinstance(axis, Curve)}
        runs = [_run(axis.knots) for axis in curves.values()]
        # Positions on cycles are worked out first, and follow the table's own numbers.
        self._cycles = {axis.key: axis for axis in curves.values() if isinstance(axis, Cycle)}
        keys = [*((column, None) for column in schema.number_columns.tolist()), *self._cycles]
        place_of = {key: place for place, key in enumerate(keys)}
        bounds, halves, slopes = np.hstack([np.empty((3, 0)), *runs])
        self._curves = _Curves(
            np.array(list(curves), np.int64),
            np.array([place_of[axis.key] for axis in curves.values()], np.int64),
            np.array([axis.gap_cell for axis in curves.values()], np.int64),
            np.cumsum([0, *(run.shape[1] for run in runs)]),
            bounds,
            halves,
            slopes,
            bounds[7::8].copy(),
        )

    def __call__(self, table: Table) -> Positions:
        """An infinite value is refused."""
        shape, block = (self._n_axes, len(table)), table.numbers
        positions = Positions(np.empty(shape, np.int32), np.zeros(shape))
        values = as_floats(block.toarray() if sparse.issparse(block) else block)
        if self._cycles:
            table.find_gaps()
            own = (
                axis.position(table.column(axis.column), OnArrays())
                for axis in self._cycles.values()
            )
            values = as_floats(np.column_stack([values, *own]))
        if not _locate(values, self._curves, *positions):
            table.find_gaps()
        places = {
            column: table.categories[column].positions_in(self._schema.levels[column])
            for column in {axis.column for axis in self._levels.values()}
        }
        for at, axis in self._levels.items():
            cell_of_code = axis.cells[places[axis.column]]
            cell_of_code.take(
                table.categories[axis.column].codes, out=positions.cells[at], mode="clip"
            )
        return positions
