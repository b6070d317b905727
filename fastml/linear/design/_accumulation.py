"""Turn a table into Gram statistics, in one threaded pass.

The rows are cut into stripes whose number depends on the data alone, and the stripes' sums are
added in order, so the result does not depend on the threads.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastml.data._column_block import column_addresses
from fastml.data._folds import rows_by_fold
from fastml.data._inputs import NumberBlock
from fastml.data._parts import Part
from fastml.data._table import as_floats, take_rows
from fastml.data._targets import are_whole
from fastml.linear.design._gram import Gram, GramLayout, Indicator, check_gram_size
from fastml.linear.design._products import (
    DenseRows,
    Entries,
    add_dense_products,
    add_entry_products,
    assemble,
)
from fastml.linear.design._wide_products import (
    PANEL,
    PANEL_ROWS,
    add_blas_products,
    add_panel_products,
)
from fastml.runtime._blas import serial_blas
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen
from fastml.runtime._threads import checkpoint, parallel_reduce, thread_count
from fastml.runtime._vectors import REGISTER, aligned_zeros

_SAMPLED_ROWS = 31
_CHUNK_CELLS = 2**18
_BUFFER_CELLS = 1536
_LEAST_HEIGHT = 64
_WIDEST_NARROW = 256
_WIDE_ROWS = 6 * PANEL_ROWS
_STRIPE_BYTES = 2**27
_FAR_SHIFT = 1e4  # Squared standard deviations: from here on, centring costs four digits.
_NO_WEIGHTS = frozen(np.empty(0))

_Sums = tuple[Floats, Floats, Floats]  # Dense terms by dense, entries by dense, entries by entries.


def mostly_stored(block: NumberBlock) -> Array:
    """Which columns of a block are worth treating as dense, and can then be shifted."""
    if not sparse.issparse(block):
        return np.ones(block.shape[1], bool)
    sample = block[:: 1 + block.shape[0] // 1000]
    return np.bincount(sample.indices, minlength=block.shape[1]) > sample.shape[0] / 2


def dense_columns(block: NumberBlock, wanted: Array) -> Any:
    """Of a dense block, all columns are wanted."""
    if not sparse.issparse(block):
        return block
    return block[:, wanted].toarray() if wanted.any() else np.empty((block.shape[0], 0))


def sample_shift(block: NumberBlock) -> tuple[Floats, bool]:
    """A value near the middle of each column, and whether the sample held anything non-finite.

    It is one of the column's own values, so that a constant column shifts to exactly zero.
    """
    if not block.shape[0]:
        return np.zeros(block.shape[1]), False
    sample = block[:: 1 + block.shape[0] // _SAMPLED_ROWS]
    if sparse.issparse(block):
        shift = np.zeros(block.shape[1])
        dense = mostly_stored(block)
        shift[dense] = sample_shift(dense_columns(sample, dense))[0]
        return shift, not np.isfinite(sample.data).all()
    sample = np.sort(np.asarray(sample, np.float64), axis=0)
    if (finite := np.isfinite(sample)).all():
        return sample[len(sample) // 2], False
    middle = sample[finite.sum(axis=0) // 2, np.arange(block.shape[1])]
    return np.where(np.isfinite(middle), middle, 0), True


def _add_in_place(totals: _Sums, other: _Sums) -> _Sums:
    with np.errstate(all="ignore"):  # An overflow is reported later, by the name of its column.
        for total, more in zip(totals, other):
            total += more
    return totals


class _Pass:
    """One pass over a part, which fills the moments of a blank Gram."""

    def __init__(self, part: Part, folds: Codes | None, gram: Gram) -> None:
        self.part = part
        self.folds = folds
        self.gram = gram
        block = part.table.numbers
        terms = gram.terms
        self.dense = mostly_stored(block) | (gram.shift[: terms.n_values] != 0)
        is_dense = np.arange(len(terms)) <= terms.one
        is_dense[: terms.n_values] = self.dense
        self.places = np.argsort(~is_dense, kind="stable")
        self.n_dense = int(is_dense.sum())
        self.is_wide = self.n_dense > _WIDEST_NARROW
        self.n_panels = -(-self.n_dense // PANEL)
        padded = PANEL * self.n_panels if self.is_wide else self.n_dense
        self.stride = 8 * ((padded + 7) // 8 | 1)  # An odd number of cache lines.
        self.n_stripes = self._count_stripes()
        self.shift = np.zeros(self.stride)
        self.shift[: self.n_dense - 1] = gram.shift[is_dense[: terms.one]]
        # The last one answers for the place -1, of a level that has no term.
        self.entry = np.append(np.where(is_dense, -1, np.cumsum(~is_dense) - 1), -1).astype("i4")
        values, indicators = terms.missing
        self.incomplete = (np.cumsum(self.dense) - 1)[values[self.dense[values]]]
        self.missing_terms = self.entry[indicators[self.dense[values]]]
        self.missing_of_value = np.full(terms.n_values, -1, np.int32)
        self.missing_of_value[values] = np.where(self.dense[values], -1, self.entry[indicators])
        in_place = folds is None and not self.is_wide and not len(self.incomplete)
        self.addresses = column_addresses(block) if in_place else None
        if self.addresses is not None:
            self.addresses = np.pad(self.addresses, (0, -len(self.addresses) % REGISTER), "edge")
        self.level_terms = [
            (codes, self.entry[[terms.place.get((column, level), -1) for level in levels]])
            for column, (codes, levels) in part.table.categories.items()
        ]

    def _read_dense(self, rows: slice, block: NumberBlock) -> DenseRows:
        _, y, weights, _ = self.part
        weights = _NO_WEIGHTS if weights is None else as_floats(weights[rows])
        targets = as_floats(y[rows].reshape(rows.stop - rows.start, -1))
        if self.addresses is not None:
            cells = as_floats(np.empty((0, len(self.dense))))
            addresses = self.addresses + 8 * rows.start
            return DenseRows(cells, targets, weights, self.shift, self.incomplete, addresses)
        cells = dense_columns(block, self.dense)
        return DenseRows(as_floats(cells), targets, weights, self.shift, self.incomplete)

    def _read_entries(self, rows: slice, block: NumberBlock) -> Entries:
        level_terms = np.empty((len(self.level_terms), rows.stop - rows.start), np.int32)
        for line, (codes, term_of_code) in zip(level_terms, self.level_terms):
            term_of_code.take(codes[rows], out=line, mode="clip")
        starts = np.empty(0, np.int64)
        terms = np.empty(0, np.int32)
        values = np.empty(0)
        if sparse.issparse(block):
            starts = block.indptr.astype(np.int64)
            terms = self.entry.take(block.indices)
            values = block.data
            if self.missing_of_value.max(initial=-1) >= 0:
                missing = np.isnan(values)
                terms[missing] = self.missing_of_value[block.indices[missing]]
                values = np.where(missing, 1.0, values)
        return Entries(self.missing_terms, level_terms, starts, terms, as_floats(values))

    def _rows_by_fold(self, rows: slice, every_row: Counts) -> list[Counts]:
        if self.folds is None:
            return [every_row[: rows.stop - rows.start]]
        return rows_by_fold(self.folds[rows], len(self.gram.moments))

    def _chunk_rows(self, height: int) -> int:
        """Whole buffers, so that the sums round alike whatever the dtype and layout."""
        block = self.part.table.numbers
        cells = _CHUNK_CELLS
        in_place = isinstance(block, np.ndarray) and block.flags.c_contiguous
        if self.addresses is not None or (in_place and block.dtype == float and self.folds is None):
            cells *= 4  # Nothing is copied or read twice, so it need not fit in the cache.
        return height * max(1, cells // (self.stride + len(self.level_terms)) // height)

    def _sum_stripe(self, stripe: tuple[int, int]) -> _Sums:
        n_folds = len(self.gram.moments)
        n_entries = len(self.places) - self.n_dense
        sums = aligned_zeros(n_folds, self.stride, self.stride)
        cross = aligned_zeros(n_folds, n_entries, self.stride)
        pairs = np.zeros((n_folds, n_entries, n_entries))
        height = (
            _WIDE_ROWS if self.is_wide else max(_LEAST_HEIGHT, _BUFFER_CELLS // self.stride & -8)
        )
        in_panels = self.is_wide and self.n_stripes > 1  # Then the buffer only passes rows on.
        buffer = aligned_zeros(_LEAST_HEIGHT if in_panels else height, self.stride)
        panels = aligned_zeros(self.n_panels * in_panels, PANEL_ROWS, PANEL)
        room = n_entries + 1
        scratch = buffer, np.empty(room, np.int64), np.empty(room)
        chunk = self._chunk_rows(height)
        every_row = np.arange(min(chunk, stripe[1] - stripe[0]))
        for start in range(*stripe, chunk):
            checkpoint()
            rows = slice(start, min(start + chunk, stripe[1]))
            block = take_rows(self.part.table.numbers, rows) if self.addresses is None else None
            dense = self._read_dense(rows, block)
            entries = self._read_entries(rows, block) if n_entries else None
            ahead = height if self.folds is None else rows.stop - start
            for fold, chosen in enumerate(self._rows_by_fold(rows, every_row)):
                if not self.is_wide:
                    add_dense_products(dense, chosen, ahead, buffer, sums[fold])
                elif in_panels:
                    add_panel_products(dense, chosen, buffer, panels, sums[fold])
                else:
                    add_blas_products(dense, chosen, buffer, sums[fold])
                ahead += len(chosen)
                if entries is not None:
                    add_entry_products(dense, entries, chosen, scratch, cross[fold], pairs[fold])
        return sums, cross, pairs

    def _count_stripes(self) -> int:
        """A power of two, up to where a stripe's own sums would cost a fifth of its rows."""
        table = self.part.table
        cells = self.gram.moments.size
        stored = table.numbers.nnz / max(1, len(table)) if sparse.issparse(table.numbers) else 0
        entries = len(table.categories) + stored
        nanoseconds = len(table) * (
            self.n_dense * (self.n_dense / 48 + 1) + entries**2 * (1 + cells / 2**18) + 10
        )
        affordable = min(nanoseconds / (15 * cells + 4e6), _STRIPE_BYTES / (8 * cells), 64)
        return 1 << int(max(1, affordable)).bit_length() - 1

    def run(self) -> None:
        bounds = [len(self.part.table) * at // self.n_stripes for at in range(self.n_stripes + 1)]
        with serial_blas(self.is_wide and self.n_stripes == 1 and thread_count() == 1):
            totals = parallel_reduce(self._sum_stripe, [*itertools.pairwise(bounds)], _add_in_place)
        for sums, cross, pairs, moments in zip(*totals, self.gram.moments):
            assemble(sums, cross, pairs, self.places, moments)


def _squares(gram: Gram) -> Floats:
    return gram.moments.diagonal(axis1=1, axis2=2).sum(axis=0)[: gram.terms.one]


def measure(part: Part, levels: Sequence[Indicator], folds: Codes | None, n_folds: int) -> Gram:
    """The Gram statistics of rows of positive weight, with terms for these `levels`."""
    table = part.table
    y = part.y
    schema = table.schema
    targets = y.reshape(len(y), y.shape[1] if y.ndim == 2 else 1)
    check_gram_size(n_folds, table.numbers.shape[1] + targets.shape[1] + len(levels))
    whole = are_whole(part.weights)
    sizes = np.array([len(table)]) if folds is None else np.bincount(folds, minlength=n_folds)

    def attempt(shift: Floats, incomplete: bool) -> Gram:
        columns = schema.number_columns[table.find_missing()].tolist() if incomplete else []
        missing: list[Indicator] = [(column, None) for column in columns]
        indicators = tuple(sorted([*missing, *levels], key=lambda indicator: indicator[0]))
        terms = GramLayout(schema, targets.shape[1], indicators)
        moments = np.empty((n_folds, len(terms), len(terms)))
        shifts = shift[None].repeat(n_folds, axis=0)
        gram = Gram(terms, y.shape[1:], shifts, moments, sizes, weights_count=whole)
        _Pass(part, folds, gram).run()
        return gram

    shift, incomplete = sample_shift(table.numbers)
    gram = attempt(np.append(shift, sample_shift(targets)[0]), incomplete)
    if not incomplete and not np.isfinite(_squares(gram)).all():
        gram = attempt(gram.shift, incomplete := True)
    for term in np.flatnonzero(~np.isfinite(_squares(gram)))[:1]:
        is_value = term < gram.terms.n_values
        name = f"column {schema.name(schema.number_columns[term])!r}" if is_value else "y"
        raise ValueError(f"{name} holds numbers too large to square; rescale it")
    observed = gram.observed().sum(axis=0)
    sums = gram.moments[:, gram.terms.one, : gram.terms.one].sum(axis=0)
    offsets = sums / np.where(observed > 0, observed, np.inf)
    far = observed * offsets**2 > _squares(gram) * (1 - 1 / _FAR_SHIFT)
    return attempt(gram.shift + far * offsets, incomplete) if far.any() else gram
