"""Where a tree may cut each column, and the bits that say on which side a row lies.

    column      age                          make
    bits        >25  >37  >52  is missing    =audi  =ford  is missing

A missing value sets no threshold bit. A level or a missing value that training did not see has no
bit to set. One-vs-rest prototypes and ties are defined on these bits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml.data._bits import ONE, blank_words, low_bits, set_bit, try_packing
from fastml.data._schema import DATE, Schema
from fastml.data._table import Table, as_floats
from fastml.data._thresholds import Cuts
from fastml.runtime._jit import Array, Codes, Counts, Floats, Words, frozen, kernel, step
from fastml.runtime._vectors import lanes_below, load

_ROW_RUN = 128


class _NumberBits(NamedTuple):
    """For each number column: its first bit, its thresholds, and whether a bit for NaN follows."""

    first: Counts
    n_thresholds: Counts
    has_missing: Array
    thresholds: Floats


@step
def _flip(row: Words, first: int, flags: np.uint64) -> None:
    word = np.uint64(first >> 6)
    offset = np.uint64(first & 63)
    row[word] ^= flags << offset
    if offset and word + ONE < len(row):
        row[word + ONE] ^= flags >> (np.uint64(64) - offset)


@step
def _flip_value(row: Words, bits: _NumberBits, column: int, value: float) -> None:
    """Flip the bits of one value: those of the thresholds below it, 64 at once, or that of NaN."""
    first, count = bits.first[column], bits.n_thresholds[column]
    for done in range(0, count, 64):
        below = lanes_below(load(bits.thresholds, first + done, 64), value)
        _flip(row, first + done, below & low_bits(count - done))
    if bits.has_missing[column]:
        _flip(row, first + count, np.uint64(value != value))


@kernel
def _encode_dense(cells: Floats, bits: _NumberBits, words: Words) -> bool:
    """False if a cell is infinite."""
    infinite = False
    for start in range(0, len(cells), _ROW_RUN):
        for column in range(cells.shape[1]):
            for row in range(np.uint64(start), np.uint64(min(start + _ROW_RUN, len(cells)))):
                infinite |= abs(cells[row, column]) == np.inf
                _flip_value(words[row], bits, column, cells[row, column])
    return not infinite


@kernel
def _encode_sparse(
    starts: Array, columns: Array, values: Floats, bits: _NumberBits, words: Words
) -> None:
    """Each row comes in holding the bits of a row of zeros."""
    for row in range(len(words)):
        for entry in range(starts[row], starts[row + 1]):
            _flip_value(words[row], bits, np.int64(columns[entry]), 0.0)
            _flip_value(words[row], bits, np.int64(columns[entry]), values[entry])


@kernel
def _encode_levels(codes: Codes, bit_of_code: Codes, words: Words) -> None:
    for row in range(len(codes)):
        if bit_of_code[codes[row]] >= 0:
            set_bit(words[row], np.int64(bit_of_code[codes[row]]))


@dataclass(frozen=True, eq=False)
class Layout:
    """Column j owns bits `starts[j]:starts[j + 1]`.

    The threshold of a level or a missing value is NaN.
    """

    schema: Schema
    starts: Counts
    thresholds: Floats
    binary: Array
    ordered: tuple[int, ...] = ()  # The categories that are cut in the order of their levels.

    @classmethod
    def of_bits(cls, schema: Schema) -> "Layout":
        width = len(schema.kinds)
        layout = cls(schema, np.arange(width + 1), np.zeros(width), np.ones(width, bool))
        vars(layout)["is_plain"] = True
        return layout

    @classmethod
    def build(
        cls, schema: Schema, cuts: Cuts, incomplete: Array, allowed: list[int] | None
    ) -> "Layout":
        """`cuts` and `incomplete` cover the number columns. Only `allowed` columns get bits."""
        width = len(schema.kinds)
        numbers = schema.number_columns
        used = np.ones(width, bool) if allowed is None else np.isin(np.arange(width), allowed)
        levels = {column: kept if used[column] else () for column, kept in schema.levels.items()}
        sizes = np.zeros(width, np.int64)
        binary = np.zeros(width, bool)
        sizes[numbers] = cuts.counts + incomplete
        binary[numbers] = cuts.binary
        sizes[list(levels)] = [len(kept) for kept in levels.values()]
        starts = np.concatenate([[0], np.cumsum(sizes * used)])
        shifts = starts[numbers] - (np.cumsum(cuts.counts) - cuts.counts)
        places = np.arange(len(cuts.thresholds)) + np.repeat(shifts, cuts.counts)
        wanted = np.repeat(used[numbers], cuts.counts)
        thresholds = np.full(starts[-1], np.nan)
        thresholds[places[wanted]] = cuts.thresholds[wanted]
        return cls(replace(schema, levels=levels), starts, thresholds, binary)

    @cached_property
    def column_of_bit(self) -> Counts:
        return np.repeat(np.arange(len(self.binary)), np.diff(self.starts))

    @cached_property
    def prints_as_bit(self) -> Array:
        """Which columns' test reads `= 1`."""
        return self.binary & (np.frombuffer(self.schema.kinds.encode(), np.uint8) != ord(DATE))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the bits of a 0/1 table are just its cells."""
        one_each = (np.diff(self.starts) == 1).all()
        return bool(one_each and self.binary.all() and (self.thresholds == 0).all())

    @cached_property
    def n_thresholds(self) -> Counts:
        """For each column; 0 for a category."""
        return np.diff(np.append(0, np.cumsum(~np.isnan(self.thresholds)))[self.starts])

    @cached_property
    def _number_bits(self) -> _NumberBits:
        numbers = self.schema.number_columns
        counts = self.n_thresholds[numbers]
        has_missing = np.diff(self.starts)[numbers] > counts
        padded = np.append(self.thresholds, np.zeros(64))  # A vector may start at the last.
        return _NumberBits(self.starts[numbers], counts, has_missing, padded)

    def bit_weights(self) -> Floats:
        """Weights under which each column adds at most 1 to a squared distance."""
        most_differing = np.diff(self.starts)
        most_differing[self.schema.category_columns] = 2
        return 1 / most_differing[self.column_of_bit]

    def encode(self, table: Table) -> Words:
        """The rows as words, read-only."""
        if not len(table):
            return frozen(blank_words(0, len(self.thresholds)))
        if self.is_plain and (bits := try_packing(table.numbers)) is not None:
            return frozen(bits._words)
        words = blank_words(len(table), len(self.thresholds))
        self._encode_numbers(table, words)
        for column, category in table.categories.items():
            bit_of_code = category.positions_in(self.schema.levels[column], self.starts[column])
            _encode_levels(frozen(category.codes), bit_of_code, words)
        return frozen(words)

    def _encode_numbers(self, table: Table, words: Words) -> None:
        block = table.numbers
        bits = self._number_bits
        if sparse.issparse(block):
            _encode_dense(as_floats(np.zeros((1, block.shape[1]))), bits, words[:1])
            words[1:] = words[0]
            starts, columns, values = map(frozen, (block.indptr, block.indices, block.data))
            _encode_sparse(starts, columns, values, bits, words)
            finite = not np.isinf(block.data).any()
        else:
            finite = _encode_dense(as_floats(block), bits, words)
        if not finite:
            table.find_missing()
