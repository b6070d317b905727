"""The one form in which every kind of input reaches the models."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastml.data._bits import BitMatrix, try_packing
from fastml.data._inputs import NumberBlock
from fastml.data._levels import Category, Ordered
from fastml.data._schema import LevelWeights, Schema
from fastml.runtime._jit import Array, Floats, frozen, kernel, step
from fastml.runtime._threads import slices
from fastml.runtime._vectors import prefetch

Selection = slice | Array
_FEW_CELLS = 2**15
_FEW_PACKED_BYTES = 2**26


@dataclass(slots=True)
class Table:
    """Columns of numbers in one block, NaN for a missing value, and categories by column position.

    The block is a dense array of any real dtype and layout, a canonical CSR array or a BitMatrix.
    It may be the user's own memory, so nothing writes to it.
    """

    schema: Schema
    numbers: NumberBlock
    categories: dict[int, Category] = field(default_factory=dict)

    @classmethod
    def of_columns(
        cls, schema: Schema, n_rows: int, numbers: list[Array], categories: dict[int, Category]
    ) -> "Table":
        return cls(schema, np.stack(numbers).T if numbers else np.empty((n_rows, 0)), categories)

    @classmethod
    def concatenate(cls, tables: Sequence["Table"]) -> "Table":
        if len(tables) == 1:
            return tables[0]
        schema = functools.reduce(Schema.merge, (table.schema for table in tables))
        tables = [table.conformed(schema) for table in tables]
        blocks = [table.numbers for table in tables]
        if any(map(sparse.issparse, blocks)):
            block = sparse.vstack([*map(sparse.csr_array, blocks)], "csr", np.float64)
        else:
            block = np.concatenate(blocks)
        categories = {
            column: Category.concatenate([table.categories[column] for table in tables])
            for column in schema.category_columns
        }
        return cls(schema, block, categories)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def take(self, rows: Selection) -> "Table":
        categories = {
            column: Category(codes[rows], levels)
            for column, (codes, levels) in self.categories.items()
        }
        return Table(self.schema, take_rows(self.numbers, rows), categories)

    def column(self, column: int) -> Floats:
        """The values of a column of numbers or dates."""
        place = int(np.searchsorted(self.schema.number_columns, column))
        if sparse.issparse(self.numbers):
            return self.numbers[:, [place]].toarray()[:, 0]
        return np.ascontiguousarray(np.asarray(self.numbers)[:, place], np.float64)

    def packed(self, always: bool = False) -> "Table":
        """The same table, with its numbers as bits if they are all 0 or 1.

        A large sparse one stays as it is where that is far smaller, unless packed `always`.
        """
        block = self.numbers
        if not always and not isinstance(block, np.ndarray) and sparse.issparse(block):
            n_bytes = block.shape[0] * block.shape[1] // 8
            if n_bytes > max(_FEW_PACKED_BYTES, 32 * block.nnz):
                return self
        bits = try_packing(block) if block.shape[1] else None
        return self if bits is None else Table(self.schema, bits, self.categories)

    def conformed(self, schema: Schema) -> "Table":
        """A batch under the schema of all batches, in which its empty columns may be categories."""
        if self.schema.kinds == schema.kinds:
            return self
        if self.schema.merge(schema).kinds != schema.kinds:
            raise ValueError("the data changed between two passes; each must see the same rows")
        missing = Category(np.zeros(len(self), np.int32), [None])
        categories = {at: self.categories.get(at, missing) for at in schema.category_columns}
        kept = np.isin(self.schema.number_columns, schema.number_columns)
        return Table(schema, self.numbers if kept.all() else self.numbers[:, kept], categories)

    def recoded(self, schema: Schema) -> "Table":
        """The table with all levels that `schema` lacks as one, so that chunks look up few."""
        categories = {at: cells.within(schema.levels[at]) for at, cells in self.categories.items()}
        return replace(self, categories=categories)

    def level_weights(self, weights: Floats | None) -> LevelWeights:
        return {column: category.weights(weights) for column, category in self.categories.items()}

    def level_orders(self) -> dict[int, Ordered]:
        levels = {column: category.levels for column, category in self.categories.items()}
        return {column: each for column, each in levels.items() if isinstance(each, Ordered)}

    def not_binary(self, places: Array) -> list[int]:
        """The columns, among those at these `places` of the block, with more than 0, 1 and NaN."""
        if isinstance(self.numbers, BitMatrix) or not len(places):
            return []
        cells = self.numbers[:, places]
        values = cells.data if sparse.issparse(cells) else cells
        odd = (values != 0) & (values != 1) & (values == values)
        found = cells.indices[odd] if sparse.issparse(cells) else odd.any(axis=0)
        return self.schema.number_columns[places[found]].tolist()

    def find_missing(self) -> Array:
        """Which columns of the block have missing values. An infinity is refused."""
        block = self.numbers
        columns = self.schema.number_columns
        incomplete = np.zeros(block.shape[1], bool)
        if isinstance(block, BitMatrix) or block.dtype.kind != "f":
            return incomplete
        if sparse.issparse(block):
            self._refuse_infinities(columns[block.indices[np.isinf(block.data)]])
            incomplete[block.indices[np.isnan(block.data)]] = True
            return incomplete
        for rows in slices(len(block), 2**20 // max(1, block.shape[1])):
            self._refuse_infinities(columns[np.isinf(block[rows]).any(axis=0)])
            incomplete |= np.isnan(block[rows]).any(axis=0)
        return incomplete

    def _refuse_infinities(self, columns: Iterable[int]) -> None:
        for column in columns:
            raise ValueError(
                f"column {self.schema.name(column)!r} of X contains infinity; "
                "replace it with a finite number, or with NaN to mark it as missing"
            )


def take_rows(block: NumberBlock, rows: Selection) -> Any:
    if isinstance(block, np.ndarray) and not isinstance(rows, slice) and block.flags.c_contiguous:
        return block.take(rows, axis=0)
    if sparse.issparse(block) and isinstance(rows, slice):  # SciPy would copy.
        starts = block.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        shape = (len(starts) - 1, block.shape[1])
        return sparse.csr_array(
            (block.data[entries], block.indices[entries], starts - starts[0]), shape
        )
    return block[rows]


@kernel
def _transpose(cells: Floats, stride: int, rows: Floats) -> None:
    """Column j starts at `j * stride`. Eight columns at a time fill a cache line of each row."""
    for first in range(0, rows.shape[1], 8):
        first = min(first, rows.shape[1] - 8)
        source = cells[first * stride :]
        for row in range(len(rows)):
            target = rows[row, first:]
            for column in range(8):
                target[column] = source[np.uint64(column * stride + row)]


def as_floats(block: NumberBlock) -> Floats:
    """A dense chunk in the one form that kernels read."""
    is_large = isinstance(block, np.ndarray) and block.size > _FEW_CELLS and block.ndim == 2
    if is_large and block.strides[0] == block.itemsize < block.strides[1] and block.shape[1] >= 8:
        cells, (down, across) = as_strided(block)
        if down == 1:
            _transpose(cells, across, block := np.empty(block.shape))
    return frozen(np.ascontiguousarray(block, np.float64))


def as_strided(block: NumberBlock) -> tuple[Floats, tuple[int, int]]:
    """A dense chunk's memory as flat floats, and the steps to the next row and the next column."""
    block = np.asarray(block, np.float64)
    if not block.size or not block.flags.aligned or any(s < 0 or s % 8 for s in block.strides):
        block = np.array(block, order="C")
    steps = block.strides[0] // 8, block.strides[1] // 8
    if block.flags.forc:
        return frozen(block.ravel("K")), steps
    length = 1 + (block.shape[0] - 1) * steps[0] + (block.shape[1] - 1) * steps[1]
    return frozen(np.lib.stride_tricks.as_strided(block, (length,), (8,))), steps


@step
def copy_strided(cells: Floats, stride: int, run: Floats) -> None:
    """Fill `run` from one column, so that the loops that read it can use vectors."""
    for at in range(len(run)):
        run[at] = cells[np.uint64(at * stride)]


@step
def fetch_share(
    cells: Floats, steps: tuple[int, int], rows: tuple[int, int], column: tuple[int, int]
) -> None:
    """Reading a run of rows by columns defeats the CPU's prefetcher, so each column fetches a share
    of the next run. `rows` is its start and length, and `column` is which of how many.
    """
    if steps[0] > steps[1]:
        start, length = np.int64(rows[0]), np.int64(rows[1])
        for row in range(
            start + length * column[0] // column[1], start + length * (column[0] + 1) // column[1]
        ):
            for at in range(0, column[1] * steps[1] + 7, 8):
                prefetch(cells, row * steps[0] + at)
