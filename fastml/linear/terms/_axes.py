"""An axis turns a column into positions among a few coefficients.

A row lies at a `cell`, and some `fraction` of the way to the next one:

    a curve      knots 0, 10, 50, then the gap      30 → cell 1, fraction 0.5      NaN → cell 3
    a category   kept levels, then all others       fraction 0

The cell -1 is a gap or a level for which training gave no coefficient. It adds nothing.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastml.data._schema import DATE, Schema
from fastml.results._result import MISSING, date_of
from fastml.runtime._jit import Array, Codes, Floats

_SHARE_OF_ROWS = 0.5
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
class Curve(Axis):
    """Linear between its `knots`, and flat beyond them. One more cell, if any, is the gap's."""

    knots: Floats

    @classmethod
    def of(cls, column: int, knots: Floats, has_gap: bool) -> Self:
        return cls(column, len(knots) + has_gap, knots)

    @property
    def n_slots(self) -> int:
        return 2

    def with_knots(self, knots: Floats) -> Self:
        return replace(self, size=len(knots) + (self.gap_cell >= 0), knots=knots)

    @property
    def n_ordered(self) -> int:
        return len(self.knots)

    @property
    def gap_cell(self) -> int:
        return -1 if self.size == len(self.knots) else len(self.knots)

    def points(self, schema: Schema) -> Array:
        points = np.append(self.knots, np.nan)[: self.size]
        return date_of(points) if schema.kinds[self.column] == DATE else points

    def ranks(self, masses: Floats) -> Floats:
        """Where each knot lies from 0 to 1, by a measure that is half rows and half knots."""
        own = masses[: len(self.knots)]
        steps = _SHARE_OF_ROWS * own / (own.sum() or 1) + (1 - _SHARE_OF_ROWS) / len(own)
        return (np.cumsum(steps) - steps / 2).round(9)  # So that rounding breaks no tie.

    def coarser(self, masses: Floats, size: int) -> Self:
        """The ends, and the knots at even steps of their ranks."""
        count, ranks = len(self.knots), self.ranks(masses)
        places = np.interp(np.linspace(ranks[0], ranks[-1], size), ranks, np.arange(count))
        # Where a heavy knot would be chosen twice, the next is taken.
        steps = np.arange(size)
        kept = (
            np.minimum(np.maximum.accumulate(np.rint(places + 1e-6) - steps), count - size) + steps
        )
        kept = kept.astype(int) if size < count else np.arange(count)
        return self.with_knots(self.knots[kept])

    def within(self, fine: Self) -> Floats:
        basis = np.zeros((fine.size, self.size))
        places = np.interp(fine.knots, self.knots, np.arange(len(self.knots)))
        distances = np.abs(places[:, None] - np.arange(len(self.knots)))
        basis[: len(fine.knots), : len(self.knots)] = np.maximum(1 - distances, 0)
        if self.gap_cell >= 0:
            basis[-1, -1] = 1
        return basis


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
        groups[heaviest], groups[-1] = np.arange(len(heaviest)), -1
        return Levels(self.column, min(self.size, size + 1), groups[self.cells])

    def within(self, fine: Self) -> Floats:
        basis = np.zeros((fine.size, self.size))
        basis[fine.cells[fine.cells >= 0], self.cells[fine.cells >= 0]] = 1
        return basis


@dataclass(frozen=True, eq=False)
class Ranks(Levels):
    """Levels whose cells are in an order. One more cell, if any, is the gap's."""

    n_ranks: int

    @property
    def n_ordered(self) -> int:
        return self.n_ranks

    def coarser(self, masses: Floats, size: int) -> Levels:
        return replace(self) if self.size <= size else super().coarser(masses, size)
