"""The terms of an additive model, their coefficients end to end, and each row's place.

    | intercept | column 0 | column 1 | … | parts of dates | pair 0 | pair 1 | … |

A pair's coefficients are a table of its first axis × its second, row by row.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.additive.terms._curves import Curve
from fastml.additive.terms._cycles import Cycle, OnArrays
from fastml.additive.terms._slots import NONE, SlotPlan, Slots, add_scores, fill_slots
from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.linear.fitted._axes import Axis, Key, Levels
from fastml.linear.fitted._formula import (
    Grid,
)
from fastml.runtime._jit import Codes, Counts, Floats, kernel, step
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import lanes_below, load, lowest_bit

_LEAST_WIDTH = np.finfo(float).tiny
MAX_COEFFICIENTS = 6000  # Beside the intercept.
_CHUNK_ROWS = 8192

Pair = tuple[Axis, Axis]


class Positions(NamedTuple):
    cells: Codes  # (axes, rows)
    fractions: Floats  # (axes, rows)


class _Curves(NamedTuple):
    """For each curve: its axis, its place in the block, its cell for NaN, and the start of its run.

    A run has one entry for each knot, and is padded to whole vectors.
    """

    axis: Counts
    place: Counts
    missing_cell: Counts
    starts: Counts
    bounds: Floats  # The largest value of the cell; infinite for the last.
    halves: Floats  # Half the knot, so that no difference overflows.
    slopes: Floats  # One over the distance to the next half; 0 for the last.
    eighths: Floats  # Every eighth bound, by which a search first finds its eight cells.


@step
def _count_below(bounds: Floats, first: int, value: float) -> int:
    """Among eight sorted bounds, of which the last is not below the value."""
    return lowest_bit(~lanes_below(load(bounds, first, 8), value))


@kernel
def _locate(values: Floats, curves: _Curves, cells: Codes, fractions: Floats) -> bool:
    """False if a value is infinite."""
    finite = True
    for first in range(0, len(values), 256):
        for curve, axis in enumerate(curves.axis):
            start = curves.starts[curve]
            place = curves.place[curve]
            missing = curves.missing_cell[curve]
            for row in range(np.uint64(first), np.uint64(min(first + 256, len(values)))):
                value = values[row, place]
                at = start >> 3
                while curves.eighths[np.uint64(at + 7)] < value:
                    at += 8
                at = 8 * (at + _count_below(curves.eighths, at, value))
                at += _count_below(curves.bounds, at, value)
                fraction = (value / 2 - curves.halves[np.uint64(at)]) * curves.slopes[np.uint64(at)]
                fractions[axis, row] = fraction if fraction > 0 else 0.0
                cells[axis, row] = at - start if value == value else missing
                finite &= abs(value) != np.inf
    return finite


def _run(knots: Floats) -> Floats:
    """(3, a multiple of 64): bounds, halves and slopes."""
    run = np.zeros((3, -(-len(knots) // 64) * 64))
    count = len(knots) - 1
    run[0] = np.inf
    run[1, : count + 1] = knots / 2
    run[0, :count] = np.nextafter(knots[1:], -np.inf)
    run[2, :count] = 1 / np.maximum(run[1, 1 : count + 1] - run[1, :count], _LEAST_WIDTH)
    return run


class Locator:
    def __init__(self, axes: Sequence[Axis], schema: Schema) -> None:
        self._schema = schema
        self._n_axes = len(axes)
        self._levels = {at: axis for at, axis in enumerate(axes) if isinstance(axis, Levels)}
        curves = {at: axis for at, axis in enumerate(axes) if isinstance(axis, Curve)}
        runs = [_run(axis.knots) for axis in curves.values()]
        # Positions on cycles are worked out first, and follow the table's own numbers.
        self._cycles = {axis.key: axis for axis in curves.values() if isinstance(axis, Cycle)}
        keys = [*((column, None) for column in schema.number_columns.tolist()), *self._cycles]
        place_of = {key: place for place, key in enumerate(keys)}
        bounds, halves, slopes = np.hstack([np.empty((3, 0)), *runs])
        self._curves = _Curves(
            np.array(list(curves), np.int64),
            np.array([place_of[axis.key] for axis in curves.values()], np.int64),
            np.array([axis.missing_cell for axis in curves.values()], np.int64),
            np.cumsum([0, *(run.shape[1] for run in runs)]),
            bounds,
            halves,
            slopes,
            bounds[7::8].copy(),
        )

    def __call__(self, table: Table) -> Positions:
        """An infinite value is refused."""
        shape = (self._n_axes, len(table))
        block = table.numbers
        positions = Positions(np.empty(shape, np.int32), np.zeros(shape))
        values = as_floats(block.toarray() if sparse.issparse(block) else block)
        if self._cycles:
            table.find_missing()
            own = (
                axis.position(table.column(axis.column), OnArrays())
                for axis in self._cycles.values()
            )
            values = as_floats(np.column_stack([values, *own]))
        if not _locate(values, self._curves, *positions):
            table.find_missing()
        places = {
            column: table.categories[column].positions_in(self._schema.levels[column])
            for column in {axis.column for axis in self._levels.values()}
        }
        for at, axis in self._levels.items():
            cell_of_code = axis.cells[places[axis.column]]
            cell_of_code.take(
                table.categories[axis.column].codes, out=positions.cells[at], mode="clip"
            )
        return positions


@dataclass(frozen=True, eq=False)
class TermLayout:
    schema: Schema
    columns: Sequence[Axis]
    pairs: Sequence[Pair] = ()

    @classmethod
    def of(cls, schema: Schema, terms: Sequence[tuple[Axis, ...]]) -> "TermLayout":
        """Of `terms` that come in this order: those of one axis, and then the pairs."""
        pairs = [(term[0], term[1]) for term in terms if len(term) == 2]
        return cls(schema, [term[0] for term in terms if len(term) == 1], pairs)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))

    @cached_property
    def terms(self) -> list[tuple[Axis, ...]]:
        return [*((axis,) for axis in self.columns), *self.pairs]

    @cached_property
    def spans(self) -> list[slice]:
        """The coefficients of each term."""
        sizes = (math.prod(axis.size for axis in term) for term in self.terms)
        return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=1))]

    def __len__(self) -> int:
        return self.spans[-1].stop if self.spans else 1

    @cached_property
    def _axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for term in self.terms for axis in term))

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._axes, self.schema)

    @cached_property
    def plan(self) -> SlotPlan:
        number = {axis: at for at, axis in enumerate(self._axes)}
        slots = [(0, NONE, NONE, 0, 0, 0, 1)]
        for (*outer, inner), span in zip(self.terms, self.spans):
            count = outer[0].n_slots if outer else 1
            own = number[outer[0]] if outer else NONE, inner.size
            ends = len(slots), len(slots) + count
            slots += [(span.start, number[inner], *own, onward, *ends) for onward in range(count)]
        return SlotPlan(*np.array(slots, np.int64).T.copy())

    @cached_property
    def _places(self) -> dict[Key, int]:
        return {axis.key: at for at, axis in enumerate(self.columns)}

    def place_of(self, axis: Axis) -> int:
        """The term of one axis that a pair's axis is a coarser form of."""
        return self._places[axis.key]

    def locate(self, table: Table) -> Positions:
        return self._locator(table)

    def slots(self, table: Table) -> Slots:
        shape = len(self.plan.start), len(table)
        slots = Slots(np.empty(shape, np.int32), np.empty((*shape, 2)))
        chunks = slices(len(table), _CHUNK_ROWS)
        table = table.recoded(self.schema) if len(chunks) > 1 else table

        def fill(rows: slice) -> None:
            fill_slots(self.plan, *self.locate(table.take(rows)), slots, rows.start)

        parallel_map(fill, chunks)
        return slots

    @cached_property
    def slot_spans(self) -> list[slice]:
        """The slots of each term. The first of all is the intercept's."""
        ends = sorted({*self.plan.term_stop.tolist()})
        return [slice(*pair) for pair in itertools.pairwise(ends)]


def scores_of(slots: Slots, coefficients: Floats) -> Floats:
    """From (outputs, coefficients) to (outputs, rows)."""
    scores = np.zeros((len(coefficients), slots.places.shape[1]))
    for line, own in zip(scores, coefficients):
        add_scores(slots, np.append(own, 0), line)
    return scores


class Grids:
    """Curves, levels and pairs. `coefficients` is outputs × the layout's, less its intercept."""

    def __init__(self, layout: TermLayout, coefficients: Floats) -> None:
        self._layout = layout
        self._coefficients = coefficients

    def cells_a_row(self, table: Table) -> int:
        return len(self._layout.plan.start)

    def scores(self, table: Table) -> Floats:
        return scores_of(self._layout.slots(table).some(np.s_[1:]), self._coefficients).T

    def contribute(self, table: Table, values: Floats) -> None:
        layout = self._layout
        slots = self._layout.slots(table)
        places = [axis.column for axis in layout.columns]
        places += range(values.shape[1] - len(layout.pairs), values.shape[1])
        for place, own in zip(places, layout.slot_spans):
            values[:, place] += scores_of(slots.some(own), self._coefficients).T

    def written_out(self) -> Iterator[Grid]:
        for axes, span in zip(self._layout.terms, self._layout.spans):
            values = self._coefficients[:, span].T
            yield Grid(axes, values.reshape(*(axis.size for axis in axes), -1))
