"""Pack rows of cells straight into their group's place, in the time that it takes to read them."""

from typing import NamedTuple

import numpy as np

from fastml.data._bits import ALL_ONES, BYTES_AHEAD, comparable, low_bits, pack_word
from fastml.runtime._jit import Array, Codes, Counts, Words, frozen, long_kernel
from fastml.runtime._vectors import flat, prefetch
from fastml.tree.table._block import UNWEIGHTED

_AHEAD = 64  # Words between asking for a row's place and using it.


class NotBitsError(Exception):
    """A cell is neither 0 nor 1."""


@long_kernel
def _pack_and_scatter(
    cells: Array, codes: Codes, group_of_code: Codes, cursors: Counts, words: Words
) -> bool:
    """False if a cell is neither 0 nor 1."""
    line, target, n_words = flat(cells), flat(words), words.shape[1]
    last_mask = low_bits(cells.shape[1] - 64 * (n_words - 1))
    ahead = BYTES_AHEAD // line.itemsize
    for row in range(len(codes)):
        group = np.uint32(group_of_code[np.uint32(codes[row])])
        start = cursors[group] * n_words
        cursors[group] += 1
        prefetch(target, start + _AHEAD)
        for word in range(n_words):
            mask = last_mask if word == n_words - 1 else ALL_ONES
            position = row * cells.shape[1] + 64 * word
            prefetch(line, position + ahead)
            ones, strays = pack_word(line, position, mask)
            if strays:
                return False
            target[np.uint64(start + word)] = ones
    return True


class Unpacked(NamedTuple):
    """A Source of unweighted rows in a row-major array, none of which may be SKIPPED."""

    cells: Array
    codes: Codes

    @property
    def weights(self) -> Counts:
        return UNWEIGHTED

    @property
    def n_words(self) -> int:
        return (int(self.cells.shape[1]) + 63) // 64

    def take(self, rows: slice) -> "Unpacked":
        return Unpacked(self.cells[rows], frozen(self.codes[rows]))

    def scatter(self, group_of_code: Codes, cursors: Counts, words: Words) -> None:
        if not _pack_and_scatter(comparable(self.cells), self.codes, group_of_code, cursors, words):
            raise NotBitsError
