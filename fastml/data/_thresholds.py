"""Choose where to cut numeric columns.

A column with few values is cut between all of them. Any other is cut at equal steps of a measure
that is half its rows and half its distinct values: quantiles of the rows alone are wasted on a
spike, such as a column that is mostly zero.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._bits import BitMatrix
from fastml.data._sorting import sort_lines
from fastml.runtime._jit import Array, Counts, Floats, kernel
from fastml.runtime._threads import parallel_map, slices

_OFF_CENTRE = 0.1037  # Of a gap. Not a round number, so that no short decimal lies on the limit.
_ALL_ONE = np.empty(0)
_CHUNK_CELLS = 2**17


class Tally(NamedTuple):
    """The sorted values of several columns; column j has entries `starts[j]:starts[j + 1]`.

    Each entry stands for `weights` rows and `distinct` values, which end at its own.
    """

    starts: Counts
    values: Floats
    weights: Floats
    distinct: Floats

    def columns(self) -> Counts:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Cuts(NamedTuple):
    """Each column's number of thresholds and whether it is 0/1, and all thresholds in a row."""

    counts: Counts
    binary: Array
    thresholds: Floats


@kernel
def _collapse(entries: Tally, tally: Tally) -> int:
    """Join equal neighbours, and drop NaN and weightless entries. Empty arrays stand for ones."""
    size = 0
    for column in range(len(entries.starts) - 1):
        tally.starts[column] = size
        previous = np.nan
        for entry in range(entries.starts[column], entries.starts[column + 1]):
            value = entries.values[entry]
            weight = entries.weights[entry] if len(entries.weights) else 1.0
            distinct = entries.distinct[entry] if len(entries.distinct) else 1.0
            if value == previous:
                tally.weights[size - 1] += weight
                tally.distinct[size - 1] = max(distinct, tally.distinct[size - 1])
            elif value == value and weight > 0:
                tally.values[size] = previous = value
                tally.weights[size], tally.distinct[size] = weight, distinct
                size += 1
    tally.starts[-1] = size
    return size


@kernel
def _mark_cuts(tally: Tally, limit: int, cut_after: Array) -> None:
    for column in range(len(tally.starts) - 1):
        first, last = tally.starts[column], tally.starts[column + 1] - 1
        if last - first <= limit:
            for entry in range(first, last):
                cut_after[entry] = True
            continue
        weight = distinct = 0.0
        for entry in range(first, last + 1):
            weight += tally.weights[entry]
            distinct += tally.distinct[entry]
        per_weight, per_value = (limit + 1) / (2 * weight), (limit + 1) / (2 * distinct)
        passed, target = 0.0, 1
        for entry in range(first, last + 1):
            share = tally.weights[entry] * per_weight + tally.distinct[entry] * per_value
            while target <= limit and target < passed + share:
                nearest = entry - 1 if target < passed + share / 2 - 1e-9 else entry
                cut_after[min(max(nearest, first), last - 1)] = True
                target += 1
            passed += share


def _collapsed(entries: Tally) -> Tally:
    tally = Tally(np.empty_like(entries.starts), *np.empty((3, len(entries.values))))
    size = _collapse(entries, tally)
    return Tally(tally.starts, *(array[:size] for array in tally[1:]))


def tally_entries(
    n_columns: int, columns: Array, values: Floats, weights: Floats, distinct: Floats = _ALL_ONE
) -> Tally:
    """Tally entries that come in any order."""
    order = np.lexsort((values, columns))
    starts = np.searchsorted(columns[order], np.arange(n_columns + 1))
    distinct = distinct[order] if len(distinct) else distinct
    return _collapsed(Tally(starts, values[order], weights[order], distinct))


def _tally_sparse(block: Any, weights: Floats | None) -> Tally:
    n_rows, n_columns = block.shape
    cells = block.tocoo()
    stored = np.ones(cells.nnz) if weights is None else weights[cells.row]
    total = n_rows if weights is None else weights.sum()
    zeros = np.maximum(total - np.bincount(cells.col, stored, n_columns), np.finfo(float).tiny)
    zeros[np.bincount(cells.col, minlength=n_columns) == n_rows] = 0
    return tally_entries(
        n_columns,
        np.concatenate([cells.col, np.arange(n_columns)]),
        np.concatenate([cells.data, np.zeros(n_columns)]),
        np.concatenate([stored, zeros]),
    )


def tally_block(block: Any, weights: Floats | None) -> Tally:
    if sparse.issparse(block):
        return _tally_sparse(block, weights)
    columns = np.array(block.T, np.float64, order="C")
    starts = np.arange(len(columns) + 1) * len(block)
    if weights is None:
        sort_lines(columns)
        return _collapsed(Tally(starts, columns.ravel(), _ALL_ONE, _ALL_ONE))
    order = columns.argsort()
    values = np.take_along_axis(columns, order, axis=1)
    return _collapsed(Tally(starts, values.ravel(), weights[order.ravel()], _ALL_ONE))


def _cut_positions(tally: Tally, limit: int) -> Counts:
    cut_after = np.zeros(len(tally.values), bool)
    _mark_cuts(tally, limit, cut_after)
    return np.flatnonzero(cut_after)


def thin(tally: Tally, size: int) -> Tally:
    """A tally with at most about `size` entries a column. Shorter columns stay exact."""
    if np.diff(tally.starts).max(initial=0) <= size:
        return tally
    kept = np.union1d(_cut_positions(tally, size), tally.starts[tally.starts > 0] - 1)
    firsts = np.concatenate([[0], kept[:-1] + 1])
    weights, distinct = (np.add.reduceat(sums, firsts) for sums in tally[2:])
    return Tally(np.searchsorted(kept, tally.starts), tally.values[kept], weights, distinct)


def spread_values(tally: Tally, most: int) -> Floats:
    """Of one column, the least and the greatest value, and between them those where cuts fall."""
    if len(tally.values) <= most:
        return tally.values.copy()
    inner = _cut_positions(tally, most - 2) if most > 2 else np.empty(0, int)
    return tally.values[np.unique([0, *inner, len(tally.values) - 1])]


def _round_between(low: Floats, high: Floats) -> Floats:
    """A short decimal near the middle, so that a test prints exactly as it is applied.

    A value that comes again in another precision then stays on its side. Between adjacent
    integers it is the lower one.
    """
    middle = low / 2 + high / 2
    thresholds = np.where((low <= middle) & (middle < high), middle, low)
    with np.errstate(all="ignore"):
        gap = high - low
        digits = -np.floor(np.log10(gap) + 1e-9)
        for decimals in digits + 1, digits, digits - 1:
            up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
            rounded = np.floor(middle * up / down + 0.49) * down / up  # A tie goes down.
            near = (np.abs(rounded - middle) <= _OFF_CENTRE * gap) & (rounded < high)
            thresholds = np.where(near & (low <= rounded), rounded, thresholds)
    return np.where((gap == 1) & (low == np.floor(low)), low, thresholds) + 0.0


def choose_cuts(tally: Tally, limit: int) -> Cuts:
    """A 0/1 column always has the one threshold 0, even where it is constant."""
    cuts = _cut_positions(tally, limit)
    thresholds = _round_between(tally.values[cuts], tally.values[cuts + 1])
    bounds, sizes = np.searchsorted(cuts, tally.starts), np.diff(tally.starts)
    binary = (sizes == 1) | (sizes == 2)
    ends = tally.values[np.stack([tally.starts[:-1][binary], tally.starts[1:][binary] - 1])]
    binary[np.flatnonzero(binary)] = ((ends == 0) | (ends == 1)).all(axis=0)
    constant = binary & (sizes == 1)
    if constant.any():
        thresholds = np.insert(thresholds, bounds[:-1][constant], 0.0)
    return Cuts(np.diff(bounds) + constant, binary, thresholds)


def cut_block(block: Any, weights: Floats | None, limit: int) -> Cuts:
    """The cuts of a whole block, tallying a few columns at a time."""
    n_rows, n_columns = block.shape
    if isinstance(block, BitMatrix) or not n_columns:
        return Cuts(np.ones(n_columns, np.int64), np.ones(n_columns, bool), np.zeros(n_columns))
    column_cells = n_rows
    if sparse.issparse(block):
        block, column_cells = block.tocsc(), 1 + block.nnz // n_columns
    pieces = parallel_map(
        lambda columns: choose_cuts(tally_block(block[:, columns], weights), limit),
        slices(n_columns, _CHUNK_CELLS // column_cells),
    )
    return Cuts(*map(np.concatenate, zip(*pieces)))
