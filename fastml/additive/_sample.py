"""The second pass: a sample of the rows, on which the terms are chosen.

It depends on the rows' positions alone, so it is the same in memory, in batches and on a cluster.
So are the knots, the pairs and the model.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fastml.data._folds import hashed_folds
from fastml.data._parts import Part, Parts
from fastml.data._schema import Schema
from fastml.data._table import as_floats
from fastml.linear.families._observations import Observations

_SAMPLED_ROWS = 2**17
_SAMPLED_CELLS = 2**23

Observe = Callable[[Part], Observations]


def sampled_share(n_rows: int, n_columns: int) -> int:
    """One row in so many is in the sample."""
    return math.ceil(n_rows / min(_SAMPLED_ROWS, _SAMPLED_CELLS // n_columns))


def _sampled(share: int, schema: Schema, observe: Observe, part: Part) -> list[Observations]:
    if share > 1:
        part = part.take(
            np.flatnonzero(hashed_folds(0, share, len(part.table), part.first_row) == 0)
        )
    rows = observe(part)
    table = rows.table.conformed(schema)
    return (
        [rows._replace(table=table.recoded(schema) if share > 1 else table)] if len(table) else []
    )


def draw_sample(parts: Parts, share: int, schema: Schema, observe: Observe) -> Observations:
    """Its numbers are dense floats."""
    pieces = parts.reduce(functools.partial(_sampled, share, schema, observe), operator.add)
    if not pieces:
        raise ValueError("the rows with weight are too regular to sample; drop the others first")
    rows = Observations.concatenate(pieces)
    block = rows.table.numbers
    numbers = as_floats(block.toarray() if sparse.issparse(block) else block)
    return rows._replace(table=replace(rows.table, numbers=numbers))
