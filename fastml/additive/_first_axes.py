"""The axes with which the search starts: one for each column, and then the parts of dates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastml.additive._calendar import allowed_cycles, shows_holidays
from fastml.additive._knots import MANY_COLUMNS, KnotChoice
from fastml.additive._shapes import Shape
from fastml.additive.terms._curves import Curve, Ranks
from fastml.additive.terms._cycles import (
    CalendarCycle,
    Cycle,
    DayOfWeek,
    DayOfYear,
    OnArrays,
    clock_of,
)
from fastml.data._schema import DATE, Level, LevelWeights
from fastml.data._table import Table
from fastml.linear.design._survey import Moments
from fastml.linear.fitted._axes import Axis, Key, Levels
from fastml.runtime._jit import Floats
from fastml.runtime._limits import warn
from fastml.runtime._threads import parallel_map

_SHARED_CELLS = 2**16


@dataclass(frozen=True)
class AxisRequest:
    """What the user asks of the axes."""

    max_knots: int | None  # None leaves it to the evidence.
    shapes: Mapping[int, Shape] = field(default_factory=dict)
    calendar: tuple[str, ...] = ()
    names_calendar: bool = False  # Whether the parts were listed, and so are expected.
    exposure: int | None = None
    quiet: bool = True


class FirstCurve(NamedTuple):
    choice: KnotChoice
    curve: Curve
    is_refinable: bool


class FirstAxes(NamedTuple):
    axes: list[Axis]
    refinable: dict[Key, KnotChoice]  # The curves that may get more knots.
    choices: dict[Key, KnotChoice]  # All curves.


def _of_levels(column: int, kept: tuple[Level, ...], n_seen: int, shape: Shape) -> Axis:
    if shape.order is not None:
        ranks = {level: rank for rank, level in enumerate([*shape.order, None])}
        cells = np.array([*map(ranks.__getitem__, kept), -1], np.int32)
        return Ranks(column, len(kept), cells, len(shape.order))
    has_others = len(kept) < n_seen or not kept
    cells = np.append(np.arange(len(kept)), len(kept) if has_others else -1)
    return Levels(column, len(kept) + has_others, cells.astype(np.int32))


def _listed_knots(blank: Curve, shape: Shape) -> Floats | None:
    """Those that the user gave, or at which the user gave values."""
    points = shape.values or shape.knots
    if points is None or isinstance(points, int):
        return None
    knots = np.array(list(points), float).clip(*shape.clip)
    if isinstance(blank, Cycle):
        knots = np.append(blank.position(knots, OnArrays()), blank.knots)
    return np.unique(knots)


class _Maker:
    """`numbers` describes all rows, and not just those of the `sample`."""

    def __init__(
        self, sample: Table, copies: Floats | None, numbers: Moments, request: AxisRequest
    ) -> None:
        self._sample = sample
        self._copies = copies
        self._numbers = numbers
        self._request = request
        self._is_wide = len(sample.schema.kinds) > MANY_COLUMNS

    def _cycle(self, blank: Cycle, values: Floats, is_time: bool) -> KnotChoice:
        positions = blank.position(values, OnArrays())
        return KnotChoice.of(blank, positions, self._copies, blank.knots, is_time)

    def _calendar(self, column: int, dates: Floats, shape: Shape) -> list[CalendarCycle]:
        """A direction holds for the whole prediction, which a cycle would undo."""
        request = self._request
        name = self._sample.schema.name(column)
        if request.names_calendar and request.calendar and (shape.direction or shape.cycle):
            key = "direction" if shape.direction else "cycle"
            raise ValueError(f"column {name!r} has a {key} in shapes, so it can have no calendar")
        if shape.direction or shape.cycle or not request.calendar:
            return []
        zone = shape.zone or self._sample.schema.zones.get(column)
        has_missing = bool(self._numbers.missing[column])
        cycles = allowed_cycles(column, dates, has_missing, clock_of(zone), request.calendar)
        if cycles and " " in (zone or ""):
            raise ValueError(
                f"column {name!r} has dates in several time zones ({str(zone)[:40]}), so its "
                "calendar has no clock; name the true one, as in "
                f"shapes={{{name!r}: {{'zone': 'Europe/Paris'}}}}"
            )
        lacking = [part for part in request.calendar if all(part != c.part for c in cycles)]
        if lacking and request.names_calendar and not request.quiet:
            warn(
                f"the dates of column {name!r} are too few or too far apart for {lacking[0]!r}; "
                "drop it from calendar, or use calendar='auto'"
            )
        return cycles

    def _with_knots(self, choice: KnotChoice, most: int | None) -> FirstCurve:
        if most is None:
            return FirstCurve(choice, choice.first_curve(self._is_wide), True)
        return FirstCurve(choice, choice.curve(most + isinstance(choice.blank, Cycle)), False)

    def curves(self, column: int) -> list[FirstCurve]:
        """The column's own, and then its parts."""
        shape = self._request.shapes.get(column, Shape())
        values = self._sample.column(column)
        has_missing = bool(self._numbers.missing[column])
        is_date = self._sample.schema.kinds[column] == DATE
        if shape.cycle:
            own = self._cycle(
                Cycle.of(column, np.array([0, shape.cycle]), has_missing), values, is_date
            )
        else:
            ends = np.array([self._numbers.lowest[column], self._numbers.highest[column]])
            ends = ends.clip(*shape.clip) if np.isfinite(ends).all() else np.empty(0)
            blank = Curve.of(column, np.zeros(1), has_missing)
            own = KnotChoice.of(blank, values.clip(*shape.clip), self._copies, ends, is_date)
        cycles = (
            self._calendar(column, np.unique(values[values == values]), shape) if is_date else []
        )
        knots = _listed_knots(own.blank, shape)
        most = self._request.max_knots
        if knots is not None:
            first = FirstCurve(own, own.blank.with_knots(knots), False)
        else:
            first = self._with_knots(own, shape.knots if isinstance(shape.knots, int) else most)
        return [first, *(self._part(cycle, values, own.tally.values) for cycle in cycles)]

    def _part(self, cycle: CalendarCycle, values: Floats, dates: Floats) -> FirstCurve:
        """Over several years, what one date has in common is no shared error, but a holiday."""
        is_year = isinstance(cycle, DayOfYear)
        most = self._request.max_knots
        choice = self._cycle(cycle, values, is_year)
        if isinstance(cycle, DayOfWeek):
            return FirstCurve(choice, cycle.with_knots(np.arange(8.0)), False)
        if is_year and most is None and shows_holidays(dates):
            return FirstCurve(choice, choice.curve(choice.n_values), False)
        return self._with_knots(choice, most)


def first_axes(
    sample: Table,
    copies: Floats | None,
    numbers: Moments,
    levels: LevelWeights,
    request: AxisRequest,
) -> FirstAxes:
    """`numbers` and `levels` are those of all rows. The exposure's column gets a constant."""
    schema = sample.schema
    maker = _Maker(sample, copies, numbers, request)
    axes: dict[Key, Axis] = {}
    for column, kept in schema.levels.items():
        shape = request.shapes.get(column, Shape())
        axes[column, None] = _of_levels(column, kept, len(levels[column]), shape)
    if request.exposure is not None:
        axes[request.exposure, None] = Curve.of(request.exposure, np.zeros(1), False)
    columns = [column for column in schema.number_columns.tolist() if column != request.exposure]
    found = parallel_map(maker.curves, columns, sample.numbers.size > _SHARED_CELLS)
    curves = [each for own in found for each in own]
    axes |= {curve.key: curve for _, curve, _ in curves}
    return FirstAxes(
        sorted(axes.values(), key=lambda axis: (axis.part is not None, axis.column)),
        {curve.key: choice for choice, curve, is_refinable in curves if is_refinable},
        {curve.key: choice for choice, curve, _ in curves},
    )
