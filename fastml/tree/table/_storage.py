"""The three ways to hold binned rows, and what a kernel needs to know of their columns.

A cell's bin is 0 for a missing value or an unknown level. A number with k thresholds below it is in
bin k + 1, and so is the k-th level. A histogram has a slot for each bin of each column, except that
of `Bits`, which has one for each column's ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.data._table import take_rows
from fastml.runtime._jit import Array, Codes, Counts, Words, frozen, step_by_type
from fastml.runtime._vectors import prefetch

NUMBER, ORDERED, LEVELS = range(3)


class Columns(NamedTuple):
    """Column j owns the slots `slots[j]:slots[j + 1]`. Only the `usable` ones may be tested."""

    slots: Counts
    kinds: Array
    usable: Codes


class Dense(NamedTuple):
    """Rows × columns, in the narrowest unsigned type."""

    cells: Array


class Bits(NamedTuple):
    """0/1 columns as in a BitMatrix. A zero is in bin 1, and a one in bin 2."""

    words: Words


class Sparse(NamedTuple):
    """Compressed rows, by ascending column. An absent cell is in its column's bin of zero."""

    starts: Counts
    columns: Codes
    bins: Codes
    zero_bins: Codes


Bins = Dense | Bits | Sparse


def count_rows(bins: Bins) -> int:
    return len(bins[0]) - isinstance(bins, Sparse)


def take_bins(bins: Any, rows: slice | Array) -> Bins:
    if not isinstance(bins, Sparse):
        return type(bins)(frozen(take_rows(bins[0], rows)))
    firsts = bins.starts[:-1][rows]
    lengths = bins.starts[1:][rows] - firsts
    starts = np.append(0, np.cumsum(lengths))
    entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
    arrays = starts, bins.columns[entries], bins.bins[entries], bins.zero_bins
    return Sparse(*map(frozen, arrays))


def join_arrays(pieces: list[Array]) -> Array:
    """End to end. The list is emptied as it is copied, so that the rows are not held twice."""
    if len(pieces) == 1:
        return pieces.pop()
    joined = np.empty((stop := sum(map(len, pieces)), *pieces[0].shape[1:]), pieces[0].dtype)
    while pieces:
        start = stop - len(pieces[-1])
        joined[start:stop] = pieces.pop()
        stop = start
    return frozen(joined)


def join_bins(pieces: list[Any]) -> Bins:
    """The list is emptied, as by `join_arrays`."""
    kind = type(pieces[0])
    fields = [list(field) for field in zip(*pieces)]
    pieces.clear()
    if kind is not Sparse:
        return kind(join_arrays(fields[0]))
    starts = np.cumsum(np.concatenate([[0], *map(np.diff, fields[0])]))
    return Sparse(frozen(starts), join_arrays(fields[1]), join_arrays(fields[2]), fields[3][0])


def count_bytes(arrays: Sequence[Array]) -> int:
    return sum(array.nbytes for array in arrays)


def _dense_bin(bins: Dense, row: int, column: int) -> np.uint32:
    return np.uint32(bins.cells[np.uint64(row), np.uint64(column)])


def _bit_bin(bins: Bits, row: int, column: int) -> np.uint32:
    word = bins.words[np.uint64(row), np.uint64(column) >> np.uint64(6)]
    return np.uint32((word >> (np.uint64(column) & np.uint64(63)) & np.uint64(1)) + np.uint64(1))


def _sparse_bin(bins: Sparse, row: int, column: int) -> np.uint32:
    entry = bins.starts[np.uint64(row)]
    length = bins.starts[np.uint64(row) + np.uint64(1)] - entry
    while length > 1:
        half = length >> 1
        entry += half * (bins.columns[np.uint64(entry + half)] <= column)
        length -= half
    if length and bins.columns[np.uint64(entry)] == column:
        return np.uint32(bins.bins[np.uint64(entry)])
    return np.uint32(bins.zero_bins[np.uint64(column)])


bin_of = step_by_type(Dense=_dense_bin, Bits=_bit_bin, Sparse=_sparse_bin)


def _fetch_dense(bins: Dense, row: int, column: int) -> None:
    prefetch(bins.cells, np.int64(row) * bins.cells.shape[1] + column)


def _fetch_bit(bins: Bits, row: int, column: int) -> None:
    prefetch(bins.words, np.int64(row) * bins.words.shape[1] + (column >> 6))


def _fetch_sparse(bins: Sparse, row: int, column: int) -> None:
    prefetch(bins.columns, bins.starts[np.uint64(row)])


fetch_bin = step_by_type(Dense=_fetch_dense, Bits=_fetch_bit, Sparse=_fetch_sparse)
