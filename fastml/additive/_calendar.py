"""The `calendar` argument: which cycles a column of dates gets beside its trend."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from fastml.additive.terms._cycles import (
    CALENDAR,
    DAY,
    CalendarCycle,
    Clock,
    DayOfYear,
    OnArrays,
    TimeOfDay,
    clock_of,
)
from fastml.additive.terms._layout import TermLayout
from fastml.data._schema import DATE
from fastml.data._table import Table
from fastml.data._zones import is_fixed
from fastml.runtime._jit import Codes, Floats

_NEARLY_WHOLE = 0.85  # Of a cycle. Seven days in a row span six.
_MOST_SPACING = {"day_of_week": 3.5, "day_of_year": 100}  # Days. Quarters can show seasons.
_STRAYS = 0.01  # The share of the dates at each end that may be placeholders, such as 9999-12-31.
_HOLIDAY_YEARS = 3
_LEAST_PERIODS = 20
_MOST_PERIODS = 400
_LEAST_PERIOD_ROWS = 7


def check_calendar(calendar: Any) -> tuple[str, ...]:
    """The parts that it asks for."""
    if isinstance(calendar, str | bool | np.bool_) and calendar in ("auto", True, False):
        return tuple(CALENDAR) if calendar else ()
    is_list = isinstance(calendar, Collection) and not isinstance(calendar, str)
    for item in calendar if is_list else [calendar]:
        if not is_list or not isinstance(item, str) or item not in CALENDAR:
            raise ValueError(
                f"calendar must be 'auto', False, or a list of {', '.join(map(repr, CALENDAR))}, "
                f"got {item!r}"
            )
    return tuple(part for part in CALENDAR if part in calendar)


def _usual_range(dates: Floats) -> Floats:
    """Of sorted distinct dates: their ends, unless those lie far from all the others."""
    skipped = int(np.ceil(_STRAYS * len(dates))) if len(dates) > 4 else 0
    ends = dates[[0, -1]]
    inner = dates[[skipped, -1 - skipped]]
    return np.where(np.abs(ends - inner) > np.ptp(inner), inner, ends)


def allowed_cycles(
    column: int, dates: Floats, has_missing: bool, clock: Clock, parts: Collection[str]
) -> list[CalendarCycle]:
    """Those of the `parts` that the sorted distinct `dates` are long and fine enough to show."""
    cycles = []
    for kind in (CALENDAR[part] for part in parts if len(dates) > 2):
        cycle = kind(column, 2 + has_missing, np.array([0.0, kind.period]), clock)
        is_long = np.ptp(_usual_range(dates)) >= _NEARLY_WHOLE * kind.days
        is_fine = kind is TimeOfDay or np.median(np.diff(dates)) <= _MOST_SPACING[str(kind.part)]
        if is_long and is_fine and np.ptp(cycle.position(dates, OnArrays())) > 0:
            cycles.append(cycle)
    return cycles


def shows_holidays(dates: Floats) -> bool:
    """Whether most days of the year come several times among the sorted distinct `dates`."""
    return len(np.unique(np.floor(dates))) >= _HOLIDAY_YEARS * _NEARLY_WHOLE * DayOfYear.days


def periods_of(table: Table) -> Iterator[Codes]:
    """For each column of dates that has no missing values, each row's stretch of whole days."""
    for column in (at for at, kind in enumerate(table.schema.kinds) if kind == DATE):
        dates = table.column(column)
        if np.isnan(dates).any():
            continue
        days, codes = np.unique(np.floor(dates), return_inverse=True)
        length = -(-len(days) // min(_MOST_PERIODS, max(1, len(dates) // _LEAST_PERIOD_ROWS)))
        if len(days) >= _LEAST_PERIODS * length:
            yield (codes // length).astype(np.int32)


def _offsets(clock: Clock, days: Floats) -> Floats:
    return OnArrays().look_up(days * DAY, clock.changes, clock.offsets)


def _clash(trained: str | None, given: str | None, days: Floats) -> str | None:
    """Why these dates have two readings: on their own clock, and as instants on the model's."""

    def is_utc(zone: str | None) -> bool:
        return not any(clock_of(one).offsets.any() for one in (zone or "").split())

    if given is None:
        if is_utc(trained):
            return None
        return (
            f"names no time zone, and had {trained} in training, so its dates may be local or in "
            "UTC; give them their zone, as tz_localize does"
        )
    if trained is None:
        if is_utc(given):
            return None
        return (
            f"is in the time zone {given}, and had none in training, so its dates may be meant as "
            "they read or in UTC; drop the zone, as tz_localize(None) or tz_convert(None) does"
        )
    if not is_fixed(trained) or is_utc(given):
        return None
    known = [clock_of(one).offsets[0] for one in trained.split()]
    if all(np.isin(_offsets(clock_of(one), days), known).all() for one in given.split()):
        return None
    return (
        f"is in {given}, and had the offset {trained} in training, so its clock may have changed "
        "or be another place's; convert it to that offset, or fit with the true zone in shapes, "
        "as in {'zone': 'Europe/Paris'}"
    )


def check_clocks(layout: TermLayout, table: Table) -> None:
    """Refuse dates whose place in the calendar is in doubt."""
    clocks = {axis.column: axis.clock for axis in layout.columns if isinstance(axis, CalendarCycle)}
    for column, clock in clocks.items():
        trained = layout.schema.zones.get(column)
        given = table.schema.zones.get(column)
        is_named = clock.zone != trained  # By `shapes`, which makes all dates instants.
        if given == trained or (is_named and given is not None):
            continue
        days = table.column(column)
        days = days[~np.isnan(days)]
        if len(days) and (problem := _clash(trained, given, days)):
            raise ValueError(f"column {layout.schema.name(column)!r} {problem}")
