"""Score a split from the sums of its two sides. A higher score is better.

Entropy: with f(n) = n·log2(n), a node of n rows in classes of n_c has n·entropy = f(n) − Σ f(n_c),
and the score is the information gain in bits.

Squared error: a side of size n whose targets add up to d more than the node's mean would give
lowers the mean squared error by d² / (n·(size − n)). The score is the root of that, so that it is
on the scale of the targets, as are their rounding errors.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, step
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic, size_of

TIE = 1e-12
TABLE_SIZE = 2**15
N_LOG_N = np.arange(TABLE_SIZE) * np.log2(np.arange(TABLE_SIZE).clip(1))
NO_SCORE = -1.0
_RELATIVE_TIE = 1e-10


class Criterion(NamedTuple):
    """For one node. `level` is its n·entropy or its mean, and scores within `tie` are equal."""

    n_classes: int
    n_log_n: Floats
    totals: Counts
    size: int
    min_leaf: int
    level: float
    tie: float
    least: float


@step
def n_log_n(table: Floats, count: int) -> float:
    return table[np.uint64(count)] if count < TABLE_SIZE else count * math.log2(count)


@step
def criterion_of(statistic: Statistic, rules: Rules, table: Floats, totals: Counts) -> Criterion:
    size = size_of(statistic, totals)
    if statistic.n_classes:
        level, tie, least = n_log_n(table, size), TIE, rules.min_gain
        for lane in range(statistic.n_classes):
            level -= n_log_n(table, totals[lane])
    else:
        level, least = totals[1] / size, math.sqrt(rules.min_gain) * statistic.scale
        tie = statistic.rounding + 2.0**-52 * (
            abs(statistic.centre) * statistic.scale + 8 * abs(level)
        )
    return Criterion(statistic.n_classes, table, totals, size, rules.min_leaf, level, tie, least)


@step
def bar_above(criterion: Criterion, score: float) -> float:
    """What a later split must exceed to beat one of this score."""
    return score + criterion.tie + (0.0 if criterion.n_classes else _RELATIVE_TIE * score)


@step
def _best_by_entropy(
    criterion: Criterion, running: Counts, cuts: tuple[int, int, int, int], best: float
) -> tuple[int, float]:
    (first, stop, base, base_step), f, size = cuts, criterion.n_log_n, criterion.size
    n_lanes, found = len(criterion.totals), -1
    bar = np.inf if best == NO_SCORE else criterion.level - bar_above(criterion, best) * size
    for cut in range(first, stop):
        upper, lower = np.uint64(cut * n_lanes), np.uint64(base * n_lanes)
        side, cost, base = 0, 0.0, base + base_step
        for lane in range(np.uint64(criterion.n_classes)):
            total = criterion.totals[lane]
            if total or n_lanes <= 8:  # Of few classes, a test costs more than it saves.
                count = running[upper + lane] - running[lower + lane]
                side, cost = side + count, cost - (n_log_n(f, count) + n_log_n(f, total - count))
        cost += n_log_n(f, side) + n_log_n(f, size - side)
        if cost < bar and min(side, size - side) >= criterion.min_leaf:
            found, best, bar = cut, max(0.0, (criterion.level - cost) / size), cost - TIE * size
    return found, best


@step
def _squared_score(criterion: Criterion, running: Counts, cut: int, base: int) -> float:
    """Negative if a side is too small."""
    side = running[np.uint64(2 * cut)] - running[np.uint64(2 * base)]
    total = running[np.uint64(2 * cut + 1)] - running[np.uint64(2 * base + 1)]
    rest = criterion.size - side
    # The smaller side cancels less, and a mirror image then scores the same.
    total += (criterion.totals[1] - 2 * total) & -np.int64(rest < side)
    excess = total - min(side, rest) * criterion.level
    return (
        excess * excess / (float(side) * float(rest))
        if min(side, rest) >= criterion.min_leaf
        else -1.0
    )


@step
def _best_by_squares(
    criterion: Criterion, running: Counts, cuts: tuple[int, int, int, int], best: float
) -> tuple[int, float]:
    """The highest score is found without branches, since most columns then need no second look."""
    (first, stop, base, base_step), highest = cuts, -1.0
    for cut in range(first, stop):
        square = _squared_score(criterion, running, cut, base + (cut - first) * base_step)
        highest = square if square > highest else highest
    if highest < 0 or (best != NO_SCORE and highest <= bar_above(criterion, best) ** 2):
        return -1, best
    score = math.sqrt(highest)
    bar = min(highest, max(0.0, 2 * score - bar_above(criterion, score)) ** 2)
    while _squared_score(criterion, running, first, base) < bar:
        first, base = first + 1, base + base_step
    return first, score


@step
def best_cut(
    criterion: Criterion, running: Counts, cuts: tuple[int, int, int, int], best: float
) -> tuple[int, float]:
    """The first of the best `cuts` and its score, or -1 if none beats `best`.

    `running` holds cumulative sums, a line of lanes each. `cuts` is (first, stop, base, step): one
    side of a cut is its line less the line `base`, which moves on by `step` with each cut.
    """
    if criterion.n_classes:
        return _best_by_entropy(criterion, running, cuts, best)
    return _best_by_squares(criterion, running, cuts, best)
