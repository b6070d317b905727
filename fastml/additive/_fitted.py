"""A fitted additive model, in the form in which it is shown.

Each pair's one-column share is moved into the columns' terms, and every term is centred on the
training rows, unless the user has fixed its values. No prediction of a training row changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.additive._bands import local_widening
from fastml.additive._joint import Posterior
from fastml.additive._joint_design import TermSupport
from fastml.additive._shapes import Shape
from fastml.additive._trend import carried_on, lengthen, padded
from fastml.additive.terms._cycles import CALENDAR
from fastml.additive.terms._layout import Grids, TermLayout
from fastml.linear.fitted._axes import Axis
from fastml.linear.fitted._formula import Formula
from fastml.runtime._jit import Counts, Floats

_DAMPING = 1e-11  # Either column can hold the constant, and a cell may have no rows.


class Margins:
    """`products` is the pair's XᵀWX, by which the rest is made orthogonal to both columns."""

    def __init__(self, axes: tuple[Axis, ...], products: Floats) -> None:
        down, across = self._sizes = axes[0].size, axes[1].size
        cube = products.reshape(down, across, -1)
        weighted = np.vstack([cube.sum(axis=1), cube.sum(axis=0)])
        cube = weighted.reshape(-1, down, across)
        first, second = (axis.ties() for axis in axes)  # A cycle's ends stay joined.
        ties = np.zeros((down + across, first.shape[1] + second.shape[1]))
        ties[:down, : first.shape[1]] = first
        ties[down:, first.shape[1] :] = second
        normal = ties.T @ np.hstack([cube.sum(axis=2), cube.sum(axis=1)]) @ ties
        diagonal = normal.diagonal()
        normal += np.diag(_DAMPING * np.where(diagonal > 0, diagonal, 1))
        self._fit = ties @ np.linalg.solve(normal, ties.T @ weighted)

    def split(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """From (cells, any) to the rest, the first column's part, and the second's."""
        parts = self._fit @ values
        down = parts[: self._sizes[0]]
        across = parts[self._sizes[0] :]
        return values - (down[:, None] + across).reshape(values.shape), down, across


def in_shown_order(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """As the table has its columns, and a date its parts."""
    parts = [None, *CALENDAR]
    return tuple(sorted(axes, key=lambda axis: (axis.column, parts.index(axis.part))))


@dataclass(frozen=True, eq=False)
class Additive:
    layout: TermLayout
    coefficients: Floats  # (outputs, coefficients)
    errors: Floats  # (outputs, coefficients), their posterior standard deviations.
    shares: Floats  # (coefficients,), of the training rows' weight.
    deviations: Floats  # (outputs, terms), over the training rows.
    imposed: Mapping[int, str] = field(default_factory=dict)  # Each column's shape, in words.

    @cached_property
    def formula(self) -> Formula:
        pairs = [in_shown_order(pair) for pair in self.layout.pairs]
        groups = [Grids(self.layout, self.coefficients)]
        return Formula(self.layout.schema, self.coefficients[:, 0], groups, pairs)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))


class Shown(NamedTuple):
    """One output's line of each of an `Additive`'s arrays."""

    coefficients: Floats
    errors: Floats
    deviations: Floats


class Presenter:
    """From each term's components to the coefficients that are shown. It is a linear map."""

    def __init__(
        self, layout: TermLayout, spreads: Sequence[TermSupport], shapes: Mapping[int, Shape]
    ) -> None:
        self._layout = layout
        self._spreads = spreads
        self._fixed = [at for at in shapes if shapes[at].values]  # These keep their level.
        self.shown_layout = carried_on(layout, shapes)
        self._total = float(spreads[0].masses.sum())
        terms = zip(spreads, layout.terms, self.shown_layout.terms)
        masses = [padded(spread.masses, axes, longer, "zeros") for spread, axes, longer in terms]
        self.shares = np.concatenate([[self._total], *masses]).clip(0) / self._total
        pairs = range(len(layout.columns), len(layout.terms))
        self._margins = {at: Margins(layout.terms[at], spreads[at].products) for at in pairs}

    def _maps(self, posterior: Posterior) -> list[list[tuple[Counts, Floats]]]:
        """For each term, the unknowns that it depends on, each with its matrix.

        The part that was held counts as one more unknown, after all others, whose value is 1.
        """
        layout = self._layout
        design = posterior.design
        places = np.arange(len(posterior.point))
        maps: list[list[tuple[Counts, Floats]]] = [[] for _ in layout.terms]
        for at, basis in design.bases.items():
            unknowns = np.append(places[design.spans[at]], len(places))
            matrix = np.column_stack([basis, design.offset[layout.spans[at]]])
            if at in self._margins:
                matrix, *parts = self._margins[at].split(matrix)
                for axis, moved in zip(layout.terms[at], parts):
                    place = layout.place_of(axis)
                    maps[place].append((unknowns, axis.within(layout.columns[place]) @ moved))
            maps[at].append((unknowns, matrix))
        return maps

    def show(self, posterior: Posterior) -> Shown:
        layout = self._layout
        point = np.append(posterior.point, 1)
        coefficients, variances = np.zeros((2, len(self.shown_layout)))
        coefficients[0] = point[0]
        deviations = np.zeros(len(layout.terms))
        for at, pieces in enumerate(self._maps(posterior)):
            if not pieces:
                continue
            spread = self._spreads[at]
            unknowns, matrix = (np.hstack(each) for each in zip(*pieces))
            means = spread.masses @ matrix / self._total
            centred = (matrix - means) @ point[unknowns]
            deviations[at] = np.sqrt(spread.squares(centred) / self._total)
            if at not in self._margins and at not in self._fixed:
                matrix = matrix - means
                coefficients[0] += means @ point[unknowns]

            axes = layout.terms[at], self.shown_layout.terms[at]
            span = self.shown_layout.spans[at]
            values = lengthen((matrix @ point[unknowns])[:, None], *axes, spread.masses)
            coefficients[span] = values[:, 0]
            is_solved = unknowns < len(posterior.point)
            roots = matrix[:, is_solved] @ posterior.root[unknowns[is_solved]]
            own = layout.spans[at]
            widening = local_widening(layout.terms[at], roots, *posterior.noises[:, own])
            roots = lengthen(roots, *axes, spread.masses)
            variances[span] = np.einsum("ij,ij->i", roots, roots)
            variances[span] += padded(posterior.held_variances[own], *axes, "last")
            variances[span] *= padded(widening, *axes, "last")
        return Shown(coefficients, np.sqrt(variances), deviations)
