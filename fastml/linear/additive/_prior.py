"""The penalty, as independent prior variances of each term's components.

A curve's components are cosines over its knots, which turn the penalties on first and second
differences into diagonals. The variance of the one with m half waves is

    smooth / m⁴  +  rough / m²  +  white

and beside them stand a straight line in the column's own units, and its gap. A category's
components are its levels. A pair's are the products of its axes' components, of variance rough /
(m₁·m₂)² + white. Each of the named factors is a *strength*, learnt for each term.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fastml.linear.terms._axes import Axis
from fastml.linear.terms._layout import Layout
from fastml.runtime._jit import Floats

_MOST_CONTRASTS = 8  # More levels are their own components, so that rare ones can drop out.


class _Components(NamedTuple):
    basis: Floats | None  # (coefficients, components), or None where they are the same.
    shapes: Floats  # (strengths, components), the variances at strength 1.


def _waves(axis: Axis) -> tuple[Floats, Floats]:
    """An axis's components, (size, components), and their half waves: 0 for a level or a gap."""
    if axis.knots is None:
        if axis.size > _MOST_CONTRASTS:
            return np.eye(axis.size), np.zeros(axis.size)
        return linalg.helmert(axis.size).T, np.zeros(axis.size - 1)
    count, waves = len(axis.knots), np.arange(1, axis.size, dtype=float)
    angles = np.outer(np.arange(count) + 0.5, waves[: count - 1]) * np.pi / count
    basis = np.zeros((axis.size, axis.size - 1))
    basis[:count, : count - 1] = np.sqrt(2) * np.cos(angles)
    if axis.gap_cell >= 0:
        basis[-1, -1], waves[-1] = 1, 0
    return basis, waves


def _of_column(axis: Axis) -> _Components:
    if axis.knots is None and axis.size > _MOST_CONTRASTS:
        return _Components(None, np.ones((1, axis.size)))
    basis, waves = _waves(axis)
    curved, count = waves > 0, int(np.count_nonzero(waves))
    shapes = [1.0 * ~curved] * (not curved.all())
    shapes += [
        curved / waves.clip(1) ** power for power in (4, 2, 0)[: (count > 0) + 2 * (count > 2)]
    ]
    if axis.knots is None or count < 2:
        return _Components(basis, np.reshape(shapes, (len(shapes), len(waves))))
    line = axis.knots / np.abs(axis.knots).max()
    line = np.append((line - line.mean()) / line.std(), 0)[: axis.size]
    return _Components(np.column_stack([basis, line]), linalg.block_diag(shapes, 1))


def _of_pair(first: Axis, second: Axis) -> _Components:
    (down, down_waves), (across, across_waves) = _waves(first), _waves(second)
    waves = np.outer(down_waves.clip(1), across_waves.clip(1)).ravel()
    shapes = [waves**-power for power in (2, 0)[: (len(waves) > 0) + int(waves.max(initial=1) > 2)]]
    return _Components(np.kron(down, across), np.reshape(shapes, (len(shapes), len(waves))))


class System(NamedTuple):
    """Normal equations over the components, with the intercept eliminated."""

    products: Floats  # (components, components), of which the upper triangle is set.
    means: Floats  # (components,)
    total: float


@dataclass(frozen=True, eq=False)
class Prior:
    layout: Layout

    @functools.cached_property
    def _terms(self) -> list[_Components]:
        return [
            *map(_of_column, self.layout.columns),
            *(_of_pair(*pair) for pair in self.layout.pairs),
        ]

    @functools.cached_property
    def shapes(self) -> sparse.csr_array:
        """(strengths, components)."""
        return sparse.csr_array(
            sparse.block_diag([sparse.coo_array(term.shapes) for term in self._terms])
        )

    @functools.cached_property
    def term_of_strength(self) -> Floats:
        return np.repeat(np.arange(len(self._terms)), [len(term.shapes) for term in self._terms])

    @functools.cached_property
    def spans(self) -> list[slice]:
        """The components of each term."""
        stops = np.cumsum([term.shapes.shape[1] for term in self._terms]).tolist()
        return [slice(*ends) for ends in zip([0, *stops], stops)]

    def to_components(self, lines: Floats) -> Floats:
        """Sums by coefficient, (coefficients, ...), as sums by component: (components, ...)."""
        moved = np.empty((self.spans[-1].stop, *lines.shape[1:]))
        for (basis, _), own, span in zip(self._terms, self.spans, self.layout.spans):
            moved[own] = lines[span] if basis is None else basis.T @ lines[span]
        return moved

    def to_coefficients(self, weights: Floats) -> Floats:
        """From (components, ...) to (coefficients, ...), with an intercept of 0."""
        moved = np.zeros((len(self.layout), *weights.shape[1:]))
        for (basis, _), own, span in zip(self._terms, self.spans, self.layout.spans):
            moved[span] = weights[own] if basis is None else basis @ weights[own]
        return moved

    def system(self, gram: Floats) -> System:
        half, total = self.to_components(gram), gram[0, 0]
        products, means = np.empty((len(half), len(half))), half[:, 0] / total
        for (basis, _), own, span in zip(self._terms, self.spans, self.layout.spans):
            above = half[: own.stop, span]
            above = above if basis is None else above @ basis
            products[: own.stop, own] = above - np.outer(half[: own.stop, 0], means[own])
        return System(products, means, total)
