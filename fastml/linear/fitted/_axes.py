"""An axis turns a column into positions among a few coefficients.

A row lies at a `cell`, and some `fraction` of the way to the next one:

    a curve      knots 0, 10, 50, then NaN          30 → cell 1, fraction 0.5      NaN → cell 3
    a category   kept levels, then all others       fraction 0

The cell -1 is a missing value or a level for which training gave no coefficient. It adds nothing.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastml.base._result import MISSING
from fastml.data._schema import Schema
from fastml.runtime._jit import Array, Codes, Floats

OTHERS = "(others)"

Key = tuple[int, str | None]  # A column, and the part of a date that is read from it, if any.


@dataclass(frozen=True, eq=False)
class Axis:
    column: int
    size: int
    part: ClassVar[str | None] = None

    @property
    def key(self) -> Key:
        """It is the same for an axis and its coarser forms."""
        return self.column, self.part

    @property
    def n_ordered(self) -> int:
        """So many cells, from the first, lie in an order."""
        return 0

    def ties(self) -> Floats:
        """(size, values): which of the axis's distinct values each cell has."""
        return np.eye(self.size)

    @property
    def shown(self) -> Any:
        """The cells that users see."""
        return slice(None)

    @property
    def n_slots(self) -> int:
        """The cells that a row may share in."""
        raise NotImplementedError

    def points(self, schema: Schema) -> Array:
        """What each cell stands for, as users see it."""
        raise NotImplementedError

    def coarser(self, masses: Floats, size: int) -> "Axis":
        """With about so many cells, for a pair. `masses` is the rows' weight at each cell."""
        raise NotImplementedError

    def within(self, fine: Self) -> Floats:
        """This axis's basis at the cells of a finer one of the column: (fine.size, size)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Levels(Axis):
    """`cells` has one for each of the schema's levels, and then one for all others."""

    cells: Codes

    @property
    def n_slots(self) -> int:
        return 1

    @property
    def cell_of_code(self) -> Codes:
        """`cells`, with that of all other levels first."""
        return np.roll(self.cells, 1)

    def points(self, schema: Schema) -> Array:
        names = np.full(self.size, OTHERS, object)
        members = np.bincount(self.cells[self.cells >= 0])
        for level, cell in zip(schema.levels[self.column], self.cells):
            names[cell] = OTHERS if members[cell] > 1 else MISSING if level is None else level
        return names

    def coarser(self, masses: Floats, size: int) -> "Levels":
        """The heaviest levels, and one cell for the rest."""
        shares = (masses / masses.sum()).round(9)  # So that rounding breaks no tie.
        heaviest = np.sort(np.argsort(-shares, kind="stable")[:size])
        groups = np.full(self.size + 1, len(heaviest), np.int32)
        groups[heaviest] = np.arange(len(heaviest))
        groups[-1] = -1
        return Levels(self.column, min(self.size, size + 1), groups[self.cells])

    def within(self, fine: Self) -> Floats:
        basis = np.zeros((fine.size, self.size))
        basis[fine.cells[fine.cells >= 0], self.cells[fine.cells >= 0]] = 1
        return basis
