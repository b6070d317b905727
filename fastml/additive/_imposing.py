"""What a shape asks of a term's coefficients."""

import numpy as np

from fastml.additive._shapes import Shape
from fastml.additive.terms._curves import Curve
from fastml.data._schema import Schema
from fastml.linear.fitted._axes import Axis, Levels
from fastml.runtime._jit import Floats


def missing_cell(axis: Axis, schema: Schema) -> int:
    """Or -1, if training had no missing value."""
    if isinstance(axis, Curve):
        return axis.missing_cell
    assert isinstance(axis, Levels)
    return int(axis.cells[-2]) if None in schema.levels[axis.column][-1:] else -1


def fixed_values(axis: Axis, shape: Shape, schema: Schema) -> Floats:
    """For each cell, the value that the user gave it, or NaN if it is to be fitted."""
    fixed = np.full(axis.size, np.nan)
    values = shape.values or {}
    if isinstance(axis, Levels):
        for level, cell in zip(schema.levels[axis.column], axis.cells):
            fixed[cell] = values.get(level, np.nan)
    elif isinstance(axis, Curve) and values:
        points, heights = np.array(sorted(values.items())).T
        fixed[: len(axis.knots)] = np.interp(axis.knots, points, heights, period=shape.cycle)
    if shape.has_neutral_missing and (missing := missing_cell(axis, schema)) >= 0:
        fixed[missing] = 0
    return fixed


def without_rounding(axis: Axis, shape: Shape, schema: Schema, coefficients: Floats) -> Floats:
    """One term's coefficients, which have the shape but for rounding, with it exactly."""
    exact = coefficients.copy()
    if sign := shape.direction:
        exact[: axis.n_ordered] = sign * np.maximum.accumulate(sign * exact[: axis.n_ordered])
    fixed = fixed_values(axis, shape, schema)
    return np.where(np.isnan(fixed), exact, fixed)
