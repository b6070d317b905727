"""An additive model's state in a model file. Kernels trust the axes, so all of them are checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastml.additive._estimators import AdditiveClassifier, AdditiveRegressor
from fastml.additive._fitted import Additive
from fastml.additive._shapes import check_shapes
from fastml.additive.terms._curves import Curve, Ranks
from fastml.additive.terms._cycles import CALENDAR, CalendarCycle, Clock, Cycle, DayOfWeek
from fastml.additive.terms._layout import MAX_COEFFICIENTS, TermLayout
from fastml.data._arguments import check_choice
from fastml.data._inputs import Model
from fastml.data._links import TRANSFORMS
from fastml.data._schema import DATE, Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._target_files import (
    read_classes,
    read_response,
    write_classes,
    write_response,
)
from fastml.linear.fitted._axes import Axis, Levels

_CYCLE = "cycle"
_VALUES = ("coefficients", "errors", "shares", "deviations")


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


def write_additive(model: AdditiveRegressor | AdditiveClassifier, contents: Contents) -> None:
    axes = [axis for term in model._model.layout.terms for axis in term]
    curves = [axis for axis in axes if isinstance(axis, Curve)]
    levels = [axis for axis in axes if isinstance(axis, Levels)]
    counts = [[axis.column, axis.size, len(getattr(axis, "knots", ()))] for axis in axes]
    contents.add(
        "terms",
        {},
        axes=np.array(counts, np.int64),
        knots=np.concatenate([np.empty(0), *(axis.knots for axis in curves)]),
        cells=np.concatenate([np.empty(0, np.int32), *(axis.cells for axis in levels)]),
        **{name: getattr(model._model, name) for name in _VALUES},
    )
    write_shapes(axes, model._model.imposed, contents)
    if isinstance(model, AdditiveClassifier):
        write_classes(model.classes_, contents)
        contents.state["target"] = model._target
    else:
        write_response(model._response, contents)
        contents.add(
            "targets", {"target_shape": [], "target": model._target, "transform": model._transform}
        )


def _read_axes(archive: Archive, schema: Schema) -> list[Axis]:
    knots = archive.floats("knots", None)
    cells = archive.array("cells", np.int32, None)
    axes: list[Axis] = []
    for column, size, n_knots in archive.array("axes", np.int64, None, 3).tolist():
        require(
            0 <= column < len(schema.kinds) and 0 < size <= MAX_COEFFICIENTS, "an axis is wrong"
        )
        if column in schema.levels:
            own, cells = np.split(cells, [count := len(schema.levels[column]) + 1])
            used = set(own.tolist()) - {-1} == set(range(size))
            require(len(own) == count and used and not n_knots, "a level's cell is wrong")
            axes.append(Levels(column, size, own))
        else:
            require(0 < n_knots <= len(knots) and size - n_knots in (0, 1), "a curve is wrong")
            own, knots = np.split(knots, [n_knots])
            require((own[:-1] < own[1:]).all(), "a curve's knots do not ascend")
            axes.append(Curve(column, size, own))
    require(not len(knots) and not len(cells), "there are knots or cells to spare")
    return axes


def _as_layout(schema: Schema, axes: list[Axis], n_terms: int) -> TermLayout:
    """The columns come first, in order, then the parts of dates, and then two axes a pair."""
    n_single = 2 * n_terms - len(axes)
    width = len(schema.kinds)
    keys = [axis.key for axis in axes[:n_single]]
    in_order = keys[:width] == [(column, None) for column in range(width)]
    is_whole = len(set(keys)) == n_single <= len(axes) and {axis.key for axis in axes} == {*keys}
    require(in_order and is_whole, "the axes do not make terms")
    return TermLayout(schema, axes[:n_single], [*zip(axes[n_single::2], axes[n_single + 1 :: 2])])


def _with_zones_of_clocks(schema: Schema, axes: list[Axis], shapes: Any) -> Schema:
    """Where a file lacks the columns' zones, they are those of its calendars, or of `shapes`."""
    if any("zone" in keys for keys in check_shapes(shapes).values()):
        return schema
    clocks = {axis.column: axis.clock for axis in axes if isinstance(axis, CalendarCycle)}
    return replace(schema, zones={at: clock.zone for at, clock in clocks.items() if clock.zone})


def read_additive(archive: Archive, schema: Schema, model: Model) -> None:
    axes, imposed = read_shapes(archive, schema, _read_axes(archive, schema))
    if "zones" not in archive.manifest["schema"]:
        schema = _with_zones_of_clocks(schema, axes, model.shapes)
    layout = _as_layout(schema, axes, archive.floats("deviations", None, None).shape[1])
    classes = read_classes(archive) if isinstance(model, AdditiveClassifier) else None
    require(classes is None or len(classes) > 1, "there is just one class")
    n_outputs = len(classes) if classes is not None and len(classes) > 2 else 1
    size = len(layout)
    shapes = (n_outputs, size), (n_outputs, size), (size,), (n_outputs, len(layout.terms))
    values = [archive.floats(name, *shape) for name, shape in zip(_VALUES, shapes)]
    require(all(each.min() >= 0 for each in values[1:]), "an error or a share is negative")
    fitted = replace(Additive(layout, *values), imposed=imposed)  # type: ignore[arg-type]
    if classes is not None:
        model._adopt(fitted, classes)
    else:
        transform = check_choice("transform", archive.manifest["state"]["transform"], TRANSFORMS)
        state = {"_response": read_response(archive, schema), "_transform": transform}
        model._adopt(fitted, **state, _target_shape=())
    model._name_target(archive.manifest["state"].get("target"))
