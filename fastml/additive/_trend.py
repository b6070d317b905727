"""Past the last date, a trend carries on along its own least-squares line.

It does so for as long as the training span, and is flat from there. The very end of a curve is its
least certain value, so the line starts from the level of the last stretch. That makes two more
knots, and the model file, the table and the exports need know nothing of it.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastml.additive._shapes import Shape
from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle
from fastml.additive.terms._layout import TermLayout
from fastml.base._metrics import ratio
from fastml.data._schema import DATE
from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Floats

_LAST_STRETCH = 1 / 32  # Of the training span.
_LAST_DAY = 2_932_896.0  # 9999-12-31, past which Python has no dates.


def _knots_beyond(axis: Curve) -> Floats:
    return axis.knots[-1] + np.ptp(axis.knots) * np.array([_LAST_STRETCH, 1])


def _ends_by_hand(shape: Shape) -> bool:
    return shape.clip[1] < math.inf or isinstance(shape.knots, tuple) or shape.values is not None


def carried_on(layout: TermLayout, shapes: Mapping[int, Shape]) -> TermLayout:
    """The layout with those knots on each date's own axis, in its term and in its pairs."""

    def longer(axis: Axis) -> Axis:
        if not isinstance(axis, Curve) or isinstance(axis, Cycle):
            return axis
        shape = shapes.get(axis.column, Shape())
        if layout.schema.kinds[axis.column] != DATE or _ends_by_hand(shape):
            return axis
        knots = np.append(axis.knots, _knots_beyond(axis))
        is_possible = (np.diff(knots) > 0).all() and knots[-1] <= _LAST_DAY
        return axis.with_knots(knots) if is_possible else axis

    pairs = [(longer(first), longer(second)) for first, second in layout.pairs]
    return replace(layout, columns=[*map(longer, layout.columns)], pairs=pairs)


def _onward(axis: Curve, masses: Floats) -> Floats:
    """(2, cells): the factors that give the values at the new knots from the present ones."""
    knots = axis.knots
    shares = masses[: len(knots)] / masses[: len(knots)].sum()
    offsets = knots - shares @ knots
    slope = ratio(shares * offsets, shares @ offsets**2)
    stretch = knots[-1] - np.linspace(_LAST_STRETCH, 0, 16) * np.ptp(knots)
    level = axis.within(Curve.of(axis.column, stretch, False))[:, : len(knots)].mean(axis=0)
    factors = level + np.outer(_knots_beyond(axis) - stretch.mean(), slope)
    return np.pad(factors, [(0, 0), (0, axis.size - len(knots))])


def lengthen(
    values: Floats, axes: tuple[Axis, ...], longer: tuple[Axis, ...], masses: Floats
) -> Floats:
    """From a term's (cells, any) to those of its `longer` axes. `masses` has each cell's rows."""
    grid = values.reshape(*(axis.size for axis in axes), -1)
    masses = masses.reshape(grid.shape[:-1])
    for at, (axis, own) in enumerate(zip(axes, longer)):
        if isinstance(axis, Curve) and own.size > axis.size:
            along = masses.sum(axis=1 - at) if len(axes) == 2 else masses
            beyond = np.moveaxis(np.tensordot(_onward(axis, along), grid, (1, at)), 0, at)
            grid = np.insert(grid, [len(axis.knots)] * 2, beyond, axis=at)
    return grid.reshape(math.prod(axis.size for axis in longer), -1)


def padded(values: Floats, axes: tuple[Axis, ...], longer: tuple[Axis, ...], fill: str) -> Floats:
    """From (cells,) to those of the `longer` axes: with "zeros", or the "last" knot's."""
    grid = values.reshape([axis.size for axis in axes])
    for at, (axis, own) in enumerate(zip(axes, longer)):
        if own.size > axis.size:
            last = grid.take([axis.n_ordered - 1], axis=at) if fill == "last" else 0
            grid = np.insert(grid, [axis.n_ordered] * 2, last, axis=at)
    return grid.ravel()
