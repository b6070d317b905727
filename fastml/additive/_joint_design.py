"""Sums over the rows for all of an output's terms together, in the components that survived."""

import functools
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml.additive._evidence import Residuals
from fastml.additive.terms._layout import TermLayout, scores_of
from fastml.additive.terms._slots import (
    NONE,
    Slots,
    SlotScratch,
    Strip,
    add_products,
    add_sides,
    term_gram,
    term_sums,
)
from fastml.linear.families._family import Family
from fastml.linear.families._observations import Observations
from fastml.linear.solvers._newton import Slope
from fastml.runtime._jit import Array, Floats, frozen
from fastml.runtime._threads import checkpoint, parallel_map, slices, thread_count

_CHUNK_SLOTS = 2**20
_CACHED_SLOTS = 2**15
_CACHED_COEFFICIENTS = 1200
_SHARED_PRODUCTS = 2**18


class Located(NamedTuple):
    """Rows with their slots. `copies` are the given weights, if those count rows."""

    slots: Slots
    y: Array
    weights: Floats | None
    copies: Floats | None


def locate(layout: TermLayout, counts: bool, rows: Observations) -> Located:
    return Located(layout.slots(rows.table), rows.y, rows.weights, rows.given if counts else None)


def chunks_of(layout: TermLayout, n_rows: int) -> list[slice]:
    """Each costs a change of basis, so those of a large model are longer."""
    n_slots = max(_CHUNK_SLOTS, len(layout) ** 2 // 4)
    return (
        slices(n_rows, min(n_slots, 4 * _CHUNK_SLOTS) // len(layout.plan.start)) if n_rows else []
    )


class TermSupport(NamedTuple):
    """How the rows lie on a term: XᵀWX by their own weights, or for levels just its diagonal."""

    products: Floats

    @classmethod
    def of_terms(cls, layout: TermLayout, rows: Located) -> list["TermSupport"]:
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights

        def of_term(at: int) -> TermSupport:
            span = layout.spans[at]
            places, values = rows.slots.some(layout.slot_spans[at])
            is_diagonal = len(layout.terms[at]) == 1 and layout.terms[at][0].n_slots == 1
            measure = term_sums if is_diagonal else term_gram
            return cls(measure(Slots(places - span.start, values), weights, span.stop - span.start))

        return parallel_map(
            of_term, range(len(layout.terms)), rows.slots.places.size > _SHARED_PRODUCTS
        )

    @property
    def masses(self) -> Floats:
        return self.products if self.products.ndim == 1 else self.products.sum(axis=0)

    def squares(self, coefficients: Floats) -> float:
        weighted = (
            self.products * coefficients
            if self.products.ndim == 1
            else self.products @ coefficients
        )
        return max(0.0, float(coefficients @ weighted))


class Sums(NamedTuple):
    slope: Slope
    residuals: Residuals
    weight_squares: float  # Σ weight², over the copies.
    spreads: list[TermSupport]  # Empty unless asked for.
    noises: Floats  # With a Hessian, (2, coefficients): their squared gradients and curvatures.

    def merge(self, other: "Sums") -> "Sums":
        spreads = [
            TermSupport(ours.products + theirs.products)
            for ours, theirs in zip(self.spreads, other.spreads)
        ]
        return Sums(
            self.slope.merge(other.slope),
            self.residuals.merge(other.residuals),
            self.weight_squares + other.weight_squares,
            spreads,
            self.noises + other.noises,
        )


def merge_sums(ours: Sums | None, theirs: Sums | None) -> Sums | None:
    return ours.merge(theirs) if ours and theirs else ours or theirs


@dataclass(frozen=True, eq=False)
class JointDesign:
    """The unknowns are the intercept, and then each term's components.

    `bases` has (coefficients, components) for each term of the layout that has any, by its place.
    `label` is the class that is fitted against the rest, if any is.
    """

    layout: TermLayout
    family: Family
    label: int | None
    bases: dict[int, Floats]
    offset: Floats  # (coefficients,), the part that is held.

    @functools.cached_property
    def spans(self) -> dict[int, slice]:
        """The unknowns of each term."""
        ends = itertools.accumulate((basis.shape[1] for basis in self.bases.values()), initial=1)
        return dict(zip(self.bases, itertools.starmap(slice, itertools.pairwise(ends))))

    def __len__(self) -> int:
        return 1 + sum(basis.shape[1] for basis in self.bases.values())

    def _coefficients(self, point: Floats) -> Floats:
        coefficients = self.offset.copy()
        coefficients[0] = point[0]
        for at, basis in self.bases.items():
            coefficients[self.layout.spans[at]] += basis @ point[self.spans[at]]
        return coefficients

    def _by_component(self, sums: Floats) -> Floats:
        return np.concatenate(
            [sums[:1], *(sums[self.layout.spans[at]] @ basis for at, basis in self.bases.items())]
        )

    def _sums_by_coefficient(self, slots: Slots, factors: Floats) -> Floats:
        add_sides(slots, frozen(factors), sums := np.zeros(len(self.layout) + 1))
        return sums[:-1]

    def _gram(self, slots: Slots, weights: Floats) -> Floats:
        """Each term's lines are summed by one thread, so the result is the same on any number."""
        layout = self.layout
        masses = self._sums_by_coefficient(slots, weights)
        half = np.empty((len(self), len(layout)))
        gram = np.empty((len(self), len(self)))
        counts = {at: layout.slot_spans[at].stop - layout.slot_spans[at].start for at in self.bases}
        first_slots = dict(zip(self.bases, itertools.accumulate(counts.values(), initial=1)))

        def blank_strip(at: int) -> Strip:
            """A column's cells add up to the intercept, which gives the line of the commonest."""
            span = layout.spans[at]
            lines = np.zeros(
                (span.stop - span.start + 1, 8 * ((len(layout) - span.start) // 8 + 1 | 1))
            )
            is_column = len(layout.terms[at]) == 1
            return Strip(
                lines, span.start, span.start + int(masses[span].argmax()) if is_column else NONE
            )

        def sum_lines(group: list[int]) -> None:
            strips = [*map(blank_strip, group)]
            scratch = SlotScratch.blank()
            own = [slots.some(slice(first_slots[at], first_slots[at] + counts[at])) for at in group]
            others = [slots.some(slice(first_slots[at], None)) for at in group]
            for run in slices(
                len(weights), _CACHED_SLOTS // len(slots.places) if group[1:] else len(weights)
            ):
                checkpoint()
                for ours, theirs, strip in zip(own, others, strips):
                    add_products(ours, theirs, weights, (run.start, run.stop), scratch, strip)
            for at, (lines, start, skipped) in zip(group, strips):
                lines = lines[:-1, : len(layout) - start]
                if skipped != NONE:
                    lines[skipped - start] += masses[start:] - lines.sum(axis=0)
                np.matmul(self.bases[at].T, lines, out=half[self.spans[at], start:])

        def turn_columns(at: int) -> None:
            own = self.spans[at]
            gram[1 : own.stop, own] = half[1 : own.stop, layout.spans[at]] @ self.bases[at]
            gram[own, 1 : own.start] = gram[1 : own.start, own].T

        worthwhile = slots.places.size * len(slots.places) > _SHARED_PRODUCTS
        # Where all strips fit the cache, several terms share each read of the rows.
        n_groups = thread_count() if len(layout) <= _CACHED_COEFFICIENTS else len(self.bases)
        groups = [list(self.bases)[first::n_groups] for first in range(n_groups)]
        parallel_map(sum_lines, groups, worthwhile)
        parallel_map(turn_columns, list(self.bases), worthwhile)
        gram[0] = gram[:, 0] = self._by_component(masses)
        return gram

    def _used(self, slots: Slots) -> Slots:
        if len(self.bases) == len(self.layout.terms):
            return slots
        spans = [slice(0, 1), *(self.layout.slot_spans[at] for at in self.bases)]
        kept = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        return Slots(slots.places[kept], slots.values[kept])

    def sum(self, rows: Located, point: Floats, curved: bool, spread: bool) -> Sums:
        slots = self._used(rows.slots)
        weights = rows.weights
        y = rows.y if self.label is None else rows.y == self.label
        (scores,) = scores_of(slots, self._coefficients(point)[None])
        losses, gradient, curvature = self.family.derivatives(y, scores)
        if self.family.has_dispersion:
            curvature = self.family.information(y, scores)
        weight_squares = float(len(y))
        if weights is not None:
            losses = losses * weights
            gradient = gradient * weights
            curvature = curvature * weights
            weight_squares = float(
                weights @ (weights if rows.copies is None else weights / rows.copies)
            )
        slope = Slope(
            losses.sum(),
            self._by_component(self._sums_by_coefficient(slots, gradient)),
            self._gram(slots, frozen(curvature)) if curved else None,
        )
        residuals = Residuals.of(gradient, curvature, weights, rows.copies)
        squares = gradient**2 if rows.copies is None else gradient**2 / rows.copies
        noises = [self._sums_by_coefficient(slots, each) for each in (squares, curvature) if curved]
        return Sums(
            slope,
            residuals,
            weight_squares,
            TermSupport.of_terms(self.layout, rows) if spread else [],
            np.array(noises),
        )
