"""Rule out most columns of a small regression node, before any is listed exactly.

A row's weight and its rounded distance from the node's mean share one 32-bit integer. A column's
256 bins are then sixteen vectors, which score all its cuts without a branch. Rounding moves a score
by no more than a known margin, so a column that falls further behind the best cannot win, and the
tree is the same as without the screen.

Lane i holds the bins 16·i to 16·i + 15, so that cumulative sums run down the vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Counts, step, step_by_type
from fastml.runtime._vectors import (
    add,
    common_bits,
    divide,
    flat,
    highest_lane,
    load,
    multiply,
    splat,
    store,
    subtract,
    sums_before,
    to_singles,
    where_less,
)
from fastml.tree.growth._criterion import Criterion, Entropy, SquaredError
from fastml.tree.growth._histogram import Sample
from fastml.tree.growth._rules import Rules
from fastml.tree.table._storage import LEVELS, ORDERED, Columns

MOST_SIZE = 2**12 - 1  # In counts. A weight has the low bits of a row's integer.
_UNIT = MOST_SIZE + 1
_LEAST_ROWS, _LEAST_COLUMNS = 9, 5  # Of fewer, too few are ruled out.
_LANES, _BINS = 16, 256
_RELATIVE_ERROR = 2.0**-12  # Far above that of float32, and any run of relative ties.


def can_screen(columns: Columns) -> Array:
    return (np.diff(columns.slots) <= _BINS) & (columns.kinds != LEVELS)


class Screen(NamedTuple):
    """`is_out` and `sums` are zero between nodes."""

    is_out: Array  # By column of the table.
    fits: Array  # Likewise: whether it can be screened.
    columns: Codes  # Those that are screened in this node.
    scores: Array
    sums: Codes  # The bins of two columns.

    @classmethod
    def blank(cls, columns: Columns) -> "Screen":
        width = len(columns.kinds)
        scratch = np.empty(width + 1, np.int32), np.empty(width + 1), np.zeros(2 * _BINS, np.int32)
        return cls(np.zeros(width, bool), can_screen(columns), *scratch)


@step
def _pack(addends: Counts, criterion: Criterion, n_tried: int) -> float:
    """Put each row's integer in place of its lane. Returns how far a score may then be off.

    A side's sum is off by half a unit for each row of the smaller side, by what all the roundings
    leave over, and by the weight in its low bits. Each column may also add a tie.
    """
    spread = 0.0
    level = criterion.level
    size = criterion.size
    for at in range(len(addends)):
        spread += abs(addends[at, 1] - addends[at, 0] * level)
    scale = (2**31 // _UNIT - size) / max(spread, 1.0)
    left_over = np.int64(0)
    for at in range(len(addends)):
        distance = np.int64(np.rint((addends[at, 1] - addends[at, 0] * level) * scale))
        addends[at, 2] = distance * _UNIT + addends[at, 0]
        left_over = left_over + distance
    return 0.5 + (1 + abs(left_over)) / math.sqrt(size - 1) + (4 + n_tried) * criterion.tie * scale


@step
def _place_of(held: Any) -> np.uint8:
    return np.uint8(np.uint8(held) << 4 | np.uint8(held) >> 4)


@step
def _tally_two(cells: Array, addends: Counts, columns: tuple[int, int], sums: Codes) -> None:
    first = cells[columns[0] :]
    second = cells[columns[1] :]
    other_sums = sums[_BINS:]
    for at in range(len(addends)):
        packed = addends[at, 2]
        row = np.uint64(addends[at, 3])
        sums[_place_of(first[row])] += packed
        other_sums[_place_of(second[row])] += packed


@step
def _best_square(sums: Codes, criterion: Criterion, missing_says_yes: bool) -> float:
    """The highest squared score of one column's cuts, or 0 if none leaves enough on each side."""
    running = load(sums, 0, _LANES)
    for at in range(_LANES, _BINS, _LANES):
        running = add(running, load(sums, at, _LANES))
    running = subtract(sums_before(running), splat(np.int32(sums[0] * missing_says_yes), _LANES))
    size = splat(np.float32(criterion.size), _LANES)
    low_bits = splat(np.int32(MOST_SIZE), _LANES)
    least = splat(np.float32(criterion.min_leaf * (criterion.size - criterion.min_leaf)), _LANES)
    highs = zeros = splat(np.float32(0), _LANES)
    for at in range(0, _BINS, _LANES):
        running = add(running, load(sums, at, _LANES))
        sides = to_singles(common_bits(running, low_bits))
        excess = to_singles(running)
        products = multiply(sides, subtract(size, sides))
        squares = where_less(products, least, zeros, divide(multiply(excess, excess), products))
        highs = where_less(highs, squares, squares, highs)
    return highest_lane(highs)


def _rule_out(
    _: SquaredError,
    screen: Screen,
    sample: Sample,
    rules: Rules,
    criterion: Criterion,
    addends: Counts,
    tried: Codes,
) -> None:
    """Mark those of the columns `tried` that cannot win. `addends` is a DenseCounter's."""
    if criterion.size > MOST_SIZE or len(addends) < _LEAST_ROWS:
        return
    is_out, fits, columns, scores, sums = screen
    count = 0
    for column in tried:
        columns[np.uint64(count)] = column
        count += fits[np.uint32(column)]
    if count < _LEAST_COLUMNS:
        return
    margin = _pack(addends, criterion, len(tried))
    highest = 0.0
    columns[count] = columns[count - 1]
    for first in range(0, count, 2):
        _tally_two(flat(sample.bins.cells), addends, (columns[first], columns[first + 1]), sums)
        for at in range(first, first + 2):
            own = sums[_BINS * (at - first) :]
            square = 0.0
            tries_missing = rules.tries_missing or sample.columns.kinds[columns[at]] == ORDERED
            for missing_says_yes in range(1 + (tries_missing and own[0] != 0)):
                square = max(square, _best_square(own, criterion, missing_says_yes == 1))
            scores[at] = square
            highest = max(highest, square)
        for at in range(0, len(sums), 64):
            store(sums, at, splat(np.int32(0), 64))
    bar = max(0.0, math.sqrt(highest) * (1 - _RELATIVE_ERROR) - 2 * margin * _UNIT) ** 2
    for at in range(count):
        is_out[np.uint32(columns[at])] = scores[at] < bar


def _keep_all(_: Entropy, *arguments: Any) -> None:
    """Classes are not screened."""


rule_out = step_by_type(SquaredError=_rule_out, Entropy=_keep_all)
