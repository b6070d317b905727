"""Binned rows with their targets, and their weights as whole numbers of a small unit.

Integer sums are exact, so a weighted tree does not depend on the order of rows, threads or
partitions, and subtracting one child's counts from its parent's loses nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.data._targets import are_whole
from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen
from fastml.runtime._limits import check_count
from fastml.tree.table._storage import count_rows, join_arrays, join_bins, take_bins

UNWEIGHTED = frozen(np.empty(0, np.int64))
NO_CODES = frozen(np.empty(0, np.int32))
NO_VALUES = frozen(np.empty(0))


class WeightRange(NamedTuple):
    total: float
    lowest: float
    highest: float
    whole: bool

    @classmethod
    def of(cls, weights: Floats | None, n_rows: int) -> "WeightRange":
        if weights is None:
            return cls(n_rows, 1.0, 1.0, True)
        whole = are_whole(weights)
        return cls(weights.sum(), weights.min(initial=np.inf), weights.max(initial=0), whole)

    def merge(self, other: "WeightRange") -> "WeightRange":
        lowest = min(self.lowest, other.lowest)
        highest = max(self.highest, other.highest)
        return WeightRange(self.total + other.total, lowest, highest, self.whole and other.whole)

    @property
    def equal(self) -> bool:
        return bool(self.lowest == self.highest)

    @property
    def plain(self) -> bool:
        """Whether every row weighs 1."""
        return self.equal and bool(self.lowest == 1)

    @property
    def unit(self) -> float:
        if self.equal:
            return float(self.lowest)
        if self.whole and self.total < 2**61:
            return 1.0
        return math.ldexp(1.0, max(math.frexp(self.total)[1] - 61, -1074))

    def in_units(self, weights: Floats | None, n_rows: int) -> Counts:
        """Each row's units, or UNWEIGHTED if all have one. No positive weight rounds to zero."""
        if self.equal:
            return UNWEIGHTED
        weights = np.ones(n_rows) if weights is None else weights
        return np.rint(weights / self.unit).clip(weights > 0, 2**62).astype(np.int64)


class Targets(NamedTuple):
    """Each is empty or has an entry a row: a class's code, a number, and a weight in units."""

    codes: Codes
    values: Floats
    weights: Counts

    def take(self, rows: slice | Array) -> "Targets":
        return Targets(*(frozen(each[rows]) if len(each) else each for each in self))


class Block(NamedTuple):
    bins: Any
    targets: Targets

    @property
    def n_rows(self) -> int:
        return count_rows(self.bins)

    def take(self, rows: slice | Array) -> "Block":
        return Block(take_bins(self.bins, rows), self.targets.take(rows))


def join_blocks(blocks: list[Block]) -> Block:
    """The list is emptied as it is copied, so that the rows are not held twice."""
    n_rows = sum(block.n_rows for block in blocks)
    check_count(n_rows, 2**32 - 1, "rows on one machine", "train on a cluster, or use a sample")
    if len(blocks) == 1:
        return blocks.pop()
    bins = [block.bins for block in blocks]
    fields = [list(field) for field in zip(*(block.targets for block in blocks))]
    blocks.clear()
    return Block(join_bins(bins), Targets(*map(join_arrays, fields)))


def take_blocks(kept: Any) -> list[Block]:
    """The blocks that a local pass has kept, which it then lets go of."""
    blocks = [block for block in kept.items if block is not None]
    kept.items.clear()
    return blocks
