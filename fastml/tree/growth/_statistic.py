"""What a row adds to a node: a count for its class, or its weight and its weighted target.

Both are lanes of int64 in fixed point, so sums are exact in any order, and one child's follow
from its parent's and its sibling's. A row always adds to two neighbouring lanes at once:

    classes      | class 0 | class 1 | class 2 | (spare) |
    regression   | weight  | target  |
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, step, step_by_type
from fastml.runtime._vectors import add, load, pair, store
from fastml.tree.table._block import Targets


class ManyLanes(NamedTuple):
    """More than two lanes. Two are the common case, with shorter code, and None stands for them."""

    n_lanes: int


class Statistic(NamedTuple):
    """`n_classes` is 0 for regression. One count weighs `unit`.

    A target y adds `(y - centre) * scale` for each count of its row. As a row's sum is rounded, a
    mean on that scale may be off by about `rounding`.
    """

    n_classes: int
    unit: float
    centre: float = 0.0
    scale: float = 1.0
    rounding: float = 1.0

    @classmethod
    def of_targets(
        cls, unit: float, centre: float, distance: float, n_counts: float, n_rows: int
    ) -> "Statistic":
        """At the finest scale that cannot overflow, given the mean `distance` from the centre."""
        exponent = math.frexp(distance)[1] + math.frexp(n_counts)[1]
        return cls(0, unit, centre, math.ldexp(1.0, min(61 - exponent, 1000)), n_rows / n_counts)

    @property
    def width(self) -> int:
        return self.n_classes or 2

    @property
    def n_lanes(self) -> int:
        return self.width + self.width % 2

    def sizes(self, sums: Counts) -> Counts:
        """The counts of nodes, from their sums: nodes × width."""
        return np.einsum("ij->i", sums) if self.n_classes else sums[:, 0]

    def means(self, sums: Counts) -> Floats:
        """Nodes × classes of shares, or nodes × 1 of targets."""
        if self.n_classes:
            return sums / self.sizes(sums)[:, None]
        return self.centre + sums[:, 1:] / sums[:, :1] / self.scale


def _count_many(lanes: ManyLanes) -> np.uint64:
    return np.uint64(lanes.n_lanes)


def _count_two(_: None) -> np.uint64:
    return np.uint64(2)


count_lanes = step_by_type(ManyLanes=_count_many, NoneType=_count_two)


@step
def row_sums(
    targets: Targets, statistic: Statistic, row: int
) -> tuple[np.uint64, int, int | np.int64]:
    """The first of the row's two lanes, and what it adds to each."""
    weight = targets.weights[np.uint64(row)] if len(targets.weights) else 1
    if statistic.n_classes:
        code = targets.codes[np.uint64(row)]
        second = weight * (code & 1)
        return np.uint64(code & ~1), weight - second, second
    amount = (targets.values[np.uint64(row)] - statistic.centre) * statistic.scale * weight
    return np.uint64(0), weight, np.int64(np.rint(amount))


@step
def add_pair(sums: Counts, lane: np.uint64, first: int, second: int) -> None:
    store(sums, lane, add(load(sums, lane, 2), pair(first, second)))


@step
def size_of(statistic: Statistic, sums: Counts) -> int:
    size = sums[0]
    for lane in range(1, statistic.n_classes):
        size += sums[lane]
    return size
