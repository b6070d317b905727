"""Choose each column's axis from a sample of the rows, and each pair's from its columns'."""

import math

import numpy as np

from fastml.data._schema import DATE, LevelWeights, Schema
from fastml.data._table import Table
from fastml.data._thresholds import Tally, spread_values, tally_block
from fastml.linear.design._slots import Slots, term_sums
from fastml.linear.design._survey import Moments
from fastml.linear.terms._axes import Axis, Curve, Levels
from fastml.linear.terms._layout import Pair
from fastml.runtime._jit import Floats
from fastml.runtime._limits import check_count
from fastml.runtime._threads import parallel_map

MOST_COLUMNS = 2000
MANY_COLUMNS = 100  # Past this, most are taken to be noise.
MOST_KNOTS = 256  # Under max_knots="auto".
PAIR_LEVELS = 32
_FIRST_KNOTS, _FIRST_KNOTS_OF_MANY = 32, 8
_FEW_VALUES = 64  # Whole numbers, such as hours or ages, then each get a knot from the start.
_MOST_LONE_LEVELS = 20
_PAIR_CELLS, _LEAST_PAIR_KNOTS, _MOST_PAIR_KNOTS = 144, 5, 16


def check_width(schema: Schema) -> None:
    remedy = "select columns first, or use a linear model or a tree"
    check_count(len(schema.kinds), MOST_COLUMNS, "columns in an additive model", remedy)


def without_ids(levels: LevelWeights, rows: LevelWeights) -> LevelWeights:
    """Where many levels have one row each, they count as one: each says little of any other row."""
    kept = dict(levels)
    for column, seen in levels.items():
        lone = {level for level, count in rows[column].items() if count < 1.5} - {None}
        if len(lone) > _MOST_LONE_LEVELS:
            kept[column] = {level: weight for level, weight in seen.items() if level not in lone}
    return kept


def _steps_of(values: Floats) -> Floats:
    """The gaps between sorted values, in units of the least."""
    gaps = np.diff(values / 2)
    with np.errstate(all="ignore"):
        return gaps / gaps.min(initial=np.inf)


def _are_few_and_even(knots: Floats) -> bool:
    return bool(len(knots) <= PAIR_LEVELS and _steps_of(knots).max(initial=1) < 1.001)


class Knots:
    """The values of a sample's number columns. `numbers` describes all rows, and not just those.

    `most` is the user's `max_knots`, or None to let each curve start coarse and be refined.
    """

    def __init__(
        self, sample: Table, copies: Floats | None, numbers: Moments, most: int | None
    ) -> None:
        self._schema, self._numbers, self.most = sample.schema, numbers, most
        columns = sample.schema.number_columns.tolist()

        def tally(place: int) -> Tally:
            found = tally_block(sample.numbers[:, place : place + 1], copies)
            return self._with_rare_values(columns[place], found)

        self._tallies = dict(
            zip(columns, parallel_map(tally, range(len(columns)), sample.numbers.size > 2**16))
        )

    def _with_rare_values(self, column: int, tally: Tally) -> Tally:
        """The ends of the column, which a sample may lack."""
        ends = [self._numbers.lowest[column], self._numbers.highest[column]]
        if not np.isfinite(ends[0]) or ends == [*tally.values[:1], *tally.values[-1:]]:
            return tally
        below = ends[:1] if not len(tally.values) or ends[0] < tally.values[0] else []
        above = ends[1:] if ends[1] > np.append(below, tally.values[-1:])[-1] else []
        values = np.concatenate([below, tally.values, above])
        weights = np.concatenate([np.ones(len(below)), tally.weights, np.ones(len(above))])
        return Tally(np.array([0, len(values)]), values, weights, np.ones(len(values)))

    def n_values(self, column: int) -> int:
        return len(self._tallies[column].values)

    def is_counted(self, column: int) -> bool:
        """Whether it holds whole numbers of some unit, most of them next to one another."""
        values = self._tallies[column].values
        if self._schema.kinds[column] == DATE:
            return False
        steps = _steps_of(values)
        is_dense = 2 * np.count_nonzero(steps < 1.5) >= len(steps)
        return bool(is_dense and np.abs(steps - np.rint(steps)).max(initial=0) < 1e-3)

    def is_continuous(self, column: int) -> bool:
        """Whether it is a measure that few rows share."""
        tally = self._tallies[column]
        return self._schema.kinds[column] != DATE and 2 * len(tally.values) > tally.weights.sum()

    def curve(self, column: int, n_knots: int) -> Curve:
        tally = self._tallies[column]
        knots = spread_values(tally, n_knots) if len(tally.values) else np.zeros(1)
        return Curve.of(column, knots, bool(self._numbers.missing[column]))

    def first_curve(self, column: int) -> Curve:
        if self.most is not None:
            return self.curve(column, self.most)
        if len(self._schema.kinds) > MANY_COLUMNS:
            return self.curve(column, _FIRST_KNOTS_OF_MANY)
        is_few = self.n_values(column) <= _FEW_VALUES and self.is_counted(column)
        return self.curve(column, _FEW_VALUES if is_few else _FIRST_KNOTS)


def first_axes(
    schema: Schema, knots: Knots, levels: LevelWeights, unused: int | None
) -> list[Axis]:
    """`levels` are those of all rows. The `unused` column, an exposure, gets a constant."""
    axes: list[Axis] = []
    for column in range(len(schema.kinds)):
        if column == unused:
            axes.append(Curve.of(column, np.zeros(1), False))
        elif (kept := schema.levels.get(column)) is None:
            axes.append(knots.first_curve(column))
        else:
            has_others = len(kept) < len(levels[column]) or not kept
            cells = np.append(np.arange(len(kept)), len(kept) if has_others else -1)
            axes.append(Levels(column, len(kept) + has_others, cells.astype(np.int32)))
    return axes


class Margin:
    """A column of a pair: its own axis, and the rows' weight at each of that axis's cells.

    It `is_discrete` if its cells are things of their own, as hours are, which no line should join.
    """

    def __init__(self, axis: Axis, slots: Slots, weights: Floats) -> None:
        self.axis, self._coarse = axis, dict[int, Axis]()
        if slots.values[0, :, 1].any():
            # Knots with rows between them were already placed by the rows, so each counts once.
            self.masses, self.is_discrete = np.ones(axis.size), False
        else:
            self.masses = term_sums(slots, weights, axis.size)
            self.is_discrete = not isinstance(axis, Curve) or _are_few_and_even(axis.knots)

    def coarse(self, n_knots: int) -> Axis:
        size = PAIR_LEVELS if self.is_discrete else n_knots
        if size not in self._coarse:
            self._coarse[size] = self.axis.coarser(self.masses, size)
        return self._coarse[size]


def pair_axes(*margins: Margin) -> Pair:
    """A category comes first, as it then takes one slot. A small axis leaves the other more."""
    first, second = sorted(
        margins, key=lambda margin: (margin.axis.n_slots, not margin.is_discrete)
    )
    even = math.isqrt(_PAIR_CELLS)
    sizes = first.coarse(even).size, second.coarse(even).size
    other = sizes[0] if first.is_discrete else min(*sizes, even)
    n_knots = min(max(_PAIR_CELLS // other, _LEAST_PAIR_KNOTS), _MOST_PAIR_KNOTS)
    return first.coarse(n_knots), second.coarse(n_knots)
