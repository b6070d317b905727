"""Sums over rows for additive terms. No design matrix is built.

A row has few non-zero coefficients, and they come as neighbours. A *slot* holds two such: the place
of the first, and both values. A column fills one slot in each row, and a pair one or two.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts, Floats, frozen, kernel, step
from fastml.runtime._vectors import load, multiply_add, splat, store

NONE = -1
_BAND = 8192  # Rows. Their list stays in the cache while every other slot streams past.


class Slots(NamedTuple):
    places: Codes  # (slots, rows)
    values: Floats  # (slots, rows, 2)

    def some(self, slots: slice) -> "Slots":
        return Slots(self.places[slots], self.values[slots])


class SlotPlan(NamedTuple):
    """Each is (slots,). A slot runs along `inner`, at the `outer` axis's cell or `onward` of it."""

    start: Counts
    inner: Counts
    outer: Counts
    outer_stride: Counts
    onward: Counts
    term_first: Counts  # The first slot of the same term, and the one past its last.
    term_stop: Counts


@kernel
def fill_slots(plan: SlotPlan, cells: Codes, fractions: Floats, slots: Slots, first: int) -> None:
    """For the rows from `first` on."""
    for slot, start in enumerate(plan.start):
        inner = plan.inner[slot]
        outer = plan.outer[slot]
        places = slots.places[slot, first:]
        values = slots.values[slot, first:]
        for row in range(cells.shape[1]):
            place = start
            share = 1.0
            fraction = 0.0
            if inner != NONE:
                cell = cells[inner, row]
                fraction = fractions[inner, row]
                place = place + max(cell, 0)
                share = 1.0 * (cell >= 0)
            if outer != NONE:
                cell = cells[outer, row]
                across = fractions[outer, row]
                onward = plan.onward[slot] * (across > 0)
                place += (max(cell, 0) + onward) * plan.outer_stride[slot]
                share *= (across if plan.onward[slot] else 1 - across) * (cell >= 0)
            places[row] = place
            values[row, 0] = share - share * fraction
            values[row, 1] = share * fraction


@kernel
def add_scores(slots: Slots, coefficients: Floats, scores: Floats) -> None:
    """`coefficients` has one to spare at its end. No rounding makes a flat stretch wobble."""
    for slot in range(len(slots.places)):
        places, values = slots.places[slot], slots.values[slot]
        for row in range(len(scores)):
            place = np.uint32(places[row])
            near = coefficients[place]
            rise = coefficients[place + np.uint32(1)] - coefficients[place]
            scores[row] += (values[row, 0] + values[row, 1]) * near + values[row, 1] * rise


@kernel
def add_sides(slots: Slots, factors: Floats, sides: Floats) -> None:
    """Add Xᵀ·factors to `sides`, which has one to spare at its end."""
    for slot in range(len(slots.places)):
        places, values = slots.places[slot], slots.values[slot]
        for row in range(len(factors)):
            cell = np.int64(places[row])
            factor = splat(factors[row], 2)
            store(sides, cell, multiply_add(factor, load(values, 2 * row, 2), load(sides, cell, 2)))


@step
def add_residual_sides(slots: Slots, model: tuple[Floats, Floats, Floats], sides: Floats) -> float:
    """Add Xᵀ·r to `sides`, and return Σ r, for the residuals r of a quadratic `model`.

    The model is the rows' gradient and curvature, and how far their scores have moved since.
    """
    gradient, curvature, moves = model
    total = 0.0
    for slot in range(len(slots.places)):
        places = slots.places[slot]
        values = slots.values[slot]
        total = 0.0
        for row in range(len(moves)):
            residual = -gradient[row] - curvature[row] * moves[row]
            cell = np.int64(places[row])
            store(
                sides,
                cell,
                multiply_add(splat(residual, 2), load(values, 2 * row, 2), load(sides, cell, 2)),
            )
            total += residual
    return total


class Strip(NamedTuple):
    """One term's lines of a Gram matrix. Its first line and column are those of `start`.

    Rows that lie right on the coefficient `skipped` are left out. A line and a column are spare.
    """

    lines: Floats
    start: int
    skipped: int


class SlotScratch(NamedTuple):
    rows: Codes
    offsets: Counts
    factors: Floats  # (rows, 2)

    @classmethod
    def blank(cls) -> "SlotScratch":
        size = _BAND + 1
        return cls(np.empty(size, np.int32), np.empty(size, np.int64), np.empty((size, 2)))


@step
def _add_band(
    others: Slots, scratch: SlotScratch, count: int, between: bool, lines: Floats
) -> None:
    rows, offsets, factors = scratch
    stride = lines.shape[1]
    for other in range(len(others.places)):
        places = others.places[other]
        values = others.values[other]
        for at in range(np.uint64(count)):
            row = np.uint32(rows[at])
            cell = offsets[at] + places[row]
            pair = load(values, 2 * row, 2)
            store(lines, cell, multiply_add(splat(factors[at, 0], 2), pair, load(lines, cell, 2)))
            if between:
                cell += stride
                store(
                    lines, cell, multiply_add(splat(factors[at, 1], 2), pair, load(lines, cell, 2))
                )


@kernel
def add_products(
    own: Slots,
    others: Slots,
    weights: Floats,
    run: tuple[int, int],
    scratch: SlotScratch,
    strip: Strip,
) -> None:
    """Add the weighted products of a term's slots with `others`, over a `run` of rows."""
    rows, offsets, factors = scratch
    stride = strip.lines.shape[1]
    for first in range(run[0], run[1], _BAND):
        for slot in range(len(own.places)):
            count = np.uint64(0)
            between = False
            for row in range(first, min(first + _BAND, run[1])):
                place = own.places[slot, row]
                near = own.values[slot, row, 0]
                far = own.values[slot, row, 1]
                rows[count] = row
                offsets[count] = (place - strip.start) * stride - strip.start
                factors[count, 0] = weights[row] * near
                factors[count, 1] = weights[row] * far
                between |= far != 0
                count += np.uint64((far != 0) | ((near != 0) & (place != strip.skipped)))
            _add_band(others, scratch, count, between, strip.lines)


def term_gram(slots: Slots, weights: Floats, size: int) -> Floats:
    """XᵀWX of one term of this size, whose places count from 0."""
    lines = np.zeros((size + 1, size + 1))
    add_products(
        slots, slots, frozen(weights), (0, len(weights)), SlotScratch.blank(), Strip(lines, 0, NONE)
    )
    return lines[:size, :size]


def term_sums(slots: Slots, factors: Floats, size: int) -> Floats:
    """Xᵀ·factors of such a term."""
    add_sides(slots, frozen(factors), sides := np.zeros(size + 1))
    return sides[:size]
