"""Choose a node's split from its counts.

A split's `cost` is n·entropy summed over its two children, so the lowest cost is the largest gain.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, Words, kernel, step
from fastml.runtime._vectors import (
    REGISTER,
    highest_lane,
    lanes_above,
    load,
    lowest_bit,
    splat,
    store,
    subtract,
    where_less,
)
from fastml.tree.growth._criterion import N_LOG_N, TABLE_SIZE, TIE, both_sides, n_log_n
from fastml.tree.growth._nodes import LEAF
from fastml.tree.growth._rules import Rules

_BARRED = np.array([0, np.inf])  # Added to a cost, since a branch would often be mispredicted.


class Scan(NamedTuple):
    """One thread's scratch. The last three hold an entry for each attribute that is tried."""

    n_log_n: Floats
    labels: Counts
    candidates: Words
    attributes: Counts
    sizes: Counts
    costs: Floats

    @classmethod
    def blank(cls, n_words: int, n_classes: int) -> "Scan":
        attributes, sizes = np.empty((2, 64 * n_words), np.int64)
        labels = np.empty(n_classes, np.int64)
        everything = np.full(n_words, 2**64 - 1, np.uint64)
        return cls(
            N_LOG_N, labels, everything, attributes, sizes, np.zeros(64 * n_words + REGISTER)
        )


class BitNode(NamedTuple):
    """A node. Its table's line is kept up only for the `labels` of the classes that it has."""

    table: Counts
    totals: Counts
    labels: Counts


@step
def with_labels(table: Counts, totals: Counts, scan: Scan) -> BitNode:
    count = 0
    for label in range(len(totals)):
        scan.labels[np.uint64(count)] = label
        count += totals[label] != 0
    return BitNode(table, totals, scan.labels[:count])


@step
def _list_candidates(scan: Scan) -> int:
    count = 0
    for word in range(len(scan.candidates)):
        bits = scan.candidates[word]
        while bits:
            scan.attributes[np.uint64(count)] = 64 * word + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            count += 1
    return count


@step
def _both_sides_in_table(f: Floats, yes: int, total: int) -> float:
    """`both_sides` without a branch, for a `total` under TABLE_SIZE."""
    return f[np.uint64(yes)] + f[np.uint64(total - yes)]


@step
def _add_class(counts: Counts, total: int, count: int, scan: Scan) -> None:
    f, _, _, attributes, sizes, costs = scan
    if total < TABLE_SIZE:
        for at in range(count):
            yes = counts[np.uint64(attributes[at])]
            sizes[at] += yes
            costs[at] -= _both_sides_in_table(f, yes, total)
    else:
        for at in range(count):
            yes = counts[np.uint64(attributes[at])]
            sizes[at] += yes
            costs[at] -= both_sides(f, yes, total)


@step
def _cost_classes(node: BitNode, count: int, size: int, min_leaf: int, scan: Scan) -> None:
    f, _, _, _, sizes, costs = scan
    for at in range(count):
        sizes[at] = 0
        costs[at] = 0.0
    for label in node.labels:
        _add_class(node.table[np.uint64(label)], node.totals[np.uint64(label)], count, scan)
    for at in range(count):
        yes = sizes[at]
        no = size - sizes[at]
        cost = costs[at] + both_sides(f, yes, size)
        costs[at] = cost + _BARRED[np.uint64(min(yes, no) < min_leaf)]


@step
def _cost_pair(node: BitNode, count: int, min_leaf: int, scan: Scan) -> None:
    """The same in one pass, for a small node of two classes, as most are."""
    f, _, _, attributes, _, costs = scan
    table, totals, labels = node
    ones = table[np.uint64(labels[0])]
    n_ones = totals[np.uint64(labels[0])]
    others = table[np.uint64(labels[1])]
    n_others = totals[np.uint64(labels[1])]
    for at in range(count):
        one = ones[np.uint64(attributes[at])]
        other = others[np.uint64(attributes[at])]
        yes = one + other
        size = n_ones + n_others
        within = _both_sides_in_table(f, one, n_ones) + _both_sides_in_table(f, other, n_others)
        cost = _both_sides_in_table(f, yes, size) - within
        costs[at] = cost + _BARRED[np.uint64(min(yes, size - yes) < min_leaf)]


@step
def _lowest(costs: Floats, count: int) -> float:
    lows = splat(np.inf, REGISTER)
    store(costs, count, lows)
    for at in range(0, count, REGISTER):
        own = load(costs, at, REGISTER)
        lows = where_less(own, lows, own, lows)
    return -highest_lane(subtract(splat(0.0, REGISTER), lows))


@step
def _scan_costs(node: BitNode, count: int, min_leaf: int, scan: Scan) -> tuple[int, float, float]:
    """Cost `count` attributes. Returns the node's size, its own cost and the lowest."""
    size = 0
    node_cost = 0.0
    for label in node.labels:
        total = node.totals[np.uint64(label)]
        size = size + total
        node_cost = node_cost - n_log_n(scan.n_log_n, total)
    if len(node.labels) == 2 and size < TABLE_SIZE:
        _cost_pair(node, count, min_leaf, scan)
    else:
        _cost_classes(node, count, size, min_leaf, scan)
    return size, node_cost + n_log_n(scan.n_log_n, size), _lowest(scan.costs, count)


@step
def _gain(node_cost: float, split_cost: float, size: int) -> float:
    gain = (node_cost - split_cost) / size
    return gain if gain > TIE else 0.0


@step
def choose_among(node: BitNode, count: int, rules: Rules, scan: Scan) -> tuple[int, bool]:
    """Of `count` attributes, the first whose gain is within TIE of the largest, or LEAF.

    Also whether any of them leaves enough on each side.
    """
    size, node_cost, lowest = _scan_costs(node, count, rules.min_leaf, scan)
    if lowest == np.inf or _gain(node_cost, lowest, size) + TIE < rules.min_gain:
        return LEAF, lowest < np.inf
    first = 0
    while True:
        tied = ~lanes_above(load(scan.costs, first, 64), lowest + TIE * size)
        if tied:
            return scan.attributes[np.uint64(first + lowest_bit(tied))], True
        first += 64


@step
def choose_split(node: BitNode, rules: Rules, scan: Scan) -> int:
    """Among the marked candidates."""
    return choose_among(node, _list_candidates(scan), rules, scan)[0]


@kernel
def scan_gains(table: Counts, totals: Counts, scan: Scan, gains: Floats) -> None:
    node = with_labels(table, totals, scan)
    count = _list_candidates(scan)
    size, node_cost, _ = _scan_costs(node, count, 0, scan)
    for attribute in range(len(gains)):
        gains[attribute] = max(0.0, (node_cost - scan.costs[attribute]) / size)
