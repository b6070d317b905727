"""An axis turns a column into positions among a few coefficients.

A row lies at a `cell`, and some `fraction` of the way to the next one:

    a curve      knots 0, 10, 50, then the gap      30 → cell 1, fraction 0.5      NaN → cell 3
    a category   kept levels, then all others       fraction 0

The cell -1 is a gap or a level for which training gave no coefficient. It adds nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._table import Table, as_floats
from fastml.runtime._jit import Codes, Counts, Floats, kernel
from fastml.runtime._vectors import lanes_below, load, lowest_bit


@dataclass(frozen=True, eq=False)
class Axis:
    """A curve has `knots`. A category has `cells`: one for each level, and then for all others."""

    column: int
    size: int
    knots: Floats | None = None
    cells: Codes | None = None

    @property
    def gap_cell(self) -> int:
        return -1 if self.knots is None or self.size == len(self.knots) else len(self.knots)

    @property
    def cell_of_code(self) -> Codes:
        """Of a category: `cells`, with that of all other levels first."""
        assert self.cells is not None
        return np.roll(self.cells, 1)

    def within(self, fine: "Axis") -> Floats:
        """This axis's basis at the cells of a finer one of the column: (fine.size, size)."""
        basis = np.zeros((fine.size, self.size))
        if self.knots is None or fine.knots is None:
            assert self.cells is not None
            assert fine.cells is not None
            basis[fine.cells[fine.cells >= 0], self.cells[fine.cells >= 0]] = 1
            return basis
        for at, unit in enumerate(np.eye(len(self.knots))):
            basis[: len(fine.knots), at] = np.interp(fine.knots, self.knots, unit)
        if self.gap_cell >= 0:
            basis[-1, -1] = 1
        return basis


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


@kernel
def _locate(values: Floats, curves: _Curves, cells: Codes, fractions: Floats) -> bool:
    """False if a value is infinite."""
    finite = True
    for first in range(0, len(values), 256):
        for curve, axis in enumerate(curves.axis):
            start, place, gap = curves.starts[curve], curves.place[curve], curves.gap_cell[curve]
            for row in range(np.uint64(first), np.uint64(min(first + 256, len(values)))):
                value, at = values[row, place], start
                while curves.bounds[at + 63] < value:
                    at += 64
                at += lowest_bit(~lanes_below(load(curves.bounds, at, 64), value))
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
    run[2, :count] = 1 / np.diff(knots / 2).clip(np.finfo(float).tiny)
    return run


class Locator:
    def __init__(self, axes: Sequence[Axis], number_columns: Counts) -> None:
        self._axes, curves = axes, {at: axis for at, axis in enumerate(axes) if axis.cells is None}
        runs = [_run(axis.knots) for axis in curves.values() if axis.knots is not None]
        self._curves = _Curves(
            np.array(list(curves), np.int64),
            np.searchsorted(number_columns, [axis.column for axis in curves.values()]),
            np.array([axis.gap_cell for axis in curves.values()], np.int64),
            np.cumsum([0, *(run.shape[1] for run in runs)]),
            *np.hstack([np.empty((3, 0)), *runs]),
        )

    def __call__(self, table: Table, levels: dict[int, Codes]) -> Positions:
        """`levels` holds, for each category, each row's place among the schema's levels, or -1."""
        shape, block = (len(self._axes), len(table)), table.numbers
        positions = Positions(np.empty(shape, np.int32), np.zeros(shape))
        if not _locate(
            as_floats(block.toarray() if sparse.issparse(block) else block),
            self._curves,
            *positions,
        ):
            table.find_gaps()
        for at, axis in enumerate(self._axes):
            if axis.cells is not None:
                positions.cells[at] = axis.cells[levels[axis.column]]
        return positions
