"""Choose a node's split from its counts.

A split's `cost` is n·entropy summed over its two children, so the lowest cost is the largest gain.
"""

from typing import NamedTuple

import numpy as np

from fastml.runtime._jit import Counts, Floats, Words, kernel, step
from fastml.runtime._vectors import lowest_bit
from fastml.tree.growth._criterion import N_LOG_N, TABLE_SIZE, TIE, n_log_n
from fastml.tree.growth._nodes import LEAF
from fastml.tree.growth._rules import Rules


class Scan(NamedTuple):
    """Scratch space for one thread. The last three hold one entry for each candidate."""

    n_log_n: Floats
    candidates: Words
    attributes: Counts
    sizes: Counts
    costs: Floats

    @classmethod
    def blank(cls, n_words: int) -> "Scan":
        attributes, sizes = np.empty((2, 64 * n_words), np.int64)
        everything = np.full(n_words, 2**64 - 1, np.uint64)
        return cls(N_LOG_N, everything, attributes, sizes, np.empty(64 * n_words))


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
def _both_sides(f: Floats, yes: int, total: int) -> float:
    return f[np.uint64(yes)] + f[np.uint64(total - yes)]


@step
def _add_class(counts: Counts, total: int, count: int, scan: Scan) -> None:
    f, _, attributes, sizes, costs = scan
    if total < TABLE_SIZE:
        for at in range(count):
            yes = counts[np.uint64(attributes[at])]
            sizes[at] += yes
            costs[at] -= _both_sides(f, yes, total)
    else:
        for at in range(count):
            yes = counts[np.uint64(attributes[at])]
            sizes[at] += yes
            costs[at] -= n_log_n(f, yes) + n_log_n(f, total - yes)


@step
def _cost_classes(table: Counts, totals: Counts, size: int, min_leaf: int, scan: Scan) -> float:
    (f, _, _, sizes, costs), count, lowest = scan, _list_candidates(scan), np.inf
    for at in range(count):
        sizes[at], costs[at] = 0, 0.0
    for label in range(len(totals)):
        if totals[label]:  # The table's line is not kept up for a class that has left the node.
            _add_class(table[label], totals[label], count, scan)
    for at in range(count):
        yes, no = sizes[at], size - sizes[at]
        cost = costs[at] + (n_log_n(f, yes) + n_log_n(f, no))
        costs[at] = cost = np.inf if min(yes, no) < min_leaf else cost
        lowest = cost if cost < lowest else lowest
    return lowest


@step
def _cost_pair(
    table: Counts, totals: Counts, labels: tuple[int, int], min_leaf: int, scan: Scan
) -> float:
    """The same in one pass, for a small node of two classes, as most are."""
    (f, _, attributes, _, costs), lowest = scan, np.inf
    ones, n_ones = table[labels[0]], totals[labels[0]]
    others, n_others = table[labels[1]], totals[labels[1]]
    for at in range(_list_candidates(scan)):
        one, other = ones[np.uint64(attributes[at])], others[np.uint64(attributes[at])]
        yes, size = one + other, n_ones + n_others
        within = _both_sides(f, one, n_ones) + _both_sides(f, other, n_others)
        cost = np.inf if min(yes, size - yes) < min_leaf else _both_sides(f, yes, size) - within
        costs[at], lowest = cost, cost if cost < lowest else lowest
    return lowest


@step
def _scan_costs(
    table: Counts, totals: Counts, min_leaf: int, scan: Scan
) -> tuple[int, float, float]:
    """Cost every candidate. Returns the node's size, its own cost and the lowest."""
    size, node_cost, n_present, labels = 0, 0.0, 0, (0, 0)
    for label, total in enumerate(totals):
        size, node_cost = size + total, node_cost - n_log_n(scan.n_log_n, total)
        if total:
            n_present, labels = n_present + 1, (labels[1], label)
    if n_present == 2 and size < TABLE_SIZE:
        lowest = _cost_pair(table, totals, labels, min_leaf, scan)
    else:
        lowest = _cost_classes(table, totals, size, min_leaf, scan)
    return size, node_cost + n_log_n(scan.n_log_n, size), lowest


@step
def _gain(node_cost: float, split_cost: float, size: int) -> float:
    gain = (node_cost - split_cost) / size
    return gain if gain > TIE else 0.0


@step
def choose_split(table: Counts, totals: Counts, rules: Rules, scan: Scan) -> int:
    """The first attribute whose gain is within TIE of the largest, or LEAF."""
    size, node_cost, lowest = _scan_costs(table, totals, rules.min_leaf, scan)
    if lowest == np.inf or _gain(node_cost, lowest, size) + TIE < rules.min_gain:
        return LEAF
    best = 0
    while scan.costs[best] > lowest + TIE * size:
        best += 1
    return scan.attributes[best]


@kernel
def scan_gains(table: Counts, totals: Counts, scan: Scan, gains: Floats) -> None:
    size, node_cost, _ = _scan_costs(table, totals, np.int64(0), scan)
    for attribute in range(len(gains)):
        gains[attribute] = max(0.0, (node_cost - scan.costs[attribute]) / size)
