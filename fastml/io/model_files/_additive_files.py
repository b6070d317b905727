"""An additive model's state in a model file. Kernels trust the axes, so all of them are checked."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastml.additive._estimators import AdditiveClassifier, AdditiveRegressor
from fastml.additive._fitted import Additive
from fastml.additive._shapes import check_shapes
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import CalendarCycle
from fastml.additive.terms._layout import MAX_COEFFICIENTS, Layout
from fastml.data._arguments import check_choice
from fastml.data._links import TRANSFORMS
from fastml.data._schema import Schema
from fastml.io.model_files._archive import Archive, Contents, require
from fastml.io.model_files._classes import read_classes, write_classes
from fastml.io.model_files._response import read_response, write_response
from fastml.io.model_files._shape_files import read_shapes, write_shapes
from fastml.linear.fitted._axes import Axis, Levels

_VALUES = ("coefficients", "errors", "shares", "deviations")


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
    knots, cells = archive.floats("knots", None), archive.array("cells", np.int32, None)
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


def _as_layout(schema: Schema, axes: list[Axis], n_terms: int) -> Layout:
    """The columns come first, in order, then the parts of dates, and then two axes a pair."""
    n_single, width = 2 * n_terms - len(axes), len(schema.kinds)
    keys = [axis.key for axis in axes[:n_single]]
    in_order = keys[:width] == [(column, None) for column in range(width)]
    is_whole = len(set(keys)) == n_single <= len(axes) and {axis.key for axis in axes} == {*keys}
    require(in_order and is_whole, "the axes do not make terms")
    return Layout(schema, axes[:n_single], [*zip(axes[n_single::2], axes[n_single + 1 :: 2])])


def _with_zones_of_clocks(schema: Schema, axes: list[Axis], shapes: Any) -> Schema:
    """Where a file lacks the columns' zones, they are those of its calendars, or of `shapes`."""
    if any("zone" in keys for keys in check_shapes(shapes).values()):
        return schema
    clocks = {axis.column: axis.clock for axis in axes if isinstance(axis, CalendarCycle)}
    return replace(schema, zones={at: clock.zone for at, clock in clocks.items() if clock.zone})


def read_additive(archive: Archive, schema: Schema, model: Any) -> None:
    axes, imposed = read_shapes(archive, schema, _read_axes(archive, schema))
    if "zones" not in archive.manifest["schema"]:
        schema = _with_zones_of_clocks(schema, axes, model.shapes)
    layout = _as_layout(schema, axes, archive.floats("deviations", None, None).shape[1])
    classes = read_classes(archive) if isinstance(model, AdditiveClassifier) else None
    require(classes is None or len(classes) > 1, "there is just one class")
    n_outputs, size = len(classes) if classes is not None and len(classes) > 2 else 1, len(layout)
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
