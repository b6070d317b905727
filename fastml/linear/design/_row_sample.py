"""A bounded copy of the training rows, from which robust standard errors are measured later.

A small table is kept whole. Of a large one an even sample is kept. That would miss the few rows on
which some errors rest, so a rare level, a far value or a heavy weight raises a row's chance. Each
row then stands for one over its chance.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.base._metrics import ratio
from fastml.data._inputs import NumberBlock
from fastml.data._schema import LevelWeights
from fastml.data._table import Table, as_floats, take_rows
from fastml.linear.families._observations import Observations
from fastml.runtime._jit import Array, Counts, Floats, frozen, kernel
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import add, load, multiply, splat, subtract, sum_lanes, where_less

ROWS_A_FEATURE = 32  # What the sample is to hold of a rare level, or of a column's far values.
_WHOLE_CELLS = 2**20
_WHOLE_ROWS = 2**16
_SAMPLED_CELLS = 2**18
_SAMPLED_ROWS = (2048, 8192)
_LEAST_ROWS = 256
_RUN = 4  # Neighbouring rows are drawn together, since they share a column's cache line.
_GOLDEN = (5**0.5 - 1) / 2
_HEAVY_KURTOSIS = 12
_HEAVY_WEIGHT = 4
_CHUNK_CELLS = 2**18


class RowSample(NamedTuple):
    rows: Observations
    stands_for: Floats  # (rows,)

    @classmethod
    def concatenate(cls, pieces: Sequence["RowSample"]) -> "RowSample":
        rows, stands_for = zip(*pieces)
        return cls(Observations.concatenate(rows), np.concatenate(stands_for))


class Budget(NamedTuple):
    """A table of up to `whole` rows is kept. Of a larger one, `even` rows are drawn evenly."""

    whole: int
    even: float

    @classmethod
    def of(cls, table: Table, times: int = 1) -> "Budget":
        block = table.numbers
        n_numbers = block.nnz // max(1, len(table)) if sparse.issparse(block) else block.shape[1]
        width = 1 + n_numbers + len(table.categories)
        even = min(max(_SAMPLED_CELLS // width, _SAMPLED_ROWS[0]), _SAMPLED_ROWS[1])
        return cls(times * max(even, min(_WHOLE_CELLS // width, _WHOLE_ROWS)), times * even)

    def after(self, n_earlier: int, n_rows: int) -> "Budget":
        """The share of a batch that follows so many rows."""
        even = self.even * n_rows / max(1, n_earlier + n_rows)
        return Budget(self.whole - n_earlier, max(even, _LEAST_ROWS))


class Squares(NamedTuple):
    """Of some columns: a middle value, and the weighted squares about it. Both are (columns,)."""

    centre: Floats
    sums: Floats


class Population(NamedTuple):
    """What is known of all rows that a sample is to stand for."""

    n_rows: int
    total: float
    numbers: Squares
    targets: Squares
    # Of those that get a weight. A number column's missing value is the level None.
    levels: LevelWeights


@kernel
def _add_powers(cells: Floats, weights: Floats, centre: Floats, sums: Floats) -> None:
    """`sums` has a line for the weighted squares about the centre, and one for their squares."""
    for row in range(len(cells)):
        weight = weights[row]
        values = cells[row]
        squares = sums[0]
        fourths = sums[1]
        for at in range(len(values)):
            distance = values[at] - centre[at] if values[at] == values[at] else 0.0
            squares[at] += weight * distance * distance
            fourths[at] += weight * distance * distance * distance * distance


@kernel
def _weigh_squares(cells: Floats, centre: Floats, factors: Floats, totals: Floats) -> None:
    """Each row's squares about the centre, times their factors. A missing value adds nothing."""
    width = cells.shape[1]
    zeros = splat(0.0, 8)
    for row in range(len(cells)):
        lanes = zeros
        for at in range(0, width - 7, 8):
            distances = subtract(load(cells, row * width + at, 8), load(centre, at, 8))
            squares = multiply(multiply(distances, distances), load(factors, at, 8))
            lanes = add(lanes, where_less(zeros, squares, squares, zeros))
        total = sum_lanes(lanes)
        for at in range(width & -8, width):
            distance = cells[row, at] - centre[at]
            total += distance * distance * factors[at] if distance == distance else 0.0
        totals[row] = total


def _uneven_columns(cells: Any, weights: Floats, known: Squares, total: float) -> Array:
    """Those whose squares rest on so few rows that these evenly drawn `cells` misjudge them."""
    sums = np.zeros((2, len(known.centre)))
    _add_powers(as_floats(cells), weights, frozen(known.centre), sums)
    squares, fourths = sums
    with np.errstate(all="ignore"):
        is_heavy = fourths > _HEAVY_KURTOSIS * squares**2
    return (is_heavy | (squares < 0.6 * known.sums / total)) & (known.sums > 0)


def _shares_of_squares(block: NumberBlock, known: Squares, counted: Array) -> Floats:
    """For each row at a weight of 1, the sum of its shares of the `counted` columns' squares."""
    centre = frozen(known.centre)
    factors = frozen(ratio(counted, known.sums))
    shares = np.empty(block.shape[0])

    def fill(rows: slice) -> None:
        _weigh_squares(as_floats(take_rows(block, rows)), centre, factors, shares[rows])

    parallel_map(fill, slices(len(shares), _CHUNK_CELLS // len(counted)))
    return shares


def _shares_of_sparse_squares(block: NumberBlock, known: Squares) -> Floats:
    """Of the columns that are mostly 0."""
    squares = np.fmax(np.square(block.data), 0)
    factors = ratio(known.centre == 0, known.sums)
    return sparse.csr_array((squares, block.indices, block.indptr), block.shape) @ factors


def _needs_of_levels(table: Table, population: Population, rare: float) -> Iterator[Floats]:
    """For each column with a level that weighs less than `rare`, one over each row's level's."""
    for column, seen in population.levels.items():
        if min(seen.values(), default=rare) >= rare:
            continue
        if column in table.categories:
            codes, levels = table.categories[column]
            yield np.array([1 / seen.get(level, np.inf) for level in levels]).take(codes)
        else:
            yield np.isnan(table.column(column)) / seen.get(None, np.inf)


def _needs(
    rows: Observations, targets: Floats, drawn: Observations, population: Population, even: float
) -> Iterator[Floats | float]:
    """The chances, for each unit of a row's weight, that an even sample would fall short of.

    `drawn` is such a sample, with its targets as y.
    """
    block = rows.table.numbers
    total = population.total
    n_drawn = len(drawn.y)
    if drawn.weights is None:
        weights = frozen(np.full(n_drawn, 1 / n_drawn))
    else:
        weights = frozen(drawn.weights / drawn.weights.sum())
    if rows.weights is not None and rows.weights.max() > _HEAVY_WEIGHT * total / population.n_rows:
        yield even / total
    if (uneven := _uneven_columns(drawn.y, weights, population.targets, total)).any():
        yield even / uneven.sum() * _shares_of_squares(targets, population.targets, uneven)
    if sparse.issparse(block):
        quota = max(ROWS_A_FEATURE, even / max(1, block.shape[1]))
        yield quota * _shares_of_sparse_squares(block, population.numbers)
    elif (uneven := _uneven_columns(drawn.table.numbers, weights, population.numbers, total)).any():
        quota = max(ROWS_A_FEATURE, even / uneven.sum())
        yield quota * _shares_of_squares(block, population.numbers, uneven)
    for need in _needs_of_levels(rows.table, population, ROWS_A_FEATURE / 2 * total / even):
        yield ROWS_A_FEATURE * need


def _evenly(n_rows: int, count: float) -> Counts:
    """About so many rows: a short run from each of some equal stretches, at a place that varies."""
    n_runs = math.ceil(count / _RUN)
    if (stretch := n_rows / n_runs) < 2 * _RUN:
        return np.arange(n_rows)
    runs = np.arange(n_runs)
    starts = runs * stretch + runs * runs * _GOLDEN % 1 * (stretch - _RUN)
    return (starts.astype(np.int64)[:, None] + np.arange(_RUN)).ravel()


def _with_few_levels(rows: Observations, levels: LevelWeights) -> Observations:
    """A row's level is kept only if it may get a weight."""
    if not rows.table.categories:
        return rows
    categories = {
        column: category.within([*levels.get(column, ())])
        for column, category in rows.table.categories.items()
    }
    return rows._replace(table=replace(rows.table, categories=categories))


def keep_rows(rows: Observations, levels: LevelWeights) -> RowSample:
    """A copy of all. `levels` are those that may get a weight."""
    every = np.arange(len(rows.table))
    return RowSample(_with_few_levels(rows.take(every), levels), np.ones(len(every)))


def draw_rows(
    rows: Observations,
    targets: Floats,
    population: Population,
    even: float,
    stands_for: Floats | None = None,
) -> RowSample:
    """Of some of the population, or of a sample of it whose rows each stand for so many.

    `targets` is (rows, targets), and is far from its centre where a row's y is surprising.
    """
    n_rows = len(rows.table)
    share = min(1.0, even / population.n_rows)
    chosen = _evenly(n_rows, share * n_rows if stands_for is None else even)
    drawn = rows.take(chosen)
    needs = list(_needs(rows, targets, drawn._replace(y=targets[chosen]), population, even))
    if stands_for is None and not needs:
        each = np.full(len(chosen), n_rows / len(chosen))
        return RowSample(_with_few_levels(drawn, population.levels), each)
    chances = np.zeros(n_rows)
    for need in needs:
        chances += need
    if rows.weights is not None:
        chances *= rows.weights
    np.maximum(chances, share, out=chances)
    if stands_for is not None:
        chances *= stands_for
    chosen = np.flatnonzero(np.random.default_rng(n_rows).random(n_rows, np.float32) < chances)
    each = (1 if stands_for is None else stands_for[chosen]) / chances[chosen].clip(max=1)
    return RowSample(_with_few_levels(rows.take(chosen), population.levels), each)
