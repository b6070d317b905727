"""Which splits a node may take, and when it takes none."""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, kernel, step
from fastml.tree.growth._statistic import Statistic, size_of


class Rules(NamedTuple):
    """Sizes are in counts.

    `few` is the size under which a level joins the other rare ones, or 0 to test single levels.
    Where a node has no rows between two thresholds, a `centred` test takes the middle one, and any
    other the lowest. Each node tries `n_drawn` columns, or all in their order if that is 0.
    """

    beta: float
    max_depth: int
    min_leaf: int
    min_gain: float
    few: int = 0
    tries_missing: bool = False
    centred: bool = False
    n_drawn: int = 0

    def may_split(self, statistic: Statistic, sums: Counts, depth: int) -> bool:
        return _may_split(statistic, self, sums, depth)


@step
def is_open(rules: Rules, size: int, majority: int, depth: int) -> bool:
    return depth < rules.max_depth and size >> 1 >= rules.min_leaf and majority / size < rules.beta


@step
def may_split(statistic: Statistic, rules: Rules, sums: Counts, depth: int) -> bool:
    size = size_of(statistic, sums)
    majority = np.int64(0)
    for lane in range(statistic.n_classes):
        majority = max(majority, sums[lane])
    return is_open(rules, size, majority, depth)


@kernel
def _may_split(statistic: Statistic, rules: Rules, sums: Counts, depth: int) -> bool:
    return may_split(statistic, rules, sums, depth)
