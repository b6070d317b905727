"""Turn a table into bins, by a layout's thresholds and levels.

A value first finds its cell of a fine grid over the column's thresholds. Most cells hold at most
one threshold, so one comparison gives the bin. The rest leave a short search.

The grid is even in the leading bits of `value - low + bend`. Those rise in step with a value below
`bend`, and with its logarithm above, so a column with a long tail gets a small bend: the one
that puts its middle threshold in the middle of the grid.
"""

import functools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._bits import BitMatrix
from fastml.data._table import Table, as_strided, copy_strided, fetch_share
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen, kernel, step
from fastml.runtime._limits import check_memory
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import bits_of
from fastml.tree.table._layout import Layout
from fastml.tree.table._storage import (
    LEVELS,
    NUMBER,
    ORDERED,
    Bins,
    Bits,
    Columns,
    Dense,
    Sparse,
)

_RUN = 128
_CELLS_A_THRESHOLD = 6
_CHUNK_BYTES = 2**23


def _steps(distances: Floats, bend: Floats) -> Counts:
    return ((np.fmax(distances, 0) + bend).view(np.int64) >> 32) - (bend.view(np.int64) >> 32)


class _ThresholdGrids(NamedTuple):
    """By number column. `padded` has its thresholds, and then as many infinities and one more.

    `below` holds, for each cell of its grid, twice the number of thresholds in earlier cells, and 1
    more if it holds several. A search among those starts with the step `reach`.
    """

    column: Counts
    low: Floats
    bend: Floats
    scale: Floats
    first_cell: Counts
    first: Counts
    reach: Counts
    below: Codes
    padded: Floats

    @classmethod
    def of(cls, layout: Layout) -> "_ThresholdGrids":
        columns = layout.schema.number_columns
        values = layout.thresholds
        counts = layout.n_thresholds[columns]
        values = values[values == values]
        owner = np.repeat(np.arange(len(counts)), counts)
        before = np.cumsum(counts) - counts
        first = 2 * before + np.arange(len(counts))
        padded = np.full(2 * len(values) + len(counts), np.inf)
        padded[np.arange(len(values)) + (first - before)[owner]] = values
        n_cells = 3 + counts * _CELLS_A_THRESHOLD
        first_cell = np.append(0, np.cumsum(n_cells))
        low = np.where(counts, padded[first], 0)
        with np.errstate(all="ignore"):
            middle = padded[first + counts // 2] - low
            span = padded[first + counts - 1] - low
            centring = middle * (middle / np.fmax(span - 2 * middle, 0))
            bend = np.fmax(np.fmin(span, centring), np.finfo(float).tiny)
            scale = (n_cells - 1) / np.maximum(1, _steps(span, bend))
            cells = _steps(values - low[owner], bend[owner]) * scale[owner]
        cells = np.minimum(cells, n_cells[owner] - 1)
        crowds = np.bincount(cells.astype(np.int64) + first_cell[owner], minlength=first_cell[-1])
        below = (
            2 * (np.cumsum(crowds) - crowds - np.repeat(before, n_cells)) + (crowds > 1)
        ).astype(np.int32)
        most = np.maximum.reduceat(crowds, first_cell[:-1]) if len(counts) else counts
        reach = (1 << np.frexp(most)[1].astype(np.int64)) >> 1
        return cls(
            *map(frozen, (columns, low, bend, scale, first_cell, first, reach, below, padded))
        )


@step
def _cell_of(below: Codes, grid: tuple[float, float, float], value: float) -> np.int32:
    low, bend, scale = grid
    half = np.uint64(32)
    distance = value - low if value > low else 0.0
    steps = np.int32((bits_of(distance + bend) >> half) - (bits_of(bend) >> half))
    cell = steps * scale
    last = len(below) - 1.0
    return np.int32(cell if cell < last else last)


@step
def _search(grids: _ThresholdGrids, place: int, found: int, value: float) -> int:
    """The bin of a value that is above `found` thresholds at least."""
    reach = grids.reach[place]
    before = grids.first[place] - 1
    while reach:
        found += reach * (value > grids.padded[np.uint64(before + found + reach)])
        reach >>= 1
    return (found + 1) * (value == value)


@kernel
def _bin_dense(
    values: Floats,
    steps: tuple[int, int],
    grids: _ThresholdGrids,
    scratch: tuple[Floats, Codes],
    cells: Array,
) -> bool:
    """Value (row, place) lies at `row * steps[0] + place * steps[1]`. False at an infinity."""
    infinite = False
    for start in range(0, len(cells), _RUN):
        run = cells[start : start + _RUN]
        own = scratch[0][: len(run)]
        in_grid = scratch[1]
        for place in range(len(grids.column)):
            fetch_share(values, steps, (start + _RUN, _RUN), (place, len(grids.column)))
            copy_strided(values[start * steps[0] + place * steps[1] :], steps[0], own)
            column = np.uint64(grids.column[place])
            below = grids.below[grids.first_cell[place] : grids.first_cell[place + 1]]
            grid = grids.low[place], grids.bend[place], grids.scale[place]
            limits = grids.padded[grids.first[place] :]
            n_odd = 0
            crowded = np.int64(0)
            for row in range(len(own)):
                in_grid[row] = _cell_of(below, grid, own[row])
                n_odd += not abs(own[row]) < np.inf
            for row in range(len(own)):
                entry = np.int64(np.uint32(below[np.uint32(in_grid[row])]))
                run[row, column] = (entry >> 1) + 1 + (own[row] > limits[np.uint64(entry >> 1)])
                crowded |= entry
            for row in range(len(own) if n_odd or crowded & 1 else 0):
                entry = np.int64(np.uint32(below[np.uint32(in_grid[row])]))
                if entry & 1 or not abs(own[row]) < np.inf:
                    run[row, column] = _search(grids, place, entry >> 1, own[row])
                    infinite |= abs(own[row]) == np.inf
    return not infinite


@kernel
def _bin_entries(places: Codes, values: Floats, grids: _ThresholdGrids, bins: Codes) -> None:
    for entry in range(len(values)):
        place = np.int64(places[entry])
        value = values[entry]
        below = grids.below[grids.first_cell[place] : grids.first_cell[place + 1]]
        grid = grids.low[place], grids.bend[place], grids.scale[place]
        found = np.int64(below[_cell_of(below, grid, value)]) >> 1
        bins[entry] = _search(grids, place, found, value)


@kernel
def _bin_levels(codes: Codes, bin_of_code: Codes, column: int, cells: Array) -> None:
    for row in range(len(codes)):
        cells[row, column] = bin_of_code[np.uint32(codes[row])]


@functools.lru_cache(8)
def _bit_columns(width: int) -> Columns:
    arrays: list[Array] = [
        np.arange(width + 1),
        np.full(width, NUMBER, np.uint8),
        np.arange(width, dtype=np.int32),
    ]
    return Columns(*map(frozen, arrays))


class Binner:
    """A layout, prepared for binning."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def __reduce__(self) -> tuple[type, tuple[Layout]]:
        return Binner, (self.layout,)

    @cached_property
    def n_bins(self) -> Counts:
        """For each column, with the bin of missing values."""
        counts = self.layout.n_thresholds + 2
        for column, levels in self.layout.schema.levels.items():
            counts[column] = 1 + len(levels) - (column in self.layout.ordered and None in levels)
        return counts

    @cached_property
    def _dtype(self) -> Any:
        return np.min_scalar_type(self.n_bins.max() - 1)

    @cached_property
    def _grids(self) -> _ThresholdGrids:
        return _ThresholdGrids.of(self.layout)

    @cached_property
    def _takes_bits(self) -> bool:
        """Whether every test of a 0/1 table asks whether a cell is 1."""
        layout = self.layout
        return layout.is_plain or (
            not layout.schema.category_columns
            and bool((layout.thresholds == 0).all() and (np.diff(layout.starts) <= 1).all())
        )

    def columns(self, storage: type) -> Columns:
        if storage is Bits and self.layout.is_plain:
            return _bit_columns(len(self.layout.binary))
        layout = self.layout
        kinds = np.full(len(self.n_bins), NUMBER, np.uint8)
        kinds[layout.schema.category_columns] = LEVELS
        kinds[list(layout.ordered)] = ORDERED
        slots = np.append(
            0, np.cumsum(np.ones_like(self.n_bins) if storage is Bits else self.n_bins)
        )
        usable = np.flatnonzero(np.diff(layout.starts)).astype(np.int32)
        return Columns(*map(frozen, (slots, kinds, usable)))

    def chunks(self, table: Table, more_bytes: int = 0) -> list[slice]:
        """Runs of rows that fit in the cache, if the caller needs `more_bytes` for each row."""
        block = table.numbers
        row_bytes = more_bytes + 16 + 4 * len(table.categories)
        if sparse.issparse(block):
            row_bytes += 20 * block.nnz // max(1, len(table))
        else:
            row_bytes += block.shape[1] * getattr(block, "itemsize", 1)
        return slices(len(table), _CHUNK_BYTES // row_bytes)

    def packed(self, table: Table) -> Table:
        """The table as bits, if that is possible and the tests allow it."""
        return table.packed() if self._takes_bits and len(table) else table

    def bin(self, table: Table, storage: type | None = None) -> Bins:
        """By default in the storage that is nearest to the table's own."""
        block = table.numbers
        if isinstance(block, BitMatrix) and (storage is Bits or (not storage and self._takes_bits)):
            return Bits(frozen(block._words))
        if storage is Sparse or (not storage and sparse.issparse(block)):
            return self._sparse(table)
        return self._dense(table)

    def _bin_of_code(self, table: Table, column: int) -> Codes:
        known = self.layout.schema.levels[column][: self.n_bins[column] - 1]
        return table.categories[column].positions_in(known) + 1

    def _dense(self, table: Table) -> Dense:
        shape = len(table), len(self.n_bins)
        size = shape[0] * shape[1] * self._dtype.itemsize
        check_memory(size, f"{shape[0]:,} binned rows of {shape[1]:,} columns", "use a sample")
        cells = np.empty(shape, self._dtype)
        grids = self._grids
        lookups = {column: self._bin_of_code(table, column) for column in table.categories}

        def fill(rows: slice) -> None:
            block = table.numbers[rows]
            values = as_strided(block.toarray() if sparse.issparse(block) else block)
            scratch = np.empty(_RUN), np.empty(_RUN, np.int32)
            if block.shape[1] and not _bin_dense(*values, grids, scratch, cells[rows]):
                table.take(rows).find_missing()
            for column, lookup in lookups.items():
                codes = frozen(table.categories[column].codes[rows])
                _bin_levels(codes, lookup, column, cells[rows])

        parallel_map(fill, self.chunks(table))
        return Dense(frozen(cells))

    def _entry_bins(self, places: Array, values: Floats) -> Codes:
        bins = np.empty(len(values), np.int32)
        _bin_entries(frozen(places.astype(np.int32, copy=False)), frozen(values), self._grids, bins)
        return bins

    @cached_property
    def zero_bins(self) -> Codes:
        numbers = self.layout.schema.number_columns
        bins = np.zeros(len(self.n_bins), np.int32)
        bins[numbers] = self._entry_bins(np.arange(len(numbers)), np.zeros(len(numbers)))
        return bins

    def _sparse(self, table: Table) -> Sparse:
        table.find_missing()
        block = table.numbers
        if not sparse.issparse(block):
            block = sparse.csr_array(np.asarray(block, np.float64))
        starts = block.indptr
        columns = self.layout.schema.number_columns[block.indices]
        bins = self._entry_bins(block.indices, block.data.astype(np.float64, copy=False))
        if table.categories:
            rows = [np.repeat(np.arange(len(table)), np.diff(starts))]
            rows += [np.arange(len(table))] * len(table.categories)
            levels = [self._bin_of_code(table, at)[c.codes] for at, c in table.categories.items()]
            columns = np.append(columns, np.repeat(list(table.categories), len(table)))
            order = np.lexsort((columns, np.concatenate(rows)))
            starts = starts + len(table.categories) * np.arange(len(table) + 1)
            columns = columns[order]
            bins = np.concatenate([bins, *levels])[order]
        arrays = starts.astype(np.int64), columns.astype(np.int32), bins, self.zero_bins
        return Sparse(*map(frozen, arrays))

    def bit_counts(self, storage: type, counts: Counts) -> Counts:
        """From a count for each slot of a histogram, one for each of the layout's bits."""
        layout = self.layout
        columns = layout.column_of_bit
        if storage is Bits:
            return counts[columns]
        slots = self.columns(storage).slots
        place = np.arange(len(columns)) - layout.starts[columns]
        running = np.append(0, np.cumsum(counts))  # It may wrap, but differences come out right.
        own = slots[columns] + place + 1
        end = slots[columns + 1]
        is_level = np.isin(columns, layout.schema.category_columns) & (own < end)
        single = counts[np.where(is_level, own, slots[columns])]
        return np.where(
            np.isnan(layout.thresholds), single, running[end] - running[np.minimum(own + 1, end)]
        )
