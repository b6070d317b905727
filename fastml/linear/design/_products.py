"""Add the products of some rows' terms to running sums.

A row has dense terms, which every row has, and entries, of which it has few:

    dense     | values − shift | targets − shift | 1 |
    entries   its levels, its missing values and its stored sparse values, as (term, value)

DenseRows terms are copied a few rows at a time into a buffer, scaled by the root of the weight. The
buffer's padding holds junk, which reaches only the padding of the sums.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Codes, Counts, Floats, kernel, step
from fastml.runtime._tiles import (
    TILE_TERMS,
    TILE_WIDTH,
    add_outer_product,
    add_tile,
    blank_tile,
    rows_of_columns,
)
from fastml.runtime._vectors import (
    REGISTER,
    floats_at,
    load,
    multiply,
    multiply_add,
    prefetch,
    splat,
    store,
    subtract,
)

_BAND = 32


class DenseRows(NamedTuple):
    """`weights` is empty if all are 1.

    In the `incomplete` columns, a missing value counts as the shift.

    If there are `addresses`, one for each column, the values lie there and `cells` has no rows.
    The last one is repeated, up to a multiple of REGISTER.
    """

    cells: Floats
    targets: Floats
    weights: Floats
    shift: Floats
    incomplete: Counts
    addresses: Counts = np.empty(0, np.int64)


class Entries(NamedTuple):
    """The terms of incomplete columns, of each category's rows, and of CSR values; -1 for none."""

    missing_terms: Codes
    level_terms: Codes
    starts: Counts
    terms: Codes
    values: Floats


@step
def count_terms(dense: DenseRows) -> int:
    return dense.cells.shape[1] + dense.targets.shape[1] + 1


@step
def _copy_values(dense: DenseRows, rows: Counts, buffer: Floats) -> None:
    """Whole vectors may read on into the next row, so the last rows go a value at a time."""
    cells = dense.cells
    shift = dense.shift
    width = dense.cells.shape[1]
    stride = buffer.shape[1]
    for at in range(len(rows)):
        source = rows[at] * width
        target = at * stride
        if source + width + 8 <= cells.size:
            for column in range(0, width, 8):
                store(
                    buffer,
                    target + column,
                    subtract(load(cells, source + column, 8), load(shift, column, 8)),
                )
        else:
            for column in range(width):
                buffer[at, column] = cells[rows[at], column] - shift[column]


@step
def _copy_columns(dense: DenseRows, first: int, buffer: Floats) -> None:
    """The rows from `first` on, a square of them at a time, and the last few one by one."""
    n_rows, stride = buffer.shape
    addresses = dense.addresses
    n_in_squares = n_rows & -REGISTER
    for column in range(0, len(addresses), REGISTER):
        shift = load(dense.shift, column, REGISTER)
        at = column
        for row in range(first, first + n_in_squares, REGISTER):
            for line in rows_of_columns(addresses, column, row):
                store(buffer, at, subtract(line, shift))
                at += stride
    for row in range(n_in_squares, n_rows):
        for column in range(dense.cells.shape[1]):
            values = floats_at(addresses[column], len(dense.targets))
            buffer[row, column] = values[first + row] - dense.shift[column]


@step
def copy_rows(dense: DenseRows, rows: Counts, buffer: Floats) -> None:
    width = dense.cells.shape[1]
    one = np.uint64(count_terms(dense) - 1)
    if len(dense.addresses):
        _copy_columns(dense, rows[0], buffer[: len(rows)])
    else:
        _copy_values(dense, rows, buffer)
    for column in dense.incomplete:
        for at in range(len(rows)):
            value = buffer[at, np.uint64(column)]
            buffer[at, np.uint64(column)] = value if value == value else 0.0
    for target in range(dense.targets.shape[1]):
        term = np.uint64(width + target)
        shift = dense.shift[width + target]
        for at in range(len(rows)):
            buffer[at, term] = dense.targets[np.uint64(rows[at]), target] - shift
            buffer[at, one] = 1.0
    for at in range(len(rows) if len(dense.weights) else 0):
        root = splat(math.sqrt(dense.weights[rows[at]]), REGISTER)
        line = buffer[at]
        for column in range(0, np.int64(one) + 1, REGISTER):
            store(line, column, multiply(load(line, column, REGISTER), root))


def _tile_adder(height: int, width: int) -> Any:
    @step
    def add_products(buffer: Floats, top: int, left: int, sums: Floats, fetch: Any) -> int:
        """`height` terms against `width` registers of terms, summed over all rows."""
        stride = buffer.shape[1]
        cells, position, pace = fetch
        tile = blank_tile(height, width)
        for row in range(len(buffer)):
            prefetch(cells, position + row * pace)
            start = row * stride
            tile = add_outer_product(tile, buffer, start + top, buffer, start + left)
        add_tile(sums, top * stride + left, stride, tile)
        return width * REGISTER

    return add_products


_add_full_tile = _tile_adder(REGISTER, TILE_WIDTH)
# Narrower tiles end at the diagonal, and shorter ones take the last few terms. Every shape is
# compiled for the first fit, so where one would save little, the next larger stands in for it.
_add_double_tile = _tile_adder(REGISTER, 2)
_add_short_double_tile = _tile_adder(REGISTER // 2, 2)
_add_square_tile = _tile_adder(REGISTER, 1)
_add_medium_tile = _tile_adder(3 * REGISTER // 4, TILE_WIDTH)
_add_short_tile = _tile_adder(REGISTER // 2, TILE_WIDTH)
_add_flat_tile = _tile_adder(REGISTER // 4, TILE_WIDTH)


@step
def _to_fetch(dense: DenseRows, rows: tuple[int, int], tile: int, n_tiles: int) -> Any:
    """One tile's share of some rows: its values, their first place, and how many to pass a row.

    Columns take turns, so each is fetched in a long run that lasts until its next turn.
    """
    first, n_rows = rows
    width = dense.cells.shape[1]
    pace = -(-width // n_tiles)
    if len(dense.addresses):
        column = first // n_rows % pace * n_tiles + tile
        return floats_at(dense.addresses[min(column, width - 1)], 0), first, pace
    is_due = tile * pace < width
    position = first * width + tile * pace * n_rows
    return floats_at(np.int64(dense.cells.ctypes.data), 0), position * is_due, pace * is_due


@step
def _add_tiles(buffer: Floats, n_terms: int, sums: Floats, dense: DenseRows, ahead: int) -> None:
    """As many rows as the buffer has, from `ahead` on, are fetched from memory at an even pace."""
    tile = 0
    n_tiles = 0
    for top in range(0, n_terms, REGISTER):
        n_tiles += top // TILE_TERMS + 1
    for top in range(0, n_terms, REGISTER):
        left = np.int64(0)
        height = min(n_terms - top, REGISTER)
        while left <= top:
            fetch = _to_fetch(dense, (ahead, len(buffer)), tile, n_tiles)
            tile += 1
            if left == top:
                left += _add_square_tile(buffer, top, left, sums, fetch)
            elif left + REGISTER == top and height <= REGISTER // 2:
                left += _add_short_double_tile(buffer, top, left, sums, fetch)
            elif left + REGISTER == top:
                left += _add_double_tile(buffer, top, left, sums, fetch)
            elif height > 3 * REGISTER // 4:
                left += _add_full_tile(buffer, top, left, sums, fetch)
            elif height > REGISTER // 2:
                left += _add_medium_tile(buffer, top, left, sums, fetch)
            elif height > REGISTER // 4:
                left += _add_short_tile(buffer, top, left, sums, fetch)
            else:
                left += _add_flat_tile(buffer, top, left, sums, fetch)


@kernel
def add_dense_products(
    dense: DenseRows, rows: Counts, ahead: int, buffer: Floats, sums: Floats
) -> None:
    """Add to the lower triangle of `sums`, which is square and as wide as `buffer`.

    `ahead` is the first row that is not yet in the cache. It may lie past the cells' end.
    """
    n_terms = count_terms(dense)
    for start in range(0, len(rows), len(buffer)):
        n_rows = min(len(buffer), len(rows) - start)
        copy_rows(dense, rows[start : start + n_rows], buffer)
        _add_tiles(buffer[:n_rows], n_terms, sums, dense, ahead + start)


@step
def _list_entries(
    dense: DenseRows, entries: Entries, row: int, terms: Counts, values: Floats
) -> int:
    count = 0
    for at in range(len(dense.incomplete)):
        cell = dense.cells[row, dense.incomplete[at]]
        terms[count] = entries.missing_terms[at]
        values[count] = 1.0
        count += cell != cell
    for at in range(len(entries.level_terms)):
        terms[count] = entries.level_terms[at, row]
        values[count] = 1.0
        count += terms[count] >= 0
    if len(entries.starts):
        for at in range(entries.starts[row], entries.starts[np.int64(row) + 1]):
            terms[count] = entries.terms[at]
            values[count] = entries.values[at]
            count += terms[count] >= 0
    return count


@step
def _add_line(buffer: Floats, place: int, factor: float, sums: Floats, term: int) -> None:
    """Add a multiple of a line of the buffer to a term's line of `sums`, which is as wide."""
    stride = buffer.shape[1]
    factors = splat(factor, REGISTER)
    for column in range(0, stride, REGISTER):
        line = load(buffer, place * stride + column, REGISTER)
        at = term * stride + column
        store(sums, at, multiply_add(factors, line, load(sums, at, REGISTER)))


@kernel
def add_entry_products(
    dense: DenseRows,
    entries: Entries,
    rows: Counts,
    scratch: tuple[Floats, Counts, Floats],
    cross: Floats,
    pairs: Floats,
) -> None:
    """`cross` is entry terms × dense terms. A pair adds to just one of its two cells in `pairs`."""
    buffer, terms, values = scratch
    for start in range(0, len(rows), _BAND):
        band = rows[start : start + _BAND]
        copy_rows(dense, band, buffer)
        for place in range(len(band)):
            row = np.uint64(band[place])
            weight = dense.weights[row] if len(dense.weights) else 1.0
            root = math.sqrt(weight)
            for at in range(np.uint64(_list_entries(dense, entries, row, terms, values))):
                _add_line(buffer, place, values[at] * root, cross, terms[at])
                term = np.uint64(terms[at])
                weighted = values[at] * weight
                for other in range(at + np.uint64(1)):
                    pairs[term, np.uint64(terms[other])] += weighted * values[other]


@kernel
def assemble(sums: Floats, cross: Floats, pairs: Floats, places: Counts, moments: Floats) -> None:
    """Write the three blocks into one symmetric matrix, with term i at `places[i]`."""
    n_dense = len(places) - len(pairs)
    for first in range(0, len(places), 32):  # In bands, because half the cells go down columns.
        for column in range(len(places)):
            for row in range(max(first, column), min(first + 32, len(places))):
                down = row - n_dense
                across = column - n_dense
                if down < 0:
                    total = sums[row, column]
                elif across < 0:
                    total = cross[down, column]
                else:
                    total = pairs[down, across] + (pairs[across, down] if across != down else 0.0)
                moments[places[row], places[column]] = moments[places[column], places[row]] = total
