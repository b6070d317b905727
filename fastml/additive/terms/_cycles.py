"""Curves whose ends join: an angle, the time of day, the day of the week, the day of the year.

A row's position on a cycle is written once, against `Arithmetic`. NumPy, SQL and ONNX each supply
that, and so find the same position.
"""

import datetime
import functools
import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.base._result import MISSING, WEEKDAYS
from fastml.data._schema import Schema
from fastml.data._zones import time_zone
from fastml.runtime._jit import Array, Floats

DAY = 86_400
# The table runs from 1970 to 2100, in seconds. No zone has changed twice within one probe.
_PROBES = range(0, 47_482 * DAY, 4 * DAY)
_DAYS_TO_1970 = 719_468  # From 1 March of the year 0.
_DAYS_IN_400_YEARS = 146_097
_THURSDAY = 3  # The first day of 1970.
_DAYS_BEFORE_MARCH = 60


class Clock(NamedTuple):
    """`offsets[i + 1]` holds from the instant `changes[i]` on. All are in seconds."""

    zone: str | None  # None for dates that name no zone, and are taken as they read.
    changes: Floats
    offsets: Floats


@functools.lru_cache(16)
def clock_of(zone: str | None) -> Clock:
    """Of several zones, that which is furthest ahead, so that no midnight falls a day early."""
    if zone is None:
        return Clock(None, np.empty(0), np.zeros(1))
    if len(zones := zone.split()) > 1:
        return max(map(clock_of, zones), key=lambda clock: clock.offsets[-1])._replace(zone=zone)
    rules = time_zone(zone)

    def offset(second: int) -> float:
        ahead = datetime.datetime.fromtimestamp(second, rules).utcoffset()
        return ahead.total_seconds() if ahead else 0.0

    changes = []
    offsets = [offset(0)]
    for before, after in itertools.pairwise(_PROBES):
        if offset(after) == offsets[-1]:
            continue
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset(middle) == offsets[-1] else (before, middle)
        changes.append(after)
        offsets.append(offset(after))
    return Clock(zone, np.array(changes, float), np.array(offsets))


class Arithmetic(Protocol):
    """Its values are columns of doubles, with +, −, × and / by one another or by a number."""

    def floor(self, values: Any) -> Any: ...

    def kept(self, values: Any) -> Any:
        """The same values, worked out once for several uses."""

    def look_up(self, values: Any, bounds: Floats, results: Floats) -> Any:
        """`results[i]`, where i of the ascending `bounds` are at most the value."""


class OnArrays:
    def floor(self, values: Floats) -> Floats:
        return np.floor(values)

    def kept(self, values: Floats) -> Floats:
        return values

    def look_up(self, values: Floats, bounds: Floats, results: Floats) -> Floats:
        return results[np.searchsorted(bounds, values, "right")]


def _remainder(values: Any, period: float, arithmetic: Arithmetic) -> Any:
    return values - arithmetic.floor(values / period) * period


@dataclass(frozen=True, eq=False)
class Cycle(Curve):
    """Its knots run from 0 to the period, and the last has the value of the first."""

    def position(self, values: Any, arithmetic: Arithmetic) -> Any:
        """From the column's values to a place among the knots."""
        return _remainder(values, float(self.knots[-1]), arithmetic)

    def ties(self) -> Floats:
        last = len(self.knots) - 1
        ties = np.eye(self.size)
        ties[last, 0] = 1
        return np.delete(ties, last, axis=1)

    def points(self, schema: Schema) -> Array:
        return np.append(self.knots, np.nan)[: self.size]


@dataclass(frozen=True, eq=False)
class CalendarCycle(Cycle):
    """A part of a date, on its `clock`."""

    clock: Clock
    period: ClassVar[int]  # In the units of the knots,
    days: ClassVar[float]  # and in days.

    def _on_clock(self, seconds: Any, arithmetic: Arithmetic) -> Any:
        """From whole seconds since 1970 in UTC to those that the clock reads."""
        seconds = arithmetic.kept(seconds)
        _, changes, offsets = self.clock
        if not len(changes):
            return arithmetic.kept(seconds + offsets[0]) if offsets[0] else seconds
        return arithmetic.kept(seconds + arithmetic.look_up(seconds, changes, offsets))

    def _day(self, days: Any, arithmetic: Arithmetic) -> Any:
        """Only what the division into days lost is rounded, so a day keeps its last moment."""
        microseconds = arithmetic.floor(days * (DAY * 1e6) + 0.5)
        seconds = self._on_clock(arithmetic.floor(microseconds / 1e6), arithmetic)
        return arithmetic.floor(seconds / DAY)


class TimeOfDay(CalendarCycle):
    """Hours since midnight."""

    part = "time_of_day"
    period = 24
    days = 1.0

    def position(self, values: Any, arithmetic: Arithmetic) -> Any:
        seconds = self._on_clock(arithmetic.floor(values * DAY + 0.5), arithmetic)
        return _remainder(seconds, DAY, arithmetic) / 3600


class DayOfWeek(CalendarCycle):
    """Monday is 0. Every day has a knot, so no row lies between two."""

    part = "day_of_week"
    period = 7
    days = 7.0

    def position(self, values: Any, arithmetic: Arithmetic) -> Any:
        return _remainder(self._day(values, arithmetic) + _THURSDAY, 7, arithmetic)

    def points(self, schema: Schema) -> Array:
        names = np.array([*WEEKDAYS, WEEKDAYS[0], MISSING], object)
        return names[np.append(self.knots, 8).astype(int)[: self.size]]

    @property
    def shown(self) -> Any:
        return np.delete(np.arange(self.size), len(self.knots) - 1)


class DayOfYear(CalendarCycle):
    """Days since 1 January of a leap year, so that a date has one position in every year."""

    part = "day_of_year"
    period = 366
    days = 365.25

    def position(self, values: Any, arithmetic: Arithmetic) -> Any:
        """Years are counted from March, which puts the leap day at their end."""
        floor = arithmetic.floor
        kept = arithmetic.kept
        since = self._day(values, arithmetic) + _DAYS_TO_1970
        day = kept(_remainder(since, _DAYS_IN_400_YEARS, arithmetic))
        leap_days = floor(day / 1460) - floor(day / 36_524) + floor(day / (_DAYS_IN_400_YEARS - 1))
        year = kept(floor((day - leap_days) / 365))
        since_march = day - (year * 365 + floor(year / 4) - floor(year / 100))
        return _remainder(kept(since_march + _DAYS_BEFORE_MARCH), self.period, arithmetic)


CALENDAR: dict[Any, type[CalendarCycle]] = {
    kind.part: kind for kind in (TimeOfDay, DayOfWeek, DayOfYear)
}
