"""The terms of an additive model and their coefficients, end to end.

    | intercept | column 0 | column 1 | … | parts of dates | pair 0 | pair 1 | … |

A pair's coefficients are a table of its first axis × its second, row by row.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.additive.terms._locating import Locator, Positions
from fastml.additive.terms._slots import NONE, SlotPlan, Slots, add_scores, fill_slots
from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.linear.fitted._axes import Axis, Key
from fastml.linear.fitted._formula import (
    Grid,
)
from fastml.runtime._jit import Floats
from fastml.runtime._threads import parallel_map, slices

MAX_COEFFICIENTS = 6000  # Beside the intercept.
_CHUNK_ROWS = 8192

Pair = tuple[Axis, Axis]


@dataclass(frozen=True, eq=False)
class Layout:
    schema: Schema
    columns: Sequence[Axis]
    pairs: Sequence[Pair] = ()

    @classmethod
    def of(cls, schema: Schema, terms: Sequence[tuple[Axis, ...]]) -> "Layout":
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

    def __init__(self, layout: Layout, coefficients: Floats) -> None:
        self._layout, self._coefficients = layout, coefficients

    def cells_a_row(self, table: Table) -> int:
        return len(self._layout.plan.start)

    def scores(self, table: Table) -> Floats:
        return scores_of(self._layout.slots(table).some(np.s_[1:]), self._coefficients).T

    def contribute(self, table: Table, values: Floats) -> None:
        layout, slots = self._layout, self._layout.slots(table)
        places = [axis.column for axis in layout.columns]
        places += range(values.shape[1] - len(layout.pairs), values.shape[1])
        for place, own in zip(places, layout.slot_spans):
            values[:, place] += scores_of(slots.some(own), self._coefficients).T

    def written_out(self) -> Iterator[Grid]:
        for axes, span in zip(self._layout.terms, self._layout.spans):
            values = self._coefficients[:, span].T
            yield Grid(axes, values.reshape(*(axis.size for axis in axes), -1))
