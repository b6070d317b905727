"""A finished tree: flat arrays in breadth-first order.

     0           column        5   2  LEAF LEAF LEAF
   /   \\         first_child   1   3   -    -    -
  1     2
 / \\             The "yes" child follows the "no" child. The order makes the links a
3   4            function of which nodes are leaves, and puts parents before children.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from fastml.runtime._jit import Array, Codes, Counts, Floats, frozen, kernel
from fastml.tree.growth._criterion import TIE
from fastml.tree.growth._nodes import LEAF, Splits, with_own_levels
from fastml.tree.growth._statistic import Statistic

LOW, HIGH, SQUARES = range(3)


@kernel
def _follow_paths(parent: Codes, carried: Floats, values: Floats) -> None:
    for node in range(1, len(values)):
        for at in range(values.shape[1]):
            values[node, at] += carried[node] * values[parent[node], at]


@kernel
def _lower_to_ancestors(parent: Codes, values: Floats) -> None:
    for node in range(1, len(values)):
        values[node] = min(values[node], values[parent[node]])


@kernel
def _add_to_ancestors(parent: Codes, values: Array) -> None:
    for node in range(len(values) - 1, 0, -1):
        for at in range(values.shape[1]):
            values[parent[node], at] += values[node, at]


@dataclass(frozen=True, eq=False)
class Tree:
    """`sums` is nodes × the statistic's width. A forest's class counts may have 32 bits.

    Where weights differ, `rows` has the real numbers of rows, by class. For a single regression
    tree, `extent` has each node's LOW and HIGH target, and the SQUARES of its errors per count.
    """

    splits: Splits
    sums: Counts
    statistic: Statistic
    shrinkage: float = 0.0
    rows: Counts | None = None
    extent: Floats | None = None

    def __len__(self) -> int:
        return len(self.sums)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Tree, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_leaves(self) -> int:
        return (len(self) + 1) // 2

    @property
    def unit(self) -> float:
        return self.statistic.unit

    @cached_property
    def is_leaf(self) -> Array:
        return self.splits.column == LEAF

    @cached_property
    def first_child(self) -> Codes:
        """Meaningful only for nodes that split."""
        return 2 * np.cumsum(~self.is_leaf, dtype=np.int32) - 1

    @cached_property
    def parent(self) -> Codes:
        """The root is its own parent."""
        return frozen(np.append(0, np.flatnonzero(~self.is_leaf).repeat(2)).astype(np.int32))

    @cached_property
    def size(self) -> Counts:
        return self.statistic.sizes(self.sums)

    def values(self) -> Floats:
        """What each node predicts: nodes × classes of shares, or nodes × 1 of targets."""
        means = self.statistic.means(self.sums)
        if self.extent is not None:  # So that equal targets come back exactly.
            means = means.clip(self.extent[:, LOW, None], self.extent[:, HIGH, None])
        return self.shrunk(means, self.shrinkage) if self.shrinkage else means

    def shrunk(self, means: Floats, strength: float) -> Floats:
        """Each node's means, drawn toward its parent's result as if by that much weight."""
        carried = strength / (self.size * self.unit + strength)
        carried[0] = 0
        return self.down_paths(means * (1 - carried[:, None]), carried)

    @cached_property
    def majority(self) -> Codes:
        return (self.values() if self.shrinkage else self.sums).argmax(axis=1).astype(np.int32)

    @cached_property
    def purity(self) -> Floats:
        return self.sums.max(axis=1) / self.size

    @cached_property
    def gain(self) -> Floats:
        """Each split's fall in entropy, in bits, or in mean squared error; 0 for a leaf."""
        gain = np.zeros(len(self))
        splits = np.flatnonzero(~self.is_leaf)
        no = self.size[1::2] / self.size[splits]
        yes = self.size[2::2] / self.size[splits]
        if not self.statistic.n_classes:
            means = self.sums[:, 1] / self.size
            gain[splits] = no * yes * ((means[1::2] - means[2::2]) / self.statistic.scale) ** 2
            return gain
        entropy = np.einsum("ij->i", special.entr(self.statistic.means(self.sums))) / np.log(2)
        gain[splits] = entropy[splits] - (no * entropy[1::2] + yes * entropy[2::2])
        return gain * (gain > TIE)

    @cached_property
    def depth(self) -> Counts:
        return self.above(np.ones(len(self))).astype(np.int64)

    def down_paths(self, values: Floats, carried: Floats | float = 1.0) -> Floats:
        """For each node, its values plus `carried` times its parent's results."""
        results = np.array(values, np.float64, order="C")
        _follow_paths(self.parent, np.full(len(self), carried), results.reshape(len(self), -1))
        return results

    def above(self, values: Floats) -> Floats:
        """For each node, the sum of the values of its ancestors."""
        return self.down_paths(np.append(0, values[self.parent[1:]]))

    def below(self, values: Array) -> Array:
        """For each node, the sum of its own values and its descendants'."""
        results = np.array(values, order="C")
        _add_to_ancestors(self.parent, results.reshape(len(self), -1))
        return results

    def lowest_on_path(self, values: Array) -> Floats:
        """For each node, the least of its own value and its ancestors'."""
        results = np.array(values, np.float64)
        _lower_to_ancestors(self.parent, results)
        return results

    def cut(self, stops: Array) -> "Tree":
        """The tree in which every marked node is a leaf."""
        lives = self.lowest_on_path(~(stops | self.is_leaf)) > 0
        kept = np.flatnonzero(np.append(True, lives[self.parent[1:]]))
        column, form, cut, levels = self.splits
        own = np.where(lives, column, LEAF)[kept], (form * lives)[kept], (cut * lives)[kept]
        rows, extent = (None if each is None else each[kept] for each in (self.rows, self.extent))
        splits = with_own_levels(Splits(*own, levels))
        return replace(self, splits=splits, sums=self.sums[kept], rows=rows, extent=extent)
