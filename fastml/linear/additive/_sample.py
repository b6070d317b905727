"""The first two passes: what the columns hold, and then a sample of the rows to learn from.

The sample depends on the rows' positions alone, so it is the same in memory, in batches and on a
cluster. So are the knots, the pairs and the model.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml.data._class_weights import class_totals
from fastml.data._folds import hashed_folds
from fastml.data._parts import Part, Parts
from fastml.data._schema import LevelWeights, Schema, merge_level_weights
from fastml.data._targets import Labels, are_whole, merge_class_totals
from fastml.runtime._jit import Array, Floats

_SAMPLED_ROWS = 2**17
_SAMPLED_CELLS = 2**23


class Survey(NamedTuple):
    """Of the rows that have weight. A regression has one class."""

    schema: Schema
    n_rows: int
    whole: bool
    classes: Array
    totals: Floats
    levels: LevelWeights
    gaps: Floats  # (columns,), whether each has any. An empty column may yet become a category.

    @classmethod
    def of(cls, part: Part) -> "Survey":
        table, y, weights, _ = part.without_weightless()
        if isinstance(y, Labels):
            classes, totals = class_totals(part)
        else:
            classes = np.zeros(1)
            totals = np.array([len(y) if weights is None else weights.sum()], float)
        gaps = np.zeros(len(table.schema.kinds), bool)
        gaps[table.schema.number_columns] = table.find_gaps()
        levels = table.level_weights(weights)
        return cls(table.schema, len(table), are_whole(weights), classes, totals, levels, gaps)

    def merge(self, other: "Survey") -> "Survey":
        schema, gaps = self.schema.merge(other.schema), self.gaps | other.gaps
        levels = merge_level_weights(self.levels, other.levels)
        for column in filter(gaps.__getitem__, schema.category_columns):
            levels[column].setdefault(None, 1.0)
        classes = merge_class_totals(*((each.classes, each.totals) for each in (self, other)))
        return Survey(
            schema, self.n_rows + other.n_rows, self.whole and other.whole, *classes, levels, gaps
        )

    @property
    def weight_unit(self) -> float:
        """What counts as one row. Whole weights count rows; others only compare them."""
        return 1.0 if self.whole else float(self.totals.sum()) / self.n_rows

    @property
    def sampled_share(self) -> int:
        """One row in so many is in the sample."""
        return math.ceil(self.n_rows / min(_SAMPLED_ROWS, _SAMPLED_CELLS // len(self.schema.kinds)))


def _sampled(share: int, schema: Schema, prepare: Callable[[Part], Part], part: Part) -> list[Part]:
    rows = np.flatnonzero(hashed_folds(0, share, len(part.table), part.first_row) == 0)
    part = prepare(part.take(rows))
    table = part.table.conformed(schema).recoded(schema)
    return [part._replace(table=table)] * bool(len(table))


def draw_sample(parts: Parts, share: int, schema: Schema, prepare: Callable[[Part], Any]) -> Part:
    pieces = parts.reduce(functools.partial(_sampled, share, schema, prepare), operator.add)
    if not pieces:
        raise ValueError("the rows with weight are too regular to sample; drop the others first")
    return Part.concatenate(pieces)
