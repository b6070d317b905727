"""Place a curve's knots among a sample's values, and choose a pair's axes from its columns'."""

import math
from typing import NamedTuple

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle
from fastml.additive.terms._layout import Pair
from fastml.additive.terms._slots import Slots, term_sums
from fastml.data._schema import Schema
from fastml.data._thresholds import Tally, spread_values, tally_block
from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Floats
from fastml.runtime._limits import check_count

MOST_COLUMNS = 2000
MANY_COLUMNS = 100  # Past this, most are taken to be noise.
MOST_KNOTS = 256  # Under max_knots="auto".
_MOST_KNOTS_EVER = 3000
PAIR_LEVELS = 32
_FIRST_KNOTS = 32
_FIRST_KNOTS_OF_MANY = 8
_FEW_VALUES = 64  # Whole numbers, such as hours or ages, then each get a knot from the start.
_FINER_PAIR_CELLS = 600
_REFINEMENT = 3
_PAIR_CELLS, _LEAST_PAIR_KNOTS, _MOST_PAIR_KNOTS = 144, 5, 16


def check_width(schema: Schema) -> None:
    remedy = "select columns first, or use a linear model or a tree"
    check_count(len(schema.kinds), MOST_COLUMNS, "columns in an additive model", remedy)


def _steps_of(values: Floats) -> Floats:
    """The distances between sorted values, in units of the least."""
    steps = np.diff(values / 2)
    with np.errstate(all="ignore"):
        return steps / steps.min(initial=np.inf)


def _are_few_and_even(knots: Floats) -> bool:
    return bool(len(knots) <= PAIR_LEVELS and _steps_of(knots).max(initial=1) < 1.001)


class KnotChoice(NamedTuple):
    """The values at which a curve may have knots. `blank` is that curve, with any knots."""

    blank: Curve
    tally: Tally
    is_time: bool  # Rows that are near in time share errors, which must buy no knots.

    @classmethod
    def of(
        cls, blank: Curve, values: Floats, copies: Floats | None, ends: Floats, is_time: bool
    ) -> "KnotChoice":
        """The `ends` are always among them, though the sample may lack them."""
        _, found, weights, _ = tally = tally_block(values[:, None], copies)
        if len(lacking := np.setdiff1d(ends, [*found[:1], *found[-1:]])):
            places = np.searchsorted(found, lacking)
            found = np.insert(found, places, lacking)
            weights = np.insert(weights, places, 1)
            tally = Tally(np.array([0, len(found)]), found, weights, np.ones(len(found)))
        return cls(blank, tally, is_time)

    @property
    def n_values(self) -> int:
        return len(self.tally.values)

    @property
    def is_counted(self) -> bool:
        """Whether they are whole numbers of some unit, most of them next to one another."""
        if self.is_time:
            return False
        steps = _steps_of(self.tally.values)
        is_dense = 2 * np.count_nonzero(steps < 1.5) >= len(steps)
        return bool(is_dense and np.abs(steps - np.rint(steps)).max(initial=0) < 1e-3)

    @property
    def is_continuous(self) -> bool:
        """Whether they are a measure that few rows share."""
        return not self.is_time and 2 * self.n_values > self.tally.weights.sum()

    def curve(self, n_knots: int) -> Curve:
        count = min(n_knots, self.n_values)
        check_count(count, _MOST_KNOTS_EVER, "knots in a curve", "lower max_knots")
        knots = spread_values(self.tally, n_knots) if self.n_values else np.zeros(1)
        return self.blank.with_knots(knots)

    def first_curve(self, is_one_of_many: bool) -> Curve:
        if is_one_of_many:
            return self.curve(_FIRST_KNOTS_OF_MANY)
        is_few = self.n_values <= _FEW_VALUES and self.is_counted
        return self.curve(_FEW_VALUES if is_few else _FIRST_KNOTS)


class Margin:
    """A column of a pair: its own axis, and the rows' weight at each of that axis's cells.

    It `is_discrete` if its cells are things of their own, as hours are, which no line should join.
    """

    def __init__(self, axis: Axis, slots: Slots, weights: Floats) -> None:
        self.axis = axis
        self._coarse = dict[int, Axis]()
        if slots.values[0, :, 1].any():
            # Knots with rows between them were already placed by the rows, so each counts once.
            self.masses = np.ones(axis.size)
            self.is_discrete = False
        else:
            self.masses = term_sums(slots, weights, axis.size)
            self.is_discrete = not isinstance(axis, Curve) or _are_few_and_even(axis.knots)

    def coarse(self, n_knots: int) -> Axis:
        size = PAIR_LEVELS if self.is_discrete else n_knots
        if size not in self._coarse:
            self._coarse[size] = self.axis.coarser(self.masses, size)
        return self._coarse[size]


def _discrete_first(margin: Margin) -> tuple[int, bool]:
    return margin.axis.n_slots, not margin.is_discrete


def pair_axes(*margins: Margin) -> Pair:
    """A category comes first, as it then takes one slot. A small axis leaves the other more."""
    first, second = sorted(margins, key=_discrete_first)
    even = math.isqrt(_PAIR_CELLS)
    sizes = first.coarse(even).size, second.coarse(even).size
    other = sizes[0] if first.is_discrete else min(*sizes, even)
    n_knots = min(max(_PAIR_CELLS // other, _LEAST_PAIR_KNOTS), _MOST_PAIR_KNOTS)
    return first.coarse(n_knots), second.coarse(n_knots)


def finer_pair_axes(*margins: Margin) -> Pair | None:
    """Where `pair_axes` loses most of one column beside a discrete one, axes that keep it.

    A category of many levels gets a straight line for each. A curve of many knots keeps more.
    """
    discrete, other = sorted(margins, key=_discrete_first)
    if not discrete.is_discrete or not isinstance(other.axis, Curve):
        return None
    size = discrete.axis.size
    if size > PAIR_LEVELS + 1 and not isinstance(other.axis, Cycle):
        return discrete.axis.coarser(discrete.masses, size), other.axis.coarser(other.masses, 2)
    n_knots = min(_FINER_PAIR_CELLS // size, other.axis.size // _REFINEMENT)
    if n_knots > 2 * _MOST_PAIR_KNOTS:
        return discrete.coarse(size), other.coarse(n_knots)
    return None
