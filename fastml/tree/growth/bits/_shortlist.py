"""Rule out most of a node's attributes by a rough cost, which vectorises.

The exact cost looks n·log2(n) up in a table, one count at a time. Here a cubic stands in for the
logarithm. Every attribute that its error could keep from winning stays on the list, so the tree is
that of the exact costs. Most classes have few rows in a node, and two registers of AVX-512 hold all
that those can cost.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.runtime._jit import Array, Codes, Words, step
from fastml.runtime._vectors import (
    REGISTER,
    add,
    exponents_and_mantissas,
    highest_lane,
    lanes_below,
    load,
    multiply,
    multiply_add,
    narrow,
    permute,
    splat,
    store,
    subtract,
    to_singles,
    where_less,
)
from fastml.tree.growth._criterion import N_LOG_N
from fastml.tree.growth.bits._gain import BitNode

_LANES = 2 * REGISTER  # Of float32.
_CUBIC = tuple(map(np.float32, (-2.1362321, 3.0111622, -1.0268049, 0.1527003)))  # log2 on [1, 2].
# Errors for each row of a node: of the cubic, and of rounding, which grows with the classes.
_LOG_ERROR, _ROUNDING_A_CLASS = 0.00083, 2e-5
_INFINITY = np.float32(np.inf)
_FEW = 32
_PERMUTES = REGISTER == 8
# By a total under _FEW and how many of it say yes: n·log2(n), summed over both sides.
_FEW_SIDES = np.array(
    [[N_LOG_N[yes] + N_LOG_N[abs(total - yes)] for yes in range(_FEW)] for total in range(_FEW)],
    np.float32,
)


class RoughCosts(NamedTuple):
    """One thread's scratch. An attribute that must not be used starts at an infinite cost."""

    starts: Array
    costs: Array

    @classmethod
    def blank(cls, n_words: int, usable: Codes) -> "RoughCosts":
        starts, costs = np.full((2, 64 * n_words), _INFINITY)
        starts[usable] = 0
        return cls(starts, costs)


@step
def _rough_n_log_n(counts: Any) -> Any:
    values = to_singles(counts)
    exponents, mantissas = exponents_and_mantissas(values)
    logs = multiply_add(splat(_CUBIC[3], _LANES), mantissas, splat(_CUBIC[2], _LANES))
    logs = multiply_add(logs, mantissas, splat(_CUBIC[1], _LANES))
    logs = multiply_add(logs, mantissas, add(exponents, splat(_CUBIC[0], _LANES)))
    return multiply(values, logs)


@step
def _rough_sides(yes: Any, total: int, shift: int) -> Any:
    ones = narrow(yes, shift)
    size = total >> shift
    if _PERMUTES and size < _FEW:
        return permute(load(_FEW_SIDES, _FEW * size, _FEW), ones)
    zeros = subtract(splat(np.int32(size), _LANES), ones)
    return add(_rough_n_log_n(ones), _rough_n_log_n(zeros))


@step
def shortlist(node: BitNode, min_leaf: int, rough: RoughCosts, candidates: Words) -> None:
    """Mark the candidates. Weights can be too large for 32 bits, and then lose their last ones."""
    size = np.int64(0)
    shift = np.int64(0)
    for label in node.labels:
        size += node.totals[np.uint64(label)]
    while size >> shift >= 2**31:
        shift += 1
    least = splat(min_leaf, _LANES)
    most = splat(size - min_leaf, _LANES)
    lows = barred = splat(_INFINITY, _LANES)
    for first in range(0, len(rough.costs), _LANES):
        yes = splat(np.int64(0), _LANES)
        costs = load(rough.starts, first, _LANES)
        for label in node.labels:
            ones = load(node.table, label * len(rough.costs) + first, _LANES)
            within = _rough_sides(ones, node.totals[np.uint64(label)], shift)
            yes = add(yes, ones)
            costs = subtract(costs, within)
        costs = add(costs, _rough_sides(yes, size, shift))
        costs = where_less(yes, least, barred, where_less(most, yes, barred, costs))
        store(rough.costs, first, costs)
        lows = where_less(costs, lows, costs, lows)
    lowest = -highest_lane(subtract(splat(np.float32(0), _LANES), lows))
    # A cost has each row in two logarithms, and two costs are compared.
    margin = (4 * _LOG_ERROR + _ROUNDING_A_CLASS * len(node.labels)) * (size >> shift)
    for word in range(len(candidates)):
        candidates[word] = lanes_below(load(rough.costs, 64 * word, 64), lowest + margin)
