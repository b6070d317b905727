"""Rows of 0/1 values packed into 64-bit words.

Column j of a row is bit j % 64 of word j // 64. Bits past the last column are zero.
"""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from fastml.runtime._jit import Array, Words, frozen, kernel, step
from fastml.runtime._limits import MAX_BITS, check_count, check_memory
from fastml.runtime._threads import parallel_map, slices
from fastml.runtime._vectors import flat, lanes_equal, load, prefetch

ONE = np.uint64(1)
ALL_ONES = np.uint64(2**64 - 1)
_CHUNK_BYTES = 2**22
_COLUMN_RUN = 2048
_BYTES_AHEAD = 8192  # Between asking for cells and packing them.
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


class BitMatrix:
    """A 0/1 table at one bit a cell, accepted wherever a tree takes `X`.

    Make one with `pack_bits` or `BitMatrix.from_packed`. Indexing selects rows.

    Examples
    --------
    >>> from fastml import pack_bits
    >>> bits = pack_bits([[1, 0, 1], [0, 0, 1]])
    >>> bits.shape
    (2, 3)
    >>> bits[1:].to_numpy()
    array([[0, 0, 1]], dtype=uint8)
    """

    __slots__ = ("_n_columns", "_words")
    _words: Words
    _n_columns: int

    def __init__(self) -> None:
        raise TypeError("make a BitMatrix with pack_bits(X) or BitMatrix.from_packed(...)")

    @classmethod
    def _wrap(cls, words: Words, n_columns: int) -> "BitMatrix":
        bits = object.__new__(cls)
        bits._words = frozen(words)
        bits._n_columns = n_columns
        return bits

    @classmethod
    def from_packed(
        cls, bytes_2d: Any, n_columns: int, bitorder: Literal["big", "little"] = "big"
    ) -> "BitMatrix":
        """Copy rows of bytes, such as `np.packbits(X, axis=1)` or molecular fingerprints.

        Parameters
        ----------
        bytes_2d : uint8 array of shape (n_rows, ceil(n_columns / 8))
        n_columns : int
        bitorder : {"big", "little"}
            Whether the first column of a byte is its highest bit or its lowest.
        """
        packed = np.asarray(bytes_2d)
        if packed.ndim != 2 or packed.dtype != np.uint8:
            raise ValueError(
                f"bytes_2d must be a 2-D uint8 array, got {packed.dtype} of shape {packed.shape}"
            )
        if bitorder not in ("big", "little"):
            raise ValueError(f"bitorder must be 'big' or 'little', got {bitorder!r}")
        n_rows, n_bytes = packed.shape
        whole = isinstance(n_columns, int | np.integer) and n_columns > 0
        if not whole or (n_columns + 7) // 8 != n_bytes:
            raise ValueError(f"n_columns={n_columns!r} does not fit rows of {n_bytes} bytes")
        words = blank_words(n_rows, n_columns)
        own_bytes = words.view(np.uint8)[:, :n_bytes]
        for rows in slices(n_rows, _CHUNK_BYTES // n_bytes):
            own_bytes[rows] = _REVERSED_BYTES[packed[rows]] if bitorder == "big" else packed[rows]
        own_bytes[:, -1] &= 0xFF >> (-int(n_columns) % 8)
        return cls._wrap(words, int(n_columns))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self._words), self._n_columns

    def to_numpy(self) -> Array:
        """The table as uint8, one byte a cell."""
        packed = self._words.view(np.uint8)
        return np.unpackbits(packed, axis=1, count=self._n_columns, bitorder="little")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_numpy(), dtype)

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, rows: Any) -> "BitMatrix":
        if isinstance(rows, tuple):  # scikit-learn's splitters ask for X[rows, ...].
            if len(rows) != 2 or not (rows[1] is ... or rows[1] == slice(None)):
                raise IndexError("a BitMatrix is indexed by rows alone")
            rows = rows[0]
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
            words = self._words.take(rows, axis=0)  # Several times faster than indexing.
        else:
            words = self._words[rows]
        words = np.ascontiguousarray(words).reshape(-1, self._words.shape[1])
        return self._wrap(words, self._n_columns)

    def __repr__(self) -> str:
        return f"BitMatrix({len(self)} rows, {self._n_columns} columns)"


def check_bits(n_rows: int, n_bits: int, copies: int = 1) -> tuple[int, int]:
    """The shape of these rows as words, if there is room for them."""
    remedy = "use fewer columns, or lower max_thresholds or max_categories"
    check_count(n_bits, MAX_BITS, "bits in a row", remedy)
    shape = n_rows, max(1, (n_bits + 63) // 64)
    if (n_bytes := 8 * copies * shape[0] * shape[1]) > _CHUNK_BYTES:
        what = f"{n_rows:,} rows of {n_bits:,} bits" + (
            f", held {copies} times," if copies > 1 else ""
        )
        check_memory(n_bytes, what, remedy)
    return shape


def blank_words(n_rows: int, n_bits: int, zeroed: bool = True) -> Words:
    return (np.zeros if zeroed else np.empty)(check_bits(n_rows, n_bits), np.uint64)


@step
def low_bits(count: int) -> np.uint64:
    """A word with its lowest `count` bits set, for a count of 1 or more."""
    return ALL_ONES >> np.uint64(max(0, 64 - count))


@step
def set_bit(row: Words, position: int) -> None:
    row[np.uint64(position >> 6)] |= ONE << np.uint64(position & 63)


@step
def _pack_word(line: Array, position: int, mask: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Of the 64 cells from `position` that `mask` keeps: the ones, and those neither 0 nor 1.

    A row's last word reads on into the next row, which is why there is a mask.
    """
    if position + 64 <= len(line):
        vector = load(line, position, 64)
        ones = lanes_equal(vector, 1)
        zeros = lanes_equal(vector, 0)
    else:
        ones = zeros = np.uint64(0)
        for lane, cell in enumerate(line[position:]):
            ones |= np.uint64(cell == 1) << np.uint64(lane)
            zeros |= np.uint64(cell == 0) << np.uint64(lane)
    return ones & mask, ~(ones | zeros) & mask


@kernel
def _pack_rows(cells: Array, words: Words) -> bool:
    """Pack a row-major table. False if a cell is neither 0 nor 1.

    It is one loop over all words, since rows of a word or two would spend their time on starting.
    """
    n_words = words.shape[1]
    line = flat(cells)
    packed = flat(words)
    last_width = cells.shape[1] - 64 * (n_words - 1)
    last_mask = low_bits(last_width)
    position = 0
    word = 0
    ahead = _BYTES_AHEAD // line.itemsize
    for at in range(len(packed)):
        is_last = word == n_words - 1
        mask, width = (last_mask, last_width) if is_last else (ALL_ONES, 64)
        prefetch(line, position + ahead)
        packed[at], strays = _pack_word(line, position, mask)
        if strays:
            return False
        position = position + width
        word = 0 if is_last else word + 1
    return True


@kernel
def _pack_columns(columns: Array, first: int, packed: Array, run: Array) -> bool:
    """Pack rows `first` onward of a column-major table into bytes, eight columns at a time."""
    for start in range(0, len(packed), len(run)):
        length = min(len(run), len(packed) - start)
        strays = np.uint8(0)
        for byte in range(packed.shape[1]):
            for row in range(length):
                run[row] = 0
            for column in range(8 * byte, min(8 * byte + 8, len(columns))):
                cells = columns[column, first + start : first + start + length]
                bit = np.uint8(1 << (column & 7))
                for row in range(length):
                    run[row] |= bit if cells[row] == 1 else np.uint8(0)
                    strays = np.uint8(strays | ((cells[row] != 1) & (cells[row] != 0)))
            target = packed[start:, byte]
            for row in range(length):
                target[row] = run[row]
        if strays:
            return False
    return True


@kernel
def _pack_sparse(starts: Array, columns: Array, values: Array, words: Words) -> bool:
    for row in range(len(words)):
        for entry in range(starts[row], starts[row + 1]):
            if values[entry] == 1:
                set_bit(words[row], columns[entry])
            elif values[entry] != 0:
                return False
    return True


def _comparable(cells: Array) -> Array:
    """The cells in a dtype that kernels take. Signs do not matter when comparing with 0 and 1."""
    if not cells.dtype.isnative or cells.dtype.char in "eg":
        return cells.astype(np.float64)
    return frozen(cells if cells.dtype.kind == "f" else cells.view(f"u{cells.itemsize}"))


def _pack_chunk(cells: Array, rows: slice, words: Words) -> bool:
    """Pack some rows of a dense table. False if a cell is neither 0 nor 1."""
    flags = cells.flags
    dtype = cells.dtype
    if flags.f_contiguous and not flags.c_contiguous and dtype.isnative and dtype.char not in "eg":
        run = np.empty(_COLUMN_RUN, np.uint8)
        return _pack_columns(_comparable(cells.T), rows.start, words.view(np.uint8), run)
    return _pack_rows(_comparable(np.ascontiguousarray(cells[rows])), words)


def try_packing(cells: Any) -> BitMatrix | None:
    """A dense or canonical CSR table as bits, or None if some cell is neither 0 nor 1."""
    if isinstance(cells, BitMatrix):
        return cells
    n_rows, n_columns = cells.shape
    if sparse.issparse(cells):
        if not np.isin(cells.data[:1024], (0, 1)).all():
            return None
        words = blank_words(n_rows, n_columns)
        starts, columns, values = map(frozen, (cells.indptr, cells.indices, cells.data))
        packed = _pack_sparse(starts, columns, values, words)
        return BitMatrix._wrap(words, n_columns) if packed else None
    if cells.dtype.kind == "f" and n_rows and cells[0, 0] not in (0, 1):
        return None
    words = blank_words(n_rows, n_columns, zeroed=False)
    chunks = slices(n_rows, _CHUNK_BYTES // (n_columns * cells.itemsize))
    if len(chunks) == 1:
        packed = _pack_chunk(cells, chunks[0], words)
    else:
        packed = all(parallel_map(lambda rows: _pack_chunk(cells, rows, words[rows]), chunks))
    return BitMatrix._wrap(words, n_columns) if packed else None
