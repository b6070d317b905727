"""Sums over rows for additive terms. No design matrix is built.

A row has few non-zero coefficients, and they come as neighbours. A *slot* holds two such: the place
of the first, and both values. A column fills one slot in each row, and a pair one or two.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts, Floats, kernel
from fastml.runtime._vectors import load, multiply_add, splat, store

NONE = -1


class Slots(NamedTuple):
    places: Codes  # (slots, rows)
    values: Floats  # (slots, rows, 2)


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
def fill_slots(plan: SlotPlan, cells: Codes, fractions: Floats, slots: Slots) -> None:
    for slot, start in enumerate(plan.start):
        inner = plan.inner[slot]
        outer = plan.outer[slot]
        places = slots.places[slot]
        values = slots.values[slot]
        for row in range(len(places)):
            place, share, fraction = start, 1.0, 0.0
            if inner != NONE:
                cell, fraction = cells[inner, row], fractions[inner, row]
                place, share = place + max(cell, 0), 1.0 * (cell >= 0)
            if outer != NONE:
                cell, across = cells[outer, row], fractions[outer, row]
                onward = plan.onward[slot] * (across > 0)
                place += (max(cell, 0) + onward) * plan.outer_stride[slot]
                share *= (across if plan.onward[slot] else 1 - across) * (cell >= 0)
            places[row] = place
            values[row, 0] = share - share * fraction
            values[row, 1] = share * fraction


@kernel
def add_scores(slots: Slots, coefficients: Floats, scores: Floats) -> None:
    """`coefficients` has one to spare at its end."""
    for slot in range(len(slots.places)):
        places, values = slots.places[slot], slots.values[slot]
        for row in range(len(scores)):
            place = np.uint32(places[row])
            scores[row] += (
                values[row, 0] * coefficients[place]
                + values[row, 1] * coefficients[place + np.uint32(1)]
            )


@kernel
def add_sides(slots: Slots, factors: Floats, sides: Floats) -> None:
    """Add Xᵀ·factors to `sides`, which has one to spare at its end."""
    for slot in range(len(slots.places)):
        places, values = slots.places[slot], slots.values[slot]
        for row in range(len(factors)):
            place = np.uint32(places[row])
            sides[place] += values[row, 0] * factors[row]
            sides[place + np.uint32(1)] += values[row, 1] * factors[row]


class Share(NamedTuple):
    """A thread's slots, and how far right their sums go. Rows right on `skipped` are left out."""

    own: Counts  # (some slots,)
    first: Counts  # (slots,)
    stop: Counts  # (slots,)
    skipped: Counts  # (slots,), a coefficient or NONE.


class Scratch(NamedTuple):
    rows: Codes
    lines: Counts
    factors: Floats  # (rows, 2)


@kernel
def add_products(
    slots: Slots, weights: Floats, share: Share, scratch: Scratch, gram: Floats
) -> None:
    """Add to the lines of `gram` that belong to the own slots. It has a column to spare."""
    rows, lines, factors = scratch
    stride = gram.shape[1]
    for slot in share.own:
        count, between = np.uint64(0), False
        for row, weight in enumerate(weights):
            place = slots.places[slot, row]
            near = slots.values[slot, row, 0]
            far = slots.values[slot, row, 1]
            rows[count], lines[count] = row, place * stride
            factors[count, 0], factors[count, 1] = weight * near, weight * far
            between |= far != 0
            count += np.uint64((far != 0) | ((near != 0) & (place != share.skipped[slot])))
        for other in range(share.first[slot], share.stop[slot]):
            places, values = slots.places[other], slots.values[other]
            for at in range(count):
                own = np.uint32(rows[at])
                cell, pair = lines[at] + places[own], load(values, 2 * own, 2)
                store(gram, cell, multiply_add(splat(factors[at, 0], 2), pair, load(gram, cell, 2)))
                if between and factors[at, 1] != 0:  # Or the next line may be another thread's.
                    cell += stride
                    store(
                        gram,
                        cell,
                        multiply_add(splat(factors[at, 1], 2), pair, load(gram, cell, 2)),
                    )
