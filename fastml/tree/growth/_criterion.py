"""Score a split from the sums of its two sides. A higher score is better.

Entropy: with f(n) = n·log2(n), a node of n rows in classes of n_c has n·entropy = f(n) − Σ f(n_c),
and the score is the information gain in bits.

Squared error: a side of size n whose targets add up to d more than the node's mean would give
lowers the mean squared error by d² / (n·(size − n)). The score is the root of that, so that it is
on the scale of the targets, as are their rounding errors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, step, step_by_type
from fastml.runtime._vectors import (
    REGISTER,
    divide,
    highest_lane,
    lane_numbers,
    lanes_below,
    load,
    lowest_bit,
    multiply,
    splat,
    store,
    subtract,
    to_floats,
    unzip,
    where_less,
)
from fastml.tree.growth._rules import Rules
from fastml.tree.growth._statistic import Statistic, size_of

TIE = 1e-12
TABLE_SIZE = 2**15
N_LOG_N = np.arange(TABLE_SIZE) * np.log2(np.arange(TABLE_SIZE).clip(1))
NO_SCORE = -1.0
AT_ONCE = REGISTER  # Cuts are read so many at a time, so a listing needs as many spare lines.
_LINES = 2 * AT_ONCE
_RELATIVE_TIE = 1e-10


class Entropy(NamedTuple):
    """The impurity of classes, with a table of n·log2(n) for small n."""

    n_log_n: Floats


class SquaredError(NamedTuple):
    """The impurity of numbers, with room for the score of each cut of a column."""

    scores: Floats


Impurity = Entropy | SquaredError


def impurity_of(statistic: Statistic, n_cuts: int) -> Impurity:
    """Steps are chosen by its type, so a fit compiles only the impurity that it uses."""
    return Entropy(N_LOG_N) if statistic.n_classes else SquaredError(np.zeros(n_cuts + 64))


class Criterion(NamedTuple):
    """For one node. `level` is its n·entropy or its mean, and scores within `tie` are equal."""

    impurity: Any
    n_classes: int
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
def both_sides(table: Floats, side: int, total: int) -> float:
    """The sum of n·log2(n) over the two parts into which a split cuts `total`."""
    return n_log_n(table, side) + n_log_n(table, total - side)


def _entropy_criterion(
    impurity: Entropy, statistic: Statistic, rules: Rules, totals: Counts
) -> Criterion:
    size = size_of(statistic, totals)
    level = n_log_n(impurity.n_log_n, size)
    for lane in range(statistic.n_classes):
        level -= n_log_n(impurity.n_log_n, totals[lane])
    return Criterion(
        impurity, statistic.n_classes, totals, size, rules.min_leaf, level, TIE, rules.min_gain
    )


def _squares_criterion(
    impurity: SquaredError, statistic: Statistic, rules: Rules, totals: Counts
) -> Criterion:
    size = totals[0]
    mean = totals[1] / size
    least = math.sqrt(rules.min_gain) * statistic.scale
    tie = statistic.rounding + 2.0**-52 * (abs(statistic.centre) * statistic.scale + 8 * abs(mean))
    return Criterion(impurity, 0, totals, size, rules.min_leaf, mean, tie, least)


criterion_of = step_by_type(Entropy=_entropy_criterion, SquaredError=_squares_criterion)


@step
def bar_above(criterion: Criterion, score: float) -> float:
    """What a later split must exceed to beat one of this score."""
    return score + criterion.tie + (0.0 if criterion.n_classes else _RELATIVE_TIE * score)


def _best_by_entropy(
    impurity: Entropy,
    criterion: Criterion,
    running: Counts,
    cuts: tuple[int, int, int, int],
    best: float,
) -> tuple[int, float]:
    first, stop, base, base_step = cuts
    f = impurity.n_log_n
    size = criterion.size
    n_lanes = len(criterion.totals)
    found = -1
    bar = np.inf if best == NO_SCORE else criterion.level - bar_above(criterion, best) * size
    for cut in range(first, stop):
        upper = np.uint64(cut * n_lanes)
        lower = np.uint64(base * n_lanes)
        side = 0
        cost = 0.0
        base = base + base_step
        for lane in range(np.uint64(criterion.n_classes)):
            total = criterion.totals[lane]
            if total or n_lanes <= 8:  # Of few classes, a test costs more than it saves.
                count = running[upper + lane] - running[lower + lane]
                side = side + count
                cost = cost - both_sides(f, count, total)
        cost += both_sides(f, side, size)
        if cost < bar and min(side, size - side) >= criterion.min_leaf:
            found = cut
            best = max(0.0, (criterion.level - cost) / size)
            bar = cost - TIE * size
    return found, best


@step
def _squared_scores(
    criterion: Criterion, running: Counts, cuts: tuple[int, int, int, int], cut: int
) -> Any:
    """Of AT_ONCE cuts from `cut` on. Negative if a side is too small, or past the last cut."""
    first, stop, base, base_step = cuts
    size = splat(criterion.size, AT_ONCE)
    sides, totals = unzip(load(running, 2 * cut, _LINES))
    less = splat(running[np.uint64(2 * base)], AT_ONCE)
    fewer = splat(running[np.uint64(2 * base + 1)], AT_ONCE)
    if base_step:
        less, fewer = unzip(load(running, 2 * (base + cut - first), _LINES))
    sides = subtract(sides, less)
    totals = subtract(totals, fewer)
    rests = subtract(size, sides)
    others = subtract(splat(criterion.totals[1], AT_ONCE), totals)
    # The smaller side cancels less, and a mirror image then scores the same.
    sides, totals = where_less(rests, sides, rests, sides), where_less(rests, sides, others, totals)
    smaller = to_floats(sides)
    refused = splat(-1.0, AT_ONCE)
    larger = subtract(splat(float(criterion.size), AT_ONCE), smaller)
    excess = subtract(to_floats(totals), multiply(smaller, splat(criterion.level, AT_ONCE)))
    scores = divide(multiply(excess, excess), multiply(smaller, larger))
    scores = where_less(sides, splat(criterion.min_leaf, AT_ONCE), refused, scores)
    return where_less(lane_numbers(AT_ONCE), splat(stop - cut, AT_ONCE), scores, refused)


def _best_by_squares(
    impurity: SquaredError,
    criterion: Criterion,
    running: Counts,
    cuts: tuple[int, int, int, int],
    best: float,
) -> tuple[int, float]:
    """The highest score is found without branches, since most columns then need no second look."""
    first = cuts[0]
    highs = splat(-1.0, AT_ONCE)
    for cut in range(first, cuts[1], AT_ONCE):
        squares = _squared_scores(criterion, running, cuts, cut)
        store(impurity.scores, cut, squares)
        highs = where_less(highs, squares, squares, highs)
    highest = highest_lane(highs)
    if highest < 0 or (best != NO_SCORE and highest <= bar_above(criterion, best) ** 2):
        return -1, best
    score = math.sqrt(highest)
    bar = min(highest, max(0.0, 2 * score - bar_above(criterion, score)) ** 2)
    while True:
        reach = ~lanes_below(load(impurity.scores, first, 64), bar)
        if reach:
            return first + lowest_bit(reach), score
        first += 64


_best_by = step_by_type(Entropy=_best_by_entropy, SquaredError=_best_by_squares)


@step
def best_cut(
    criterion: Criterion, running: Counts, cuts: tuple[int, int, int, int], best: float
) -> tuple[int, float]:
    """The first of the best `cuts` and its score, or -1 if none beats `best`.

    `running` holds cumulative sums, a line of lanes each. `cuts` is (first, stop, base, step): one
    side of a cut is its line less the line `base`, which moves on by `step`, 0 or 1, with each cut.
    """
    return _best_by(criterion.impurity, criterion, running, cuts, best)
