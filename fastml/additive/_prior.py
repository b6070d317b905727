"""The penalty, as independent prior variances of each term's components.

A curve's components are cosines over its knots, which turn the penalties on first and second
differences into diagonals. The variance of the one with m half waves is

    smooth / m⁴  +  rough / m²  +  white

and beside them stand a straight line in the column's own units, and its missing value. A category's
components are its levels. A pair's are the products of its axes' components, of variance rough /
(m₁·m₂)² + white. Ordered levels are a curve over their ranks. A cycle has sines and cosines of
whole waves, and no line. Each of the named factors is a *strength*, learnt for each term.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle
from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Array, Counts, Floats, frozen

MOST_DENSE_LEVELS = 64  # With more, the levels hardly move their mean, and are solved one by one.
_MOST_CONTRASTS = 8  # More levels are their own components, so that rare ones can drop out.


class Components(NamedTuple):
    """Of one term. Its strengths are numbered from 0, and each component has a part in three."""

    basis: Floats | None  # (coefficients, components), or None where they are the same.
    owners: Counts  # (components, 3)
    shapes: Floats  # (components, 3), the variances at strength 1.
    factors: tuple[Floats, Floats] | None = None  # Of a pair's basis, their Kronecker product.
    line: int | None = None  # The component that is a curve's straight line.

    @classmethod
    def of_shapes(
        cls, basis: Floats | None, groups: list[tuple[Array, list[Floats]]]
    ) -> "Components":
        """Each group marks some components, and has up to three shapes over them."""
        size = len(groups[0][0])
        owners = np.zeros((size, 3), np.int64)
        shapes = np.zeros((size, 3))
        n_strengths = 0
        for members, own in groups:
            for part, shape in enumerate(own if members.any() else ()):
                owners[members, part] = n_strengths
                shapes[members, part] = shape
                n_strengths += 1
        return cls(basis, owners, shapes)

    def breadths(self) -> Floats:
        """The mean variance of the coefficients that each strength gives at 1."""
        if self.basis is None:
            return np.ones(1)
        squares = np.einsum("ij,ij->j", self.basis, self.basis) / len(self.basis)
        return np.bincount(self.owners.ravel(), (self.shapes * squares[:, None]).ravel()) + 0.0

    def to_coefficients(self, weights: Floats) -> Floats:
        return weights if self.basis is None else self.basis @ weights

    def to_components(self, sums: Floats) -> Floats:
        """Sums by coefficient, (coefficients, ...), as sums by component."""
        if self.factors is None:
            return sums if self.basis is None else self.basis.T @ sums
        down, across = self.factors
        width = sums.size // len(sums)
        halfway = down.T @ sums.reshape(len(down), -1)
        whole = across.T @ halfway.reshape(len(halfway), len(across), width)
        return whole.reshape(len(self.shapes), *sums.shape[1:])

    def some_of_basis(self, kept: Counts) -> Floats:
        basis = np.eye(len(self.shapes)) if self.basis is None else self.basis
        return np.ascontiguousarray(basis[:, kept])


@functools.lru_cache(256)
def _cosines(count: int, has_missing: bool) -> tuple[Floats, Floats]:
    waves = np.arange(1, count + has_missing, dtype=float)
    basis = np.zeros((count + has_missing, len(waves)))
    angles = np.outer(np.arange(count) + 0.5, waves[: count - 1]) * np.pi / count
    basis[:count, : count - 1] = np.sqrt(2) * np.cos(angles)
    if has_missing:
        basis[-1, -1] = 1
        waves[-1] = 0
    return frozen(basis), frozen(waves)


@functools.lru_cache(64)
def _contrasts(count: int) -> tuple[Floats, Floats]:
    """Helmert's, which leave out the constant."""
    if count > _MOST_CONTRASTS:
        return frozen(np.eye(count)), frozen(np.zeros(count))
    steps = np.arange(1, count)
    basis = np.triu(np.ones((count, count - 1))) - np.eye(count, count - 1, -1) * steps
    return frozen(basis / np.sqrt(steps * (steps + 1))), frozen(np.zeros(count - 1))


@functools.lru_cache(64)
def _whole_waves(count: int, has_missing: bool) -> tuple[Floats, Floats]:
    """Over so many knots, of which the last repeats the first."""
    steps = np.arange(count - 2)
    waves = steps // 2 + 1.0
    basis = np.zeros((count + has_missing, count - 2 + has_missing))
    turns = np.outer(np.arange(count) % (count - 1), waves) / (count - 1) - steps % 2 / 4
    basis[:count, : count - 2] = np.sqrt(2) * np.cos(2 * np.pi * turns)
    if has_missing:
        basis[-1, -1] = 1
    return frozen(basis), frozen(np.append(2 * waves, [0] if has_missing else []))


def _waves(axis: Axis) -> tuple[Floats, Floats]:
    """An axis's components, (size, components), and their half waves: 0 for a level or for NaN."""
    if not axis.n_ordered:
        return _contrasts(axis.size)
    along = _whole_waves if isinstance(axis, Cycle) else _cosines
    return along(axis.n_ordered, axis.size > axis.n_ordered)


def _of_curve(axis: Axis) -> Components:
    basis, waves = _waves(axis)
    n_waves = np.count_nonzero(waves)
    if n_waves >= 2 and not isinstance(axis, Cycle):
        points = axis.knots if isinstance(axis, Curve) else np.arange(axis.n_ordered)
        line = points / np.abs(points).max()
        line = np.append((line - line.mean()) / line.std(), 0)[: axis.size]
        basis = np.column_stack([basis, line])
        waves = np.append(waves, -1)
    counts = waves[:n_waves] / waves[:1]  # So that the longest wave has the variance 1.
    curved = [counts**-power for power in ((4, 2, 0) if n_waves > 2 else (4,))]
    one = [np.ones(1)]
    groups = [(waves > 0, curved), (waves == 0, one), (waves < 0, one)]
    components = Components.of_shapes(basis, groups)
    if not n_waves or isinstance(axis, Cycle):
        return components
    return components._replace(line=len(waves) - 1 if n_waves > 1 else 0)


def components_of_cells(is_free: Array) -> Components:
    """Each cell that is marked is a component, and so is their mean. The others stay at 0."""
    cells = np.eye(len(is_free))[:, is_free]
    if cells.shape[1] > 1:
        cells = np.column_stack([cells, is_free])
    is_mean = np.arange(cells.shape[1]) == np.count_nonzero(is_free)
    return Components.of_shapes(cells, [(~is_mean, [np.ones(1)]), (is_mean, [np.ones(1)])])


def with_neutral_missing(components: Components, missing: int, masses: Floats) -> Components:
    """The cell of missing values takes the others' mean over the rows, which have `masses`."""
    basis = components.some_of_basis(np.arange(len(components.shapes)))
    others = np.delete(masses, missing)
    basis[missing] = others @ np.delete(basis, missing, axis=0) / (others.sum() or 1)
    return components._replace(basis=basis)


def components_of(axes: tuple[Axis, ...]) -> Components:
    """Of a column's term or a pair's."""
    if len(axes) == 2:
        (down, down_waves), (across, across_waves) = map(_waves, axes)
        waves = np.outer(down_waves.clip(1), across_waves.clip(1)).ravel()
        basis = (down[:, None, :, None] * across[None, :, None, :]).reshape(
            len(down) * len(across), len(waves)
        )
        shapes = [waves**-power for power in ((2, 0) if waves.max(initial=1) > 2 else (2,))]
        return Components.of_shapes(basis, [(waves > 0, shapes)])._replace(factors=(down, across))
    if axes[0].n_ordered:
        return _of_curve(axes[0])
    size = axes[0].size if axes[0].size > 1 else 0
    return Components.of_shapes(
        None if size else np.empty((1, 0)), [(np.ones(size, bool), [np.ones(1)])]
    )


def with_lone_cells(components: Components, axis: Axis, rows: Array) -> tuple[Components, Array]:
    """Mark the components that rest on one row: a level's, a missing value's or a rare flag's.

    `rows` counts those of each cell. A lone level starts from the mean of the others, or they could
    all move away from it together.
    """
    is_lone = rows < 1.5
    if components.basis is not None:
        lone = np.zeros(len(components.shapes), bool)
        waves = _waves(axis)[1]
        if axis.n_ordered == 2 and not isinstance(axis, Cycle):
            lone[0] = (rows[:2] == 1).any()
        if 0 < axis.n_ordered < axis.size:
            lone[len(waves) - 1] = rows[-1] == 1
        return components, lone
    if is_lone.any() and not is_lone.all() and axis.size <= MOST_DENSE_LEVELS:
        basis = np.eye(axis.size) + np.outer(is_lone, rows * ~is_lone / rows[~is_lone].sum())
        components = components._replace(basis=basis)
    return components, is_lone
