"""The terms of an additive model and their coefficients, end to end.

    | intercept | column 0 | column 1 | … | pair 0 | pair 1 | … |

A pair's coefficients are a table of its first axis × its second, row by row.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastml.data._schema import Schema
from fastml.data._table import Table
from fastml.linear.design._slots import NONE, SlotPlan, Slots, add_scores, fill_slots
from fastml.linear.terms._axes import Axis, Locator, Positions
from fastml.runtime._jit import Floats
from fastml.runtime._threads import parallel_map, slices

MAX_COEFFICIENTS = 6000  # Beside the intercept.
_CHUNK_ROWS = 8192
_CHUNK_SLOTS = 2**20

Pair = tuple[Axis, Axis]


@dataclass(frozen=True, eq=False)
class Layout:
    schema: Schema
    columns: Sequence[Axis]
    pairs: Sequence[Pair] = ()

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))

    @cached_property
    def terms(self) -> list[tuple[Axis, ...]]:
        return [*((axis,) for axis in self.columns), *self.pairs]

    @cached_property
    def spans(self) -> list[slice]:
        """The coefficients of each term."""
        sizes = (int(np.prod([axis.size for axis in term])) for term in self.terms)
        return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=1))]

    def __len__(self) -> int:
        return self.spans[-1].stop

    @cached_property
    def _axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for term in self.terms for axis in term))

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._axes, self.schema.number_columns)

    @cached_property
    def plan(self) -> SlotPlan:
        number = {axis: at for at, axis in enumerate(self._axes)}
        slots = [(0, NONE, NONE, 0, 0, 0, 1)]
        for (*outer, inner), span in zip(self.terms, self.spans):
            count = 2 if outer and outer[0].cells is None else 1
            own = number[outer[0]] if outer else NONE, inner.size
            ends = len(slots), len(slots) + count
            slots += [(span.start, number[inner], *own, onward, *ends) for onward in range(count)]
        return SlotPlan(*np.array(slots, np.int64).T.copy())

    def chunks(self, n_rows: int) -> list[slice]:
        return slices(n_rows, min(_CHUNK_ROWS, _CHUNK_SLOTS // len(self.plan.start)))

    def locate(self, table: Table) -> Positions:
        levels = {
            column: cells.positions_in(self.schema.levels[column]).take(cells.codes)
            for column, cells in table.categories.items()
        }
        return self._locator(table, levels)

    def slots(self, table: Table) -> Slots:
        """Of a chunk of rows."""
        shape = len(self.plan.start), len(table)
        slots = Slots(np.empty(shape, np.int32), np.empty((*shape, 2)))
        fill_slots(self.plan, *self.locate(table), slots)
        return slots

    def evaluate(self, coefficients: Floats, table: Table) -> Floats:
        """From (outputs, coefficients) to (rows, outputs)."""
        table, outputs = table.conformed(self.schema), np.empty((len(table), len(coefficients)))
        table = table.recoded(self.schema) if len(chunks := self.chunks(len(table))) > 1 else table

        def fill(rows: slice) -> None:
            outputs[rows] = scores_of(self.slots(table.take(rows)), coefficients).T

        parallel_map(fill, chunks)
        return outputs


def scores_of(slots: Slots, coefficients: Floats) -> Floats:
    """From (outputs, coefficients) to (outputs, rows)."""
    scores = np.zeros((len(coefficients), slots.places.shape[1]))
    for line, own in zip(scores, coefficients):
        add_scores(slots, np.append(own, 0), line)
    return scores
