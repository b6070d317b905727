"""A fitted linear or additive model, as a sum of terms.

Prediction, `explain` and both exports all read this. Terms of one kind are evaluated together, by a
class that gives their scores, says what each column adds, and writes them out one by one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from fastml.data._schema import Schema
from fastml.data._table import Table, as_floats
from fastml.linear.design._features import Features
from fastml.linear.fitted._axes import Axis, Levels
from fastml.runtime._jit import Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import load, multiply_add, splat, subtract, sum_lanes

_CHUNK_CELLS = 2**18
_FEW_OUTPUTS = 8


@kernel
def _dot_rows(cells: Floats, centre: Floats, weights: Floats, outputs: Floats) -> None:
    """A row's sum runs in one order whatever its batch, which BLAS does not promise."""
    width = cells.shape[1]
    for row in range(len(cells)):
        for output in range(len(weights)):
            lanes = splat(0.0, 8)
            for at in range(0, width - 7, 8):
                shifted = subtract(load(cells, row * width + at, 8), load(centre, at, 8))
                lanes = multiply_add(shifted, load(weights, output * width + at, 8), lanes)
            total = sum_lanes(lanes)
            for at in range(np.uint64(width & -8), np.uint64(width)):
                total += (cells[row, at] - centre[at]) * weights[output, at]
            outputs[row, output] = total


class Line(NamedTuple):
    """Adds `weights * (value - centre)`.

    A missing value counts as `fill`, and adds `for_missing` too.
    """

    column: int
    centre: float
    fill: float
    weights: Floats  # (outputs,)
    for_missing: Floats  # (outputs,)

    def adds_anything(self) -> bool:
        return bool(self.weights.any() or self.for_missing.any())


class Grid(NamedTuple):
    """Adds `values`, read off at a row's place on one or two axes."""

    axes: tuple[Axis, ...]
    values: Floats  # (cells of each axis, …, outputs)

    def adds_anything(self) -> bool:
        return bool(self.values.any())


class TermGroup(Protocol):
    def cells_a_row(self, table: Table) -> int:
        """The memory that evaluating takes, in floats."""

    def scores(self, table: Table) -> Floats:
        """Rows × outputs."""

    def contribute(self, table: Table, values: Floats) -> None:
        """Add to rows × (columns, and then pairs) × outputs."""

    def written_out(self) -> Iterator[Line | Grid]: ...


class Lines:
    """A straight line for each number column. `weights` is outputs × features."""

    def __init__(self, features: Features, weights: Floats) -> None:
        self._features = features
        self._centre = frozen(features.centre)
        self._weights = frozen(weights.take(features.of_numbers, axis=1))
        self._of_features = weights

    def cells_a_row(self, table: Table) -> int:
        block = table.numbers
        return block.nnz // max(1, len(table)) if sparse.issparse(block) else block.shape[1]

    def _with_flags(self, table: Table, outputs: Floats) -> Floats:
        rows, features = self._features.of_missing(table)
        for line, weights in zip(outputs.T, self._of_features) if len(rows) else ():
            line += np.bincount(rows, weights[features], len(line))
        return outputs

    def scores(self, table: Table) -> Floats:
        weights = self._weights
        centre = self._centre
        if sparse.issparse(table.numbers):
            outputs = self._features.filled(table) @ weights.T - weights @ centre
        elif len(weights) > _FEW_OUTPUTS:
            outputs = (self._features.filled(table) - centre) @ weights.T
        else:
            outputs = np.empty((len(table), len(weights)))
            _dot_rows(as_floats(table.numbers), centre, weights, outputs)
            if np.isfinite(outputs).all():
                return outputs
            _dot_rows(self._features.filled(table), centre, weights, outputs)
        return self._with_flags(table, outputs)

    def contribute(self, table: Table, values: Floats) -> None:
        cells = self._features.filled(table)
        cells = (cells.toarray() if sparse.issparse(cells) else cells) - self._centre
        values[:, self._features.schema.number_columns] += cells[:, :, None] * self._weights.T
        rows, features = self._features.of_missing(table)
        columns = np.searchsorted(self._features.starts, features) - 1
        values[rows, columns] += self._of_features.T[features]

    def written_out(self) -> Iterator[Line]:
        features = self._features
        for_missing = np.zeros(self._weights.T.shape)
        for_missing[features.flagged] = self._of_features.T[features.of_flags]
        columns = features.schema.number_columns.tolist()
        return map(Line, columns, self._centre, features.fills, self._weights.T, for_missing)


class Lookups:
    """A weight for each level of each category. `weights` is outputs × features."""

    def __init__(self, features: Features, weights: Floats) -> None:
        self._features = features
        # Features × outputs, and a last line of zeros for the feature -1.
        self._weights = np.ascontiguousarray(np.vstack([weights.T, np.zeros(len(weights))]))

    def cells_a_row(self, table: Table) -> int:
        return 0

    def scores(self, table: Table) -> Floats:
        first, *others = self._features.of_levels(table)
        outputs = self._weights.take(first, axis=0)
        for features in others:
            outputs += self._weights.take(features, axis=0)
        return outputs

    def contribute(self, table: Table, values: Floats) -> None:
        for column, features in zip(table.categories, self._features.of_levels(table)):
            values[:, column] += self._weights.take(features, axis=0)

    def written_out(self) -> Iterator[Grid]:
        starts = self._features.starts
        for column, levels in self._features.schema.levels.items():
            axis = Levels(column, len(levels), np.append(np.arange(len(levels)), -1))
            yield Grid((axis,), self._weights[starts[column] : starts[column + 1]])


@dataclass(frozen=True, eq=False)
class Formula:
    """`height` is the score of a row to which no term adds anything."""

    schema: Schema
    height: Floats  # (outputs,)
    groups: Sequence[TermGroup]
    pairs: Sequence[tuple[Axis, ...]] = ()

    def chunks(self, table: Table) -> list[slice]:
        width = len(self.height) + sum(group.cells_a_row(table) for group in self.groups)
        return slices(len(table), _CHUNK_CELLS // max(1, width))

    def scores_of_chunk(self, table: Table) -> Floats:
        first, *others = self.groups
        outputs = first.scores(table)
        for group in others:
            outputs += group.scores(table)
        outputs += self.height
        return outputs

    def scores(self, table: Table) -> Floats:
        """Rows × outputs."""
        table = table.conformed(self.schema)
        if len(chunks := self.chunks(table)) == 1:
            return self.scores_of_chunk(table)
        table = table.recoded(self.schema)
        outputs = np.empty((len(table), len(self.height)))

        def fill(rows: slice) -> None:
            outputs[rows] = self.scores_of_chunk(table.take(rows))

        parallel_map(fill, chunks, worthwhile=len(self.height) <= _FEW_OUTPUTS)
        return outputs

    def contribute(self, table: Table, values: Floats) -> None:
        """Add what each column and each pair gives a row: rows × those × outputs."""
        table = table.conformed(self.schema).recoded(self.schema)

        def fill(rows: slice) -> None:
            for group in self.groups:
                group.contribute(table.take(rows), values[rows])

        parallel_map(
            fill, slices(len(table), _CHUNK_CELLS // values[:1].size) if len(table) else []
        )

    @cached_property
    def _written_out(self) -> list[Line | Grid]:
        """Without the terms that add nothing, so that a sparse model reads short."""
        return [
            term for group in self.groups for term in group.written_out() if term.adds_anything()
        ]

    @property
    def lines(self) -> list[Line]:
        return [term for term in self._written_out if isinstance(term, Line)]

    @property
    def grids(self) -> list[Grid]:
        return [term for term in self._written_out if isinstance(term, Grid)]
