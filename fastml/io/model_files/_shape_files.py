"""The section `shapes` of an additive model: its cycles, its ordered levels, and their words."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastml.additive.terms._clock import Clock
from fastml.additive.terms._curves import Curve, Ranks
from fastml.additive.terms._cycles import CALENDAR, CalendarCycle, Cycle, DayOfWeek
from fastml.data._schema import DATE, Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.linear.fitted._axes import Axis, Levels

_CYCLE = "cycle"


def _kind_of(axis: Axis) -> str | int | None:
    if isinstance(axis, Ranks):
        return axis.n_ranks
    return (axis.part or _CYCLE) if isinstance(axis, Cycle) else None


def write_shapes(axes: Sequence[Axis], imposed: Mapping[int, str], contents: Contents) -> None:
    kinds = [*map(_kind_of, axes)]
    if not imposed and not any(kinds):
        return
    clocks = {axis.column: axis.clock for axis in axes if isinstance(axis, CalendarCycle)}
    arrays: dict[str, Any] = {}
    for column, clock in clocks.items():
        arrays |= {f"changes_{column}": clock.changes, f"offsets_{column}": clock.offsets}
    zones = {str(column): clock.zone for column, clock in clocks.items()}
    words = {str(column): text for column, text in imposed.items()}
    contents.add("shapes", {"axis_kinds": kinds, "zones": zones, "imposed": words}, **arrays)


def _read_clock(archive: Archive, column: int) -> Clock:
    zone = archive.manifest["state"]["zones"][str(column)]
    changes = archive.floats(f"changes_{column}", None)
    require(isinstance(zone, str | None) and (np.diff(changes) > 0).all(), "a clock is wrong")
    return Clock(zone, changes, archive.floats(f"offsets_{column}", len(changes) + 1))


def _of_kind(archive: Archive, schema: Schema, axis: Axis, kind: Any) -> Axis:
    fields = [getattr(axis, field.name) for field in dataclasses.fields(axis)]
    if kind is None:
        return axis
    if isinstance(axis, Levels):
        require(type(kind) is int and kind > 0 and axis.size - kind in (0, 1), "an order is wrong")
        return Ranks(*fields, kind)  # type: ignore[call-arg]
    assert isinstance(axis, Curve)
    require(axis.knots[0] == 0 and len(axis.knots) > 1, "a cycle does not start at 0")
    if kind == _CYCLE:
        return Cycle(*fields)
    cycle = CALENDAR[kind](*fields, _read_clock(archive, axis.column))  # type: ignore[call-arg]
    is_whole = not isinstance(cycle, DayOfWeek) or not (axis.knots % 1).any()
    is_of_dates = schema.kinds[axis.column] == DATE
    require(is_of_dates and is_whole and axis.knots[-1] == cycle.period, "a calendar is wrong")
    return cycle


def read_shapes(
    archive: Archive, schema: Schema, axes: list[Axis]
) -> tuple[list[Axis], dict[int, str]]:
    """The axes as what they are, and each column's shape in words."""
    if not archive.has("shapes"):
        return axes, {}
    state = archive.manifest["state"]
    imposed = {int(column): text for column, text in state["imposed"].items()}
    require(all(isinstance(text, str) for text in imposed.values()), "a shape's words are wrong")
    kinds = zip(axes, state["axis_kinds"], strict=True)
    return [_of_kind(archive, schema, axis, kind) for axis, kind in kinds], imposed
