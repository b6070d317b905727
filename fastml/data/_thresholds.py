"""Choose where to cut numeric columns.

A column with few values is cut between all of them. Any other is cut at equal steps of a measure
that is half its rows and half its distinct values: quantiles of the rows alone are wasted on a
spike, such as a column that is mostly zero. A few cuts are kept for the tails, at shares that
halve, and for jumps between values.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._inputs import NumberBlock
from fastml.runtime._jit import Array, Counts, Floats

# Of a missing value. Not a round number, so that no short decimal lies on the limit.
_OFF_CENTRE = 0.1037
_ALL_ONE = np.empty(0)
_TAIL_CUTS = 5
_WIDE_JUMP = 30  # Times the mean step between the values around it.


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


def _collapsed(entries: Tally) -> Tally:
    """Join equal neighbours, and drop NaN and weightless entries. Empty weights stand for ones."""
    starts, values, weights, _ = entries
    if not (valid := (values == values) & (weights > 0 if len(weights) else True)).all():
        starts = np.append(0, np.cumsum(valid))[starts]
        values = values[valid]
        weights = weights[valid] if len(weights) else weights
    is_new = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:-1])
    is_new[starts] = True
    firsts = np.flatnonzero(is_new)
    sums = np.add.reduceat(weights, firsts[:-1]) if len(weights) else np.diff(firsts).astype(float)
    return Tally(np.searchsorted(firsts, starts), values[firsts[:-1]], sums, np.ones(len(sums)))


def tally_entries(n_columns: int, columns: Array, values: Floats, weights: Floats) -> Tally:
    """Tally entries that come in any order."""
    order = np.lexsort((values, columns))
    starts = np.searchsorted(columns[order], np.arange(n_columns + 1))
    return _collapsed(Tally(starts, values[order], weights[order], _ALL_ONE))


def _tally_sparse(block: NumberBlock, weights: Floats | None) -> Tally:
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


def tally_block(block: NumberBlock, weights: Floats | None) -> Tally:
    if sparse.issparse(block):
        return _tally_sparse(block, weights)
    columns = np.array(block.T, np.float64, order="C")
    starts = np.arange(len(columns) + 1) * len(block)
    if weights is None:
        columns.sort()
        return _collapsed(Tally(starts, columns.ravel(), _ALL_ONE, _ALL_ONE))
    order = columns.argsort()
    values = np.take_along_axis(columns, order, axis=1)
    return _collapsed(Tally(starts, values.ravel(), weights[order.ravel()], _ALL_ONE))


def _nearest_cuts(weights: Floats, distinct: Floats, shares: Floats) -> Counts:
    """For each share of a column's measure, the entry after which to cut."""
    steps = weights / (2 * weights.sum()) + distinct / (2 * distinct.sum())
    middles = np.cumsum(steps) - steps / 2
    return np.searchsorted(middles - 1e-12, shares, "right").clip(1, len(steps) - 1) - 1


def _equal_shares(count: int) -> Floats:
    return np.arange(1, count + 1) / (count + 1)


def _widest_jumps(values: Floats, most: int) -> Counts:
    """The entries after which the values leap, against the 16 steps on either side."""
    if not most:
        return np.empty(0, np.int64)
    halves = values / 2
    padded = np.concatenate([halves[:1].repeat(16), halves, halves[-1:].repeat(16)])
    steps = np.diff(halves)
    around = (padded[33:] - halves[1:]) + (halves[:-1] - padded[:-33])
    wide = np.flatnonzero(steps / _WIDE_JUMP > around / 32)
    return wide[np.argsort(-steps[wide], kind="stable")[:most]]


def _cut_positions(tally: Tally, limit: int) -> Counts:
    sizes = np.diff(tally.starts)
    cut_after = np.ones(len(tally.values), bool)
    cut_after[tally.starts[1:][sizes > 0] - 1] = False
    n_tail = min(limit // 16, _TAIL_CUTS)
    for column in np.flatnonzero(sizes > limit + 1).tolist():
        own = slice(*tally.starts[column : column + 2])
        jumps = _widest_jumps(tally.values[own], n_tail)
        shares = _equal_shares(limit - 2 * n_tail - len(jumps))
        tail = shares[0] / 2.0 ** np.arange(1, n_tail + 1)
        shares = np.concatenate([tail, shares, 1 - tail])
        cut_after[own] = False
        cut_after[own][_nearest_cuts(tally.weights[own], tally.distinct[own], shares)] = True
        cut_after[own][jumps] = True
    return np.flatnonzero(cut_after)


def spread_values(tally: Tally, most: int) -> Floats:
    """Of one column, the least and the greatest value, and between them those where cuts fall."""
    if len(tally.values) <= most:
        return tally.values.copy()
    inner = _nearest_cuts(tally.weights, tally.distinct, _equal_shares(most - 2))
    return tally.values[np.unique([0, *inner, len(tally.values) - 1])]


def _round_between(low: Floats, high: Floats) -> Floats:
    """A short decimal near the middle, so that a test prints exactly as it is applied.

    A value that comes again in another precision then stays on its side. Between adjacent
    integers it is the lower one.
    """
    middle = low / 2 + high / 2
    thresholds = np.where((low <= middle) & (middle < high), middle, low)
    with np.errstate(all="ignore"):
        width = high - low
        digits = -np.floor(np.log10(width) + 1e-9)
        for decimals in digits + 1, digits, digits - 1:
            up = 10.0 ** np.maximum(decimals, 0)
            down = 10.0 ** np.maximum(-decimals, 0)
            rounded = np.floor(middle * up / down + 0.49) * down / up  # A tie goes down.
            near = (np.abs(rounded - middle) <= _OFF_CENTRE * width) & (rounded < high)
            thresholds = np.where(near & (low <= rounded), rounded, thresholds)
    return np.where((width == 1) & (low == np.floor(low)), low, thresholds) + 0.0


def choose_cuts(tally: Tally, limit: int) -> Cuts:
    """A 0/1 column always has the one threshold 0, even where it is constant."""
    cuts = _cut_positions(tally, limit)
    thresholds = _round_between(tally.values[cuts], tally.values[cuts + 1])
    bounds = np.searchsorted(cuts, tally.starts)
    sizes = np.diff(tally.starts)
    binary = (sizes == 1) | (sizes == 2)
    ends = tally.values[np.stack([tally.starts[:-1][binary], tally.starts[1:][binary] - 1])]
    binary[np.flatnonzero(binary)] = ((ends == 0) | (ends == 1)).all(axis=0)
    constant = binary & (sizes == 1)
    if constant.any():
        thresholds = np.insert(thresholds, bounds[:-1][constant], 0.0)
    return Cuts(np.diff(bounds) + constant, binary, thresholds)
