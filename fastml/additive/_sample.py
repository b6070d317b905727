"""The second pass: a sample of the rows, on which the terms are chosen.

It depends on the rows' positions, so it is the same in memory, in batches and on a cluster. So are
the knots, the pairs and the model. The few rows with a far value are always in it, at a weight that
makes up for that.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from fastml.data._folds import hashed_folds
from fastml.data._parts import Part, Parts
from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.linear.design._survey import ColumnSurvey
from fastml.linear.families._observations import Observations
from fastml.runtime._jit import Array

_SAMPLED_ROWS = 2**17
_SAMPLED_CELLS = 2**23
_MOST_FAR_ROWS = 64  # Of a column.

Ranges = Mapping[int, tuple[float, float]]  # By column: a mean, and a distance from it.
Observe = Callable[[Part], Observations]


def sampled_share(n_rows: int, n_columns: int) -> int:
    """One row in so many is in the sample."""
    return math.ceil(n_rows / min(_SAMPLED_ROWS, _SAMPLED_CELLS // n_columns))


def _usual_ranges(survey: ColumnSurvey, share: int) -> Ranges:
    """Of the columns that have values beyond. By Chebyshev's inequality, those are few."""
    numbers = survey.numbers
    most = min(_MOST_FAR_ROWS, survey.n_rows / share / len(survey.schema.kinds))
    with np.errstate(all="ignore"):
        reach = np.sqrt(numbers.squares / numbers.observed * survey.n_rows / most)
        widest = np.maximum(numbers.highest - numbers.means, numbers.means - numbers.lowest)
    has_far = (reach > 0) & (widest > reach)
    return {int(at): (numbers.means[at], reach[at]) for at in np.flatnonzero(has_far)}


def _are_far(table: Table, usual: Ranges) -> Array:
    is_far = np.zeros(len(table), bool)
    for column in usual.keys() - table.categories.keys():
        mean, reach = usual[column]
        is_far |= np.abs(table.column(column) - mean) > reach
    return is_far


def _sampled(
    share: int, schema: Schema, observe: Observe, usual: Ranges, part: Part
) -> list[Observations]:
    if share > 1:
        is_drawn = hashed_folds(0, share, len(part.table), part.first_row) == 0
        part = part.take(np.flatnonzero(is_drawn | _are_far(part.table, usual)))
    rows = observe(part)
    table = rows.table.conformed(schema)
    if not len(table):
        return []
    return [rows._replace(table=table.recoded(schema) if share > 1 else table)]


def draw_sample(
    parts: Parts, share: int, schema: Schema, observe: Observe, survey: ColumnSurvey
) -> Observations:
    """Its numbers are dense floats."""
    usual = _usual_ranges(survey, share) if share > 1 else {}
    pieces = parts.reduce(functools.partial(_sampled, share, schema, observe, usual), operator.add)
    if not pieces:
        raise ValueError("the rows with weight are too regular to sample; drop the others first")
    rows = Observations.concatenate(pieces)
    block = rows.table.numbers
    numbers = as_floats(block.toarray() if sparse.issparse(block) else block)
    rows = rows._replace(table=replace(rows.table, numbers=numbers))
    if not usual:
        return rows
    weights = np.where(_are_far(rows.table, usual), 1 / share, 1.0)
    return rows._replace(weights=weights if rows.weights is None else weights * rows.weights)
